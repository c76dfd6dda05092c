//! Writing a script. Neither command needs a server.

use std::fs::File;
use std::io::{ErrorKind, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use picket_backtest::{Backtest, Detail, MarketData, Run, SymbolBars};
use picket_samples::{NASDAQ, SP500};
use picket_strategy::{Obstacle, Sandbox, ScriptError, unknown_symbol};
use picket_trading::{Money, Terms, Time};
use serde::Serialize;
use serde_json::json;

use super::output::{Output, table};
use super::sweep::read_script;

const TRIAL_CASH: Money = Money::whole(100_000);
const SHOWN_LOG_LINES: usize = 10;
/// A script that names more symbols than this is not tried.
const MAX_STAND_INS: usize = 100;

const STARTER: &str = r#"# A strategy, in Starlark (a small Python). docs/scripts.md lists all that it can use.

# Defaults. Change or sweep them with --param, as in --param fast=5..14
PARAMS = {"fast": 10, "slow": 30, "share": 0.5}

# Called at the close of every bar. Orders work from the next bar's open.
def on_bar(ctx):
    # on_bar first runs when these two, and their crossing, have enough bars.
    fast = ema(ctx.params.fast)
    slow = ema(ctx.params.slow)

    if crossed_above(fast, slow):
        # Hold this share of the account's equity. Also: order_target(10), order(10, limit=99.5)
        # The stop rests from the fill on, and ends with the position. Also: take_profit=, trail=0.05
        order_target_percent(ctx.params.share, stop_loss=ctx.bar.close * 0.9)
        # ctx.state is a dict that lasts from bar to bar.
        ctx.state["entries"] = ctx.state.get("entries", 0) + 1
        print("entry", ctx.state["entries"], "at", ctx.bar.close)
    elif crossed_below(fast, slow):
        order_target(0)
"#;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Write a commented starter script to NAME.star
    #[command(after_help = "Example:\n  picket strategy new idea")]
    New {
        /// The file's name, with or without .star
        name: String,
    },
    /// Try a script on the sample data, and say whether it compiles
    #[command(after_help = "Example:\n  picket strategy check idea.star")]
    Check {
        /// The script
        file: PathBuf,
    },
}

pub fn run(command: Command, output: Output) -> Result<()> {
    match command {
        Command::New { name } => new(&name, output),
        Command::Check { file } => output.show(&check(&file)?, TryOut::describe),
    }
}

fn new(name: &str, output: Output) -> Result<()> {
    let stem = name.strip_suffix(".star").unwrap_or(name);
    if stem.is_empty() || stem.ends_with('/') {
        bail!("give the script a name, as in `picket strategy new idea`");
    }
    let file = format!("{stem}.star");
    match File::create_new(&file).and_then(|mut created| created.write_all(STARTER.as_bytes())) {
        Err(error) if error.kind() == ErrorKind::AlreadyExists => bail!("{file} already exists; choose another name"),
        written => written.with_context(|| format!("cannot write {file}"))?,
    }
    output
        .show(&json!({ "file": file }), |_| format!("Wrote {file}. Edit it, then try `picket strategy check {file}`."))
}

#[derive(Serialize)]
struct TryOut {
    file: String,
    /// Each with its default.
    params: Vec<String>,
    /// With commas between several.
    symbol: String,
    bars: usize,
    fills: u64,
    rejections: u64,
    first_rejection: Option<&'static str>,
    net_pnl: Money,
    closed_out: Option<Time>,
    /// Unless every call runs in the interpreter.
    compiled: bool,
    /// Calls that reach one of these lines run in the interpreter.
    interpreted: Vec<Obstacle>,
    /// The newest lines.
    logs: Vec<String>,
}

