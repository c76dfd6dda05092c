//! Nothing written under an old token takes effect, and no committed order is lost by that.

use std::time::Duration;

use picket_platform::Settings;
use picket_platform::db::{Db, Session};
use picket_platform::hop::outbox::{self, Outgoing};
use picket_platform::hop::{Hop, MessageId};
use picket_platform::lease::{self, Lease};
use picket_platform::worker::Worker;
use picket_trading::Shard;
use tokio::task::JoinHandle;

use super::workload::Workload;
use super::{connect, is_waiting_for_a_lock};
use crate::support::*;

const SHARD: Shard = Shard(5);
const HOUR: Duration = Duration::from_secs(3_600);

/// Its leases count as expired until it beats.
fn worker() -> Worker {
    Worker::new("main".parse().unwrap())
}

fn acquiring(db: &Db, worker: &Worker) -> JoinHandle<Option<Lease>> {
    let (db, worker) = (db.patient(), worker.clone());
    tokio::spawn(async move {
        let mut tx = db.begin().await.unwrap();
        let lease = lease::acquire(&mut tx, &worker, &[SHARD]).await.unwrap().pop();
        tx.commit().await.unwrap();
        lease
    })
}

async fn acquire(db: &Db, worker: &Worker) -> Option<Lease> {
    in_time("the attempt on the lease ends", acquiring(db, worker)).await.unwrap()
}

async fn is_current(tx: &mut Session, lease: Lease) -> bool {
    lease::fence(tx, &worker().fleet, &[lease]).await.unwrap().is_empty()
}

async fn store_intents(tx: &mut Session, lease: Lease) -> picket_platform::Result<()> {
    let message = Outgoing {
        shard: SHARD,
        token: Some(lease.token),
        accepted_at: picket_platform::now(),
        load: Default::default(),
        body: picket_proto::Intents::default(),
    };
    outbox::store(tx, Hop::Intents, vec![message]).await.map(drop)
}

/// Starts a takeover, and asserts that it waits for a lock.
async fn blocked_takeover(stack: &TestStack) -> JoinHandle<Option<Lease>> {
    // With an hour's lease it evicts nobody.
    let settings = Settings { lease: HOUR, ..Settings::new(stack.database_url().into()) };
    let takeover = acquiring(&Db::connect(&settings, "test").unwrap(), &worker());
    eventually("the takeover waits or ends", async || takeover.is_finished() || is_waiting_for_a_lock(stack).await)
        .await;
    assert!(!takeover.is_finished(), "the takeover did not wait for the lease row");
    takeover
}

#[tokio::test]
async fn a_takeover_cannot_slip_between_the_check_and_the_write() {
    let stack = TestStack::bare().await;
    let db = connect(stack.database_url()).patient();
    let old = acquire(&db, &worker()).await.unwrap();
    let mut tx = db.begin().await.unwrap();
    assert!(is_current(&mut tx, old).await);

    let takeover = blocked_takeover(&stack).await;
    store_intents(&mut tx, old).await.unwrap();
    tx.commit().await.unwrap();
    let new = takeover.await.unwrap().unwrap();

    assert!(new.token > old.token);
    assert!(!is_current(&mut db.begin().await.unwrap(), old).await);
    let stored = outbox::read(&mut db.session().await.unwrap(), Hop::Intents, &[MessageId { shard: SHARD, number: 1 }])
        .await
        .unwrap();
    assert_eq!(stored[0].token, new.token, "intents committed during the wait must get the new stamp");
}

#[tokio::test]
async fn a_takeover_waits_for_the_gateway_that_has_read_the_token() {
    let stack = TestStack::bare().await;
    let mut tx = connect(stack.database_url()).patient().begin().await.unwrap();
    let tokens = lease::lock_authority(&mut tx, &[SHARD]).await.unwrap();
    let takeover = blocked_takeover(&stack).await;
    tx.commit().await.unwrap();
    assert!(takeover.await.unwrap().unwrap().token > tokens[&SHARD]);
}

