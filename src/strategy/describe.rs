//! Strategies in words.

use picket_api::{
    Added, FillRecord, LogRecord, Shown, Steered, StrategyDetail, StrategyRecord, SweepSummary, UniverseRecord,
};
use picket_figures::display::counted;
use picket_trading::{Time, Timeframe};

use crate::output::cells;
use crate::remote::describe::{books, facts, list, or_blank, pairs, params};

pub fn count(strategies: u64) -> String {
    counted(strategies, "strategy", "strategies")
}

pub fn symbols(symbols: &[String]) -> String {
    counted(symbols.len() as u64, "symbol", "symbols")
}

pub fn added(Added { strategies, first, last, from_bar, .. }: &Added, symbol: &str, timeframe: Timeframe) -> String {
    let names = if first == last { first.clone() } else { format!("{first} to {last}") };
    format!("Added {} on {symbol} {timeframe}, from bar {from_bar}: {names}", count(*strategies))
}

/// `from` is the time that was asked for, if any.
pub fn steered(done: &str, steered: &Steered, from: Option<Time>) -> String {
    let start = match (steered.from_bar, steered.after) {
        (None, _) => format!("the first bar that opens at or after {}", or_blank(from)),
        (_, None) => "the stream's first bar".into(),
        (Some(bar), Some(after)) => format!("bar {bar}, which follows the bar of {after}"),
    };
    format!("{done} {} from {start}.", count(steered.strategies))
}

pub fn halted(steered: &Steered) -> String {
    format!("Stopped {} at once, with no call on any bar that was still waiting.", count(steered.strategies))
}

pub fn strategies(strategies: &[StrategyRecord]) -> String {
    let row = |it: &StrategyRecord| cells([&it.name, &it.symbols(), &it.timeframe, &it.status, &params(&it.params)]);
    let none = "No strategies yet; `picket strategy add` starts one.";
    list(["name", "symbol", "timeframe", "status", "params"], strategies, row, none)
}

pub fn archived(strategies: &[StrategyRecord]) -> String {
    let row = |it: &StrategyRecord| {
        cells([&format!("#{}", it.id), &it.name, &it.symbols(), &it.timeframe, &params(&it.params)])
    };
    list(["id", "name", "symbol", "timeframe", "params"], strategies, row, "No strategy is archived.")
}

pub fn shown(shown: &Shown) -> String {
    match shown {
        Shown::Strategy(detail) => strategy(detail),
        Shown::Sweep(summary) => sweep(summary),
    }
}

fn sweep(SweepSummary { name, strategies, statuses, .. }: &SweepSummary) -> String {
    let sweep = facts([("sweep", name.clone()), ("strategies", strategies.to_string()), ("statuses", pairs(statuses))]);
    format!("{sweep}\n\n`picket strategy list {name}` lists them.")
}

fn strategy(
    StrategyDetail { strategy, board, terms, pnl, universe, warm_up, source_line, .. }: &StrategyDetail,
) -> String {
    let line = strategy.line.map(|line| format!("{line} | {}", or_blank(source_line.as_ref())));
    let warm_up = warm_up.as_ref().map(|it| &it.detail);
    let head = facts([
        ("name", strategy.name.clone()),
        ("status", strategy.status.to_string()),
        ("warming up", or_blank(warm_up)),
        ("reason", or_blank(strategy.reason.as_ref())),
        ("line", or_blank(line)),
        ("on bar", or_blank(strategy.quarantined_at)),
        ("stream", format!("{} {}, from bar {}", strategy.symbols(), strategy.timeframe, strategy.first_bar)),
        ("waiting", or_blank(universe.as_ref().and_then(|it| Some(format!("it {}", it.waiting.as_ref()?))))),
        ("ended", or_blank(universe.as_ref().map(|it| it.ended.join(", ")))),
        ("params", params(&strategy.params)),
    ]);
    format!("{head}\n{}", books(pnl, terms, board.as_deref()))
}

pub fn universe(UniverseRecord { symbols, ended, moments, waiting, .. }: &UniverseRecord) -> String {
    facts([
        ("from bar", moments.to_string()),
        ("symbols", symbols.join(", ")),
        ("ended", ended.join(", ")),
        ("waiting", or_blank(waiting.as_ref().map(|waiting| format!("it {waiting}")))),
    ])
}

pub fn fills(fills: &[FillRecord]) -> String {
    let row = |it: &FillRecord| {
        cells([&it.time, &it.symbol, &it.side.name(), &it.quantity, &it.price, &it.charges, &it.realised])
    };
    list(["time", "symbol", "side", "quantity", "price", "charges", "realised"], fills, row, "No fills yet.")
}

/// A sweep's lines also name their strategy.
pub fn log(name: &str, lines: &[LogRecord]) -> String {
    let line = |LogRecord { time, strategy, text, .. }: &LogRecord| match strategy == name {
        true => format!("{time}  {text}"),
        false => format!("{time}  {strategy}  {text}"),
    };
    match lines {
        [] => "Nothing printed yet.".into(),
        _ => lines.iter().map(line).collect::<Vec<_>>().join("\n"),
    }
}
