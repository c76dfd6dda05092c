//! How old the leaderboard's first places get: the time since the first change in PostgreSQL that Redis does not show.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use anyhow::Result;
use picket_ledger::leaderboard::{Reader, Watermark};
use picket_platform::Settings;
use picket_platform::db::Db;
use picket_stack::Stack;

/// A change counts from the look before the one that finds it, so an age is too high by up to twice this.
const LOOK_PAUSE: Duration = Duration::from_millis(100);

pub struct Ages {
    db: Db,
    board: Reader,
    looked: Instant,
    /// Each with the last time at which the ledger had not come that far.
    unshown: VecDeque<(Watermark, Instant)>,
    greatest: Duration,
}

impl Ages {
    /// Also returns the greatest age during `work`, and until its last change shows.
    pub async fn during<T>(stack: &Stack, work: impl Future<Output = Result<T>>) -> Result<(T, Duration)> {
        let db = Db::connect(&Settings::new(stack.database_url().into()), "bench")?;
        let board = Reader::connect(&db, &stack.env()["REDIS_URL"])?;
        let mut ages = Self { db, board, looked: Instant::now(), unshown: VecDeque::new(), greatest: Duration::ZERO };
        let outcome = tokio::select! {
            outcome = work => outcome?,
            Err(error) = ages.watch(false) => return Err(error),
        };
        ages.watch(true).await?;
        Ok((outcome, ages.greatest))
    }

    async fn watch(&mut self, until_shown: bool) -> Result<()> {
        loop {
            let (now, stored) = (Instant::now(), Watermark::read(&self.db).await?);
            self.unshown.push_back((stored, std::mem::replace(&mut self.looked, now)));
            let shown = self.board.leaders_watermark().await?;
            self.greatest = self.greatest.max(self.unshown[0].1.elapsed());
            self.unshown.retain(|(stored, _)| !shown.is_some_and(|shown| shown.covers(*stored)));
            if until_shown && self.unshown.is_empty() {
                return Ok(());
            }
            tokio::time::sleep(LOOK_PAUSE).await;
        }
    }
}
