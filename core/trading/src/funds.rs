//! What an account can afford: gross exposure may not be raised above equity.

use ethnum::I256;

use crate::{Account, MAX_VALUE, Money, OrderRequest, Price, Quantity, Rejection, Side, SymbolId};

/// Past this in cash or charges an account may only reduce its positions, and past twice this not
/// even that. So every sum stays below the 1.7e20 that `Money` holds.
const MAX_BALANCE: Money = Money::from_units(3 * MAX_VALUE.units());

impl Account {
    /// Judges a new order as if every open order on its side filled first, resting exits aside.
    pub(crate) fn admit(&self, request: &OrderRequest, marks: &impl Fn(SymbolId) -> Price) -> Result<(), Rejection> {
        if request.is_exit() {
            return Ok(());
        }
        let (raised, needed) = self.need(request.symbol, request.side(), Some(request), marks);
        if raised.is_zero() {
            return Ok(());
        }
        if needed >= MAX_VALUE
            || !self.has_room_for(raised - self.position(request.symbol).reduced_by(request.quantity))
        {
            return Err(Rejection::TooLarge);
        }
        let elsewhere = self.symbols().into_iter().filter(|&symbol| symbol != request.symbol).map(|symbol| {
            let [long, short] = [Side::Buy, Side::Sell].map(|side| self.need(symbol, side, None, marks).1);
            long.max(short)
        });
        if elsewhere.fold(needed, Money::saturating_add) > self.equity(marks) {
            Err(Rejection::InsufficientEquity)
        } else {
            Ok(())
        }
    }

    /// If all orders on one side of a symbol filled: the quantity that they would open, and the
    /// exposure and charges that would result.
    fn need(
        &self,
        symbol: SymbolId,
        side: Side,
        new: Option<&OrderRequest>,
        marks: &impl Fn(SymbolId) -> Price,
    ) -> (Quantity, Money) {
        let (mark, held) = (marks(symbol), side.signed(self.position(symbol).quantity));
        let mut opposed = (-held).max(Quantity::ZERO);
        let (mut raised, mut needed) = (Quantity::ZERO, held.max(Quantity::ZERO) * mark);
        let requests = self.open_orders().iter().map(|order| &order.request).chain(new);
        let requests = requests.filter(|request| request.is_market() || !request.is_exit());
        for request in requests.filter(|request| request.symbol == symbol && request.side() == side) {
            // A marketable order fills near the mark, whatever price it names.
            let price = match side {
                Side::Buy => request.limit.or(request.stop.map(|stop| stop.max(mark))).unwrap_or(mark),
                Side::Sell => request.limit.max(Some(request.stop.map_or(mark, |stop| stop.min(mark)))).unwrap_or(mark),
            };
            let closing = request.quantity.abs().min(opposed);
            let opening = if request.is_exit() { Quantity::ZERO } else { request.quantity.abs() - closing };
            opposed -= closing;
            raised += opening;
            needed = needed.saturating_add(opening * price + self.terms().charge(request.quantity, price));
        }
        (raised, needed)
    }

    fn has_room_for(&self, more: Quantity) -> bool {
        let held: Quantity = self.positions().iter().map(|(_, position)| position.quantity.abs()).sum();
        held + more <= Quantity::MAX && self.balance() <= MAX_BALANCE
    }

    fn balance(&self) -> Money {
        self.cash().abs().max(self.charges())
    }

    /// Only prices that have moved by many orders of magnitude make this false.
    pub(crate) fn can_book(&self, quantity: Quantity, price: Price) -> bool {
        (quantity * price).abs() < MAX_VALUE && self.balance() <= MAX_BALANCE + MAX_BALANCE
    }

    /// The market order that takes a position to `share` of equity, from -1 to 1, less what charges
    /// need. Zero if it is not worth making.
    pub fn trade_to_share(&self, symbol: SymbolId, share: f64, marks: &impl Fn(SymbolId) -> Price) -> Quantity {
        const WHOLE: i128 = 1_000_000_000;
        let (equity, price, held) = (self.equity(marks), marks(symbol), self.position(symbol).quantity);
        let parts = (share * WHOLE as f64).round_ties_even() as i128;
        let target = Quantity::from_units((I256::from(price.quantity_for(equity).units()) * parts / WHOLE).as_i128());
        // Leaves room for the charges, without which an order for all of the equity would be rejected.
        let trade = held + self.affordable(symbol, target - held, price, marks) - self.expected_position(symbol);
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
        let marks = |other| if other == symbol { price } else { marks(other) };
        let (side, position) = (Side::of(quantity), self.position(symbol));
        let others = self.positions().iter().filter(|(other, _)| *other != symbol);
        let exposures = others.map(|(other, held)| -held.quantity.abs() * marks(*other));
        let free = exposures.fold(self.equity(&marks), Money::saturating_add);
        let fits = |size: Quantity| {
            let after = (position.quantity + side.signed(size)).abs();
            self.has_room_for(after - position.quantity.abs())
                && after * price + self.terms().charge(size, price) <= free.min(MAX_VALUE - Money::whole(1))
        };
        let (mut low, mut high) = (position.reduced_by(quantity), quantity.abs());
        if low == high || fits(high) {
            return quantity;
        }
        while high.units() - low.units() > 1 {
            let middle = Quantity::from_units((low.units() + high.units()) / 2);
            *(if fits(middle) { &mut low } else { &mut high }) = middle;
        }
        side.signed(low)
    }
}
