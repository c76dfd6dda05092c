//! Made-up prices, the same for the same seed.

use picket_trading::{Bar, Price, Quantity, Time, Timeframe};
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};

/// 2000-01-01.
const FIRST_BAR: Time = Time::from_seconds(946_684_800);
const UNITS_IN_CENT: i128 = 10i128.pow(Price::DECIMALS - 2);

/// Endless bars that wander around 100, with small gaps.
pub fn random_walk(seed: u64, timeframe: Timeframe) -> impl Iterator<Item = Bar> {
    let mut random = StdRng::seed_from_u64(seed);
    let mut close: i64 = 10_000;
    std::iter::successors(Some(FIRST_BAR), move |time| Some(*time + timeframe)).map(move |time| {
        let open = close + random.random_range(-20..=20);
        close = open + random.random_range(-200..=200) + (10_000 - open) / 50;
        let (high, low) = (open.max(close) + random.random_range(0..80), open.min(close) - random.random_range(0..80));
        let [open, high, low, close] =
            [open, high, low, close].map(|cents| Price::nearest(i128::from(cents) * UNITS_IN_CENT));
        Bar::new(time, [open, high, low, close], Quantity::whole(1_000))
    })
}
