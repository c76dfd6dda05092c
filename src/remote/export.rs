//! `picket export`: an account's history as CSV.

use std::io::Write;
use std::path::PathBuf;

use anyhow::{Context, Result};
use picket_api::{AdjustmentRecord, FillRecord, OrderRecord};
use picket_client::Client;
use picket_figures::EquityPoint;
use serde::Serialize;

use super::describe::or_blank;
use crate::output::{Output, cells};

/// Write an account's fills, orders, adjustments or equity as CSV
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  picket export fills idea-5 > fills.csv\n  picket export equity alice --output equity.csv"
)]
pub struct Args {
    what: Export,
    /// A strategy or a trader. Without it, the account that PICKET_TOKEN belongs to
    #[arg(value_parser = super::name)]
    name: Option<String>,
    /// Write to this file instead of standard output
    #[arg(long, short, value_name = "FILE")]
    output: Option<PathBuf>,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Export {
    Fills,
    Orders,
    /// Splits, dividends and interest
    Adjustments,
    Equity,
}

pub async fn run(args: Args, client: &Client, output: Output) -> Result<()> {
    let name = args.name.as_deref();
    // All is fetched first, so that a failure leaves an earlier file as it was.
    let bytes = match args.what {
        Export::Fills => render(&client.fills(name).await?, output, FILL, fill),
        Export::Orders => render(&client.orders(name).await?, output, ORDER, order),
        Export::Adjustments => render(&client.adjustments(name).await?, output, ADJUSTMENT, adjustment),
        Export::Equity => render(&client.equity(name).await?, output, POINT, |record| point(&record.point)),
    }?;
    match args.output {
        Some(file) => std::fs::write(&file, bytes).with_context(|| format!("cannot write {}", file.display())),
        None => Ok(std::io::stdout().write_all(&bytes)?),
    }
}

fn render<T: Serialize, const N: usize>(
    rows: &[T],
    output: Output,
    header: [&str; N],
    row: fn(&T) -> [String; N],
) -> Result<Vec<u8>> {
    if output.json {
        return Ok((serde_json::to_string_pretty(rows)? + "\n").into_bytes());
    }
    let mut writer = csv::Writer::from_writer(Vec::new());
    writer.write_record(header)?;
    rows.iter().try_for_each(|one| writer.write_record(row(one)))?;
    Ok(writer.into_inner()?)
}

// `order` is the number alone: a spreadsheet would turn the whole id, such as 3-12, into a date.
const FILL: [&str; 9] = ["number", "order", "time", "symbol", "side", "quantity", "price", "charges", "realised"];

fn fill(fill: &FillRecord) -> [String; 9] {
    let FillRecord { number, order_id, time, symbol, side, quantity, price, charges, realised } = fill;
    cells([number, &order_id.number, time, &inert(symbol), &side.name(), quantity, price, charges, realised])
}

const ORDER: [&str; 14] = [
    "order",
    "placed_at",
    "symbol",
    "side",
    "type",
    "quantity",
    "limit_price",
    "stop_price",
    "bars",
    "status",
    "code",
    "reason",
    "filled_quantity",
    "fill_price",
];

fn order(order: &OrderRecord) -> [String; 14] {
    cells([
        &order.id.number,
        &order.placed_at,
        &inert(&order.symbol),
        &order.side.name(),
        &order.r#type.name(),
        &order.quantity,
        &or_blank(order.limit_price),
        &or_blank(order.stop_price),
        &or_blank(order.bars),
        &order.status,
        &or_blank(order.code.as_ref()),
        &or_blank(order.reason.as_ref()),
        &order.filled_quantity,
        &or_blank(order.fill_price),
    ])
}

const ADJUSTMENT: [&str; 8] = ["number", "time", "kind", "symbol", "split", "dividend", "quantity", "cash"];

fn adjustment(
    AdjustmentRecord { number, time, kind, symbol, split, dividend, quantity, cash }: &AdjustmentRecord,
) -> [String; 8] {
    let symbol = or_blank(symbol.as_deref().map(inert));
    cells([number, time, kind, &symbol, &or_blank(*split), &or_blank(*dividend), quantity, cash])
}

const POINT: [&str; 3] = ["time", "equity", "drawdown"];

fn point(EquityPoint { time, equity, drawdown }: &EquityPoint) -> [String; 3] {
    cells([time, equity, drawdown])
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
