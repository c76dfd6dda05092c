//! A stack's folder: its lock, secrets, ports, logs and `env` file.

use std::fs::{self, DirBuilder, File, TryLockError};
use std::io::Write;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use serde::{Deserialize, Serialize};

use super::Environment;

const SECRETS: &str = "secrets.json";
const PORTS: &str = "ports.json";
const ENV: &str = "env";
const LOGS: &str = "logs";
/// A process that has just been killed may still hold the lock.
const LOCK_PATIENCE: Duration = Duration::from_secs(1);

pub struct Folder {
    path: PathBuf,
    _lock: File,
}

#[derive(Serialize, Deserialize)]
pub struct Secrets {
    pub postgres: String,
    pub redis: String,
    pub operator: String,
}

/// Zero stands for any port.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Ports {
    pub postgres: u16,
    pub redis: u16,
    pub broker: u16,
    pub api: u16,
}

impl Folder {
    pub fn open(path: &Path) -> Result<Self> {
        let path = std::path::absolute(path)?;
        let create = |path: &Path| {
            let created = DirBuilder::new().recursive(true).mode(0o700).create(path);
            created.with_context(|| format!("cannot create the folder {}", path.display()))
        };
        create(&path)?;
        let Some(lock) = lock(&path, LOCK_PATIENCE)? else { bail!("a stack is already running in {}", path.display()) };
        if !path.join(SECRETS).exists() {
            for name in [ENV, PORTS, super::postgres::FOLDER, super::redis::CONFIGURATION] {
                ensure!(
                    !path.join(name).exists(),
                    "{} holds `{name}` but is not a stack's folder; choose another with --dir",
                    path.display()
                );
            }
        }
        create(&path.join(LOGS))?;
        let folder = Self { path, _lock: lock };
        folder.remove_env();
        Ok(folder)
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn log(&self, process: &str) -> PathBuf {
        self.path.join(LOGS).join(format!("{process}.log"))
    }

    /// Generates them on first use.
    pub fn secrets(&self) -> Result<Secrets> {
        if !self.path.join(SECRETS).exists() {
            let [postgres, redis, operator] = rand::random::<[[u8; 24]; 3]>().map(hex::encode);
            self.save_secrets(&Secrets { postgres, redis, operator })?;
        }
        read_secrets(&self.path)
    }

    pub fn save_secrets(&self, secrets: &Secrets) -> Result<()> {
        self.write(SECRETS, &serde_json::to_string(secrets)?).map(drop)
    }

    /// The ports of the last run. Using them again keeps an `env` file valid that was read back then.
    pub fn ports(&self) -> Ports {
        fs::read(self.path.join(PORTS)).ok().and_then(|bytes| serde_json::from_slice(&bytes).ok()).unwrap_or_default()
    }

    pub fn save_ports(&self, ports: Ports) -> Result<()> {
        self.write(PORTS, &serde_json::to_string(&ports)?).map(drop)
    }

    pub fn save_env(&self, env: &Environment) -> Result<()> {
        self.write(ENV, &env.iter().map(|(key, value)| format!("{key}={value}\n")).collect::<String>()).map(drop)
    }

    pub fn remove_env(&self) {
        let _ = fs::remove_file(self.path.join(ENV));
    }

    /// The file appears whole or not at all, and only its owner can read it.
    pub fn write(&self, name: &str, text: &str) -> Result<PathBuf> {
        let path = self.path.join(name);
        let write = || {
            let mut file = tempfile::NamedTempFile::new_in(&self.path)?;
            file.write_all(text.as_bytes())?;
            file.as_file().sync_all()?;
            anyhow::Ok(file.persist(&path)?)
        };
        write().with_context(|| format!("cannot write {}", path.display()))?;
        Ok(path)
    }
}

pub fn read_secrets(dir: &Path) -> Result<Secrets> {
    let path = dir.join(SECRETS);
    ensure!(path.try_exists().unwrap_or(true), "{} is not a stack's folder; name one with --dir", dir.display());
    let read = || anyhow::Ok(serde_json::from_slice(&fs::read(&path)?)?);
    read().with_context(|| format!("cannot read {}", path.display()))
}

pub fn is_in_use(dir: &Path) -> Result<bool> {
    Ok(dir.exists() && lock(dir, LOCK_PATIENCE)?.is_none())
}

/// Opens a folder and locks it. `None` if someone else holds the lock for longer than `patience`.
pub fn lock(path: &Path, patience: Duration) -> Result<Option<File>> {
    let folder = File::open(path).with_context(|| format!("cannot open {}", path.display()))?;
    let deadline = Instant::now() + patience;
    loop {
        match folder.try_lock() {
            Ok(()) => return Ok(Some(folder)),
            Err(TryLockError::WouldBlock) if Instant::now() > deadline => return Ok(None),
            Err(TryLockError::WouldBlock) => std::thread::sleep(Duration::from_millis(20)),
            Err(TryLockError::Error(error)) => return Err(error).context(format!("cannot lock {}", path.display())),
        }
    }
}
