//! What the commands that change stored history share. Each shows what it would do, and does it with `--yes`.

use anyhow::Result;
use picket_api::{Act, ActKind, BarChange, Consent, Extent, Prices, Prune};
use picket_client::Client;
use picket_figures::display::{counted, moment};
use picket_trading::Time;

use crate::cutover::author;
use crate::output::{Output, cells, table};
use crate::remote::describe::list;

const SHOWN_CHANGES: usize = 20;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Delete old orders, fills and events, keeping every balance
    #[command(after_help = "Example:\n  picket prune --before 2024-01-01 --yes")]
    Prune {
        /// UTC unless it has an offset
        #[arg(long, value_name = "TIME", value_parser = crate::strategy::time)]
        before: Time,
        #[command(flatten)]
        consent: ConsentArgs,
    },
    /// List what has been mended and deleted, newest first
    #[command(after_help = "Example:\n  picket acts")]
    Acts {
        /// How many to show
        #[arg(long, default_value_t = 100)]
        limit: u32,
    },
}

#[derive(clap::Args)]
pub struct ConsentArgs {
    /// Do it. Without this, it only shows what would change
    #[arg(long)]
    yes: bool,
    /// For the record that `picket acts` shows
    #[arg(long, default_value = "", hide_default_value = true)]
    reason: String,
}

impl ConsentArgs {
    pub fn consent(&self) -> Consent {
        Consent { apply: self.yes, by: author(&self.reason) }
    }
}

pub async fn run(command: Command, output: Output) -> Result<()> {
    let client = Client::from_env()?;
    match command {
        Command::Prune { before, consent } => {
            output.show(&client.prune(&Prune { before, consent: consent.consent() }).await?, describe)
        }
        Command::Acts { limit } => {
            let row = |it: &Act| cells([&moment(it.at), &it.operator, &it.kind, &it.subject, &summary(it), &it.reason]);
            let header = ["at", "operator", "act", "of", "extent", "reason"];
            output
                .show(&client.acts(limit).await?, |acts| list(header, acts, row, "Nothing has been mended or deleted."))
        }
    }
}

fn summary(Act { kind, extent, .. }: &Act) -> String {
    let (orders, entries) = (counted(extent.orders, "order", "orders"), counted(extent.entries, "entry", "entries"));
    let rows = format!("{orders} and {entries} in the ledger");
    match kind {
        ActKind::Mend | ActKind::Drop => {
            let (bars, strategies) =
                (counted(extent.bars, "bar", "bars"), counted(extent.accounts, "strategy", "strategies"));
            format!("{bars}, and with that {strategies} with {rows}")
        }
        ActKind::Delete => format!("{} with {rows}", counted(extent.accounts, "account", "accounts")),
        ActKind::Prune => rows,
    }
}

pub fn describe(act: &Act) -> String {
    let recomputing = match act.id {
        Some(_) => "The strategies are being recomputed from their start; `picket status` shows how far they are.",
        None => "The strategies would be recomputed from their start.",
    };
    describe_with(act, recomputing)
}

/// Once the fleet has caught up with it.
pub fn describe_settled(act: &Act) -> String {
    describe_with(act, "The strategies have been recomputed from their start.")
}

fn describe_with(act: &Act, recomputing: &str) -> String {
    let Extent { bars, newer_bars, accounts, busy_accounts, orders, entries, standing_fills } = act.extent;
    let is_mend = matches!(act.kind, ActKind::Mend | ActKind::Drop);
    let mut lines = Vec::from_iter((!act.changes.is_empty()).then(|| changes(&act.changes) + "\n"));
    let [wish, deed] = if is_mend { ["would change", "Changed"] } else { ["would delete", "Deleted"] };
    lines.push(match act.id {
        Some(_) => format!("{deed} {}.", summary(act)),
        None if bars + accounts + orders + entries == 0 => "There is nothing to change.".into(),
        None => format!("This {wish} {}. Run it with --yes to go ahead.", summary(act)),
    });
    let notes = [
        (is_mend && accounts > 0, recomputing.into()),
        (
            standing_fills > 0,
            format!("Traders keep the {} that they had on these bars.", counted(standing_fills, "fill", "fills")),
        ),
        (
            newer_bars > 0,
            format!(
                "Left out: {} after the stream's last, for `picket bars replay`.",
                counted(newer_bars, "bar", "bars")
            ),
        ),
        (
            busy_accounts > 0,
            format!("Left out: {} that kept trading; run it again.", counted(busy_accounts, "account", "accounts")),
        ),
    ];
    lines.extend(notes.into_iter().filter_map(|(holds, note)| holds.then_some(note)));
    lines.join("\n")
}

fn changes(changes: &[BarChange]) -> String {
    let prices = |bar: Option<Prices>| {
        let Some(Prices { open, high, low, close, volume, split, dividend }) = bar else { return "no bar".into() };
        let actions = [split.map(|it| format!(", split {it}")), dividend.map(|it| format!(", dividend {it}"))];
        format!("{open} {high} {low} {close} {volume}{}", String::from_iter(actions.into_iter().flatten()))
    };
    let row = |it: &BarChange| [moment(it.time), prices(it.before), prices(it.after)];
    let shown =
        table(["bar", "was (open high low close volume)", "becomes"], changes.iter().take(SHOWN_CHANGES).map(row));
    match changes.len().saturating_sub(SHOWN_CHANGES) {
        0 => shown,
        more => format!("{shown}\n and {more} more, which --json lists"),
    }
}
