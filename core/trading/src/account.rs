//! The paper account: it holds cash and positions, and takes and cancels orders.
//!
//! Every change is pushed to `journal`. `marks` gives a symbol's latest price, and is
//! asked only about symbols that the account holds or has orders in.

use serde::{Deserialize, Serialize};

use crate::funds::Sales;
use crate::margin::Loan;
use crate::{
    Arrival, Bar, Cancellation, Journal, Money, Order, OrderNumber, OrderReport, OrderRequest, OrderState, Position,
    Price, Purpose, Quantity, Rejection, SymbolId, Terms, Time, Timeframe, TradeNumber,
};

/// A trader's in all, and a strategy's in one symbol.
pub const MAX_OPEN_ORDERS: usize = 500;
const MAX_STRATEGY_ORDERS: usize = 20_000;

/// Checkpoints and the gateway's books store this as it is: a change of fields is a new [`Account::FORMAT`].
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Account {
    pub(crate) terms: Terms,
    pub(crate) cash: Money,
    pub(crate) charges: Money,
    /// By symbol.
    pub(crate) positions: Vec<(SymbolId, Position)>,
    pub(crate) orders: Vec<Order>,
    pub(crate) last_order: OrderNumber,
    pub(crate) last_trade: TradeNumber,
    pub(crate) closed_out: bool,
    pub(crate) loan: Option<Loan>,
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
    /// The order closes out the account or meets a margin call, and cannot be withdrawn.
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

/// Most accounts hold one position and one order at a time, and there may be a million accounts.
fn make_room<T>(list: &mut Vec<T>) {
    if list.len() == list.capacity() {
        list.reserve_exact(1 + list.len() / 2);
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
            loan: None,
        }
    }

    /// As `clone_from`, but it reuses the room that it has.
    pub fn copy_from(&mut self, other: &Self) {
        let (mut positions, mut orders) = (std::mem::take(&mut self.positions), std::mem::take(&mut self.orders));
        positions.clone_from(&other.positions);
        orders.clone_from(&other.orders);
        *self = Self { positions, orders, ..*other };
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

    #[inline]
    pub fn position(&self, symbol: SymbolId) -> Position {
        self.place_of(symbol).map(|place| self.positions[place].1).unwrap_or_default()
    }

    #[inline]
    fn place_of(&self, symbol: SymbolId) -> Result<usize, usize> {
        self.positions.binary_search_by_key(&symbol, |(held, _)| *held)
    }

    pub(crate) fn change_position(&mut self, symbol: SymbolId, change: impl FnOnce(&mut Position)) {
        let mut position = self.position(symbol);
        change(&mut position);
        match (self.place_of(symbol), position.quantity.is_zero()) {
            (Ok(place), true) => _ = self.positions.remove(place),
            (Ok(place), false) => self.positions[place].1 = position,
            (Err(_), true) => {}
            (Err(place), false) => {
                make_room(&mut self.positions);
                self.positions.insert(place, (symbol, position));
            }
        }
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
        let mut symbols: Vec<_> = self.each_symbol().collect();
        symbols.sort_unstable();
        symbols.dedup();
        symbols
    }

    /// The same, in no order and with repeats.
    pub fn each_symbol(&self) -> impl Iterator<Item = SymbolId> {
        self.positions.iter().map(|(symbol, _)| *symbol).chain(self.orders.iter().map(|order| order.request.symbol))
    }

    pub fn equity(&self, marks: &impl Fn(SymbolId) -> Price) -> Money {
        self.positions
            .iter()
            .map(|(symbol, held)| held.quantity * marks(*symbol))
            .fold(self.cash, Money::saturating_add)
    }

    /// The position once the open market orders have filled.
    #[inline]
    pub fn expected_position(&self, symbol: SymbolId) -> Quantity {
        let pending = self
            .orders
            .iter()
            .map(|order| order.request)
            .filter(|request| request.symbol == symbol && request.is_market());
        pending.fold(self.position(symbol).quantity, |held, request| held + request.quantity_against(held))
    }

    /// No price can change this account: it has no orders, has borrowed nothing, and its equity cannot reach zero.
    #[inline]
    pub fn is_at_rest(&self) -> bool {
        self.orders.is_empty() && (self.closed_out || self.owes_nothing())
    }

    #[inline]
    pub(crate) fn owes_nothing(&self) -> bool {
        self.cash > Money::ZERO
            && self.loan.is_none()
            && self.positions.iter().all(|(_, held)| !held.quantity.is_negative())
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
        let places = |only: Option<SymbolId>| -> usize {
            let all = self.orders.iter().map(|order| &order.request).chain([&request]);
            all.filter(|it| only.is_none_or(|symbol| it.symbol == symbol)).map(|it| 1 + it.bracket.exits()).sum()
        };
        let (most, sales) =
            if arrival.is_some() { (MAX_OPEN_ORDERS, Sales::DoNotCount) } else { (MAX_STRATEGY_ORDERS, Sales::Count) };
        let verdict = if self.closed_out {
            Err(Rejection::ClosedOut)
        } else if request.quantity.is_zero() {
            Err(Rejection::ZeroQuantity)
        } else if request.quantity.abs() > Quantity::MAX {
            Err(Rejection::TooLarge)
        } else if self.terms.whole_lots(request.quantity) != request.quantity {
            Err(Rejection::OddLot)
        } else if places(None) > most || places(Some(request.symbol)) > MAX_OPEN_ORDERS {
            Err(Rejection::TooManyOpenOrders)
        } else {
            self.check_bracket(&request, marks(request.symbol)).and_then(|()| self.admit(&request, sales, marks))
        };
        if let Err(rejection) = verdict {
            return self.reject(request, placed, rejection);
        }
        let order = self.accept(request, placed, marks(request.symbol), None);
        order.arrival = arrival;
        let report = order.report(OrderState::Open);
        self.assert_sound();
        report
    }

    /// What every change must leave true.
    pub(crate) fn assert_sound(&self) {
        debug_assert!(
            self.orders.is_sorted_by(|older, newer| older.number < newer.number),
            "orders are found by bisection"
        );
        debug_assert!(
            self.orders.last().is_none_or(|newest| newest.number <= self.last_order),
            "no number is used twice"
        );
        debug_assert!(self.positions.is_sorted_by(|one, next| one.0 < next.0), "positions are found by bisection");
        debug_assert!(self.positions.iter().all(|(_, held)| !held.quantity.is_zero()), "a flat position is not kept");
        debug_assert!(
            self.positions.iter().all(|(_, held)| self.terms.whole_lots(held.quantity) == held.quantity),
            "positions are whole lots"
        );
        debug_assert!(
            !self.closed_out || self.orders.iter().all(|order| order.request.is_market()),
            "only the closing orders outlive a close-out"
        );
    }

    /// A trailing stop starts from `price`.
    pub(crate) fn number_order(
        &mut self,
        request: OrderRequest,
        placed: Time,
        price: Price,
        purpose: Option<Purpose>,
    ) -> Order {
        self.last_order.0 += 1;
        Order {
            number: self.last_order,
            request,
            earlier: None,
            purpose,
            rescaled: false,
            held_back: false,
            placed,
            parent: None,
            trailed: request.trail.map(|trail| trail.behind(price, request.side())),
            triggered: false,
            bars_worked: 0,
            arrival: None,
            cancelling: None,
        }
    }

    pub(crate) fn accept(
        &mut self,
        request: OrderRequest,
        placed: Time,
        price: Price,
        purpose: Option<Purpose>,
    ) -> &mut Order {
        let order = self.number_order(request, placed, price, purpose);
        make_room(&mut self.orders);
        self.orders.push_mut(order)
    }

    pub fn reject(&mut self, request: OrderRequest, placed: Time, rejection: Rejection) -> OrderReport {
        self.number_order(self.classify(request), placed, Price::MIN, None).report(OrderState::Rejected(rejection))
    }

    /// Whether the account cannot withdraw it.
    pub fn is_forced(&self, order: &Order) -> bool {
        self.closed_out || order.purpose == Some(Purpose::MarginCall)
    }

    /// Cancels between two bars, as a strategy does.
    pub fn cancel(&mut self, number: OrderNumber, journal: &mut Journal) -> CancelAnswer {
        match self.index_of(number) {
            None => CancelAnswer::NotOpen,
            Some(index) if self.is_forced(&self.orders[index]) => CancelAnswer::Forced,
            Some(index) => {
                journal.push(self.orders.remove(index).change(OrderState::Cancelled(Cancellation::Requested, None)));
                CancelAnswer::Cancelled
            }
        }
    }

    /// Leaves those that are forced.
    pub fn cancel_all(&mut self, reason: Cancellation, journal: &mut Journal) {
        if !self.closed_out {
            self.cancel_where(reason, journal, |order| order.purpose != Some(Purpose::MarginCall));
        }
    }

    pub(crate) fn cancel_where(&mut self, reason: Cancellation, journal: &mut Journal, ends: impl Fn(&Order) -> bool) {
        let ended = self.orders.extract_if(.., |order| ends(order));
        journal.extend(ended.map(|order| order.change(OrderState::Cancelled(reason, None))));
    }

    /// Cancels in mid-bar, as a trader does. Only an order from this same bar goes at once: the
    /// trader may have watched the price pass through an older one. `live` is the timeframe of
    /// the order's stream, if that is live.
    pub fn cancel_in_bar(
        &mut self,
        number: OrderNumber,
        now: Arrival,
        live: Option<Timeframe>,
        journal: &mut Journal,
    ) -> CancelAnswer {
        let bar_of = |arrival: Arrival| {
            (
                arrival.after,
                live.map(|timeframe| (arrival.at.micros() - arrival.after.micros()).div_euclid(timeframe.micros())),
            )
        };
        let is_forced = self.open_order(number).is_some_and(|order| self.is_forced(order));
        match self.orders.iter_mut().find(|order| order.number == number) {
            Some(order) if order.cancelling.is_some() => CancelAnswer::Cancelling,
            Some(order) if !is_forced && order.arrival.map(bar_of) != Some(bar_of(now)) => {
                order.cancelling = Some(now);
                journal.push(order.change(OrderState::Cancelling));
                CancelAnswer::Cancelling
            }
            _ => self.cancel(number, journal),
        }
    }
}
