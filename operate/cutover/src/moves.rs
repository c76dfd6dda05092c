//! Changing a shard's authority.

use std::collections::BTreeSet;
use std::time::Duration;

use picket_figures::display::counted;
use picket_platform::db::{Db, Session, column};
use picket_platform::lease;
use picket_trading::{Shard, Time};

use crate::history::{self, Action, Author, Move};
use crate::plan::{self, Holder, Holders, Plan};
use crate::{Error, Result, gates, known_fleet};

/// "cutover" in ASCII. Held for the transaction, it puts operators in one order.
const CUTOVER_LOCK: i64 = 0x63_7574_6f76_6572;

#[derive(Debug, Clone)]
pub enum Request {
    Share {
        fleet: String,
        percent: i64,
    },
    /// Gives back every shard that the fleet took from another.
    Withdraw {
        fleet: String,
    },
    /// Undoes the last move.
    Rollback,
}

#[derive(Debug, Clone, Copy)]
pub struct Conditions {
    /// Waives the gates, and the need for a live worker.
    pub force: bool,
    pub dry_run: bool,
    /// Of the first gate.
    pub window: Duration,
    /// Refuse unless the fleet now has this percentage.
    pub from: Option<u64>,
}

pub async fn carry_out(db: &Db, request: &Request, conditions: Conditions, author: Author) -> Result<Move> {
    author.check()?;
    // The gates wait for a probe, which must not keep another operator's rollback waiting.
    let foreseen = admissible(&mut db.session().await?, request, conditions).await?;
    let gated = |plan: &Plan| plan.raises() && !conditions.force;
    if gated(&foreseen) {
        let gates = gates::check(db, &crate::fleet(db, &foreseen.fleet).await?, conditions.window).await?;
        if !gates.ok {
            return Err(Error::GatesFailed(gates));
        }
    }

    let mut tx = exclusive(db).await?;
    let plan = admissible(&mut tx, request, conditions).await?;
    if gated(&plan) && (plan.fleet != foreseen.fleet || plan.before < foreseen.before || !foreseen.raises()) {
        return Err(Error::Refused("another operator has just moved shards; see `picket cutover history`".into()));
    }
    let shards = column(&plan.transfers, |transfer| transfer.shard);
    let for_real = !conditions.dry_run && !shards.is_empty();
    if for_real {
        transfer(&mut tx, &plan, &shards).await?;
    }
    let action = match request {
        Request::Share { .. } => Action::Set,
        Request::Withdraw { .. } => Action::Withdraw,
        Request::Rollback => Action::Rollback,
    };
    let (at, strategies) = moment(&mut tx, &shards).await?;
    let mut made = Move::of(&plan, action, author, at, strategies, conditions.force);
    if for_real {
        made.record(&mut tx, &plan).await?;
        tx.commit().await?;
        tracing::info!(fleet = made.fleet, made.before, made.after, operator = made.operator, "moved shards");
    }
    Ok(made)
}

/// Removes a fleet that has neither shards nor workers, with all its evidence.
pub async fn retire(db: &Db, name: &str, author: Author) -> Result<Move> {
    const LOCK: &str = "
        SELECT role = 'authoritative' FROM qd_strategy_shard_leases WHERE fleet = $1 ORDER BY shard FOR UPDATE";
    const REMOVE: &str = "
        WITH cursors AS (DELETE FROM qd_hop_cursors WHERE lane = $1),
             inbox AS (DELETE FROM qd_event_inbox WHERE lane = $1),
             checkpoints AS (DELETE FROM qd_checkpoints WHERE lane = $1),
             work AS (DELETE FROM qd_shadow_work WHERE fleet = $1),
             differences AS (DELETE FROM qd_shadow_differences WHERE $1 IN (fleet, authority))
        DELETE FROM qd_fleets WHERE name = $1";
    author.check()?;
    let mut tx = exclusive(db).await?;
    known_fleet(&mut tx, name).await?;
    let shards = tx.query::<bool>(LOCK, &[&name]).await?.into_iter().filter(|held| *held).count() as u64;
    if shards > 0 {
        let shards = counted(shards, "shard", "shards");
        return Err(Error::Refused(format!("`{name}` still has {shards}; move them to another fleet first")));
    }
    let workers = live_workers(&mut tx, name).await?;
    if workers > 0 {
        let workers = counted(workers, "live worker", "live workers");
        return Err(Error::Refused(format!("`{name}` still has {workers}; stop the fleet first, or it would rejoin")));
    }
    tx.execute(REMOVE, &[&name]).await?;
    let plan = Plan { fleet: name.into(), before: 0, after: 0, transfers: Vec::new(), undoes: None };
    let mut made = Move::of(&plan, Action::Retire, author, moment(&mut tx, &[]).await?.0, 0, false);
    made.record(&mut tx, &plan).await?;
    tx.commit().await?;
    Ok(made)
}

