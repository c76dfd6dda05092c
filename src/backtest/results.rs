//! A finished backtest as a table, as JSON and as files.

use std::collections::BTreeSet;
use std::io::{BufWriter, Write};
use std::path::Path;

use anyhow::{Result, bail};
use comfy_table::{CellAlignment, Table, presets};
use picket_api::EntryKind;
use picket_backtest::{Backtest, Run, Spool};
use picket_figures::Statistics;
use picket_figures::display::{amount, moment, number, percent};
use picket_report::{BacktestReport, Grid};
use picket_strategy::ScriptError;
use picket_strategy::sweep::Sweep;
use picket_trading::{
    Adjustment, Entry, Fill, Money, Params, Price, Quantity, Side, Split, SymbolId, Time, params_json,
};
use serde::ser::{Error, SerializeSeq};
use serde::{Serialize, Serializer};
use serde_json::{Value, json};

use crate::output::{printable, table};

pub struct Results<'a> {
    pub backtest: &'a Backtest<'a>,
    pub script_name: &'a str,
    pub sweep: &'a Sweep,
    pub params: &'a dyn Fn(usize) -> Params,
    /// Best first.
    pub runs: &'a [Run],
    pub shown: usize,
    /// It has the entries of all that are shown. The best has its own in any case.
    pub spool: Option<&'a Spool>,
}

#[derive(Serialize)]
struct ShownFill<'a> {
    time: Time,
    symbol: &'a str,
    side: Side,
    quantity: Quantity,
    price: Price,
    charges: Money,
}

#[derive(Serialize)]
struct ShownAdjustment<'a> {
    time: Time,
    kind: EntryKind,
    symbol: Option<&'a str>,
    split: Option<Split>,
    dividend: Option<Price>,
    quantity: Quantity,
    cash: Money,
}

#[derive(Serialize)]
struct ShownRun<'a> {
    params: Value,
    #[serde(flatten)]
    statistics: &'a Statistics,
    rejections: u64,
    quarantine: Option<Value>,
    closed_out: Option<Time>,
    bars_needed: Option<u32>,
    waits_for: Option<String>,
    ended: Vec<Value>,
    margin_calls: &'a [Time],
    fills: Vec<ShownFill<'a>>,
    adjustments: Vec<ShownAdjustment<'a>>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    logs: Vec<Value>,
}

/// The shown runs, made one at a time: the text of a large sweep's fills would not fit in memory.
impl Serialize for Results<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut runs = serializer.serialize_seq(Some(self.shown))?;
        for run in &self.runs[..self.shown] {
            let spooled = self.spool.map(|spool| spool.entries(&run.spooled)).transpose().map_err(S::Error::custom)?;
            let entries = spooled.as_ref().unwrap_or(&run.entries);
            runs.serialize_element(&ShownRun {
                params: params_json(&(self.params)(run.index)),
                statistics: &run.statistics,
                rejections: run.rejections,
                quarantine: run
                    .quarantine
                    .as_ref()
                    .map(|it| json!({"time": it.time, "reason": it.reason, "line": it.line})),
                closed_out: run.closed_out,
                bars_needed: run.waits_for.as_ref().map(|shortage| shortage.needed),
                waits_for: run.waits_for.as_ref().map(ToString::to_string),
                ended: run
                    .ended
                    .iter()
                    .map(|(symbol, time)| json!({"symbol": self.backtest.data.name(*symbol), "time": time}))
                    .collect(),
                margin_calls: &run.margin_calls,
                fills: self.fills(entries).collect(),
                adjustments: entries.iter().filter_map(|entry| self.adjustment(entry)).collect(),
                logs: run.logs.iter().map(|line| json!({"time": line.time, "text": line.text})).collect(),
            })?;
        }
        runs.end()
    }
}

