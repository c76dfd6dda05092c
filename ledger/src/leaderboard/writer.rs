//! Keeping Redis in step with the ledger. It runs beside booking and never holds it up.
//!
//! The scores in memory follow the ledger closely. Copying many of them takes long, so it is done a slice
//! at a time, and until the copy has caught up the leaders stand in front of it.

use std::sync::Arc;
use std::time::Duration;

use picket_platform::Role;
use picket_platform::db::Db;
use picket_platform::lull::Lull;
use tokio::sync::Notify;
use tokio::time::Instant;

use super::copy::{Contents, Copy, Copying};
use super::election::Election;
use super::link::Link;
use super::scores::Scores;
use super::store::{ACCOUNTS_AT_ONCE, Error, Store};
use super::watermark::Watermark;

/// How soon a change is noticed that this process has not booked itself: just after another, and after a lull.
const POLLS: [Duration; 2] = [Duration::from_millis(100), Duration::from_millis(500)];
/// How often Redis is checked while nothing changes.
const CHECK_INTERVAL: Duration = Duration::from_secs(1);
const TIMEOUT: Duration = Duration::from_secs(5);
/// Accounts copied between two looks at the ledger.
const SLICE: usize = 5 * ACCOUNTS_AT_ONCE;
/// The writer rests about six times as long as its work takes.
const REST_PER_WRITE: Duration = Duration::from_micros(80);
const REST_AFTER_SCORING: u32 = 6;
/// Past this it rests only as long as the scoring took, so that the leaders stay fresh.
const LONG_REST: Duration = Duration::from_millis(600);

/// Something in Redis, and when the writer last vouched for it.
#[derive(Clone, Copy)]
struct Shown<T> {
    what: T,
    at: Instant,
}

impl<T> Shown<T> {
    fn now(what: T) -> Option<Self> {
        Some(Self { what, at: Instant::now() })
    }

    fn is_due(&self) -> bool {
        self.at.elapsed() >= CHECK_INTERVAL
    }
}

/// One term's.
struct Writer<'a> {
    db: &'a Db,
    store: Store<'a>,
    scores: Option<Scores>,
    scoring_resumes: Instant,
    copying_resumes: Instant,
    copying: Option<Copying>,
    /// Without it, and with no copy under way, Redis must be rebuilt.
    live: Option<Shown<Contents>>,
    leaders: Option<Shown<Watermark>>,
}

