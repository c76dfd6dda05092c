//! The faults, and the order in which a seed strikes them.

use std::fmt;
use std::time::Duration;

use picket_stack::{TrapEffect, TrapPoint};
use rand::rngs::StdRng;
use rand::seq::{IndexedRandom, SliceRandom};
use rand::{RngExt, SeedableRng};

use crate::Cluster;

/// Spreads the faults over the time between two bars.
const LONGEST_PAUSE_MS: u64 = 250;
/// Of each kind, for a median.
const TAKEOVERS: usize = 5;

/// Which faults a run strikes.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Scope {
    Full,
    Short,
    /// Only those in which a worker leaves.
    Takeovers,
}

/// What befalls a broker of an outside cluster.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Outage {
    Kill,
    Freeze,
    Stop,
}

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
    StopWorker,
    ScaleUpAndDown,
    RollingRestart,
    KillSandbox,
    KillPostgres,
    CutConnections,
    BlackHole(Victim),
    Trap(Victim, TrapPoint, TrapEffect),
    LateIntents,
    WipeKafka,
    OneBroker(Outage),
    EachBroker(Outage),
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
    /// Picks among the workers, or the brokers, that there are by then.
    pub choice: usize,
}

impl Victim {
    const ALL: [Self; 5] = [Self::Dispatcher, Self::Worker, Self::Gateway, Self::Ledger, Self::Api];
}

pub fn draw(seed: u32, scope: Scope, cluster: Option<&Cluster>) -> Vec<Blow> {
    let mut random = StdRng::seed_from_u64(seed.into());
    let mut faults = match scope {
        Scope::Takeovers => [Fault::StopWorker, Fault::Kill(Victim::Worker), Fault::FreezeWorker].repeat(TAKEOVERS),
        _ => assortment(&mut random, scope),
    };
    if let Some(cluster) = cluster {
        // These need the embedded broker's switches.
        faults.retain(|fault| !matches!(fault, Fault::WipeKafka | Fault::LoseMessages | Fault::ReorderMessages));
        let outages = cluster.broker_command.iter().flat_map(|_| [Outage::Kill, Outage::Freeze, Outage::Stop]);
        match scope {
            Scope::Full => faults.extend(outages.map(Fault::EachBroker)),
            Scope::Short => faults.extend(outages.map(Fault::OneBroker)),
            Scope::Takeovers => {}
        }
    }
    faults.shuffle(&mut random);
    let blow = |fault| Blow {
        pause: Duration::from_millis(random.random_range(0..LONGEST_PAUSE_MS)),
        fault,
        choice: random.random::<u16>().into(),
    };
    faults.into_iter().map(blow).collect()
}

fn assortment(random: &mut StdRng, scope: Scope) -> Vec<Fault> {
    let mut anyone = || *Victim::ALL.choose(random).expect("there are victims");
    let mut faults = vec![
        Fault::Kill(Victim::Worker),
        Fault::FreezeWorker,
        Fault::Trap(Victim::Worker, TrapPoint::AfterCommit, TrapEffect::Cut),
        Fault::LateIntents,
        Fault::RepeatMessages,
        Fault::WipeKafka,
    ];
    if scope == Scope::Full {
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
    faults
}

impl Outage {
    /// As the broker command takes it.
    pub fn verb(self) -> &'static str {
        match self {
            Self::Kill => "kill",
            Self::Freeze => "freeze",
            Self::Stop => "stop",
        }
    }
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
            Self::StopWorker => f.write_str("stop a worker"),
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
            Self::OneBroker(outage) => write!(f, "{} a broker", outage.verb()),
            Self::EachBroker(outage) => write!(f, "{} each broker in turn", outage.verb()),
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
        assert_eq!(draw(7, Scope::Full, None), draw(7, Scope::Full, None));
        assert_ne!(draw(7, Scope::Full, None), draw(8, Scope::Full, None));
    }
}
