//! What an account can afford: gross exposure may not be raised above equity times the leverage.

use ethnum::I256;

use crate::{Account, MAX_VALUE, Money, OrderRequest, Price, Quantity, Rejection, Side, SymbolId};

/// Past this in cash or charges an account may only reduce its positions, and past twice this not
/// even that. So every sum stays below the 1.7e20 that `Money` holds.
const MAX_BALANCE: Money = Money::from_units(3 * MAX_VALUE.units());

/// Sums over an account's positions, in units.
#[derive(Clone, Copy, Default)]
pub(crate) struct Exposure {
    /// Long less short.
    pub net: I256,
    pub gross: I256,
    size: i128,
}

impl Exposure {
    #[inline]
    pub fn with(self, held: Quantity, price: Price) -> Self {
        let value = (held * price).units();
        Self { net: self.net + value, gross: self.gross + value.abs(), size: self.size + held.abs().units() }
    }

    #[inline]
    pub fn without(self, held: Quantity, price: Price) -> Self {
        let value = (held * price).units();
        Self { net: self.net - value, gross: self.gross - value.abs(), size: self.size - held.abs().units() }
    }
}

/// What a symbol's position and orders take of the allowed exposure, in units.
#[derive(Clone, Copy, Default)]
struct Need {
    /// With the charges, times the leverage.
    in_all: I256,
    for_charges: I256,
    /// The quantity that the orders would open.
    raised: Quantity,
}

/// Whether a market order that reduces one symbol frees funds for an order in another.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Sales {
    /// A strategy's orders meet one open, at which reductions fill first.
    Count,
    DoNotCount,
}

impl Account {
    pub(crate) fn exposure(&self, marks: &impl Fn(SymbolId) -> Price) -> Exposure {
        self.positions().iter().fold(Exposure::default(), |sum, (symbol, held)| sum.with(held.quantity, marks(*symbol)))
    }
    /// Judges a new order as if every open order on its side filled first, resting exits aside.
    pub(crate) fn admit(
        &self,
        request: &OrderRequest,
        sales: Sales,
        marks: &impl Fn(SymbolId) -> Price,
    ) -> Result<(), Rejection> {
        if request.is_exit() {
            return Ok(());
        }
        let (symbol, held) = (request.symbol, self.position(request.symbol));
        let own = self.funded_requests().filter(|other| other.symbol == symbol).chain([request]);
        let Need { in_all, raised, .. } = self.need(held.quantity, request.side(), own, marks(symbol));
        if raised.is_zero() {
            return Ok(());
        }
        let (exposure, more) = (self.exposure(marks), raised - held.reduced_by(request.quantity));
        if in_all >= MAX_VALUE.units() || !self.has_room_for(exposure.size + more.units()) {
            return Err(Rejection::TooLarge);
        }
        let allowed = self.terms().leverage.of(exposure.net + self.cash().units());
        if in_all + self.need_beside(symbol, sales, marks).in_all > allowed {
            Err(Rejection::InsufficientEquity)
        } else {
            Ok(())
        }
    }

    fn funded_requests(&self) -> impl Iterator<Item = &OrderRequest> {
        self.open_orders()
            .iter()
            .map(|order| &order.request)
            .filter(|request| request.is_market() || !request.is_exit())
    }

    /// Of all other symbols, each with its more demanding side.
    fn need_beside(&self, symbol: SymbolId, sales: Sales, marks: &impl Fn(SymbolId) -> Price) -> Need {
        let mut sum = Need::default();
        if self.each_symbol().all(|own| own == symbol) {
            return sum;
        }
        let mut requests: Vec<_> = self.funded_requests().collect();
        requests.sort_by_key(|request| request.symbol);
        for other in self.symbols().into_iter().filter(|other| *other != symbol) {
            let own = requests[requests.partition_point(|request| request.symbol < other)..].iter().copied();
            let (own, held, mark) =
                (own.take_while(|request| request.symbol == other), self.position(other).quantity, marks(other));
            let selling =
                own.clone().filter(|request| sales == Sales::Count && request.is_market() && request.opposes(held));
            let sold = selling.map(|request| request.quantity.abs()).sum::<Quantity>().min(held.abs());
            let [long, short] = [Side::Buy, Side::Sell].map(|side| {
                let left = if side == Side::of(held) { held - side.signed(sold) } else { held };
                self.need(left, side, own.clone(), mark)
            });
            let charges = long.for_charges + short.for_charges;
            let value = (long.in_all - long.for_charges).max(short.in_all - short.for_charges);
            sum.in_all += if sales == Sales::Count { value + charges } else { long.in_all.max(short.in_all) };
            sum.for_charges += charges;
        }
        sum
    }

