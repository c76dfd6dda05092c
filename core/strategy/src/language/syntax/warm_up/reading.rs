//! What one call of a reading needs: bars of the stream, longer bars, or values of a column.

use picket_trading::ColumnName;

use super::Rehearsal;
use crate::indicators::Field;
use crate::language::readings::Reading;
use crate::language::syntax::guess::{Guess, Known};
use crate::warmth::Shortage;

impl<'a> Rehearsal<'a> {
    /// The bars that a call of the reading needs.
    pub(super) fn read(&mut self, reading: &Reading, positional: &[Guess<'a>], named: &[(&'a str, Guess<'a>)]) -> u32 {
        let argument = |place: usize, own: &str| {
            positional.get(place).or_else(|| named.iter().find(|it| it.0 == own).map(|it| &it.1))
        };
        // Of several values, the largest needs the most.
        let largest = |value: &Guess<'a>| value.known.options().iter().filter_map(Known::number).reduce(f64::max);
        let extent = reading.foresee(|place, own| argument(place, own).map(largest));
        let text = |own: &str| {
            argument(usize::MAX, own).map(|given| if let Known::Text(text) = given.known { text } else { "" })
        };
        let outer = self.timeframe;
        match text("timeframe").map(str::parse) {
            Some(Ok(timeframe)) => self.timeframe = Some(timeframe),
            _ if argument(usize::MAX, "timeframe").is_none_or(|given| matches!(given.known, Known::None)) => {}
            _ => return 1,
        }
        // One symbol's column says nothing of the others.
        let is_of_any_symbol = text("symbol").is_none_or(str::is_empty) && reading.series().count() == 1;

        let mut needed = if reading.always_reads_bars() { self.require(extent.bars_needed(), None) } else { 1 };
        for (place, own) in reading.series() {
            for series in argument(place, own).map_or(&Known::Nothing, |given| &given.known).options() {
                needed = needed.max(match series {
                    // Of a function's values, as of a long range, the ends need the most bars.
                    Known::Function(_) => {
                        let mut at = |ago: u32| self.call(series, &[Known::Number(ago.into()).into()], &[]).bars;
                        at(extent.oldest).max(at(extent.newest))
                    }
                    Known::Text(name) if is_of_any_symbol && Field::named(name).is_none() => {
                        self.require(extent.bars_needed(), ColumnName::new(name).ok())
                    }
                    _ => self.require(extent.bars_needed(), None),
                });
            }
        }
        self.timeframe = outer;
        needed
    }

    /// Notes a need of a longer timeframe or of a column, and returns the need of the stream's own bars.
    fn require(&mut self, needed: u32, column: Option<ColumnName>) -> u32 {
        let (timeframe, others) = (self.timeframe, &mut self.needs.others);
        match others.iter_mut().find(|known| (known.timeframe, &known.column) == (timeframe, &column)) {
            Some(known) => known.needed = known.needed.max(needed),
            None if timeframe.is_some() || column.is_some() => {
                others.push(Shortage { needed, symbol: None, timeframe, column })
            }
            None => {}
        }
        if timeframe.is_some() { 1 } else { needed }
    }
}
