//! What a strategy asks of the gateway.

use serde::{Deserialize, Serialize};

use crate::{
    Account, AccountId, BarNumber, Cancellation, Money, OrderNumber, OrderReport, OrderRequest, Price, Quantity,
    SymbolId, Time,
};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Intent {
    pub account: AccountId,
    /// The first bar that it can affect. A script that runs on bar `n` makes intents for `n + 1`.
    pub from_bar: BarNumber,
    /// The working copy of the account, just before the action.
    pub believed: Belief,
    pub action: Action,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Belief {
    pub position: Quantity,
    pub cash: Money,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Action {
    Place(OrderRequest),
    Cancel(OrderNumber),
    CancelAll,
    /// The strategy has restarted from the gateway's book, after the two disagreed.
    Rejoin,
}

impl Account {
    pub fn belief(&self, symbol: SymbolId) -> Belief {
        Belief { position: self.position(symbol).quantity, cash: self.cash() }
    }

    /// Applies a strategy's action after the bar that closed at `close_time` and at `close`. The
    /// working copy and the gateway's book both go through here, which keeps them equal.
    pub fn act(&mut self, action: Action, close_time: Time, close: Price, reports: &mut Vec<OrderReport>) {
        match action {
            Action::Place(request) => reports.push(self.place(request, close_time, &|_| close)),
            Action::Cancel(number) => _ = self.cancel(number, reports),
            Action::CancelAll => self.cancel_all(Cancellation::Requested, reports),
            Action::Rejoin => {}
        }
    }
}
