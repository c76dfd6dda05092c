//! Closed bars.

use std::cmp::Ordering;
use std::fmt;
use std::ops::{Add, Range, Sub};

use serde::{Deserialize, Serialize};

use crate::{Price, Quantity, Split, Time};

/// A bar's place in its stream, from 0. A count of bars is a plain number: it can be added to one
/// of these, and is the difference of two.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct BarNumber(pub u64);

impl BarNumber {
    pub const FIRST: Self = Self(0);

    /// The bar so many before this one, if the stream reaches back that far.
    #[inline]
    pub fn back(self, bars: u64) -> Option<Self> {
        self.0.checked_sub(bars).map(Self)
    }

    /// The bar before this one. The first has none, and stands for itself.
    pub fn previous_or_first(self) -> Self {
        Self(self.0.saturating_sub(1))
    }

    /// How many bars its stream has, once this one has closed.
    #[inline]
    pub fn stream_length(self) -> u64 {
        self.0 + 1
    }

    pub fn each(bars: &Range<Self>) -> impl Iterator<Item = Self> + use<> {
        (bars.start.0..bars.end.0).map(Self)
    }
}

impl Add<u64> for BarNumber {
    type Output = Self;
    #[inline]
    fn add(self, bars: u64) -> Self {
        Self(self.0 + bars)
    }
}

impl Sub<u64> for BarNumber {
    type Output = Self;
    #[inline]
    fn sub(self, bars: u64) -> Self {
        Self(self.0 - bars)
    }
}

impl Sub for BarNumber {
    type Output = u64;
    #[inline]
    fn sub(self, earlier: Self) -> u64 {
        self.0 - earlier.0
    }
}

impl fmt::Display for BarNumber {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Bar {
    /// When the bar opened.
    pub time: Time,
    pub open: Price,
    pub high: Price,
    pub low: Price,
    pub close: Price,
    pub volume: Quantity,
    /// It applies before the open, so this bar's prices are those of the new shares.
    pub split: Option<Split>,
    /// Paid before the open on each share held, after the split.
    pub dividend: Option<Price>,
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
    /// With no split and no dividend.
    pub fn new(time: Time, [open, high, low, close]: [Price; 4], volume: Quantity) -> Self {
        Self { time, open, high, low, close, volume, split: None, dividend: None }
    }

    pub fn changes_holdings(&self) -> bool {
        self.split.is_some() || self.dividend.is_some()
    }

    /// As it is seen after a later split.
    pub fn rescaled(&self, split: Split) -> Self {
        let [open, high, low, close] = [self.open, self.high, self.low, self.close].map(|price| split.price(price));
        let dividend = self.dividend.map(|dividend| split.price(dividend));
        Self { open, high, low, close, volume: split.quantity(self.volume), dividend, ..*self }
    }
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

/// A bar in a stream, with what depends on every earlier bar.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct StreamBar {
    pub bar: Bar,
    /// On-balance volume.
    pub obv: Quantity,
    /// The latest bar up to this one that has a split. Without one it is the first, whose split would rescale nothing.
    pub last_split: BarNumber,
    /// This bar or an earlier one came with other columns.
    pub has_columns: bool,
}

impl StreamBar {
    /// `number` is the bar's own.
    #[inline]
    pub fn after(previous: Option<&Self>, number: BarNumber, bar: Bar, has_columns: bool) -> Self {
        let mut next = Self { bar, obv: bar.volume, last_split: BarNumber::FIRST, has_columns };
        if let Some(previous) = previous {
            let (mut close, mut obv) = (previous.bar.close, previous.obv);
            (next.last_split, next.has_columns) = (previous.last_split, has_columns || previous.has_columns);
            if let Some(split) = bar.split {
                (close, obv, next.last_split) = (split.price(close), split.quantity(obv), number);
            }
            next.obv = match bar.close.cmp(&close) {
                Ordering::Greater => obv.saturating_add(bar.volume),
                Ordering::Less => obv.saturating_add(-bar.volume),
                Ordering::Equal => obv,
            };
        }
        next
    }

    /// As it is seen after a later split.
    pub fn rescaled(&self, split: Split) -> Self {
        Self { bar: self.bar.rescaled(split), obv: split.quantity(self.obv), ..*self }
    }
}
