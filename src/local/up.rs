//! `picket up`: the whole system in the foreground.

use std::io::IsTerminal;
use std::path::PathBuf;

use anyhow::{Result, ensure};
use futures::future::join_all;
use picket_client::default_dir;
use picket_stack::{ApiPort, Environment, Options, Process, Stack};
use picket_web::ACCOUNT_TOKEN_PREFIX;
use serde::Serialize;

use super::Interrupts;
use crate::output::{Output, table};

pub const DEFAULT_PORT: u16 = 8080;
/// One for each partition of the batch topic. More would stand idle.
const MAX_WORKERS: i64 = 32;
/// These describe one process, so the stack chooses them.
const ADDRESSES: [&str; 2] = ["PICKET_API_ADDR", "PICKET_OPS_ADDR"];
const SERVICES: [(&str, &str); 3] =
    [("postgres", "DATABASE_URL"), ("redis", "REDIS_URL"), ("broker", "KAFKA_BOOTSTRAP_SERVERS")];

#[derive(clap::Args)]
pub struct DirArg {
    /// Where data, secrets and logs are kept [default: ~/.local/share/picket]
    #[arg(long)]
    dir: Option<PathBuf>,
}

impl DirArg {
    pub fn path(self) -> Result<PathBuf> {
        self.dir.map_or_else(default_dir, Ok)
    }
}

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    dir: DirArg,
    /// Evaluator processes
    #[arg(long, default_value_t = 2, value_parser = clap::value_parser!(u8).range(0..=MAX_WORKERS))]
    workers: u8,
    /// The port of the API and the console [default: 8080, or a free one if that is taken]
    #[arg(long)]
    port: Option<u16>,
}

pub async fn run(args: Args, output: Output) -> Result<()> {
    let mut interrupts = Interrupts::catch()?;
    let dir = args.dir.path()?;
    let mut options = Options::new(dir, std::env::current_exe()?).workers(args.workers.into()).restarting();
    options.api_port = api_port(args.port);
    options.env = settings()?;
    eprintln!("Starting Picket in {}", options.dir.display());
    let Some(stack) = interrupts.unless(Stack::start(options)).await.transpose()? else { return Ok(()) };
    if stack.has_new_token() {
        eprintln!(
            "The operator's token is now the one in PICKET_TOKEN. It is kept, and any earlier one no longer works."
        );
    } else if std::env::var("PICKET_TOKEN").is_ok_and(|token| !token.is_empty() && token != stack.token()) {
        eprintln!("PICKET_TOKEN is not this stack's token. To make it that, start again without PICKET_URL.");
    }
    if let Some((stored, newest)) = stack.newer_postgres() {
        eprintln!(
            "The database needs PostgreSQL {stored}. Before you remove that, `picket upgrade-postgres` moves it to {newest}."
        );
    }
    output.show(&Summary::of(&stack), |summary| format!("{}\n\n{}", summary.table(), directions(&stack)))?;
    serve(&stack, &mut interrupts).await;
    Ok(())
}

/// What the shell sets for the roles.
fn settings() -> Result<Environment> {
    let mut settings: Environment = std::env::vars_os()
        .filter_map(|(variable, value)| Some((variable.into_string().ok()?, value.into_string().ok()?)))
        .filter(|(variable, value)| picket_stack::is_setting(variable) && !value.is_empty())
        .collect();
    for variable in ADDRESSES.into_iter().filter(|variable| settings.remove(*variable).is_some()) {
        eprintln!("{variable} is not used: the stack listens on loopback, and --port chooses the API's port.");
    }
    // Together they point clients at some stack, and the token may be another's or an outdated one.
    if settings.remove("PICKET_URL").is_some() {
        settings.remove("PICKET_TOKEN");
    }
    if let Some(token) = settings.get("PICKET_TOKEN") {
        ensure!(
            !token.starts_with(ACCOUNT_TOKEN_PREFIX),
            "PICKET_TOKEN holds an account's token, which must not become the operator's; unset it"
        );
        // Shells read the `env` file.
        ensure!(
            token.chars().all(|c| c.is_ascii_alphanumeric() || "-_.+/=:@%,".contains(c)),
            "PICKET_TOKEN may hold only letters, digits and - _ . + / = : @ % ,"
        );
    }
    Ok(settings)
}

pub fn api_port(chosen: Option<u16>) -> ApiPort {
    chosen.map_or(ApiPort::Preferably(DEFAULT_PORT), ApiPort::Exactly)
}

/// Reports restarts until it is interrupted, then stops the stack. A second interrupt cuts that short.
pub async fn serve(stack: &Stack, interrupts: &mut Interrupts) {
    eprintln!("Press Ctrl-C to stop.");
    interrupts.unless(join_all(stack.processes().into_iter().map(report_restarts))).await;
    interrupts.unless(stack.stop()).await;
}

async fn report_restarts(process: Process) {
    loop {
        process.started_after(process.starts()).await;
        eprintln!("{} died and was started again; see {}", process.name(), process.log_path().display());
    }
}

/// How to reach the stack. The token is shown to a person, but never written to a pipe or a log.
pub fn directions(stack: &Stack) -> String {
    let (url, env) = (stack.url(), stack.dir().join("env").display().to_string());
    let mut lines = vec![format!("Picket is ready at {url}")];
    lines.push(match std::io::stdout().is_terminal() {
        true => format!("Sign in: {url}/sign-in?token={}", stack.token()),
        false => format!("The operator's token is PICKET_TOKEN in {env}"),
    });
    if default_dir().ok().as_deref() != Some(stack.dir()) {
        let quoted = env.replace('\'', r"'\''");
        lines.push(format!("To point other commands at it: export $(grep -E '^PICKET_(URL|TOKEN)=' '{quoted}')"));
    }
    lines.join("\n")
}

#[derive(Serialize)]
struct Summary {
    url: String,
    env_file: String,
    processes: Vec<Running>,
    /// The variables that name a service outside the stack.
    outside: Vec<&'static str>,
}

#[derive(Serialize)]
struct Running {
    name: String,
    pid: Option<u32>,
    metrics: Option<String>,
}

impl Summary {
    fn of(stack: &Stack) -> Self {
        let running = |process: &Process| Running {
            name: process.name().into(),
            pid: process.pid(),
            metrics: process.operations_address().map(|address| format!("http://{address}/metrics")),
        };
        let processes: Vec<_> = stack.processes().iter().map(running).collect();
        let outside = SERVICES.iter().filter(|(name, _)| processes.iter().all(|process| process.name != *name));
        Self {
            url: stack.url().into(),
            env_file: stack.dir().join("env").display().to_string(),
            outside: outside.map(|(_, variable)| *variable).collect(),
            processes,
        }
    }

    fn table(&self) -> String {
        let rows = self.processes.iter().map(|Running { name, pid, metrics }| {
            [name.clone(), pid.map(|pid| pid.to_string()).unwrap_or_default(), metrics.clone().unwrap_or_default()]
        });
        let outside = self.outside.iter().map(|variable| format!("\nUsing the server that {variable} names."));
        table(["Process", "Pid", "Metrics"], rows) + &outside.collect::<String>()
    }
}
