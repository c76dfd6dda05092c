//! A call in the interpreter, and how it ends.

use super::call::Call;
use super::context::Warm;
use super::failure::Failure;
use super::interpreter::Interpreter;
use super::loading::Loaded;
use crate::warmth::Shortage;

pub enum Ending {
    Returned,
    /// A reading lacked this, and the call had no effect.
    WarmingUp(Shortage),
    Failed(Failure),
}

impl Call<'_> {
    pub(super) fn run(&mut self, script: &Loaded, interpreter: &mut Interpreter<'_, '_>) -> Ending {
        (self.zone, self.looks_at_now) = (script.zone(self.now.scene.timeframe), script.looks_at_now);
        let mut warm = Warm::by_bars(self.strategy);
        let (result, ticks) = loop {
            let attempt = interpreter.invoke(self, script, &mut warm);
            // Only now is it known that the script has a use for the list, which costs a look at every symbol.
            let (Warm::Wanted, Some(needs)) = (&warm, &self.strategy.warm_up) else { break attempt };
            warm = Warm::Listed(self.warmth().places(needs).into());
            self.rewind();
        };
        match (result, self.cold.take()) {
            (Ok(()), _) => Ending::Returned,
            (Err(_), Some(shortage)) if self.may_skip(&shortage) => Ending::WarmingUp(*shortage),
            (Err(failure), cold) => {
                let reason = cold.map_or(failure.reason, |shortage| self.too_late(&shortage));
                // However short a call is, one tick of the clock may fall into it.
                let weight = failure.weight + ticks.saturating_sub(1);
                Ending::Failed(Failure { reason, line: failure.line.or(Some(script.line)), weight })
            }
        }
    }

    /// Skipping the call of one that has ordered could drop an order, such as its stop. One that waits
    /// for a symbol will make this call's orders again.
    fn may_skip(&self, shortage: &Shortage) -> bool {
        let account = if shortage.symbol.is_some() { &self.strategy.account } else { self.account() };
        account.last_order().0 == 0
    }

    fn too_late(&self, shortage: &Shortage) -> String {
        let (needed, found) = (shortage.needed, self.now.seats()[0].bars);
        if shortage.is_of_bars() {
            format!(
                "this reading needs {needed} bars and the stream has {found}, but the strategy has already ordered; \
                 set `WARMUP = {needed}` or more at the top of the script"
            )
        } else {
            let only_warm = if shortage.symbol.is_some() { "use only those in `ctx.symbols`, or " } else { "" };
            format!(
                "this call needs {shortage}, but the strategy has already ordered and cannot wait; \
                 {only_warm}set `WARMUP` to enough of the stream's bars"
            )
        }
    }
}
