//! `backup`, `restore` and `upgrade-postgres`.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use nix::sys::signal::Signal;
use picket_stack::Environment;
use serde_json::{Value, json};

use super::up::{Up, entries, up};
use crate::support::*;

async fn run_in(dir: &Path, arguments: &[&str]) -> Run {
    picket(&[arguments, &["--json", "--dir", dir.to_str().unwrap()]].concat()).await
}

fn path(folder: &Folder, name: &str) -> String {
    folder.0.path().join(name).to_str().unwrap().into()
}

async fn token(up: &Up, verb: &str, name: &str) -> String {
    up.json(&["account", verb, name]).await["token"].as_str().unwrap().into()
}

async fn digest(up: &Up) -> Value {
    up.json(&["verify", "--replay"]).await["digest"].clone()
}

#[tokio::test]
async fn a_restore_goes_back_to_the_backup_but_revives_no_token() {
    let _turn = Turn::take().await;
    let (dir, files) = (prepared_dir().await, Folder::new());
    let (dir, dump) = (dir.path(), path(&files, "monday.dump"));
    let first = Up::on(dir).await;
    first.trade(5).await;
    let (kept, revoked) = (token(&first, "create", "kept").await, token(&first, "create", "revoked").await);
    let before_rotation = token(&first, "create", "rotated").await;
    let at_backup = digest(&first).await;
    let written = run_in(dir, &["backup", &dump]).await.json();
    let file = fs::metadata(&dump).unwrap();
    assert_eq!((&written["bytes"], file.mode() & 0o077), (&json!(file.len()), 0));

    first.trade(10).await;
    let at_end = digest(&first).await;
    first.json(&["account", "revoke", "revoked"]).await;
    let (rotated, later) = (token(&first, "rotate", "rotated").await, token(&first, "create", "later").await);
    let tokens = [kept, revoked, before_rotation, rotated, later];
    let accepted = async |up: &Up| futures::future::join_all(tokens.iter().map(|token| up.accepts(token))).await;
    assert!(run_in(dir, &["restore", &dump]).await.failure().contains("stop it first"));
    first.end(Signal::SIGKILL).await;

    let restored = run_in(dir, &["restore", &dump]).await.json();
    assert_eq!((&restored["tokens_ended"], &restored["tokens_revived"]), (&json!(["revoked"]), &json!([])));
    let second = Up::on(dir).await;
    assert_eq!(digest(&second).await, at_backup);
    assert_eq!(accepted(&second).await, [true, false, false, true, false]);
    assert_eq!(second.trade(10).await, 9);
    assert_eq!(digest(&second).await, at_end);
    second.end(Signal::SIGINT).await;

    // The way back that the manual gives.
    fs::rename(restored["replaced"].as_str().unwrap(), dir.join("postgres/finished")).unwrap();
    assert_eq!(accepted(&Up::on(dir).await).await, [true, false, false, true, true]);

    // Another folder cannot know what was revoked.
    let elsewhere = files.0.path().join("elsewhere");
    let all = json!(["kept", "revoked", "rotated"]);
    assert_eq!(run_in(&elsewhere, &["restore", &dump]).await.json()["tokens_ended"], all);
    assert_eq!(run_in(&elsewhere, &["restore", &dump, "--keep-tokens"]).await.json()["tokens_revived"], all);
    let copy = Up::on(&elsewhere).await;
    assert_eq!(digest(&copy).await, at_backup);
    assert_eq!(accepted(&copy).await, [true, true, true, false, false]);
}

