//! Keeping Redis in step with the ledger. It runs beside booking and never holds it up.

use std::sync::LazyLock;
use std::time::Duration;

use picket_platform::Role;
use picket_platform::db::Db;
use picket_platform::lull::Lull;
use picket_trading::AccountId;
use redis::{Script, ScriptInvocation};
use tokio::time::Instant;

use super::election::Election;
use super::link::Link;
use super::member;
use super::scores::{Score, Scores};
use super::watermark::Watermark;

/// How soon a change is noticed: just after another, and after a lull.
const POLLS: [Duration; 2] = [Duration::from_millis(100), Duration::from_millis(500)];
/// How often Redis is checked while nothing changes.
const CHECK_INTERVAL: Duration = Duration::from_secs(1);
/// Readers turn to PostgreSQL once the writer has been silent for this long.
const LIFETIME: Duration = Duration::from_secs(5);
const TIMEOUT: Duration = Duration::from_secs(5);
/// Redis serves no reader during one call, which takes a few milliseconds at this size.
const ACCOUNTS_AT_ONCE: usize = 400;
/// The writer rests about six times as long as the work takes it, Redis and PostgreSQL together.
const REST_PER_WRITE: Duration = Duration::from_micros(80);
const REST_PER_READ: Duration = Duration::from_micros(10);

static WRITE: LazyLock<Script> = LazyLock::new(|| Script::new(include_str!("write.lua")));

#[derive(Debug, thiserror::Error)]
enum Error {
    #[error(transparent)]
    Platform(#[from] picket_platform::Error),
    #[error("Redis: {0}")]
    Redis(#[from] redis::RedisError),
    #[error("Redis has lost a part of the leaderboard, which will be rebuilt")]
    Broken,
    #[error("a later writer has taken over the leaderboard")]
    Superseded,
}

const LIVE: &str = "live:";
const NEXT: &str = "next:";

struct Writer<'a> {
    db: Db,
    link: &'a Link,
    election: &'a Election,
    term: u64,
    /// Counts writes. With the term it makes each one's stamp.
    serial: u64,
    scores: Option<Scores>,
    /// When the live copy was last seen to equal `scores`. Without it, Redis must be rebuilt.
    confirmed: Option<Instant>,
    rests_until: Instant,
}

/// Stands for election, and writes while elected, until shutdown.
pub(crate) fn start(role: &Role, redis_url: &str) -> picket_platform::Result<impl AsyncFnOnce() + Send + use<>> {
    let (role, link) = (role.clone(), Link::new(&role.db, redis_url, TIMEOUT)?);
    Ok(async move || {
        let election = Election::new(&role.db, role.settings.lease);
        let (db, rests_until) = (role.db.clone(), Instant::now());
        let mut writer = Writer {
            db,
            link: &link,
            election: &election,
            term: 0,
            serial: 0,
            scores: None,
            confirmed: None,
            rests_until,
        };
        metrics::counter!("picket_leaderboard_rebuilds_total").increment(0);
        let mut lull = Lull::new(POLLS);
        tokio::join!(
            role.repeat("election", role.settings.lease / 2, async || election.stand().await),
            role.repeat("leaderboard", Duration::ZERO, async || -> Result<(), Error> {
                let serial = writer.serial;
                writer.turn().await?;
                tokio::time::sleep(lull.pause(writer.serial != serial)).await;
                Ok(())
            }),
        );
        election.resign().await;
    })
}

impl Writer<'_> {
    async fn turn(&mut self) -> Result<(), Error> {
        let term = self.election.term();
        if term != Some(self.term) {
            (self.term, self.scores, self.confirmed) = (term.unwrap_or(0), None, None);
        }
        if term.is_none() {
            return Ok(());
        }
        let rested = self.rests_until <= Instant::now();
        let (Some(confirmed), Some(shown)) = (self.confirmed, self.scores.as_ref().map(Scores::watermark)) else {
            return if rested { self.refresh().await } else { Ok(()) };
        };
        if rested && Watermark::read(&self.db).await? != shown {
            self.refresh().await
        } else if confirmed.elapsed() >= CHECK_INTERVAL {
            self.publish(LIVE).await
        } else {
            Ok(())
        }
    }