    /// If all of a symbol's `requests` on one side filled.
    fn need<'a>(
        &self,
        held: Quantity,
        side: Side,
        requests: impl Iterator<Item = &'a OrderRequest>,
        mark: Price,
    ) -> Need {
        let held = side.signed(held);
        let mut opposed = (-held).max(Quantity::ZERO);
        let mut need = Need { in_all: (held.max(Quantity::ZERO) * mark).units().into(), ..Need::default() };
        for request in requests.filter(|request| request.side() == side) {
            // A marketable order fills near the mark, whatever price it names.
            let price = match side {
                Side::Buy => request.limit.or(request.stop.map(|stop| stop.max(mark))).unwrap_or(mark),
                Side::Sell => request.limit.max(Some(request.stop.map_or(mark, |stop| stop.min(mark)))).unwrap_or(mark),
            };
            let closing = request.quantity.abs().min(opposed);
            let opening = if request.is_exit() { Quantity::ZERO } else { request.quantity.abs() - closing };
            opposed -= closing;
            let charge = self.terms().leverage.of(self.terms().charge(request.quantity, price).units().into());
            need.raised += opening;
            need.for_charges += charge;
            need.in_all += charge + (opening * price).units();
        }
        need
    }

    /// `size` is that of all positions together, in steps.
    fn has_room_for(&self, size: i128) -> bool {
        size <= Quantity::MAX.units() && self.balance() <= MAX_BALANCE
    }

    pub(crate) fn has_balance_left(&self) -> bool {
        self.balance() <= MAX_BALANCE + MAX_BALANCE
    }

    fn balance(&self) -> Money {
        self.cash().abs().max(self.charges())
    }

    /// Only prices that have moved by many orders of magnitude make this false.
    pub(crate) fn can_book(&self, quantity: Quantity, price: Price) -> bool {
        (quantity * price).abs() < MAX_VALUE && self.has_balance_left()
    }

    /// The market order that takes a position to `share` of equity, within the leverage, less what charges
    /// need. Zero if it is not worth making.
    pub fn trade_to_share(&self, symbol: SymbolId, share: f64, marks: &impl Fn(SymbolId) -> Price) -> Quantity {
        const WHOLE: i128 = 1_000_000_000;
        let (equity, price, held) = (self.equity(marks), marks(symbol), self.position(symbol).quantity);
        let parts = (share * WHOLE as f64).round_ties_even() as i128;
        let target = Quantity::from_units((I256::from(price.quantity_for(equity).units()) * parts / WHOLE).as_i128());
        let target = self.terms().whole_lots(target);
        let beside = self.need_beside(symbol, Sales::Count, marks);
        let others = Exposure { gross: beside.in_all, ..self.exposure(marks).without(held, price) };
        // It leaves room for charges, without which an order for all of the equity would be rejected.
        // Where other symbols are in the way, it stays whole, so that the rejection tells.
        let values = beside.in_all - beside.for_charges + (target.abs() * price).units();
        let allowed = self.terms().leverage.of(equity.units().into());
        let is_in_the_way = beside.in_all > 0 && values > allowed + allowed / 1_000_000;
        let change =
            if is_in_the_way { target - held } else { self.affordable_beside(&others, symbol, target - held, price) };
        let trade = held + change - self.expected_position(symbol);
        self.if_worth_making(trade, target, price, equity)
    }

    /// Zero for a trade that is worth less than its charge or a millionth of equity, unless it closes.
    pub(crate) fn if_worth_making(&self, trade: Quantity, target: Quantity, price: Price, equity: Money) -> Quantity {
        let least = Money::from_units(equity.units() / 1_000_000).max(self.terms().charge(trade, price));
        if target.is_zero() || (trade * price).abs() >= least { trade } else { Quantity::ZERO }
    }

    /// The largest part of `quantity` that may fill at `price`. What reduces a position always may.
    pub fn affordable(
        &self,
        symbol: SymbolId,
        quantity: Quantity,
        price: Price,
        marks: &impl Fn(SymbolId) -> Price,
    ) -> Quantity {
        let others = self.exposure(marks).without(self.position(symbol).quantity, marks(symbol));
        self.affordable_beside(&others, symbol, quantity, price)
    }

    /// `others` is the exposure in other symbols.
    pub(crate) fn affordable_beside(
        &self,
        others: &Exposure,
        symbol: SymbolId,
        quantity: Quantity,
        price: Price,
    ) -> Quantity {
        let (side, position) = (Side::of(quantity), self.position(symbol));
        let equity = others.net + self.cash().units() + (position.quantity * price).units();
        let fits = |size: Quantity| {
            let after = (position.quantity + side.signed(size)).abs();
            let (value, charge) = (after * price, self.terms().charge(size, price));
            self.has_room_for(others.size + after.units())
                && value + charge <= MAX_VALUE - Money::whole(1)
                && others.gross + value.units() <= self.terms().leverage.of(equity - charge.units())
        };
        let (mut low, mut high) = (position.reduced_by(quantity), quantity.abs());
        if low == high || fits(high) {
            return quantity;
        }
        while high.units() - low.units() > 1 {
            let middle = Quantity::from_units((low.units() + high.units()) / 2);
            *(if fits(middle) { &mut low } else { &mut high }) = middle;
        }
        side.signed(self.terms().whole_lots(low))
    }
}
