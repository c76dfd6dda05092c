//! `qd_commands`: each command is stamped with the bar from which it applies. The caller holds the feed's lock.

use std::collections::{BTreeMap, BTreeSet};

use picket_api::StrategyStatus;
use picket_platform::db::{Session, column};
use picket_platform::{Result, format, row};
use picket_proto::{Body, COMMAND_FORMAT, ChunkCommand, DecodeError};
use picket_trading::{AccountId, BarNumber, ChunkId, Command, ScriptHash, Start, StreamId, Time, params_json};

#[derive(Clone, Copy)]
pub(crate) enum Due {
    Bar(BarNumber),
    /// The first bar that opens at or after this time. None has yet.
    Time(Time),
}

/// Commands as they are stored. Making them needs no lock.
pub(crate) struct Sealed {
    format: u16,
    chunks: Vec<ChunkId>,
    commands: Vec<Vec<u8>>,
}

impl Sealed {
    pub fn of(commands: &[(ChunkId, Command)]) -> Self {
        let format = format::written();
        Self {
            format: format.version(COMMAND_FORMAT),
            chunks: column(commands, |(chunk, _)| *chunk),
            commands: column(commands, |(_, command)| command.encode_as(format)),
        }
    }

    /// Leaves `qd_strategies` as it is, which is right for a `Start`.
    pub fn store(self, tx: &mut Session, stream: StreamId, from: Due) {
        const STORE: &str = "
            INSERT INTO qd_commands (stream_id, from_bar, from_time, format, chunk_id, command)
            SELECT $1, $2, $3, $4, unnest($5), unnest($6)";
        let (bar, time) = match from {
            Due::Bar(bar) => (Some(bar), None),
            Due::Time(time) => (None, Some(time)),
        };
        tx.queue(STORE, &[&stream, &bar, &time, &self.format, &self.chunks, &self.commands]);
    }
}

pub(crate) async fn submit(
    tx: &mut Session,
    stream: StreamId,
    from: Due,
    commands: Vec<(ChunkId, Command)>,
) -> Result<()> {
    Sealed::of(&commands).store(tx, stream, from);
    let Due::Bar(from_bar) = from else { return Ok(()) };
    let stamped = commands.into_iter().map(|(chunk, command)| ChunkCommand { chunk, from_bar, command });
    reflect(tx, &Vec::from_iter(stamped)).await
}

/// Stamps the commands whose time has just been reached by a new bar. Each gets a new id, so that it
/// follows every command that came before its bar, whether or not that has been dispatched.
pub(crate) async fn stamp_due(tx: &mut Session) -> Result<()> {
    const STAMP: &str = "
        WITH timed AS MATERIALIZED (
            SELECT *, (SELECT number FROM qd_stream_times WHERE stream_id = w.stream_id AND time >= w.from_time ORDER BY time LIMIT 1)
            FROM qd_commands w WHERE batch IS NULL AND from_bar IS NULL
        ), gone AS (DELETE FROM qd_commands WHERE id = ANY(ARRAY(SELECT id FROM timed WHERE number IS NOT NULL)))
        INSERT INTO qd_commands (chunk_id, stream_id, from_bar, from_time, format, command)
        SELECT chunk_id, stream_id, number, from_time, format, command FROM timed WHERE number IS NOT NULL ORDER BY id RETURNING id";
    let ids: Vec<u64> = tx.query(STAMP, &[]).await?;
    let due = read(tx, &ids).await?;
    // One that cannot be read stops its shard when it is cut, and must not stop the bars here.
    reflect(tx, &due.into_iter().filter_map(|due| due.command.ok()).collect::<Vec<_>>()).await
}

pub(crate) struct Submitted {
    pub stream: StreamId,
    pub chunk: ChunkId,
    pub command: Result<ChunkCommand, DecodeError>,
}

/// In the order in which they apply.
pub(crate) async fn read(tx: &mut Session, ids: &[u64]) -> Result<Vec<Submitted>> {
    const READ: &str = "
        SELECT stream_id AS stream, chunk_id AS chunk, from_bar, format, command AS bytes FROM qd_commands
        WHERE id = ANY($1) ORDER BY from_bar, id";
    if ids.is_empty() {
        return Ok(Vec::new());
    }
    row! { struct Stored { stream: StreamId, chunk: ChunkId, from_bar: BarNumber, format: u16, bytes: Vec<u8> } }
    let decode = |Stored { stream, chunk, from_bar, format, bytes }| {
        let command = Command::decode_format(format.into(), &bytes);
        Submitted { stream, chunk, command: command.map(|command| ChunkCommand { chunk, from_bar, command }) }
    };
    Ok(tx.query(READ, &[&ids]).await?.into_iter().map(decode).collect())
}

