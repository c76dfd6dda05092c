//! What comparing leaves behind for the cutover gates. The caller has fenced the shards.

use std::collections::BTreeMap;
use std::time::Duration;

use picket_platform::Result;
use picket_platform::db::{Session, column};
use picket_platform::worker::{Fleet, Worker};
use picket_trading::Shard;

use super::Precedent;
use super::comparison::{Divergence, Subject};

/// How long the record of compared work is kept.
pub const EVIDENCE_KEPT: Duration = Duration::from_secs(24 * 3_600);

pub(super) struct Compared<'a> {
    pub shard: Shard,
    pub precedent: &'a Precedent,
    pub evaluations: u64,
    /// Bars were run on state that came from another worker's checkpoint.
    pub restored: bool,
    pub differences: Vec<Divergence>,
}

pub(super) async fn write(tx: &mut Session, worker: &Worker, build: &str, compared: &[Compared<'_>]) -> Result<()> {
    const SHARDS: &str = "
        UPDATE qd_shadow_shards s SET compared = compared + 1, restored = s.restored OR c.restored
        FROM unnest($2, $3) c (shard, restored) WHERE s.fleet = $1 AND s.shard = c.shard";
    let restored = column(compared, |c| c.restored && c.differences.is_empty());
    tx.execute(SHARDS, &[&worker.fleet.as_str(), &column(compared, |c| c.shard), &restored]).await?;
    write_work(tx, worker, build, compared).await?;
    write_differences(tx, &worker.fleet, build, compared).await
}

/// Work compared by the fleet that gave a shard up is also evidence for the one that took it.
async fn write_work(tx: &mut Session, worker: &Worker, build: &str, compared: &[Compared<'_>]) -> Result<()> {
    const WORK: &str = "
        WITH pruned AS (DELETE FROM qd_shadow_work WHERE ctid = ANY(ARRAY(
            SELECT ctid FROM qd_shadow_work WHERE minute < now() - $6 * interval '1 second' - interval '1 hour' FOR UPDATE SKIP LOCKED)))
        INSERT INTO qd_shadow_work AS w (minute, worker, fleet, build, batches, evaluations)
        SELECT date_trunc('minute', now()), $1, * FROM unnest($2, $3, $4, $5)
        ON CONFLICT (minute, worker, fleet, build) DO UPDATE
        SET last_at = now(), batches = w.batches + excluded.batches, evaluations = w.evaluations + excluded.evaluations";
    let mut work = BTreeMap::<_, (u64, u64)>::new();
    for Compared { precedent, evaluations, .. } in compared.iter().filter(|c| c.evaluations > 0) {
        let successor = precedent.successor.then_some((precedent.fleet.as_str(), precedent.build.as_str()));
        for credited in successor.into_iter().chain([(worker.fleet.as_str(), build)]) {
            let (batches, evaluated) = work.entry(credited).or_default();
            *batches += 1;
            *evaluated += evaluations;
        }
    }
    let (fleets, builds) = (column(work.keys(), |(fleet, _)| *fleet), column(work.keys(), |(_, build)| *build));
    let (batches, evaluations) =
        (column(work.values(), |(batches, _)| *batches), column(work.values(), |(_, evaluations)| *evaluations));
    let kept = EVIDENCE_KEPT.as_secs_f64();
    tx.execute(WORK, &[&worker.id, &fleets, &builds, &batches, &evaluations, &kept]).await.map(drop)
}

/// Only a strategy's first difference is kept, and a chunk's only while none of its strategies explains it.
async fn write_differences(tx: &mut Session, fleet: &Fleet, build: &str, compared: &[Compared<'_>]) -> Result<()> {
    const DIFFERENCES: &str = "
        WITH found AS (
            SELECT coalesce(d.chunk, s.chunk_id) AS chunk_id, coalesce(d.stream, w.stream_id) AS stream_id, d.*
            FROM unnest($3, $4, $5, $6, $7, $8, $9, $10, $11) d (account, chunk, stream, bar, theirs, ours, authority, authority_build, mutual)
            LEFT JOIN qd_strategies s ON s.account_id = d.account LEFT JOIN qd_sweeps w ON w.id = s.sweep_id)
        INSERT INTO qd_shadow_differences
            (fleet, build, chunk_id, account_id, stream_id, bar, authority_answer, shadow_answer, authority, authority_build, mutual)
        SELECT $1, $2, chunk_id, coalesce(account, 0), stream_id, bar, theirs, ours, authority, authority_build, mutual FROM found f
        WHERE account IS NOT NULL
           OR chunk_id NOT IN (SELECT chunk_id FROM found WHERE account IS NOT NULL)
              AND NOT EXISTS (SELECT FROM qd_shadow_differences
                              WHERE fleet = $1 AND build = $2 AND chunk_id = f.chunk_id AND authority_build = f.authority_build)
        ON CONFLICT (fleet, build, chunk_id, account_id, authority_build) DO UPDATE SET mutual = true
        WHERE excluded.mutual AND NOT qd_shadow_differences.mutual";
    let found: Vec<_> = compared.iter().flat_map(|c| c.differences.iter().map(|found| (found, c.precedent))).collect();
    if found.is_empty() {
        return Ok(());
    }
    let subjects = found.iter().map(|(found, _)| match found.subject {
        Subject::Strategy(account) => (Some(account), None, None),
        Subject::Chunk(chunk, stream) => (None, Some(chunk), Some(stream)),
    });
    let (accounts, chunks, streams): (Vec<_>, Vec<_>, Vec<_>) = subjects.collect();
    tx.execute(
        DIFFERENCES,
        &[
            &fleet.as_str(),
            &build,
            &accounts,
            &chunks,
            &streams,
            &column(&found, |(found, _)| found.bar),
            &column(&found, |(found, _)| found.authority.as_str()),
            &column(&found, |(found, _)| found.shadow.as_str()),
            &column(&found, |(_, precedent)| precedent.fleet.as_str()),
            &column(&found, |(_, precedent)| precedent.build.as_str()),
            &column(&found, |(_, precedent)| precedent.successor),
        ],
    )
    .await
    .map(drop)
}

pub(super) fn count(fleet: &Fleet, compared: &[Compared]) {
    let agreed = compared.iter().filter(|c| c.differences.is_empty()).count();
    count_batches(fleet, "agreed", agreed as u64);
    count_batches(fleet, "differed", (compared.len() - agreed) as u64);
}

pub(super) fn count_skipped(fleet: &Fleet, batches: u64) {
    if batches > 0 {
        tracing::warn!(batches, "too far behind to compare; starting again from the authority's checkpoint");
    }
    count_batches(fleet, "skipped", batches);
}

pub(crate) fn register_metrics(fleet: &Fleet) {
    count(fleet, &[]);
    count_skipped(fleet, 0);
}

fn count_batches(fleet: &Fleet, outcome: &'static str, batches: u64) {
    metrics::counter!("picket_shadow_batches_total", "fleet" => fleet.to_string(), "outcome" => outcome)
        .increment(batches);
}
