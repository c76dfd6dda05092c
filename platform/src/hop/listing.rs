//! What is stored after each cursor, and how much of it one round takes.

use std::collections::BTreeMap;

use picket_trading::{Load, Shard, Time};

use super::cursor::Cursors;
use super::{Hop, Lane, MessageId};
use crate::db::{Session, column};
use crate::{Error, Result, row};

/// Stored messages listed per shard in one look.
pub(super) const LISTED: u64 = 64;
/// A round takes no further message past this, unless the message is small.
const ROUND: Load = Load::rows(10_000);
const SMALL: Load = Load::rows(8);

row! {
    pub(super) struct Listed {
        pub id: MessageId,
        pub digest: Vec<u8>,
        load: Load,
        stored_at: Time,
    }
}

#[derive(Default)]
pub(super) struct Listing {
    /// How many of these messages the shard may take now.
    pub room: u64,
    pub stored: Vec<Listed>,
}

pub(super) async fn read(
    session: &mut Session,
    hop: Hop,
    lane: &Lane,
    cursors: &Cursors,
) -> Result<BTreeMap<Shard, Listing>> {
    const LIST: &str = "
        SELECT w.shard, m.*,
               coalesce((SELECT sent FROM qd_hop_heads WHERE hop = $5 AND shard = w.shard)
                        - (SELECT applied FROM qd_hop_cursors WHERE hop = $5 AND lane = '' AND shard = w.shard), 0) AS backlog
        FROM unnest($2, $3) w (shard, applied),
            LATERAL (SELECT number, digest, load, stored_at FROM qd_messages
                     WHERE hop = $1 AND shard = w.shard AND number > w.applied ORDER BY number LIMIT $4) m
        ORDER BY 1, 2";
    row! { struct Found { listed: Listed, backlog: u64 } }
    // A shadow sends nothing on.
    let next = hop.next().filter(|_| *lane == Lane::Authority);
    let (shards, applied) = (column(cursors.keys(), |shard| *shard), column(cursors.values(), |applied| *applied));
    let rows = session.query(LIST, &[&hop.name(), &shards, &applied, &LISTED, &next.map(Hop::name)]).await?;
    let mut listings = BTreeMap::<Shard, Listing>::new();
    for Found { listed, backlog } in rows {
        let MessageId { shard, number } = listed.id;
        let listing = listings.entry(shard).or_default();
        let expected = cursors[&shard] + listing.stored.len() as u64 + 1;
        if number != expected {
            return Err(Error::Inconsistent(format!("{} is not stored", hop.event_id(shard, expected))));
        }
        listing.room = next.map_or(LISTED, Hop::window).saturating_sub(backlog).min(hop.window());
        listing.stored.push(listed);
    }
    Ok(listings)
}

/// Takes from the start of each shard's messages. The shards that have waited longest go first.
pub(super) fn ration(mut runs: Vec<Vec<Listed>>) -> Vec<MessageId> {
    runs.sort_by_key(|run| run.first().map(|first| first.stored_at));
    let (mut taken, mut load) = (Vec::new(), Load::default());
    for run in runs {
        for listed in run {
            if load >= ROUND && listed.load > SMALL {
                break;
            }
            load += listed.load;
            taken.push(listed.id);
        }
    }
    taken
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_round_ends_at_its_load_and_only_small_messages_ride_along() {
        let run = |shard, stored_at, rows: &[usize]| {
            let listed = |(rows, number): (&usize, u64)| Listed {
                id: MessageId { shard: Shard(shard), number },
                digest: Vec::new(),
                load: Load::rows(*rows),
                stored_at: Time::from_seconds(stored_at),
            };
            rows.iter().zip(1..).map(listed).collect()
        };
        let runs = vec![run(1, 30, &[1, 500, 1]), run(2, 10, &[6_000, 6_000, 6_000]), run(3, 20, &[500, 1])];
        let taken: Vec<_> = ration(runs).iter().map(|id| (id.shard.0, id.number)).collect();
        assert_eq!(taken, [(2, 1), (2, 2), (1, 1)]);
    }
}
