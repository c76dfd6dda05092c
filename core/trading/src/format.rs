//! The numbering of stored formats.

use std::fmt;

use serde::{Deserialize, Serialize};

/// An encoding that changes takes the next of these as its version, so each number stands for a version of every one.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Format(pub u16);

impl Format {
    /// This build reads all formats up to it.
    pub const NEWEST: Self = Self(2);
    /// It can write any from this one on, for the older builds that run beside it.
    pub const OLDEST_WRITTEN: Self = Self(2);

    /// The version to store beside an encoding whose own newest is `newest`.
    pub fn version(self, newest: u16) -> u16 {
        self.0.min(newest)
    }
}

impl fmt::Display for Format {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}
