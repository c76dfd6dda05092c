//! Lets refinery run inside one of Picket's transactions. Its own driver would open and commit its
//! own, outside the lock, and with named statements.

use refinery_core::error::Kind;
use refinery_core::traits::r#async::{AsyncQuery, AsyncTransaction};
use refinery_core::{AsyncMigrate, Migration, Runner};
use time::OffsetDateTime;
use tokio_postgres::error::SqlState;

use crate::db::{Row, Session, column};
use crate::{Error, Result};

/// Applies what is missing. It refuses a database on which one of `migrations` was applied with another text.
pub(super) async fn run(tx: &mut Session, migrations: &[Migration]) -> Result<()> {
    add_checksums(tx, migrations).await?;
    let outcome = Runner::new(migrations).set_migration_table_name("qd_migrations").run_async(tx).await;
    outcome.map(drop).map_err(|error| match error.kind() {
        Kind::Connection(_, cause) if cause.downcast_ref().is_some_and(lost_a_lock) => Error::MigrationBlocked,
        Kind::Connection(_, cause) => Error::Migration(cause.to_string()),
        Kind::DivergentVersion(applied, _) => Error::Migration(format!(
            "the database has schema version {} from a build in which that migration was another",
            applied.version()
        )),
        _ => Error::Migration(error.to_string()),
    })
}

fn lost_a_lock(error: &Error) -> bool {
    let states = [SqlState::LOCK_NOT_AVAILABLE, SqlState::T_R_DEADLOCK_DETECTED];
    matches!(error, Error::Database(error) if error.code().is_some_and(|state| states.contains(state)))
}

/// Format 1 recorded only the versions. The table is altered once, since that holds up its readers.
async fn add_checksums(tx: &mut Session, migrations: &[Migration]) -> Result<()> {
    const ADDED: &str =
        "SELECT EXISTS (SELECT FROM pg_attribute WHERE attrelid = 'qd_migrations'::regclass AND attname = 'checksum')";
    const FILL: &str = "
        UPDATE qd_migrations m SET name = k.name, checksum = k.checksum
        FROM unnest($1, $2, $3) k (version, name, checksum) WHERE m.version = k.version";
    if !tx.one::<bool>(ADDED, &[]).await? {
        tx.script("ALTER TABLE qd_migrations ADD name text, ADD applied_on text, ADD checksum text").await?;
        let checksums = column(migrations, |migration| migration.checksum().to_string());
        tx.execute(FILL, &[&column(migrations, Migration::version), &column(migrations, Migration::name), &checksums])
            .await?;
    }
    Ok(())
}

impl AsyncMigrate for Session {}

impl AsyncTransaction for Session {
    type Error = Error;

    async fn execute<'a, T: Iterator<Item = &'a str> + Send + 'a>(&'a mut self, scripts: T) -> Result<usize> {
        let mut count = 0;
        for script in scripts {
            self.script(script).await?;
            count += 1;
        }
        Ok(count)
    }
}

impl AsyncQuery<Vec<Migration>> for Session {
    async fn query<'a>(&'a mut self, sql: &'a str) -> Result<Vec<Migration>> {
        let applied = |row: &Row| {
            // A checksum that cannot be read matches no migration, and nothing uses the time.
            let checksum = row.get::<String>("checksum")?.parse().unwrap_or_default();
            Ok(Migration::applied(row.get("version")?, row.get("name")?, OffsetDateTime::UNIX_EPOCH, checksum))
        };
        self.query_with(sql, &[], applied).await
    }
}
