//! A private PostgreSQL, run from the system's programs.

use std::fs::{self, DirBuilder, File};
use std::net::SocketAddr;
use std::os::fd::AsRawFd;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, chown};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Duration;

use anyhow::{Context, Result};
use nix::fcntl::{FcntlArg, FdFlag, fcntl};
use nix::sys::signal::Signal;
use nix::unistd::{Uid, User};

use super::folder::{self, Folder, Secrets};
use super::process::{Probe, Process, Spec};
use super::programs::{Major, Programs};

pub const FOLDER: &str = "postgres";
/// The databases in that folder: the stack's, one that is being made, and one that is about to be the stack's.
const DATA: &str = "data";
const DRAFT: &str = "new";
const FINISHED: &str = "finished";
/// How long the processes of an earlier server may take to exit.
const EXIT_PATIENCE: Duration = Duration::from_secs(30);

const SETTINGS: &[&str] = &[
    "listen_addresses=127.0.0.1",
    // The path of a Unix socket is limited to about 100 bytes.
    "unix_socket_directories=",
    "max_connections=300",
    "fsync=on",
    "synchronous_commit=on",
    "shared_buffers=512MB",
    "work_mem=32MB",
    // Nothing replicates from this server, and rare checkpoints mean few full-page writes.
    "wal_level=minimal",
    "max_wal_senders=0",
    "max_wal_size=2GB",
    "checkpoint_timeout=15min",
    // Checkpoints, cursors and messages turn over in seconds, so dead rows must go as fast.
    "autovacuum_naptime=10s",
    "autovacuum_vacuum_cost_limit=2000",
    // The statements are short: compiling them or starting helpers costs more than it saves.
    "jit=off",
    "max_parallel_workers_per_gather=0",
    "random_page_cost=1.1",
    "log_line_prefix=%m [%p] %a ",
];

/// These override those above, for a database that is thrown away and whose plans must not change by themselves.
const DISPOSABLE: &[&str] =
    &["fsync=off", "synchronous_commit=off", "full_page_writes=off", "autovacuum=off", "max_wal_size=256MB"];

pub fn url(secrets: &Secrets, port: u16) -> String {
    format!("postgres://picket:{}@127.0.0.1:{port}/postgres", secrets.postgres)
}

pub async fn connect(url: &str) -> Result<tokio_postgres::Client> {
    let (client, connection) = tokio_postgres::connect(url, tokio_postgres::NoTls).await?;
    tokio::spawn(connection);
    Ok(client)
}

/// The major version that wrote the folder's database, if it has one.
pub fn stored_version(folder: &Folder) -> Result<Option<Major>> {
    let home = folder.path().join(FOLDER);
    put_in_place(&home)?;
    let file = home.join(DATA).join("PG_VERSION");
    let read = || anyhow::Ok(fs::read_to_string(&file)?.trim().parse()?);
    file.with_file_name("")
        .exists()
        .then(|| read().with_context(|| format!("cannot read {}", file.display())))
        .transpose()
}

/// Makes a finished database the stack's, and says where the one before it went. Cut short, the next call completes it.
fn put_in_place(home: &Path) -> Result<Option<PathBuf>> {
    let (finished, data) = (home.join(FINISHED), home.join(DATA));
    if !finished.exists() {
        return Ok(None);
    }
    let now = jiff::Timestamp::now().strftime("%Y%m%dT%H%M%S%.3fZ");
    let aside = data.exists().then(|| home.join(format!("replaced-{now}")));
    aside.iter().try_for_each(|aside| fs::rename(&data, aside))?;
    fs::rename(finished, data)?;
    File::open(home)?.sync_all()?;
    Ok(aside)
}

#[derive(Clone)]
pub struct Cluster {
    programs: Programs,
    home: PathBuf,
    /// Its folder in `home`.
    name: &'static str,
    /// The user and group to become. PostgreSQL refuses to run as root.
    owner: Option<(u32, u32)>,
    password: String,
    overrides: &'static [&'static str],
}

impl Cluster {
    /// The stack's database. Runs `initdb` on first use.
    pub async fn open(folder: &Folder, secrets: &Secrets) -> Result<Self> {
        let programs = match stored_version(folder)? {
            Some(version) => Programs::for_data_of(version)?,
            None => {
                let draft = Self::draft(folder, secrets, Programs::usual()?).await?;
                draft.adopt()?;
                draft.programs
            }
        };
        Self::at(folder, secrets, programs, DATA)
    }

    /// An empty database beside the stack's, which counts for nothing until it is adopted.
    pub async fn draft(folder: &Folder, secrets: &Secrets, programs: Programs) -> Result<Self> {
        let draft = Self::at(folder, secrets, programs, DRAFT)?;
        draft.initialise(folder).await?;
        Ok(draft)
    }

