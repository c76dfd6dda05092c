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
    pub fn with(self, held: Quantity, price: Price) -> Self {
        let value = (held * price).units();
        Self { net: self.net + value, gross: self.gross + value.abs(), size: self.size + held.abs().units() }
    }

    pub fn without(self, held: Quantity, price: Price) -> Self {
        let value = (held * price).units();
        Self { net: self.net - value, gross: self.gross - value.abs(), size: self.size - held.abs().units() }
    }
}

impl Account {
    pub(crate) fn exposure(&self, marks: &impl Fn(SymbolId) -> Price) -> Exposure {
        self.positions().iter().fold(Exposure::default(), |sum, (symbol, held)| sum.with(held.quantity, marks(*symbol)))
    }
    /// Judges a new order as if every open order on its side filled first, resting exits aside.
    pub(crate) fn admit(&self, request: &OrderRequest, marks: &impl Fn(SymbolId) -> Price) -> Result<(), Rejection> {
        if request.is_exit() {
            return Ok(());
        }
        let mut requests: Vec<_> = self.open_orders().iter().map(|order| &order.request).chain([request]).collect();
        requests.retain(|request| request.is_market() || !request.is_exit());
        requests.sort_by_key(|request| request.symbol);
        let need = |symbol, side| {
            let own = &requests[requests.partition_point(|request| request.symbol < symbol)..];
            self.need(symbol, side, own.iter().copied().take_while(|request| request.symbol == symbol), marks(symbol))
        };

        let (raised, needed) = need(request.symbol, request.side());
        if raised.is_zero() {
            return Ok(());
        }
        let exposure = self.exposure(marks);
        let more = raised - self.position(request.symbol).reduced_by(request.quantity);
        if needed >= MAX_VALUE.units() || !self.has_room_for(exposure.size + more.units()) {
            return Err(Rejection::TooLarge);
        }
        let others = self.symbols().into_iter().filter(|&symbol| symbol != request.symbol);
        let elsewhere: I256 = others.map(|symbol| need(symbol, Side::Buy).1.max(need(symbol, Side::Sell).1)).sum();
        let allowed = self.terms().leverage.of(exposure.net + self.cash().units());
        if needed + elsewhere > allowed { Err(Rejection::InsufficientEquity) } else { Ok(()) }
    }

    /// If all of a symbol's `requests` on one side filled: the quantity that they would open, and the
    /// exposure that would result, with what their charges take from the allowed one.
    fn need<'a>(
        &self,
        symbol: SymbolId,
        side: Side,
        requests: impl Iterator<Item = &'a OrderRequest>,
        mark: Price,
    ) -> (Quantity, I256) {
        let held = side.signed(self.position(symbol).quantity);
        let mut opposed = (-held).max(Quantity::ZERO);
        let (mut raised, mut needed) = (Quantity::ZERO, I256::from((held.max(Quantity::ZERO) * mark).units()));
        for request in requests.filter(|request| request.side() == side) {
            // A marketable order fills near the mark, whatever price it names.
            let price = match side {
                Side::Buy => request.limit.or(request.stop.map(|stop| stop.max(mark))).unwrap_or(mark),
                Side::Sell => request.limit.max(Some(request.stop.map_or(mark, |stop| stop.min(mark)))).unwrap_or(mark),
            };
            let closing = request.quantity.abs().min(opposed);
            let opening = if request.is_exit() { Quantity::ZERO } else { request.quantity.abs() - closing };
            opposed -= closing;
            raised += opening;
            let charge = self.terms().charge(request.quantity, price);
            needed += self.terms().leverage.of(charge.units().into()) + (opening * price).units();
        }
        (raised, needed)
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
        // Leaves room for the charges, without which an order for all of the equity would be rejected.
        let trade = held + self.affordable(symbol, target - held, price, marks) - self.expected_position(symbol);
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
