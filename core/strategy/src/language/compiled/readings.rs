//! Readings in the compiled path. What follows from the parameters is worked out once for a strategy.

use jiff::tz::TimeZone;
use picket_trading::{Bar, BarNumber, Timeframe};

use super::machine::Registers;
use super::routine::{BarField, Look, Register};
use super::scalar::{Scalar, Texts};
use crate::budget::AGO;
use crate::indicators::{Field, Settings};
use crate::language::Call;
use crate::language::bar_view::Calendar;
use crate::language::given::{count, given};
use crate::language::readings::{Reading, Vantage, longer};
use crate::market::Plot;

/// A call of an indicator in the script, apart from the bar that it ends at.
pub struct Site {
    pub reading: &'static Reading,
    pub usual: Settings,
    pub arguments: Arguments,
    /// They are all literals or parameters.
    pub is_fixed: bool,
}

#[derive(PartialEq)]
pub struct Arguments {
    pub settings: [Option<Register>; 4],
    pub field: Option<Register>,
    pub timeframe: Option<Register>,
}

impl Arguments {
    pub fn registers(&self) -> impl Iterator<Item = Register> {
        self.settings.into_iter().chain([self.field, self.timeframe]).flatten()
    }
}

/// A site with its arguments' values.
#[derive(Clone, Copy)]
pub struct Binding {
    plot: Plot,
    cost: u32,
    /// It reads the stream's own bars, and no calendar.
    is_plain: bool,
    timeframe: Option<Timeframe>,
}

fn timeframe(
    register: Option<Register>,
    registers: &Registers,
    texts: &Texts,
    call: &Call<'_>,
) -> Option<Option<Timeframe>> {
    let Some(name) = given(register.map(|register| registers[register])) else { return Some(None) };
    longer(texts.of(name)?, call.now.scene.timeframe).ok().map(Some)
}

#[inline(always)]
fn ago_and_shift(ago: Register, shift: Register, registers: &Registers) -> Option<(u32, u32)> {
    Some((count(registers[ago], "", 0..=AGO).ok()?, registers.count(shift)))
}

/// Runs a reading as the interpreter does, `shift` moments back.
fn shifted<T>(call: &mut Call<'_>, shift: u32, read: impl FnOnce(&mut Call<'_>) -> anyhow::Result<T>) -> Option<T> {
    call.shift = Some(shift);
    let value = read(call);
    call.shift = None;
    value.ok()
}

impl Site {
    #[inline(never)]
    pub fn bind(&self, registers: &Registers, texts: &Texts, call: &Call<'_>) -> Option<Binding> {
        let Arguments { settings, field, timeframe: longer } = self.arguments;
        let settings = settings.map(|register| register.map(|register| registers[register]));
        let field = field.map_or(Some(self.reading.reads.usual()), |name| Field::named(texts.of(registers[name])?))?;
        let indicator = self.reading.indicator_of(self.usual, &settings).ok()?.of(field);
        let timeframe = timeframe(longer, registers, texts, call)?;
        let is_plain = timeframe.is_none() && indicator.session_start().is_none();
        Some(Binding { plot: Plot::of(indicator), cost: indicator.cost(), is_plain, timeframe })
    }
}

impl Binding {
    /// With its cost, if the market has its values by the stream's own bars.
    pub fn plain(&self) -> Option<(Plot, u32)> {
        self.is_plain.then_some((self.plot, self.cost))
    }

    /// Puts the lines into the registers from `to` on.
    #[inline(always)]
    pub fn read(&self, [to, ago, shift]: [Register; 3], registers: &mut Registers, call: &mut Call<'_>) -> Option<()> {
        let (ago, shift) = ago_and_shift(ago, shift, registers)?;
        if self.is_plain
            && let (Some(sole), Some(bar)) = (&call.now.sole, call.now.number.back((ago + shift).into()))
            && let Some(lines) = call.market.kept(sole.track, self.plot, bar)
        {
            registers.fill(to, lines);
            return call.charge(self.cost).ok();
        }
        self.work_out(to, Vantage { ago, symbol: None, timeframe: self.timeframe }, shift, registers, call)
    }

    #[inline(never)]
    fn work_out(
        &self,
        to: Register,
        vantage: Vantage,
        shift: u32,
        registers: &mut Registers,
        call: &mut Call<'_>,
    ) -> Option<()> {
        shifted(call, shift, |call| call.read(self.plot.indicator, vantage).map(|lines| registers.fill(to, lines)))
    }
}

impl BarField {
    #[inline(always)]
    pub fn of(self, bar: &Bar, number: BarNumber, zone: Option<&TimeZone>) -> Scalar {
        match self {
            Self::Measure(measure) => Scalar::Float(measure.of(bar)),
            Self::Count(count) => Scalar::Int(Calendar::new(bar.time, number, zone).get(count)),
        }
    }

    #[inline(never)]
    pub fn at(self, look: Look, registers: &Registers, texts: &Texts, call: &mut Call<'_>) -> Option<Scalar> {
        let (ago, shift) = ago_and_shift(look.ago, look.shift, registers)?;
        let vantage = Vantage { ago, symbol: None, timeframe: timeframe(look.timeframe, registers, texts, call)? };
        let bar = shifted(call, shift, |call| call.bar_at(vantage))?;
        Some(match self {
            Self::Measure(measure) => Scalar::Float(bar.get(measure)),
            Self::Count(count) => Scalar::Int(bar.calendar.get(count)),
        })
    }
}
