//! The ledger's lag and the zero-sum check, as metrics. Every ledger reports the same values.

use std::time::{Duration, Instant};

use metrics::gauge;
use picket_platform::Result;
use picket_platform::db::Db;

use crate::reads;

pub(crate) const INTERVAL: Duration = Duration::from_secs(5);
/// The check reads every position, so it then rests this many times as long as it took.
const REST_WHILE_BOOKING: u32 = 50;
/// While nothing is booked, only a change from outside could upset the books.
const REST_WHILE_IDLE: u32 = 2_000;
const LONGEST_REST: Duration = Duration::from_secs(600);

pub(crate) struct Gauges {
    db: Db,
    last: Option<Audit>,
}

struct Audit {
    ended: Instant,
    took: Duration,
    applied: u64,
}

impl Gauges {
    pub fn new(db: &Db) -> Self {
        Self { db: db.clone(), last: None }
    }

    pub async fn refresh(&mut self) -> Result<()> {
        let lag = reads::lag(&self.db).await?;
        gauge!("picket_ledger_lag_messages").set(lag.messages as f64);
        gauge!("picket_ledger_lag_seconds").set(lag.seconds);

        let is_due = |last: &Audit| {
            let rest = if last.applied == lag.applied { REST_WHILE_IDLE } else { REST_WHILE_BOOKING };
            last.ended.elapsed() >= (last.took * rest).min(LONGEST_REST)
        };
        if self.last.as_ref().is_none_or(is_due) {
            let started = Instant::now();
            let totals = reads::post_trade(&self.db).await?;
            gauge!("picket_books_balanced").set(u8::from(totals.balanced));
            if !totals.balanced {
                tracing::error!(totals.pnl_before_charges, "the market does not sum to zero; run `picket verify`");
            }
            self.last = Some(Audit { ended: Instant::now(), took: started.elapsed(), applied: lag.applied });
        }
        Ok(())
    }
}
