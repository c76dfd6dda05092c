//! How much of each shard's input the evaluators or the gateway have applied.

use std::collections::BTreeMap;

use picket_proto::Batch;
use picket_trading::{BarNumber, Shard, StreamId};

use super::{Hop, Lane, MessageId, cursor, outbox};
use crate::arrears::{self, Arrears};
use crate::db::Session;
use crate::{Error, Result, row};

pub struct Horizon {
    /// The last batch that has been applied.
    pub batches: cursor::Cursors,
    /// The first bar that none of those batches carried.
    pub bars: BTreeMap<(Shard, StreamId), BarNumber>,
    /// What those batches carried and left for later.
    pub arrears: Arrears,
}

impl Horizon {
    /// Starts from what has been dispatched, and takes back the batches that are still on their way
    /// to the receiver of `hop`.
    pub async fn read(snapshot: &mut Session, hop: Hop) -> Result<Self> {
        const DISPATCHED: &str = "SELECT shard, stream_id AS stream, next_bar FROM qd_subscriptions";
        const ON_THEIR_WAY: &str = "
            SELECT shard, generate_series(c.applied + 1, h.sent) AS number
            FROM qd_hop_heads h JOIN qd_hop_cursors c USING (shard)
            WHERE h.hop = 'batches' AND c.hop = $1 AND c.lane = ''";
        row! { struct Dispatched { shard: Shard, stream: StreamId, next_bar: BarNumber } }
        let dispatched = snapshot.query(DISPATCHED, &[]).await?.into_iter();
        let mut bars: BTreeMap<_, _> =
            dispatched.map(|Dispatched { shard, stream, next_bar }| ((shard, stream), next_bar)).collect();
        let wanted = snapshot.query(ON_THEIR_WAY, &[&hop.name()]).await?;
        let messages = outbox::read(snapshot, Hop::Batches, &wanted).await?;
        if messages.len() != wanted.len() {
            return Err(Error::Inconsistent("a batch that is still on its way is no longer stored".into()));
        }
        for message in messages {
            for stretch in message.body::<Batch>()?.stretches {
                bars.entry((message.shard, stretch.stream)).and_modify(|end| *end = stretch.bars.start.min(*end));
            }
        }
        let batches = cursor::read(snapshot, hop).await?;
        let last: Vec<_> = batches.iter().map(|(&shard, &number)| MessageId { shard, number }).collect();
        Ok(Self { arrears: arrears::after(snapshot, &Lane::Authority, &last).await?, batches, bars })
    }
}
