//! The gateway against the ledger: its books and orders must tell of the same fills.

use std::collections::BTreeMap;

use picket_trading::{Entry, Execution, Fill, Money, Position, SymbolId};

use crate::faults::{Soundness, same};
use crate::history::AccountHistory;
use crate::records::Symbols;

/// `in_flight` are the account's entries that have yet to reach the ledger.
pub(crate) fn compare(history: &AccountHistory, in_flight: &[Entry], symbols: &Symbols) -> Soundness {
    let booked = history.pruned.entries + history.entries.len() as u64;
    // The ledger would skip one that it has.
    let in_flight: Vec<_> = in_flight.iter().filter(|entry| entry.number().0 > booked).collect();
    orders(history, &in_flight)?;
    balances(history, &in_flight, symbols)
}

fn orders(history: &AccountHistory, in_flight: &[&Entry]) -> Soundness {
    const SOURCES: [&str; 2] = ["the gateway's book", "the stored orders"];
    let book = &history.book;
    same("the number of orders", SOURCES, book.last_order().0, history.pruned.orders + history.orders.len() as u64)?;
    let open = history.orders.iter().filter(|order| order.status.is_working());
    let working = book.open_orders();
    same("the number of open orders", SOURCES, working.len(), open.clone().count())?;
    if let Some((_, order)) =
        working.iter().zip(open).find(|(a, b)| (a.number, a.whole_request()) != (b.number, b.request))
    {
        return Err(format!("order {} {order} is not so in the gateway's book", order.number));
    }

    let mut fills = BTreeMap::<_, Vec<&Fill>>::new();
    let entries = history.entries.iter().map(|stored| &stored.entry).chain(in_flight.iter().copied());
    entries.filter_map(Entry::fill).for_each(|fill| fills.entry(fill.order).or_default().push(fill));
    for order in &history.orders {
        let own = fills.remove(&order.number);
        if order.number <= history.pruned.last_filled {
            continue;
        }
        let Some(own) = own else {
            if order.filled.is_some() {
                return Err(format!("the fill of order {} {order} is missing from the ledger", order.number));
            }
            continue;
        };
        let booked = own.iter().fold(None, |earlier, fill| Some(Execution::after(earlier, fill)));
        // A split between its fills counts them in different shares. The balances still cover those.
        let agrees = order.filled == booked || order.rescaled && order.filled.is_some();
        if let Some(Execution { quantity, price }) = booked
            && !(agrees && own.iter().all(|fill| fill.symbol == order.request.symbol))
        {
            return Err(format!("order {} {order} has a fill of {quantity} at {price} in the ledger", order.number));
        }
    }
    fills.values().flatten().next().map_or(Ok(()), |fill| Err(format!("trade {} has no order", fill.number)))
}

fn balances(history: &AccountHistory, in_flight: &[&Entry], symbols: &Symbols) -> Soundness {
    const SOURCES: [&str; 2] = ["the gateway's book", "the ledger"];
    let book = &history.book;
    let mut positions: BTreeMap<SymbolId, _> =
        book.positions().iter().map(|(symbol, _)| (*symbol, Position::default())).collect();
    let (mut trades, mut cash, mut charges) = (0, history.opening_cash, Money::ZERO);
    for (symbol, holding) in &history.holdings {
        positions.insert(*symbol, holding.position);
        trades += holding.trades + holding.adjustments;
        cash += holding.realised - holding.position.cost - holding.charges + holding.income;
        charges += holding.charges;
    }
    for entry in in_flight {
        positions.entry(entry.symbol()).or_default().book(entry);
        trades += 1;
        cash += entry.cash();
        charges += entry.fill().map_or(Money::ZERO, |fill| fill.charges);
    }
    same("the number of trades", SOURCES, book.last_trade().0, trades)?;
    same("cash", SOURCES, book.cash(), cash)?;
    same("the sum of charges", SOURCES, book.charges(), charges)?;
    for (symbol, position) in positions {
        let (held, symbol) = (book.position(symbol), symbols.name(symbol));
        same(format_args!("the quantity of {symbol}"), SOURCES, held.quantity, position.quantity)?;
        same(format_args!("the cost of {symbol}"), SOURCES, held.cost, position.cost)?;
    }
    Ok(())
}
