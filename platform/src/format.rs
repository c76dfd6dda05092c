//! Which format is written. It is the installation's, and rises once every process and every fleet reads a
//! newer one. So builds of different formats run side by side, and the older can take over again.

use std::sync::atomic::{AtomicU16, Ordering};
use std::time::Duration;

use picket_api::Formats;
use picket_trading::Format;

use crate::db::Db;
use crate::{Error, Result};

/// Between two calls of [`Reader::report`].
pub(crate) const REPORT_INTERVAL: Duration = Duration::from_secs(5);
/// A process that has been silent for this long no longer holds the format back.
const SILENCE: Duration = Duration::from_secs(60);

/// It never falls, so a value that is out of date is still safe.
static WRITTEN: AtomicU16 = AtomicU16::new(Format::OLDEST_WRITTEN.0);

pub fn written() -> Format {
    Format(WRITTEN.load(Ordering::Relaxed))
}

/// Call it before accepting input that only a `needed` format can hold.
pub async fn require(db: &Db, needed: Format, feature: &'static str) -> Result<()> {
    let Formats { written, held_back_by } = read(db).await?;
    WRITTEN.fetch_max(written.min(Format::NEWEST.0), Ordering::Relaxed);
    if Format(written) >= needed { Ok(()) } else { Err(Error::FormatHeldBack { feature, needed, by: held_back_by }) }
}

pub async fn read(db: &Db) -> Result<Formats> {
    const OLDER: &str = "
        SELECT DISTINCT reader FROM qd_readers WHERE format < (SELECT max(format) FROM qd_readers) ORDER BY 1";
    Ok(Formats {
        written: db.one("SELECT format FROM qd_installation", &[]).await?,
        held_back_by: db.query(OLDER, &[]).await?,
    })
}

/// This process, as one of those that must be able to read what is written.
pub(crate) struct Reader {
    id: String,
    role: &'static str,
}

impl Reader {
    pub fn new(role: &'static str) -> Self {
        Self { id: format!("{:016x}", rand::random::<u64>()), role }
    }

    /// Says that it is still there, and learns what to write.
    pub async fn report(&self, db: &Db) -> Result<()> {
        const REPORT: &str = "
            WITH own AS (INSERT INTO qd_processes VALUES ($1, $2, $3, clock_timestamp() + $4 * interval '1 second')
                         ON CONFLICT (id) DO UPDATE SET expires_at = excluded.expires_at)
            SELECT format FROM qd_installation";
        const RAISE: &str = "
            UPDATE qd_installation SET format = n.format FROM (SELECT min(format) AS format FROM qd_readers) n
            WHERE n.format > qd_installation.format RETURNING n.format";
        let mut found =
            Format(db.one(REPORT, &[&self.id, &self.role, &Format::NEWEST.0, &SILENCE.as_secs_f64()]).await?);
        if found < Format::NEWEST
            && let Some(raised) = db.optional(RAISE, &[]).await?
        {
            tracing::info!(format = raised, "every process reads a newer format, which is written from now on");
            found = Format(raised);
        }
        if found > Format::NEWEST {
            return Err(Error::FormatNewer(found));
        }
        WRITTEN.fetch_max(found.0, Ordering::Relaxed);
        Ok(())
    }

    /// Also forgets processes that died without doing so.
    pub async fn leave(&self, db: &Db) -> Result<()> {
        db.execute("DELETE FROM qd_processes WHERE id = $1 OR expires_at < now()", &[&self.id]).await.map(drop)
    }
}
