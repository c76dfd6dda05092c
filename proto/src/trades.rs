//! Fills and adjustments, on their way to the ledger.

use picket_trading::{
    AccountId, Adjustment, AdjustmentKind, Entry, Fill, OrderNumber, Split, SymbolId, Time, TradeNumber,
};
use prost::Message;

pub use crate::wire::Origin;
use crate::wire::adjustment::Kind;
use crate::{Body, DecodeError, MESSAGE_FORMAT, all, money, price, quantity, units, wide, wire};

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Trade {
    pub account: AccountId,
    pub entry: Entry,
}

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Trades {
    /// Each account's are in the order of their numbers.
    pub trades: Vec<Trade>,
    pub origins: Vec<Origin>,
}

impl Body for Trades {
    const FORMAT: u16 = MESSAGE_FORMAT;

    fn encode(&self) -> Vec<u8> {
        wire::Trades { trades: self.trades.iter().map(write_trade).collect(), origins: self.origins.clone() }
            .encode_to_vec()
    }

    fn decode(bytes: &[u8]) -> Result<Self, DecodeError> {
        read(wire::Trades::decode(bytes)?)
    }
}

pub(crate) fn read(wire::Trades { trades, origins }: wire::Trades) -> Result<Trades, DecodeError> {
    Ok(Trades { trades: all(trades, read_trade)?, origins })
}

fn write_trade(Trade { account, entry }: &Trade) -> wire::Trade {
    let trade = wire::Trade {
        account: account.0,
        number: entry.number().0,
        symbol: entry.symbol().0,
        time: entry.time().micros(),
        quantity: wide(entry.quantity().units()),
        ..Default::default()
    };
    match entry {
        Entry::Fill(Fill { order, price, charges, .. }) => {
            wire::Trade { order: order.0, price: wide(price.units()), charges: wide(charges.units()), ..trade }
        }
        Entry::Adjustment(Adjustment { kind, cash, .. }) => {
            let kind = match kind {
                AdjustmentKind::Split(split) => wide(split.units()).map(Kind::Split),
                AdjustmentKind::Dividend(each) => wide(each.units()).map(Kind::Dividend),
                AdjustmentKind::Interest => Some(Kind::Interest(true)),
            };
            wire::Trade { adjustment: Some(wire::Adjustment { cash: wide(cash.units()), kind }), ..trade }
        }
    }
}

fn read_trade(trade: wire::Trade) -> Result<Trade, DecodeError> {
    let (number, symbol, time) = (TradeNumber(trade.number), SymbolId(trade.symbol), Time::from_micros(trade.time));
    let quantity = quantity(trade.quantity)?;
    let entry = match trade.adjustment {
        None => {
            let (price, charges) = (price(trade.price.unwrap_or_default())?, money(trade.charges)?);
            Entry::Fill(Fill { number, order: OrderNumber(trade.order), symbol, time, quantity, price, charges })
        }
        Some(wire::Adjustment { cash, kind }) => {
            let kind = match kind.ok_or(DecodeError::Field("adjustment"))? {
                Kind::Split(split) => AdjustmentKind::Split(
                    Split::from_units(units(Some(split))?).map_err(|_| DecodeError::Field("split"))?,
                ),
                Kind::Dividend(each) => AdjustmentKind::Dividend(price(each)?),
                Kind::Interest(_) => AdjustmentKind::Interest,
            };
            Entry::Adjustment(Adjustment { number, symbol, time, kind, quantity, cash: money(cash)? })
        }
    };
    Ok(Trade { account: AccountId(trade.account), entry })
}
