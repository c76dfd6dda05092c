//! One call of `on_bar`: what it may see and use, and what it leaves behind.
#![allow(unsafe_code, reason = "the interpreter's derives implement its unsafe traits")]

use anyhow::{anyhow, bail, ensure};
use jiff::tz::TimeZone;
use picket_trading::{Account, Intent, Journal, Timeframe};
use starlark::any::ProvidesStaticType;
use starlark::eval::Evaluator;
use starlark::values::Value;

use super::readings::Lens;
use crate::budget;
use crate::chunk::{Program, Strategy};
use crate::market::Market;
use crate::now::Now;
use crate::script::nearest;
use crate::warmth::{Shortage, Warmth};

pub(super) const NO_BAR: &str = "this function needs a bar, so it works only inside on_bar";
/// How much of a universe, and of a name, a message shows.
const NAMED_SYMBOLS: usize = 10;
const NAME_BYTES: usize = 60;
const NOT_LISTED: &str = " is not in the universe; ";

/// The symbol that a script named in vain, if that is why it was quarantined.
pub fn unknown_symbol(reason: &str) -> Option<&str> {
    reason.split_once(NOT_LISTED)?.0.strip_prefix("symbol \"")?.strip_suffix('"')
}

#[derive(ProvidesStaticType)]
pub struct Call<'a> {
    pub strategy: &'a Strategy,
    pub program: &'a Program,
    pub now: &'a mut Now,
    pub market: &'a mut Market,
    pub follow_lines: bool,
    pub effects: &'a mut Effects,
    /// What is left of its budget of bars.
    bars_left: u32,
    /// That of the bars' calendar fields, unless it is UTC.
    pub(super) zone: Option<TimeZone>,
    /// While a side of a crossing is worked out again: how many moments further back every reading is.
    pub(super) shift: Option<u32>,
    pub(super) looks_at_now: bool,
    pub(super) lens: Lens,
    /// The symbol whose longer bars the functions of the outermost reading count.
    pub(super) clock: Option<usize>,
    /// The longer ones that it has read.
    pub(super) timeframes: Vec<Timeframe>,
    /// What a reading needed and did not find.
    pub(super) cold: Option<Box<Shortage>>,
    pub(super) failed_line: Option<u32>,
}

/// They count only if the call returns. Calls take turns with one of these, so that few allocate.
#[derive(Default)]
pub struct Effects {
    /// The account after the intents, if there are any. Otherwise it is only room.
    pub account: Option<Account>,
    pub intents: Vec<Intent>,
    pub reports: Journal,
    pub logs: Vec<String>,
    /// `ctx.state`, if it changed.
    pub memory: Option<Vec<u8>>,
}

impl Effects {
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.intents.is_empty() && self.memory.is_none() && self.logs.is_empty()
    }

    pub fn clear(&mut self) {
        self.intents.clear();
        self.reports.clear();
        self.logs.clear();
        self.memory = None;
    }
}

impl<'a> Call<'a> {
    #[inline]
    pub fn new(
        strategy: &'a Strategy,
        program: &'a Program,
        now: &'a mut Now,
        market: &'a mut Market,
        effects: &'a mut Effects,
    ) -> Self {
        debug_assert!(effects.is_empty(), "those of the last call have been taken");
        let bars_left = budget::bars_read(now.seats().len());
        Self {
            strategy,
            program,
            now,
            market,
            follow_lines: false,
            effects,
            bars_left,
            looks_at_now: true,
            lens: Lens::default(),
            clock: None,
            timeframes: Vec::new(),
            zone: None,
            shift: None,
            cold: None,
            failed_line: None,
        }
    }

    /// The call that a built-in function is part of.
    pub(super) fn of<'b>(eval: &'b mut Evaluator<'_, '_, 'a>) -> anyhow::Result<&'b mut Self> {
        match eval.extra_mut.as_mut().and_then(|extra| extra.downcast_mut()) {
            Some(call) => Ok(call),
            None => bail!(NO_BAR),
        }
    }

    /// Whether it leaves its strategy as it is, should it return now.
    #[inline]
    pub fn is_idle(&self) -> bool {
        self.effects.is_empty() && !self.strategy.has_news()
    }

    pub(super) fn remember(&mut self, memory: Vec<u8>) {
        self.effects.memory = Some(memory).filter(|memory| *memory != self.strategy.memory);
    }

    /// Forgets an attempt, so that the call can be made again.
    pub(super) fn rewind(&mut self) {
        self.effects.clear();
        (self.shift, self.lens, self.timeframes, self.cold, self.failed_line) = Default::default();
        self.bars_left = budget::bars_read(self.now.seats().len());
    }

    #[inline(always)]
    pub(super) fn charge(&mut self, bars: u32) -> anyhow::Result<()> {
        let most = || budget::bars_read(self.now.seats().len());
        self.bars_left =
            self.bars_left.checked_sub(bars).ok_or_else(|| anyhow!("its indicators read more than {} bars", most()))?;
        Ok(())
    }

    /// The error unwinds the script, which cannot catch it. `place` is that of the symbol.
    #[cold]
    pub(super) fn lack(&mut self, place: usize, shortage: Shortage) -> anyhow::Error {
        let symbol = self.now.sole.is_none().then(|| self.now.listing(place).name.clone());
        self.cold = Some(Box::new(Shortage { symbol, ..shortage }));
        anyhow!("warming up")
    }

    pub(super) fn warmth(&mut self) -> Warmth<'_> {
        Warmth { now: self.now, history: &mut self.market.history, zone: self.zone.clone() }
    }

    /// A universe may have grown since this moment, which must not show.
    pub(super) fn place_of_name(&self, name: &str) -> Option<usize> {
        self.now.scene.universe.place_named(name).filter(|place| *place < self.now.seats().len())
    }

    /// The place of the symbol that a script names.
    pub(super) fn place_named(&self, symbol: Value<'_>) -> anyhow::Result<usize> {
        let Some(name) = symbol.unpack_str() else {
            bail!("a symbol must be a string, not a value of type {}", symbol.get_type());
        };
        let listed = &self.now.scene.universe.listings()[..self.now.seats().len()];
        self.place_of_name(name).ok_or_else(|| {
            let shown = &name[..name.floor_char_boundary(NAME_BYTES)];
            let names = || listed.iter().map(|listing| listing.name.as_str());
            let advice = match nearest(shown, names()) {
                Some(near) => format!("did you mean {near:?}?"),
                None if listed.len() > NAMED_SYMBOLS => format!("it has {} symbols", listed.len()),
                None => format!("it has {}", names().collect::<Vec<_>>().join(", ")),
            };
            anyhow!("symbol {shown:?}{NOT_LISTED}{advice}")
        })
    }

    /// The place of the symbol that a function is to use where none is named.
    pub(super) fn sole_place(&self) -> anyhow::Result<usize> {
        ensure!(self.now.seats().len() == 1, "the strategy has several symbols, so this call needs `symbol=`");
        Ok(0)
    }
}
