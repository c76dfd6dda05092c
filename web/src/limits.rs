//! Every bound on a request. `docs/api.md` states them.

use std::num::NonZeroU32;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::Semaphore;

pub const BODY_BYTES: usize = 16 << 10;
/// Holds a full request of bars, or a sweep of a million values.
pub const OPERATOR_BODY_BYTES: usize = 16 << 20;
pub const BODY_TIME: Duration = Duration::from_secs(60);
pub const BARS_PER_REQUEST: usize = 10_000;
/// The parameters of all of a sweep's strategies together, as JSON.
pub const SWEEP_PARAM_BYTES: usize = 256 << 20;
pub const IDEMPOTENCY_KEY_BYTES: usize = 255;

pub const DEFAULT_PAGE_ROWS: u32 = 100;
/// Smaller, because anyone may ask.
pub const LEADERBOARD_ROWS: u32 = 1_000;
pub const LEADERBOARD_OFFSET: u32 = 1_000_000_000;

/// Requests a second, and also the size of a burst.
pub const ACCOUNT_RATE: NonZeroU32 = NonZeroU32::new(2_000).unwrap();
/// The same for each address that has no valid token.
pub const ANONYMOUS_RATE: NonZeroU32 = NonZeroU32::new(20_000).unwrap();

pub const STREAMS_PER_ACCOUNT: usize = 16;
pub const STREAMS: usize = 4_096;

/// Work that is heavy enough to wait its turn.
pub struct Slots {
    /// Each runs a sandbox, and may hold a large sweep in memory.
    pub scripts: Arc<Semaphore>,
    /// Each reads all of an account's bars. They must leave connections free for orders.
    pub curves: Semaphore,
    /// Anyone may ask for these, so they get few connections.
    pub public_pages: Semaphore,
}

impl Default for Slots {
    fn default() -> Self {
        Self { scripts: Arc::new(Semaphore::new(2)), curves: Semaphore::new(3), public_pages: Semaphore::new(2) }
    }
}
