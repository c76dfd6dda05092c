//! Scripts and bars for the sandbox, from PostgreSQL.

use picket_platform::db::Db;
use picket_platform::market;
use picket_strategy::{Library, LibraryError, Ranges};
use picket_trading::{Columns, Listing, Moment, ScriptHash, StreamBar, StreamId};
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

    fn bars(&mut self, wanted: &Ranges) -> Result<Vec<Vec<StreamBar>>, LibraryError> {
        Ok(self.runtime.block_on(async { market::bars(&mut self.db.session().await?, wanted).await })?)
    }

    fn columns(&mut self, wanted: &Ranges) -> Result<Vec<Vec<Columns>>, LibraryError> {
        Ok(self.runtime.block_on(async { market::columns(&mut self.db.session().await?, wanted).await })?)
    }

    fn moments(&mut self, wanted: &Ranges) -> Result<Vec<Vec<Moment>>, LibraryError> {
        Ok(self.runtime.block_on(async { market::moments(&mut self.db.session().await?, wanted).await })?)
    }

    fn listings(&mut self, streams: &[StreamId]) -> Result<Vec<Vec<Listing>>, LibraryError> {
        Ok(self.runtime.block_on(async { market::listings(&mut self.db.session().await?, streams).await })?)
    }
}
