//! The paper account: it admits, fills, expires and cancels orders.
//!
//! Every change to an order is pushed to `reports`. `marks` gives a symbol's latest price, and is
//! asked only about symbols that the account holds or has orders in.

use serde::{Deserialize, Serialize};

use crate::{
    Arrival, Bar, Cancellation, Fill, Money, Order, OrderNumber, OrderReport, OrderRequest, OrderState, Position,
    Price, Quantity, Rejection, Side, SymbolId, Terms, Time, Timeframe, TradeNumber,
};

pub const MAX_OPEN_ORDERS: usize = 500;

/// Checkpoints and the gateway's books store this as it is: a change of fields is a new [`Account::FORMAT`].
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Account {
    pub(crate) terms: Terms,
    pub(crate) cash: Money,
    pub(crate) charges: Money,
    pub(crate) positions: Vec<(SymbolId, Position)>,
    pub(crate) orders: Vec<Order>,
    pub(crate) last_order: OrderNumber,
    pub(crate) last_trade: TradeNumber,
    pub(crate) closed_out: bool,
}

/// A bar, with what matching must know of its stream.
#[derive(Debug, Clone, Copy)]
pub struct ClosedBar<'a> {
    pub symbol: SymbolId,
    pub closed_at: Time,
    /// Orders have met its earlier part on another stream, so only its close is new.
    pub clipped: bool,
    /// On a live stream the clock also decides what came before a trader's request.
    pub live: bool,
    pub bar: &'a Bar,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum CancelAnswer {
    Cancelled,
    /// The order goes once the current bar has been matched, unless that bar fills it.
    Cancelling,
    /// The order closes out the account and cannot be withdrawn.
    Forced,
    NotOpen,
}

/// When a bar happened, seen from a trader's request.
#[derive(PartialEq)]
pub(crate) enum When {
    Before,
    During,
    After,
}

impl<'a> ClosedBar<'a> {
    /// As a strategy meets it.
    pub fn of(symbol: SymbolId, timeframe: Timeframe, bar: &'a Bar) -> Self {
        Self { symbol, closed_at: bar.time + timeframe, clipped: false, live: false, bar }
    }

    pub(crate) fn when(&self, request: Arrival) -> When {
        if self.closed_at <= request.after || self.live && self.closed_at <= request.at {
            When::Before
        } else if self.live && self.bar.time >= request.at {
            When::After
        } else {
            When::During
        }
    }
}

impl Account {
    pub const FORMAT: u16 = 2;

    pub fn open(cash: Money, terms: Terms) -> Self {
        Self {
            terms,
            cash,
            charges: Money::ZERO,
            positions: Vec::new(),
            orders: Vec::new(),
            last_order: OrderNumber(0),
            last_trade: TradeNumber(0),
            closed_out: false,
        }
    }

    pub fn terms(&self) -> &Terms {
        &self.terms
    }

    pub fn cash(&self) -> Money {
        self.cash
    }

    pub fn charges(&self) -> Money {
        self.charges
    }

    /// Those that are not flat.
    pub fn positions(&self) -> &[(SymbolId, Position)] {
        &self.positions
    }

    pub fn position(&self, symbol: SymbolId) -> Position {
        self.positions.iter().find(|(held, _)| *held == symbol).map(|(_, position)| *position).unwrap_or_default()
    }

    /// Oldest first.
    pub fn open_orders(&self) -> &[Order] {
        &self.orders
    }

    pub(crate) fn index_of(&self, number: OrderNumber) -> Option<usize> {
        self.orders.binary_search_by_key(&number, |order| order.number).ok()
    }

    pub fn open_order(&self, number: OrderNumber) -> Option<&Order> {
        self.index_of(number).map(|index| &self.orders[index])
    }

    pub fn last_order(&self) -> OrderNumber {
        self.last_order
    }

    pub fn last_trade(&self) -> TradeNumber {
        self.last_trade
    }

    pub fn is_closed_out(&self) -> bool {
        self.closed_out
    }

    /// Those that the account holds or has orders in.
    pub fn symbols(&self) -> Vec<SymbolId> {
        let mut symbols: Vec<_> = self
            .positions
            .iter()
            .map(|(symbol, _)| *symbol)
            .chain(self.orders.iter().map(|order| order.request.symbol))
            .collect();
        symbols.sort_unstable();
        symbols.dedup();
        symbols
    }

    pub fn equity(&self, marks: &impl Fn(SymbolId) -> Price) -> Money {
        self.positions
            .iter()
            .map(|(symbol, held)| held.quantity * marks(*symbol))
            .fold(self.cash, Money::saturating_add)
    }

    /// The position once the open market orders have filled.
    pub fn expected_position(&self, symbol: SymbolId) -> Quantity {
        let pending = self
            .orders
            .iter()
            .map(|order| order.request)
            .filter(|request| request.symbol == symbol && request.is_market());
        pending.fold(self.position(symbol).quantity, |held, request| held + request.quantity_against(held))
    }

