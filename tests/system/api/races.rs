//! Concurrent requests, spread over two API processes.

use std::collections::BTreeSet;
use std::time::Duration;

use futures::future::join_all;
use serde_json::json;

use super::caller::*;
use crate::support::*;

async fn two_apis() -> TestStack {
    TestStack::with(|options| for_traders(options).with(RoleKind::Api)).await
}

fn both(stack: &TestStack, caller: Caller) -> [Caller; 2] {
    [caller.at(stack.url_of("api-2")), caller]
}

/// Returns once a transaction of each API process waits for the account's row, which `sql` has locked.
async fn both_wait(stack: &TestStack) {
    const WAITING: &str =
        "SELECT count(*) FROM pg_stat_activity WHERE wait_event_type = 'Lock' AND application_name LIKE 'picket api%'";
    eventually("both processes wait for the account", async || stack.count(WAITING).await == 2).await;
}

const HOLD_BOOKS: &str = "BEGIN; SELECT FROM qd_trader_books FOR UPDATE";

#[tokio::test]
async fn cash_for_one_buy_is_spent_once() {
    let stack = two_apis().await;
    let (mut tape, sql) = (Tape::start(&stack).await, stack.sql().await);
    for at_once in [2, 32] {
        let apis = both(&stack, Caller::operator(&stack).open(&format!("racer-{at_once}"), 1_000).await);
        let order = limit("buy", 7, 100);
        sql.batch_execute(HOLD_BOOKS).await.unwrap();
        let (replies, ()) = tokio::join!(join_all((0..at_once).map(|index| apis[index % 2].place(&order))), async {
            both_wait(&stack).await;
            sql.batch_execute("COMMIT").await.unwrap();
        });
        let (accepted, rejected): (Vec<_>, Vec<_>) = replies.into_iter().partition(|reply| reply.status == 201);
        assert_eq!(accepted.len(), 1);
        rejected.into_iter().for_each(|reply| _ = reply.problem(422, "insufficient_equity"));

        tape.flat(100).await;
        assert_eq!(pluck(&apis[0].read("account/fills").await, "order_id"), json!([accepted[0].body["id"]]));
        assert_eq!(pick(&apis[1].read("account/pnl").await, ["cash", "trades"]), json!(["300", 1]));
        assert_eq!(apis[0].read("account/rejections").await.as_array().unwrap().len(), at_once - 1);
    }
    stack.verified_digest().await;
}

#[tokio::test]
async fn an_idempotency_key_means_one_order_of_one_account() {
    let stack = two_apis().await;
    let (mut tape, sql, operator) = (Tape::start(&stack).await, stack.sql().await, Caller::operator(&stack));
    let (apis, other) = (both(&stack, operator.open("keyed", 1_000).await), operator.open("other", 1_000).await);
    let order = limit("buy", 1, 99);

    sql.batch_execute(HOLD_BOOKS).await.unwrap();
    let (replies, ()) = tokio::join!(join_all((0..16).map(|index| apis[index % 2].place_keyed(&order, "k"))), async {
        both_wait(&stack).await;
        sql.batch_execute("COMMIT").await.unwrap();
    });
    let ids: BTreeSet<_> = replies.into_iter().map(|reply| reply.expect(201)["id"].to_string()).collect();
    assert_eq!(ids.len(), 1);
    let id = apis[0].place_keyed(&limit("buy", "1.00", "99"), "k").await.expect(201)["id"].clone();
    assert!(ids.contains(&id.to_string()), "another spelling is the same order");
    apis[1].place_keyed(&limit("buy", 2, 99), "k").await.problem(409, "key_reused");
    assert_ne!(other.place_keyed(&limit("buy", 2, 99), "k").await.expect(201)["id"], id);

    let rejection = async || apis[0].place_keyed(&market("buy", 500), "big").await.problem(422, "insufficient_equity");
    assert_eq!(rejection().await, rejection().await);

    for process in stack.processes() {
        process.kill().await;
    }
    stack.processes().iter().for_each(Process::start);
    for process in stack.processes() {
        process.ready().await.unwrap();
    }
    assert_eq!(pick(&apis[1].place_keyed(&order, "k").await.expect(201), ["id", "status"]), json!([id, "open"]));
    tape.flat(98).await;
    assert_eq!(pick(&apis[0].place_keyed(&order, "k").await.expect(201), ["id", "status"]), json!([id, "filled"]));
    assert_eq!(pluck(&apis[0].read("account/orders").await, "status"), json!(["filled", "rejected"]));
}

#[tokio::test]
async fn a_cancel_that_races_a_fill_ends_one_way() {
    const ROUNDS: usize = 12;
    const ORDERS: u64 = 8;
    let stack = two_apis().await;
    let mut tape = Tape::start(&stack).await;
    let apis = both(&stack, Caller::operator(&stack).open("canceller", 1_000_000).await);
    let (mut filled, mut answers) = (Vec::new(), BTreeSet::new());
    for round in 0..ROUNDS {
        let order = limit("buy", 1, 100);
        let ids = join_all((0..ORDERS).map(|_| apis[0].accepted(&order))).await;
        // The first cancel comes before the bar and the last after its fills. The others are spread between.
        let first = apis[1].cancel(&ids[0]).await;
        let cancel = async |index: usize| {
            tokio::time::sleep(Duration::from_millis(3 << (index - 1))).await;
            apis[(round + index) % 2].cancel(&ids[index]).await
        };
        let (middle, ()) = tokio::join!(join_all((1..ids.len() - 1).map(cancel)), tape.flat(100));
        let last = apis[1].cancel(&ids[ids.len() - 1]).await;
        tape.flat(100).await;
        for (id, reply) in ids.iter().zip([first].into_iter().chain(middle).chain([last])) {
            let told =
                if reply.status == 409 { reply.problem(409, "not_open")["order"].clone() } else { reply.expect(200) };
            let (told, end) = (told["status"].as_str().unwrap().to_owned(), apis[0].order(id).await["status"].clone());
            assert_eq!(end, if told == "cancelled" { "cancelled" } else { "filled" }, "{id} was told {told}");
            filled.extend((end == "filled").then(|| json!(id)));
            answers.insert(told);
        }
    }
    assert!(answers.contains("cancelled") && answers.contains("filled"), "{answers:?}");
    let fills = apis[0].read("account/fills?limit=1000").await;
    let mut booked = pluck(&fills, "order_id").as_array().unwrap().clone();
    booked.sort_by_key(ToString::to_string);
    filled.sort_by_key(ToString::to_string);
    assert_eq!(booked, filled);
    stack.verified_digest().await;
}
