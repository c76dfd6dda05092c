//! Accounts and fills as format 1 stored them: prices in steps of 10⁻¹⁰, and orders without exits.

use std::num::NonZeroU32;

use serde::Deserialize;

use crate::{AmountError, Arrival, Money, OrderNumber, Position, Quantity, SymbolId, Time, TradeNumber};

#[derive(Clone, Copy, Deserialize)]
#[serde(try_from = "i64")]
pub struct Price(pub crate::Price);

impl TryFrom<i64> for Price {
    type Error = AmountError;
    fn try_from(steps: i64) -> Result<Self, AmountError> {
        crate::Price::from_units(i128::from(steps) * crate::Price::UNITS_IN_STEP).map(Self)
    }
}

#[derive(Deserialize)]
pub struct Account {
    terms: Terms,
    cash: Money,
    charges: Money,
    positions: Vec<(SymbolId, Position)>,
    orders: Vec<Order>,
    last_order: OrderNumber,
    last_trade: TradeNumber,
    closed_out: bool,
}

#[derive(Deserialize)]
struct Terms {
    charge_ppm: u32,
    charge_cap: Option<Money>,
    charge_flat: Money,
    slippage_ppm: u32,
}

#[derive(Deserialize)]
struct Order {
    number: OrderNumber,
    request: OrderRequest,
    placed: Time,
    triggered: bool,
    bars_worked: u32,
    arrival: Option<Arrival>,
    cancelling: Option<Arrival>,
}

#[derive(Deserialize)]
struct OrderRequest {
    symbol: SymbolId,
    quantity: Quantity,
    limit: Option<Price>,
    stop: Option<Price>,
    bars: Option<NonZeroU32>,
}

#[derive(Deserialize)]
pub struct Fill {
    number: TradeNumber,
    order: OrderNumber,
    symbol: SymbolId,
    time: Time,
    quantity: Quantity,
    price: Price,
    charges: Money,
}

impl From<Account> for crate::Account {
    fn from(
        Account { terms, cash, charges, mut positions, orders, last_order, last_trade, closed_out }: Account,
    ) -> Self {
        let orders = orders.into_iter().map(Into::into).collect();
        let Terms { charge_ppm, charge_cap, charge_flat, slippage_ppm } = terms;
        let terms = crate::Terms { charge_ppm, charge_cap, charge_flat, slippage_ppm, ..Default::default() };
        positions.sort_unstable_by_key(|(symbol, _)| *symbol);
        Self { terms, cash, charges, positions, orders, last_order, last_trade, closed_out, loan: None }
    }
}

/// It stays as it was placed, and so is no exit. A strategy's working copy and its book may be
/// converted many bars apart, and must still agree.
impl From<Order> for crate::Order {
    fn from(Order { number, request, placed, triggered, bars_worked, arrival, cancelling }: Order) -> Self {
        let request = crate::OrderRequest {
            limit: request.limit.map(|limit| limit.0),
            stop: request.stop.map(|stop| stop.0),
            bars: request.bars,
            reduce_only: Some(false),
            ..crate::OrderRequest::market(request.symbol, request.quantity)
        };
        let (earlier, purpose, rescaled, held_back, parent, trailed) = Default::default();
        Self {
            number,
            request,
            earlier,
            purpose,
            rescaled,
            held_back,
            placed,
            parent,
            trailed,
            triggered,
            bars_worked,
            arrival,
            cancelling,
        }
    }
}

impl From<Fill> for crate::Fill {
    fn from(Fill { number, order, symbol, time, quantity, price, charges }: Fill) -> Self {
        Self { number, order, symbol, time, quantity, price: price.0, charges }
    }
}
