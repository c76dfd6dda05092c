//! The scores of one moment, on their way into Redis's sorted sets.

use std::cmp::Reverse;
use std::sync::Arc;

use picket_trading::{AccountId, Money};

use super::scores::{Score, Scores};
use super::watermark::Watermark;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Copy {
    /// What readers see.
    Live,
    /// Is built aside, and then takes its place.
    Next,
}

impl Copy {
    pub fn prefix(self) -> &'static str {
        match self {
            Self::Live => "live:",
            Self::Next => "next:",
        }
    }
}

/// What a copy holds once it is written.
#[derive(Clone, Copy)]
pub(super) struct Contents {
    pub ranked: usize,
    pub watermark: Watermark,
}

pub(super) struct Standing {
    pub account: AccountId,
    pub board: Option<Arc<str>>,
    pub net_pnl: Money,
    pub archived: bool,
}

pub(super) struct Copying {
    pub copy: Copy,
    pub contents: Contents,
    /// Best first.
    unwritten: Vec<Standing>,
}

impl Copying {
    /// The live copy gets the accounts that have changed since the last, and the next gets all.
    pub fn start(copy: Copy, scores: &mut Scores) -> Self {
        let standing = |(&account, score): (&AccountId, &Score)| Standing {
            account,
            board: score.board.clone(),
            net_pnl: score.net_pnl,
            archived: score.archived,
        };
        let changed = scores.take_changed();
        let mut unwritten: Vec<_> = match copy {
            Copy::Live => changed.iter().map(|id| (id, &scores.accounts[id])).map(standing).collect(),
            Copy::Next => scores.accounts.iter().filter(|(_, score)| !score.archived).map(standing).collect(),
        };
        // Neighbours in the sorted set share the path to them.
        unwritten.sort_unstable_by_key(|it| (Reverse(it.net_pnl), it.account));
        Self { copy, contents: Contents { ranked: scores.ranked, watermark: scores.watermark() }, unwritten }
    }

    /// Worst first.
    pub fn take(&mut self, most: usize) -> Vec<Standing> {
        self.unwritten.drain(self.unwritten.len().saturating_sub(most)..).rev().collect()
    }

    pub fn is_written(&self) -> bool {
        self.unwritten.is_empty()
    }
}
