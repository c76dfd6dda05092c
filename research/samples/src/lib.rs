//! The sample data and the example scripts, built into the binary. `sample-data/README.md` gives the data's
//! source and licence.

mod walk;

pub use self::walk::random_walk;

pub struct Sample {
    pub symbol: &'static str,
    /// Daily bars, as gzipped CSV.
    pub file: &'static [u8],
}

pub const SP500: Sample = Sample { symbol: "SP500", file: include_bytes!("../../../sample-data/sp500.csv.gz") };
pub const NASDAQ: Sample = Sample { symbol: "NASDAQ", file: include_bytes!("../../../sample-data/nasdaq.csv.gz") };

pub const BOLLINGER_REVERSION: &str = include_str!("../../../examples/bollinger_reversion.star");
pub const DIP_BUYER: &str = include_str!("../../../examples/dip_buyer.star");
pub const DONCHIAN_BREAKOUT: &str = include_str!("../../../examples/donchian_breakout.star");
pub const MACD_TREND: &str = include_str!("../../../examples/macd_trend.star");
pub const MOMENTUM_ROTATION: &str = include_str!("../../../examples/momentum_rotation.star");
pub const RSI_REVERSION: &str = include_str!("../../../examples/rsi_reversion.star");
pub const SMA_CROSS: &str = include_str!("../../../examples/sma_cross.star");