    async fn refresh(&mut self) -> Result<(), Error> {
        let in_step = self.confirmed.take().is_some();
        if !in_step {
            // First, so that PostgreSQL is spared while Redis is away.
            self.begin().await?;
        }
        let scores = self.scores.take().unwrap_or_default().catch_up(&self.db).await?;
        self.rest(REST_PER_READ, scores.effort);
        // Adding a member is cheaper than moving it.
        let mostly_changed = scores.changed.len() > ACCOUNTS_AT_ONCE.max(scores.ranked / 2);
        let written = match (in_step, mostly_changed) {
            (true, false) => {
                self.write(LIVE, scores.changed.iter().map(|id| (*id, &scores.accounts[id])).collect()).await
            }
            _ => self.rebuild(&scores, in_step).await,
        };
        self.scores = Some(scores);
        self.publish(written?).await
    }

    async fn rebuild(&mut self, scores: &Scores, must_begin: bool) -> Result<&'static str, Error> {
        if must_begin {
            self.begin().await?;
        }
        metrics::counter!("picket_leaderboard_rebuilds_total").increment(1);
        self.write(
            NEXT,
            scores.accounts.iter().filter(|(_, score)| !score.archived).map(|(id, score)| (*id, score)).collect(),
        )
        .await
    }

    /// Empties the next copy.
    async fn begin(&mut self) -> Result<(), Error> {
        self.serial += 1;
        self.call(self.script("begin").await?.arg(self.stamp())).await
    }

    async fn write(
        &mut self,
        copy: &'static str,
        mut accounts: Vec<(AccountId, &Score)>,
    ) -> Result<&'static str, Error> {
        // Neighbours in the sorted set share the path to them.
        accounts.sort_unstable_by_key(|(id, score)| (score.net_pnl, !id.0));
        for accounts in accounts.chunks(ACCOUNTS_AT_ONCE) {
            let mut script = self.script("write").await?;
            script.arg(copy).arg(self.stamp());
            self.serial += 1;
            script.arg(self.stamp());
            for &(id, Score { board, archived, net_pnl, .. }) in accounts {
                let member = if *archived { String::new() } else { member::encode(id, *net_pnl) };
                script.arg(id.0).arg(board.as_deref().unwrap_or_default()).arg(member::score(*net_pnl)).arg(member);
            }
            self.call(&script).await?;
            self.rest(REST_PER_WRITE, accounts.len());
            metrics::counter!("picket_leaderboard_scores_written_total").increment(accounts.len() as u64);
        }
        Ok(copy)
    }

    /// Checks a copy, makes it the live one, and vouches for it for another `LIFETIME`.
    async fn publish(&mut self, copy: &str) -> Result<(), Error> {
        self.confirmed = None;
        let Some(scores) = &self.scores else { return Ok(()) };
        let mut script = self.script("publish").await?;
        self.call(script.arg(copy).arg(self.stamp()).arg(scores.ranked).arg(scores.watermark().to_string())).await?;
        self.confirmed = Some(Instant::now());
        Ok(())
    }

    fn rest(&mut self, each: Duration, count: usize) {
        self.rests_until = self.rests_until.max(Instant::now()) + each * count as u32;
    }

    fn stamp(&self) -> String {
        format!("{}-{}", self.term, self.serial)
    }

    async fn script(&self, operation: &str) -> Result<ScriptInvocation<'static>, Error> {
        let mut script = WRITE.key(self.link.prefix().await?);
        script.arg(self.term).arg(operation).arg(LIFETIME.as_millis() as u64);
        Ok(script)
    }

    async fn call(&self, script: &ScriptInvocation<'_>) -> Result<(), Error> {
        match u64::try_from(self.link.call::<i64>(script).await?) {
            Ok(0) => Ok(()),
            Ok(later_term) => {
                self.election.superseded_by(later_term);
                Err(Error::Superseded)
            }
            Err(_) => Err(Error::Broken),
        }
    }
}
