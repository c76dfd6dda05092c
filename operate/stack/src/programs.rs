//! The installed versions of PostgreSQL. Only the major version that wrote a database can read it.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};

pub type Major = u32;

/// One installation's `bin` folder.
#[derive(Clone)]
pub struct Programs {
    folder: PathBuf,
    pub version: Major,
}

impl Programs {
    /// The first on `PATH`, or else the newest package.
    pub fn usual() -> Result<Self> {
        installed().next().context(MISSING)
    }

    pub fn newest() -> Result<Self> {
        installed().max_by_key(|programs| programs.version).context(MISSING)
    }

    pub fn for_data_of(version: Major) -> Result<Self> {
        installed().find(|programs| programs.version == version).with_context(|| {
            format!(
                "the database was written by PostgreSQL {version}, whose programs were not found, and no other version reads it. \
                 Install them beside any newer ones, with `sudo apt-get install postgresql-{version}` or with \
                 `micromamba create -p ~/pg{version} -c conda-forge postgresql={version}` and `export PATH=$PATH:~/pg{version}/bin`. \
                 Then `picket up` runs again, and `picket upgrade-postgres` moves the data to the newest version"
            )
        })
    }

    pub fn path(&self, program: &str) -> PathBuf {
        self.folder.join(program)
    }

    fn in_folder(folder: &Path) -> Option<Self> {
        let folder = folder.join("initdb").canonicalize().ok()?.with_file_name("");
        // It prints `postgres (PostgreSQL) 15.18 (Debian 15.18-0+deb12u1)`, or `… 19beta1`.
        let printed =
            String::from_utf8(Command::new(folder.join("postgres")).arg("--version").output().ok()?.stdout).ok()?;
        let version = printed.split(|c: char| !c.is_ascii_digit()).find_map(|digits| digits.parse().ok())?;
        Some(Self { folder, version })
    }
}

const MISSING: &str = "PostgreSQL is missing; on Debian or Ubuntu, install it with `sudo apt-get install postgresql`";

/// Those on `PATH`, and then Debian's and Red Hat's packages, newest first.
fn installed() -> impl Iterator<Item = Programs> {
    let on_path: Vec<_> = std::env::split_paths(&std::env::var_os("PATH").unwrap_or_default()).collect();
    let packaged = |version| [format!("/usr/lib/postgresql/{version}/bin"), format!("/usr/pgsql-{version}/bin")];
    on_path
        .into_iter()
        .chain((13..40).rev().flat_map(packaged).map(PathBuf::from))
        .filter_map(|folder| Programs::in_folder(&folder))
}
