//! Figures rounded for people. JSON and CSV hold the exact ones.

use picket_trading::{Money, Time};

use crate::Statistics;

/// Two decimals and grouped digits. An amount below 1 keeps four significant digits.
pub fn amount(money: Money) -> String {
    let value = money.to_f64();
    number(value, decimals_for(value))
}

pub fn decimals_for(value: f64) -> usize {
    if value == 0.0 || value.abs() >= 1.0 { 2 } else { (3.0 - value.abs().log10().floor()) as usize }
}

pub fn number(value: f64, decimals: usize) -> String {
    let mut text = format!("{:.decimals$}", value.abs());
    let whole = text.find('.').unwrap_or(text.len());
    for at in (1..whole).rev().skip(2).step_by(3) {
        text.insert(at, ',');
    }
    if value < 0.0 && text.contains(|digit| matches!(digit, '1'..='9')) {
        text.insert(0, '-');
    }
    text
}

pub fn percent(ratio: f64) -> String {
    number(ratio * 100.0, 2) + "%"
}

/// Leaves out a time of day that is midnight.
pub fn moment(time: Time) -> String {
    let text = time.timestamp().strftime("%F %T").to_string();
    text.strip_suffix(" 00:00:00").or(text.strip_suffix(":00")).unwrap_or(&text).into()
}

/// "1 shard", "2 shards".
pub fn counted(count: u64, one: &str, many: &str) -> String {
    format!("{count} {}", if count == 1 { one } else { many })
}

impl Statistics {
    pub const LABELS: [&str; 9] =
        ["net P&L", "equity", "return", "max drawdown", "Sharpe", "trades", "win rate", "exposure", "charges"];

    /// In the order of [`Self::LABELS`].
    pub fn cells(&self) -> [String; 9] {
        [
            amount(self.net_pnl),
            amount(self.equity),
            percent(self.net_return),
            percent(self.max_drawdown_ratio),
            self.sharpe.map_or("-".into(), |sharpe| number(sharpe, 2)),
            number(self.trades as f64, 0),
            self.win_rate.map_or("-".into(), percent),
            percent(self.exposure),
            amount(self.charges),
        ]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn amounts_are_grouped_and_small_ones_stay_visible() {
        let shown = ["-1234567.891", "999.999", "100", "0.0415", "0"].map(|text| amount(text.parse().unwrap()));
        assert_eq!(shown, ["-1,234,567.89", "1,000.00", "100.00", "0.04150", "0.00"]);
        assert_eq!(percent(-1e-9), "0.00%");
    }
}
