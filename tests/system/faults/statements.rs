//! Statements that are prepared once and sent together.

use picket_platform::db::{Db, Route};

use super::connect;
use crate::support::*;

/// Whether a routine statement is prepared, and whether other work then meets the planner's usual settings.
pub(super) async fn check_routine(db: &Db, route: Route) {
    const KEPT: &str = "SELECT count(*) FROM pg_prepared_statements WHERE statement = current_query()";
    const SCANS: &str = "SELECT current_setting('enable_seqscan')";
    for _ in 0..4 {
        let mut tx = db.routine().begin().await.unwrap();
        assert_eq!(tx.route(), route);
        assert_eq!(tx.one::<u64>(KEPT, &[]).await.unwrap(), u64::from(route != Route::Pooler));
        assert_eq!(tx.one::<String>(SCANS, &[]).await.unwrap(), "off");
        tx.commit().await.unwrap();
        assert_eq!(db.one::<String>(SCANS, &[]).await.unwrap(), "on");
    }
    let mut tx = db.routine().begin().await.unwrap();
    tx.plan_afresh();
    assert_eq!(tx.one::<String>(SCANS, &[]).await.unwrap(), "on");
    tx.commit().await.unwrap();
    assert_eq!(db.routine().begin().await.unwrap().one::<String>(SCANS, &[]).await.unwrap(), "off");
}

#[tokio::test]
async fn a_direct_connection_prepares_routine_statements() {
    let stack = TestStack::bare().await;
    check_routine(&connect(stack.database_url()), Route::Direct).await;
}

#[tokio::test]
async fn a_queued_statement_that_fails_is_the_commits_error_and_undoes_the_others() {
    const INSERT: &str = "INSERT INTO marks VALUES ($1)";
    let stack = TestStack::bare().await;
    let db = connect(stack.database_url());
    db.execute("CREATE TABLE marks (mark integer PRIMARY KEY)", &[]).await.unwrap();
    let write = async |marks: &[i32]| {
        let mut tx = db.routine().begin().await?;
        marks.iter().for_each(|mark| tx.queue(INSERT, &[mark]));
        tx.commit().await
    };
    let error = write(&[1, 2, 2, 3]).await.unwrap_err();
    assert!(error.is_about_data() && error.to_string().contains("marks_pkey"), "{error}");
    write(&[4, 5]).await.unwrap();
    assert_eq!(db.query::<i32>("SELECT mark FROM marks ORDER BY 1", &[]).await.unwrap(), [4, 5]);
}

#[tokio::test]
async fn a_statement_whose_result_has_changed_fails_only_once() {
    let stack = TestStack::bare().await;
    let (db, sql) = (connect(stack.database_url()).routine(), stack.sql().await);
    let read = async || db.one::<i32>("SELECT * FROM marks", &[]).await.ok();
    sql.batch_execute("CREATE TABLE marks AS SELECT 7 AS mark").await.unwrap();
    assert_eq!(read().await, Some(7));
    sql.batch_execute("ALTER TABLE marks ADD note text").await.unwrap();
    assert_eq!([read().await, read().await], [None, Some(7)]);
}

#[tokio::test]
async fn plans_that_were_made_for_empty_tables_do_not_scan_them_later() {
    const TRADER: &str = "PARAMS = {'n': 0}\ndef on_bar(ctx):\n    order(1)\n";
    // The hop's own tables cannot grow. Of the others, any that is scanned for each key far exceeds this.
    const SCANNED: &str = "
        SELECT relname || ': ' || read || ' rows read for ' || written || ' written'
        FROM (SELECT relname, n_tup_ins + n_tup_upd AS written,
                     seq_tup_read + (SELECT coalesce(sum(idx_tup_read), 0) FROM pg_stat_user_indexes WHERE relid = t.relid) AS read
              FROM pg_stat_user_tables t
              WHERE n_tup_ins >= 300 AND relname NOT IN ('qd_hop_heads', 'qd_hop_cursors')) counted
        WHERE read > 20 * written";
    let stack = TestStack::with(|options| options.workers(1)).await;
    // The leaderboard's writer would read every symbol's mark, as often as time allows.
    stack.process("redis").kill().await;
    let db = connect(stack.database_url()).patient();
    for statement in ["ALTER SYSTEM SET autovacuum = off", "SELECT pg_reload_conf()", "VACUUM ANALYZE"] {
        db.execute(statement, &[]).await.unwrap();
    }
    let bars = Bars::walk("X", 1, 2_000);
    let one_by_one = async |range: std::ops::Range<usize>| {
        for number in range {
            stack.feed(&bars.slice(number..=number)).await;
            stack.settle().await;
        }
    };
    stack.add_strategy("first", TRADER, "X", &[]).await;
    one_by_one(0..3).await;

    stack.feed(&bars.slice(3..1_970)).await;
    for day in 0..2 {
        let others = (0..500).flat_map(|symbol| Bars::walk(&format!("S{symbol}"), symbol, 2).slice(day..=day).0);
        stack.feed(&Bars(others.collect())).await;
    }
    stack.add_strategy("many", TRADER, "X", &["--param", "n=1..1000"]).await;
    one_by_one(1_970..2_000).await;
    assert!(stack.count("SELECT count(*) FROM qd_trades").await > 29_000);

    // A session reports its counts when it ends.
    futures::future::join_all(stack.roles().iter().map(|role| role.stop())).await;
    let sessions = "SELECT count(*) FROM pg_stat_activity WHERE application_name ~ '^picket (?!test)'";
    eventually("the sessions end", async || stack.count(sessions).await == 0).await;
    assert_eq!(db.query::<String>(SCANNED, &[]).await.unwrap(), [""; 0]);
}
