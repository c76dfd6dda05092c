//! A private Redis. It keeps nothing on disk: the ledger rebuilds the leaderboard.

use std::fs::File;
use std::net::SocketAddr;
use std::process::Command;

use anyhow::{Context, Result};
use nix::sys::signal::Signal;

use super::folder::{Folder, Secrets};
use super::process::{Probe, Spec};

pub const CONFIGURATION: &str = "redis.conf";
const MISSING: &str =
    "redis-server was not found; on Debian or Ubuntu, install it with `sudo apt-get install redis-server`";

pub fn spec(folder: &Folder, secrets: &Secrets, address: SocketAddr) -> Result<Spec> {
    let path = std::env::var_os("PATH").unwrap_or_default();
    let program = std::env::split_paths(&path).map(|folder| folder.join("redis-server")).find(|file| file.is_file());
    let program = std::path::absolute(program.context(MISSING)?)?;
    let (host, port, password) = (address.ip(), address.port(), &secrets.redis);
    // In a file, because every user can read a command line.
    let settings = format!("bind {host}\nport {port}\nrequirepass {password}\nsave \"\"\nappendonly no\nhz 2\n");
    let configuration = folder.write(CONFIGURATION, &settings)?;
    let dir = folder.path().to_owned();
    let command = Box::new(move || {
        let mut command = Command::new(&program);
        command.arg("-").stdin(File::open(&configuration)?).current_dir(&dir);
        Ok(command)
    });
    let probe = Probe::Tcp(address);
    Ok(Spec { name: "redis".into(), command, probe, stop: Signal::SIGTERM, abort: Signal::SIGKILL })
}
