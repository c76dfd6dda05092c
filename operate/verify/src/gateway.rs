//! The gateway against the ledger: its books and orders must tell of the same fills.

use std::collections::BTreeMap;

use picket_trading::{Fill, Money, Position, SymbolId};

use crate::faults::{Soundness, same};
use crate::history::AccountHistory;
use crate::records::Symbols;

/// `in_flight` are the account's fills that have yet to reach the ledger.
pub(crate) fn compare(history: &AccountHistory, in_flight: &[Fill], symbols: &Symbols) -> Soundness {
    let booked = history.trades.len() as u64;
    // The ledger would skip one that it has.
    let in_flight: Vec<_> = in_flight.iter().filter(|fill| fill.number.0 > booked).collect();
    orders(history, &in_flight)?;
    balances(history, &in_flight, symbols)
}

fn orders(history: &AccountHistory, in_flight: &[&Fill]) -> Soundness {
    const SOURCES: [&str; 2] = ["the gateway's book", "the stored orders"];
    let book = &history.book;
    same("the number of orders", SOURCES, book.last_order().0, history.orders.len() as u64)?;
    let open = history.orders.iter().filter(|order| order.status.is_working());
    let working = book.open_orders();
    same("the number of open orders", SOURCES, working.len(), open.clone().count())?;
    if let Some((_, order)) = working.iter().zip(open).find(|(a, b)| (a.number, a.request) != (b.number, b.request)) {
        return Err(format!("order {} {order} is not so in the gateway's book", order.number));
    }

    let fills = history.trades.iter().map(|trade| &trade.fill).chain(in_flight.iter().copied());
    let mut fills: BTreeMap<_, _> = fills.map(|fill| (fill.order, fill)).collect();
    for order in &history.orders {
        match (order.filled, fills.remove(&order.number)) {
            (None, None) => {}
            (Some(filled), Some(fill))
                if (filled, order.request.symbol) == ((fill.quantity, fill.price), fill.symbol) => {}
            (_, None) => return Err(format!("the fill of order {} {order} is missing from the ledger", order.number)),
            (_, Some(Fill { quantity, price, .. })) => {
                return Err(format!(
                    "order {} {order} has a fill of {quantity} at {price} in the ledger",
                    order.number
                ));
            }
        }
    }
    fills.values().next().map_or(Ok(()), |fill| Err(format!("trade {} has no order", fill.number)))
}

fn balances(history: &AccountHistory, in_flight: &[&Fill], symbols: &Symbols) -> Soundness {
    const SOURCES: [&str; 2] = ["the gateway's book", "the ledger"];
    let book = &history.book;
    let mut positions: BTreeMap<SymbolId, _> =
        book.positions().iter().map(|(symbol, _)| (*symbol, Position::default())).collect();
    let (mut trades, mut cash, mut charges) = (0, history.opening_cash, Money::ZERO);
    for (symbol, holding) in &history.holdings {
        positions.insert(*symbol, holding.position);
        trades += holding.trades;
        cash += holding.realised - holding.position.cost - holding.charges;
        charges += holding.charges;
    }
    for fill in in_flight {
        positions.entry(fill.symbol).or_default().apply(fill.quantity, fill.price);
        trades += 1;
        cash -= fill.quantity * fill.price + fill.charges;
        charges += fill.charges;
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
