//! The first places of each board. They are cheap to write, so they stay fresh however long the rest takes.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap};

use picket_trading::{AccountId, Money};

use super::member;
use super::scores::Scores;

/// How many places those are.
pub const LEADERS: usize = 1_000;

#[derive(Default)]
pub(super) struct Leaders {
    /// Of the whole board.
    pub size: usize,
    /// The worst is on top.
    best: BinaryHeap<(Reverse<Money>, AccountId)>,
}

impl Leaders {
    /// By board, including those that have become empty. The overall board has no name.
    pub fn of(scores: &Scores) -> BTreeMap<&str, Self> {
        let (mut overall, mut boards) = (Self::default(), BTreeMap::<_, Self>::new());
        for (&account, score) in &scores.accounts {
            let own = score.board.as_deref().map(|board| boards.entry(board).or_default());
            if !score.archived {
                own.into_iter().chain([&mut overall]).for_each(|board| board.offer(account, score.net_pnl));
            }
        }
        boards.insert("", overall);
        boards
    }

    fn offer(&mut self, account: AccountId, net_pnl: Money) {
        self.size += 1;
        let place = (Reverse(net_pnl), account);
        if self.best.len() < LEADERS {
            self.best.push(place);
        } else if let Some(mut worst) = self.best.peek_mut().filter(|worst| place < **worst) {
            *worst = place;
        }
    }

    /// Best first, end to end.
    pub fn members(self) -> String {
        self.best.into_sorted_vec().into_iter().map(|(net_pnl, account)| member::encode(account, net_pnl.0)).collect()
    }
}
