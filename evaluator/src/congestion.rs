//! Keeps the gateway's and the ledger's queues short. Work then waits in the workers, where cheap work can overtake it.

use std::time::Duration;

use picket_platform::Result;
use picket_platform::db::Db;
use picket_platform::hop::outbox;
use picket_trading::Load;

const MOST_QUEUED: Load = Load::rows(30_000);
/// What a worker may send between two looks at the queues.
const UNSEEN: Load = Load::rows(1_000);
/// The queues are emptied several times in this, unless a receiver is stuck or away.
const QUEUE_AGE: Duration = Duration::from_secs(5);
/// Between two looks at full queues, which hold work for several times as long.
pub(crate) const REST: Duration = Duration::from_millis(60);

#[derive(Default)]
pub(crate) struct Congestion {
    sent: Load,
}

impl Congestion {
    pub fn note(&mut self, sent: Load) {
        self.sent += sent;
    }

    pub async fn has_room(&mut self, db: &Db) -> Result<bool> {
        if self.sent >= UNSEEN && outbox::queued_load(db, QUEUE_AGE).await? < MOST_QUEUED {
            self.sent = Load::default();
        }
        Ok(self.sent < UNSEEN)
    }
}
