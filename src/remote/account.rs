//! `picket account`.

use anyhow::Result;
use picket_client::Client;
use reqwest::Method;
use serde_json::{Map, Value, json};

use super::answers::{books, facts, text};
use crate::output::Output;
use crate::sweep::AccountArgs;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Open an account and print its token
    #[command(after_help = "Example:\n  picket account create alice --cash 25000 --board spring-cup")]
    Create {
        /// Shown on the public leaderboard
        #[arg(value_parser = super::name)]
        name: String,
        #[command(flatten)]
        opening: Opening,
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
    /// Show cash, positions and P&L
    #[command(after_help = "Examples:\n  picket account show alice\n  PICKET_TOKEN=$ALICES_TOKEN picket account show")]
    Show {
        /// Without it, the account that PICKET_TOKEN belongs to
        #[arg(value_parser = super::name)]
        name: Option<String>,
    },
}

#[derive(clap::Args)]
pub struct Opening {
    #[command(flatten)]
    account: AccountArgs,
    /// Also rank it on a leaderboard of this name
    #[arg(long, value_name = "NAME")]
    board: Option<String>,
}

impl Opening {
    /// Adds the account's fields to a request's body.
    pub fn with(&self, body: Value) -> Result<Value> {
        let (cash, terms) = self.account.opening()?;
        Ok(merged([body, json!({ "cash": cash, "board": self.board }), json!(terms)]))
    }
}

fn merged(objects: impl IntoIterator<Item = Value>) -> Value {
    objects
        .into_iter()
        .flat_map(|object| if let Value::Object(fields) = object { fields } else { Map::new() })
        .collect()
}

/// The route of a named account, or of the token's own.
pub fn route<'a>(name: Option<&'a str>, rest: &[&'a str]) -> Vec<&'a str> {
    [name.map_or(vec!["account"], |name| vec!["accounts", name]), rest.to_vec()].concat()
}

pub async fn run(command: Command, client: &Client, output: Output) -> Result<()> {
    let token = |account: &Value| format!("Its token is shown only this once:\n\n  {}", text(&account["token"]));
    match command {
        Command::Create { name, opening } => {
            let account: Value = client.post(&["accounts"], &opening.with(json!({ "name": name }))?).await?;
            let cash = text(&account["opening_cash"]);
            output.show(&account, |account| format!("Opened {name} with {cash} in cash. {}", token(account)))
        }
        Command::Rotate { name } => {
            let account = client.post(&["accounts", &name, "token"], &json!({})).await?;
            output.show(&account, |account| format!("Any earlier token of {name} has ended. {}", token(account)))
        }
        Command::Revoke { name } => {
            let account: Value = client.json(client.request(Method::DELETE, &["accounts", &name, "token"])).await?;
            output.show(&account, |_| format!("{name} now has no token; `picket account rotate` issues one."))
        }
        Command::Show { name } => {
            let name = name.as_deref();
            let account = merged([client.get(&route(name, &[])).await?, client.get(&route(name, &["pnl"])).await?]);
            let revoked =
                if account["kind"] == "trader" && account["token_issued_at"].is_null() { "revoked" } else { "" };
            let head =
                facts([("name", text(&account["name"])), ("kind", text(&account["kind"])), ("token", revoked.into())]);
            output.show(&account, |account| format!("{head}\n{}", books(account)))
        }
    }
}
