use picket_platform::schema::VERSION;
use picket_stack::Environment;

use crate::support::*;

#[tokio::test]
async fn several_processes_migrate_at_once_and_a_newer_schema_is_refused() {
    let stack = TestStack::with(|options| Options { migrate: false, ..options.no_roles() }).await;
    let runs = futures::future::join_all((0..4).map(|_| stack.json(&["migrate"]))).await;
    assert_eq!(runs.iter().filter(|run| run["applied"] != 0).count(), 1);

    stack.sql().await.execute("INSERT INTO qd_migrations (version) VALUES (1000)", &[]).await.unwrap();
    for role in ["migrate", "dispatcher", "evaluator", "order-gateway", "ledger", "api"] {
        let message = stack.cli(&[role]).await.failure();
        assert!(message.contains("schema version 1000"), "{role}: {message}");
    }
}

#[tokio::test]
async fn running_roles_go_on_through_a_migration_that_allows_them_and_exit_on_one_that_does_not() {
    let stack = TestStack::with(|options| options.workers(1)).await;
    let sql = stack.sql().await;
    sql.execute("INSERT INTO qd_migrations (version, runs_from) VALUES (1000, $1)", &[&VERSION]).await.unwrap();
    assert_eq!(stack.json(&["migrate"]).await["applied"], 0);
    stack.process("ledger").kill_and_restart().await.unwrap();
    for role in stack.roles() {
        assert!(role.is_ready().await, "{}", role.name());
    }

    sql.execute("INSERT INTO qd_migrations (version) VALUES (1001)", &[]).await.unwrap();
    for role in stack.roles() {
        assert_eq!(in_time("it exits", role.exited()).await.unwrap().code(), Some(1), "{}", role.name());
        assert!(role.log().contains("schema version 1001"), "{}", role.name());
    }
}

#[tokio::test]
async fn a_database_that_was_made_by_other_migrations_is_refused() {
    let stack = TestStack::bare().await;
    assert_eq!(stack.json(&["migrate"]).await["applied"], 0);
    stack.sql().await.execute("UPDATE qd_migrations SET checksum = '7' WHERE version = 2", &[]).await.unwrap();
    let message = stack.cli(&["migrate"]).await.failure();
    assert!(message.contains("schema version 2 from a build in which that migration was another"), "{message}");
}

#[tokio::test]
async fn a_role_names_the_setting_that_it_lacks() {
    assert!(picket(&["dispatcher"]).await.failure().contains("DATABASE_URL is not set"));
    let env = Environment::from([("DATABASE_URL".into(), "postgres://127.0.0.1:1/none".into())]);
    assert!(picket_with(&env, &["dispatcher"]).await.failure().contains("KAFKA_BOOTSTRAP_SERVERS is not set"));
}

#[tokio::test]
async fn wrong_rows_cannot_be_stored() {
    let stack = TestStack::bare().await;
    let sql = stack.sql().await;
    for statement in [
        "INSERT INTO qd_bars VALUES (1, 0, now(), now(), 5, 4, 3, 4, 0, 0)",
        "INSERT INTO qd_bars VALUES (1, 0, now(), now(), 0, 0, 0, 0, 0, 0)",
        "WITH f AS (INSERT INTO qd_fleets (name) VALUES ('next')) INSERT INTO qd_strategy_shard_leases (shard, fleet, role) VALUES (0, 'next', 'authoritative')",
        "INSERT INTO qd_messages (hop, shard, number, format, digest, bytes) VALUES ('intents', 0, 1, 1, sha256(''), '')",
        "INSERT INTO qd_checkpoints (lane, shard, chunk_id, stream_id, format, state) VALUES ('', 1, 2, 1, 1, '')",
        "INSERT INTO qd_orders (account_id, number, placed_at, symbol_id, quantity, status) VALUES (1, 1, now(), 1, 5, 'filled')",
        "INSERT INTO qd_positions (account_id, symbol_id, trades, quantity, cost, realised, charges) VALUES (1, 1, 1, 0, 7, 0, 0)",
    ] {
        let error = sql.execute(statement, &[]).await.unwrap_err();
        assert!(error.code().unwrap().code().starts_with("23"), "{statement}: {error:?}");
    }
}
