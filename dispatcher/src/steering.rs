//! Pausing, resuming, stopping, updating and archiving, by the name of a strategy or of a sweep.

use std::collections::BTreeMap;

use picket_api::Steered;
use picket_platform::db::{Db, Session, column};
use picket_platform::row;
use picket_trading::{Account, AccountId, BarNumber, ChunkId, Command, Member, Params, ScriptHash, StreamId, Time};

use crate::commands::{self, Due};
use crate::roster::store_script;
use crate::{Refusal, archive, feed};

row! {
    /// One strategy that a name stands for.
    #[derive(Debug, Clone)]
    pub struct Target {
        pub account: AccountId,
        pub name: String,
        pub stopped: bool,
        pub script: ScriptHash,
        /// A JSON object.
        pub params: String,
        chunk: ChunkId,
        pub stream: StreamId,
    }
}

pub enum Steer {
    Pause,
    Resume,
    Stop {
        flatten: bool,
        /// Without waiting for the bars that came before.
        now: bool,
    },
    /// The caller has compiled the script and typed the parameters. Strategies that are not in
    /// `params` are left alone. With `from`, it waits for the first bar that opens at or after it.
    Update {
        source: String,
        params: BTreeMap<AccountId, Params>,
        from: Option<Time>,
    },
    Archive,
}

/// The strategy of this name, or the members of the sweep of this name. Never empty.
pub async fn targets(session: &mut Session, name: &str) -> Result<Vec<Target>, Refusal> {
    const TARGETS: &str = "
        WITH named AS (SELECT id FROM qd_accounts WHERE name = $1 AND NOT archived
                       UNION SELECT s.account_id FROM qd_sweeps w JOIN qd_strategies s ON s.sweep_id = w.id WHERE w.name = $1)
        SELECT a.id AS account, a.name, s.mode = 'stopped' AS stopped, s.script, s.params::text, s.chunk_id AS chunk,
               w.stream_id AS stream
        FROM named JOIN qd_accounts a USING (id) JOIN qd_strategies s ON s.account_id = a.id JOIN qd_sweeps w ON w.id = s.sweep_id
        WHERE NOT a.archived ORDER BY a.id";
    let rows = session.query(TARGETS, &[&name]).await?;
    if rows.is_empty() {
        return Err(Refusal::NotFound(format!("there is no strategy or sweep named {name:?}")));
    }
    Ok(rows)
}

pub async fn steer(db: &Db, name: &str, steer: Steer) -> Result<Steered, Refusal> {
    let conflict = |code, detail| Err(Refusal::Conflict { code, detail });
    let mut tx = db.patient().begin().await?;
    let revision = feed::change(&mut tx).await?.revision;
    let mut targets = targets(&mut tx, name).await?;
    let stream = targets[0].stream;
    let StreamEnd { next_bar, after } = stream_end(&mut tx, stream).await?;
    if !matches!(steer, Steer::Stop { .. } | Steer::Archive) {
        targets.retain(|target| !target.stopped);
        if targets.is_empty() {
            return conflict("stopped", format!("{name:?} is stopped, which is final"));
        }
    }

    let mut from = Due::Bar(next_bar);
    let commands = match steer {
        Steer::Pause => by_chunk(&targets, Command::Pause),
        Steer::Resume => [rejoins(&mut tx, &targets).await?, by_chunk(&targets, Command::Resume)].concat(),
        Steer::Stop { flatten, now } => {
            if now {
                halt(&mut tx, &column(&targets, |target| target.account)).await?;
            }
            [rejoins(&mut tx, &targets).await?, by_chunk(&targets, |accounts| Command::Stop { accounts, flatten })]
                .concat()
        }
        Steer::Update { source, mut params, from: time } => {
            if let (Some(time), Some(after)) = (time, after)
                && time <= after
            {
                return conflict(
                    "bar_passed",
                    format!("the stream is already past {time}: its last bar opened at {after}"),
                );
            }
            from = time.map_or(from, Due::Time);
            let script = store_script(&mut tx, &source).await?;
            targets.retain(|target| params.contains_key(&target.account));
            by_chunk(&targets, |accounts| {
                let members = accounts
                    .into_iter()
                    .filter_map(|account| Some(Member { account, params: params.remove(&account)? }));
                Command::Update { script, members: members.collect() }
            })
        }
        Steer::Archive => {
            if let Some(running) = targets.iter().find(|target| !target.stopped) {
                return conflict("not_stopped", format!("{:?} must be stopped before it is archived", running.name));
            }
            archive::archive(&mut tx, revision, &column(&targets, |target| target.account), false).await?;
            Vec::new()
        }
    };
    commands::submit(&mut tx, stream, from, commands).await?;
    tx.commit().await?;
    let immediate = matches!(from, Due::Bar(_));
    Ok(Steered {
        strategies: targets.len() as u64,
        from_bar: immediate.then_some(next_bar),
        after: after.filter(|_| immediate),
    })
}

