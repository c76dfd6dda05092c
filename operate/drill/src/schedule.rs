//! The faults, and the order in which a seed strikes them.

use std::fmt;
use std::time::Duration;

use picket_stack::{TrapEffect, TrapPoint};
use rand::rngs::StdRng;
use rand::seq::{IndexedRandom, SliceRandom};
use rand::{RngExt, SeedableRng};

/// Spreads the faults over the time between two bars.
const LONGEST_PAUSE_MS: u64 = 250;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Victim {
    Dispatcher,
    Worker,
    Gateway,
    Ledger,
    Api,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Fault {
    Kill(Victim),
    FreezeWorker,
    ScaleUpAndDown,
    RollingRestart,
    KillSandbox,
    KillPostgres,
    CutConnections,
    BlackHole(Victim),
    Trap(Victim, TrapPoint, TrapEffect),
    LateIntents,
    WipeKafka,
    RepeatMessages,
    ReorderMessages,
    LoseMessages,
    Garbage,
    WipeRedis,
    Cutover,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Blow {
    pub pause: Duration,
    pub fault: Fault,
    /// Picks among the workers that there are by then.
    pub choice: usize,
}

impl Victim {
    const ALL: [Self; 5] = [Self::Dispatcher, Self::Worker, Self::Gateway, Self::Ledger, Self::Api];
}

pub fn draw(seed: u32, short: bool) -> Vec<Blow> {
    let mut random = StdRng::seed_from_u64(seed.into());
    let mut anyone = || *Victim::ALL.choose(&mut random).expect("there are victims");
    let mut faults = vec![
        Fault::Kill(Victim::Worker),
        Fault::FreezeWorker,
        Fault::Trap(Victim::Worker, TrapPoint::AfterCommit, TrapEffect::Cut),
        Fault::LateIntents,
        Fault::RepeatMessages,
        Fault::WipeKafka,
    ];
    if !short {
        faults.extend(Victim::ALL.into_iter().filter(|victim| *victim != Victim::Worker).map(Fault::Kill));
        faults.extend([
            Fault::ScaleUpAndDown,
            Fault::RollingRestart,
            Fault::KillSandbox,
            Fault::KillPostgres,
            Fault::CutConnections,
            Fault::BlackHole(anyone()),
            Fault::Trap(anyone(), TrapPoint::MidStatement, TrapEffect::Stall),
            Fault::Trap(anyone(), TrapPoint::BeforeCommit, TrapEffect::Cut),
            Fault::Trap(Victim::Worker, TrapPoint::BeforeCommit, TrapEffect::Stall),
            Fault::Trap(anyone(), TrapPoint::AfterCommit, TrapEffect::Cut),
            Fault::Trap(anyone(), TrapPoint::AfterCommit, TrapEffect::Stall),
            Fault::ReorderMessages,
            Fault::LoseMessages,
            Fault::Garbage,
            Fault::WipeRedis,
            Fault::Cutover,
        ]);
    }
    faults.shuffle(&mut random);
    let blow = |fault| Blow {
        pause: Duration::from_millis(random.random_range(0..LONGEST_PAUSE_MS)),
        fault,
        choice: random.random::<u16>().into(),
    };
    faults.into_iter().map(blow).collect()
}

impl fmt::Display for Victim {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Dispatcher => "the dispatcher",
            Self::Worker => "a worker",
            Self::Gateway => "the gateway",
            Self::Ledger => "the ledger",
            Self::Api => "the API",
        })
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Kill(victim) => write!(f, "kill -9 {victim}"),
            Self::FreezeWorker => f.write_str("freeze a worker past its lease"),
            Self::ScaleUpAndDown => f.write_str("scale up and down"),
            Self::RollingRestart => f.write_str("restart every role in turn"),
            Self::KillSandbox => f.write_str("kill -9 a sandbox"),
            Self::KillPostgres => f.write_str("kill -9 PostgreSQL"),
            Self::CutConnections => f.write_str("cut every database connection"),
            Self::BlackHole(victim) => write!(f, "black-hole {victim}"),
            Self::Trap(victim, point, effect) => {
                let verb = if *effect == TrapEffect::Cut { "cut off" } else { "stall" };
                let moment = match point {
                    TrapPoint::MidStatement => "in mid-statement",
                    TrapPoint::BeforeCommit => "before COMMIT",
                    TrapPoint::AfterCommit => "after COMMIT",
                };
                write!(f, "{verb} {victim} {moment}")
            }
            Self::LateIntents => f.write_str("delay intents past a takeover"),
            Self::WipeKafka => f.write_str("bring Kafka back empty"),
            Self::RepeatMessages => f.write_str("repeat messages"),
            Self::ReorderMessages => f.write_str("reorder messages"),
            Self::LoseMessages => f.write_str("lose messages"),
            Self::Garbage => f.write_str("send garbage"),
            Self::Cutover => f.write_str("cut over and roll back"),
            Self::WipeRedis => f.write_str("bring Redis back empty"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_seed_alone_decides_the_schedule() {
        assert_eq!(draw(7, false), draw(7, false));
        assert_ne!(draw(7, false), draw(8, false));
    }
}
