//! What a script's readings need of a symbol, and whether a symbol has it.

use std::fmt;

use jiff::tz::TimeZone;
use picket_trading::{BarNumber, ColumnName, Timeframe};
use serde::{Deserialize, Serialize};

use crate::history::{Grouping, History, Track};
use crate::now::Now;

/// Bars, or values of a column, that are needed and may be lacking.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Shortage {
    pub needed: u32,
    /// Unless it is any symbol's.
    pub symbol: Option<String>,
    /// Unless it is the stream's own.
    pub timeframe: Option<Timeframe>,
    pub column: Option<ColumnName>,
}

impl Shortage {
    pub fn of_bars(needed: u32) -> Self {
        Self { needed, symbol: None, timeframe: None, column: None }
    }

    /// Whether a count of the stream's bars says all.
    pub fn is_of_bars(&self) -> bool {
        *self == Self::of_bars(self.needed)
    }
}

/// Such as `20 bars`, `1 bar of QQQ` or `4 1w bars of SPY with a value in "eps"`.
impl fmt::Display for Shortage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.needed)?;
        self.timeframe.map_or(Ok(()), |timeframe| write!(f, " closed {timeframe}"))?;
        f.write_str(if self.needed == 1 { " bar" } else { " bars" })?;
        self.symbol.as_ref().map_or(Ok(()), |symbol| write!(f, " of {symbol}"))?;
        self.column.as_ref().map_or(Ok(()), |column| write!(f, " with a value in {:?}", column.as_str()))
    }
}

/// What makes a symbol warm.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Needs {
    pub bars: u32,
    /// Of longer timeframes and of other columns.
    pub others: Vec<Shortage>,
    /// The others are needed one bar earlier too, as the sides of a crossing are.
    pub crosses: bool,
}

/// Judges the symbols of one moment.
pub struct Warmth<'a> {
    pub now: &'a Now,
    pub history: &'a mut History,
    pub zone: Option<TimeZone>,
}

impl Warmth<'_> {
    /// What the symbol that is nearest to warm lacks, if none is warm.
    pub fn shortage(&mut self, needs: &Needs) -> Option<Shortage> {
        let (others, seats) = (self.in_force(needs), self.now.seats());
        let mut lacked = Shortage::of_bars(needs.bars);
        for place in (0..seats.len()).filter(|place| seats[*place].is_trading() && seats[*place].bars >= needs.bars) {
            lacked = (*others.iter().find(|need| !self.has(place, need, needs.crosses))?).clone();
        }
        Some(lacked)
    }

    /// The places of the symbols that are warm and trading.
    pub fn places(&mut self, needs: &Needs) -> Vec<usize> {
        let (others, seats) = (self.in_force(needs), self.now.seats());
        let long_enough =
            (0..seats.len()).filter(|place| seats[*place].is_trading() && seats[*place].bars >= needs.bars);
        long_enough.filter(|place| others.iter().all(|need| self.has(*place, need, needs.crosses))).collect()
    }

    /// A reading that can never be made is an error, which must not be kept waiting.
    fn in_force<'n>(&mut self, needs: &'n Needs) -> Vec<&'n Shortage> {
        let own = self.now.scene.timeframe;
        let can_be_met = |need: &&Shortage| {
            need.timeframe.is_none_or(|timeframe| timeframe.is_made_of(own))
                && need.column.as_ref().is_none_or(|column| self.any_has_column(column))
        };
        needs.others.iter().filter(can_be_met).collect()
    }

    pub fn any_has_column(&mut self, column: &ColumnName) -> bool {
        self.now.seats().iter().enumerate().any(|(place, seat)| {
            let (Some(last), stream) = (seat.last(), self.now.listing(place).stream) else { return false };
            let stored = self.history.bar(stream, last);
            stored.has_columns && self.history.row(Track::of(stream, &stored), last).get(column).is_some()
        })
    }

    fn has(&mut self, place: usize, need: &Shortage, crosses: bool) -> bool {
        let (Some(mut track), own) = (self.now.track(place, self.history), self.now.scene.timeframe) else {
            return false;
        };
        let bars = u64::from(self.now.seats()[place].bars);
        if let Some(timeframe) = need.timeframe.filter(|timeframe| *timeframe != own) {
            track = self.history.group(track, Grouping { timeframe, zone: self.zone.clone() }, own, bars);
        }
        let oldest = BarNumber(self.history.count(track, bars - u64::from(crosses))).back(need.needed.into());
        oldest.is_some_and(|oldest| {
            need.column.as_ref().is_none_or(|column| self.history.row(track, oldest).get(column).flatten().is_some())
        })
    }
}
