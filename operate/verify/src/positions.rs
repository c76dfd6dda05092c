//! The ledger against itself: an account's positions must be the sums of its entries.

use std::collections::BTreeMap;

use picket_trading::{Entry, Money, Quantity, SymbolId};

use crate::faults::{Soundness, same};
use crate::history::{AccountHistory, Holding};
use crate::records::{StoredEntry, Symbols};

const SOURCES: [&str; 2] = ["its position", "its trades"];

#[derive(Default)]
struct Sums {
    /// These two are plain sums, so they hold even if the code for average cost is wrong.
    quantity: Quantity,
    cash: Money,
    holding: Holding,
}

pub(crate) fn reconcile(history: &AccountHistory, symbols: &Symbols) -> Soundness {
    let mut sums: BTreeMap<SymbolId, Sums> = history.holdings.keys().map(|symbol| (*symbol, Sums::default())).collect();
    for (symbol, &holding) in &history.carried {
        let Holding { position, realised, .. } = holding;
        sums.insert(*symbol, Sums { quantity: position.quantity, cash: realised - position.cost, holding });
    }
    for (StoredEntry { entry, realised, .. }, number) in history.entries.iter().zip(history.pruned.entries + 1..) {
        if entry.number().0 != number {
            return Err(format!("trade {number} is missing from the ledger"));
        }
        let Sums { quantity, cash, holding } = sums.entry(entry.symbol()).or_default();
        *quantity += entry.quantity();
        let due = holding.position.book(entry);
        same(format_args!("the profit of trade {number}"), ["the ledger", "average cost"], *realised, due)?;
        holding.realised += due;
        match entry {
            Entry::Fill(fill) => {
                *cash -= fill.quantity * fill.price;
                holding.trades += 1;
                holding.charges += fill.charges;
            }
            Entry::Adjustment(adjustment) => {
                holding.adjustments += 1;
                holding.income += adjustment.cash;
            }
        }
    }
    for (symbol, Sums { quantity, cash, holding }) in sums {
        let stored = history.holdings.get(&symbol).copied().unwrap_or_default();
        let symbol = symbols.name(symbol);
        same(format_args!("the number of trades in {symbol}"), SOURCES, stored.trades, holding.trades)?;
        same(format_args!("the quantity of {symbol}"), SOURCES, stored.position.quantity, quantity)?;
        same(format_args!("the cash moved for {symbol}"), SOURCES, stored.realised - stored.position.cost, cash)?;
        same(format_args!("the profit realised in {symbol}"), SOURCES, stored.realised, holding.realised)?;
        same(format_args!("the sum of charges in {symbol}"), SOURCES, stored.charges, holding.charges)?;
        same(format_args!("the number of adjustments in {symbol}"), SOURCES, stored.adjustments, holding.adjustments)?;
        same(format_args!("the income from {symbol}"), SOURCES, stored.income, holding.income)?;
    }
    Ok(())
}
