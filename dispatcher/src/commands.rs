//! `qd_commands`: each command is stamped with the bar from which it applies. The caller holds the feed's lock.

use picket_platform::Result;
use picket_platform::db::{Session, column};
use picket_proto::{Body, COMMAND_FORMAT, ChunkCommand};
use picket_trading::{AccountId, BarNumber, ChunkId, Command, ScriptHash, StreamId, Time};

use crate::roster::params_json;

#[derive(Clone, Copy)]
pub(crate) enum From {
    Bar(BarNumber),
    /// The first bar that opens at or after this time. None has yet.
    Time(Time),
}

pub(crate) async fn submit(
    tx: &mut Session,
    stream: StreamId,
    from: From,
    commands: Vec<(ChunkId, Command)>,
) -> Result<()> {
    const SUBMIT: &str = "
        INSERT INTO qd_commands (stream_id, from_bar, from_time, format, chunk_id, command)
        SELECT $1, $2, $3, $4, * FROM unnest($5, $6)";
    let (bar, time) = match from {
        From::Bar(bar) => (Some(bar), None),
        From::Time(time) => (None, Some(time)),
    };
    tx.execute(
        SUBMIT,
        &[&stream, &bar, &time, &COMMAND_FORMAT, &column(&commands, |c| c.0), &column(&commands, |c| c.1.encode())],
    )
    .await?;
    match bar {
        Some(from_bar) => {
            reflect(
                tx,
                &commands
                    .into_iter()
                    .map(|(chunk, command)| ChunkCommand { chunk, from_bar, command })
                    .collect::<Vec<_>>(),
            )
            .await
        }
        None => Ok(()),
    }
}

/// Stamps the commands whose time has just been reached by a new bar. Each gets a new id, so that it
/// follows every command that came before its bar, whether or not that has been dispatched.
pub(crate) async fn stamp_due(tx: &mut Session) -> Result<()> {
    const STAMP: &str = "
        WITH stamped AS (
            DELETE FROM qd_commands c
            USING (SELECT id, (SELECT number FROM qd_bars WHERE stream_id = w.stream_id AND time >= w.from_time ORDER BY time LIMIT 1)
                   FROM qd_commands w WHERE batch IS NULL AND from_bar IS NULL) due (id, number)
            WHERE c.id = due.id AND due.number IS NOT NULL RETURNING c.*, due.number)
        INSERT INTO qd_commands (chunk_id, stream_id, from_bar, from_time, format, command)
        SELECT chunk_id, stream_id, number, from_time, format, command FROM stamped ORDER BY id RETURNING id";
    let ids: Vec<u64> = tx.query(STAMP, &[]).await?;
    let due = read(tx, &ids).await?;
    reflect(tx, &due.into_iter().map(|(_, command)| command).collect::<Vec<_>>()).await
}

/// In the order in which they apply.
pub(crate) async fn read(tx: &mut Session, ids: &[u64]) -> Result<Vec<(StreamId, ChunkCommand)>> {
    const READ: &str = "SELECT stream_id, chunk_id, from_bar, format, command FROM qd_commands WHERE id = ANY($1) ORDER BY from_bar, id";
    if ids.is_empty() {
        return Ok(Vec::new());
    }
    let rows: Vec<(StreamId, ChunkId, BarNumber, u16, Vec<u8>)> = tx.query(READ, &[&ids]).await?;
    rows.into_iter()
        .map(|(stream, chunk, from_bar, format, bytes)| {
            Ok((stream, ChunkCommand { chunk, from_bar, command: Command::decode_format(format.into(), &bytes)? }))
        })
        .collect()
}

#[derive(Clone, Default)]
struct Change {
    mode: Option<&'static str>,
    revived_bar: Option<BarNumber>,
    script: Option<(ScriptHash, String)>,
}

/// Keeps `qd_strategies` in step with the commands, so that a read sees them before they are evaluated.
async fn reflect(tx: &mut Session, commands: &[ChunkCommand]) -> Result<()> {
    const REFLECT: &str = "
        WITH changed AS (
        UPDATE qd_strategies s SET mode = coalesce(c.mode, s.mode), revived_bar = coalesce(c.revived_bar, s.revived_bar),
                                   script = coalesce(c.script, s.script), params = coalesce(c.params::json, s.params)
        FROM unnest($1, $2, $3, $4, $5) c (account_id, mode, revived_bar, script, params)
        WHERE s.account_id = c.account_id AND s.mode <> 'stopped'
        RETURNING s.sweep_id, c.revived_bar)
        UPDATE qd_sweeps SET pardoned_at = now() WHERE id IN (SELECT sweep_id FROM changed WHERE revived_bar IS NOT NULL)";
    let mut changes = std::collections::BTreeMap::<AccountId, Change>::new();
    for ChunkCommand { from_bar, command, .. } in commands {
        let revived_bar = Some(*from_bar);
        let mut all = |accounts: &[AccountId], mode, revived_bar| {
            changes.extend(
                accounts.iter().map(|account| (*account, Change { mode: Some(mode), revived_bar, script: None })),
            );
        };
        match command {
            Command::Start(_) => {}
            Command::Pause(accounts) => all(accounts, "paused", None),
            Command::Resume(accounts) => all(accounts, "running", revived_bar),
            Command::Rejoin(account, _) => all(&[*account], "running", revived_bar),
            Command::Stop { accounts, .. } => all(accounts, "stopped", None),
            Command::Update { script, members } => {
                changes.extend(members.iter().map(|member| {
                    (
                        member.account,
                        Change { mode: None, revived_bar, script: Some((*script, params_json(&member.params))) },
                    )
                }));
            }
        }
    }
    if changes.is_empty() {
        return Ok(());
    }
    tx.execute(
        REFLECT,
        &[
            &column(changes.keys(), |account| *account),
            &column(changes.values(), |change| change.mode),
            &column(changes.values(), |change| change.revived_bar),
            &column(changes.values(), |change| change.script.as_ref().map(|script| script.0)),
            &column(changes.values(), |change| change.script.as_ref().map(|script| script.1.as_str())),
        ],
    )
    .await
    .map(drop)
}
