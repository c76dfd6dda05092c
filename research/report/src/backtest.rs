//! One self-contained page about a backtest's best strategy and its sweep.

use std::collections::BTreeMap;

use maud::{Markup, PreEscaped, html};
use picket_backtest::{Backtest, Run};
use picket_figures::Statistics;
use picket_figures::display::{amount, moment, number, percent};
use picket_trading::{Fill, Money, Side, SymbolId};

use crate::chart::{self, Line, Point, Tone};

const MAX_RANKED: usize = 20;
const MAX_FILLS: usize = 500;
const MAX_PRICE_CHARTS: usize = 6;

/// Two swept parameters, as (name, values).
pub struct Grid<'a> {
    pub rows: (&'a str, &'a [String]),
    pub columns: (&'a str, &'a [String]),
    /// The row and column of the strategy at an index of the sweep.
    pub place: &'a dyn Fn(usize) -> (usize, usize),
}

pub struct BacktestReport<'a> {
    pub backtest: &'a Backtest<'a>,
    pub script_name: &'a str,
    pub data_name: &'a str,
    /// Best first. The best has its fills.
    pub runs: &'a [Run],
    /// The parameters of the strategy at an index of the sweep, in words.
    pub describe: &'a dyn Fn(usize) -> String,
    pub grid: Option<Grid<'a>>,
    pub warnings: &'a [String],
}

