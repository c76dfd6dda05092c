//! What happens to an account, in order: changes to its orders, and entries in its books.

use serde::{Deserialize, Serialize};

use crate::{Fill, Money, OrderReport, Price, Quantity, Split, SymbolId, Time, TradeNumber};

/// A change of cash or of a position that no order made. The house takes the other side.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Adjustment {
    pub number: TradeNumber,
    /// [`SymbolId::CASH`] for interest.
    pub symbol: SymbolId,
    /// The open time of the bar that it came before.
    pub time: Time,
    pub kind: AdjustmentKind,
    /// What the account gains of each.
    pub quantity: Quantity,
    pub cash: Money,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum AdjustmentKind {
    Split(Split),
    /// For each share.
    Dividend(Price),
    Interest,
}

impl AdjustmentKind {
    pub fn split(self) -> Option<Split> {
        if let Self::Split(split) = self { Some(split) } else { None }
    }

    pub fn dividend(self) -> Option<Price> {
        if let Self::Dividend(each) = self { Some(each) } else { None }
    }
}

/// What the ledger books. An account's entries of both kinds share one numbering.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Entry {
    Fill(Fill),
    Adjustment(Adjustment),
}

impl Entry {
    pub fn number(&self) -> TradeNumber {
        let (Self::Fill(Fill { number, .. }) | Self::Adjustment(Adjustment { number, .. })) = self;
        *number
    }

    pub fn symbol(&self) -> SymbolId {
        let (Self::Fill(Fill { symbol, .. }) | Self::Adjustment(Adjustment { symbol, .. })) = self;
        *symbol
    }

    pub fn time(&self) -> Time {
        let (Self::Fill(Fill { time, .. }) | Self::Adjustment(Adjustment { time, .. })) = self;
        *time
    }

    /// What it adds to the position.
    pub fn quantity(&self) -> Quantity {
        let (Self::Fill(Fill { quantity, .. }) | Self::Adjustment(Adjustment { quantity, .. })) = self;
        *quantity
    }

    /// What it adds to cash, after charges.
    pub fn cash(&self) -> Money {
        match self {
            Self::Fill(fill) => -(fill.quantity * fill.price + fill.charges),
            Self::Adjustment(adjustment) => adjustment.cash,
        }
    }

    pub fn fill(&self) -> Option<&Fill> {
        if let Self::Fill(fill) = self { Some(fill) } else { None }
    }

    pub fn adjustment(&self) -> Option<&Adjustment> {
        if let Self::Adjustment(adjustment) = self { Some(adjustment) } else { None }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Report {
    Order(OrderReport),
    Adjustment(Adjustment),
}

impl Report {
    pub fn order(&self) -> Option<&OrderReport> {
        if let Self::Order(report) = self { Some(report) } else { None }
    }

    pub fn entry(&self) -> Option<Entry> {
        match self {
            Self::Order(report) => report.state.fill().map(Entry::Fill),
            Self::Adjustment(adjustment) => Some(Entry::Adjustment(*adjustment)),
        }
    }
}

pub type Journal = Vec<Report>;
