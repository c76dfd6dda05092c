//! One call of `on_bar`: what it may see and use, and what it leaves behind.
#![allow(unsafe_code, reason = "the interpreter's derives implement its unsafe traits")]

use std::sync::Arc;

use anyhow::{anyhow, bail, ensure};
use jiff::tz::TimeZone;
use picket_trading::{Account, Intent, OrderReport};
use starlark::any::ProvidesStaticType;
use starlark::eval::Evaluator;

use crate::budget;
use crate::chunk::{Program, Strategy};
use crate::market::Market;
use crate::moment::Moment;

pub(super) const NO_BAR: &str = "this function needs a bar, so it works only inside on_bar";

#[derive(ProvidesStaticType)]
pub struct Call<'a> {
    pub strategy: &'a Arc<Strategy>,
    pub program: &'a Arc<Program>,
    pub now: &'a Moment,
    pub market: &'a mut Market,
    /// Describe a changed `ctx.state`.
    pub preview: bool,
    pub follow_lines: bool,
    pub effects: Effects,
    bars_read: u32,
    /// That of the bars' calendar fields, unless it is UTC.
    pub(super) zone: Option<TimeZone>,
    /// While a side of a crossing is worked out again: how many bars further back every reading is.
    pub(super) shift: Option<u32>,
    /// The bars that a reading needed and did not find.
    pub(super) cold: Option<u32>,
    pub(super) failed_line: Option<u32>,
}

/// They count only if the call returns.
#[derive(Default)]
pub struct Effects {
    /// The account after the intents, if there are any.
    pub account: Option<Box<Account>>,
    pub intents: Vec<Intent>,
    pub reports: Vec<OrderReport>,
    pub logs: Vec<String>,
    /// `ctx.state`, if it changed, and its preview.
    pub memory: Option<(Vec<u8>, Option<String>)>,
}

impl<'a> Call<'a> {
    pub fn new(
        strategy: &'a Arc<Strategy>,
        program: &'a Arc<Program>,
        now: &'a Moment,
        market: &'a mut Market,
    ) -> Self {
        let effects = Effects::default();
        Self {
            strategy,
            program,
            now,
            market,
            preview: false,
            follow_lines: false,
            effects,
            bars_read: 0,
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

    pub(super) fn charge(&mut self, bars: u32) -> anyhow::Result<()> {
        self.bars_read = self.bars_read.saturating_add(bars);
        ensure!(self.bars_read <= budget::BARS_READ, "its indicators read more than {} bars", budget::BARS_READ);
        Ok(())
    }

    /// The error unwinds the script, which cannot catch it.
    pub(super) fn lack(&mut self, bars: u32) -> anyhow::Error {
        self.cold = Some(bars);
        anyhow!("warming up")
    }
}
