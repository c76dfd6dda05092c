//! `qd_cutovers`: who moved what, when and why.

use picket_platform::db::{Db, Session, column};
use picket_trading::{Shard, Time};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::plan::{self, Plan, Transfer};
use crate::{Error, Result};

const MAX_TEXT_CHARS: usize = 500;

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Author {
    pub operator: String,
    #[serde(default)]
    pub reason: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Action {
    Set,
    Rollback,
    Withdraw,
    Retire,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Move {
    /// None for a dry run, and when there was nothing to move.
    pub id: Option<u64>,
    #[schema(value_type = String, format = DateTime)]
    pub at: Time,
    pub operator: String,
    pub reason: String,
    pub action: Action,
    pub fleet: String,
    /// The fleet's percentage of the shards.
    pub before: u64,
    pub after: u64,
    /// The shards that changed hands.
    pub shards: Vec<u8>,
    /// The fleets that they came from or went to.
    pub others: Vec<String>,
    pub strategies: u64,
    pub forced: bool,
}

impl Action {
    const ALL: [Self; 4] = [Self::Set, Self::Rollback, Self::Withdraw, Self::Retire];

    pub fn name(self) -> &'static str {
        match self {
            Self::Set => "set",
            Self::Rollback => "rollback",
            Self::Withdraw => "withdraw",
            Self::Retire => "retire",
        }
    }
}

impl Author {
    pub(crate) fn check(&self) -> Result<()> {
        check_length("operator", &self.operator)?;
        check_length("reason", &self.reason)
    }
}

pub(crate) fn check_length(what: &str, text: &str) -> Result<()> {
    if text.chars().count() > MAX_TEXT_CHARS {
        return Err(Error::Invalid(format!("the {what} is longer than {MAX_TEXT_CHARS} characters")));
    }
    Ok(())
}

impl Move {
    pub(crate) fn of(plan: &Plan, action: Action, author: Author, at: Time, strategies: u64, forced: bool) -> Self {
        Self {
            id: None,
            at,
            operator: author.operator,
            reason: author.reason,
            action,
            fleet: plan.fleet.clone(),
            before: plan::percent_of(plan.before),
            after: plan::percent_of(plan.after),
            shards: plan.transfers.iter().map(|transfer| transfer.shard.0).collect(),
            others: plan.others().into_iter().map(Into::into).collect(),
            strategies,
            forced,
        }
    }

    pub(crate) async fn record(&mut self, tx: &mut Session, plan: &Plan) -> Result<()> {
        const RECORD: &str = "
            INSERT INTO qd_cutovers (at, operator, reason, action, fleet, held_before, held_after, shards, others, strategies, forced, undoes)
            VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12) RETURNING id";
        let shards = column(&plan.transfers, |transfer| transfer.shard);
        let others = column(&plan.transfers, |transfer| transfer.other.as_str());
        let Self { at, operator, reason, action, fleet, strategies, forced, .. } = &*self;
        let (action, Plan { before, after, undoes, .. }) = (action.name(), plan);
        let values = [
            at as &dyn picket_platform::db::Param,
            operator,
            reason,
            &action,
            fleet,
            before,
            after,
            &shards,
            &others,
            strategies,
            forced,
            undoes,
        ];
        self.id = Some(tx.one(RECORD, &values).await?);
        Ok(())
    }
}

async fn recorded(session: &mut Session, id: u64) -> picket_platform::Result<Plan> {
    const HEAD: &str = "SELECT fleet, held_before, held_after FROM qd_cutovers WHERE id = $1";
    const TRANSFERS: &str = "SELECT t.* FROM qd_cutovers, unnest(shards, others) t WHERE id = $1";
    let (fleet, before, after) = session.one(HEAD, &[&id]).await?;
    let transfers = session.query::<(Shard, String)>(TRANSFERS, &[&id]).await?.into_iter();
    let transfers = transfers.map(|(shard, other)| Transfer { shard, other }).collect();
    Ok(Plan { fleet, before, after, transfers, undoes: None })
}

/// The reverse of the latest move that still stands. A rollback is not itself undone, so each goes further back.
pub(crate) async fn undo(session: &mut Session) -> Result<Plan> {
    const LATEST: &str = "
        SELECT max(id) FROM qd_cutovers c
        WHERE action IN ('set', 'withdraw') AND NOT EXISTS (SELECT FROM qd_cutovers WHERE undoes = c.id)";
    let id = session.one::<Option<u64>>(LATEST, &[]).await?;
    let id = id.ok_or_else(|| Error::Refused("there is no move to roll back".into()))?;
    let done = recorded(session, id).await?;
    Ok(Plan { before: done.after, after: done.before, undoes: Some(id), ..done })
}

/// Newest first.
pub async fn history(db: &Db, limit: u32) -> picket_platform::Result<Vec<Move>> {
    const HISTORY: &str = "
        SELECT id, at, operator, reason, action, strategies, forced FROM qd_cutovers ORDER BY id DESC LIMIT $1";
    let mut session = db.session().await?;
    let rows: Vec<(u64, Time, String, String, String, u64, bool)> =
        session.query(HISTORY, &[&i64::from(limit)]).await?;
    let mut moves = Vec::new();
    for (id, at, operator, reason, action, strategies, forced) in rows {
        let action = Action::ALL.into_iter().find(|known| known.name() == action).unwrap_or(Action::Set);
        let plan = recorded(&mut session, id).await?;
        moves.push(Move {
            id: Some(id),
            ..Move::of(&plan, action, Author { operator, reason }, at, strategies, forced)
        });
    }
    Ok(moves)
}
