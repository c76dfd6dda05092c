//! `picket account`.

use anyhow::Result;
use picket_api::{AccountKind, Issued, NewAccount, Opening, Pnl, Profile};
use picket_client::Client;
use serde::Serialize;

use super::describe::{books, facts, or_blank};
use crate::output::Output;
use crate::sweep::AccountArgs;
use crate::upkeep::{self, ConsentArgs};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Open an account and print its token
    #[command(after_help = "Example:\n  picket account create alice --cash 25000 --board spring-cup")]
    Create {
        /// Shown on the public leaderboard
        #[arg(value_parser = super::name)]
        name: String,
        #[command(flatten)]
        opening: OpeningArgs,
    },
    /// Print a new token; the old one stops working at once
    #[command(after_help = "Example:\n  picket account rotate alice")]
    Rotate {
        /// The trader's or bot's account
        #[arg(value_parser = super::name)]
        name: String,
    },
    /// End the account's token; its open orders keep working
    #[command(after_help = "Example:\n  picket account revoke alice")]
    Revoke {
        /// The trader's or bot's account
        #[arg(value_parser = super::name)]
        name: String,
    },
    /// Delete the account, with its orders and trades
    #[command(after_help = "Example:\n  picket account delete alice --yes")]
    Delete {
        /// The trader's or bot's account
        #[arg(value_parser = super::name)]
        name: String,
        #[command(flatten)]
        consent: ConsentArgs,
    },
    /// Show cash, positions and P&L
    #[command(after_help = "Examples:\n  picket account show alice\n  PICKET_TOKEN=$ALICES_TOKEN picket account show")]
    Show {
        /// Without it, the account that PICKET_TOKEN belongs to
        #[arg(value_parser = super::name)]
        name: Option<String>,
    },
}

#[derive(clap::Args)]
pub struct OpeningArgs {
    #[command(flatten)]
    account: AccountArgs,
    /// Also rank it on a leaderboard of this name
    #[arg(long, value_name = "NAME")]
    board: Option<String>,
}

impl OpeningArgs {
    pub fn opening(self) -> Result<Opening> {
        let (cash, terms) = self.account.opening()?;
        Ok(Opening { cash, terms, board: self.board })
    }
}

pub async fn run(command: Command, client: &Client, output: Output) -> Result<()> {
    let token = |issued: &Issued| format!("Its token is shown only this once:\n\n  {}", issued.token);
    match command {
        Command::Create { name, opening } => {
            let issued = client.create_account(&NewAccount::new(name.clone(), opening.opening()?)).await?;
            let cash = issued.account.opening_cash;
            output.show(&issued, |issued| format!("Opened {name} with {cash} in cash. {}", token(issued)))
        }
        Command::Rotate { name } => {
            let issued = client.rotate_token(&name).await?;
            output.show(&issued, |issued| format!("Any earlier token of {name} has ended. {}", token(issued)))
        }
        Command::Revoke { name } => {
            let account = client.revoke_token(&name).await?;
            output.show(&account, |_| format!("{name} now has no token; `picket account rotate` issues one."))
        }
        Command::Delete { name, consent } => {
            output.show(&client.delete_account(&name, &consent.consent()).await?, upkeep::describe)
        }
        Command::Show { name } => {
            show(&client.profile(name.as_deref()).await?, &client.pnl(name.as_deref()).await?, output)
        }
    }
}

fn show(profile: &Profile, pnl: &Pnl, output: Output) -> Result<()> {
    #[derive(Serialize)]
    struct Both<'a> {
        #[serde(flatten)]
        profile: &'a Profile,
        #[serde(flatten)]
        pnl: &'a Pnl,
    }
    let revoked = profile.kind == AccountKind::Trader && profile.token_issued_at.is_none();
    let token = or_blank(revoked.then_some("revoked"));
    let head = facts([("name", profile.name.clone()), ("kind", profile.kind.to_string()), ("token", token)]);
    // Both have the opening cash, and a value keeps it once.
    let both = serde_json::to_value(Both { profile, pnl })?;
    output.show(&both, |_| format!("{head}\n{}", books(pnl, &profile.terms, profile.board.as_deref())))
}
