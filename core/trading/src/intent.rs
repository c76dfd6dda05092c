//! What a strategy asks of the gateway.

use serde::{Deserialize, Serialize};

use crate::{
    Account, AccountId, BarNumber, Cancellation, Journal, Money, OrderNumber, OrderRequest, Rejection, Report, Scene,
    SymbolId, Universe, Weight,
};

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Intent {
    pub account: AccountId,
    /// The first moment that it can affect. A script that runs on moment `n` makes intents for `n + 1`.
    pub from_bar: BarNumber,
    /// The working copy of the account, just before the action.
    pub believed: Belief,
    pub action: Action,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Belief {
    /// A digest of the quantities held. In a universe of one it is that quantity, in steps.
    pub positions: i128,
    pub cash: Money,
}

/// Odd, so that its powers are all different and none loses a bit of a quantity.
const DIGEST_BASE: i128 = 0x1e37_79b9_7f4a_7c15_f39c_c060_5ced_c835;

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub enum Action {
    Place(OrderRequest),
    /// Each symbol at most once. What it does not name is closed.
    Rebalance(Vec<(SymbolId, Weight)>),
    Cancel(OrderNumber),
    CancelAll,
    /// The strategy has restarted from the gateway's book, after the two disagreed.
    Rejoin,
    /// The strategy has been archived, and its account meets no more bars.
    Retire,
}

impl Action {
    /// Those that its scene must cover, besides the account's own.
    pub fn symbols(&self) -> Vec<SymbolId> {
        match self {
            Self::Place(request) => vec![request.symbol],
            _ => self.weights().iter().map(|(symbol, _)| *symbol).collect(),
        }
    }

    pub fn weights(&self) -> &[(SymbolId, Weight)] {
        if let Self::Rebalance(weights) = self { weights } else { &[] }
    }
}

impl Account {
    pub fn belief(&self, universe: &Universe) -> Belief {
        let positions = self.positions.iter().fold(0i128, |digest, (symbol, held)| {
            let place = universe.place_of(*symbol).map_or(u32::MAX, |place| place as u32);
            digest.wrapping_add(held.quantity.units().wrapping_mul(DIGEST_BASE.wrapping_pow(place)))
        });
        Belief { positions, cash: self.cash }
    }

    /// Applies a strategy's action at the close of a moment. The working copy and the gateway's book
    /// both go through here, which keeps them equal.
    pub fn act(&mut self, action: &Action, scene: &Scene, journal: &mut Journal) {
        let known = self.last_order;
        match *action {
            Action::Place(request) => journal.push(Report::Order(match scene.is_trading(request.symbol) {
                true => self.place(request, scene.closed_at, &|symbol| scene.price(symbol)),
                false => self.reject(request, scene.closed_at, Rejection::NotTrading),
            })),
            Action::Rebalance(ref weights) => self.rebalance(weights, scene, journal),
            Action::Cancel(number) => _ = self.cancel(number, journal),
            Action::CancelAll => self.cancel_all(Cancellation::Requested, journal),
            Action::Rejoin | Action::Retire => {}
        }
        self.hold_back(known, scene);
    }
}
