//! One process for each role. They take their settings from the environment.

use anyhow::Result;
use picket_platform::db::Db;
use picket_platform::worker::Fleet;
use picket_platform::{Role, Settings, schema};
use serde_json::json;

use super::Output;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Create or upgrade the database's tables
    #[command(after_help = "Example:\n  DATABASE_URL=postgres://picket:SECRET@db/picket picket migrate")]
    Migrate,
    /// Run a dispatcher, which cuts bars and commands into batches
    #[command(after_help = joining("dispatcher"))]
    Dispatcher,
    /// Run a worker, which evaluates strategies
    #[command(after_help = joining("evaluator --fleet next"))]
    Evaluator {
        /// A new fleet is a shadow until it is given shards
        #[arg(long, default_value = "main", env = "PICKET_FLEET")]
        fleet: Fleet,
    },
    /// Run an order gateway, which admits and fills orders
    #[command(after_help = joining("order-gateway"))]
    OrderGateway,
    /// Run a ledger, which books trades and keeps the leaderboard
    #[command(after_help = joining("ledger"))]
    Ledger,
    /// Run the HTTP API and the console
    #[command(after_help = joining("api"))]
    Api,
}

fn joining(role: &str) -> String {
    format!("Example, joining the local stack in folder D:\n  env $(cat D/env) picket {role}")
}

pub async fn run(command: Command, output: Output) -> Result<()> {
    match command {
        Command::Migrate => {
            let applied = schema::migrate(&Db::connect(&Settings::from_env()?, "migrate")?).await?;
            output.show(&json!({ "version": schema::VERSION, "applied": applied }), |_| {
                format!("The schema is at version {} ({applied} applied now).", schema::VERSION)
            })?;
        }
        Command::Dispatcher => Role::run("dispatcher", picket_dispatcher::run).await?,
        Command::Evaluator { fleet } => {
            let program = std::env::current_exe()?;
            Role::run("evaluator", |role| picket_evaluator::run(role, fleet, program)).await?;
        }
        Command::OrderGateway => Role::run("order-gateway", picket_order_gateway::run).await?,
        Command::Ledger => Role::run("ledger", picket_ledger::run).await?,
        Command::Api => {
            let program = std::env::current_exe()?;
            Role::run("api", |role| picket_web::run(role, program)).await?;
        }
    }
    Ok(())
}