row! {
    struct StreamEnd {
        next_bar: BarNumber,
        /// The open time of the last bar.
        after: Option<Time>,
    }
}

async fn stream_end(tx: &mut Session, stream: StreamId) -> picket_platform::Result<StreamEnd> {
    const END: &str = "
        SELECT length AS next_bar, (SELECT time FROM qd_stream_times WHERE stream_id = $1 AND number = length - 1) AS after
        FROM qd_streams WHERE id = $1";
    tx.one(END, &[&stream]).await
}

/// Targets are in the order of their accounts, so each chunk's are together.
fn by_chunk(targets: &[Target], mut command: impl FnMut(Vec<AccountId>) -> Command) -> Vec<(ChunkId, Command)> {
    targets
        .chunk_by(|a, b| a.chunk == b.chunk)
        .map(|members| (members[0].chunk, command(column(members, |member| member.account))))
        .collect()
}

/// A worker reads these before each turn, and stores the bar on which it obeyed as a verdict.
pub(crate) async fn halt(tx: &mut Session, accounts: &[AccountId]) -> picket_platform::Result<u64> {
    const HALT: &str = "
        INSERT INTO qd_halts (chunk_id, until_bar, account_id)
        SELECT s.chunk_id, t.length, s.account_id
        FROM qd_strategies s JOIN qd_sweeps w ON w.id = s.sweep_id JOIN qd_streams t ON t.id = w.stream_id
        WHERE s.account_id = ANY($1) ON CONFLICT DO NOTHING";
    tx.execute(HALT, &[&accounts]).await
}

/// Restarts disputed strategies from their books, which the gateway has frozen.
async fn rejoins(tx: &mut Session, targets: &[Target]) -> picket_platform::Result<Vec<(ChunkId, Command)>> {
    const BOOKS: &str = "
        SELECT s.chunk_id AS chunk, d.account_id AS account, b.format, b.book
        FROM qd_disputes d JOIN qd_strategies s USING (account_id), qd_strategy_book(s.chunk_id % 128, d.account_id) b
        WHERE d.account_id = ANY($1) ORDER BY 2";
    row! { struct Frozen { chunk: ChunkId, account: AccountId, book: Account } }
    let frozen = tx.query(BOOKS, &[&column(targets, |target| target.account)]).await?.into_iter();
    Ok(frozen.map(|Frozen { chunk, account, book }| (chunk, Command::Rejoin(account, Box::new(book)))).collect())
}

/// Pauses the strategies that the gateway has found out of step with their books.
pub(crate) async fn pause_disputed(db: &Db) -> picket_platform::Result<()> {
    const RUNNING: &str = "
        SELECT d.account_id AS account, s.chunk_id AS chunk, w.stream_id AS stream
        FROM qd_disputes d, LATERAL (SELECT * FROM qd_strategies WHERE account_id = d.account_id LIMIT 1) s, qd_sweeps w
        WHERE w.id = s.sweep_id AND s.mode = 'running' AND d.bar > s.revived_bar";
    row! { struct Disputed { account: AccountId, chunk: ChunkId, stream: StreamId } }
    if db.query::<Disputed>(RUNNING, &[]).await?.is_empty() {
        return Ok(());
    }
    let mut tx = db.begin().await?;
    feed::change(&mut tx).await?;
    let mut by_stream = BTreeMap::<StreamId, Vec<_>>::new();
    for Disputed { account, chunk, stream } in tx.query(RUNNING, &[]).await? {
        by_stream.entry(stream).or_default().push((chunk, Command::Pause(vec![account])));
    }
    for (stream, pauses) in by_stream {
        let next_bar = stream_end(&mut tx, stream).await?.next_bar;
        commands::submit(&mut tx, stream, Due::Bar(next_bar), pauses).await?;
    }
    tx.commit().await
}
