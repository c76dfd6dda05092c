//! One workload for all of these tests, so that each can be compared with one undisturbed run.

use std::cell::Cell;
use std::ops::Deref;
use std::time::Duration;

use picket_client::Client;
use picket_platform::db::Db;
use picket_platform::hop::Hop;
use picket_platform::progress;
use serde_json::Value;
use tokio::sync::OnceCell;

use crate::support::*;

pub const HOPS: [Hop; 3] = [Hop::Batches, Hop::Intents, Hop::Trades];
/// Enough for one bar at every poll until a test's patience ends.
const BARS: usize = 400;
/// After these, nearly every bar brings a trade.
const WARM_UP: usize = 20;
const SCRIPT: &str = include_str!("../../../operate/drill/src/workload.star");
const OFFER_TIMEOUT: Duration = Duration::from_secs(10);

/// A stack with 36 strategies whose every fill depends on every earlier bar.
pub struct Workload {
    stack: TestStack,
    /// Kept, because making either for each poll would take more time than the stack does.
    client: Client,
    pub db: Db,
    pub bars: Bars,
    fed: Cell<usize>,
}

struct Undisturbed {
    digest: String,
    /// For each hop, the messages taken from Kafka and from PostgreSQL.
    sources: Vec<(f64, f64)>,
    idle_shards: i64,
    multixacts: i64,
}

async fn undisturbed() -> &'static Undisturbed {
    static RUN: OnceCell<Undisturbed> = OnceCell::const_new();
    RUN.get_or_init(async || {
        let run = Workload::on(TestStack::with(|options| options.workers(1)).await).await;
        // What is sent while a receiver is still joining is read from PostgreSQL, as after any takeover.
        run.flows_through_kafka().await;
        let before = run.sources().await;
        let multixacts = async || run.count("SELECT mxid_age('1')::bigint").await;
        let earlier = multixacts().await;
        run.step_by_step(15).await;
        let after = run.sources().await;
        let idle = "SELECT count(*) FROM qd_subscriptions JOIN qd_hop_cursors USING (shard)
                    WHERE hop = 'intents' AND applied < 15";
        Undisturbed {
            sources: after.iter().zip(before).map(|(after, before)| (after.0 - before.0, after.1 - before.1)).collect(),
            idle_shards: run.count(idle).await,
            multixacts: multixacts().await - earlier,
            digest: run.final_digest().await,
        }
    })
    .await
}

impl Workload {
    pub async fn with(configure: impl FnOnce(Options) -> Options) -> Self {
        Self::start(TestStack::with(configure)).await
    }

    pub async fn embedded(configure: impl FnOnce(Options) -> Options) -> Self {
        Self::start(TestStack::embedded(configure)).await
    }

    pub async fn start(stack: impl Future<Output = TestStack>) -> Self {
        // First, because tests that waited for it with their stacks up could leave it no turn.
        undisturbed().await;
        Self::on(stack.await).await
    }

    async fn on(stack: TestStack) -> Self {
        for (name, periods) in [("short", "period=3..8"), ("long", "period=9..14")] {
            stack.add_strategy(name, SCRIPT, "X", &["--param", periods, "--param", "every=3,5,8"]).await;
        }
        Self {
            client: stack.client(),
            db: super::connect(stack.database_url()).patient(),
            stack,
            bars: Bars::walk("X", 7, BARS),
            fed: Cell::new(0),
        }
    }

    pub async fn count(&self, query: &str) -> i64 {
        self.db.one(query, &[]).await.unwrap()
    }

    /// Returns once everything accepted has reached the ledger, without waiting for the leaderboard.
    pub async fn drain(&self) {
        eventually("the hops are empty", async || progress::settled(&self.db).await.is_ok_and(|settled| settled)).await;
    }

    /// The first bar that has not been acknowledged.
    pub fn next_bar(&self) -> &Value {
        &self.bars.0[self.fed.get().min(BARS - 1)]
    }

