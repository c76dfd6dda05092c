//! Follows bars through the hops by looking at the committed cursors, so every time is an upper bound.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use anyhow::Result;
use picket_api::Sender;
use picket_client::Client;
use picket_stack::Stack;
use tokio_postgres::types::FromSqlOwned;
use tokio_postgres::{Row, Statement};

use super::load::Walks;

const HOPS: [&str; 3] = ["batches", "intents", "trades"];

/// How far every stream has been dispatched, the first bar in arrears, then the heads and the cursors, by hop and shard. Joining
/// them in the server would cost more than any statement that is being timed.
const LOOK: &str = "
    SELECT (SELECT CASE WHEN EXISTS (SELECT FROM qd_commands WHERE batch IS NULL) THEN 0 ELSE min(next_bar) END
            FROM qd_subscriptions) AS dispatched,
           (SELECT min(next_bar) FROM qd_shard_arrears, unnest(arrears)) AS put_off, heads.*, cursors.*
    FROM (SELECT array_agg(hop::text), array_agg(shard::smallint), array_agg(sent) FROM qd_hop_heads WHERE sent > 0)
         heads (head_hops, head_shards, sent),
         (SELECT array_agg(hop::text), array_agg(shard::smallint), array_agg(applied) FROM qd_hop_cursors
          WHERE applied > 0 AND lane = '') cursors (cursor_hops, cursor_shards, applied)";

pub struct Watch {
    sql: tokio_postgres::Client,
    look: Statement,
}

struct Look {
    dispatched: u64,
    put_off: Option<u64>,
    /// By hop and shard: sent, and applied.
    lagging: BTreeMap<(String, i16), (i64, i64)>,
}

/// A bar has passed a hop when all that had been sent on it, once the bar got there, is applied.
struct Journey {
    /// The streams' length with this bar.
    length: u64,
    passed: Vec<Instant>,
    awaited: Option<Vec<((String, i16), i64)>>,
}

impl Journey {
    fn new(length: u64) -> Self {
        Self { length, passed: Vec::new(), awaited: None }
    }

    /// When its batches were completed and when its fills were in the ledger, once both are known.
    fn follow(&mut self, look: &Look, now: Instant) -> Option<[Instant; 2]> {
        while look.dispatched >= self.length
            && let Some(&hop) = HOPS.get(self.passed.len())
        {
            let sent = || {
                look.lagging
                    .iter()
                    .filter(|((own, _), _)| own == hop)
                    .map(|(key, (sent, _))| (key.clone(), *sent))
                    .collect()
            };
            let awaited = self.awaited.get_or_insert_with(sent);
            awaited.retain(|(key, sent)| look.lagging.get(key).is_some_and(|(_, applied)| applied < sent));
            if !awaited.is_empty() || look.put_off.is_some_and(|bar| bar < self.length) {
                return None;
            }
            self.awaited = None;
            self.passed.push(now);
        }
        Some([*self.passed.first()?, *self.passed.get(2)?])
    }
}

impl Watch {
    pub async fn new(stack: &Stack) -> Result<Self> {
        let sql = stack.connect().await?;
        Ok(Self { look: sql.prepare(LOOK).await?, sql })
    }

    async fn look(&self) -> Result<Look> {
        let row = self.sql.query_one(&self.look, &[]).await?;
        let dispatched = row.get::<_, Option<i64>>("dispatched").unwrap_or(0) as u64;
        let [heads, cursors] = [["head_hops", "head_shards", "sent"], ["cursor_hops", "cursor_shards", "applied"]].map(
            |[hops, shards, numbers]| {
                let places = array::<String>(&row, hops).zip(array::<i16>(&row, shards));
                places.zip(array::<i64>(&row, numbers)).collect::<BTreeMap<_, _>>()
            },
        );
        let lag = |(place, sent)| {
            let applied = cursors.get(&place).copied().unwrap_or(0);
            (sent > applied).then_some((place, (sent, applied)))
        };
        let lagging = heads.into_iter().filter_map(lag).collect();
        Ok(Look { dispatched, put_off: row.get::<_, Option<i64>>("put_off").map(|bar| bar as u64), lagging })
    }

    /// Waits until the streams' first `length` bars are in the ledger.
    pub async fn through(&self, length: u64, pause: Duration) -> Result<[Instant; 2]> {
        let mut journey = Journey::new(length);
        loop {
            if let Some(times) = journey.follow(&self.look().await?, Instant::now()) {
                return Ok(times);
            }
            tokio::time::sleep(pause).await;
        }
    }

    /// Sends bars on a fixed schedule. Each delay counts from when its bar was due, so a stall counts in full.
    pub async fn paced(
        &self,
        client: &Client,
        walks: &mut Walks,
        count: u64,
        interval: Duration,
    ) -> Result<Vec<[Duration; 2]>> {
        let first = walks.sent();
        let requests: Vec<_> = (0..count).map(|_| walks.next(1)).collect();
        let start = Instant::now();
        let due = |index: u64| start + interval * index as u32;
        let send = async {
            for (bars, index) in requests.iter().zip(0..) {
                tokio::time::sleep_until(due(index).into()).await;
                client.store_bars(bars, Sender::Feed).await?;
            }
            anyhow::Ok(())
        };
        let follow = async {
            // A look costs PostgreSQL up to a millisecond, so looking more often would delay what it measures.
            let pause = (interval / 100).clamp(Duration::from_millis(3), Duration::from_millis(25));
            let mut journeys: BTreeMap<_, _> =
                (0..count).map(|index| (index, Journey::new(first + index + 1))).collect();
            let mut delays = Vec::new();
            while let Some((&oldest, _)) = journeys.first_key_value() {
                tokio::time::sleep_until(due(oldest).max(Instant::now() + pause).into()).await;
                let (look, now) = (self.look().await?, Instant::now());
                journeys.retain(|&index, journey| {
                    let times = journey.follow(&look, now);
                    delays.extend(times.map(|times| times.map(|time| time - due(index))));
                    times.is_none()
                });
            }
            anyhow::Ok(delays)
        };
        Ok(tokio::try_join!(send, follow)?.1)
    }
}

/// An aggregate over no rows is null.
fn array<T: FromSqlOwned>(row: &Row, column: &str) -> std::vec::IntoIter<T> {
    row.get::<_, Option<Vec<T>>>(column).unwrap_or_default().into_iter()
}