#[tokio::test]
async fn a_release_from_an_earlier_term_frees_nothing() {
    let stack = TestStack::bare().await;
    let (db, a) = (connect(stack.database_url()), worker());
    let first = acquire(&db, &a).await.unwrap();
    acquire(&db, &worker()).await.unwrap();
    let third = acquire(&db, &a).await.unwrap();
    a.beat(&db, HOUR).await.unwrap();

    lease::release(&db, &a.fleet, &[first]).await.unwrap();
    assert_eq!(a.beat(&db, HOUR).await.unwrap(), [third]);
    assert_eq!(acquire(&db, &worker()).await, None);
    lease::release(&db, &a.fleet, &[third]).await.unwrap();
    assert!(acquire(&db, &worker()).await.is_some());
}

#[tokio::test]
async fn expiry_is_judged_after_the_wait_for_the_lock() {
    let stack = TestStack::bare().await;
    let (db, owner) = (connect(stack.database_url()).patient(), worker());
    for (before, during, passes_on) in [(HOUR, Duration::ZERO, true), (Duration::ZERO, HOUR, false)] {
        let lease = acquire(&db, &owner).await.unwrap();
        owner.beat(&db, before).await.unwrap();
        let mut tx = db.begin().await.unwrap();
        assert!(is_current(&mut tx, lease).await);
        let takeover = blocked_takeover(&stack).await;
        // This also shows that a renewal does not wait behind the lease row's lock.
        in_time("the renewal", owner.beat(&db, during)).await.unwrap();
        tx.commit().await.unwrap();
        assert_eq!(takeover.await.unwrap().is_some(), passes_on);
    }
}

#[tokio::test]
async fn an_owner_that_stalls_inside_its_fenced_transaction_is_evicted() {
    let stack = TestStack::bare().await;
    let proxy = picket_stack::Proxy::start(stack.database_url()).unwrap();
    // Patient, so that no time-out of its own frees the lock.
    let stalling = connect(proxy.url()).patient();
    let settings = Settings { lease: Duration::from_millis(500), ..Settings::new(stack.database_url().into()) };
    let db = Db::connect(&settings, "test").unwrap();

    for point in [TrapPoint::MidStatement, TrapPoint::BeforeCommit] {
        let old = acquire(&db, &worker()).await.unwrap();
        let mut tx = stalling.begin().await.unwrap();
        assert!(is_current(&mut tx, old).await);
        proxy.arm(point, TrapEffect::Stall, "INSERT INTO qd_messages");
        let write = tokio::spawn(async move {
            store_intents(&mut tx, old).await?;
            tx.commit().await
        });
        in_time("the write stalls", proxy.sprung()).await;
        assert!(acquire(&db, &worker()).await.is_some());
        proxy.heal();
        assert!(in_time("the write ends", write).await.unwrap().is_err());
        assert_eq!(stack.count("SELECT count(*) FROM qd_messages").await, 0);
    }
}

/// Everything that a worker writes or prunes.
async fn written(stack: &TestStack) -> Vec<String> {
    let (sql, mut rows) = (stack.sql().await, Vec::new());
    for table in [
        "qd_checkpoints",
        "qd_event_inbox",
        "qd_hop_cursors",
        "qd_hop_heads",
        "qd_messages",
        "qd_quarantines",
        "qd_strategy_logs",
        "qd_strategy_shard_leases",
        "qd_strikes",
    ] {
        let query =
            format!("SELECT '{table} ' || coalesce(md5(string_agg(t::text, '' ORDER BY t::text)), '') FROM {table} t");
        rows.push(sql.query_one(&query, &[]).await.unwrap().get(0));
    }
    rows
}

fn one_patient_worker(options: Options) -> Options {
    options.workers(1).proxied().env("PICKET_DATABASE_TIMEOUT_MS", "120000").env("PICKET_LEASE_MS", "120000")
}