    /// No bar can change this account: it has no orders, and its equity cannot reach zero.
    pub fn is_at_rest(&self) -> bool {
        self.orders.is_empty()
            && (self.closed_out
                || self.cash > Money::ZERO && self.positions.iter().all(|(_, held)| !held.quantity.is_negative()))
    }

    /// Places a strategy's order at the close of a bar. It works from the next bar's open.
    pub fn place(
        &mut self,
        request: OrderRequest,
        close_time: Time,
        marks: &impl Fn(SymbolId) -> Price,
    ) -> OrderReport {
        self.submit(request, close_time, None, marks)
    }

    /// Places a trader's order, which arrives in mid-bar.
    pub fn place_in_bar(
        &mut self,
        request: OrderRequest,
        arrival: Arrival,
        marks: &impl Fn(SymbolId) -> Price,
    ) -> OrderReport {
        self.submit(request, arrival.at, Some(arrival), marks)
    }

    fn submit(
        &mut self,
        request: OrderRequest,
        placed: Time,
        arrival: Option<Arrival>,
        marks: &impl Fn(SymbolId) -> Price,
    ) -> OrderReport {
        let request = self.classify(request);
        let places = |request: &OrderRequest| 1 + request.bracket.exits();
        let verdict = if self.closed_out {
            Err(Rejection::ClosedOut)
        } else if request.quantity.is_zero() {
            Err(Rejection::ZeroQuantity)
        } else if request.quantity.abs() > Quantity::MAX {
            Err(Rejection::TooLarge)
        } else if places(&request) + self.orders.iter().map(|order| places(&order.request)).sum::<usize>()
            > MAX_OPEN_ORDERS
        {
            Err(Rejection::TooManyOpenOrders)
        } else {
            self.check_bracket(&request, marks(request.symbol)).and_then(|()| self.admit(&request, marks))
        };
        if let Err(rejection) = verdict {
            return self.reject(request, placed, rejection);
        }
        let order = self.accept(request, placed, marks(request.symbol));
        order.arrival = arrival;
        let report = order.report(OrderState::Open);
        self.assert_sound();
        report
    }

    /// What every change must leave true.
    fn assert_sound(&self) {
        debug_assert!(
            self.orders.is_sorted_by(|older, newer| older.number < newer.number),
            "orders are found by bisection"
        );
        debug_assert!(
            self.orders.last().is_none_or(|newest| newest.number <= self.last_order),
            "no number is used twice"
        );
        debug_assert!(self.last_trade.0 <= self.last_order.0, "an order has at most one fill");
        debug_assert!(self.positions.iter().all(|(_, held)| !held.quantity.is_zero()), "a flat position is not kept");
        debug_assert!(
            self.closed_out || self.orders.len() <= MAX_OPEN_ORDERS,
            "a bracket's exits have their places reserved"
        );
        debug_assert!(
            !self.closed_out || self.orders.iter().all(|order| order.request.is_market()),
            "only the closing orders outlive a close-out"
        );
    }

    /// A trailing stop starts from `price`.
    pub(crate) fn accept(&mut self, request: OrderRequest, placed: Time, price: Price) -> &mut Order {
        self.last_order.0 += 1;
        // Most accounts hold one order at a time, and there may be a million accounts.
        self.orders.reserve_exact(1);
        self.orders.push_mut(Order {
            number: self.last_order,
            request,
            placed,
            parent: None,
            trailed: request.trail.map(|trail| trail.behind(price, request.side())),
            triggered: false,
            bars_worked: 0,
            arrival: None,
            cancelling: None,
        })
    }

    pub fn reject(&mut self, request: OrderRequest, placed: Time, rejection: Rejection) -> OrderReport {
        self.last_order.0 += 1;
        let (request, state) = (self.classify(request), OrderState::Rejected(rejection));
        OrderReport { number: self.last_order, request, placed, parent: None, state }
    }

    /// Cancels between two bars, as a strategy does.
    pub fn cancel(&mut self, number: OrderNumber, reports: &mut Vec<OrderReport>) -> CancelAnswer {
        match self.index_of(number) {
            None => CancelAnswer::NotOpen,
            Some(_) if self.closed_out => CancelAnswer::Forced,
            Some(index) => {
                reports.push(self.orders.remove(index).report(OrderState::Cancelled(Cancellation::Requested, None)));
                CancelAnswer::Cancelled
            }
        }
    }

    /// Leaves the orders that close out an account.
    pub fn cancel_all(&mut self, reason: Cancellation, reports: &mut Vec<OrderReport>) {
        if !self.closed_out {
            reports.extend(self.orders.drain(..).map(|order| order.report(OrderState::Cancelled(reason, None))));
        }
    }