async fn exclusive(db: &Db) -> Result<Session> {
    let mut tx = db.begin().await?;
    tx.execute("SELECT pg_advisory_xact_lock($1)", &[&CUTOVER_LOCK]).await?;
    Ok(tx)
}

/// The plan for a request, if nothing but the gates stands in its way.
async fn admissible(session: &mut Session, request: &Request, conditions: Conditions) -> Result<Plan> {
    let plan = match request {
        Request::Share { fleet, percent } => Plan::share(&holders(session).await?, fleet, *percent)?,
        Request::Withdraw { fleet } => Plan::withdrawal(&holders(session).await?, fleet),
        Request::Rollback => history::undo(session).await?,
    };
    known_fleet(session, &plan.fleet).await?;
    let now = plan::percent_of(plan.before);
    if let Some(expected) = conditions.from.filter(|expected| *expected != now) {
        return Err(Error::Refused(format!(
            "`{}` has {now}% and not {expected}%: shards were moved meanwhile",
            plan.fleet
        )));
    }
    for winner in plan.transfers.iter().map(|transfer| plan.sides(transfer).1).collect::<BTreeSet<_>>() {
        known_fleet(session, winner).await?;
        if !conditions.force && live_workers(session, winner).await? == 0 {
            return Err(Error::Refused(format!(
                "`{winner}` has no live worker, so its shards would stand still; start one, or use --force"
            )));
        }
    }
    Ok(plan)
}

async fn holders(session: &mut Session) -> Result<Holders> {
    const HOLDERS: &str = "
        SELECT l.shard, l.fleet, f.name FROM qd_strategy_shard_leases l LEFT JOIN qd_fleets f ON f.name = l.taken_from
        WHERE l.role = 'authoritative'";
    let rows = session.query(HOLDERS, &[]).await?.into_iter();
    Ok(rows.map(|(shard, fleet, taken_from)| (shard, Holder { fleet, taken_from })).collect())
}

async fn live_workers(session: &mut Session, fleet: &str) -> Result<u64> {
    const LIVE: &str = "SELECT count(*) FROM qd_workers WHERE fleet = $1 AND expires_at > clock_timestamp()";
    Ok(session.one(LIVE, &[&fleet]).await?)
}

/// The time, and the number of strategies on `shards`.
async fn moment(session: &mut Session, shards: &[Shard]) -> Result<(Time, u64)> {
    const MOMENT: &str =
        "SELECT clock_timestamp(), coalesce(sum(strategies), 0) FROM qd_subscriptions WHERE shard = ANY($1)";
    Ok(session.one(MOMENT, &[&shards]).await?)
}

/// Swaps the roles and ends both leases. No worker takes part: each finds its token gone and acquires afresh.
async fn transfer(tx: &mut Session, plan: &Plan, shards: &[Shard]) -> Result<()> {
    const LOCK: &str = "
        SELECT FROM qd_strategy_shard_leases
        WHERE (shard, fleet) IN (SELECT * FROM unnest($1, $2) UNION ALL SELECT * FROM unnest($1, $3))
        ORDER BY shard, fleet FOR NO KEY UPDATE";
    // The loser's shadow lane stood still while it was the authority, which is no fault of its own.
    const DEMOTE: &str = "
        WITH lane AS (UPDATE qd_shadow_shards SET in_step = false WHERE (shard, fleet) IN (SELECT * FROM unnest($1, $2)))
        UPDATE qd_strategy_shard_leases
        SET role = 'shadow', owner = NULL, fencing_token = nextval('qd_fencing_tokens'),
            taken_from = CASE WHEN $3 THEN taken_from END
        WHERE (shard, fleet) IN (SELECT * FROM unnest($1, $2)) AND role = 'authoritative'";
    const PROMOTE: &str = "
        UPDATE qd_strategy_shard_leases l
        SET role = 'authoritative', owner = NULL, fencing_token = nextval('qd_fencing_tokens'),
            taken_from = CASE WHEN $4 THEN t.loser ELSE taken_from END
        FROM unnest($1, $2, $3) t (shard, loser, winner) WHERE l.shard = t.shard AND l.fleet = t.winner";
    let losers = column(&plan.transfers, |transfer| plan.sides(transfer).0);
    let winners = column(&plan.transfers, |transfer| plan.sides(transfer).1);
    tx.execute(LOCK, &[&shards, &losers, &winners]).await?;
    let demoted = tx.execute(DEMOTE, &[&shards, &losers, &plan.raises()]).await?;
    let promoted = tx.execute(PROMOTE, &[&shards, &losers, &winners, &plan.raises()]).await?;
    if [demoted, promoted] != [shards.len() as u64; 2] {
        return Err(Error::Refused("the shards are not where the history says; use `picket cutover set`".into()));
    }
    Ok(lease::stamp_unapplied_intents(tx, shards).await?)
}