row! { struct Encoded { id: u64, format: u16, command: Vec<u8> } }

/// Changes the stored commands of these chunks.
pub(crate) async fn amend(tx: &mut Session, chunks: &[ChunkId], mut change: impl FnMut(&mut Command)) -> Result<()> {
    const AMEND: &str = "UPDATE qd_commands c SET format = $1, command = n.command FROM unnest($2, $3) n (id, command) WHERE c.id = n.id";
    let (written, mut ids, mut amended) = (format::written(), Vec::new(), Vec::new());
    for Encoded { id, format, command } in
        tx.query("SELECT * FROM qd_commands WHERE chunk_id = ANY($1)", &[&chunks]).await?
    {
        let before = Command::decode_format(format.into(), &command)?;
        let mut after = before.clone();
        change(&mut after);
        if after != before {
            ids.push(id);
            amended.push(after.encode_as(written));
        }
    }
    tx.execute(AMEND, &[&written.version(COMMAND_FORMAT), &ids, &amended]).await.map(drop)
}

/// The scripts that the stored commands name, as far as those have been read.
#[derive(Default)]
pub(crate) struct NamedScripts {
    last_read: u64,
    scripts: BTreeSet<ScriptHash>,
    any_unreadable: bool,
}

impl NamedScripts {
    /// Needs no lock: ids are given under the feed's, so they are committed in order.
    pub async fn read_on(&mut self, session: &mut Session) -> Result<()> {
        const PAGE: &str = "SELECT * FROM qd_commands WHERE id > $1 ORDER BY id LIMIT 256";
        loop {
            let page: Vec<Encoded> = session.query(PAGE, &[&self.last_read]).await?;
            let Some(last) = page.last() else { return Ok(()) };
            self.last_read = last.id;
            for Encoded { format, command, .. } in page {
                match Command::decode_format(format.into(), &command) {
                    Ok(Command::Start(Start { script, .. }) | Command::Update { script, .. }) => {
                        self.scripts.insert(script);
                    }
                    Ok(_) => {}
                    Err(_) => self.any_unreadable = true,
                }
            }
        }
    }

    /// Unknown if a command could not be read, since that might name any.
    pub fn all(self) -> Option<Vec<ScriptHash>> {
        (!self.any_unreadable).then(|| Vec::from_iter(self.scripts))
    }
}

#[derive(Clone, Default)]
struct Amendment {
    mode: Option<StrategyStatus>,
    revived_bar: Option<BarNumber>,
    script: Option<ScriptHash>,
    params: Option<String>,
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
    let mut changes = BTreeMap::<AccountId, Amendment>::new();
    for ChunkCommand { from_bar, command, .. } in commands {
        let revived_bar = Some(*from_bar);
        let mut all = |accounts: &[AccountId], mode, revived_bar| {
            changes.extend(
                accounts
                    .iter()
                    .map(|account| (*account, Amendment { mode: Some(mode), revived_bar, ..Amendment::default() })),
            );
        };
        match command {
            Command::Start(_) | Command::Archive { .. } => {}
            Command::Pause(accounts) => all(accounts, StrategyStatus::Paused, None),
            Command::Resume(accounts) => all(accounts, StrategyStatus::Running, revived_bar),
            Command::Rejoin(account, _) => all(&[*account], StrategyStatus::Running, revived_bar),
            Command::Stop { accounts, .. } => all(accounts, StrategyStatus::Stopped, None),
            Command::Update { script, members } => {
                changes.extend(members.iter().map(|member| {
                    (
                        member.account,
                        Amendment {
                            mode: None,
                            revived_bar,
                            script: Some(*script),
                            params: Some(params_json(&member.params).to_string()),
                        },
                    )
                }));
            }
        }
    }
    if changes.is_empty() {
        return Ok(());
    }
    tx.plan_afresh();
    tx.execute(
        REFLECT,
        &[
            &column(changes.keys(), |account| *account),
            &column(changes.values(), |change| change.mode),
            &column(changes.values(), |change| change.revived_bar),
            &column(changes.values(), |change| change.script),
            &column(changes.values(), |change| change.params.as_deref()),
        ],
    )
    .await
    .map(drop)
}
