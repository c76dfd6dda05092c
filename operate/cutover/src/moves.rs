//! Changing a shard's authority.

use std::collections::BTreeSet;
use std::time::Duration;

use picket_api::{Author, Move, MoveKind};
use picket_figures::display::counted;
use picket_platform::db::{Db, Session};
use picket_platform::{lease, row};
use picket_trading::Shard;

use crate::history::{self, Deed};
use crate::plan::{self, Authorities, Authority, Plan};
use crate::{Error, Result, gates, known_fleet};

/// "cutover" in ASCII. Held for the transaction, it puts operators in one order.
const CUTOVER_LOCK: i64 = 0x63_7574_6f76_6572;

#[derive(Debug, Clone)]
pub enum MoveRequest {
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

pub async fn carry_out(db: &Db, request: &MoveRequest, conditions: Conditions, author: Author) -> Result<Move> {
    history::check_author(&author)?;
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
    let for_real = !conditions.dry_run && !plan.transfers.is_empty();
    if for_real {
        transfer(&mut tx, &plan).await?;
    }
    let action = match request {
        MoveRequest::Share { .. } => MoveKind::Set,
        MoveRequest::Withdraw { .. } => MoveKind::Withdraw,
        MoveRequest::Rollback => MoveKind::Rollback,
    };
    let mut deed = Deed::now(&mut tx, &plan, action, author, conditions.force).await?;
    if !for_real {
        return Ok(deed.into_move(&plan));
    }
    deed.record(&mut tx, &plan).await?;
    tx.commit().await?;
    let made = deed.into_move(&plan);
    tracing::info!(fleet = made.fleet, made.before, made.after, operator = made.operator, "moved shards");
    Ok(made)
}

/// Removes a fleet that has neither shards nor workers, with all its evidence.
pub async fn retire(db: &Db, name: &str, author: Author) -> Result<Move> {
    const LOCK: &str = "
        SELECT role = 'authoritative' FROM qd_strategy_shard_leases WHERE fleet = $1 ORDER BY shard FOR UPDATE";

    history::check_author(&author)?;
    let mut tx = exclusive(db).await?;
    let fleet = known_fleet(&mut tx, name).await?;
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
    picket_evaluator::forget_shadow(&mut tx, &fleet).await?;
    fleet.remove(&mut tx).await?;
    let plan = Plan { fleet: name.into(), before: 0, after: 0, transfers: Vec::new(), undoes: None };
    let mut deed = Deed::now(&mut tx, &plan, MoveKind::Retire, author, false).await?;
    deed.record(&mut tx, &plan).await?;
    tx.commit().await?;
    Ok(deed.into_move(&plan))
}

async fn exclusive(db: &Db) -> Result<Session> {
    let mut tx = db.begin().await?;
    tx.execute("SELECT pg_advisory_xact_lock($1)", &[&CUTOVER_LOCK]).await?;
    Ok(tx)
}

/// The plan for a request, if nothing but the gates stands in its way.
async fn admissible(session: &mut Session, request: &MoveRequest, conditions: Conditions) -> Result<Plan> {
    let plan = match request {
        MoveRequest::Share { fleet, percent } => Plan::share(&authorities(session).await?, fleet, *percent)?,
        MoveRequest::Withdraw { fleet } => Plan::withdrawal(&authorities(session).await?, fleet),
        MoveRequest::Rollback => history::undo(session).await?,
    };
    known_fleet(session, &plan.fleet).await?;
    let now = plan::percent_of(plan.before);
    if let Some(expected) = conditions.from.filter(|expected| *expected != now) {
        return Err(Error::Refused(format!(
            "`{}` has {now}% and not {expected}%: shards were moved meanwhile",
            plan.fleet
        )));
    }
    for winner in plan.handovers().iter().map(|handover| handover.winner).collect::<BTreeSet<_>>() {
        known_fleet(session, winner).await?;
        if !conditions.force && live_workers(session, winner).await? == 0 {
            return Err(Error::Refused(format!(
                "`{winner}` has no live worker, so its shards would stand still; start one, or use --force"
            )));
        }
    }
    Ok(plan)
}

async fn authorities(session: &mut Session) -> Result<Authorities> {
    const AUTHORITIES: &str = "
        SELECT l.shard, l.fleet, f.name AS taken_from
        FROM qd_strategy_shard_leases l LEFT JOIN qd_fleets f ON f.name = l.taken_from
        WHERE l.role = 'authoritative'";
    row! { struct Led { shard: Shard, authority: Authority } }
    let rows = session.query(AUTHORITIES, &[]).await?.into_iter();
    Ok(rows.map(|Led { shard, authority }| (shard, authority)).collect())
}

async fn live_workers(session: &mut Session, fleet: &str) -> Result<u64> {
    const LIVE: &str = "SELECT count(*) FROM qd_workers WHERE fleet = $1 AND expires_at > clock_timestamp()";
    Ok(session.one(LIVE, &[&fleet]).await?)
}

async fn transfer(tx: &mut Session, plan: &Plan) -> Result<()> {
    let handovers = plan.handovers();
    if !lease::hand_over(tx, &handovers, plan.raises()).await? {
        return Err(Error::Refused("the shards are not where the history says; use `picket cutover set`".into()));
    }
    Ok(picket_evaluator::interrupt_shadows(tx, &handovers).await?)
}
