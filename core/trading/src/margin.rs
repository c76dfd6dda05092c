//! What each close asks of an account: interest on what it has borrowed, the margin, and some equity.

use ethnum::I256;
use serde::{Deserialize, Serialize};

use crate::funds::Exposure;
use crate::passage::Places;
use crate::{
    Account, AdjustmentKind, Cancellation, Journal, MAX_VALUE, Money, OrderRequest, OrderState, Price, Purpose,
    Quantity, SymbolId, Time, Timeframe,
};

const DAYS_IN_YEAR: i128 = 365;

/// What the long positions were worth beyond equity at the last close. Kept only if it costs interest.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Loan {
    amount: Money,
    /// Since 1970, in UTC. The nights before it are paid.
    day: i64,
}

fn day_of(time: Time) -> i64 {
    time.micros().div_euclid(Timeframe::DAY.micros())
}

fn at_most_max_value(units: I256) -> Money {
    Money::from_units(units.min(MAX_VALUE.units().into()).as_i128())
}

impl Account {
    /// For each night between the last close and the bar that opens at `time`.
    pub(crate) fn pay_interest(&mut self, time: Time, journal: &mut Journal) {
        let Some(Loan { amount, day }) = self.loan.filter(|loan| loan.day < day_of(time) && self.has_balance_left())
        else {
            return;
        };
        let nights = i128::from(day_of(time) - day);
        let due = at_most_max_value(self.terms.interest.of(I256::from(amount.units()) * nights) / DAYS_IN_YEAR);
        self.loan = Some(Loan { amount, day: day_of(time) });
        self.book(SymbolId::CASH, time, AdjustmentKind::Interest, Quantity::ZERO, -due, journal);
    }

    /// At the close of the bars that opened at `time`.
    pub(crate) fn review(
        &mut self,
        time: Time,
        closed_at: Time,
        closes: &impl Fn(SymbolId) -> Price,
        places: Places<'_>,
        journal: &mut Journal,
    ) {
        if self.owes_nothing() {
            return self.assert_sound();
        }
        let Exposure { net, gross, .. } = self.exposure(closes);
        let equity = net + self.cash.units();
        if !self.closed_out && equity <= 0 {
            self.cancel_where(Cancellation::ClosedOut, journal, |_| true);
            self.closed_out = true;
            self.cut_back(Purpose::CloseOut, closed_at, closes, places, journal, |_| Quantity::ZERO);
        } else if !self.closed_out && self.terms.margin().is_some_and(|margin| equity < margin.of(gross)) {
            self.cancel_where(Cancellation::MarginCall, journal, |it| it.request.is_market() || !it.request.is_exit());
            let allowed = self.terms.leverage.of(equity);
            let kept = |held: Quantity| Quantity::from_units((allowed * held.units() / gross).as_i128());
            self.cut_back(Purpose::MarginCall, closed_at, closes, places, journal, kept);
        }

        let day = self.loan.map_or(day_of(time), |loan| loan.day.max(day_of(time)));
        let borrowed = (!self.terms.interest.is_zero() && !self.closed_out).then(|| (gross + net) / 2 - equity);
        self.loan = borrowed.filter(|units| *units > 0).map(|units| Loan { amount: at_most_max_value(units), day });
        self.assert_sound();
    }

    /// The orders fill like any other, so none gets a price from before it was placed.
    fn cut_back(
        &mut self,
        purpose: Purpose,
        time: Time,
        closes: &impl Fn(SymbolId) -> Price,
        places: Places<'_>,
        journal: &mut Journal,
        kept: impl Fn(Quantity) -> Quantity,
    ) {
        let mut positions = self.positions.clone();
        positions.sort_by_cached_key(|(symbol, _)| places(*symbol));
        for (symbol, held) in positions {
            let request = OrderRequest::exit(symbol, self.terms.whole_lots(kept(held.quantity)) - held.quantity);
            journal.push(self.accept(request, time, closes(symbol), Some(purpose)).change(OrderState::Open));
        }
    }
}
