//! Many symbols in one strategy, splits and dividends, and the readings that go with them.

mod fleet;
mod foresight;
mod parity;
mod readings;
mod reference;
mod scripts;
mod traders;

use picket_backtest::{Backtest, Detail, Entries, MarketData, Run, SymbolBars};
use picket_strategy::Sandbox;
use picket_trading::{Bar, ColumnName, Money, Quantity, Terms, Time, Timeframe};
use serde_json::Value;

use crate::support::{PICKET, TestStack};

/// Monday, 2024-01-01, is day 0.
fn day(day: i64) -> Time {
    Time::from_seconds((19_723 + day) * 86_400)
}

/// Daily bars that each stay at one price. 0 is a day without a bar.
fn daily(symbol: &str, prices: &[u32]) -> SymbolBars {
    let bar =
        |(price, at): (&u32, i64)| Bar::new(day(at), [price.to_string().parse().unwrap(); 4], Quantity::whole(100));
    with_bars(symbol, prices.iter().zip(0..).filter(|(price, _)| **price > 0).map(bar).collect())
}

fn with_bars(symbol: &str, bars: Vec<Bar>) -> SymbolBars {
    SymbolBars { symbol: symbol.into(), bars, columns: Default::default() }
}

fn with_column(mut symbol: SymbolBars, name: &str, cells: &[Option<f64>]) -> SymbolBars {
    symbol.columns.0.insert(ColumnName::new(name).unwrap(), cells.into());
    symbol
}

fn on_bar(body: &str) -> String {
    body.lines().fold("def on_bar(ctx):\n".to_owned(), |script, line| script + "    " + line + "\n")
}

fn run_on(timeframe: &str, symbols: Vec<SymbolBars>, terms: Terms, source: &str) -> Run {
    run_over(MarketData::new(timeframe.parse::<Timeframe>().unwrap(), symbols, None).unwrap(), terms, source)
}

fn run_over(data: MarketData, terms: Terms, source: &str) -> Run {
    let script =
        Sandbox::new(PICKET.into()).compile("test.star", source).unwrap().unwrap_or_else(|error| panic!("{error}"));
    let backtest = Backtest { program: PICKET.as_ref(), source, data: &data, cash: Money::whole(10_000), terms };
    let (sandbox, detail) = (Sandbox::new(PICKET.into()), Detail { entries: Entries::InMemory, logs: true });
    backtest.run(sandbox, &[0], &|_| script.defaults.clone(), detail, &|_| ()).unwrap().remove(0)
}

fn run(symbols: Vec<SymbolBars>, body: &str) -> Run {
    run_on("1d", symbols, Terms::default(), &on_bar(body))
}

/// Each printed line as `moment: text`. The script must not fail.
#[track_caller]
fn printed(run: &Run) -> Vec<String> {
    assert!(run.quarantine.is_none(), "{:?}", run.quarantine);
    run.logs.iter().map(|line| format!("{}: {}", line.bar, line.text)).collect()
}

/// Each fill as `time,symbol,side,quantity,price`.
fn rows(fills: &Value) -> Vec<String> {
    let row =
        |fill: &Value| ["time", "symbol", "side", "quantity", "price"].map(|key| fill[key].as_str().unwrap()).join(",");
    fills.as_array().unwrap().iter().map(row).collect()
}

async fn add(stack: &TestStack, name: &str, source: &str, symbols: &str, more: &[&str]) {
    let script = stack.file("portfolio.star", source);
    let timeframe = if more.contains(&"--timeframe") { &[][..] } else { &["--timeframe", "1d"] };
    stack.json(&[&["strategy", "add", &script, "--name", name, "--symbols", symbols], timeframe, more].concat()).await;
}
