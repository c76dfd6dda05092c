//! A finished backtest as a table, as JSON and as files.

use std::io::{BufWriter, Write};
use std::path::Path;

use anyhow::{Result, bail};
use comfy_table::{CellAlignment, Table, presets};
use picket_backtest::{Backtest, Run};
use picket_figures::display::{moment, number, percent};
use picket_figures::{Statistics, buy_and_hold};
use picket_report::{BacktestReport, Grid};
use picket_strategy::ScriptError;
use picket_strategy::sweep::Sweep;
use picket_trading::{Fill, Money, Params, Price, Quantity, Side, Time, params_json};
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
}

#[derive(Serialize)]
struct ShownFill {
    time: Time,
    side: Side,
    quantity: Quantity,
    price: Price,
    charges: Money,
}

impl From<&Fill> for ShownFill {
    fn from(&Fill { time, quantity, price, charges, .. }: &Fill) -> Self {
        Self { time, side: Side::of(quantity), quantity: quantity.abs(), price, charges }
    }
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
    fills: Vec<ShownFill>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    logs: Vec<Value>,
}

/// The shown runs, made one at a time: the text of a large sweep's fills would not fit in memory.
impl Serialize for Results<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(self.runs[..self.shown].iter().map(|run| ShownRun {
            params: params_json(&(self.params)(run.index)),
            statistics: &run.statistics,
            rejections: run.rejections,
            quarantine:
                run.quarantine.as_ref().map(|it| json!({"time": it.time, "reason": it.reason, "line": it.line})),
            closed_out: run.closed_out,
            bars_needed: run.bars_needed,
            fills: run.fills.iter().map(ShownFill::from).collect(),
            logs: run.logs.iter().map(|line| json!({"time": line.time, "text": line.text})).collect(),
        }))
    }
}

impl Results<'_> {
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
            bars: usize,
            timeframe: String,
            from: Time,
            to: Time,
            buy_and_hold: f64,
            results: &'a Results<'a>,
        }
        let bars = self.backtest.tested();
        let document = Document {
            evaluations: self.evaluations(),
            strategies: self.runs.len(),
            bars: bars.len(),
            timeframe: self.backtest.timeframe.to_string(),
            from: bars[0].time,
            to: bars[bars.len() - 1].time,
            buy_and_hold: buy_and_hold(bars),
            results: self,
        };
        let mut out = BufWriter::with_capacity(1 << 16, std::io::stdout().lock());
        serde_json::to_writer_pretty(&mut out, &document).map_err(std::io::Error::from)?;
        writeln!(out)?;
        Ok(out.flush()?)
    }

    pub fn text(&self, with_fills: bool) -> String {
        let (bars, best) = (self.backtest.tested(), &self.runs[0]);
        let mut parts = Vec::new();
        if !best.logs.is_empty() {
            parts.push(table(["time", "log"], best.logs.iter().map(|line| [moment(line.time), line.text.clone()])));
        }
        if with_fills {
            let rows =
                best.fills.iter().map(ShownFill::from).map(|ShownFill { time, side, quantity, price, charges }| {
                    [moment(time), side.name().into(), quantity.to_string(), price.to_string(), charges.to_string()]
                });
            parts.push(table(["time", "side", "quantity", "price", "charges"], rows));
        }
        parts.push(format!(
            "{} bars of {}, {} to {}. Buy and hold returned {}.",
            number(bars.len() as f64, 0),
            self.backtest.timeframe,
            moment(bars[0].time),
            moment(bars[bars.len() - 1].time),
            percent(buy_and_hold(bars)),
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
                run.bars_needed.map(|bars| format!("needs {bars} bars")),
            ];
            let name =
                marks.into_iter().flatten().fold(self.describe(run.index), |name, mark| format!("{name} ({mark})"));
            ranking.add_row([name].into_iter().chain(run.statistics.cells()));
        }
        ranking.column_iter_mut().skip(1).for_each(|column| column.set_cell_alignment(CellAlignment::Right));
        parts.push(ranking.trim_fmt());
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
        let waiting: Vec<_> = self.runs.iter().filter_map(|run| Some((run.index, run.bars_needed?))).collect();
        let waiting = waiting.first().map(|&(index, needed)| {
            let who = self.who(waiting.len(), index, "still warming up at the last bar");
            format!("{who}: it needs {needed} bars, and there are {}", self.backtest.bars.len())
        });
        [closed_out, waiting, self.rejection_warning()].into_iter().flatten()
    }

    fn rejection_warning(&self) -> Option<String> {
        let example = self.runs.iter().find_map(|run| run.first_rejection)?;
        let count: u64 = self.runs.iter().map(|run| run.rejections).sum();
        Some(format!("rejected orders: {count}. The first: {}", example.sentence()))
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
        self.backtest.curve(&self.runs[0].fills).iter().try_for_each(|point| writer.serialize(point))?;
        Ok(writer.flush()?)
    }
}
