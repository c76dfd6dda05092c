use picket_stack::Proxy;
use tokio_postgres::{Client, NoTls};

use super::services_only;
use crate::support::{TrapEffect, TrapPoint, eventually, in_time};

const ROWS: &str = "SELECT count(*) FROM marks";

async fn connect(proxy: &Proxy) -> Client {
    let (client, connection) = tokio_postgres::connect(proxy.url(), NoTls).await.unwrap();
    tokio::spawn(connection);
    client
}

async fn insert(mut client: Client) -> Result<(), tokio_postgres::Error> {
    let transaction = client.transaction().await?;
    transaction.query_typed("INSERT INTO marks DEFAULT VALUES", &[]).await?;
    transaction.commit().await
}

#[tokio::test]
async fn traps_spring_on_the_right_side_of_the_commit() {
    let stack = services_only().await;
    stack.sql().await.batch_execute("CREATE TABLE marks ()").await.unwrap();
    let proxy = Proxy::start(stack.database_url()).unwrap();

    for (point, committed) in [(TrapPoint::MidStatement, 0), (TrapPoint::BeforeCommit, 0), (TrapPoint::AfterCommit, 1)]
    {
        proxy.arm(point, TrapEffect::Cut, "marks");
        let client = connect(&proxy).await;
        client.batch_execute("BEGIN; SELECT 'another transaction'; COMMIT").await.unwrap();
        assert!(insert(client).await.is_err());
        assert_eq!(stack.count(ROWS).await, committed, "{point:?}");
    }
    assert_eq!(proxy.hits(), 3);

    proxy.arm(TrapPoint::BeforeCommit, TrapEffect::Stall, "marks");
    let stalled = tokio::spawn(insert(connect(&proxy).await));
    in_time("the trap springs", proxy.sprung()).await;
    assert_eq!(stack.count(ROWS).await, 1);
    proxy.heal();
    stalled.await.unwrap().unwrap();
    assert_eq!(stack.count(ROWS).await, 2);
}

#[tokio::test]
async fn a_black_hole_holds_and_a_cut_closes() {
    let stack = services_only().await;
    stack.sql().await.batch_execute("CREATE TABLE marks ()").await.unwrap();
    let proxy = Proxy::start(stack.database_url()).unwrap();

    let (idle, busy) = (connect(&proxy).await, connect(&proxy).await);
    proxy.black_hole();
    let held = tokio::spawn(insert(busy));
    eventually("a message is held", async || proxy.hits() > 0).await;
    assert_eq!(stack.count(ROWS).await, 0);
    proxy.heal();
    held.await.unwrap().unwrap();

    assert!(proxy.cut() >= 1);
    eventually("the connection closes", async || idle.is_closed()).await;
}
