//! Which shards a move concerns. No I/O.

use std::collections::{BTreeMap, BTreeSet};

use picket_figures::display::counted;
use picket_platform::lease::Handover;
use picket_platform::row;
use picket_trading::Shard;

use crate::{Error, Result};

const SHARDS: u64 = Shard::COUNT as u64;
/// Odd, so that any 32 steps meet all 32 partitions, and near the golden section of 128, so that
/// the first few lie far apart.
const STRIDE: u64 = 79;

row! {
    /// A shard's authoritative fleet.
    #[derive(Debug, Clone)]
    pub(crate) struct Authority {
        pub fleet: String,
        /// Where lowering sends the shard, if that fleet still exists.
        pub taken_from: Option<String>,
    }
}

pub(crate) type Authorities = BTreeMap<Shard, Authority>;

row! {
    #[derive(Debug, Clone, PartialEq)]
    pub(crate) struct Transfer {
        pub shard: Shard,
        pub other: String,
    }
}

/// Shards that one fleet gains from others, or gives back to them.
#[derive(Debug, Clone)]
pub(crate) struct Plan {
    pub fleet: String,
    /// Numbers of shards.
    pub before: u64,
    pub after: u64,
    pub transfers: Vec<Transfer>,
    pub undoes: Option<u64>,
}

/// The order in which a fleet gains shards. It starts at the shard of the first strategy.
fn sequence() -> impl DoubleEndedIterator<Item = Shard> {
    (0..SHARDS).map(|step| Shard(((1 + step * STRIDE) % SHARDS) as u8))
}

pub(crate) fn percent_of(shards: u64) -> u64 {
    (shards * 100 + SHARDS / 2) / SHARDS
}

fn shards_of(percent: u64) -> u64 {
    (percent * SHARDS + 50) / 100
}

impl Plan {
    pub fn share(authorities: &Authorities, fleet: &str, percent: i64) -> Result<Self> {
        let percent = u64::try_from(percent).ok().filter(|percent| *percent <= 100).ok_or_else(|| {
            Error::Invalid(format!("a percentage is a whole number from 0 to 100, and {percent} is not"))
        })?;
        let (before, after) = (held(authorities, fleet), shards_of(percent));
        let count = before.abs_diff(after) as usize;
        let transfers: Vec<_> = if after > before {
            let others = sequence().filter(|shard| authorities[shard].fleet != fleet);
            others.map(|shard| Transfer { shard, other: authorities[&shard].fleet.clone() }).take(count).collect()
        } else {
            returnable(authorities, fleet).take(count).collect()
        };
        if transfers.len() < count {
            return Err(Error::Refused(format!(
                "`{fleet}` can give back only the shards that it took from another fleet ({}); \
                 raise the share of the fleet that is to have them instead",
                counted(transfers.len() as u64, "shard", "shards")
            )));
        }
        Ok(Self { fleet: fleet.into(), before, after, transfers, undoes: None })
    }

    /// Gives back every shard that the fleet took from another.
    pub fn withdrawal(authorities: &Authorities, fleet: &str) -> Self {
        let (before, transfers) = (held(authorities, fleet), returnable(authorities, fleet).collect::<Vec<_>>());
        Self { fleet: fleet.into(), before, after: before - transfers.len() as u64, transfers, undoes: None }
    }

    pub fn raises(&self) -> bool {
        self.after > self.before
    }

    pub fn others(&self) -> BTreeSet<&str> {
        self.transfers.iter().map(|transfer| transfer.other.as_str()).collect()
    }

    pub fn handovers(&self) -> Vec<Handover<'_>> {
        let transfers = self.transfers.iter();
        transfers
            .map(|&Transfer { shard, ref other }| match self.raises() {
                true => Handover { shard, loser: other, winner: &self.fleet },
                false => Handover { shard, loser: &self.fleet, winner: other },
            })
            .collect()
    }
}

fn held(authorities: &Authorities, fleet: &str) -> u64 {
    authorities.values().filter(|authority| authority.fleet == fleet).count() as u64
}

fn returnable(authorities: &Authorities, fleet: &str) -> impl Iterator<Item = Transfer> {
    let own = sequence().rev().filter(move |shard| authorities[shard].fleet == fleet);
    own.filter_map(|shard| Some(Transfer { shard, other: authorities[&shard].taken_from.clone()? }))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn after(percents: &[i64]) -> BTreeSet<Shard> {
        let mut authorities: Authorities =
            Shard::all().map(|shard| (shard, Authority { fleet: "main".into(), taken_from: None })).collect();
        for &percent in percents {
            let plan = Plan::share(&authorities, "next", percent).unwrap();
            for Handover { shard, loser, winner } in plan.handovers() {
                let taken_from = plan.raises().then(|| loser.into());
                authorities.insert(shard, Authority { fleet: winner.into(), taken_from });
            }
        }
        authorities.into_iter().filter(|(_, authority)| authority.fleet == "next").map(|(shard, _)| shard).collect()
    }

    #[test]
    fn a_share_is_the_same_shards_by_any_route_and_contains_every_smaller_one() {
        for percent in 1..=100 {
            let share = after(&[percent]);
            assert_eq!(percent_of(share.len() as u64), percent as u64);
            assert!(share.is_superset(&after(&[percent - 1])));
            assert_eq!(after(&[37, 100, 5, percent]), share);
        }
    }

    #[test]
    fn a_share_is_spread_evenly_over_the_partitions() {
        for percent in 0..=100 {
            let share = after(&[percent]);
            for partitions in [4, 8, 32] {
                let loads = (0..partitions).map(|p| share.iter().filter(|shard| shard.0 % partitions == p).count());
                assert!(loads.clone().max().unwrap() - loads.min().unwrap() <= 1, "{percent}% over {partitions}");
            }
        }
    }
}