impl Results<'_> {
    fn fills<'a>(&'a self, entries: &'a [Entry]) -> impl Iterator<Item = ShownFill<'a>> {
        entries.iter().filter_map(Entry::fill).map(|&Fill { time, symbol, quantity, price, charges, .. }| {
            let symbol = self.backtest.data.name(symbol);
            ShownFill { time, symbol, side: Side::of(quantity), quantity: quantity.abs(), price, charges }
        })
    }

    fn adjustment(&self, entry: &Entry) -> Option<ShownAdjustment<'_>> {
        let &Adjustment { time, symbol, kind, quantity, cash, .. } = entry.adjustment()?;
        let symbol = (symbol != SymbolId::CASH).then(|| self.backtest.data.name(symbol));
        let (split, dividend) = (kind.split(), kind.dividend());
        Some(ShownAdjustment { time, kind: EntryKind::of(entry), symbol, split, dividend, quantity, cash })
    }

    fn evaluations(&self) -> u64 {
        self.runs.iter().map(|run| run.evaluations).sum()
    }

    /// The swept parameters, or all of them if none is.
    fn describe(&self, index: usize) -> String {
        let params = (self.params)(index);
        let swept: Vec<_> = self.sweep.axes().iter().filter(|axis| axis.swept).map(|axis| &axis.name).collect();
        let names = if swept.is_empty() { params.keys().collect() } else { swept };
        names.iter().map(|name| format!("{name}={}", params[*name])).collect::<Vec<_>>().join(" ")
    }

    pub fn print_json(&self) -> Result<()> {
        #[derive(Serialize)]
        struct Document<'a> {
            evaluations: u64,
            strategies: usize,
            symbols: Vec<&'a str>,
            bars: usize,
            timeframe: String,
            from: Time,
            to: Time,
            buy_and_hold: f64,
            results: &'a Results<'a>,
        }
        let (data, bars) = (self.backtest.data, self.backtest.data.times());
        let document = Document {
            evaluations: self.evaluations(),
            strategies: self.runs.len(),
            symbols: data.symbols().map(|symbol| data.name(symbol)).collect(),
            bars: bars.len(),
            timeframe: data.timeframe.to_string(),
            from: bars[0],
            to: bars[bars.len() - 1],
            buy_and_hold: data.buy_and_hold(),
            results: self,
        };
        let mut out = BufWriter::with_capacity(1 << 16, std::io::stdout().lock());
        serde_json::to_writer_pretty(&mut out, &document).map_err(std::io::Error::from)?;
        writeln!(out)?;
        Ok(out.flush()?)
    }

    pub fn text(&self, with_fills: bool) -> String {
        let (data, bars, best) = (self.backtest.data, self.backtest.data.times(), &self.runs[0]);
        let mut parts = Vec::new();
        if !best.logs.is_empty() {
            parts.push(table(["time", "log"], best.logs.iter().map(|line| [moment(line.time), line.text.clone()])));
        }
        if with_fills {
            let rows = self.fills(&best.entries).map(|ShownFill { time, symbol, side, quantity, price, charges }| {
                [
                    moment(time),
                    symbol.into(),
                    side.name().into(),
                    quantity.to_string(),
                    price.to_string(),
                    charges.to_string(),
                ]
            });
            parts.push(table(["time", "symbol", "side", "quantity", "price", "charges"], rows));
        }
        let symbols =
            if data.symbols().len() > 1 { format!("{} symbols, ", data.symbols().len()) } else { String::new() };
        parts.push(format!(
            "{symbols}{} bars of {}, {} to {}. Buy and hold returned {}.",
            number(bars.len() as f64, 0),
            data.timeframe,
            moment(bars[0]),
            moment(bars[bars.len() - 1]),
            percent(data.buy_and_hold()),
        ));
        let mut ranking = Table::new();
        ranking
            .force_no_tty()
            .load_style(presets::NOTHING)
            .set_header(["parameters"].into_iter().chain(Statistics::LABELS));
        for run in &self.runs[..self.shown] {
            let marks = [
                run.quarantine.as_ref().map(|_| "quarantined".to_owned()),
                run.closed_out.map(|time| format!("closed out on {}", moment(time))),
                run.waits_for.as_ref().map(|shortage| format!("needs {shortage}")),
            ];
            let name =
                marks.into_iter().flatten().fold(self.describe(run.index), |name, mark| format!("{name} ({mark})"));
            ranking.add_row([name].into_iter().chain(run.statistics.cells()));
        }
        ranking.column_iter_mut().skip(1).for_each(|column| column.set_cell_alignment(CellAlignment::Right));
        parts.push(ranking.trim_fmt());
        let Statistics { dividends, interest, .. } = best.statistics;
        let income =
            [("dividends", dividends), ("interest", -interest)].into_iter().filter(|(_, money)| !money.is_zero());
        let income: Vec<_> = income.map(|(name, money)| format!("{} of {name}", amount(money))).collect();
        if !income.is_empty() {
            parts.push(format!(
                "{} net P&L includes {}.",
                if self.runs.len() > 1 { "The best" } else { "The" },
                income.join(" and ")
            ));
        }
        if self.shown < self.runs.len() {
            parts.push(format!("The best {} of {}; --top shows more.", self.shown, self.runs.len()));
        }
        parts.join("\n\n")
    }

    fn quarantine_warning(&self) -> Option<String> {
        let mut quarantined = self.runs.iter().filter_map(|run| Some((run.index, run.quarantine.as_ref()?)));
        let count = quarantined.clone().count();
        // The others may have been stopped only for belonging to its sweep.
        let (index, first) = quarantined.clone().find(|(_, it)| it.line.is_some()).or_else(|| quarantined.next())?;
        let error = ScriptError::new(self.script_name, self.backtest.source, first.line, first.reason.clone());
        Some(format!("{} on the bar at {}\n{error}", self.who(count, index, "quarantined"), moment(first.time)))
    }

    /// Says that `count` strategies were in some state, with the one at `index` as the example.
    fn who(&self, count: usize, index: usize, state: &str) -> String {
        match self.runs.len() {
            1 => format!("the strategy was {state}"),
            all => format!("{count} of {all} strategies were {state}, such as {}", self.describe(index)),
        }
    }

    /// Of all but quarantines.
    fn warnings(&self) -> impl Iterator<Item = String> {
        let closed_out: Vec<_> = self.runs.iter().filter_map(|run| Some((run.index, run.closed_out?))).collect();
        let closed_out = closed_out.first().map(|&(index, time)| {
            format!("{} on {}: its equity was gone", self.who(closed_out.len(), index, "closed out"), moment(time))
        });
        let waiting: Vec<_> = self.runs.iter().filter_map(|run| Some((run.index, run.waits_for.as_ref()?))).collect();
        let data = self.backtest.data;
        let waiting = waiting.first().map(|&(index, shortage)| {
            let who = self.who(waiting.len(), index, "still warming up at the last bar");
            let most = data.symbols().map(|symbol| data.all_bars(symbol).len()).max().filter(|_| shortage.is_of_bars());
            format!(
                "{who}: it needs {shortage}{}",
                most.map(|bars| format!(", and there are {bars}")).unwrap_or_default()
            )
        });
        let called: Vec<_> = self.runs.iter().filter_map(|run| Some((run.index, *run.margin_calls.first()?))).collect();
        let called = called.first().map(|&(index, time)| {
            format!("{}, first at {}", self.who(called.len(), index, "cut back by margin calls"), moment(time))
        });
        [closed_out, called, waiting, self.ending_warning(), self.rejection_warning()].into_iter().flatten()
    }

    fn ending_warning(&self) -> Option<String> {
        const NAMED: usize = 10;
        let ended: BTreeSet<_> =
            self.runs.iter().flat_map(|run| &run.ended).map(|&(symbol, time)| (time, symbol)).collect();
        let name =
            |&(time, symbol): &(Time, SymbolId)| format!("{} on {}", self.backtest.data.name(symbol), moment(time));
        let mut names: Vec<_> = ended.iter().take(NAMED).map(name).collect();
        names.extend((ended.len() > NAMED).then(|| format!("and {} more", ended.len() - NAMED)));
        (!ended.is_empty())
            .then(|| format!("positions in symbols that ended were closed at their last close: {}", names.join(", ")))
    }

    fn rejection_warning(&self) -> Option<String> {
        let example = self.runs.iter().find_map(|run| run.first_rejection)?;
        let count: u64 = self.runs.iter().map(|run| run.rejections).sum();
        Some(format!("rejected orders: {count}. The first: {}", self.backtest.terms.explain(example.sentence())))
    }

    /// Warns of what went wrong, and fails if no strategy ran to the end.
    pub fn conclude(&self) -> Result<()> {
        let warn = |warning: String| eprintln!("warning: {}", printable(&warning));
        self.warnings().for_each(warn);
        match self.quarantine_warning() {
            Some(cause) if self.runs[0].quarantine.is_some() => bail!(cause),
            Some(cause) => warn(cause),
            None => {}
        }
        Ok(())
    }

    pub fn report(&self, script: &Path, bars: &Path) -> String {
        // A report gets passed around, so it names no folder.
        let [script_name, data_name] =
            [script, bars].map(|path| path.file_name().unwrap_or_default().to_string_lossy());
        let axes = self.sweep.axes();
        let varied: Vec<_> = (0..axes.len()).filter(|&axis| axes[axis].values.len() > 1).collect();
        let place = |index| {
            let coordinates: Vec<_> = self.sweep.coordinates(index).collect();
            (coordinates[varied[0]], coordinates[varied[1]])
        };
        let axis = |at: usize| (axes[varied[at]].name.as_str(), axes[varied[at]].values.as_slice());
        let named = Results { script_name: &script_name, ..*self };
        let warnings: Vec<_> = named.quarantine_warning().into_iter().chain(self.warnings()).collect();
        let report = BacktestReport {
            backtest: self.backtest,
            script_name: &script_name,
            data_name: if data_name == "-" { "standard input" } else { &data_name },
            runs: self.runs,
            describe: &|index| self.describe(index),
            grid: (varied.len() >= 2).then(|| Grid { rows: axis(0), columns: axis(1), place: &place }),
            warnings: &warnings,
        };
        report.html()
    }

    pub fn write_curve(&self, path: &Path) -> Result<()> {
        let mut writer = csv::Writer::from_path(path)?;
        self.backtest
            .data
            .curve(self.backtest.cash, &self.runs[0].entries)
            .iter()
            .try_for_each(|point| writer.serialize(point))?;
        Ok(writer.flush()?)
    }
}
