//! `qd_cutovers`: who moved what, when and why.

use picket_api::{Author, Move, MoveKind};
use picket_platform::db::{Db, Session, column};
use picket_platform::row;
use picket_trading::Time;

use crate::plan::{self, Plan, Transfer};
use crate::{Error, Result};

const MAX_TEXT_CHARS: usize = 500;

row! {
    /// What the history says of a move besides its plan.
    pub(crate) struct Deed {
        /// Once it is recorded.
        pub id: Option<u64>,
        pub at: Time,
        pub operator: String,
        pub reason: String,
        pub action: MoveKind,
        pub strategies: u64,
        pub forced: bool,
    }
}

pub(crate) fn check_author(author: &Author) -> Result<()> {
    check_length("operator", &author.operator)?;
    check_length("reason", &author.reason)
}

pub(crate) fn check_length(what: &str, text: &str) -> Result<()> {
    if text.chars().count() > MAX_TEXT_CHARS {
        return Err(Error::Invalid(format!("the {what} is longer than {MAX_TEXT_CHARS} characters")));
    }
    Ok(())
}

impl Deed {
    /// Happening now, to the strategies on the plan's shards.
    pub async fn now(session: &mut Session, plan: &Plan, action: MoveKind, by: Author, forced: bool) -> Result<Self> {
        const NOW: &str = "
            SELECT clock_timestamp() AS at, coalesce(sum(strategies), 0) AS strategies
            FROM qd_subscriptions WHERE shard = ANY($1)";
        row! { struct Extent { at: Time, strategies: u64 } }
        let Extent { at, strategies } = session.one(NOW, &[&column(&plan.transfers, |it| it.shard)]).await?;
        Ok(Self { id: None, at, operator: by.operator, reason: by.reason, action, strategies, forced })
    }

    pub async fn record(&mut self, tx: &mut Session, plan: &Plan) -> Result<()> {
        const RECORD: &str = "
            INSERT INTO qd_cutovers (at, operator, reason, action, fleet, held_before, held_after, shards, others, strategies, forced, undoes)
            VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12) RETURNING id";
        let shards = column(&plan.transfers, |transfer| transfer.shard);
        let others = column(&plan.transfers, |transfer| transfer.other.as_str());
        let Self { at, operator, reason, action, strategies, forced, .. } = &*self;
        let Plan { fleet, before, after, undoes, .. } = plan;
        let values: [&dyn picket_platform::db::SqlParam; _] =
            [at, operator, reason, action, fleet, before, after, &shards, &others, strategies, forced, undoes];
        self.id = Some(tx.one(RECORD, &values).await?);
        Ok(())
    }

    pub fn into_move(self, plan: &Plan) -> Move {
        let Self { id, at, operator, reason, action, strategies, forced } = self;
        Move {
            id,
            at,
            operator,
            reason,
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
}

async fn recorded(session: &mut Session, id: u64) -> picket_platform::Result<Plan> {
    const HEAD: &str = "SELECT fleet, held_before AS before, held_after AS after FROM qd_cutovers WHERE id = $1";
    const TRANSFERS: &str = "SELECT t.* FROM qd_cutovers, unnest(shards, others) t (shard, other) WHERE id = $1";
    row! { struct Shift { fleet: String, before: u64, after: u64 } }
    let Shift { fleet, before, after } = session.one(HEAD, &[&id]).await?;
    let transfers: Vec<Transfer> = session.query(TRANSFERS, &[&id]).await?;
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
    row! { struct Recorded { id: u64, deed: Deed } }
    let mut session = db.session().await?;
    let mut moves = Vec::new();
    for Recorded { id, deed } in session.query(HISTORY, &[&i64::from(limit)]).await? {
        moves.push(deed.into_move(&recorded(&mut session, id).await?));
    }
    Ok(moves)
}
