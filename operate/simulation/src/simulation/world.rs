//! The scheduler. Only one thing happens at a time: a process runs until it waits, a statement runs, or time passes.

use std::collections::{BTreeMap, VecDeque};
use std::rc::Rc;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use picket_platform::{Role, progress};

use super::broker::Broker;
use super::clock::{self, millis};
use super::events::{self, Event};
use super::faults::{Blow, CALM, Faults, LEASE, Mishap};
use super::pooler::{Pending, Pooler};
use super::process::{Kind, Name, Process};
use super::trace::Trace;
use super::workload::{Input, SECOND_FLEET};

/// Timers fire and Kafka delivers at these intervals.
const TICK: Duration = millis(20);
const STATEMENT_TIME: Duration = Duration::from_micros(200);
/// Between two looks at whether the work is done.
const LOOK_INTERVAL: Duration = millis(200);
/// How long a run may go on after its last fault.
const GRACE: Duration = millis(40_000);

/// Otherwise the gateway refuses them until the shard next moves, which in a run it soon would.
const STALE_INTENTS: &str = "
    SELECT 'intents ' || m.number || ' of shard ' || m.shard || ' wait under token ' || m.stamp || ', and the lease has ' || l.fencing_token
    FROM qd_messages m JOIN qd_hop_cursors c USING (hop, shard) JOIN qd_strategy_shard_leases l USING (shard)
    WHERE hop = 'intents' AND m.number > c.applied AND l.role = 'authoritative' AND m.stamp <> l.fencing_token ORDER BY 1";

#[derive(Default)]
struct Place {
    process: Option<Process>,
    /// The time in which it is stalled, or has no process.
    away: std::ops::Range<Duration>,
    /// What it did after the crash point at which it stalled. Nobody sees that until it is back.
    events: VecDeque<Event>,
}

impl Place {
    fn is_awake(&self) -> bool {
        self.process.is_some() && clock::now() >= self.away.end
    }
}

pub struct World<'a> {
    model: &'a Role,
    places: BTreeMap<Name, Place>,
    input: Rc<Input>,
    pooler: Pooler<'a>,
    broker: Broker,
    faults: Faults,
    trace: &'a mut Trace,
}

impl<'a> World<'a> {
    pub fn new(model: &'a Role, pooler: Pooler<'a>, mut faults: Faults, trace: &'a mut Trace) -> Self {
        let counts = [
            (Kind::Input, 1..=1),
            (Kind::Dispatcher, 1..=2),
            (Kind::Worker("main"), 2..=3),
            (Kind::Worker(SECOND_FLEET), if faults.with_cutovers { 1..=2 } else { 0..=0 }),
            (Kind::Gateway, 1..=2),
            (Kind::Ledger, 1..=2),
        ];
        let names = counts.into_iter().flat_map(|(kind, count)| (1..=faults.rng.u8(count)).map(move |n| Name(kind, n)));
        let places = names.map(|name| (name, Place::default())).collect();
        let input = Rc::new(Input::new(&mut faults));
        Self { model, places, input, pooler, broker: Broker::default(), faults, trace }
    }

    /// Runs until all input is through to the ledger, and then kills every process.
    pub fn run(mut self) -> Result<()> {
        let outcome = self.run_until_settled();
        self.places.clear();
        outcome.and(self.pooler.close(self.trace))
    }

    fn run_until_settled(&mut self) -> Result<()> {
        let (mut next_tick, mut next_look) = (Duration::ZERO, Duration::ZERO);
        loop {
            if clock::now() >= next_tick {
                next_tick += TICK;
                self.tick()?;
            }
            while let Some(name) = self.pooler.stirred.pop_first() {
                self.give_turn(name).with_context(|| name.to_string())?;
            }
            let mut pending: Vec<_> = self.pooler.pending().filter(|it| self.places[&it.owner].is_awake()).collect();
            if pending.is_empty() {
                clock::set(next_tick);
            } else {
                let chosen = pending.swap_remove(self.faults.rng.usize(..pending.len()));
                self.let_through(chosen)?;
                clock::set(clock::now() + STATEMENT_TIME);
            }
            ensure!(clock::now() < CALM + GRACE, "the run has not finished {GRACE:?} after its last fault");
            if self.input.is_done() && clock::now() >= next_look {
                next_look = clock::now() + LOOK_INTERVAL;
                let database = &*self.pooler.database;
                if database.outside.run(async || progress::settled(&database.direct).await)? {
                    return Ok(());
                }
            }
        }
    }

