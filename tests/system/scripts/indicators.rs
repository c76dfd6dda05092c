//! Indicators against TA-Lib, read as a script reads them.

use std::collections::BTreeMap;

use picket_strategy::budget::KEPT_LOG_LINES;
use picket_trading::Bar;

use super::rig::{Rig, bar_range, on_bar, sample};

/// `None` stands for a bar on which the indicator is still warming up.
fn agrees(rig: &mut Rig, expression: &str, expected: impl Iterator<Item = (u64, Option<f64>)>) {
    let mut job = rig.job(&on_bar(&format!("print({expression})")));
    let mut values = BTreeMap::<u64, f64>::new();
    for first in (0..rig.bars).step_by(KEPT_LOG_LINES) {
        job.inputs[1] = bar_range(first..rig.bars.min(first + KEPT_LOG_LINES as u64));
        values.extend(rig.run(&job).logs.iter().map(|line| (line.bar.0, line.text.parse::<f64>().unwrap())));
    }
    for (bar, expected) in expected {
        let found = values.get(&bar).copied();
        let close = |(found, expected): (f64, f64)| (found - expected).abs() <= 1e-8 * expected.abs();
        assert!(
            found.zip(expected).map_or(found == expected, close),
            "{expression} on bar {bar}: {found:?}, not {expected:?}"
        );
    }
}

fn table(text: &str) -> (csv::StringRecord, Vec<csv::StringRecord>) {
    let mut reader = csv::Reader::from_reader(text.as_bytes());
    (reader.headers().unwrap().clone(), reader.records().map(Result::unwrap).collect())
}

#[test]
fn every_indicator_agrees_with_talib() {
    let (header, rows) = table(include_str!("talib.csv"));
    let mut rig = Rig::new(&sample());
    for (column, expression) in header.iter().enumerate().skip(1) {
        agrees(&mut rig, expression, rows.iter().map(|row| (row[0].parse().unwrap(), row[column].parse().ok())));
    }
}

#[test]
#[ignore = "needs the folder that PICKET_MARKET_DATA names"]
fn reference_data_agrees_with_talib_on_every_bar() {
    let folder = std::env::var("PICKET_MARKET_DATA").unwrap();
    let (header, rows) =
        table(&std::fs::read_to_string(format!("{folder}/expected/nasdaq_aapl_1d.talib.csv")).unwrap());
    let bar = |row: &csv::StringRecord| {
        let [open, high, low, close] = [1, 2, 3, 4].map(|column| row[column].parse().unwrap());
        Bar::new(row[0].parse().unwrap(), [open, high, low, close], row[5].parse().unwrap())
    };
    let mut rig = Rig::new(&rows.iter().map(bar).collect::<Vec<_>>());
    for (name, expression) in [
        ("sma10", "sma(10)"),
        ("sma30", "sma(30)"),
        ("ema20", "ema(20)"),
        ("rsi14", "rsi(14)"),
        ("atr14", "atr(14)"),
        ("macd", "macd()[0]"),
        ("macd_signal", "macd()[1]"),
        ("macd_hist", "macd()[2]"),
        ("bb_upper", "bollinger()[0]"),
        ("bb_mid", "bollinger()[1]"),
        ("bb_lower", "bollinger()[2]"),
        ("stoch_k", "stochastic()[0]"),
        ("stoch_d", "stochastic()[1]"),
        ("adx14", "adx(14)"),
    ] {
        let column = header.iter().position(|heading| heading == name).unwrap();
        agrees(&mut rig, expression, (0..).zip(&rows).map(|(bar, row)| (bar, row[column].parse().ok())));
    }
}
