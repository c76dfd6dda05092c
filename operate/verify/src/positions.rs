//! The ledger against itself: an account's positions must be the sums of its trades.

use std::collections::BTreeMap;

use picket_trading::{Money, Quantity, SymbolId};

use crate::faults::{Soundness, same};
use crate::history::{AccountHistory, Holding};
use crate::records::{StoredTrade, Symbols};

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
    for (StoredTrade { fill, realised, .. }, number) in history.trades.iter().zip(1..) {
        if fill.number.0 != number {
            return Err(format!("trade {number} is missing from the ledger"));
        }
        let Sums { quantity, cash, holding } = sums.entry(fill.symbol).or_default();
        *quantity += fill.quantity;
        *cash -= fill.quantity * fill.price;
        let due = holding.position.apply(fill.quantity, fill.price);
        same(format_args!("the profit of trade {number}"), ["the ledger", "average cost"], *realised, due)?;
        holding.trades += 1;
        holding.realised += due;
        holding.charges += fill.charges;
    }
    for (symbol, Sums { quantity, cash, holding }) in sums {
        let stored = history.holdings.get(&symbol).copied().unwrap_or_default();
        let symbol = symbols.name(symbol);
        same(format_args!("the number of trades in {symbol}"), SOURCES, stored.trades, holding.trades)?;
        same(format_args!("the quantity of {symbol}"), SOURCES, stored.position.quantity, quantity)?;
        same(format_args!("the cash moved for {symbol}"), SOURCES, stored.realised - stored.position.cost, cash)?;
        same(format_args!("the profit realised in {symbol}"), SOURCES, stored.realised, holding.realised)?;
        same(format_args!("the sum of charges in {symbol}"), SOURCES, stored.charges, holding.charges)?;
    }
    Ok(())
}
