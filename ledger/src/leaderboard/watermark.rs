//! How much of what decides the ranking has happened.

use std::fmt;

use picket_platform::db::Db;
use picket_platform::{Result, row};

row! {
    #[derive(Debug, Clone, Copy, PartialEq, Eq)]
    pub struct Watermark {
        /// Of the feed. It rises with prices and accounts.
        pub revision: u64,
        /// Messages of trades that the ledger has booked.
        pub booked: u64,
    }
}

impl Watermark {
    pub async fn read(db: &Db) -> Result<Self> {
        const READ: &str = "SELECT (SELECT revision FROM qd_feed), sum(applied)::bigint AS booked FROM qd_hop_cursors WHERE hop = 'trades'";
        db.routine().one(READ, &[]).await
    }

    pub(super) fn parse(text: &str) -> Option<Self> {
        let (revision, booked) = text.split_once(' ')?;
        Some(Self { revision: revision.parse().ok()?, booked: booked.parse().ok()? })
    }

    pub fn covers(self, other: Self) -> bool {
        self.revision >= other.revision && self.booked >= other.booked
    }
}

impl fmt::Display for Watermark {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.revision, self.booked)
    }
}
