//! `--bars` and `--symbols`: the bars of a backtest.

use std::path::{Path, PathBuf};

use anyhow::Result;
use clap::builder::{PathBufValueParser, TypedValueParser};
use picket_bar_files::{BarSet, Source};

use super::SymbolList;
use super::file::FileArgs;

#[derive(Debug, Clone, clap::Args)]
#[command(next_help_heading = "Bar file")]
pub struct BarsArgs {
    /// CSV, JSON, Parquet or Feather, plain, gzipped or zipped, or a folder of them; - is standard input. May be repeated
    #[arg(long, required = true, value_name = "[SYMBOL=]FILE|DIR", value_parser = PathBufValueParser::new().try_map(source))]
    bars: Vec<Source>,
    /// Take only these, in this order [default: all]
    #[arg(long, value_name = "A,B,C|@FILE")]
    symbols: Option<SymbolList>,
    #[command(flatten)]
    format: FileArgs,
}

/// A symbol may have a `=` too, as in `EURUSD=X=euro.csv`, so the first one that leaves a path that exists divides.
fn source(path: PathBuf) -> Result<Source, &'static str> {
    let Some(text) = path.to_str().filter(|text| text.contains('=') && !path.exists()) else {
        return Ok(Source { symbol: None, path });
    };
    let ways = || text.match_indices('=').map(|(at, _)| (text[..at].trim(), &text[at + 1..]));
    match ways().find(|(_, path)| *path == "-" || Path::new(path).exists()).or_else(|| ways().next()) {
        Some((symbol, path)) if !symbol.is_empty() && !path.is_empty() => {
            Ok(Source { symbol: Some(symbol.into()), path: path.into() })
        }
        _ => Err("write SYMBOL=FILE, a file or a folder"),
    }
}

impl BarsArgs {
    /// Warns on standard error of what was skipped or looks wrong.
    pub fn load(&self) -> Result<BarSet> {
        self.format.load(&self.bars, self.symbols.as_ref().map(|picked| &picked.0[..]), &self.format.options())
    }

    /// Whether writing this file would overwrite bars.
    pub fn reads(&self, path: &Path) -> bool {
        self.bars.iter().any(|source| source.includes(path))
    }

    pub fn first_path(&self) -> &Path {
        &self.bars[0].path
    }
}
