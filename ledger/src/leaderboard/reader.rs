//! Reading the leaderboard: from Redis while a writer vouches for it, and otherwise from PostgreSQL.

use std::sync::{Arc, LazyLock};
use std::time::Duration;

use picket_api::{Ranking, Standings};
use picket_platform::Result;
use picket_platform::db::Db;
use picket_trading::AccountId;
use redis::{Script, ToRedisArgs};
use tokio::sync::{Semaphore, SemaphorePermit};

use super::link::Link;
use super::watermark::Watermark;
use super::{Place, member, sql};

const TIMEOUT: Duration = Duration::from_millis(500);
/// Ranking in SQL reads every position, and anyone may ask. Orders must still get a connection.
const SQL_READS_AT_ONCE: usize = 2;
/// Past any real board, and exact as a number in Lua.
const LAST_OFFSET: u64 = 1 << 40;

static READ: LazyLock<Script> = LazyLock::new(|| Script::new(include_str!("read.lua")));
static PROGRESS: LazyLock<Script> = LazyLock::new(|| {
    Script::new(
        "return {redis.call('GET', KEYS[1] .. 'current'), redis.call('HGET', KEYS[1] .. 'leaders', 'progress')}",
    )
});

#[derive(Clone)]
pub struct Reader {
    db: Db,
    link: Arc<Link>,
    sql_reads: Arc<Semaphore>,
}

impl Reader {
    /// Checks the address. Connections are made when they are first needed.
    pub fn connect(db: &Db, redis_url: &str) -> Result<Self> {
        let link = Arc::new(Link::new(db, redis_url, TIMEOUT)?);
        Ok(Self { db: db.clone(), link, sql_reads: Arc::new(Semaphore::new(SQL_READS_AT_ONCE)) })
    }

    /// Without a board, all accounts.
    pub async fn page(&self, board: Option<&str>, offset: u64, limit: u32) -> Result<Standings> {
        let offset = offset.min(LAST_OFFSET);
        let (total, mut places) = match self.in_redis(board, ("page", offset, offset + u64::from(limit))).await? {
            Some(found) => found,
            None => {
                let _turn = self.fall_back().await;
                sql::page(&self.db, board, offset, limit).await?
            }
        };
        // A range in Redis includes its end.
        places.truncate(limit as usize);
        Ok(Standings { total, entries: sql::describe(&self.db, &places).await? })
    }

    /// `None` if the account is not on that board.
    pub async fn rank(&self, board: Option<&str>, account: AccountId) -> Result<Option<Ranking>> {
        let place = match self.in_redis(board, ("account", account.0, member::ending(account))).await? {
            Some((_, mut places)) => places.pop(),
            None => {
                let _turn = self.fall_back().await;
                sql::place(&self.db, board, account).await?
            }
        };
        Ok(sql::describe(&self.db, place.as_slice()).await?.pop())
    }

    /// The accounts whose names hold `text`, best first, each with its rank on the whole board.
    pub async fn search(&self, board: Option<&str>, text: &str, offset: u64, limit: u32) -> Result<Standings> {
        let matches = sql::search(&self.db, board, text, offset, limit).await?;
        let mut entries = Vec::new();
        for found in &matches {
            entries.extend(self.rank(board, found.account).await?);
        }
        Ok(Standings { total: matches.first().map_or(0, |first| first.total), entries })
    }

    /// Whether a read would show all that has been booked, at the latest prices. It does whenever
    /// PostgreSQL answers it.
    pub async fn is_current(&self) -> Result<bool> {
        let stored = Watermark::read(&self.db).await?;
        Ok(self.progress().await?.into_iter().flatten().all(|shown| shown.covers(stored)))
    }

    /// How far the first [`LEADERS`](super::LEADERS) places have come, if Redis has them.
    pub async fn leaders_watermark(&self) -> Result<Option<Watermark>> {
        let [copy, leaders] = self.progress().await?;
        Ok(leaders.or(copy))
    }

    /// Of the live copy, and of the leaders.
    async fn progress(&self) -> Result<[Option<Watermark>; 2]> {
        let script = PROGRESS.key(self.link.prefix().await?);
        let (copy, leaders): (Option<String>, Option<String>) = self.link.call(&script).await.unwrap_or_default();
        Ok([copy, leaders].map(|shown| Watermark::parse(&shown?)))
    }

    async fn in_redis(&self, board: Option<&str>, wanted: impl ToRedisArgs) -> Result<Option<(u64, Vec<Place>)>> {
        if board == Some("") {
            return Ok(Some((0, Vec::new())));
        }
        let mut script = READ.key(self.link.prefix().await?);
        script.arg(board.unwrap_or_default()).arg(wanted);
        let answer = self.link.call(&script).await.inspect_err(|error| tracing::debug!(%error, "Redis did not answer"));
        let Ok(Some((total, offset, members))): Result<Option<(u64, u64, Vec<String>)>, _> = answer else {
            return Ok(None);
        };
        let place = |(member, rank): (&String, u64)| {
            member::decode(member).map(|(account, net_pnl)| Place { rank, account, net_pnl })
        };
        let places = members.iter().zip(offset + 1..).map(place).collect::<Option<_>>();
        Ok(places.map(|places| (total, places)).inspect(|_| count("redis")))
    }

    async fn fall_back(&self) -> SemaphorePermit<'_> {
        count("postgres");
        self.sql_reads.acquire().await.expect("it is never closed")
    }
}

fn count(source: &'static str) {
    metrics::counter!("picket_leaderboard_reads_total", "source" => source).increment(1);
}
