//! The functions that read the stream: indicators and past bars.

mod catalogue;
mod function;
mod source;
mod vantage;

use self::catalogue::{CATALOGUE, Measure};
pub use self::catalogue::{Gives, Reading, Reads};
pub use self::function::functions;
pub use self::vantage::{Lens, Vantage, longer};
use super::given::Given;
use crate::budget::{AGO, PERIOD};
use crate::indicators::{Indicator, Kind, Setting, Settings};

pub fn named(name: &str) -> Option<&'static Reading> {
    CATALOGUE.iter().find(|reading| reading.name == name)
}

pub fn is_reading(name: &str) -> bool {
    named(name).is_some()
}

/// The bars that a call reads at the least, each as its `ago`.
#[derive(Clone, Copy)]
pub struct Extent {
    pub newest: u32,
    pub oldest: u32,
}

impl Extent {
    #[inline]
    fn of(indicator: Indicator, ago: u32) -> Self {
        Self { newest: ago, oldest: ago + indicator.warm_up() as u32 }
    }

    pub fn bars_needed(self) -> u32 {
        self.oldest + 1
    }
}

impl Reading {
    /// Plain bars are needed and charged as a simple average of them is.
    #[inline(always)]
    fn indicator(&self, settings: Settings) -> Indicator {
        Indicator::new(if let Gives::Lines(kind) = self.gives { kind } else { Kind::Sma }, settings)
    }

    /// `given` starts with its parameters, and `settings` are the usual ones.
    #[inline(always)]
    pub fn indicator_of(&self, mut settings: Settings, given: &[Option<impl Given>]) -> anyhow::Result<Indicator> {
        for ((setting, parameter), value) in settings.iter_mut().zip(self.parameters).zip(given) {
            if let Some(value) = value {
                *setting = parameter.parse(*value)?;
            }
        }
        Ok(self.indicator(settings))
    }

    /// Its parameters, its series and the keywords, each with whether it is required, and how many need no name.
    pub fn arguments(&self) -> (Vec<(&'static str, bool)>, usize) {
        let parameters = self.parameters.iter().map(|parameter| (parameter.name, parameter.usual.is_none()));
        let series = self.reads.series().iter().map(|name| (*name, matches!(self.reads, Reads::Two)));
        let own: Vec<_> = parameters.chain(series).collect();
        let by_place = own.len() + usize::from(matches!(self.gives, Gives::Bar));
        (own.into_iter().chain(Vantage::KEYWORDS.map(|name| (name, false))).collect(), by_place)
    }

    pub fn usual_settings(&self) -> Settings {
        std::array::from_fn(|place| self.parameters.get(place).and_then(|it| it.usual).unwrap_or(Setting::UNUSED))
    }

    /// `argument` gives the one at a place or of a name, if there is one, with its value if that is known.
    pub fn foresee(&self, argument: impl Fn(usize, &str) -> Option<Option<f64>>) -> Extent {
        // One that is out of range is an error, which should not be kept waiting.
        let within =
            |value: Option<f64>, most: u32| value.filter(|value| *value <= most.into()).map_or(0, |value| value as u32);
        let mut settings = self.usual_settings();
        for (place, parameter) in self.parameters.iter().enumerate().filter(|(_, it)| it.measure == Measure::Period) {
            if let Some(value) = argument(place, parameter.name) {
                settings[place] = Setting::period(within(value, PERIOD.into()).max(1) as u16);
            }
        }
        let ago = argument(if let Gives::Bar = self.gives { 0 } else { usize::MAX }, "ago").flatten();
        Extent::of(self.indicator(settings), within(ago, AGO))
    }

    /// The places and names of the arguments that may be functions of `ago`.
    pub fn series(&self) -> impl Iterator<Item = (usize, &'static str)> + use<> {
        (self.parameters.len()..).zip(self.reads.series().iter().copied())
    }

    /// Whether it reads bars whatever its series are.
    pub fn always_reads_bars(&self) -> bool {
        self.reads.series().is_empty() || matches!(self.gives, Gives::Lines(Kind::Vwap))
    }
}
