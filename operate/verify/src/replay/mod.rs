//! Runs every strategy again from its commands and the stored bars, and compares its orders and
//! fills with the stored ones.

mod comparison;
mod rerun;

use std::path::PathBuf;

use picket_api::Check;
use picket_platform::db::{Db, Session, column};
use picket_platform::hop::{Hop, Horizon};
use picket_platform::market;
use picket_runner::{Error, Runner};
use picket_strategy::{Allowance, Reporting, RunOptions, Strikes};
use picket_trading::{ChunkId, Load};

use self::comparison::Comparison;
use self::rerun::Rerun;
use crate::faults::Faults;
use crate::history;
use crate::records::InFlight;

/// These bound the memory: so many chunks are rerun together, and their orders are compared and
/// dropped after so many script calls, or so many changes.
const CHUNKS_AT_ONCE: u64 = 128;
const EVALUATIONS_AT_ONCE: u64 = 500_000;
const ALLOWANCE: Allowance = Allowance { load: Load::rows(100_000), ..Allowance::UNLIMITED };

const OPTIONS: RunOptions =
    RunOptions { reporting: Reporting::Both, trace: false, judge: false, interpret: false, allowance: Some(ALLOWANCE) };

/// Also returns the number of script calls.
pub(crate) async fn run(
    db: &Db,
    snapshot: &mut Session,
    program: PathBuf,
    in_flight: &InFlight,
) -> Result<(Check, u64), Error> {
    let horizon = Horizon::read(snapshot, Hop::Intents).await?;
    let last_chunk: u64 = snapshot.one("SELECT last_chunk FROM qd_roster", &[]).await?;
    let runner = Runner::new(db, program);
    let (mut faults, mut evaluations, mut compared, mut rejoined, mut based) = (Faults::default(), 0, 0, 0, 0);

    for first in (0..=last_chunk).step_by(CHUNKS_AT_ONCE as usize) {
        let mut reruns = rerun::read(snapshot, ChunkId(first)..ChunkId(first + CHUNKS_AT_ONCE), &horizon).await?;
        let accounts = reruns.iter().flat_map(|rerun| &rerun.comparable);
        let pruned = history::pruned(snapshot, &column(accounts.clone(), |(account, _)| *account)).await?;
        let mut comparison = Comparison::new(accounts, in_flight, pruned);
        compared += reruns.iter().map(|rerun| rerun.comparable.len()).sum::<usize>();
        rejoined += reruns.iter().map(|rerun| rerun.members - rerun.comparable.len()).sum::<usize>();
        based += reruns.iter().filter(|rerun| rerun.state.is_some()).map(|rerun| rerun.comparable.len()).sum::<usize>();
        while !reruns.is_empty() {
            // In step with each other, they share bars and indicators.
            reruns.sort_by_key(Rerun::next_bar);
            let bars = EVALUATIONS_AT_ONCE / reruns.iter().map(|rerun| rerun.members as u64).sum::<u64>().max(1);
            let jobs: Vec<_> = reruns.iter_mut().map(|rerun| rerun.next_job(bars)).collect();
            let (results, _) = runner.run(jobs, OPTIONS, Strikes::default()).await?;
            for (rerun, (_, mut outcome)) in reruns.iter_mut().zip(results) {
                rerun.go_on(&mut outcome);
                evaluations += outcome.evaluations;
                comparison.take(outcome.reports);
            }
            comparison.compare_ended(snapshot).await?;
            reruns.retain(|rerun| !rerun.is_done());
        }
        comparison.finish(snapshot, &mut faults).await?;
    }

    if market::rewrites(snapshot).await? != market::rewrites(&mut db.session().await?).await? && !faults.is_empty() {
        faults.note("the replay", Err("bars were mended or strategies deleted while it ran; run it again".into()));
    }

    let mut holds = format!("{compared} strategies made the same orders and fills again in {evaluations} evaluations");
    if based > 0 {
        holds += &format!("; {based} were rerun from their base, the state at the upgrade that changed the rules");
    }
    if rejoined > 0 {
        holds += &format!("; left out are {rejoined} that were restarted from the gateway's book");
    }
    Ok((faults.check("replay", holds), evaluations))
}
