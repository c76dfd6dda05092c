use crate::support::{PATIENCE, Turn, picket, picket_within, prepared_dir};

#[tokio::test]
async fn it_trades_verifies_and_exits_without_a_terminal() {
    let _turn = Turn::take().await;
    let dir = prepared_dir().await;
    let arguments = ["demo", "--bars", "150", "--dir", dir.path().to_str().unwrap()];
    // The demo must not write to a database that the shell names.
    let run = picket_within(5 * PATIENCE, &[("DATABASE_URL".into(), "not a URL".into())].into(), &arguments).await;
    assert!(run.stderr.contains("through 1016 strategies"), "{}", run.stderr);
    let printed = run.success();
    let (leaderboard, verification) = printed.split_once("$ picket verify").unwrap();
    assert!(leaderboard.contains("nasdaq-"), "{printed}");
    assert!(verification.to_lowercase().contains("digest"), "{printed}");
    assert!(!printed.contains("sign-in"));

    assert!(picket(&arguments).await.failure().contains("already holds data"));
}