impl BacktestReport<'_> {
    pub fn html(&self) -> String {
        let head = html! { style { (PreEscaped(chart::STYLE)) (PreEscaped(include_str!("backtest.css"))) } };
        let body = html! {
            (self.summary())
            @for warning in self.warnings { section.warning { pre { (warning) } } }
            (self.charts())
            @if self.runs.len() > 1 { (self.sweep()) }
            (self.fills())
            section { details { summary { "Script" } pre { (self.backtest.source) } } }
        };
        crate::document(&format!("{} on {} · Picket backtest", self.script_name, self.data_name), head, body)
    }

    fn summary(&self) -> Markup {
        let (Backtest { data, cash, terms, .. }, best) = (self.backtest, &self.runs[0]);
        let (times, symbols) = (data.times(), data.symbols().len());
        let income = [("dividends", best.statistics.dividends), ("interest", best.statistics.interest)];
        let tone = Tone::of(best.statistics.net_return).class();
        html! {
            h1 { (self.script_name) " on " (self.data_name) }
            p {
                @if self.runs.len() > 1 { "Best of " (number(self.runs.len() as f64, 0)) ": " }
                strong { ((self.describe)(best.index)) }
                br;
                @if symbols > 1 { (number(symbols as f64, 0)) " symbols, " }
                (number(times.len() as f64, 0)) " bars of " (data.timeframe) ", " (moment(times[0])) " to " (moment(times[times.len() - 1])) " UTC · cash " (amount(*cash)) " · charges " (terms.charge_ppm) " ppm"
                @if let Some(cap) = terms.charge_cap { " up to " (cap) }
                @if terms.charge_flat > Money::ZERO { " plus " (terms.charge_flat) }
                " · slippage " (terms.slippage_ppm) " ppm"
                @for (name, value) in terms.limits() { " · " (name.replace('_', " ")) " " (value) }
            }
            dl {
                @for (label, cell) in Statistics::LABELS.into_iter().zip(best.statistics.cells()) {
                    div { dt { (label) } dd class=[["net P&L", "return"].contains(&label).then_some(tone)] { (cell) } }
                    @if label == "return" { div { dt { "buy and hold" } dd { (percent(data.buy_and_hold())) } } }
                }
                @for (label, money) in income { @if !money.is_zero() { div { dt { (label) } dd { (amount(money)) } } } }
            }
        }
    }

    fn charts(&self) -> Markup {
        let (data, cash) = (self.backtest.data, self.backtest.cash.to_f64());
        let curve = data.curve(self.backtest.cash, &self.runs[0].entries);
        let equity: Vec<Point> = curve.iter().map(|point| (point.time, point.equity.to_f64())).collect();
        let held: Vec<Point> =
            data.times().iter().zip(data.held_values()).map(|(time, value)| (*time, cash * value)).collect();

        // Beside a strategy that uses little of its cash, buy and hold would flatten the curve.
        let reach = |points: &[Point]| points.iter().map(|point| (point.1 - cash).abs()).fold(0.0, f64::max);
        let comparable = reach(&held) <= 5.0 * reach(&equity);
        let lines = [
            Line { points: &held, tone: Tone::Second, baseline: None },
            Line { points: &equity, tone: Tone::Main, baseline: Some(cash) },
        ];
        html! {
            section {
                h2 { "Equity" }
                p {
                    span.tone-main { "━" } " strategy "
                    @if comparable { span.tone-second { "━" } " buy and hold" }
                }
                (chart::lines("Equity at each close", "", 300, &lines[usize::from(!comparable)..]))
            }
            section {
                h2 { "Drawdown" }
                p { "The largest fall from a peak was " (amount(self.runs[0].statistics.max_drawdown)) "." }
                (chart::drawdown("Drawdown", 190, &curve))
            }
            (self.prices())
        }
    }

    /// Of the only symbol, or of those with the most fills.
    fn prices(&self) -> Markup {
        let data = self.backtest.data;
        let mut traded = BTreeMap::<SymbolId, Vec<Fill>>::from_iter(data.symbols().map(|symbol| (symbol, Vec::new())));
        self.runs[0].fills().for_each(|fill| traded.entry(fill.symbol).or_default().push(*fill));
        let is_sole = traded.len() == 1;
        let mut traded: Vec<_> = traded.into_iter().filter(|(_, fills)| is_sole || !fills.is_empty()).collect();
        traded.sort_by_key(|(_, fills)| std::cmp::Reverse(fills.len()));
        html! {
            @for (symbol, fills) in traded.iter().take(MAX_PRICE_CHARTS) {
                @let bars = data.tested_bars(*symbol);
                @let closes: Vec<Point> = bars.iter().map(|bar| (bar.time, bar.close.to_f64())).collect();
                @let splits: Vec<_> = bars.iter().filter_map(|bar| Some((bar.time, bar.split?))).collect();
                section {
                    h2 { "Price and trades" @if !is_sole { ": " (data.name(*symbol)) } }
                    p {
                        span.tone-gain { "▲" } " buy " span.tone-loss { "▼" } " sell"
                        @if !splits.is_empty() { " · prices from before a split are rescaled" }
                    }
                    (chart::trades("Closing prices and fills", if is_sole { 340 } else { 220 }, &closes, &splits, fills))
                }
            }
        }
    }

    fn sweep(&self) -> Markup {
        html! {
            @if let Some(Grid { rows, columns, place }) = self.grid {
                @let cells = self.runs.iter().filter(|run| run.quarantine.is_none()).map(|run| {
                    let (row, column) = place(run.index);
                    (row, column, run.statistics.net_pnl.to_f64())
                });
                section {
                    h2 { "Net P&L by " (rows.0) " and " (columns.0) }
                    p {
                        "A broad good area is better evidence than one good cell."
                        @if self.runs.len() > rows.1.len() * columns.1.len() { " Each cell is the best over the other parameters." }
                    }
                    (chart::heat_map("Heat map of net P&L", rows, columns, cells))
                }
            }
            section {
                h2 { "Ranking" }
                p { "The first " (self.runs.len().min(MAX_RANKED)) " by net P&L." }
                table {
                    tr { th { "parameters" } @for label in Statistics::LABELS { th { (label) } } }
                    @for run in self.runs.iter().take(MAX_RANKED) {
                        tr {
                            td { ((self.describe)(run.index)) @if run.quarantine.is_some() { " (quarantined)" } }
                            @for cell in run.statistics.cells() { td { (cell) } }
                        }
                    }
                }
            }
        }
    }

    fn fills(&self) -> Markup {
        let fills: Vec<_> = self.runs[0].fills().collect();
        html! {
            section { details {
                summary { "Fills (" @if fills.len() > MAX_FILLS { "the first " (MAX_FILLS) " of " } (fills.len()) ")" }
                table {
                    tr { @for label in ["time", "symbol", "side", "quantity", "price", "charges"] { th { (label) } } }
                    @for fill in fills.iter().take(MAX_FILLS) {
                        tr {
                            td { (moment(fill.time)) } td { (self.backtest.data.name(fill.symbol)) }
                            td { (Side::of(fill.quantity).name()) }
                            td { (fill.quantity.abs()) }
                            td { (fill.price) }
                            td { (amount(fill.charges)) }
                        }
                    }
                }
            } }
        }
    }
}
