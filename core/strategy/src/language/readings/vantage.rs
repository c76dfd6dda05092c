//! Where a reading looks. Only this file knows the keywords that all readings share, and which bars they lead to.

use anyhow::{anyhow, ensure};
use jiff::tz::TimeZone;
use picket_trading::{BarNumber, ColumnName, StreamBar, Time, Timeframe};
use starlark::eval::Evaluator;
use starlark::values::Value;

use super::Extent;
use crate::budget::{AGO, TIMEFRAMES};
use crate::guard;
use crate::history::{Grouping, Row, Track};
use crate::indicators::{Field, Indicator};
use crate::language::bar_view::{BarView, Calendar};
use crate::language::call::Call;
use crate::language::context::Shown;
use crate::language::given::{count, given};
use crate::market::Lines;
use crate::warmth::Shortage;

/// A session costs a script one bar for so many of its own, as a recursion does.
const SESSION_BARS_PER_CHARGE: i64 = 5;

#[derive(Clone, Copy, Default)]
pub struct Vantage {
    pub ago: u32,
    /// The symbol's place.
    pub symbol: Option<u32>,
    pub timeframe: Option<Timeframe>,
}

/// What a function of `ago` gives to the readings inside it.
#[derive(Clone, Copy, Default)]
pub struct Lens {
    /// Their `ago` counts the same times for every symbol: this symbol's bars, or else moments. Longer
    /// bars have no moments, and go by the first symbol that is read.
    aligns: bool,
    symbol: Option<u32>,
    timeframe: Option<Timeframe>,
}

/// A vantage in the call that is running.
#[derive(Clone, Copy)]
struct Place {
    symbol: usize,
    /// Unless it is the stream's own.
    timeframe: Option<Timeframe>,
    track: Track,
    /// How many bars the track has, and how many of them lie after the vantage.
    length: u64,
    ago: u32,
}

impl Vantage {
    /// They follow a reading's own arguments. `bar` also takes the first by its place.
    pub const KEYWORDS: [&str; 3] = ["ago", "symbol", "timeframe"];

    #[inline]
    pub fn parse(
        [ago, symbol, timeframe]: &[Option<Value<'_>>; Self::KEYWORDS.len()],
        call: &Call<'_>,
    ) -> anyhow::Result<Self> {
        let named = |symbol| call.place_named(symbol).map(|place| place as u32);
        let longer = |given: Value<'_>| match given.unpack_str() {
            Some(text) => longer(text, call.now.scene.timeframe),
            None => Err(anyhow!("a timeframe must be a string such as \"1d\", not {given}")),
        };
        Ok(Self {
            ago: ago.map_or(Ok(0), |ago| count(ago, "ago", 0..=AGO))?,
            symbol: given(*symbol).map(named).transpose()?,
            timeframe: given(*timeframe).map(longer).transpose()?,
        })
    }

    /// What a script's function of `ago` gives, `back` bars before this vantage. A crossing's shift is
    /// not added, since the function's own readings add it.
    pub fn ask<'v>(
        self,
        function: Value<'v>,
        back: u32,
        eval: &mut Evaluator<'v, '_, '_>,
    ) -> starlark::Result<Value<'v>> {
        let outer = Call::of(eval)?.look_through(self);
        let value = eval.eval_function(function, &[eval.heap().alloc(self.ago + back)], &[]);
        Call::of(eval)?.lens = outer;
        value
    }
}

pub fn longer(text: &str, own: Timeframe) -> anyhow::Result<Timeframe> {
    let timeframe: Timeframe = text.parse()?;
    ensure!(timeframe >= own, "timeframe {timeframe} is shorter than the stream's bars, which are of {own}");
    ensure!(timeframe.is_made_of(own), "timeframe {timeframe} must divide a day, or be whole days or 1mo");
    Ok(timeframe)
}

