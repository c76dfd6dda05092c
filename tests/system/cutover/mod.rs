//! Shadow fleets, the gates, and moving shards.

mod gates;
mod moves;
mod ramp;
mod rolling;
mod shadow;

use std::cell::Cell;

use serde_json::{Value, json};

use crate::support::*;

/// Keeps state and trades often, so a lost, doubled or reordered batch changes the digest.
const SWING: &str = r#"
PARAMS = {"period": 3}

def on_bar(ctx):
    side = 1 if ctx.bar.close > sma(ctx.params.period) else -1
    ctx.state["score"] = ctx.state.get("score", 0) + side
    order_target(side * (1 + ctx.state["score"] % 3))
"#;
const STRATEGIES: i64 = 24;
const BARS: usize = 9_000;

fn next() -> Launch {
    RoleKind::worker_of("next").into()
}

/// A build whose `sma` is 1% too high.
fn wrong_next() -> Launch {
    next().env("PICKET_WRONG_INDICATOR", "1")
}

/// A stack with one worker in `main`, and a market that is fed a little at a time.
struct Scene {
    stack: TestStack,
    bars: Bars,
    fed: Cell<usize>,
}

impl std::ops::Deref for Scene {
    type Target = TestStack;

    fn deref(&self) -> &TestStack {
        &self.stack
    }
}

impl Scene {
    async fn empty() -> Self {
        Self {
            stack: TestStack::with(|options| options.workers(1)).await,
            bars: Bars::walk("X", 6, BARS),
            fed: Cell::new(0),
        }
    }

    async fn start() -> Self {
        let scene = Self::empty().await;
        scene.add_swings().await;
        scene
    }

    /// With `shadow` running beside `main`.
    async fn shadowed(shadow: Launch) -> Self {
        let scene = Self::start().await;
        scene.settle().await;
        scene.join(shadow).await;
        scene
    }

    async fn add_swings(&self) {
        self.add_strategy("swing", SWING, "X", &["--param", &format!("period=2..{}", STRATEGIES + 1)]).await;
    }

    /// Returns once the worker's build has a lane on every shard.
    async fn join(&self, shadow: Launch) -> Process {
        let process = self.add(shadow).await.unwrap();
        self.until_count(
            "SELECT count(*) FROM qd_shadow_shards WHERE fleet = 'next'
             AND build = (SELECT build FROM qd_worker_builds WHERE fleet = 'next' ORDER BY started_at DESC LIMIT 1)",
            128,
        )
        .await;
        process
    }

    async fn until_count(&self, query: &str, expected: i64) {
        eventually(query, async || self.count(query).await == expected).await;
    }

    async fn advance(&self, bars: usize) {
        let from = self.fed.replace(self.fed.get() + bars);
        self.feed(&self.bars.slice(from..from + bars)).await;
    }

    /// Feeds bars, and waits until every fleet has been through them.
    async fn compare(&self, bars: usize) {
        self.advance(bars).await;
        self.settle().await;
        eventually("the shadows have caught up", async || {
            let status: Value = self.client().get(&["status"]).await.unwrap();
            status["fleets"].as_array().unwrap().iter().all(|fleet| fleet["dispatched"] == fleet["completed"])
        })
        .await;
    }

    /// Runs `action` while bars keep coming, `step` at a time, whether or not the last were done.
    async fn under_load<T>(&self, step: usize, action: impl Future<Output = T>) -> T {
        let done = Cell::new(false);
        let load = async {
            while !done.get() {
                self.advance(step).await;
                tokio::time::sleep(std::time::Duration::from_millis(150)).await;
            }
        };
        let act = async {
            let outcome = action.await;
            done.set(true);
            outcome
        };
        tokio::join!(act, load).0
    }

    /// Repeats a gated command under load until it succeeds. The window grows with the wait, as a slow machine needs.
    async fn once_gates_pass(&self, arguments: &[&str]) {
        let started = std::time::Instant::now();
        let attempt = async || {
            let window = format!("{}s", 2 + started.elapsed().as_secs() / 2);
            let run = self.cli(&[arguments, &["--window", &window]].concat()).await;
            eprintln!("{}\n{}{}", run.command, run.stdout, run.stderr);
            run.status.success()
        };
        self.under_load(1, eventually("the gates pass", attempt)).await;
    }

    async fn share(&self, fleet: &str) -> Value {
        let shares: Vec<Value> = self.client().get(&["fleets"]).await.unwrap();
        shares.into_iter().find(|share| share["fleet"] == fleet).unwrap()
    }

    async fn force(&self, percent: &str) -> Value {
        self.json(&["cutover", "set", "next", percent, "--force"]).await
    }

    async fn record_drill(&self, passed: bool) {
        let drill = json!({ "build": self.share("next").await["builds"][0], "passed": passed, "summary": "seed 1" });
        self.client().post::<Value>(&["cutover", "drills"], &drill).await.unwrap();
    }

    /// Each gate's evidence, as an error if it fails.
    async fn check(&self, window: &str) -> Vec<Result<String, String>> {
        let run = self.cli(&["cutover", "check", "next", "--window", window, "--json"]).await;
        let report: Value = serde_json::from_str(&run.stdout).unwrap_or_else(|_| panic!("{run:?}"));
        let verdict = |gate: &Value| {
            let evidence = gate["evidence"].as_str().unwrap().to_owned();
            if gate["ok"] == true { Ok(evidence) } else { Err(evidence) }
        };
        let gates: Vec<_> = report["gates"].as_array().unwrap().iter().map(verdict).collect();
        assert_eq!(gates.len(), 5);
        assert_eq!(run.status.success(), gates.iter().all(Result::is_ok));
        gates
    }

    /// Asserts that the books are those of a run of the same bars on one worker that nothing disturbed.
    async fn assert_undisturbed(self) {
        let (digest, fed) = (self.verified_digest().await, self.fed.get());
        assert!(self.count("SELECT count(*) FROM qd_trades").await > STRATEGIES);
        drop(self);
        let calm = Self::start().await;
        calm.advance(fed).await;
        assert_eq!(calm.verified_digest().await, digest);
    }
}

#[track_caller]
fn assert_has(text: &str, part: &str) {
    assert!(text.contains(part), "`{part}` is not in:\n{text}");
}

#[track_caller]
fn assert_fails(gate: &Result<String, String>, part: &str) {
    assert_has(gate.as_ref().expect_err("the gate should fail"), part);
}
