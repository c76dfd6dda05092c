//! Fills, on their way to the ledger.

use picket_trading::{AccountId, Fill, OrderNumber, SymbolId, Time, TradeNumber};
use prost::Message;

pub use crate::wire::Origin;
use crate::{Body, DecodeError, MESSAGE_FORMAT, all, money, price, quantity, wide, wire};

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Trade {
    pub account: AccountId,
    pub fill: Fill,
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
        let trade = |Trade { account, fill }: &Trade| wire::Trade {
            account: account.0,
            number: fill.number.0,
            order: fill.order.0,
            symbol: fill.symbol.0,
            time: fill.time.micros(),
            quantity: wide(fill.quantity.units()),
            price: wide(fill.price.units()),
            charges: wide(fill.charges.units()),
            ..Default::default()
        };
        wire::Trades { trades: self.trades.iter().map(trade).collect(), origins: self.origins.clone() }.encode_to_vec()
    }

    fn decode(bytes: &[u8]) -> Result<Self, DecodeError> {
        read(wire::Trades::decode(bytes)?)
    }
}

pub(crate) fn read(wire::Trades { trades, origins }: wire::Trades) -> Result<Trades, DecodeError> {
    let trades = all(trades, |trade| {
        let fill = Fill {
            number: TradeNumber(trade.number),
            order: OrderNumber(trade.order),
            symbol: SymbolId(trade.symbol),
            time: Time::from_micros(trade.time),
            quantity: quantity(trade.quantity)?,
            price: price(trade.price.unwrap_or_default())?,
            charges: money(trade.charges)?,
        };
        Ok(Trade { account: AccountId(trade.account), fill })
    })?;
    Ok(Trades { trades, origins })
}
