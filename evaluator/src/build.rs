//! `qd_worker_builds`: which binary each worker runs, and the newest format that it reads.

use std::fs::File;
use std::io::Read;

use picket_platform::db::{Db, Session};
use picket_platform::worker::Worker;
use picket_platform::{Error, Result, row};
use sha2::{Digest, Sha256};

/// The running image, even after an upgrade has replaced the file.
const RUNNING_BINARY: &str = "/proc/self/exe";
/// Linkers put the notes straight after the program headers.
const NOTES_END: u64 = 4_096;
/// The type and owner of a GNU build id note. The id follows.
const BUILD_ID_NOTE: &[u8] = b"\x03\0\0\0GNU\0";
const ID_BYTES: usize = 8;
/// Rows of departed workers kept per fleet.
const KEPT_WORKERS: i64 = 1_000;

row! {
    #[derive(Debug, Clone, PartialEq, Eq)]
    pub struct Build {
        pub id: String,
        pub format: u16,
    }
}

/// Identifies the running binary by the linker's hash of it. Only a binary without one is read whole.
pub fn this_build() -> Result<String> {
    let id = File::open(RUNNING_BINARY).and_then(identify);
    let id = id.map_err(|error| Error::Setting(format!("cannot read {RUNNING_BINARY}: {error}")))?;
    // The switch stands for a different program.
    #[cfg(debug_assertions)]
    if std::env::var_os("PICKET_WRONG_INDICATOR").is_some() {
        return Ok(id + "-wrong");
    }
    Ok(id)
}

fn identify(mut binary: impl Read) -> std::io::Result<String> {
    let mut bytes = Vec::new();
    binary.by_ref().take(NOTES_END).read_to_end(&mut bytes)?;
    if let Some(id) = bytes.windows(BUILD_ID_NOTE.len() + ID_BYTES).find_map(|note| note.strip_prefix(BUILD_ID_NOTE)) {
        return Ok(hex::encode(id));
    }
    binary.read_to_end(&mut bytes)?;
    Ok(hex::encode(&Sha256::digest(bytes)[..ID_BYTES]))
}

impl Build {
    /// Records that `worker` runs this build, and forgets the differences of builds that are gone.
    pub(crate) async fn register(&self, db: &Db, worker: &Worker) -> Result<()> {
        const REGISTER: &str = "
            INSERT INTO qd_worker_builds (worker, fleet, build, format)
            VALUES ($1, $2, $3, $4) ON CONFLICT DO NOTHING";
        const FORGET: &str = "
            WITH departed AS (DELETE FROM qd_worker_builds WHERE worker IN (
                SELECT worker FROM qd_worker_builds WHERE fleet = $1 AND worker NOT IN (SELECT id FROM qd_workers)
                ORDER BY started_at DESC OFFSET $2))
            DELETE FROM qd_shadow_differences WHERE fleet = $1
               AND build NOT IN (SELECT build FROM qd_worker_builds JOIN qd_workers ON id = worker UNION SELECT $3)";
        let fleet = worker.fleet.as_str();
        if db.execute(REGISTER, &[&worker.id, &fleet, &self.id, &self.format]).await? > 0 {
            db.execute(FORGET, &[&fleet, &KEPT_WORKERS, &self.id]).await?;
        }
        Ok(())
    }
}

/// The distinct builds of a fleet's live workers.
pub async fn live_builds(session: &mut Session, fleet: &str) -> Result<Vec<Build>> {
    const LIVE: &str = "
        SELECT DISTINCT build AS id, format FROM qd_worker_builds b JOIN qd_workers w ON w.id = b.worker
        WHERE b.fleet = $1 AND w.expires_at > clock_timestamp() ORDER BY build";
    session.query(LIVE, &[&fleet]).await
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_binary_is_known_by_its_note_or_else_by_all_of_its_bytes() {
        let noted = [b"\x7fELF\x04\0\0\0\x14\0\0\0", BUILD_ID_NOTE, &[0xab; 20]].concat();
        assert_eq!(identify(&noted[..]).unwrap(), "abababababababab");
        let plain = |last| identify(&[&[0; 10_000][..], &[last]].concat()[..]).unwrap();
        assert_ne!(plain(1), plain(2));
    }
}
