//! A stack's private database on its own: dumping it, and putting another in its place.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::process::Stdio;

use anyhow::{Context, Result, ensure};
use nix::sys::signal::Signal;
use picket_platform::setting;
use url::Url;

use super::folder::{self, Folder, Secrets};
use super::port::Port;
use super::postgres::{self, Cluster};
use super::process::{Process, die_with_this_thread};
use super::programs::{Major, Programs};

/// Writes the database of the stack in `dir` to `file`, whether or not the stack is running.
pub async fn dump(dir: &Path, file: &File) -> Result<()> {
    let secrets = folder::read_secrets(dir)?;
    if !folder::is_in_use(dir)? {
        let vault = Vault::open(dir)?;
        let server = vault.serve().await?;
        server.dump(file).await?;
        server.stop().await;
        return Ok(());
    }
    let url = picket_client::read_env(dir).ok().and_then(|mut env| env.remove("DATABASE_URL"));
    let url = url.with_context(|| format!("the stack in {} is starting or stopping; try again", dir.display()))?;
    ensure_private(&url, &secrets)?;
    let version: i32 = postgres::connect(&url)
        .await?
        .query_one("SELECT current_setting('server_version_num')::int / 10000", &[])
        .await?
        .get(0);
    dump_with(&Programs::for_data_of(version.cast_unsigned())?, &url, file).await
}

/// The folder of a stack that is not running, and cannot start while this exists.
pub struct Vault {
    folder: Folder,
    secrets: Secrets,
}

/// PostgreSQL alone, on a port that no role knows.
pub struct Server {
    cluster: Cluster,
    process: Process,
    url: String,
    _port: Port,
}

/// A database that is to replace the stack's. Dropped, it is deleted.
pub struct Draft(Server);

impl Vault {
    /// Makes the folder if there is none.
    pub fn open(dir: &Path) -> Result<Self> {
        ensure!(!folder::is_in_use(dir)?, "a stack is running in {}; stop it first", dir.display());
        let folder = Folder::open(dir)?;
        let secrets = folder.secrets()?;
        setting::<String>("DATABASE_URL")?.iter().try_for_each(|url| ensure_private(url, &secrets))?;
        Ok(Self { folder, secrets })
    }

    pub fn open_existing(dir: &Path) -> Result<Self> {
        folder::read_secrets(dir).and_then(|_| Self::open(dir))
    }

    /// The major version of PostgreSQL that wrote its database.
    pub fn version(&self) -> Result<Major> {
        postgres::stored_version(&self.folder)?
            .with_context(|| format!("{} holds no database", self.folder.path().display()))
    }

    pub async fn serve(&self) -> Result<Server> {
        self.version()?;
        self.start(Cluster::open(&self.folder, &self.secrets).await?).await
    }

    /// Makes the database if there is none. Nothing waits for the disk, so a crash may ruin it.
    pub async fn serve_disposable(&self) -> Result<Server> {
        self.start(Cluster::open(&self.folder, &self.secrets).await?.disposable()).await
    }

    /// Loads a dump into a new database, and leaves the stack's as it is.
    pub async fn load(&self, dump: File, programs: Programs) -> Result<Draft> {
        let draft = Draft(self.start(Cluster::draft(&self.folder, &self.secrets, programs).await?).await?);
        let Draft(Server { cluster, url, .. }) = &draft;
        let arguments = ["--no-owner", "--no-privileges", "--single-transaction"];
        run(cluster.programs(), "pg_restore", &arguments, url, dump.into(), Stdio::null()).await?;
        // A dump has no statistics, and without them the first plans scan whole tables.
        postgres::connect(url).await?.batch_execute("ANALYZE").await?;
        Ok(draft)
    }

    async fn start(&self, cluster: Cluster) -> Result<Server> {
        let port = Port::any()?;
        let process = Process::new(cluster.clone().spec(port.address()), self.folder.log("postgres"));
        let server = Server { cluster, process, url: postgres::url(&self.secrets, port.number()), _port: port };
        server.process.start();
        server.process.ready().await?;
        Ok(server)
    }
}

impl Server {
    pub fn url(&self) -> &str {
        &self.url
    }

    pub async fn dump(&self, file: &File) -> Result<()> {
        dump_with(self.cluster.programs(), &self.url, file).await
    }

    pub async fn stop(self) {
        self.process.stop().await;
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.process.abandon();
    }
}

impl Draft {
    pub fn url(&self) -> &str {
        self.0.url()
    }

    /// Makes it the stack's database, and says where the one before it is kept.
    pub async fn adopt(self) -> Result<Option<PathBuf>> {
        self.0.process.stop().await;
        self.0.cluster.adopt()
    }
}

impl Drop for Draft {
    fn drop(&mut self) {
        self.0.process.abandon();
        self.0.cluster.discard_draft();
    }
}

fn ensure_private(url: &str, secrets: &Secrets) -> Result<()> {
    ensure!(
        Url::parse(url).is_ok_and(|parsed| url == postgres::url(secrets, parsed.port().unwrap_or_default())),
        "DATABASE_URL names a server outside the stack's folder; use pg_dump and pg_restore on that one, as docs/operations.md says"
    );
    Ok(())
}

async fn dump_with(programs: &Programs, url: &str, file: &File) -> Result<()> {
    run(programs, "pg_dump", &["--format=custom"], url, Stdio::null(), file.try_clone()?.into()).await
}

async fn run(
    programs: &Programs,
    name: &str,
    arguments: &[&str],
    url: &str,
    input: Stdio,
    output: Stdio,
) -> Result<()> {
    let (mut url, program) = (Url::parse(url)?, programs.path(name));
    let mut command = tokio::process::Command::new(&program);
    // Every user can read a command line.
    command.env_clear().env("PGPASSWORD", url.password().unwrap_or_default());
    _ = url.set_password(None);
    command.args(arguments).args(["--dbname", url.as_str()]).stdin(input).stdout(output).stderr(Stdio::piped());
    die_with_this_thread(command.as_std_mut(), Signal::SIGKILL);
    let child = command.kill_on_drop(true).spawn().with_context(|| format!("cannot run {}", program.display()))?;
    let ended = child.wait_with_output().await?;
    ensure!(
        ended.status.success(),
        "{name} failed ({}): {}",
        ended.status,
        String::from_utf8_lossy(&ended.stderr).trim()
    );
    Ok(())
}
