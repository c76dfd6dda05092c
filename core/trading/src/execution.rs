//! Filling one order: for how much, and what that does to the account and to its other orders.

use crate::funds::Exposure;
use crate::{Account, Cancellation, Execution, Fill, Journal, Money, Order, OrderState, Price, Quantity, Side, Time};

impl Account {
    /// Fills an open order for as much as its position, the funds and `volume` allow. Only for lack
    /// of volume does the rest keep working. `others` is the exposure in other symbols.
    pub(crate) fn execute(
        &mut self,
        order: &Order,
        time: Time,
        price: Price,
        others: &Exposure,
        volume: &mut Option<Quantity>,
        journal: &mut Journal,
    ) {
        let request = &order.request;
        let before = self.position(request.symbol).quantity;
        let wanted = request.quantity_against(before);
        let offered = volume.map_or(wanted, |left| request.side().signed(wanted.abs().min(left)));
        let (quantity, shortfall) = match self.affordable_beside(others, request.symbol, offered, price) {
            quantity if !self.can_book(quantity, price) => (Quantity::ZERO, Cancellation::TooLarge),
            quantity if request.is_exit() => (quantity, Cancellation::PositionClosed),
            quantity => (quantity, Cancellation::InsufficientEquity),
        };
        let fill =
            (!quantity.is_zero()).then(|| self.fill(order, time, quantity, price, self.terms.charge(quantity, price)));
        *volume = volume.map(|left| left - quantity.abs());

        let index = self.index_of(order.number).expect("it is open");
        let goes_on = quantity == offered && offered != wanted;
        if !goes_on {
            self.orders.remove(index);
            journal.push(order.change(match fill {
                Some(fill) if quantity == request.quantity => OrderState::Filled(fill),
                part => OrderState::Cancelled(shortfall, part),
            }));
        } else if let Some(fill) = fill {
            self.orders[index].request.quantity -= quantity;
            self.orders[index].earlier = Some(Execution::after(order.earlier, &fill));
            journal.push(order.change(OrderState::PartlyFilled { fill, cancelling: order.cancelling.is_some() }));
        }

        let Some(fill) = fill else { return };
        // An entry that still fills in parts must not buy back what its own exit sells.
        if let Some(entry) = order.parent.filter(|entry| self.index_of(*entry).is_some()) {
            self.cancel_where(Cancellation::BracketClosed, journal, |other| other.number == entry);
        }
        if goes_on && order.parent.is_some() {
            self.shrink_bracket(order, quantity, journal);
        } else {
            self.end_exits(order, before, journal);
        }
        if request.bracket.exits() > 0 {
            self.open_bracket(order, &fill, journal);
        }
    }

    pub(crate) fn fill(&mut self, order: &Order, time: Time, quantity: Quantity, price: Price, charges: Money) -> Fill {
        let symbol = order.request.symbol;
        debug_assert!(
            Side::of(quantity) == order.request.side() && quantity.abs() <= order.request.quantity.abs(),
            "a fill is a part of its order"
        );
        debug_assert!(
            !order.request.is_exit() || self.position(symbol).reduced_by(quantity) == quantity.abs(),
            "an exit only reduces"
        );
        self.change_position(symbol, |position| _ = position.apply(quantity, price));
        self.cash -= quantity * price + charges;
        self.charges += charges;
        self.last_trade.0 += 1;
        Fill { number: self.last_trade, order: order.number, symbol, time, quantity, price, charges }
    }
}
