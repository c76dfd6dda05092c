//! The commands that run a stack on this machine.

mod backup;
mod bench;
mod demo;
mod drill;
mod up;

use std::net::SocketAddr;

use anyhow::{Context, Result};
use tokio::signal::unix::{Signal, SignalKind, signal};

use super::Output;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Run 1,000 example strategies over the sample data, and show who won
    ///
    /// It starts a private stack. On a terminal it then keeps serving until Ctrl-C; otherwise it exits.
    #[command(after_help = "Examples:\n  picket demo\n  picket demo --dir ./demo")]
    Demo(demo::Args),
    /// Run the whole system on this machine, in the foreground
    ///
    /// It starts a private PostgreSQL, Redis and broker, except those that DATABASE_URL, REDIS_URL or
    /// KAFKA_BOOTSTRAP_SERVERS name. Started again on the same folder, it carries on with its data.
    /// PICKET_TOKEN replaces the operator's token.
    #[command(after_help = "Examples:\n  picket up\n  picket up --dir ./contest --workers 4 --port 9000")]
    Up(up::Args),
    /// Write the database of `picket up` to a file, while it runs or not
    #[command(after_help = "Examples:\n  picket backup monday.dump\n  picket backup monday.dump --dir ./contest")]
    Backup(backup::BackupArgs),
    /// Put a backup in the place of the database of `picket up`, which must be stopped
    ///
    /// The database that it replaces is kept in the folder. No token that has been revoked or rotated works again.
    #[command(
        after_help = "Examples:\n  picket restore monday.dump\n  picket restore monday.dump --dir ./copy --keep-tokens"
    )]
    Restore(backup::RestoreArgs),
    /// Move the database of `picket up`, which must be stopped, to the newest PostgreSQL that is installed
    ///
    /// The version that wrote it must be installed too, or on PATH. The old database is kept in the folder.
    #[command(
        after_help = "Examples:\n  picket upgrade-postgres\n  PATH=$PATH:~/pg15/bin picket upgrade-postgres --dir ./contest"
    )]
    UpgradePostgres(up::DirArg),
    /// Prove that crashes, freezes and lost messages change no fill
    ///
    /// It runs one workload on private stacks, undisturbed and then under a seeded schedule of faults,
    /// and compares every fill. A failing run keeps its folder.
    #[command(
        after_help = "Examples:\n  picket drill\n  picket drill --seeds 1..30 --jobs 2\n  picket drill --soak 20"
    )]
    Drill(drill::Args),
    /// Measure throughput, latency, CPU and memory on a private stack
    #[command(
        after_help = "Examples:\n  picket bench\n  picket bench --strategies 1000000 --paced 5 --burst 0 --takeover"
    )]
    Bench(picket_bench::BenchPlan),
    /// Run the embedded broker, which keeps nothing on disk
    #[command(hide = true, after_help = "Example:\n  picket broker --listen 0.0.0.0:9092 --advertise kafka:9092")]
    Broker {
        #[arg(long, value_name = "ADDRESS")]
        listen: SocketAddr,
        /// The address that clients are told to use, if not the one listened on
        #[arg(long, value_name = "HOST:PORT")]
        advertise: Option<String>,
    },
}

pub async fn run(command: Command, output: Output) -> Result<()> {
    match command {
        Command::Demo(args) => demo::run(args, output).await,
        Command::Up(args) => up::run(args, output).await,
        Command::Backup(args) => to_the_end(backup::back_up(args, output)).await,
        Command::Restore(args) => to_the_end(backup::restore(args, output)).await,
        Command::UpgradePostgres(dir) => to_the_end(backup::upgrade(dir, output)).await,
        Command::Drill(args) => drill::run(args, output).await,
        Command::Bench(plan) => bench::run(plan, output).await,
        Command::Broker { listen, advertise } => picket_stack::broker::serve(listen, advertise.as_deref()).await,
    }
}

/// An interrupt drops the work, which clears up after itself, and is a failure.
async fn to_the_end(work: impl Future<Output = Result<()>>) -> Result<()> {
    Interrupts::catch()?.unless(work).await.context("interrupted; nothing was changed")?
}

/// Ctrl-C and SIGTERM, caught so that stacks are stopped and temporary folders removed.
struct Interrupts([Signal; 2]);

impl Interrupts {
    fn catch() -> Result<Self> {
        Ok(Self([signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?]))
    }

    /// The result of `work`, unless an interrupt comes first.
    async fn unless<T>(&mut self, work: impl Future<Output = T>) -> Option<T> {
        let [interrupt, terminate] = &mut self.0;
        tokio::select! {
            result = work => Some(result),
            _ = interrupt.recv() => None,
            _ = terminate.recv() => None,
        }
    }
}
