//! `picket backtest`: a script on bar files, with no server.

mod results;

use std::fs::File;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use jiff::civil::{Date, DateTime};
use jiff::tz::Offset;
use picket_backtest::{Backtest, Detail, Entries, MarketData, Spool, SymbolBars};
use picket_bar_files::Series;
use picket_strategy::Sandbox;
use picket_trading::Time;

use self::results::Results;
use super::Output;
use super::bars::{BarsArgs, progress_bar};
use super::sweep::{AccountArgs, SweepArgs, read_script};

const TABLE_ROWS: usize = 20;

const EXAMPLES: &str = "Examples:
  picket backtest idea.star --bars prices.csv
  picket backtest rotation.star --bars etfs/ --symbols SPY,QQQ,TLT --lot 1
  picket backtest idea.star --bars prices.csv --param fast=5..14 --to 2014-12-31 --report idea.html
  picket backtest idea.star --bars prices.csv --param fast=8 --from 2015-01-01";

/// Run a script, or a sweep of its parameters, on bar files. Needs no server
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// A Starlark file that defines on_bar
    script: PathBuf,
    #[command(flatten)]
    sweep: SweepArgs,
    /// The first day or time to test, in UTC. Earlier bars only warm the indicators
    #[arg(long, value_name = "TIME", value_parser = |text: &str| bound(text, jiff::civil::Time::MIN))]
    from: Option<Time>,
    /// The last day or time to test
    #[arg(long, value_name = "TIME", value_parser = |text: &str| bound(text, jiff::civil::Time::MAX))]
    to: Option<Time>,
    /// Show only the best N [default: 20 in a table, all in JSON]
    #[arg(long, value_name = "N")]
    top: Option<std::num::NonZeroUsize>,
    /// Also list the best strategy's fills
    #[arg(long)]
    fills: bool,
    /// Also show what the best strategy printed
    #[arg(long)]
    logs: bool,
    /// Write a page with charts of the best strategy and of the sweep
    #[arg(long, value_name = "FILE.html")]
    report: Option<PathBuf>,
    /// Write the best strategy's equity and drawdown at every close
    #[arg(long, value_name = "FILE.csv")]
    equity: Option<PathBuf>,
    #[command(flatten)]
    account: AccountArgs,
    #[command(flatten)]
    bars: BarsArgs,
}

fn bound(text: &str, time_of_day: jiff::civil::Time) -> Result<Time, &'static str> {
    let civil = if text.contains(':') {
        text.parse::<DateTime>()
    } else {
        text.parse().map(|date: Date| date.to_datetime(time_of_day))
    };
    let zoneless = || civil.and_then(|civil| Offset::UTC.to_timestamp(civil)).map(Time::from);
    text.parse().or_else(|_| zoneless()).map_err(|_| "write a day like 2015-01-31, or a time like 2015-01-31T14:30")
}

impl Args {
    fn market_data(&self) -> Result<MarketData> {
        let set = self.bars.load()?;
        let ends = || {
            set.series.iter().flat_map(|series| [series.bars.first(), series.bars.last()]).flatten().map(|bar| bar.time)
        };
        let (first, last) = ends().min().zip(ends().max()).context("there are no bars")?;
        let cut = |mut series: Series| {
            series.truncate(series.bars.partition_point(|bar| self.to.is_none_or(|to| bar.time <= to)));
            SymbolBars { symbol: series.symbol, bars: series.bars, columns: series.columns }
        };
        MarketData::new(set.timeframe, set.series.into_iter().map(cut).collect(), self.from)
            .with_context(|| format!("--from and --to leave no bars; the file runs from {first} to {last}"))
    }
    /// Finds a bad path before the run, without emptying an earlier result or overwriting an input.
    fn check_output(&self, path: &Path) -> Result<()> {
        let target = path.canonicalize().ok();
        let is_input = target.is_some() && (self.script.canonicalize().ok() == target || self.bars.reads(path));
        ensure!(!is_input, "{} is an input of this backtest; write to another file", path.display());
        let folder = path.parent().filter(|folder| *folder != "").unwrap_or(Path::new("."));
        let probe =
            if target.is_some() { File::options().append(true).open(path) } else { tempfile::tempfile_in(folder) };
        probe.map(drop).with_context(|| cannot_write(path))
    }
}

fn cannot_write(path: &Path) -> String {
    format!("cannot write {}", path.display())
}

pub fn run(args: Args, output: Output) -> Result<()> {
    let (cash, terms) = args.account.opening()?;
    let sweep = args.sweep.clone().sweep()?;
    let source = read_script(&args.script)?;
    let (program, script_name) = (std::env::current_exe()?, args.script.display().to_string());
    let mut sandbox = Sandbox::new(program.clone());
    let script = sandbox.compile(&script_name, &source)??;
    for axis in sweep.axes() {
        axis.values.iter().try_for_each(|value| script.params(&[(axis.name.clone(), value.clone())]).map(drop))?;
    }
    args.report.iter().chain(&args.equity).try_for_each(|path| args.check_output(path))?;

    let data = args.market_data()?;
    let has_volume = || data.symbols().any(|symbol| data.tested_bars(symbol).iter().any(|bar| !bar.volume.is_zero()));
    ensure!(
        terms.volume_share.is_none() || has_volume(),
        "--volume-share would fill nothing, since the bars have no volume"
    );
    let backtest = Backtest { program: &program, source: &source, data: &data, cash, terms };

    let params = |index| script.params(&sweep.combination(index).overrides).expect("every value was checked");
    let run = |sandbox, indexes: Vec<usize>, detail| {
        let progress = progress_bar((indexes.len() * data.times().len()) as u64, "evaluations");
        backtest.run(sandbox, &indexes, &params, detail, &|count| progress.inc(count))
    };
    let shown = args.top.map_or(if output.json { usize::MAX } else { TABLE_ROWS }, usize::from).min(sweep.size());
    let detailed = if output.json { shown } else { 1 };
    let spool = (detailed > 1).then(Spool::default);
    let with_entries = output.json || args.fills || args.report.is_some() || args.equity.is_some();
    let entries =
        spool.as_ref().map_or(if with_entries { Entries::InMemory } else { Entries::Dropped }, Entries::Spooled);
    let detail = Detail { entries, logs: args.logs };
    // Running the best again costs less than keeping every fill of a large sweep.
    let rerun = detailed < sweep.size() && (with_entries || args.logs);
    let mut runs = run(sandbox, (0..sweep.size()).collect(), if rerun { Detail::default() } else { detail })?;
    if rerun {
        let best = run(Sandbox::new(program.clone()), runs[..detailed].iter().map(|run| run.index).collect(), detail)?;
        runs.splice(..detailed, best);
    }
    if let Some(spool) = &spool {
        runs[0].entries = spool.entries(&runs[0].spooled)?;
    }

    let (script_name, spool) = (&script_name, spool.as_ref());
    let results =
        Results { backtest: &backtest, script_name, sweep: &sweep, params: &params, runs: &runs, shown, spool };
    if let Some(path) = &args.report {
        std::fs::write(path, results.report(&args.script, args.bars.first_path()))
            .with_context(|| cannot_write(path))?;
    }
    if let Some(path) = &args.equity {
        results.write_curve(path).with_context(|| cannot_write(path))?;
    }
    if output.json {
        results.print_json()?;
    } else {
        output.show(&(), |()| results.text(args.fills))?;
    }
    results.conclude()
}
