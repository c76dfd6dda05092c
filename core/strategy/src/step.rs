//! The step function: a chunk's state and its next inputs give its new state and its intents.

use std::collections::BTreeSet;
use std::ops::Range;

use picket_trading::{AccountId, Action, BarNumber, Belief, Command, HALTED, Intent, Journal, Load, SweepId, Waypoint};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::allowance::Meter;
use crate::chunk::{Chunk, Mode};
use crate::guard::{self, Culprit};
use crate::kept_chunks::KeptChunks;
use crate::language::{Call, Effects, Ending, Interpreter, Machine, Outlook, Scripts, preview};
use crate::market::Market;
use crate::now::Now;
use crate::warmth::Warmth;
use crate::{
    Allowance, ChunkState, Input, Job, LogLine, Outcome, Quarantine, Reporting, RunOptions, StateChange, Strikes,
    Verdict,
};

const CONDEMNED: &str = "too many strategies of its sweep ran out of steps, time or memory";

/// How many of a failed call's last lines are kept, to help find the fault.
const LAST_WORDS: usize = 5;

/// What holds for all the jobs of one request.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Rules {
    pub options: RunOptions,
    pub strikes: Strikes,
    /// Calls that have taken one sandbox down. They run with their current line on record.
    pub suspects: BTreeSet<(AccountId, BarNumber)>,
}

impl Rules {
    pub fn is_spent(&self) -> bool {
        self.options.allowance.is_some_and(Allowance::is_spent)
    }
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Stepped {
    pub outcome: Outcome,
    pub strikes: Vec<(SweepId, u32)>,
}

/// What these hold changes no result.
pub struct Caches {
    pub scripts: Scripts,
    pub market: Market,
    pub chunks: KeptChunks,
}

pub fn step(job: &Job, rules: &mut Rules, meter: &mut Meter, caches: &mut Caches) -> postcard::Result<Stepped> {
    let Caches { scripts, market, chunks } = caches;
    if meter.is_spent() {
        return Ok(Stepped {
            outcome: Outcome { rest: job.inputs.clone(), ..Outcome::default() },
            strikes: Vec::new(),
        });
    }
    meter.begin_job();
    let mut chunk = job.state.as_ref().map(|state| chunks.open(job.chunk, state)).transpose()?;
    let (done, reports, machines, outlooks, effects, end) = Default::default();
    let mut step = Step { job, rules, meter, scripts, market, machines, outlooks, end, effects, done, reports };
    let (mut inputs, mut rest) = (job.inputs.iter(), Vec::new());
    while !step.meter.is_spent()
        && let Some(input) = inputs.next()
    {
        match (input, &mut chunk) {
            (Input::Command { command: Command::Start(start), .. }, None) => chunk = Some(Chunk::start(start)),
            (_, None) => {}
            (Input::Command { from_bar, command }, Some(chunk)) => step.command(chunk, *from_bar, command),
            (Input::Bars(bars), Some(chunk)) => {
                rest.extend(Input::between(step.moments(chunk, bars.clone(), AccountId::ALL), input.end()));
            }
            (&Input::Part { bar, ref accounts }, Some(chunk)) => {
                rest.extend(Input::between(step.moments(chunk, bar..bar + 1, accounts.clone()), input.end()));
            }
        }
    }
    let (mut done, meter) = (step.done, step.meter);
    done.outcome.rest = rest.into_iter().chain(inputs.cloned()).collect();
    meter.name_costs(chunk.iter().flat_map(|chunk| &chunk.strategies).map(|strategy| strategy.id));
    if let Some(mut chunk) = chunk {
        chunk.drop_leavers();
        let is_edited = std::mem::take(&mut chunk.is_edited);
        let state = job.state.clone().filter(|_| !is_edited).unwrap_or_else(|| ChunkState::encode(&chunk));
        done.outcome.state = (is_edited && Some(&state) != job.state.as_ref()).then(|| state.clone());
        chunks.keep(job.chunk, state, chunk);
    }
    meter.charge(Load::bytes(done.outcome.state.as_ref().map_or(0, |state| state.as_bytes().len())));
    let usage = meter.end_job();
    if rules.options.allowance.is_some() {
        done.outcome.usage = usage;
    }
    Ok(done)
}

struct Step<'a> {
    job: &'a Job,
    rules: &'a mut Rules,
    meter: &'a mut Meter,
    scripts: &'a mut Scripts,
    market: &'a mut Market,
    /// For each of the chunk's programs, if it is compiled. They are made again after a command.
    machines: Vec<Option<Machine>>,
    /// For each strategy, from its machine.
    outlooks: Vec<Outlook>,
    /// Of the bars that are being run.
    end: BarNumber,
    /// Of the call that is being made.
    effects: Effects,
    done: Stepped,
    /// Not yet passed on by `publish`.
    reports: Journal,
}