    /// Sends the next bar once. It is sent again next time unless it was acknowledged.
    pub async fn offer(&self) -> bool {
        let (number, bar, client) = (self.fed.get(), [self.next_bar()], &self.client);
        let answer = tokio::time::timeout(OFFER_TIMEOUT, client.post::<Value>(&["bars"], &bar)).await;
        let accepted = matches!(answer, Ok(Ok(_)));
        self.fed.set(self.fed.get().max(number + usize::from(accepted)));
        accepted
    }

    pub async fn step(&self) {
        eventually("a bar is accepted", async || self.offer().await).await;
    }

    /// Gives each of `count` bars a batch of its own.
    pub async fn step_by_step(&self, count: usize) {
        for _ in 0..count {
            self.step().await;
            self.drain().await;
        }
    }

    /// Feeds bars until `condition` holds.
    pub async fn until(&self, what: &str, mut condition: impl AsyncFnMut() -> bool) {
        eventually(what, async || {
            let holds = condition().await;
            if !holds {
                self.offer().await;
                tokio::time::sleep(Duration::from_millis(100)).await;
            }
            holds
        })
        .await;
    }

    pub async fn messages(&self, hop: Hop, outcome: &str) -> f64 {
        self.metric("picket_hop_messages_total", &[("hop", hop.name()), ("outcome", outcome)]).await
    }

    async fn sources(&self) -> Vec<(f64, f64)> {
        let of = async |hop| (self.messages(hop, "kafka").await, self.messages(hop, "stored").await);
        futures::future::join_all(HOPS.map(of)).await
    }

    /// Returns once a bar has gone through every hop with nothing read from PostgreSQL. Without
    /// this, the fall-back would hide a receiver that never went back to Kafka.
    pub async fn flows_through_kafka(&self) {
        self.feed(&self.bars.slice(..WARM_UP)).await;
        self.fed.set(self.fed.get().max(WARM_UP));
        eventually("every hop takes its messages from Kafka", async || {
            self.drain().await;
            let before = self.sources().await;
            self.step_by_step(1).await;
            self.sources().await.iter().zip(before).all(|(after, before)| after.0 > before.0 && after.1 == before.1)
        })
        .await;
    }

    async fn final_digest(&self) -> String {
        self.feed(&self.bars).await;
        let digest = self.verified_digest().await;
        assert!(self.count("SELECT count(*) FROM qd_trades").await > 1_000);
        digest
    }

    /// Feeds the remaining bars, and asserts that the result is that of the undisturbed run.
    pub async fn finish(&self) {
        assert_eq!(self.final_digest().await, undisturbed().await.digest);
    }

    /// Asserts that no role has needed a restart.
    pub fn assert_unaided(&self) {
        for role in self.roles() {
            assert!(role.pid().is_some() && role.starts() == 1, "{} did not stay up", role.name());
        }
    }
}

impl Deref for Workload {
    type Target = TestStack;

    fn deref(&self) -> &TestStack {
        &self.stack
    }
}

#[tokio::test]
async fn undisturbed_under_one_percent_of_messages_are_read_from_postgresql() {
    for (hop, (kafka, stored)) in HOPS.iter().zip(&undisturbed().await.sources) {
        assert!(*stored < (kafka + stored) / 100.0, "{hop:?}: {kafka} from Kafka, {stored} from PostgreSQL");
    }
}

#[tokio::test]
async fn one_bar_at_a_time_advances_every_shard() {
    assert_eq!(undisturbed().await.idle_shards, 0);
}

#[tokio::test]
async fn the_hot_path_shares_no_row_lock_and_notifies_nobody() {
    assert_eq!(undisturbed().await.multixacts, 0);
    let code = super::service_sources();
    for clause in ["NOTIFY ", "pg_notify", "FOR SHARE", "FOR KEY SHARE"] {
        assert!(!code.contains(clause), "a service uses {clause}");
    }
}
