//! The options that describe a sweep and its accounts.

use std::io::Read;
use std::path::Path;

use anyhow::{Context, Result, anyhow};
use picket_strategy::sweep::{Axis, Sweep};
use picket_trading::{AmountError, Money, Quantity, Ratio, Terms, TermsError, check_opening_cash};

#[derive(Debug, Clone, Default, clap::Args)]
pub struct SweepArgs {
    /// Set or sweep a parameter: fast=10, fast=5,10,20, fast=5..14 or width=1..3:0.5. Several make every combination
    #[arg(long = "param", value_name = "K=V")]
    pub params: Vec<Axis>,
}

impl SweepArgs {
    pub fn sweep(self) -> Result<Sweep> {
        Ok(Sweep::new(self.params)?)
    }
}

#[derive(Debug, Clone, clap::Args)]
#[command(next_help_heading = "Account")]
pub struct AccountArgs {
    /// Opening cash
    #[arg(long, value_name = "AMOUNT", default_value = "100000", value_parser = money, allow_negative_numbers = true)]
    cash: Money,
    /// Charge on each fill, in parts per million of its value (1000 is 0.1%)
    #[arg(long, value_name = "PPM", default_value_t = 0)]
    charge_ppm: u32,
    /// The most that --charge-ppm may cost on one fill
    #[arg(long, value_name = "AMOUNT", value_parser = money)]
    charge_cap: Option<Money>,
    /// Fixed charge on each fill
    #[arg(long, value_name = "AMOUNT", default_value = "0", value_parser = money)]
    charge_flat: Money,
    /// How far each fill's price moves against the account, in parts per million
    #[arg(long, value_name = "PPM", default_value_t = 0)]
    slippage_ppm: u32,
    /// The most that long and short positions together may be worth, in multiples of equity
    #[arg(long, value_name = "TIMES", default_value = "1", value_parser = ratio)]
    leverage: Ratio,
    /// Equity below this fraction of that worth is a margin call [default: with leverage, half of 1 ÷ leverage]
    #[arg(long, value_name = "FRACTION", value_parser = ratio)]
    maintenance_margin: Option<Ratio>,
    /// Yearly interest on what is borrowed (0.05 is 5%)
    #[arg(long, value_name = "FRACTION", default_value = "0", value_parser = ratio)]
    interest: Ratio,
    /// Trade only multiples of this quantity: 1 for whole shares
    #[arg(long, value_name = "QUANTITY", value_parser = quantity)]
    lot: Option<Quantity>,
    /// The most of a bar's volume that the account can take (0.1 is 10%); the rest of an order keeps working
    #[arg(long, value_name = "FRACTION", value_parser = ratio)]
    volume_share: Option<Ratio>,
}

fn ratio(text: &str) -> Result<Ratio, String> {
    text.parse().map_err(|error: AmountError| format!("it {error}; write one like 2 or 0.25"))
}

fn quantity(text: &str) -> Result<Quantity, String> {
    text.parse().map_err(|error: AmountError| format!("it {error}; write one like 1, 100 or 0.001"))
}

fn money(text: &str) -> Result<Money, String> {
    text.parse().map_err(|error: AmountError| format!("it {error}; write one like 25000 or 0.35"))
}

impl AccountArgs {
    /// The opening cash and the terms, both checked.
    pub fn opening(&self) -> Result<(Money, Terms)> {
        let Self {
            cash,
            charge_ppm,
            charge_cap,
            charge_flat,
            slippage_ppm,
            leverage,
            maintenance_margin,
            interest,
            lot,
            volume_share,
        } = *self;
        let terms = Terms {
            charge_ppm,
            charge_cap,
            charge_flat,
            slippage_ppm,
            leverage,
            maintenance_margin,
            interest,
            lot,
            volume_share,
        };
        let as_flag = |error: TermsError| anyhow!("--{}", error.to_string().replace('_', "-"));
        check_opening_cash(cash).and(terms.check()).map_err(as_flag)?;
        Ok((cash, terms))
    }
}

/// Reads a script as an editor saved it: a byte-order mark is obeyed and dropped.
pub fn read_script(path: &Path) -> Result<String> {
    // Far above the limit, which the compiler explains. It only stops a file that never ends.
    const MOST_BYTES: u64 = 16 << 20;
    let mut source = String::new();
    let read = std::fs::File::open(path)
        .and_then(|file| encoding_rs_io::DecodeReaderBytes::new(file).take(MOST_BYTES).read_to_string(&mut source))
        .with_context(|| format!("cannot read the script {}", path.display()))?;
    let kib = picket_strategy::MAX_SOURCE_BYTES >> 10;
    anyhow::ensure!((read as u64) < MOST_BYTES, "{} is far longer than the {kib} KiB of a script", path.display());
    Ok(source.trim_start_matches('\u{feff}').to_owned())
}