    /// Makes a stopped draft the stack's database, and says where the one before it went.
    pub fn adopt(&self) -> Result<Option<PathBuf>> {
        fs::rename(self.home.join(DRAFT), self.home.join(FINISHED))?;
        put_in_place(&self.home)
    }

    pub fn discard_draft(&self) {
        let _ = fs::remove_dir_all(self.home.join(DRAFT));
    }

    pub fn disposable(self) -> Self {
        Self { overrides: DISPOSABLE, ..self }
    }

    pub fn programs(&self) -> &Programs {
        &self.programs
    }

    fn at(folder: &Folder, secrets: &Secrets, programs: Programs, name: &'static str) -> Result<Self> {
        let home = folder.path().join(FOLDER);
        DirBuilder::new().recursive(true).mode(0o700).create(&home)?;
        let owner = Uid::effective().is_root().then(|| unprivileged_owner(&home)).transpose()?;
        Ok(Self { programs, home, name, owner, password: secrets.postgres.clone(), overrides: &[] })
    }

    async fn initialise(&self, folder: &Folder) -> Result<()> {
        let password = folder.write(&format!("{FOLDER}/password"), &self.password)?;
        let (user, group) = self.owner.unzip();
        chown(&password, user, group)?;
        let cluster = self.clone();
        let command = Box::new(move || {
            let (mut command, home) = cluster.command("initdb")?;
            // What an interrupted run left behind.
            cluster.discard_draft();
            command.args(["--username=picket", "--auth=scram-sha-256", "--encoding=UTF8", "--locale=C"]);
            command.args([format!("--pgdata={home}/{DRAFT}"), format!("--pwfile={home}/password")]);
            Ok(command)
        });
        let (stop, abort) = (Signal::SIGTERM, Signal::SIGKILL);
        Process::new(Spec { name: "initdb".into(), command, probe: Probe::None, stop, abort }, folder.log("initdb"))
            .run()
            .await?;
        Ok(fs::remove_file(password)?)
    }

    pub fn spec(self, address: SocketAddr) -> Spec {
        let probe = Probe::Postgres(format!(
            "host=127.0.0.1 port={} user=picket dbname=postgres password={}",
            address.port(),
            self.password
        ));
        let command = Box::new(move || {
            let (mut command, home) = self.command("postgres")?;
            // No earlier server is alive, though another process may have its id by now.
            let _ = fs::remove_file(self.home.join(self.name).join("postmaster.pid"));
            command.args(["-D", &format!("{home}/{}", self.name), "-p", &address.port().to_string()]);
            command.args(SETTINGS.iter().chain(self.overrides).flat_map(|setting| ["-c", setting]));
            Ok(command)
        });
        // SIGQUIT, unlike SIGKILL, also ends the server's children and frees its shared memory.
        Spec { name: "postgres".into(), command, probe, stop: Signal::SIGINT, abort: Signal::SIGQUIT }
    }

    /// A command that inherits the locked home folder as an open file, and the path by which it gets there.
    ///
    /// That path is short, and passes through no parent folder that is closed to the owner. The lock
    /// lasts until the program's last child has exited.
    fn command(&self, program: &str) -> Result<(Command, String)> {
        let home = folder::lock(&self.home, EXIT_PATIENCE)?.context("an earlier PostgreSQL is still running")?;
        let path = format!("/proc/self/fd/{}", home.as_raw_fd());
        let mut command = Command::new(self.programs.path(program));
        command.env_clear().current_dir("/").stdin(Stdio::null());
        if let Some((user, group)) = self.owner {
            command.uid(user).gid(group);
        }
        // SAFETY: the closure makes one system call and allocates nothing.
        #[allow(unsafe_code)]
        unsafe {
            command.pre_exec(move || Ok(fcntl(&home, FcntlArg::F_SETFD(FdFlag::empty())).map(drop)?));
        }
        Ok((command, path))
    }
}

/// The owner of `home`. If that is root, it is first handed to a user without privileges.
fn unprivileged_owner(home: &Path) -> Result<(u32, u32)> {
    if fs::metadata(home)?.uid() == 0 {
        let user = User::from_name("postgres")?.or(User::from_name("nobody")?);
        let user = user.context("PostgreSQL cannot run as root, and there is no user `postgres` or `nobody`")?;
        chown(home, Some(user.uid.as_raw()), Some(user.gid.as_raw()))?;
    }
    let metadata = fs::metadata(home)?;
    Ok((metadata.uid(), metadata.gid()))
}
