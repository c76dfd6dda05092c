//! Sends bars to a running Picket: from a file, or live from an exchange.

mod binance;
mod live;
mod replay;
mod upload;

pub use self::live::{LiveFeed, News};
pub use self::replay::{Replay, new_bar, stream_for};
pub use self::upload::patiently;
