//! Closed bars.

use std::cmp::Ordering;

use serde::{Deserialize, Serialize};

use crate::{Price, Quantity, Time};

/// A bar's place in its stream, from 0.
pub type BarNumber = u64;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Bar {
    /// When the bar opened.
    pub time: Time,
    pub open: Price,
    pub high: Price,
    pub low: Price,
    pub close: Price,
    pub volume: Quantity,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub enum BarError {
    #[error("high {high} is below low {low}")]
    Inverted { high: Price, low: Price },
    #[error("{field} {price} lies outside low {low} and high {high}")]
    OutsideRange { field: &'static str, price: Price, low: Price, high: Price },
    #[error("volume {0} is negative")]
    NegativeVolume(Quantity),
}

impl Bar {
    /// Refuses a bar that no market could have made.
    pub fn check(&self) -> Result<(), BarError> {
        let Self { low, high, .. } = *self;
        if high < low {
            return Err(BarError::Inverted { high, low });
        }
        for (field, price) in [("open", self.open), ("close", self.close)] {
            if price < low || price > high {
                return Err(BarError::OutsideRange { field, price, low, high });
            }
        }
        if self.volume.is_negative() { Err(BarError::NegativeVolume(self.volume)) } else { Ok(()) }
    }
}

/// A bar in a stream. On-balance volume depends on every earlier bar, so it is kept here.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct StreamBar {
    pub bar: Bar,
    pub obv: Quantity,
}

impl StreamBar {
    pub fn after(previous: Option<&Self>, bar: Bar) -> Self {
        let obv = previous.map_or(bar.volume, |previous| match bar.close.cmp(&previous.bar.close) {
            Ordering::Greater => previous.obv.saturating_add(bar.volume),
            Ordering::Less => previous.obv.saturating_add(-bar.volume),
            Ordering::Equal => previous.obv,
        });
        Self { bar, obv }
    }
}