#[tokio::test]
async fn bad_input_loses_nothing_and_a_backup_mends_a_database_that_does_not_start() {
    let _turn = Turn::take().await;
    let (dir, files) = (prepared_dir().await, Folder::new());
    let dir = dir.path();
    let [good, newer, foreign, half, nowhere] =
        ["good", "newer", "foreign", "half", "nowhere"].map(|name| path(&files, name));
    run_in(dir, &["backup", &foreign]).await.success();
    let first = Up::on(dir).await;
    first.trade(5).await;
    let (sql, connection) = tokio_postgres::connect(&first.env["DATABASE_URL"], tokio_postgres::NoTls).await.unwrap();
    tokio::spawn(connection);
    sql.batch_execute("INSERT INTO qd_migrations (version) VALUES (9999)").await.unwrap();
    run_in(dir, &["backup", &newer]).await.success();
    sql.batch_execute("DELETE FROM qd_migrations WHERE version = 9999").await.unwrap();
    first.end(Signal::SIGINT).await;
    run_in(dir, &["backup", &good]).await.success();

    let whole = fs::read(&good).unwrap();
    fs::write(&half, &whole[..whole.len() - 200]).unwrap();
    let database = fs::metadata(dir.join("postgres/data")).unwrap().ino();
    for (file, cause) in [
        (&nowhere, "No such file"),
        (&files.file("text", "date,open\n"), "pg_restore failed"),
        (&half, "pg_restore failed"),
        (&foreign, "no backup of Picket's"),
        (&newer, "run a newer build"),
    ] {
        let refusal = run_in(dir, &["restore", file]).await.failure();
        assert!(refusal.contains("nothing was changed") && refusal.contains(cause), "{refusal}");
        let left: Vec<_> = entries(&dir.join("postgres")).iter().map(|entry| entry.metadata().unwrap().ino()).collect();
        assert_eq!(left, [database]);
    }
    let before = entries(files.0.path());
    assert!(run_in(dir, &["backup", &good]).await.failure().contains("exists already"));
    assert!(run_in(Path::new(&nowhere), &["backup", &nowhere]).await.failure().contains("not a stack's folder"));
    assert_eq!((entries(files.0.path()), fs::read(&good).unwrap()), (before, whole));

    fs::write(dir.join("postgres/data/global/pg_control"), "spoilt").unwrap();
    assert!(run_in(dir, &["restore", &good]).await.json()["tokens_unknown"].is_string());
    assert_eq!(Up::on(dir).await.trade(6).await, 5);
}

#[tokio::test]
async fn data_of_a_version_that_is_not_installed_is_left_alone_and_the_way_on_is_named() {
    let dir = prepared_dir().await;
    fs::write(dir.path().join("postgres/data/PG_VERSION"), "11\n").unwrap();
    for command in ["up", "upgrade-postgres"] {
        let refusal = run_in(dir.path(), &[command]).await.failure();
        assert!(refusal.contains("install postgresql-11") && refusal.contains("picket upgrade-postgres"), "{refusal}");
    }
    assert_eq!(entries(&dir.path().join("postgres")), [dir.path().join("postgres/data")]);
}

#[tokio::test]
#[ignore = "needs PICKET_NEWER_POSTGRES"]
async fn a_newer_postgres_takes_the_data_over() {
    let newer = std::env::var("PICKET_NEWER_POSTGRES").expect("it names the bin folder of a later major version");
    let both = Environment::from([("PATH".into(), format!("{newer}:{}", std::env::var("PATH").unwrap()))]);
    let _turn = Turn::take().await;
    let dir = prepared_dir().await;
    let start = async || Up::start(up(Path::new(PICKET), dir.path(), &both), dir.path()).await;
    let upgrade = async || {
        picket_with(&both, &["upgrade-postgres", "--json", "--dir", dir.path().to_str().unwrap()]).await.json()
    };
    let old = start().await;
    old.trade(5).await;
    let (alice, before) = (token(&old, "create", "alice").await, digest(&old).await);
    old.end(Signal::SIGINT).await;

    let upgraded = upgrade().await;
    assert!(upgraded["from"].as_u64() < upgraded["to"].as_u64(), "{upgraded}");
    assert_eq!(upgrade().await, json!({ "from": upgraded["to"], "to": upgraded["to"], "replaced": null }));
    let new = start().await;
    assert_eq!(digest(&new).await, before);
    assert!(new.accepts(&alice).await);
    assert_eq!(new.trade(10).await, 9);
}