/// Stands for election, and writes while elected, until shutdown. `booked` tells it of new trades.
pub(crate) fn start(
    role: &Role,
    redis_url: &str,
    booked: Arc<Notify>,
) -> picket_platform::Result<impl AsyncFnOnce() + Send + use<>> {
    let (role, link) = (role.clone(), Link::new(&role.db, redis_url, TIMEOUT)?);
    Ok(async move || {
        let election = Election::new(&role.db, role.settings.lease);
        metrics::counter!("picket_leaderboard_rebuilds_total").increment(0);
        let (mut writer, mut lull) = (None::<Writer<'_>>, Lull::new(POLLS));
        tokio::join!(
            role.repeat("election", role.settings.lease / 2, async || election.stand().await),
            role.repeat("leaderboard", Duration::ZERO, async || -> Result<(), Error> {
                let term = election.term();
                if term != writer.as_ref().map(|writer| writer.store.term) {
                    writer = term.map(|term| Writer::new(&role.db, Store::new(&link, &election, term)));
                }
                let Some(writer) = &mut writer else {
                    tokio::time::sleep(lull.pause(false)).await;
                    return Ok(());
                };
                let poll = lull.pause(writer.turn().await?);
                writer.pause(poll, &booked).await;
                Ok(())
            }),
        );
        election.resign().await;
    })
}

impl<'a> Writer<'a> {
    fn new(db: &'a Db, store: Store<'a>) -> Self {
        let (now, (scores, copying, live, leaders)) = (Instant::now(), Default::default());
        Self { db, store, scores, scoring_resumes: now, copying_resumes: now, copying, live, leaders }
    }

    /// Returns whether the ledger had moved.
    async fn turn(&mut self) -> Result<bool, Error> {
        if self.live.is_none() && self.copying.is_none() {
            // First, so that PostgreSQL is spared while Redis is away.
            self.store.begin().await?;
        }
        let started = Instant::now();
        let scored = self.scores.as_ref().map(Scores::watermark);
        let has_moved = self.scoring_resumes <= started && Some(Watermark::read(self.db).await?) != scored;
        if has_moved {
            self.scores = Some(self.scores.take().unwrap_or_default().catch_up(self.db).await?);
        }
        self.lead().await?;
        if has_moved {
            let took = started.elapsed();
            self.scoring_resumes = Instant::now() + (took * REST_AFTER_SCORING).min(LONG_REST.max(took));
        }
        self.copy().await?;
        Ok(has_moved)
    }

    async fn pause(&self, poll: Duration, booked: &Notify) {
        if self.copying.is_some() {
            return;
        }
        let poll = Instant::now() + poll;
        let news = async {
            tokio::time::sleep_until(self.scoring_resumes).await;
            _ = tokio::time::timeout_at(poll, booked.notified()).await;
        };
        let check = Instant::now() + CHECK_INTERVAL;
        _ = tokio::time::timeout_at(if self.is_behind() { check.min(self.copying_resumes) } else { check }, news).await;
    }

    /// Whether the live copy lacks something that the scores have.
    fn is_behind(&self) -> bool {
        self.scores
            .as_ref()
            .is_some_and(|scores| self.live.is_none_or(|live| live.what.watermark != scores.watermark()))
    }

    /// Shows the leaders, unless the copy is level with the scores or will be in this turn.
    async fn lead(&mut self) -> Result<(), Error> {
        let Some(scores) = self.scores.as_ref().filter(|_| self.is_behind()) else { return Ok(()) };
        let owed = if self.live.is_some() { scores.changes() } else { scores.ranked };
        if self.copying.is_none() && self.copying_resumes <= Instant::now() && owed <= SLICE {
            return Ok(());
        }
        let watermark = scores.watermark();
        let vouched = match self.leaders.filter(|leaders| leaders.what == watermark) {
            Some(leaders) if !leaders.is_due() => return Ok(()),
            Some(_) => self.store.vouch_for_leaders(watermark).await.is_ok(),
            None => false,
        };
        if !vouched {
            self.store.write_leaders(scores).await?;
        }
        self.leaders = Shown::now(watermark);
        Ok(())
    }

    /// Writes the next slice, or else checks the live copy. A failure leaves no copy to go on from.
    async fn copy(&mut self) -> Result<(), Error> {
        let is_due = self.is_behind() && self.copying_resumes <= Instant::now();
        let Some(scores) = &mut self.scores else { return Ok(()) };
        let (live, copying) = (self.live.take(), self.copying.take());
        let mut copying = match (copying, live) {
            (Some(copying), _) => copying,
            (None, Some(live)) if !is_due && live.is_due() => return self.publish(Copy::Live, live.what).await,
            (None, _) if !is_due => {
                self.live = live;
                return Ok(());
            }
            // Adding a member is cheaper than moving it.
            (None, Some(_)) if scores.changes() <= ACCOUNTS_AT_ONCE.max(scores.ranked / 2) => {
                Copying::start(Copy::Live, scores)
            }
            (None, _) => {
                self.store.begin().await?;
                metrics::counter!("picket_leaderboard_rebuilds_total").increment(1);
                Copying::start(Copy::Next, scores)
            }
        };
        for standings in copying.take(SLICE).chunks(ACCOUNTS_AT_ONCE) {
            self.store.write(copying.copy, standings).await?;
            self.copying_resumes = self.copying_resumes.max(Instant::now()) + REST_PER_WRITE * standings.len() as u32;
        }
        if copying.is_written() {
            return self.publish(copying.copy, copying.contents).await;
        }
        (self.live, self.copying) = (live, Some(copying));
        Ok(())
    }

    async fn publish(&mut self, copy: Copy, contents: Contents) -> Result<(), Error> {
        let is_newest = self.scores.as_ref().map(Scores::watermark) == Some(contents.watermark);
        self.leaders.take_if(|_| is_newest);
        self.store.publish(copy, contents, is_newest).await?;
        self.live = Shown::now(contents);
        Ok(())
    }
}
