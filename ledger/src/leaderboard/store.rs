//! The writer's calls to Redis, which `write.lua` answers.

use std::sync::LazyLock;
use std::time::Duration;

use redis::{Script, ScriptInvocation};

use super::copy::{Contents, Copy, Standing};
use super::election::Election;
use super::leaders::Leaders;
use super::link::Link;
use super::member;
use super::scores::Scores;
use super::watermark::Watermark;

/// Readers turn to PostgreSQL once the writer has been silent for this long.
const LIFETIME: Duration = Duration::from_secs(5);
/// Redis serves no reader during one call, which takes a few milliseconds at these sizes.
pub(super) const ACCOUNTS_AT_ONCE: usize = 400;
const BOARDS_AT_ONCE: usize = 64;

static WRITE: LazyLock<Script> = LazyLock::new(|| Script::new(include_str!("write.lua")));

#[derive(Debug, thiserror::Error)]
pub(super) enum Error {
    #[error(transparent)]
    Platform(#[from] picket_platform::Error),
    #[error("Redis: {0}")]
    Redis(#[from] redis::RedisError),
    #[error("Redis has lost a part of the leaderboard, which will be rebuilt")]
    Broken,
    #[error("a later writer has taken over the leaderboard")]
    Superseded,
}

pub(super) struct Store<'a> {
    link: &'a Link,
    election: &'a Election,
    pub term: u64,
    /// Counts writes. With the term it makes each one's stamp.
    serial: u64,
}

impl<'a> Store<'a> {
    pub fn new(link: &'a Link, election: &'a Election, term: u64) -> Self {
        Self { link, election, term, serial: 0 }
    }

    /// Empties the next copy.
    pub async fn begin(&mut self) -> Result<(), Error> {
        self.serial += 1;
        self.call(self.script("begin").await?.arg(self.stamp())).await
    }

    pub async fn write(&mut self, copy: Copy, standings: &[Standing]) -> Result<(), Error> {
        let mut script = self.script("write").await?;
        script.arg(copy.prefix()).arg(self.stamp());
        self.serial += 1;
        script.arg(self.stamp());
        for Standing { account, board, net_pnl, archived } in standings {
            let member = if *archived { String::new() } else { member::encode(*account, *net_pnl) };
            script.arg(account.0).arg(board.as_deref().unwrap_or_default()).arg(member::score(*net_pnl)).arg(member);
        }
        self.call(&script).await?;
        metrics::counter!("picket_leaderboard_scores_written_total").increment(standings.len() as u64);
        Ok(())
    }

    /// Checks a copy, makes it the live one, and vouches for it for another `LIFETIME`. One that `is_newest` ends the leaders.
    pub async fn publish(&self, copy: Copy, contents: Contents, is_newest: bool) -> Result<(), Error> {
        let mut script = self.script("publish").await?;
        script.arg(copy.prefix()).arg(self.stamp()).arg(contents.ranked).arg(contents.watermark.to_string());
        self.call(script.arg(is_newest)).await
    }

    pub async fn write_leaders(&self, scores: &Scores) -> Result<(), Error> {
        let mut boards = Leaders::of(scores).into_iter().peekable();
        while boards.peek().is_some() {
            let mut script = self.script("lead").await?;
            for (board, leaders) in boards.by_ref().take(BOARDS_AT_ONCE) {
                script.arg(board).arg(leaders.size).arg(leaders.members());
            }
            self.call(&script).await?;
        }
        self.vouch_for_leaders(scores.watermark()).await
    }

    /// For another `LIFETIME`.
    pub async fn vouch_for_leaders(&self, watermark: Watermark) -> Result<(), Error> {
        self.call(self.script("vouch").await?.arg(watermark.to_string())).await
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
