//! Exits: orders that can only reduce a position, and the brackets that make them.

use std::num::NonZeroU32;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::amount::{Rounding, decimal_text, parse};
use crate::{
    Account, AmountError, Cancellation, Fill, Journal, Order, OrderRequest, OrderState, Position, Price, Quantity,
    Rejection, Side,
};

/// How far a trailing stop stays behind the best price: a fraction of it, with 8 decimals.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Trail(NonZeroU32);

decimal_text!(Trail);

impl Trail {
    pub const DECIMALS: u32 = 8;
    const ONE: u32 = 10u32.pow(Self::DECIMALS);

    pub fn units(self) -> i128 {
        self.0.get().into()
    }

    pub fn from_units(units: i128) -> Result<Self, AmountError> {
        let parts = u32::try_from(units).ok().filter(|parts| *parts < Self::ONE);
        parts.and_then(NonZeroU32::new).map(Self).ok_or(AmountError::FractionRange)
    }

    pub fn to_f64(self) -> f64 {
        f64::from(self.0.get()) / f64::from(Self::ONE)
    }

    /// The stop of an order on `side`, when `best` is the best price so far.
    pub(crate) fn behind(self, best: Price, side: Side) -> Price {
        let distance = best.share(self.0.get(), Self::ONE);
        best.shifted(if side == Side::Buy { distance } else { -distance }, Price::MIN, Price::MAX)
    }
}

impl FromStr for Trail {
    type Err = AmountError;
    fn from_str(text: &str) -> Result<Self, AmountError> {
        Self::from_units(parse(text, Self::DECIMALS, Rounding::HalfEven)?)
    }
}

/// The exits that an order makes when it fills. Once one of them fills, the others end.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Bracket {
    pub stop_loss: Option<Price>,
    pub take_profit: Option<Price>,
    pub trail: Option<Trail>,
}

impl Bracket {
    pub(crate) fn exits(&self) -> usize {
        usize::from(self.stop_loss.is_some())
            + usize::from(self.take_profit.is_some())
            + usize::from(self.trail.is_some())
    }
}

impl OrderRequest {
    /// The trailing stop that this is taken for, if it is a market order with a trail and no other exit.
    pub fn as_trailing_stop(&self) -> Option<Self> {
        (self.is_market() && self.bracket.trail.is_some() && self.bracket.exits() == 1).then(|| Self {
            trail: self.bracket.trail,
            bracket: Bracket::default(),
            reduce_only: self.reduce_only.or(Some(true)),
            ..*self
        })
    }

    /// Whether there is a position for it to reduce.
    pub(crate) fn opposes(&self, held: Quantity) -> bool {
        !held.is_zero() && Side::of(held) != self.side()
    }

    /// What it would fill for, if funds allowed.
    pub(crate) fn quantity_against(&self, held: Quantity) -> Quantity {
        let position = Position { quantity: held, ..Position::default() };
        if self.is_exit() { self.side().signed(position.reduced_by(self.quantity)) } else { self.quantity }
    }
}

impl Account {
    /// Reads an order as users write it: a trail alone, on an order that only reduces, is a trailing stop.
    pub fn interpret(&self, request: OrderRequest) -> OrderRequest {
        let reduces = |stop: &OrderRequest| request.is_exit() || self.fits_position(stop, Quantity::ZERO);
        request.as_trailing_stop().filter(reduces).unwrap_or(request)
    }

    fn fits_position(&self, request: &OrderRequest, taken: Quantity) -> bool {
        let expected = self.expected_position(request.symbol);
        request.opposes(expected) && request.quantity.abs() + taken <= expected.abs()
    }

    /// The size of the resting exits of the request's symbol, side and type.
    fn resting_like(&self, request: &OrderRequest) -> Quantity {
        let kind = |request: &OrderRequest| (request.symbol, request.side(), request.order_type());
        let exits = self.open_orders().iter().map(|order| &order.request).filter(|other| other.is_exit());
        exits.filter(|exit| !exit.is_market() && kind(exit) == kind(request)).map(|exit| exit.quantity.abs()).sum()
    }

    /// Settles whether a new order is an exit.
    pub(crate) fn classify(&self, request: OrderRequest) -> OrderRequest {
        let is_exit = request.reduce_only.unwrap_or_else(|| self.fits_position(&request, self.resting_like(&request)));
        OrderRequest { reduce_only: Some(is_exit), ..request }
    }

