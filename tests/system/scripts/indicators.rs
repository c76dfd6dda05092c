//! Indicators against TA-Lib, read as a script reads them.

use std::collections::BTreeMap;

use picket_strategy::budget::KEPT_LOG_LINES;
use picket_strategy::{Input, Job};
use picket_trading::{Bar, Command, Time};

use super::rig::{Rig, bar_range, flat, on_bar, printed, sample};

const NEW_YORK: &str = "TIMEZONE = 'America/New_York'\n";

/// The same bars, one an hour from the start of 2024.
fn hourly(bars: &[Bar]) -> Rig {
    let retimed = |(bar, hour): (&Bar, i64)| Bar { time: Time::from_seconds(19_723 * 86_400 + hour * 3_600), ..*bar };
    Rig::new(&bars.iter().zip(0..).map(retimed).collect::<Vec<_>>())
}

fn hourly_job(rig: &mut Rig, source: &str) -> Job {
    let mut job = rig.job(source);
    if let Input::Command { command: Command::Start(start), .. } = &mut job.inputs[0] {
        start.timeframe = "1h".parse().unwrap();
    }
    job
}

/// `None` stands for a bar on which the indicator is still warming up.
fn agrees(rig: &mut Rig, expression: &str, expected: impl Iterator<Item = (u64, Option<f64>)>) {
    let mut job = hourly_job(rig, &(NEW_YORK.to_owned() + &on_bar(&format!("print({expression})"))));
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
    let mut rig = hourly(&sample());
    for (column, expression) in header.iter().enumerate().skip(1) {
        agrees(&mut rig, expression, rows.iter().map(|row| (row[0].parse().unwrap(), row[column].parse().ok())));
    }
}

#[test]
fn a_session_starts_with_the_date_in_the_scripts_zone() {
    let mut rig = hourly(&flat(&(1..=31).collect::<Vec<_>>()));
    let body = on_bar("if ctx.bar.number == 30: print([session_vwap(ago=ago) for ago in [0, 1, 2, 6, 7, 30]])");
    for (zone, expected) in
        [("", "[28.0, 27.5, 27.0, 25.0, 12.5, 1.0]"), (NEW_YORK, "[30.5, 30.0, 17.5, 15.5, 15.0, 1.0]")]
    {
        let job = hourly_job(&mut rig, &format!("{zone}{body}"));
        assert_eq!(printed(&rig.run(&job)), [format!("30: {expected}")]);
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
    let mut rig = hourly(&rows.iter().map(bar).collect::<Vec<_>>());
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
