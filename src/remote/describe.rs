//! What several commands show of an account.

use std::fmt::Display;

use picket_api::{Pnl, PositionRecord};
use picket_figures::display::amount;
use picket_trading::{Money, Terms};
use serde_json::{Map, Value};

use crate::output::{cells, table};

/// Empty for `None`.
pub fn or_blank(value: Option<impl ToString>) -> String {
    value.map(|value| value.to_string()).unwrap_or_default()
}

/// As in `a=1 b=2`.
pub fn pairs(pairs: impl IntoIterator<Item = (impl Display, impl Display)>) -> String {
    pairs.into_iter().map(|(name, value)| format!("{name}={value}")).collect::<Vec<_>>().join(" ")
}

pub fn params(params: &Map<String, Value>) -> String {
    pairs(params.iter().map(|(name, value)| (name, value.as_str().map_or_else(|| value.to_string(), String::from))))
}

pub fn list<T, const N: usize>(
    header: [&str; N],
    rows: &[T],
    row: impl Fn(&T) -> [String; N],
    if_empty: &str,
) -> String {
    if rows.is_empty() { if_empty.into() } else { table(header, rows.iter().map(row)) }
}

/// Labelled lines. Those without a value are left out.
pub fn facts(lines: impl IntoIterator<Item = (&'static str, String)>) -> String {
    let lines = lines.into_iter().filter(|(_, value)| !value.is_empty());
    lines.map(|(label, value)| format!("{label:<12}{value}")).collect::<Vec<_>>().join("\n")
}

/// Amounts are rounded for reading. `--json` has them exactly.
pub fn books(pnl: &Pnl, terms: &Terms, board: Option<&str>) -> String {
    let unless_zero = |money: Money| if money.is_zero() { String::new() } else { amount(money) };
    let costs = [
        ("charge_ppm", terms.charge_ppm.to_string()),
        ("charge_cap", terms.charge_cap.unwrap_or_default().to_string()),
        ("charge_flat", terms.charge_flat.to_string()),
        ("slippage_ppm", terms.slippage_ppm.to_string()),
    ];
    let figures = facts([
        ("cash", amount(pnl.cash)),
        ("equity", amount(pnl.equity)),
        ("net P&L", amount(pnl.net_pnl)),
        ("realised", amount(pnl.realised)),
        ("unrealised", amount(pnl.unrealised)),
        ("charges", amount(pnl.charges)),
        ("dividends", unless_zero(pnl.dividends)),
        ("interest", unless_zero(pnl.interest)),
        ("trades", pnl.trades.to_string()),
        ("terms", pairs(costs.into_iter().filter(|(_, value)| value != "0").chain(terms.limits()))),
        ("board", or_blank(board)),
        ("closed out", or_blank(pnl.closed_out.then_some("its equity reached zero"))),
    ]);
    let position = |PositionRecord { symbol, quantity, average_price, mark, unrealised, .. }: &PositionRecord| {
        cells([symbol, quantity, average_price, mark, unrealised])
    };
    let header = ["symbol", "quantity", "average price", "mark", "unrealised"];
    format!("{figures}\n\n{}", list(header, &pnl.positions, position, "No open position."))
}