    /// A bracket that would end its position at once is a mistake.
    pub(crate) fn check_bracket(&self, request: &OrderRequest, mark: Price) -> Result<(), Rejection> {
        let Bracket { stop_loss, take_profit, .. } = request.bracket;
        if stop_loss.or(take_profit).is_none() {
            return Ok(());
        }
        let entry = match request.side() {
            Side::Buy => request.stop.unwrap_or(mark).max(mark).min(request.limit.unwrap_or(Price::MAX)),
            Side::Sell => request.stop.unwrap_or(mark).min(mark).max(request.limit.unwrap_or(Price::MIN)),
        };
        let expected = self.expected_position(request.symbol);
        let guarded = expected + request.quantity_against(expected);
        let (below, above) = if guarded.is_negative() { (take_profit, stop_loss) } else { (stop_loss, take_profit) };
        let is_wrong = below.is_some_and(|below| below > entry) || above.is_some_and(|above| above < entry);
        if is_wrong && !guarded.is_zero() { Err(Rejection::ExitOnWrongSide) } else { Ok(()) }
    }

    /// Ends the exits that `filled` has left without a purpose. `before` is the position that it met.
    pub(crate) fn end_exits(&mut self, filled: &Order, before: Quantity, journal: &mut Journal) {
        let (symbol, side) = (filled.request.symbol, filled.request.side());
        let is_closed = filled.request.opposes(before) && !filled.request.opposes(self.position(symbol).quantity);
        if !is_closed && filled.parent.is_none() {
            return;
        }
        // A market order that is still to fill renews the position for whatever was placed after it.
        let renews = |order: &&Order| {
            let request = &order.request;
            request.symbol == symbol && request.is_market() && !request.is_exit() && request.side() != side
        };
        let renewal = self.orders.iter().find(renews).map(|order| order.number);
        let counts_on_renewal =
            |order: &Order| renewal.is_some_and(|first| first < order.parent.unwrap_or(order.number));
        let is_closed = is_closed && !(filled.request.is_market() && counts_on_renewal(filled));
        self.orders.retain(|order| {
            let request = &order.request;
            let reason = if !request.is_exit() || (request.symbol, request.side()) != (symbol, side) {
                return true;
            } else if is_closed && !counts_on_renewal(order) {
                Cancellation::PositionClosed
            } else if filled.parent.is_some() && order.parent == filled.parent {
                Cancellation::BracketClosed
            } else {
                return true;
            };
            journal.push(order.change(OrderState::Cancelled(reason, None)));
            false
        });
    }

    /// Places the exits of an order that has just filled. They cover what it opened or, if it only
    /// reduced, what is left of the position and has no such exit yet.
    pub(crate) fn open_bracket(&mut self, parent: &Order, fill: &Fill, journal: &mut Journal) {
        let Bracket { stop_loss, take_profit, trail } = parent.request.bracket;
        let held = self.position(fill.symbol).quantity;
        let plain = OrderRequest::exit(fill.symbol, -held);
        let exits = [
            OrderRequest { stop: stop_loss, ..plain },
            OrderRequest { trail, ..plain },
            OrderRequest { limit: take_profit, ..plain },
        ];
        for exit in exits.into_iter().filter(|exit| !exit.is_market()) {
            let size = match parent.request.opposes(held) {
                true => held.abs() - self.resting_like(&exit),
                false => held.abs().min(fill.quantity.abs()),
            };
            if size <= Quantity::ZERO {
                continue;
            }
            let quantity = exit.side().signed(size);
            let is_its_own = |order: &&mut Order| {
                let request = &order.request;
                (order.parent, request.order_type(), request.side())
                    == (Some(parent.number), exit.order_type(), exit.side())
            };
            // An order that fills in parts has one bracket, which grows.
            if let Some(order) = self.orders.iter_mut().find(is_its_own) {
                order.request.quantity += quantity;
                journal.push(order.change(order.working_state()));
            } else {
                let order = self.accept(OrderRequest { quantity, ..exit }, fill.time, fill.price, None);
                order.parent = Some(parent.number);
                journal.push(order.change(OrderState::Open));
            }
        }
    }

    /// One exit of a bracket has filled in part, so the others have that much less to cover.
    pub(crate) fn shrink_bracket(&mut self, exit: &Order, filled: Quantity, journal: &mut Journal) {
        for other in self.orders.iter_mut().filter(|other| other.parent == exit.parent && other.number != exit.number) {
            if other.request.side() == exit.request.side() && other.request.quantity.abs() > filled.abs() {
                other.request.quantity -= filled;
                journal.push(other.change(other.working_state()));
            }
        }
    }
}
