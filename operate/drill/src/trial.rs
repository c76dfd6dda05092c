//! One run of the workload on a stack of its own, and the ways to watch it.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use futures::future::try_join_all;
use picket_api::Verification;
use picket_stack::{Metrics, Options, Stack};
use picket_trading::Shard;
use tokio::sync::Mutex;
use tokio::time::timeout;
use tokio_postgres::types::ToSql;

use super::traders::Trader;
use super::workload::{self, Books, Load};
use super::{DrillPlan, fills};

const WORKERS: usize = 3;
const TRADERS: u64 = 2;
/// How long anything may take before the drill calls the system stuck.
const PATIENCE: Duration = Duration::from_secs(90);
/// For the end of the feed, and for `verify`, whose work grows with the length of the run.
const FINISHING_PATIENCE: Duration = Duration::from_secs(900);
const POLL: Duration = Duration::from_millis(100);

/// What the portfolios were meant to meet and did not.
const UNMET: &str = "
    SELECT name FROM (VALUES
        ('split', EXISTS (SELECT FROM qd_adjustments WHERE split IS NOT NULL)),
        ('dividend', EXISTS (SELECT FROM qd_adjustments WHERE dividend IS NOT NULL)),
        ('symbol that ended', EXISTS (SELECT FROM qd_orders WHERE purpose = 'symbol_ended')),
        ('late bar', EXISTS (SELECT FROM qd_listings l JOIN qd_bars b USING (stream_id)
                             JOIN qd_moments m ON m.stream_id = l.universe_id AND m.time = b.time
                             WHERE b.accepted_at > m.accepted_at))) wanted (name, met)
    WHERE NOT met";

pub struct Trial {
    pub stack: Stack,
    pub load: Load,
    sql: Mutex<Arc<tokio_postgres::Client>>,
    /// The last scrape of every role's process, by pid, so that counts outlive a restart.
    scrapes: Mutex<BTreeMap<u32, Metrics>>,
}

/// Runs `work` in a temporary folder, which is kept only if `work` fails.
pub async fn in_scratch_folder<T>(work: impl AsyncFnOnce(&Path) -> Result<T>) -> Result<T> {
    let dir = tempfile::Builder::new().prefix("picket-drill-").tempdir()?;
    let result = work(dir.path()).await;
    result.map_err(|error| anyhow!("{error:#} (logs and data are kept in {})", dir.keep().display()))
}

/// Polls until `attempt` has a value.
pub async fn until<T>(what: &str, mut attempt: impl AsyncFnMut() -> Result<Option<T>>) -> Result<T> {
    within(what, async {
        loop {
            match attempt().await? {
                Some(value) => return Ok(value),
                None => tokio::time::sleep(POLL).await,
            }
        }
    })
    .await?
}

pub async fn within<T>(what: &str, work: impl Future<Output = T>) -> Result<T> {
    timeout(PATIENCE, work).await.map_err(|_| anyhow!("waited {} s in vain for {what}", PATIENCE.as_secs()))
}

/// Polls until a count has passed `before`, and returns by how much.
pub async fn rise(what: &str, before: u64, mut count: impl AsyncFnMut() -> Result<u64>) -> Result<u64> {
    until(what, async || Ok(count().await?.checked_sub(before).filter(|rise| *rise > 0))).await
}

impl Trial {
    pub async fn start(plan: &DrillPlan, dir: &Path) -> Result<Self> {
        let mut options = Options { timing: plan.timing, ..Options::new(dir, &plan.program) };
        if let Some(cluster) = &plan.cluster {
            options = options.on_cluster(&cluster.kafka, "drill");
        }
        let stack = Stack::start(options.workers(WORKERS).proxied()).await?;
        let sql = Mutex::new(Arc::new(stack.connect().await?));
        let trial = Self { stack, load: Load::default(), sql, scrapes: Mutex::default() };
        trial.shards_spread().await?;
        workload::add_strategies(&trial.stack).await?;
        Ok(trial)
    }

