//! Where a reading looks. Only this file knows the keywords that all readings share, and which bars they lead to.

use jiff::tz::TimeZone;
use picket_trading::{BarNumber, StreamBar, StreamId, Time};
use starlark::eval::Evaluator;
use starlark::values::Value;

use super::Extent;
use crate::budget::AGO;
use crate::guard;
use crate::indicators::{Indicator, Values};
use crate::language::Call;
use crate::language::context::BarView;
use crate::language::maths::count;

/// A session costs a script one bar for so many of its own, as a recursion does.
const SESSION_BARS_PER_CHARGE: i64 = 5;

#[derive(Clone, Copy)]
pub struct Vantage {
    pub ago: u32,
}

/// A vantage in the call that is running.
struct Place {
    stream: StreamId,
    now: BarNumber,
    ago: u32,
}

impl Vantage {
    /// They follow a reading's own arguments. `bar` also takes the first by its place.
    pub const KEYWORDS: [&str; 1] = ["ago"];

    #[inline]
    pub fn parse([ago]: &[Option<Value<'_>>; Self::KEYWORDS.len()]) -> anyhow::Result<Self> {
        Ok(Self { ago: ago.map_or(Ok(0), |ago| count(ago, "ago", 0..=AGO))? })
    }

    /// What a script's function of `ago` gives, `back` bars before this vantage. A crossing's shift is
    /// not added, since the function's own readings add it.
    pub fn ask<'v>(
        self,
        function: Value<'v>,
        back: u32,
        eval: &mut Evaluator<'v, '_, '_>,
    ) -> starlark::Result<Value<'v>> {
        eval.eval_function(function, &[eval.heap().alloc(self.ago + back)], &[])
    }
}

impl Call<'_> {
    #[inline(always)]
    fn locate(&self, vantage: Vantage) -> Place {
        Place { stream: self.now.stream, now: self.now.number, ago: vantage.ago + self.shift.unwrap_or(0) }
    }

    #[inline(always)]
    pub(super) fn read(&mut self, mut indicator: Indicator, vantage: Vantage) -> anyhow::Result<Values> {
        if indicator.session_start().is_some() {
            indicator = indicator.since(self.enter_session(vantage)?);
        } else {
            self.charge(indicator.cost())?;
        }
        let Place { stream, now, ago } = self.locate(vantage);
        match self.market.read(stream, indicator, now, ago) {
            Some(values) => Ok(*values),
            None => Err(self.lack(Extent::of(indicator, ago).bars_needed())),
        }
    }

    /// When the bar's date began. It charges for the bars that there may have been since.
    #[inline(never)]
    fn enter_session(&mut self, vantage: Vantage) -> anyhow::Result<Time> {
        let time = self.past(1, vantage)?[0].bar.time;
        let midnight = time.timestamp().to_zoned_datetime(self.zone.clone().unwrap_or(TimeZone::UTC)).start_of_day()?;
        let start = Time::from(midnight.timestamp());
        let bars = (time.micros() - start.micros()) / self.now.timeframe.micros();
        self.charge((bars / SESSION_BARS_PER_CHARGE) as u32)?;
        Ok(start)
    }

    pub(in crate::language) fn bar_view(&mut self, ago: u32) -> anyhow::Result<BarView> {
        self.bar_at(Vantage { ago })
    }

    pub(super) fn bar_at(&mut self, vantage: Vantage) -> anyhow::Result<BarView> {
        let (bar, Place { now, ago, .. }) = (self.past(1, vantage)?[0].bar, self.locate(vantage));
        Ok(BarView::new(&bar, now - u64::from(ago), self.zone.as_ref()))
    }

    /// The `length` bars that end at the vantage.
    pub(super) fn past(&mut self, length: u32, vantage: Vantage) -> anyhow::Result<&[StreamBar]> {
        self.charge(length.max(10))?;
        let Place { stream, now, ago } = self.locate(vantage);
        let first = (now + 1).back((ago + length).into()).ok_or_else(|| self.lack(ago + length))?;
        let history = &mut self.market.history;
        Ok(guard::unmetered(move || history.read(stream, first..first + u64::from(length), now)))
    }
}