fn check(path: &Path) -> Result<TryOut> {
    let (file, source, program) = (path.display().to_string(), read_script(path)?, std::env::current_exe()?);
    let mut sandbox = Sandbox::new(program.clone());
    let script = sandbox.compile(&file, &source)??;
    let samples = [picket_bar_files::series(SP500.file)?, picket_bar_files::series(NASDAQ.file)?];
    let trial = |sandbox: Sandbox, symbols: &[String]| -> Result<Run> {
        let stand_in = |(symbol, sample): (&String, &picket_bar_files::Series)| SymbolBars {
            symbol: symbol.clone(),
            bars: sample.bars.clone(),
            columns: Default::default(),
        };
        let data = MarketData::new(
            samples[0].timeframe,
            symbols.iter().zip(samples.iter().cycle()).map(stand_in).collect(),
            None,
        );
        let data = &data.context("the sample has no bars")?;
        let backtest = Backtest { program: &program, source: &source, data, cash: TRIAL_CASH, terms: Terms::default() };
        let detail = Detail { logs: true, ..Detail::default() };
        Ok(backtest.run(sandbox, &[0], &|_| script.defaults.clone(), detail, &|_| ())?.remove(0))
    };

    // The samples stand in for the symbols that the script turns out to name.
    let own = [SP500, NASDAQ].map(|sample| sample.symbol.to_owned());
    let (mut symbols, mut named) = (own[..if source.contains(".symbols") { 2 } else { 1 }].to_vec(), 0);
    let run = loop {
        let run = trial(sandbox, &symbols)?;
        match run.quarantine.as_ref().and_then(|stop| unknown_symbol(&stop.reason)).filter(|_| named < MAX_STAND_INS) {
            Some(symbol) if named < symbols.len() && !source.contains(&symbols[named]) => {
                symbols[named] = symbol.into()
            }
            Some(symbol) => symbols.push(symbol.into()),
            None => break run,
        }
        named += 1;
        sandbox = Sandbox::new(program.clone());
    };
    let sample = &samples[0];
    let newest = &run.logs[run.logs.len().saturating_sub(SHOWN_LOG_LINES)..];
    let logs: Vec<_> = newest.iter().map(|line| format!("{}  {}", line.time, line.text)).collect();
    if let Some(stop) = run.quarantine {
        let error = ScriptError::new(&file, &source, stop.line, stop.reason);
        bail!("{error}\nIt stopped on the sample bar of {}.{}", stop.time, last_printed(&logs));
    }
    if let Some(shortage) = run.waits_for {
        bail!("{file} loads, but could not be tried: it needs {shortage}, and the sample has {}", sample.bars.len());
    }
    Ok(TryOut {
        file,
        params: script.defaults.iter().map(|(name, value)| format!("{name}={value}")).collect(),
        symbol: symbols.join(", "),
        bars: sample.bars.len(),
        fills: run.statistics.trades,
        rejections: run.rejections,
        first_rejection: run.first_rejection.map(|rejection| rejection.sentence()),
        net_pnl: run.statistics.net_pnl,
        closed_out: run.closed_out,
        compiled: script.is_compiled && symbols.len() == 1,
        interpreted: script.obstacles,
        logs,
    })
}

fn last_printed(logs: &[String]) -> String {
    if logs.is_empty() { String::new() } else { format!("\n\nLast printed:\n{}", logs.join("\n")) }
}

impl TryOut {
    fn describe(&self) -> String {
        let Self { file, symbol, bars, .. } = self;
        let pnl = picket_figures::display::amount(self.net_pnl);
        let row = [self.params.join(" "), self.fills.to_string(), self.rejections.to_string(), pnl];
        let figures = table(["Parameters", "Fills", "Rejections", "Net P&L"], [row]);
        let rejection = self.first_rejection.map(|why| format!("\n\nFirst rejection: {why}")).unwrap_or_default();
        let ruin = self
            .closed_out
            .map(|time| format!("\n\nThe account was closed out on {}.", time.date()))
            .unwrap_or_default();
        let logs = last_printed(&self.logs);
        let is_own = symbol.split(", ").all(|name| [SP500.symbol, NASDAQ.symbol].contains(&name));
        let stand_ins = if is_own { "" } else { ", with the sample prices in their place" };
        let (compiles, path) = (if self.compiled { " compiles, and" } else { "" }, self.path());
        format!(
            "{file}{compiles} ran on {bars} daily bars of {symbol}{stand_ins}.\n\n{figures}{rejection}{ruin}{logs}{path}"
        )
    }

    /// What keeps calls in the interpreter.
    fn path(&self) -> String {
        let heading = match (self.compiled, self.symbol.contains(", ")) {
            (true, _) if self.interpreted.is_empty() => return String::new(),
            (true, _) => "Calls that reach these lines run in the interpreter, which is slower:",
            (false, true) => "It stays in the interpreter, as every strategy on several symbols does.",
            (false, false) => "It stays in the interpreter, which is slower. These lines keep it there:",
        };
        let line = |Obstacle { line, what }: &Obstacle| format!("\n  {}:{line}: {what}", self.file);
        format!("\n\n{heading}{}", String::from_iter(self.interpreted.iter().map(line)))
    }
}