    /// Runs `meanwhile` while bars flow and traders trade. Then it feeds what is left of `bars`, and checks the books.
    pub async fn under_load(&self, bars: usize, meanwhile: impl Future<Output = Result<()>>) -> Result<Books> {
        let mut traders = try_join_all((1..=TRADERS).map(|number| Trader::open(&self.stack, number))).await?;
        let client = self.stack.client();
        let load = async {
            let trading = try_join_all(traders.iter_mut().map(|trader| trader.trade(&self.load)));
            tokio::try_join!(self.load.feed(&client, bars), trading)?;
            ensure!(self.load.is_finishing(), "the bars ran out before the run was over; the machine is too busy");
            client.settle().await?;
            self.stack.execute_json::<Verification>(&["verify", "--replay"]).await
        };
        let disturbance = async {
            meanwhile.await?;
            self.load.finish();
            tokio::time::sleep(FINISHING_PATIENCE).await;
            Err::<(), _>(anyhow!("the system did not catch up"))
        };
        let verified = tokio::select! { verified = load => verified?, Err(error) = disturbance => return Err(error) };

        let sql = self.sql().await?;
        let lacking: Vec<String> = sql.query(UNMET, &[]).await?.iter().map(|row| row.get(0)).collect();
        ensure!(lacking.is_empty(), "the workload had no {}", lacking.join(", "));
        let audits = try_join_all(traders.iter().map(|trader| trader.audit(&sql))).await?;
        Ok(Books { digest: verified.digest, fills: fills::read(&sql).await?, trader_orders: audits.iter().sum() })
    }

    pub async fn sql(&self) -> Result<Arc<tokio_postgres::Client>> {
        let mut sql = self.sql.lock().await;
        if sql.is_closed() {
            *sql = Arc::new(self.stack.connect().await?);
        }
        Ok(sql.clone())
    }

    /// The one `bigint` that a query returns.
    pub async fn count(&self, query: &str, params: &[&(dyn ToSql + Sync)]) -> Result<u64> {
        Ok(self.sql().await?.query_one(query, params).await?.try_get::<_, i64>(0)?.try_into()?)
    }

    /// A counter's sum over every process that the roles have had.
    pub async fn metric(&self, name: &str, labels: &[(&str, &str)]) -> u64 {
        self.scrape().await;
        self.scrapes.lock().await.values().map(|metrics| metrics.sum_where(name, labels) as u64).sum()
    }

    pub async fn scrape(&self) {
        for role in self.stack.roles() {
            if let (Some(pid), Ok(metrics)) = (role.pid(), role.metrics().await) {
                self.scrapes.lock().await.insert(pid, metrics);
            }
        }
    }

    /// Messages of all hops that came from `kafka`, were read as `stored`, or were a `repeat`.
    pub async fn messages(&self, outcome: &str) -> u64 {
        self.metric("picket_hop_messages_total", &[("outcome", outcome)]).await
    }

    pub async fn stale_tokens(&self) -> u64 {
        self.metric("picket_stale_tokens_refused_total", &[]).await
    }

    /// Waits until every shard has a live owner, and the workers have about the same number.
    pub async fn shards_spread(&self) -> Result<()> {
        const SHARES: &str = "
            SELECT count(*) FROM qd_strategy_shard_leases l JOIN qd_workers w ON w.id = l.owner
            WHERE l.role = 'authoritative' AND w.expires_at > clock_timestamp() AND w.pid = $1";
        let workers = self.stack.workers();
        let fair = (Shard::COUNT / workers.len()) as u64;
        until("the shards to spread over the workers", async || {
            let mut shares = Vec::new();
            for worker in &workers {
                let pid = worker.pid().with_context(|| format!("{} has exited", worker.name()))?;
                shares.push(self.count(SHARES, &[&pid.cast_signed()]).await?);
            }
            let is_spread = shares.iter().sum::<u64>() == Shard::COUNT as u64;
            Ok((is_spread && shares.iter().all(|share| *share * 4 >= fair * 3)).then_some(()))
        })
        .await
    }

    /// Waits until every process is ready, and a new batch of every busy shard has got as far as the gateway.
    pub async fn recovered(&self) -> Result<()> {
        const BATCHES: &str = "SELECT array_agg(sent ORDER BY shard) FROM qd_hop_heads WHERE hop = 'batches'";
        const BEHIND: &str = "
            SELECT count(*) FROM qd_hop_cursors WHERE hop IN ('batches', 'intents') AND lane = ''
              AND applied <= ($1::bigint[])[shard + 1] AND shard IN (SELECT shard FROM qd_subscriptions)";
        for process in self.stack.processes() {
            process.ready().await?;
        }
        self.shards_spread().await?;
        let sent: Vec<i64> = self.sql().await?.query_one(BATCHES, &[]).await?.get(0);
        until("every shard to flow", async || Ok((self.count(BEHIND, &[&sent]).await? == 0).then_some(()))).await?;
        let down: Vec<_> = self.stack.processes().into_iter().filter(|process| process.pid().is_none()).collect();
        ensure!(down.is_empty(), "{} has exited", down[0].name());
        Ok(())
    }
}
