//! A private PostgreSQL, run from the system's programs.

use std::fs::{self, DirBuilder};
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

pub const FOLDER: &str = "postgres";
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

pub fn url(secrets: &Secrets, port: u16) -> String {
    format!("postgres://picket:{}@127.0.0.1:{port}/postgres", secrets.postgres)
}

pub async fn connect(url: &str) -> Result<tokio_postgres::Client> {
    let (client, connection) = tokio_postgres::connect(url, tokio_postgres::NoTls).await?;
    tokio::spawn(connection);
    Ok(client)
}

#[derive(Clone)]
pub struct Cluster {
    programs: PathBuf,
    home: PathBuf,
    /// The user and group to become. PostgreSQL refuses to run as root.
    owner: Option<(u32, u32)>,
    password: String,
}

impl Cluster {
    /// Runs `initdb` on first use.
    pub async fn open(folder: &Folder, secrets: &Secrets) -> Result<Self> {
        let home = folder.path().join(FOLDER);
        let version = fs::read_to_string(home.join("data/PG_VERSION")).ok();
        let programs = programs(version.as_deref().map(str::trim))?;
        DirBuilder::new().recursive(true).mode(0o700).create(&home)?;
        let owner = Uid::effective().is_root().then(|| unprivileged_owner(&home)).transpose()?;
        let cluster = Self { programs, home, owner, password: secrets.postgres.clone() };
        if version.is_none() {
            cluster.initialise(folder).await?;
        }
        Ok(cluster)
    }

    async fn initialise(&self, folder: &Folder) -> Result<()> {
        let password = folder.write(&format!("{FOLDER}/password"), &self.password)?;
        let (user, group) = self.owner.unzip();
        chown(&password, user, group)?;
        let cluster = self.clone();
        let command = Box::new(move || {
            let (mut command, home) = cluster.command("initdb")?;
            // What an interrupted first start left behind.
            let _ = fs::remove_dir_all(cluster.home.join("new"));
            command.args(["--username=picket", "--auth=scram-sha-256", "--encoding=UTF8", "--locale=C"]);
            command.args([format!("--pgdata={home}/new"), format!("--pwfile={home}/password")]);
            Ok(command)
        });
        let (stop, abort) = (Signal::SIGTERM, Signal::SIGKILL);
        Process::new(Spec { name: "initdb".into(), command, probe: Probe::None, stop, abort }, folder.log("initdb"))
            .run()
            .await?;
        fs::remove_file(password)?;
        Ok(fs::rename(self.home.join("new"), self.home.join("data"))?)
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
            let _ = fs::remove_file(self.home.join("data/postmaster.pid"));
            command.args(["-D", &format!("{home}/data"), "-p", &address.port().to_string()]);
            command.args(SETTINGS.iter().flat_map(|setting| ["-c", setting]));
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
        let mut command = Command::new(self.programs.join(program));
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

/// Prefers the major version that wrote the data, and then the newest.
fn programs(version: Option<&str>) -> Result<PathBuf> {
    let packaged = |version: &str| {
        [format!("/usr/lib/postgresql/{version}/bin"), format!("/usr/pgsql-{version}/bin")].map(PathBuf::from)
    };
    if let Some(folder) = version.into_iter().flat_map(packaged).find(|folder| folder.join("postgres").is_file()) {
        return Ok(folder);
    }
    let newest_first = (13..40).rev().flat_map(|version| packaged(&version.to_string())).collect();
    let initdb = super::locate("initdb", newest_first, "postgresql").context("PostgreSQL is missing")?;
    Ok(initdb.canonicalize()?.with_file_name(""))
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
