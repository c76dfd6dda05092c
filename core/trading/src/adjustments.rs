//! What a bar does to holdings before its open, and what becomes of a symbol that ends.

use crate::order::Execution;
use crate::passage::Places;
use crate::{
    Account, Adjustment, AdjustmentKind, Cancellation, ClosedBar, Journal, Money, Order, OrderRequest, OrderState,
    Price, Purpose, Quantity, Report, Split, SymbolId, Terms, Time,
};

impl Account {
    pub(crate) fn adjust(&mut self, bars: &[ClosedBar<'_>], places: Places<'_>, journal: &mut Journal) {
        let mut eventful: Vec<_> = bars.iter().filter(|closed| closed.bar.changes_holdings()).collect();
        eventful.sort_unstable_by_key(|closed| places(closed.symbol));
        for closed @ &ClosedBar { symbol, bar, .. } in eventful {
            if let Some(split) = bar.split {
                self.split_orders(closed, split, journal);
                let held = self.position(symbol).quantity;
                self.book(
                    symbol,
                    bar.time,
                    AdjustmentKind::Split(split),
                    split.quantity(held) - held,
                    Money::ZERO,
                    journal,
                );
            }
            let held = self.position(symbol).quantity;
            if let Some(dividend) = bar.dividend.filter(|dividend| self.can_book(held, *dividend)) {
                self.book(
                    symbol,
                    bar.time,
                    AdjustmentKind::Dividend(dividend),
                    Quantity::ZERO,
                    held * dividend,
                    journal,
                );
            }
            self.cash_out(symbol, held - self.terms.whole_lots(held), bar.time, bar.open, Purpose::OddLot, journal);
        }
    }

    /// One that changes nothing is left out.
    pub(crate) fn book(
        &mut self,
        symbol: SymbolId,
        time: Time,
        kind: AdjustmentKind,
        quantity: Quantity,
        cash: Money,
        journal: &mut Journal,
    ) {
        if quantity.is_zero() && cash.is_zero() {
            return;
        }
        self.change_position(symbol, |position| position.quantity += quantity);
        self.cash += cash;
        self.last_trade.0 += 1;
        journal.push(Report::Adjustment(Adjustment { number: self.last_trade, symbol, time, kind, quantity, cash }));
    }

    fn split_orders(&mut self, closed: &ClosedBar<'_>, split: Split, journal: &mut Journal) {
        let held = self.position(closed.symbol).quantity;
        self.orders.retain_mut(|order| {
            // A trader who ordered once the bar was stored has counted in the new shares.
            if order.request.symbol != closed.symbol || order.arrival.is_some_and(|it| closed.closed_at <= it.after) {
                return true;
            }
            let quantity = split_quantity(&order.request, held, split, &self.terms);
            if quantity.is_zero() {
                journal.push(order.change(OrderState::Cancelled(Cancellation::Split, None)));
                return false;
            }
            order.rescale(split, quantity);
            journal.push(order.change(order.working_state()));
            true
        });
    }

    pub(crate) fn leave(&mut self, symbol: SymbolId, time: Time, price: Price, journal: &mut Journal) {
        self.cancel_where(Cancellation::SymbolEnded, journal, |order| order.request.symbol == symbol);
        self.cash_out(symbol, self.position(symbol).quantity, time, price, Purpose::SymbolEnded, journal);
    }

    /// Turns a part of a position into cash. No broker trades it, so it has no charges and no slippage.
    fn cash_out(
        &mut self,
        symbol: SymbolId,
        part: Quantity,
        time: Time,
        price: Price,
        purpose: Purpose,
        journal: &mut Journal,
    ) {
        if part.is_zero() || !self.can_book(part, price) {
            return;
        }
        let order = self.number_order(OrderRequest::exit(symbol, -part), time, price, Some(purpose));
        let fill = self.fill(&order, time, -part, price, Money::ZERO);
        journal.push(order.change(OrderState::Filled(fill)));
    }
}

/// An exit is rounded up, as far as the position, so that exits which covered that together still do.
fn split_quantity(request: &OrderRequest, held: Quantity, split: Split, terms: &Terms) -> Quantity {
    let [size, position] = [request.quantity, held].map(|quantity| terms.whole_lots(split.quantity(quantity.abs())));
    let was_cut = split.reversed().quantity(size) < request.quantity.abs();
    let raised = size + terms.lot.unwrap_or(Quantity::STEP);
    let size = match request.is_exit() && was_cut {
        true if request.opposes(held) => raised.min(position).max(size),
        true => raised,
        false => size,
    };
    request.side().signed(size)
}

impl Order {
    fn rescale(&mut self, split: Split, quantity: Quantity) {
        let OrderRequest { limit, stop, bracket, .. } = &mut self.request;
        for price in [limit, stop, &mut bracket.stop_loss, &mut bracket.take_profit, &mut self.trailed] {
            *price = price.map(|price| split.price(price));
        }
        self.request.quantity = quantity;
        self.earlier =
            self.earlier.map(|it| Execution { quantity: split.quantity(it.quantity), price: split.price(it.price) });
        self.rescaled = true;
    }
}
