//! How much work something makes for the gateway, the ledger and the database.

use std::iter::Sum;
use std::ops::{Add, AddAssign};
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::Action;

/// One unit is an account that passes a bar and has nothing to write. It bounds messages and
/// transactions, and no result depends on it.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Load(pub u64);

const ROW: u64 = 64;
const BYTES_IN_UNIT: u64 = 64;
/// A row takes about 20 µs.
const UNIT_NANOS: u64 = 300;

impl Load {
    /// Changes of orders, entries in the ledger, or lines of a log.
    pub const fn rows(count: usize) -> Self {
        Self(count as u64 * ROW)
    }

    pub const fn bytes(count: usize) -> Self {
        Self(count as u64 / BYTES_IN_UNIT)
    }

    /// The prices of so many symbols, in one moment.
    pub const fn quotes(count: usize) -> Self {
        Self(count as u64)
    }

    /// Without the orders that it makes or ends.
    pub fn intent(action: &Action) -> Self {
        Self(ROW / 4) + Self::quotes(action.weights().len())
    }

    /// Roughly how long it keeps the later stages busy.
    pub const fn time(self) -> Duration {
        Duration::from_nanos(self.0.saturating_mul(UNIT_NANOS))
    }

    pub const fn saturating_sub(self, other: Self) -> Self {
        Self(self.0.saturating_sub(other.0))
    }
}

impl Add for Load {
    type Output = Self;
    fn add(self, other: Self) -> Self {
        Self(self.0 + other.0)
    }
}

impl AddAssign for Load {
    fn add_assign(&mut self, other: Self) {
        self.0 += other.0;
    }
}

impl Sum for Load {
    fn sum<I: Iterator<Item = Self>>(loads: I) -> Self {
        loads.fold(Self::default(), Add::add)
    }
}
