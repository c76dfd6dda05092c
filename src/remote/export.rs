//! `picket export`: an account's history as CSV.

use std::io::Write;
use std::path::PathBuf;

use anyhow::{Context, Result};
use picket_client::Client;
use serde_json::Value;

use super::account::route;
use super::answers::{Pages, text};
use crate::output::Output;

/// Write an account's fills, orders or equity as CSV
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  picket export fills idea-5 > fills.csv\n  picket export equity alice --output equity.csv"
)]
pub struct Args {
    what: History,
    /// A strategy or a trader. Without it, the account that PICKET_TOKEN belongs to
    #[arg(value_parser = super::name)]
    name: Option<String>,
    /// Write to this file instead of standard output
    #[arg(long, short, value_name = "FILE")]
    output: Option<PathBuf>,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum History {
    Fills,
    Orders,
    Equity,
}

impl History {
    fn route(self) -> &'static str {
        match self {
            Self::Fills => "fills",
            Self::Orders => "orders",
            Self::Equity => "equity",
        }
    }

    fn header(self) -> &'static str {
        match self {
            Self::Fills => "number,order,time,symbol,side,quantity,price,charges,realised",
            Self::Orders => {
                "order,placed_at,symbol,side,type,quantity,limit_price,stop_price,bars,status,code,reason,filled_quantity,fill_price"
            }
            Self::Equity => "time,equity,drawdown",
        }
    }
}

pub async fn run(args: Args, client: &Client, output: Output) -> Result<()> {
    let path = route(args.name.as_deref(), &[args.what.route()]);
    // All is fetched first, so that a failure leaves an earlier file as it was.
    let rows: Vec<Value> = match args.what {
        History::Equity => client.get(&path).await?,
        _ => Pages::new(client, &path, &[]).all().await?,
    };
    let bytes = if output.json { format!("{:#}\n", Value::from(rows)).into_bytes() } else { csv(args.what, &rows)? };
    match args.output {
        Some(file) => std::fs::write(&file, bytes).with_context(|| format!("cannot write {}", file.display())),
        None => Ok(std::io::stdout().write_all(&bytes)?),
    }
}

fn csv(what: History, rows: &[Value]) -> Result<Vec<u8>> {
    let mut writer = csv::Writer::from_writer(Vec::new());
    writer.write_record(what.header().split(','))?;
    for row in rows {
        writer.write_record(what.header().split(',').map(|column| match column {
            // A spreadsheet would turn the whole id, such as 3-12, into a date.
            "order" => text(row.get("order_id").unwrap_or(&row["id"])).rsplit('-').next().unwrap_or_default().into(),
            "symbol" => inert(&text(&row[column])),
            _ => text(&row[column]),
        }))?;
    }
    Ok(writer.into_inner()?)
}

/// Puts an apostrophe wherever a spreadsheet could start a formula: at the start, and after a
/// semicolon, at which many of them split a line whatever the quotes say.
fn inert(name: &str) -> String {
    let guard = |part: &str| match part
        .trim_start_matches([' ', '"'])
        .starts_with(['=', '+', '-', '@', '＝', '＋', '－', '＠'])
    {
        true => format!("'{part}"),
        false => part.to_owned(),
    };
    name.split(';').map(guard).collect::<Vec<_>>().join(";")
}
