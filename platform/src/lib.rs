//! What every service stands on: PostgreSQL, Kafka, leases, the hop, metrics and shutdown.

pub mod arrears;
pub mod backoff;
pub mod crash;
pub mod db;
pub mod dead_letter;
mod error;
pub mod format;
pub mod hop;
pub mod kafka;
pub mod lease;
pub mod lull;
pub mod market;
mod ops;
pub mod orders;
pub mod probe;
pub mod progress;
mod role;
pub mod schema;
mod settings;
pub mod worker;

use picket_trading::Time;

pub use self::error::{Error, Result};
pub use self::ops::Condition;
pub use self::role::{Role, init_logging};
pub use self::settings::{Settings, setting};

/// This machine's clock. Whatever must agree between machines reads PostgreSQL's instead.
pub fn now() -> Time {
    jiff::Timestamp::now().into()
}

/// Seconds since `time`, for latency metrics.
pub fn seconds_since(time: Time) -> f64 {
    (now().micros() - time.micros()).max(0) as f64 / 1e6
}