impl Step<'_> {
    /// Returns how far the allowance lasted.
    fn moments(&mut self, chunk: &mut Chunk, bars: Range<BarNumber>, accounts: Range<AccountId>) -> Waypoint {
        let [first, end] = [accounts.start, accounts.end].map(|id| chunk.strategies.partition_point(|it| it.id < id));
        if first == end {
            return Waypoint::before(bars.end);
        }
        if self.machines.is_empty() {
            let (is_compiled, count) = (!self.rules.options.interpret, chunk.strategies.len());
            let machine = |program| self.scripts.machine(program, chunk.timeframe, count).filter(|_| is_compiled);
            self.outlooks = vec![Outlook::default(); count];
            self.machines = chunk.programs.iter().map(machine).collect();
        }
        self.end = bars.end;
        let (mut bar, mut ready_until, mut latest) = (bars.start, bars.start, None::<Now>);
        let mut stretch = |interpreter: &mut Interpreter<'_, '_>| {
            while !interpreter.is_stale() {
                if bar >= bars.end || self.meter.is_spent() {
                    return Some(Waypoint::before(bar.min(bars.end)));
                } else if bar == ready_until {
                    ready_until = self.market.history.prepare(self.job.stream, bar..bars.end);
                    self.meter.begin_moments();
                }
                let history = &mut self.market.history;
                if !latest.as_mut().is_some_and(|now| now.advance(history)) {
                    latest = Some(Now::at(history, self.job.stream, chunk.timeframe, bar));
                }
                let now = latest.as_mut().expect("it was just set");
                for index in first..end {
                    if index > first && self.meter.is_spent() {
                        return Some(Waypoint { bar, account: chunk.strategies[index].id });
                    }
                    self.turn(chunk, index, now, interpreter);
                }
                self.meter.charge(Load::quotes(now.scene.moment.seats.len()));
                bar = bar + 1;
            }
            None
        };
        loop {
            if let Some(reached) = Interpreter::with(&mut stretch) {
                return reached;
            }
        }
    }

    #[inline(always)]
    fn turn(&mut self, chunk: &mut Chunk, index: usize, now: &mut Now, interpreter: &mut Interpreter<'_, '_>) {
        if chunk.strategies[index].mode == Mode::Gone {
            return;
        }
        now.cover_account(&chunk.strategies[index].account, &mut self.market.history);
        if !chunk.strategies[index].account.ignores(&now.scene) {
            let strategy = chunk.edit(index);
            let was_open = !strategy.account.is_closed_out();
            strategy.account.pass(&now.scene, &mut self.reports);
            if was_open && strategy.account.is_closed_out() {
                self.done.outcome.close_outs.push((strategy.id, now.scene.moment.time));
            }
            if !self.reports.is_empty() {
                self.publish(chunk, index);
            }
        }
        if chunk.strategies[index].is_called() {
            self.evaluate(chunk, index, now, interpreter);
        } else if chunk.strategies[index].mode == Mode::Archived {
            self.leave(chunk, index, now.number + 1, false);
        }
        let account = &chunk.strategies[index].account;
        self.meter.end_turn(index, Load::quotes(1 + account.positions().len() + account.open_orders().len()));
    }

    #[inline(always)]
    fn evaluate(&mut self, chunk: &mut Chunk, index: usize, now: &mut Now, interpreter: &mut Interpreter<'_, '_>) {
        let strategy = &chunk.strategies[index];
        let may_be_barred =
            !(self.job.verdicts.is_empty() && self.job.halted.is_empty() && self.rules.strikes.0.is_empty());
        if may_be_barred && let Some(reason) = self.verdict(self.culprit(chunk, index, now)) {
            return self.quarantine(chunk, index, now, reason, None);
        }

        self.done.outcome.evaluations += 1;
        if (strategy.warm_up.is_none() || strategy.waits_for.is_some()) && !self.warm(chunk, index, now) {
            return;
        }
        let strategy = &chunk.strategies[index];
        if !self.outlooks[index].is_quiet(strategy, now.number) {
            self.call(chunk, index, now, interpreter);
        } else if strategy.has_news() {
            self.keep(chunk, index, now);
        }
    }

    fn culprit(&self, chunk: &Chunk, index: usize, now: &Now) -> Culprit {
        Culprit { chunk: self.job.chunk, account: chunk.strategies[index].id, bar: now.number, sweep: chunk.sweep }
    }

    #[inline(never)]
    fn call(&mut self, chunk: &mut Chunk, index: usize, now: &mut Now, interpreter: &mut Interpreter<'_, '_>) {
        guard::accuse(self.culprit(chunk, index, now));
        let strategy = &chunk.strategies[index];
        let mut call = Call::new(strategy, &chunk.programs[strategy.program], now, self.market, &mut self.effects);
        call.follow_lines = self.rules.suspects.contains(&(strategy.id, call.now.number));
        let machine = self.machines[strategy.program].as_mut();
        let is_made =
            machine.is_some_and(|machine| machine.makes(&mut call, index, &mut self.outlooks[index], self.end));
        let ending = if is_made { Ending::Returned } else { self.scripts.interpret(&mut call, interpreter) };
        self.meter.count_call(!is_made);
        match ending {
            Ending::Returned if call.is_idle() => return,
            Ending::Returned => return self.keep(chunk, index, now),
            Ending::WarmingUp(shortage) => chunk.edit(index).waits_for = Some(Box::new(shortage)),
            Ending::Failed(failure) => {
                let weight = failure.weight.min(Strikes::FATAL);
                if self.rules.options.judge && weight > 0 {
                    self.rules.strikes.add(chunk.sweep, weight);
                    self.done.strikes.push((chunk.sweep, weight));
                }
                self.effects.logs.drain(..self.effects.logs.len().saturating_sub(LAST_WORDS));
                self.log(strategy.id, now);
                self.quarantine(chunk, index, now, failure.reason, failure.line);
            }
        }
        self.effects.clear();
    }

    /// Whether any symbol is warm for a strategy that has been waiting.
    #[inline(never)]
    fn warm(&mut self, chunk: &mut Chunk, index: usize, now: &Now) -> bool {
        guard::accuse(self.culprit(chunk, index, now));
        let (strategy, program) = (&chunk.strategies[index], &chunk.programs[chunk.strategies[index].program]);
        let foreseen = strategy.warm_up.is_none().then(|| self.scripts.needs(program, &strategy.params));
        let (zone, strategy) = (self.scripts.zone(program, chunk.timeframe), chunk.edit(index));
        let needs = strategy.warm_up.get_or_insert_with(|| foreseen.unwrap_or_default());
        strategy.waits_for = Warmth { now, history: &mut self.market.history, zone }.shortage(needs).map(Box::new);
        strategy.waits_for.is_none()
    }

    /// The reason for which this call must not be made, if there is one.
    #[inline(never)]
    fn verdict(&mut self, Culprit { account, bar, sweep, .. }: Culprit) -> Option<String> {
        let ahead = self.job.verdicts.iter().filter(|verdict| verdict.account == account && verdict.bar >= bar);
        if let Some(verdict) = ahead.min_by_key(|verdict| verdict.bar) {
            // One with a verdict of its own ahead runs up to it, so that it shows the true cause.
            return (verdict.bar == bar).then(|| verdict.reason.clone());
        }
        let reason = match () {
            () if !self.rules.options.judge => return None,
            () if self.job.halted.iter().any(|halt| halt.0 == account && halt.1 <= bar) => HALTED,
            () if self.rules.strikes.condemn(sweep) => CONDEMNED,
            () => return None,
        };
        self.done.outcome.verdicts.push(Verdict { account, bar, reason: reason.to_owned() });
        Some(reason.to_owned())
    }

    /// Takes the effects of a call that has returned.
    #[inline(never)]
    fn keep(&mut self, chunk: &mut Chunk, index: usize, now: &Now) {
        let strategy = chunk.edit(index);
        let account = strategy.id;
        strategy.fills.clear();
        strategy.refusals.clear();
        if let Some(memory) = self.effects.memory.take() {
            if self.rules.options.trace {
                let preview = preview(&memory);
                let digest = Sha256::digest(&memory)[..8].iter().fold(0, |digest, byte| digest << 8 | u64::from(*byte));
                self.done.outcome.trace.push(StateChange { account, bar: now.number, digest, preview });
            }
            strategy.memory = memory.into();
        }
        if let Some(changed) = self.effects.account.as_mut().filter(|_| !self.effects.intents.is_empty()) {
            std::mem::swap(&mut strategy.account, changed);
            let mut intents = std::mem::take(&mut self.effects.intents);
            intents.drain(..).for_each(|intent| self.send(intent));
            self.effects.intents = intents;
            std::mem::swap(&mut self.reports, &mut self.effects.reports);
            self.publish(chunk, index);
        }
        if !self.effects.logs.is_empty() {
            self.log(account, now);
        }
    }

    fn send(&mut self, intent: Intent) {
        self.meter.charge(Load::intent(&intent.action));
        if self.rules.options.reporting != Reporting::Results {
            self.done.outcome.intents.push(intent);
        }
    }

    fn log(&mut self, account: AccountId, now: &Now) {
        let lines = self.effects.logs.drain(..);
        self.meter.charge(Load::rows(lines.len()));
        self.done.outcome.logs.extend(lines.map(|text| LogLine {
            account,
            bar: now.number,
            time: now.scene.moment.time,
            text,
        }));
    }

    #[cold]
    fn quarantine(&mut self, chunk: &mut Chunk, index: usize, now: &Now, reason: String, line: Option<u32>) {
        let strategy = chunk.edit(index);
        strategy.quarantined = true;
        let quarantine =
            Quarantine { account: strategy.id, bar: now.number, time: now.scene.moment.time, reason, line };
        self.done.outcome.quarantines.push(quarantine);
        self.withdraw(chunk, index, now.number + 1, false);
    }

    fn command(&mut self, chunk: &mut Chunk, from_bar: BarNumber, command: &Command) {
        self.machines.clear();
        for index in 0..chunk.strategies.len() {
            let strategy = chunk.edit(index);
            let id = strategy.id;
            match command {
                _ if strategy.mode == Mode::Gone => {}
                &Command::Archive { ref accounts, at_once } if accounts.contains(&id) => {
                    strategy.mode = Mode::Archived;
                    self.leave(chunk, index, from_bar, at_once);
                }
                Command::Stop { accounts, flatten } if accounts.contains(&id) => {
                    strategy.mode = Mode::Stopped;
                    self.withdraw(chunk, index, from_bar, *flatten);
                }
                _ if strategy.is_stopped() => {}
                Command::Pause(accounts) if accounts.contains(&id) => strategy.mode = Mode::Paused,
                Command::Resume(accounts) if accounts.contains(&id) => strategy.resume(),
                Command::Rejoin(account, book) if *account == id => {
                    strategy.resume();
                    strategy.account.clone_from(book);
                    self.act(chunk, index, from_bar, Action::Rejoin);
                }
                Command::Update { script, members } => {
                    if let Some(member) = members.iter().find(|member| member.account == id) {
                        strategy.quarantined = false;
                        chunk.reprogram(index, *script, &member.params);
                    }
                }
                _ => {}
            }
        }
    }

    fn leave(&mut self, chunk: &mut Chunk, index: usize, from_bar: BarNumber, at_once: bool) {
        if at_once || chunk.strategies[index].account.open_orders().is_empty() {
            let strategy = chunk.edit(index);
            strategy.mode = Mode::Gone;
            // The gateway obeys whatever its book says, and this may come before the stream's first bar.
            let believed = Belief { positions: 0, cash: strategy.account.cash() };
            self.send(Intent { account: strategy.id, from_bar, believed, action: Action::Retire });
        }
    }

    /// Cancels the open orders and, with `flatten`, closes the positions.
    fn withdraw(&mut self, chunk: &mut Chunk, index: usize, from_bar: BarNumber, flatten: bool) {
        let account = &chunk.strategies[index].account;
        let is_flat = account.positions().is_empty();
        if account.is_closed_out() {
            return;
        }
        if !account.open_orders().is_empty() {
            self.act(chunk, index, from_bar, Action::CancelAll);
        }
        if flatten && !is_flat {
            self.act(chunk, index, from_bar, Action::Rebalance(Vec::new()));
        }
    }

    fn act(&mut self, chunk: &mut Chunk, index: usize, from_bar: BarNumber, action: Action) {
        // Before a stream's first bar an account has nothing to act on.
        let Some(number) = from_bar.back(1) else { return };
        let (history, timeframe, strategy) = (&mut self.market.history, chunk.timeframe, chunk.edit(index));
        history.prepare(self.job.stream, number..from_bar);
        let mut now = Now::at(history, self.job.stream, timeframe, number);
        now.cover_account(&strategy.account, history);
        let intent = now.act(strategy.id, &mut strategy.account, action, &mut self.reports);
        self.send(intent);
        self.publish(chunk, index);
    }

    #[inline(never)]
    fn publish(&mut self, chunk: &mut Chunk, index: usize) {
        self.meter.count_orders(index, self.reports.len());
        let (strategy, outcome) = (chunk.edit(index), &mut self.done.outcome);
        for report in &self.reports {
            strategy.note(report);
            self.rules.options.reporting.pass_on(strategy.id, report, outcome);
        }
        self.reports.clear();
    }
}
