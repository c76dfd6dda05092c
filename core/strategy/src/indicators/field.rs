//! The number that an indicator takes from each bar.

use picket_trading::{Bar, Price, Quantity};

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Field {
    Open,
    High,
    Low,
    Close,
    Volume,
    Hl2,
    Hlc3,
    Ohlc4,
}

impl Field {
    pub const NAMES: [(&str, Self); 8] = [
        ("close", Self::Close),
        ("open", Self::Open),
        ("high", Self::High),
        ("low", Self::Low),
        ("volume", Self::Volume),
        ("hl2", Self::Hl2),
        ("hlc3", Self::Hlc3),
        ("ohlc4", Self::Ohlc4),
    ];

    pub fn named(name: &str) -> Option<Self> {
        Self::NAMES.iter().find(|(known, _)| *known == name).map(|(_, field)| *field)
    }

    #[inline]
    pub fn of(self, bar: &Bar) -> f64 {
        match self {
            Self::Open => bar.open.to_f64(),
            Self::High => bar.high.to_f64(),
            Self::Low => bar.low.to_f64(),
            Self::Close => bar.close.to_f64(),
            _ => {
                let scale = PriceScale::over(self, [bar]);
                scale.mean(scale.count(bar), 1)
            }
        }
    }

    fn parts(self) -> i128 {
        match self {
            Self::Hl2 => 2,
            Self::Hlc3 => 3,
            Self::Ohlc4 => 4,
            _ => 1,
        }
    }
}

/// A field as whole numbers, for exact sums. Prices count in steps, which keeps the numbers
/// small and fast, unless one of them has more decimals.
#[derive(Clone, Copy)]
pub struct PriceScale {
    pub field: Field,
    fine: bool,
}

impl PriceScale {
    pub fn over<'a>(field: Field, bars: impl IntoIterator<Item = &'a Bar>) -> Self {
        Self { field, fine: field != Field::Volume && bars.into_iter().any(|bar| bar.low.steps().is_none()) }
    }

    #[inline]
    pub fn price(self, price: Price) -> i128 {
        if self.fine { price.units() } else { price.steps().unwrap_or_default() }
    }

    /// The exact sum of the field's parts.
    #[inline(always)]
    pub fn count(self, bar: &Bar) -> i128 {
        // The usual case, with nothing left to decide in a loop.
        if let Self { field: Field::Close, fine: false } = self { self.price(bar.close) } else { self.count_any(bar) }
    }

    #[inline(never)]
    fn count_any(self, bar: &Bar) -> i128 {
        let price = |price| self.price(price);
        match self.field {
            Field::Open => price(bar.open),
            Field::High => price(bar.high),
            Field::Low => price(bar.low),
            Field::Close => price(bar.close),
            Field::Volume => bar.volume.units(),
            Field::Hl2 => price(bar.high) + price(bar.low),
            Field::Hlc3 => price(bar.high) + price(bar.low) + price(bar.close),
            Field::Ohlc4 => price(bar.open) + price(bar.high) + price(bar.low) + price(bar.close),
        }
    }

    /// A difference of counts, in steps whatever the scale.
    #[inline]
    pub fn steps(self, count: i128) -> f64 {
        if self.fine { float(count) / Price::UNITS_IN_STEP as f64 } else { float(count) }
    }

    fn steps_in_one(self) -> f64 {
        if self.field == Field::Volume { 1e8 } else { 1e10 }
    }

    /// The mean of `values` values whose counts add up to `total`. Means that are exactly equal
    /// give the same float, whatever their number and scale, so a tie stays a tie.
    #[inline]
    pub fn mean(self, total: i128, values: usize) -> f64 {
        let mut values = values as i128 * self.field.parts();
        if self.fine {
            if Price::at_most(total / values).steps().is_none() {
                return (float(total / values) + float(total % values) / float(values)) / 1e18;
            }
            values *= Price::UNITS_IN_STEP;
        }
        let (whole, rest) = match (i64::try_from(total), i64::try_from(values)) {
            (Ok(total), Ok(values)) => ((total / values).into(), (total % values).into()),
            _ => (total / values, total % values),
        };
        let whole =
            if self.field == Field::Volume { Quantity::from_units(whole).to_f64() } else { Price::float(whole) };
        whole + float(rest) / float(values) / self.steps_in_one()
    }

    /// Turns a difference in steps into the field's own measure.
    pub fn measure(self, steps: f64) -> f64 {
        steps / (self.steps_in_one() * float(self.field.parts()))
    }
}

/// The same as `units as f64`, which is many times slower.
#[inline]
pub fn float(units: i128) -> f64 {
    #[inline(never)]
    fn wide(units: i128) -> f64 {
        units as f64
    }
    i64::try_from(units).map_or_else(|_| wide(units), |narrow| narrow as f64)
}
