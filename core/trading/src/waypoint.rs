//! How far a chunk has got in its stream.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use crate::{AccountId, BarNumber};

/// A chunk's strategies meet each bar in the order of their accounts. Here `account` is next to meet
/// `bar`. A command for a bar comes before the first of them, at [`Waypoint::before`].
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Waypoint {
    pub bar: BarNumber,
    pub account: AccountId,
}

impl AccountId {
    pub const ALL: Range<Self> = Self(0)..Self(u64::MAX);
}

impl Waypoint {
    pub const fn before(bar: BarNumber) -> Self {
        Self { bar, account: AccountId::ALL.start }
    }

    /// The first bar that `account` has not had.
    pub fn bar_of(self, account: AccountId) -> BarNumber {
        self.bar + u64::from(account < self.account)
    }
}
