//! Scripts and bars for the sandbox, from PostgreSQL.

use std::ops::Range;

use picket_platform::db::Db;
use picket_platform::market;
use picket_strategy::{Library, LibraryError};
use picket_trading::{BarNumber, ScriptHash, StreamBar, StreamId};
use tokio::runtime::Handle;

/// Made on the runtime, and used from a blocking thread.
#[derive(Clone)]
pub struct StoredLibrary {
    db: Db,
    runtime: Handle,
}

impl StoredLibrary {
    pub fn new(db: &Db) -> Self {
        Self { db: db.clone(), runtime: Handle::current() }
    }
}

impl Library for StoredLibrary {
    fn script(&mut self, hash: ScriptHash) -> Result<String, LibraryError> {
        Ok(self.runtime.block_on(self.db.one("SELECT source FROM qd_scripts WHERE hash = $1", &[&hash]))?)
    }

    fn bars(&mut self, wanted: &[(StreamId, Range<BarNumber>)]) -> Result<Vec<Vec<StreamBar>>, LibraryError> {
        Ok(self.runtime.block_on(async { market::bars(&mut self.db.session().await?, wanted).await })?)
    }
}
