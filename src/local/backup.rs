//! `picket backup`, `restore` and `upgrade-postgres`: the database of `picket up`.

use std::fs::File;
use std::io::Seek;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use picket_platform::db::Db;
use picket_platform::{Error, Settings, schema};
use picket_stack::vault::{self, Vault};
use picket_stack::{Major, Programs};
use picket_web::Grants;
use serde::Serialize;
use serde_json::json;

use super::up::DirArg;
use crate::output::Output;

#[derive(clap::Args)]
pub struct BackupArgs {
    /// Must not exist yet
    file: PathBuf,
    #[command(flatten)]
    dir: DirArg,
}

#[derive(clap::Args)]
pub struct RestoreArgs {
    /// From `picket backup`, or from `pg_dump --format=custom`
    file: PathBuf,
    #[command(flatten)]
    dir: DirArg,
    /// Let the accounts' tokens work as they did at the backup, even those that were revoked or rotated since
    #[arg(long)]
    keep_tokens: bool,
}

pub async fn back_up(BackupArgs { file, dir }: BackupArgs, output: Output) -> Result<()> {
    let unwritable = || format!("cannot write {}", file.display());
    ensure!(file.symlink_metadata().is_err(), "{} exists already; name a new file", file.display());
    let folder = std::path::absolute(&file)?.with_file_name("");
    // The file appears whole or not at all, and only its owner can read it.
    let unfinished = tempfile::NamedTempFile::new_in(&folder).with_context(unwritable)?;
    vault::dump(&dir.path()?, unfinished.as_file()).await?;
    let finish = || {
        unfinished.as_file().sync_all()?;
        let bytes = unfinished.persist_noclobber(&file)?.metadata()?.len();
        File::open(folder)?.sync_all().map(|()| bytes)
    };
    let bytes = finish().with_context(unwritable)?;
    output.show(&json!({ "file": file.display().to_string(), "bytes": bytes }), |_| {
        format!("Wrote {} ({bytes} bytes).", file.display())
    })
}

#[derive(Serialize)]
struct Restored {
    /// Where the database from before is kept.
    replaced: Option<String>,
    /// Why its tokens could not be compared with the backup's.
    tokens_unknown: Option<String>,
    /// Accounts that had a token at the backup, and now have none.
    tokens_ended: Vec<String>,
    /// Accounts whose token works although it did not, or may not have, before the restore.
    tokens_revived: Vec<String>,
}

pub async fn restore(RestoreArgs { file, dir, keep_tokens }: RestoreArgs, output: Output) -> Result<()> {
    let unusable = || format!("cannot restore {}, and nothing was changed", file.display());
    let dump = File::open(&file).with_context(unusable)?;
    let vault = Vault::open(&dir.path()?)?;
    // A restore is also the way out of a database that no longer starts.
    let (present, tokens_unknown) = match present_grants(&vault).await {
        Ok(grants) => (grants, None),
        Err(error) => (Grants::default(), Some(format!("{error:#}"))),
    };
    let programs = vault.version().and_then(Programs::for_data_of).or_else(|_| Programs::usual())?;
    let draft = vault.load(dump, programs).await.with_context(unusable)?;
    let db = connect(draft.url())?;
    check_schema(&db).await.with_context(unusable)?;
    let (tokens_ended, tokens_revived) = match keep_tokens {
        true => (Vec::new(), present.unconfirmed(&Grants::read(&db).await?)),
        false => (present.impose_on(&db).await?, Vec::new()),
    };
    let replaced = draft.adopt().await?.map(|path| path.display().to_string());
    output.show(&Restored { replaced, tokens_unknown, tokens_ended, tokens_revived }, |restored| restored.text(&file))
}

fn connect(url: &str) -> Result<Db> {
    Ok(Db::connect(&Settings::new(url.into()), "restore")?.patient())
}

async fn present_grants(vault: &Vault) -> Result<Grants> {
    let server = vault.serve().await?;
    let grants = Grants::read(&connect(server.url())?).await;
    server.stop().await;
    Ok(grants?)
}

/// An older schema will do, since `picket up` migrates it.
async fn check_schema(db: &Db) -> Result<()> {
    match schema::check(db).await {
        Err(Error::SchemaOlder { found: 0, .. }) => bail!("it is no backup of Picket's database"),
        Err(Error::SchemaOlder { .. }) => Ok(()),
        outcome => Ok(outcome?),
    }
}

impl Restored {
    fn text(&self, file: &Path) -> String {
        let mut lines =
            vec![format!("Restored {}. Start `picket up`, and send the bars since the backup again.", file.display())];
        lines.extend(self.replaced.iter().map(|path| kept_at(path)));
        let (ended, revived) = (self.tokens_ended.join(", "), self.tokens_revived.join(", "));
        if let Some(why) = self.tokens_unknown.as_ref().filter(|_| !ended.is_empty() || !revived.is_empty()) {
            lines.push(format!("It is unknown which tokens were revoked after the backup: {why}"));
        }
        if !ended.is_empty() {
            lines.push(format!("These accounts' tokens are or may be revoked, and do not work: {ended}"));
            lines.push("Issue new ones with `picket account rotate NAME`, or restore again with --keep-tokens.".into());
        }
        if !revived.is_empty() {
            lines.push(format!(
                "These accounts' tokens work again, although they were or may have been revoked: {revived}"
            ));
            lines.push("End one with `picket account revoke NAME`.".into());
        }
        lines.join("\n")
    }
}

fn kept_at(path: &str) -> String {
    format!("The database from before is kept in {path}; delete that once you are sure.")
}

#[derive(Serialize)]
struct Upgraded {
    from: Major,
    to: Major,
    /// Where the database from before is kept. `None` if there was nothing to do.
    replaced: Option<String>,
}

pub async fn upgrade(dir: DirArg, output: Output) -> Result<()> {
    let dir = dir.path()?;
    let vault = Vault::open_existing(&dir)?;
    let (present, newest) = (Programs::for_data_of(vault.version()?)?, Programs::newest()?);
    let mut upgraded = Upgraded { from: present.version, to: newest.version, replaced: None };
    if upgraded.from < upgraded.to {
        let (server, mut dump) = (vault.serve().await?, tempfile::tempfile_in(&dir)?);
        server.dump(&dump).await?;
        server.stop().await;
        dump.rewind()?;
        let draft = vault.load(dump, newest).await.context("cannot upgrade, and nothing was changed")?;
        upgraded.replaced = draft.adopt().await?.map(|path| path.display().to_string());
    }
    output.show(&upgraded, |Upgraded { from, to, replaced }| match replaced {
        Some(path) => format!("Moved the database from PostgreSQL {from} to {to}.\n{}", kept_at(path)),
        None => format!("The database is on PostgreSQL {from}, and no newer version is installed or on PATH."),
    })
}
