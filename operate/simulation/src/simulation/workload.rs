//! The input: strategies, bars, commands, a trader's orders and cutovers, through the functions that the API calls.
//!
//! The strategies' input is the same for every seed. The seed sets its pace, groups its bars, and adds the cutovers.

use std::cell::Cell;
use std::time::Duration;

use anyhow::{Result, bail};
use picket_api::{Author, NewBar, Opening, Sender};
use picket_cutover::{Conditions, MoveRequest};
use picket_dispatcher::roster::{self, NewMember, NewSweep, Symbols};
use picket_dispatcher::steering::{self, Steer};
use picket_dispatcher::{Refusal, bars};
use picket_order_gateway::{Desk, DeskError, DeskReply, NewOrder};
use picket_platform::Role;
use picket_trading::{AccountId, OrderRequest, Param, Quantity, SymbolId, Timeframe};

use super::clock::millis;
use super::events::{self, Event};
use super::faults::Faults;

pub const SECOND_FLEET: &str = "next";
/// It is opened first.
pub const TRADER: AccountId = AccountId(1);
pub const TRADERS_ORDERS: usize = 3;

const SYMBOLS: [&str; 2] = ["ALPHA", "BETA"];
const MOMENTS: usize = 10;
const RETRY_PAUSE: Duration = millis(50);
/// A client's. The API itself waits up to an hour for the statements of some steps.
const PATIENCE: Duration = millis(3_000);

