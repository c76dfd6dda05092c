//! The dispatcher stores bars and commands in one order, and cuts each shard's next batch from them.
//!
//! The API stores input through this crate too, then wakes the dispatcher's process.

mod archive;
pub mod bars;
mod commands;
mod cutter;
pub mod erasure;
mod feed;
mod gauges;
mod intake;
mod refusal;
pub mod restart;
pub mod roster;
pub mod steering;
pub mod universes;

use std::time::Duration;

use picket_platform::kafka::{Subscription, Topic};
use picket_platform::{Result, Role};

use self::cutter::Cut;
use self::intake::Intake;
pub use self::refusal::{Refusal, check_name};

/// How soon new input is noticed when Kafka does not bring the wake-up.
const IDLE_TICK: Duration = Duration::from_secs(1);
/// The wait for room in a shard's window: at first, and once the fleet has long had none.
const BLOCKED_TICKS: [Duration; 2] = [Duration::from_millis(5), Duration::from_millis(250)];
const GAUGE_INTERVAL: Duration = Duration::from_secs(5);
/// How soon after its grace a moment closes.
const GRACE_INTERVAL: Duration = Duration::from_secs(1);

pub async fn run(role: Role) -> Result<()> {
    let joined = role.require("not in the Kafka consumer group");
    let subscription =
        Subscription::start(&role.kafka, "picket.dispatcher", &[Topic::Bars, Topic::Wake], role.presence(), joined)?;
    let mut intake = Intake::new(subscription, bars::Limits::from_env()?);
    // The feed's revision when all input had last been dispatched.
    let mut dispatched = None;
    let mut tick = Duration::ZERO;

    let dispatch = role.repeat("dispatch", Duration::ZERO, async || -> Result<()> {
        let woken = intake.take(&role, tick).await?;
        if let Some(revision) = dispatched.filter(|_| !woken)
            && cutter::is_idle(&role.db, revision).await?
        {
            return Ok(());
        }
        if dispatched.take().is_some() {
            tick = Duration::ZERO;
        }
        tick = match cutter::cut(&role).await? {
            Cut::All { revision } => {
                dispatched = Some(revision);
                IDLE_TICK
            }
            Cut::Some => Duration::ZERO,
            Cut::Blocked => (tick * 2).clamp(BLOCKED_TICKS[0], BLOCKED_TICKS[1]),
        };
        Ok(())
    });
    let mut is_first = true;
    let watch = role.repeat("watch", GAUGE_INTERVAL, async || {
        if is_first {
            archive::dismiss_earlier(&role.db).await?;
            is_first = false;
        }
        archive::tidy(&role.db).await?;
        steering::pause_disputed(&role.db).await?;
        gauges::refresh(&role.db).await
    });
    let grace = role.repeat("grace", GRACE_INTERVAL, async || -> Result<()> {
        if universes::close_overdue(&role.db).await? {
            role.kafka.wake_dispatcher();
        }
        Ok(())
    });
    tokio::join!(dispatch, watch, grace);
    tokio::join!(intake.close(), role.kafka.flush());
    Ok(())
}