#[tokio::test]
async fn a_worker_with_a_stale_token_commits_quarantines_prunes_and_releases_nothing() {
    const FAILS_AT_ZERO: &str = "def on_bar(ctx):\n    print(1 // int(ctx.bar.close - 1))\n    order(1)\n";
    let stack = TestStack::with(one_patient_worker).await;
    stack.add_strategy("fragile", FAILS_AT_ZERO, "X", &[]).await;
    // The last batch both quarantines the strategy and has older rows to prune.
    let quiet = picket_platform::hop::KEPT_MESSAGES as usize + 1;
    let bars = Bars::flat("X", &[vec![2; quiet], vec![1]].concat());
    let (db, client) = (connect(stack.database_url()), stack.client());
    for bar in &bars.0[..quiet] {
        client.post::<serde_json::Value>(&["bars"], &[bar]).await.unwrap();
        eventually("the bar is through", async || picket_platform::progress::settled(&db).await.unwrap()).await;
    }

    let proxy = stack.proxy("worker-1");
    proxy.arm(TrapPoint::AfterCommit, TrapEffect::Stall, "INSERT INTO qd_event_inbox");
    stack.feed(&bars).await;
    in_time("the batch is claimed", proxy.sprung()).await;
    let successor = worker();
    successor.beat(&db, HOUR).await.unwrap();
    let take_all = "UPDATE qd_strategy_shard_leases SET owner = $1, fencing_token = nextval('qd_fencing_tokens')";
    db.execute(take_all, &[&successor.id]).await.unwrap();
    let before = written(&stack).await;

    proxy.heal();
    let is_fenced = async || stack.metric("picket_fenced_writes_total", &[]).await > 0.0;
    eventually("the worker tries to commit", async || is_fenced().await || written(&stack).await != before).await;
    stack.process("worker-1").stop().await;
    assert_eq!(written(&stack).await, before);

    successor.leave(&db).await.unwrap();
    stack.process("worker-1").start();
    stack.verified_digest().await;
    assert_eq!(stack.json(&["strategy", "show", "fragile"]).await["status"], "quarantined");
}

#[tokio::test]
async fn only_the_batch_after_the_stored_cursor_can_be_claimed() {
    let stack = TestStack::with(one_patient_worker).await;
    stack.add_strategy("idle", "def on_bar(ctx):\n    pass\n", "X", &[]).await;
    stack.settle().await;

    // While the worker waits to claim batch 2, that batch is passed and leaves no inbox row.
    let mut sql = stack.sql().await;
    let tx = sql.transaction().await.unwrap();
    tx.execute("SELECT FROM qd_strategy_shard_leases FOR UPDATE", &[]).await.unwrap();
    stack.feed(&Bars::flat("X", &[10])).await;
    eventually("the worker waits", async || is_waiting_for_a_lock(&stack).await).await;
    tx.execute("UPDATE qd_hop_cursors SET applied = 2 WHERE hop = 'batches' AND applied = 1", &[]).await.unwrap();
    tx.commit().await.unwrap();

    let claimed = async || stack.count("SELECT count(*) FROM qd_event_inbox WHERE number = 2").await > 0;
    let is_repeat = async || stack.metric("picket_inbox_claims_total", &[("outcome", "completed")]).await > 0.0;
    eventually("the claim is decided", async || is_repeat().await || claimed().await).await;
    assert!(!claimed().await);
}

#[tokio::test]
async fn intents_under_an_old_token_are_refused_and_counted_and_their_orders_arrive_once() {
    let run = Workload::with(one_patient_worker).await;
    run.flows_through_kafka().await;
    run.step_by_step(3).await;

    let gateway = run.proxy("order-gateway");
    gateway.black_hole();
    let unapplied = "SELECT min(sent - applied) FROM qd_hop_heads JOIN qd_hop_cursors USING (hop, shard)
                     WHERE hop = 'intents' AND sent > 0";
    run.until("every shard has intents waiting", async || run.count(unapplied).await >= 3).await;
    run.process("worker-1").restart().await.unwrap();
    let old = "SELECT count(*) FROM qd_strategy_shard_leases
               WHERE owner IS NULL OR owner NOT IN (SELECT id FROM qd_workers)";
    eventually("the new worker holds every lease", async || run.count(old).await == 0).await;
    gateway.heal();

    run.finish().await;
    assert!(run.metric("picket_stale_tokens_refused_total", &[]).await > 0.0);
    assert_eq!(run.count("SELECT count(*) FROM qd_dead_letters").await, 0);
}
