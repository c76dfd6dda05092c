//! An upgrade without a stop, to a real build with another migration and another format. `tests/next/build` makes it.

use std::path::PathBuf;

use super::*;
use crate::api::caller::{Caller, limit};

const FORMATS: &str = "
    SELECT string_agg(DISTINCT kind || ' ' || format, ', ') FROM (
        SELECT 'books', format FROM qd_book_pages UNION ALL SELECT 'checkpoints', format FROM qd_checkpoints
        UNION ALL SELECT 'commands', format FROM qd_commands UNION ALL SELECT hop, format FROM qd_messages
        UNION ALL SELECT 'traders', format FROM qd_trader_books) f (kind, format)
    WHERE format > 2";

#[tokio::test]
#[ignore = "needs PICKET_NEXT, the binary that tests/next/build makes"]
async fn a_rolling_upgrade_across_a_migration_and_a_format_can_go_back_until_the_old_fleet_is_retired() {
    let new = PathBuf::from(std::env::var_os("PICKET_NEXT").expect("PICKET_NEXT names the next build"));
    let scene = Scene::start().await;
    let (operator, sql) = (Caller::operator(&scene), scene.sql().await);
    let newer_rows = async || sql.query_one(FORMATS, &[]).await.unwrap().get::<_, Option<String>>(0);
    let migrate = async || {
        let mut command = tokio::process::Command::from(picket_stack::command(&new, scene.env()));
        String::from_utf8(command.arg("migrate").output().await.unwrap().stdout).unwrap()
    };
    assert_has(&scene.under_load(3, migrate()).await, "version 3 (1 applied now)");
    assert!(scene.roles().iter().all(|role| role.pid().is_some()));

    scene.under_load(3, scene.join(next().program(&new))).await;
    scene.record_drill(true).await;
    scene.once_gates_pass(&["cutover", "set", "next", "50"]).await;
    let replace = async |role: RoleKind| {
        scene.remove(&role.process_name(1)).await;
        scene.add(Launch::from(role).program(&new)).await.unwrap();
    };
    for role in [RoleKind::Ledger, RoleKind::OrderGateway, RoleKind::Dispatcher] {
        scene.under_load(3, replace(role)).await;
    }
    replace(RoleKind::Api).await;
    let trader = operator.open("t", 1_000).await;
    let touch_everything = async || {
        trader.accepted(&crate::api::caller::with(limit("buy", 1, 1), json!({"symbol": "X"}))).await;
        scene.json(&["strategy", "resume", "swing"]).await;
        scene.compare(5).await;
    };

    // The old build takes over what the new one wrote.
    for percent in ["100", "0", "100"] {
        scene.under_load(3, scene.force(percent)).await;
        touch_everything().await;
    }
    assert_eq!((newer_rows().await, &scene.share("next").await["differences"]), (None, &json!(0)));
    scene.remove("worker-1").await;
    let note = async || operator.post("accounts/t/note", &json!("new")).await;
    assert_has(note().await.expect(409)["detail"].as_str().unwrap(), "a note needs format 3");
    assert_has(
        &scene.cli(&["status"]).await.success(),
        "Format 2 is written for as long as older builds are left: fleet main.",
    );

    scene.json(&["fleet", "retire", "main"]).await;
    eventually("everything is written in format 3", async || {
        touch_everything().await;
        newer_rows().await.as_deref()
            == Some("batches 3, books 3, checkpoints 3, commands 3, intents 3, traders 3, trades 3")
    })
    .await;
    note().await.expect(200);
    assert_has(&scene.cli(&["ledger"]).await.failure(), "writes format 3 and this build reads only up to 2");
    scene.under_load(3, scene.process("next-1").kill_and_restart()).await.unwrap();
    scene.assert_undisturbed().await;
}
