//! A private Redis. It keeps nothing on disk: the ledger rebuilds the leaderboard.

use std::fs::File;
use std::net::SocketAddr;
use std::process::Command;

use anyhow::Result;
use nix::sys::signal::Signal;

use super::folder::{Folder, Secrets};
use super::process::{Probe, Spec};

pub const CONFIGURATION: &str = "redis.conf";

pub fn spec(folder: &Folder, secrets: &Secrets, address: SocketAddr) -> Result<Spec> {
    let program = super::locate("redis-server", Vec::new(), "redis-server")?;
    let (host, port, password) = (address.ip(), address.port(), &secrets.redis);
    // In a file, because every user can read a command line.
    let settings = format!("bind {host}\nport {port}\nrequirepass {password}\nsave \"\"\nappendonly no\n");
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