enum Step {
    OpenTrader,
    /// A sweep of three strategies, which is one chunk on a shard of its own.
    Add(&'static str, &'static [&'static str]),
    Bars(Vec<NewBar>),
    Steer(&'static str, fn() -> Steer),
    /// The moment is its idempotency key.
    Order(usize),
    Move(MoveRequest),
    Wait(Duration),
}

/// It outlives the process that serves it, as a client outlives the API. Each step may be repeated.
pub struct Input {
    steps: Vec<Step>,
    done: Cell<usize>,
}

fn timeframe() -> Timeframe {
    "1m".parse().expect("it is a timeframe")
}

/// What comes before this moment's bars.
fn steps_before(moment: usize) -> Vec<Step> {
    match moment {
        0 => vec![Step::OpenTrader, Step::Add("alpha", &SYMBOLS[..1]), Step::Add("both", &SYMBOLS)],
        2 => vec![Step::Add("beta", &SYMBOLS[1..]), Step::Order(moment)],
        4 => vec![Step::Steer("alpha-2", || Steer::Pause)],
        6 => vec![Step::Steer("alpha-2", || Steer::Resume), Step::Order(moment)],
        8 => vec![Step::Steer("beta-1", || Steer::Stop { flatten: true, now: false }), Step::Order(moment)],
        _ => Vec::new(),
    }
}

impl Input {
    pub fn new(faults: &mut Faults) -> Self {
        let mut walks = [0, 1].map(|seed| picket_samples::random_walk(seed, timeframe()));
        let mut steps = Vec::new();
        for moment in 0..MOMENTS {
            steps.extend(steps_before(moment));
            let bars = SYMBOLS.iter().zip(&mut walks).map(|(symbol, walk)| {
                let bar = walk.next().expect("a walk is endless");
                NewBar::of(symbol, timeframe(), bar.time.into(), &bar)
            });
            match steps.last_mut() {
                Some(Step::Bars(earlier)) => earlier.extend(bars),
                _ => steps.push(Step::Bars(bars.collect())),
            }
            if faults.rng.bool() {
                steps.push(Step::Wait(faults.millis(0..500)));
            }
            if faults.with_cutovers && faults.rng.u8(..4) == 0 {
                steps.push(Step::Move(match faults.rng.choice([None, Some(2), Some(50), Some(100)]).flatten() {
                    Some(percent) => MoveRequest::Share { fleet: SECOND_FLEET.into(), percent },
                    None => MoveRequest::Rollback,
                }));
            }
        }
        Self { steps, done: Cell::new(0) }
    }

    pub fn is_done(&self) -> bool {
        self.done.get() == self.steps.len()
    }

    /// Returns only if a step is refused.
    pub async fn serve(&self, role: &Role) -> Result<()> {
        let desk = Desk::start(role.db.clone());
        while let Some(step) = self.steps.get(self.done.get()) {
            match tokio::time::timeout(PATIENCE, step.take(role, &desk)).await.unwrap_or_else(|late| Err(late.into())) {
                Ok(()) => self.done.set(self.done.get() + 1),
                Err(error) if is_unanswered(&error) => tokio::time::sleep(RETRY_PAUSE).await,
                // An earlier attempt took effect.
                Err(error) if matches!(error.downcast_ref(), Some(Refusal::Conflict { code: "name_taken", .. })) => {
                    self.done.set(self.done.get() + 1);
                }
                Err(error) => return Err(error),
            }
        }
        std::future::pending().await
    }
}

fn is_unanswered(error: &anyhow::Error) -> bool {
    error.is::<picket_platform::Error>()
        || error.is::<tokio::time::error::Elapsed>()
        || error.is::<DeskError>()
        || matches!(error.downcast_ref(), Some(Refusal::Platform(_)))
        || matches!(error.downcast_ref(), Some(picket_cutover::Error::Platform(_)))
}

impl Step {
    async fn take(&self, role: &Role, desk: &Desk) -> Result<()> {
        let (db, opening) = (&role.db, Opening::with_cash(Opening::DEFAULT_CASH));
        match self {
            Self::OpenTrader => {
                let mut tx = db.begin().await?;
                let id = roster::open_trader(&mut tx, "trader", &opening).await?;
                picket_order_gateway::open_book(&mut tx, id, opening.cash, opening.terms).await?;
                return Ok(tx.commit().await?);
            }
            Self::Add(name, symbols) => _ = roster::add_sweep(db, sweep(name, symbols, opening)).await?,
            Self::Bars(new) => _ = bars::store(db, new, Sender::Replay, bars::Limits::from_env()?).await?,
            Self::Steer(name, steer) => {
                // A second stop would be other input: it cancels the first one's closing order, and places its own.
                if steering::targets(&mut db.session().await?, name).await?[0].stopped {
                    events::push(Event::Remark("finds that its unanswered stop took effect"));
                } else {
                    steering::steer(db, name, steer()).await?;
                }
            }
            Self::Order(moment) => {
                let request = OrderRequest::market(SymbolId(0), Quantity::whole(*moment as i64));
                let order = NewOrder { symbol: SYMBOLS[0].into(), request };
                return match desk.place(TRADER, order, Some(moment.to_string())).await? {
                    DeskReply::Order(_) => Ok(()),
                    other => bail!("a trader's order was answered with {other:?}"),
                };
            }
            Self::Move(request) => return cut_over(role, request).await,
            Self::Wait(pause) => {
                tokio::time::sleep(*pause).await;
                return Ok(());
            }
        }
        role.kafka.wake_dispatcher();
        Ok(())
    }
}

fn sweep(name: &str, symbols: &[&str], opening: Opening) -> NewSweep {
    let symbols = match symbols {
        [symbol] => Symbols::One(symbol.to_string()),
        _ => Symbols::Universe { names: symbols.iter().map(|name| name.to_string()).collect(), grace_seconds: None },
    };
    let member =
        |every| NewMember { name: format!("{name}-{every}"), params: [("every".into(), Param::Int(every))].into() };
    let (source, members) = (include_str!("workload.star").into(), (1..=3).map(member).collect());
    NewSweep { name: name.into(), symbols, timeframe: timeframe(), source, opening, members }
}

async fn cut_over(role: &Role, request: &MoveRequest) -> Result<()> {
    use picket_cutover::Error::{Refused, UnknownFleet};
    let conditions = Conditions { force: true, dry_run: false, window: picket_cutover::DEFAULT_WINDOW, from: None };
    let author = Author { operator: "simulation".into(), reason: "the seed says so".into() };
    match picket_cutover::carry_out(&role.db, request, conditions, author).await {
        Ok(_) => events::push(Event::Remark("cuts over")),
        // The fleet has yet to join, or there is nothing to roll back.
        Err(UnknownFleet { .. } | Refused(_)) => {}
        Err(error) => return Err(error.into()),
    }
    Ok(())
}
