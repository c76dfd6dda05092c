//! Metrics of the whole system, read from PostgreSQL. Every dispatcher reports the same values,
//! so queries take `max`, not `sum`.

use metrics::{counter, gauge};
use picket_api::HopBacklog;
use picket_platform::db::Db;
use picket_platform::hop::stuck;
use picket_platform::{Result, progress, row};

use crate::bars;

pub(crate) async fn refresh(db: &Db) -> Result<()> {
    fleets(db).await?;
    shadows(db).await?;
    incidents(db).await?;
    backlogs(db).await
}

async fn fleets(db: &Db) -> Result<()> {
    for fleet in progress::fleets(&db.routine()).await? {
        let label = [("fleet", fleet.name)];
        counter!("picket_batches_dispatched_total", &label).absolute(fleet.dispatched);
        counter!("picket_batches_completed_total", &label).absolute(fleet.completed);
        gauge!("picket_backlog_age_seconds", &label).set(fleet.backlog_seconds);
        gauge!("picket_authoritative_shards", &label).set(fleet.authoritative_shards as f64);
        gauge!("picket_unowned_shards", &label).set(fleet.unowned_shards as f64);
        gauge!("picket_workers", &label).set(fleet.workers.len() as f64);
    }
    Ok(())
}

async fn shadows(db: &Db) -> Result<()> {
    const SHADOWS: &str = "
        SELECT name, (SELECT count(*) FROM qd_standing_differences WHERE concerns = name) AS differences,
               (SELECT coalesce(sum(skipped), 0)::bigint FROM qd_shadow_shards JOIN qd_current_builds USING (fleet, build)
                WHERE fleet = name) AS skipped, false AS retired
        FROM qd_fleets
        UNION SELECT fleet, 0, 0, true FROM qd_cutovers
        WHERE action = 'retire' AND at > now() - interval '1 hour' AND fleet NOT IN (SELECT name FROM qd_fleets)";
    row! { struct Shadow { name: String, differences: u64, skipped: u64, retired: bool } }
    for Shadow { name, differences, skipped, retired } in db.query(SHADOWS, &[]).await? {
        let label = [("fleet", name)];
        gauge!("picket_shadow_differences", &label).set(differences as f64);
        gauge!("picket_shadow_skipped_batches", &label).set(skipped as f64);
        // A series outlives its fleet, and must not keep an alert firing.
        if retired {
            gauge!("picket_backlog_age_seconds", &label).set(0);
            gauge!("picket_workers", &label).set(0);
        }
    }
    Ok(())
}

async fn incidents(db: &Db) -> Result<()> {
    const TROUBLE: &str = "
        SELECT (SELECT count(*) FROM qd_disputes) AS disputes,
               (SELECT count(*) FROM qd_dead_letters WHERE received_at > now() - interval '15 minutes') AS dead_letters";
    row! { struct Trouble { disputes: u64, dead_letters: u64 } }
    let streams = bars::streams(db).await?;
    gauge!("picket_stale_streams").set(streams.iter().filter(|stream| stream.stale).count() as f64);
    let Trouble { disputes, dead_letters } = db.one(TROUBLE, &[]).await?;
    gauge!("picket_disputed_strategies").set(disputes as f64);
    gauge!("picket_dead_letters_recent").set(dead_letters as f64);
    Ok(())
}

async fn backlogs(db: &Db) -> Result<()> {
    for HopBacklog { hop, messages, seconds } in progress::hops(&db.routine()).await? {
        let label = [("hop", hop)];
        gauge!("picket_hop_backlog_messages", &label).set(messages as f64);
        gauge!("picket_hop_backlog_age_seconds", &label).set(seconds);
    }
    gauge!("picket_arrears_age_seconds").set(progress::arrears(db, 1).await?.pop().map_or(0.0, |sweep| sweep.seconds));
    gauge!("picket_stuck_shards").set(stuck::list(db).await?.len() as f64);
    Ok(())
}