    /// Cancels in mid-bar, as a trader does. Only an order from this same bar goes at once: the
    /// trader may have watched the price pass through an older one. `live` is the timeframe of
    /// the order's stream, if that is live.
    pub fn cancel_in_bar(
        &mut self,
        number: OrderNumber,
        now: Arrival,
        live: Option<Timeframe>,
        reports: &mut Vec<OrderReport>,
    ) -> CancelAnswer {
        let bar_of = |arrival: Arrival| {
            (
                arrival.after,
                live.map(|timeframe| (arrival.at.micros() - arrival.after.micros()).div_euclid(timeframe.micros())),
            )
        };
        match self.orders.iter_mut().find(|order| order.number == number) {
            Some(order) if order.cancelling.is_some() => CancelAnswer::Cancelling,
            Some(order) if !self.closed_out && order.arrival.map(bar_of) != Some(bar_of(now)) => {
                order.cancelling = Some(now);
                reports.push(order.report(OrderState::Cancelling));
                CancelAnswer::Cancelling
            }
            _ => self.cancel(number, reports),
        }
    }

    /// Matches the open orders against bars that closed together, each of another symbol. Then it
    /// closes the account out, if its equity at those closes is gone.
    pub fn match_bars(
        &mut self,
        bars: &[ClosedBar<'_>],
        marks: &impl Fn(SymbolId) -> Price,
        reports: &mut Vec<OrderReport>,
    ) {
        if self.is_at_rest() {
            return;
        }
        if !self.orders.is_empty() {
            self.work_orders(bars, marks, reports);
        }
        let closes =
            |symbol| bars.iter().find(|it| it.symbol == symbol).map_or_else(|| marks(symbol), |it| it.bar.close);
        if let Some(last) = bars.last()
            && !self.closed_out
            && self.equity(&closes) <= Money::ZERO
        {
            self.close_out(last.closed_at, &closes, reports);
        }
        self.assert_sound();
    }

    /// Ends an open order with as much of a fill as its position or the funds allow.
    pub(crate) fn execute(
        &mut self,
        order: &Order,
        closed: &ClosedBar<'_>,
        price: Price,
        marks: &impl Fn(SymbolId) -> Price,
        reports: &mut Vec<OrderReport>,
    ) {
        self.orders.retain(|open| open.number != order.number);
        let (request, before) = (&order.request, self.position(closed.symbol).quantity);
        let (quantity, shortfall) = match self.affordable(closed.symbol, request.quantity_against(before), price, marks)
        {
            quantity if !self.can_book(quantity, price) => (Quantity::ZERO, Cancellation::TooLarge),
            quantity if request.is_exit() => (quantity, Cancellation::PositionClosed),
            quantity => (quantity, Cancellation::InsufficientEquity),
        };
        let fill = (!quantity.is_zero()).then(|| self.fill(order, closed.bar.time, quantity, price));
        reports.push(order.report(match fill {
            Some(fill) if quantity == request.quantity => OrderState::Filled(fill),
            part => OrderState::Cancelled(shortfall, part),
        }));
        if let Some(fill) = fill {
            self.end_exits(order, before, reports);
            if request.bracket.exits() > 0 {
                self.open_bracket(order, &fill, reports);
            }
        }
    }

    fn fill(&mut self, order: &Order, time: Time, quantity: Quantity, price: Price) -> Fill {
        let symbol = order.request.symbol;
        let mut position = self.position(symbol);
        debug_assert!(
            Side::of(quantity) == order.request.side() && quantity.abs() <= order.request.quantity.abs(),
            "a fill is a part of its order"
        );
        debug_assert!(
            !order.request.is_exit() || position.reduced_by(quantity) == quantity.abs(),
            "an exit only reduces"
        );
        position.apply(quantity, price);
        self.positions.retain(|(held, _)| *held != symbol);
        if !position.quantity.is_zero() {
            self.positions.reserve_exact(1);
            self.positions.push((symbol, position));
        }
        let charges = self.terms.charge(quantity, price);
        self.cash -= quantity * price + charges;
        self.charges += charges;
        self.last_trade.0 += 1;
        Fill { number: self.last_trade, order: order.number, symbol, time, quantity, price, charges }
    }

    /// The closing orders fill like any other, so none gets a price from before it was placed.
    fn close_out(&mut self, time: Time, marks: &impl Fn(SymbolId) -> Price, reports: &mut Vec<OrderReport>) {
        self.cancel_all(Cancellation::ClosedOut, reports);
        self.closed_out = true;
        for (symbol, position) in self.positions.clone() {
            let request = self.classify(OrderRequest::market(symbol, -position.quantity));
            reports.push(self.accept(request, time, marks(symbol)).report(OrderState::Open));
        }
    }
}