    fn tick(&mut self) -> Result<()> {
        for (&name, place) in self.places.iter_mut().filter(|(_, place)| clock::now() >= place.away.end) {
            if place.process.is_none() {
                self.trace.note(name, "starts", "");
                place.process = Some(Process::start(name.0, self.model, self.input.clone())?);
            }
            self.pooler.stirred.insert(name);
        }
        self.broker.tick(|name| self.places[&name].is_awake(), &mut self.faults, self.trace);
        Ok(())
    }

    fn place(&mut self, name: Name) -> &mut Place {
        self.places.get_mut(&name).expect("places are never removed")
    }

    fn give_turn(&mut self, name: Name) -> Result<()> {
        self.reveal(name)?;
        let place = self.place(name);
        let is_awake = place.is_awake();
        let Some(process) = place.process.as_mut().filter(|_| is_awake) else { return Ok(()) };
        let (has_exited, was_stopped) = (process.run()?, process.shutdown.is_cancelled());
        for event in events::take() {
            match event {
                Event::Panic(message) => bail!(message),
                event => place.events.push_back(event),
            }
        }
        self.pooler.hear(name, self.trace)?;
        self.reveal(name)?;
        if has_exited {
            ensure!(was_stopped, "it exited unasked");
            self.broker.part_with(name);
            self.remove(name)?;
        }
        Ok(())
    }

    /// Lets the world see what a process has done, up to a crash point at which a fault strikes.
    fn reveal(&mut self, name: Name) -> Result<()> {
        while self.place(name).is_awake() {
            match self.place(name).events.pop_front() {
                Some(Event::Kafka(request)) => self.broker.take(name, request, &mut self.faults, self.trace),
                Some(Event::Point(point)) => self.pass(name, point)?,
                Some(Event::Remark(what)) => self.trace.note(name, what, ""),
                Some(Event::Panic(_)) | None => break,
            }
        }
        Ok(())
    }

    fn pass(&mut self, name: Name, point: &'static str) -> Result<()> {
        self.trace.note(name, point, "");
        if matches!(point, "evaluator.acquired" | "evaluator.committed") {
            let stale = self.pooler.database.query(STALE_INTENTS)?;
            ensure!(stale.is_empty(), "{}", stale.join("; "));
        }
        let now = clock::now();
        let has_overslept =
            |place: &Place| place.process.is_some() && (place.away.start + LEASE..place.away.end).contains(&now);
        if let Some((&other, place)) = self.places.iter_mut().find(|(_, place)| has_overslept(place))
            && self.faults.returns_now()
        {
            place.away.end = now;
            self.trace.note(other, "comes back in another's way", "");
            self.pooler.stirred.insert(other);
            let pause = self.faults.millis(0..50);
            return self.strike(name, Blow::Stall(pause));
        }
        self.faults.at_point().map_or(Ok(()), |blow| self.strike(name, blow))
    }

    fn let_through(&mut self, Pending { link, owner, commits }: Pending) -> Result<()> {
        if let Some(blow) = self.faults.before_statement() {
            return self.strike(owner, blow);
        }
        let Some(mishap) = self.faults.mishap(commits) else { return self.pooler.execute(link, true, self.trace) };
        let what = match mishap {
            Mishap::Unsent => "loses a connection",
            _ if commits => "loses the reply to a commit",
            _ => "loses a reply",
        };
        self.trace.note(owner, what, link);
        if !matches!(mishap, Mishap::Unsent) {
            self.pooler.execute(link, false, self.trace)?;
        }
        if matches!(mishap, Mishap::Swallowed) { Ok(()) } else { self.pooler.cut(link, self.trace) }
    }

    fn strike(&mut self, name: Name, blow: Blow) -> Result<()> {
        match blow {
            Blow::Kill => {
                self.trace.note(name, "is killed", "");
                self.remove(name)?;
            }
            Blow::Stop => {
                self.trace.note(name, "is stopped", "");
                self.place(name).process.iter().for_each(|process| process.shutdown.cancel());
            }
            Blow::Stall(pause) => {
                let what = if pause > LEASE { "stalls past its lease" } else { "stalls" };
                self.trace.note(name, what, format_args!("{pause:?}"));
                self.place(name).away = clock::now()..clock::now() + pause;
            }
        }
        Ok(())
    }

    fn remove(&mut self, name: Name) -> Result<()> {
        let away = clock::now()..clock::now() + self.faults.millis(0..800);
        *self.place(name) = Place { away, ..Place::default() };
        self.pooler.cut_off(name, self.trace)
    }
}
