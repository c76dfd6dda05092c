//! `picket leaderboard`.

use anyhow::Result;
use picket_api::{RankQuery, Ranking, Standings, StandingsQuery};
use picket_client::Client;
use picket_figures::display;

use crate::output::{Output, table};

/// Rank accounts by net P&L
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  picket leaderboard --top 50 --page 2\n  picket leaderboard alice --board spring-cup"
)]
pub struct Args {
    /// Show only this account's rank
    #[arg(conflicts_with_all = ["top", "page"], value_parser = super::name)]
    name: Option<String>,
    /// Rank only the accounts of this board
    #[arg(long)]
    board: Option<String>,
    /// Rows on a page, up to 1000
    #[arg(long, value_name = "N", default_value_t = 20, value_parser = clap::value_parser!(u32).range(1..=1000))]
    top: u32,
    /// Which page to show
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = clap::value_parser!(u32).range(1..))]
    page: u32,
}

pub async fn run(args: Args, client: &Client, output: Output) -> Result<()> {
    let board = args.board.clone();
    if let Some(name) = &args.name {
        let entry = client.rank(name, &RankQuery { board }).await?;
        return output.show(&entry, |entry| ranks(std::slice::from_ref(entry)));
    }
    let offset = (args.page - 1).saturating_mul(args.top);
    let standings = client.standings(&StandingsQuery { board, offset, limit: Some(args.top) }).await?;
    output.show(&standings, |Standings { total, entries }| match (total, entries.len() as u64, &args.board) {
        (0, _, Some(board)) => format!("No account is on the board {board:?}."),
        (0, _, None) => "No accounts yet; `picket strategy add` and `picket account create` open them.".into(),
        (_, 0, _) => format!("The leaderboard ends at rank {total}."),
        (_, shown, _) if shown == *total => ranks(entries),
        (_, shown, _) => format!("{}\n\n{shown} of {total} accounts.", ranks(entries)),
    })
}

fn ranks(entries: &[Ranking]) -> String {
    let row = |entry: &Ranking| {
        let (pnl, gain) = (display::amount(entry.net_pnl), display::percent(entry.r#return));
        [entry.rank.to_string(), entry.name.clone(), entry.kind.to_string(), pnl, gain, entry.trades.to_string()]
    };
    table(["rank", "name", "kind", "net P&L", "return", "trades"], entries.iter().map(row))
}