impl Call<'_> {
    /// Before a reading or a crossing that may call functions of `ago`.
    #[inline]
    pub(in crate::language) fn free_clock(&mut self) {
        self.clock = self.clock.filter(|_| self.lens.aligns);
    }

    /// Returns the lens that was.
    fn look_through(&mut self, Vantage { symbol, timeframe, .. }: Vantage) -> Lens {
        let lens =
            Lens { aligns: true, symbol: symbol.or(self.lens.symbol), timeframe: timeframe.or(self.lens.timeframe) };
        std::mem::replace(&mut self.lens, lens)
    }

    /// `length` is how many bars the reading needs, for the case that the symbol has none.
    #[inline(always)]
    fn locate(&mut self, vantage: Vantage, length: u32) -> anyhow::Result<Place> {
        match &self.now.sole {
            Some(sole) if sole.is_plain && vantage.timeframe.or(self.lens.timeframe).is_none() => {
                let (length, ago) = (sole.number.stream_length(), vantage.ago + self.shift.unwrap_or(0));
                Ok(Place { symbol: 0, timeframe: None, track: sole.track, length, ago })
            }
            _ => self.locate_anywhere(vantage, length),
        }
    }

    #[inline(never)]
    fn locate_anywhere(&mut self, vantage: Vantage, length: u32) -> anyhow::Result<Place> {
        let (lens, shift) = (self.lens, self.shift.unwrap_or(0));
        let symbol = vantage.symbol.or(lens.symbol).map_or_else(|| self.sole_place(), |place| Ok(place as usize))?;
        let timeframe = vantage.timeframe.or(lens.timeframe).filter(|timeframe| *timeframe != self.now.scene.timeframe);
        if let Some(new) = timeframe.filter(|timeframe| !self.timeframes.contains(timeframe)) {
            ensure!(self.timeframes.len() < TIMEFRAMES, "read more than {TIMEFRAMES} longer timeframes on one bar");
            self.timeframes.push(new);
        }
        let first_read = (lens.aligns && timeframe.is_some()).then(|| *self.clock.get_or_insert(symbol));
        let place = guard::unmetered(|| match lens.symbol.map(|place| place as usize).or(first_read) {
            Some(clock) if clock != symbol => {
                let clock = self.place_of(clock, timeframe, shift, vantage.ago)?;
                let place = self.place_of(symbol, timeframe, shift, 0)?;
                self.at_time_of(place, clock)
            }
            None if lens.aligns => self.place_of(symbol, None, shift + vantage.ago, 0),
            _ => self.place_of(symbol, timeframe, shift, vantage.ago),
        });
        place.ok_or_else(|| self.lack(symbol, Shortage { timeframe, ..Shortage::of_bars(vantage.ago + length) }))
    }

    /// `ago` bars before the symbol's last one of `back` moments ago. `None` if it has never had a bar.
    fn place_of(&mut self, symbol: usize, timeframe: Option<Timeframe>, back: u32, ago: u32) -> Option<Place> {
        let (now, history) = (&*self.now, &mut self.market.history);
        let (mut track, bars) = (now.track(symbol, history)?, now.seats()[symbol].bars.into());
        if let Some(timeframe) = timeframe {
            track = history.group(track, Grouping { timeframe, zone: self.zone.clone() }, now.scene.timeframe, bars);
        }
        let then = now.bars_back(symbol, back, history).into();
        let length = history.count(track, bars);
        Some(Place { symbol, timeframe, track, length, ago: (length - history.count(track, then)) as u32 + ago })
    }

    /// Moves back to the last bar that opened no later than the clock's.
    fn at_time_of(&mut self, place: Place, clock: Place) -> Option<Place> {
        let history = &mut self.market.history;
        let time = history.time_of(clock.track, clock.bar()?);
        let until = history.count_until(place.track, time, place.length - u64::from(place.ago));
        Some(Place { ago: (place.length - until) as u32, ..place })
    }

    #[cold]
    fn lack_at(&mut self, place: Place, needed: u32, column: Option<&ColumnName>) -> anyhow::Error {
        self.lack(place.symbol, Shortage { needed, symbol: None, timeframe: place.timeframe, column: column.cloned() })
    }

    #[inline(always)]
    pub(in crate::language) fn read(
        &mut self,
        mut indicator: Indicator,
        vantage: Vantage,
    ) -> anyhow::Result<Lines<'_>> {
        if indicator.session_start().is_some() {
            indicator = indicator.since(self.enter_session(vantage)?);
        } else {
            self.charge(indicator.cost())?;
        }
        let place = self.locate(vantage, indicator.warm_up() as u32 + 1)?;
        let needed = Extent::of(indicator, place.ago).bars_needed();
        if place.length < needed.into() {
            return Err(self.lack_at(place, needed, None));
        }
        Ok(self.market.read(place.track, indicator, BarNumber(place.length - 1), place.ago))
    }

    /// That of a track's calendar. No zone moves a date.
    fn zone_at(&self, place: Place) -> Option<&TimeZone> {
        self.zone.as_ref().filter(|_| !place.timeframe.is_some_and(Timeframe::is_dated))
    }

    /// When the bar's date began. It charges for the bars that there may have been since.
    #[inline(never)]
    fn enter_session(&mut self, vantage: Vantage) -> anyhow::Result<Time> {
        let (time, place) = (self.past(1, vantage)?[0].bar.time, self.locate(vantage, 1)?);
        let zone = self.zone_at(place).cloned().unwrap_or(TimeZone::UTC);
        let start = Time::from(time.timestamp().to_zoned_datetime(zone).start_of_day()?.timestamp());
        let bars = (time.micros() - start.micros()) / place.timeframe.unwrap_or(self.now.scene.timeframe).micros();
        self.charge((bars / SESSION_BARS_PER_CHARGE) as u32)?;
        Ok(start)
    }

    pub(in crate::language) fn shown_now(&self) -> Shown {
        let (now, zone) = (&*self.now, self.zone.as_ref());
        let bar = now.sole.as_ref().map(|sole| BarView::new(&sole.last.bar, sole.number, sole.row.clone(), zone));
        Shown { now: Calendar::new(now.scene.moment.time, now.number, zone), bar }
    }

    /// Looks at `ctx.bar` of `back` moments before, if there is a `ctx.bar`.
    #[inline(always)]
    fn with_earlier_bar<T>(
        &mut self,
        back: u32,
        look: impl FnOnce(&mut Self, Vantage) -> anyhow::Result<T>,
    ) -> anyhow::Result<Option<T>> {
        let lens = std::mem::take(&mut self.lens);
        let seen = self.now.sole.is_some().then(|| look(self, Vantage { ago: back, ..Vantage::default() }));
        self.lens = lens;
        seen.transpose()
    }

    /// Costs and fails as [`Self::shown`] does.
    #[inline]
    pub(in crate::language) fn reach_back(&mut self, back: u32) -> anyhow::Result<()> {
        self.with_earlier_bar(back, |call, vantage| call.span(1, vantage)).map(drop)
    }

    /// What `ctx` showed `back` moments before what it shows.
    pub(in crate::language) fn shown(&mut self, back: u32) -> anyhow::Result<Shown> {
        let (bar, back_in_all) = (self.with_earlier_bar(back, Self::bar_at)?, back + self.shift.unwrap_or(0));
        let now = &*self.now;
        let calendar = match &bar {
            Some(bar) if now.sole.as_ref().is_some_and(|sole| sole.is_plain) => bar.calendar,
            _ => match guard::unmetered(|| now.time_back(back_in_all, &mut self.market.history)) {
                Some(time) => {
                    Calendar::new(time, now.number.back(back_in_all.into()).unwrap_or_default(), self.zone.as_ref())
                }
                None => return Err(self.lack(0, Shortage::of_bars(back_in_all + 1))),
            },
        };
        Ok(Shown { now: calendar, bar })
    }

    pub(in crate::language) fn bar_at(&mut self, vantage: Vantage) -> anyhow::Result<BarView> {
        let (place, number) = self.span(1, vantage)?;
        let history = &mut self.market.history;
        let (stored, row) = guard::unmetered(|| {
            let stored = history.read(place.track, number..number + 1)[0];
            (stored, stored.has_columns.then(|| history.row(place.track, number)))
        });
        Ok(BarView::new(&stored.bar, number, row, self.zone_at(place)))
    }

    /// The first of the `length` bars that end at the vantage.
    #[inline(always)]
    fn span(&mut self, length: u32, vantage: Vantage) -> anyhow::Result<(Place, BarNumber)> {
        self.charge(length.max(10))?;
        let place = self.locate(vantage, length)?;
        let first = BarNumber(place.length).back((place.ago + length).into());
        Ok((place, first.ok_or_else(|| self.lack_at(place, place.ago + length, None))?))
    }

    /// The `length` bars that end at the vantage.
    pub(super) fn past(&mut self, length: u32, vantage: Vantage) -> anyhow::Result<&[StreamBar]> {
        let (place, first) = self.span(length, vantage)?;
        let history = &mut self.market.history;
        Ok(guard::unmetered(move || history.read(place.track, first..first + u64::from(length))))
    }

    /// A symbol's `length` closes, at the times that a function of `ago` would count.
    pub(super) fn aligned_closes(&mut self, symbol: u32, length: u32, vantage: Vantage) -> anyhow::Result<Vec<f64>> {
        let outer = self.look_through(vantage);
        let at = |back| Vantage { ago: vantage.ago + back, symbol: Some(symbol), timeframe: None };
        let closes = (0..length).rev().map(|back| Ok(self.past(1, at(back))?[0].bar.close.to_f64())).collect();
        self.lens = outer;
        closes
    }

    /// A column's values up to the vantage: at least `least`, and up to `most` if it has had them.
    pub(super) fn column(
        &mut self,
        name: &ColumnName,
        least: u32,
        most: u32,
        vantage: Vantage,
    ) -> anyhow::Result<Vec<f64>> {
        self.charge(most)?;
        let place = self.locate(vantage, least)?;
        let (history, end) = (&mut self.market.history, place.length.saturating_sub(place.ago.into()));
        let mut values = Vec::with_capacity(most as usize);
        guard::unmetered(|| {
            let numbers = (0..end).rev().take(most as usize).map(BarNumber);
            values.extend(numbers.map_while(|number| history.row(place.track, number).get(name).flatten()));
        });
        values.reverse();
        if values.len() >= least as usize {
            Ok(values)
        } else if guard::unmetered(|| self.warmth().any_has_column(name)) {
            Err(self.lack_at(place, place.ago + least, Some(name)))
        } else {
            let own = self.now.seats()[place.symbol].last().expect("it has a track");
            let row = guard::unmetered(|| self.market.history.row(Track::as_stored(place.track.stream), own));
            Err(no_field(name.as_str(), Some(&row)))
        }
    }
}

impl Place {
    fn bar(self) -> Option<BarNumber> {
        BarNumber(self.length).back(u64::from(self.ago) + 1)
    }
}

pub fn no_field(name: &str, row: Option<&Row>) -> anyhow::Error {
    let names = Field::NAMES.into_iter().map(|(name, _)| name).chain(row.into_iter().flat_map(Row::names));
    anyhow!("there is no field {name:?}; the fields are {}", names.collect::<Vec<_>>().join(", "))
}
