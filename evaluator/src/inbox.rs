//! `qd_event_inbox`: who claimed each batch, whether it was completed, and the arrears that it left.
//! The caller has fenced the shards.

use picket_platform::Result;
use picket_platform::arrears::Arrear;
use picket_platform::db::{Session, column};
use picket_platform::hop::{KEPT_MESSAGES, Lane, MessageId};
use picket_platform::lease::Lease;
use picket_platform::worker::Worker;
use picket_trading::Shard;

/// What became of a delivery.
#[derive(Clone, Copy)]
pub(crate) enum Claim {
    Acquired,
    /// Not yet: the lease is still another worker's.
    Busy,
    /// A repeat.
    Completed,
    /// No real batch.
    Dead,
}

impl Claim {
    pub fn count(self, deliveries: u64) {
        let outcome = match self {
            Self::Acquired => "acquired",
            Self::Busy => "busy",
            Self::Completed => "completed",
            Self::Dead => "dead",
        };
        metrics::counter!("picket_inbox_claims_total", "outcome" => outcome).increment(deliveries);
    }
}

pub(crate) fn register_metrics() {
    [Claim::Acquired, Claim::Busy, Claim::Completed, Claim::Dead].into_iter().for_each(|claim| claim.count(0));
    for name in ["picket_evaluations_total", "picket_quarantines_total", "picket_fenced_writes_total"] {
        metrics::counter!(name).increment(0);
    }
}

/// Claims batches and returns their shards. Only the batch after a shard's stored cursor can be
/// claimed, and the lease holder takes over any unfinished claim.
pub(crate) async fn claim(
    tx: &mut Session,
    lane: &Lane,
    worker: &Worker,
    batches: &[(Lease, u64)],
) -> Result<Vec<Shard>> {
    const CLAIM: &str = "
        INSERT INTO qd_event_inbox AS i (lane, status, fleet, owner, shard, fencing_token, number)
        SELECT $1, 'claimed', $2, $3, b.* FROM unnest($4, $5, $6) b (shard, token, number)
        WHERE b.number - 1 = (SELECT applied FROM qd_hop_cursors WHERE hop = 'batches' AND lane = $1 AND shard = b.shard)
        ON CONFLICT (lane, shard, number) DO UPDATE
        SET fleet = $2, owner = $3, fencing_token = excluded.fencing_token, attempts = i.attempts + 1, claimed_at = clock_timestamp()
        WHERE i.status = 'claimed'
        RETURNING shard";
    let (shards, tokens) = (column(batches, |(lease, _)| lease.shard), column(batches, |(lease, _)| lease.token));
    tx.query(
        CLAIM,
        &[&lane.key(), &worker.fleet.as_str(), &worker.id, &shards, &tokens, &column(batches, |(_, number)| *number)],
    )
    .await
}

pub(crate) struct Completion {
    pub batch: MessageId,
    pub trace: Option<Vec<u8>>,
}

/// Completes claims, and prunes one old row for each. `arrears` are all that their shards have left.
pub(crate) fn complete(tx: &mut Session, lane: &Lane, completions: &[Completion], arrears: &[Arrear]) {
    const COMPLETE: &str = "
        WITH batch AS (SELECT * FROM unnest($2, $3) b (shard, number)),
             pruned AS (DELETE FROM qd_event_inbox WHERE ctid = ANY(ARRAY(
                 SELECT (SELECT ctid FROM qd_event_inbox WHERE lane = $1 AND shard = b.shard AND number = b.number - $4) FROM batch b)))
        UPDATE qd_event_inbox SET status = 'completed', completed_at = clock_timestamp(), trace = ($5)[array_position($2, shard::smallint)]
        WHERE ctid = ANY(ARRAY(
            SELECT (SELECT ctid FROM qd_event_inbox WHERE lane = $1 AND shard = b.shard AND number = b.number) FROM batch b))";
    const LEAVE: &str = "
        UPDATE qd_event_inbox i SET arrears = l.arrears
        FROM (SELECT chunk_id % 128 AS shard, array_agg(a::qd_arrear) AS arrears
              FROM unnest($4, $5, $6, $7, $8, $9, $10) a (chunk_id) GROUP BY 1) l,
             LATERAL (SELECT ctid FROM qd_event_inbox
                      WHERE lane = $1 AND shard = l.shard AND number = ($3)[array_position($2, l.shard::smallint)] LIMIT 1) own
        WHERE i.ctid = own.ctid";
    let (shards, numbers) = (column(completions, |it| it.batch.shard), column(completions, |it| it.batch.number));
    let traces = column(completions, |it| it.trace.as_deref());
    tx.queue(COMPLETE, &[&lane.key(), &shards, &numbers, &KEPT_MESSAGES, &traces]);
    if arrears.is_empty() {
        return;
    }
    tx.queue(
        LEAVE,
        &[
            &lane.key(),
            &shards,
            &numbers,
            &column(arrears, |it| it.chunk_id),
            &column(arrears, |it| it.sweep_id),
            &column(arrears, |it| it.stream_id),
            &column(arrears, |it| it.next.bar),
            &column(arrears, |it| it.next.account),
            &column(arrears, |it| it.end_bar),
            &column(arrears, |it| it.commands),
        ],
    );
}
