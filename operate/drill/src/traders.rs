//! Traders who place and cancel orders over HTTP throughout, and keep every answer.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use picket_client::Client;
use picket_stack::Stack;
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use reqwest::Method;
use serde_json::{Value, json};

use super::workload::{Load, SYMBOLS};

const PACE: Duration = Duration::from_millis(500);
/// Beyond this many limit orders, the oldest is cancelled.
const RESTING_ORDERS: usize = 3;

pub struct Trader {
    name: String,
    client: Client,
    random: StdRng,
    /// The last status that each order was said to have, by idempotency key.
    told: BTreeMap<String, String>,
}

impl Trader {
    pub async fn open(stack: &Stack, number: u64) -> Result<Self> {
        let name = format!("trader-{number}");
        let account = stack.execute_json(&["account", "create", &name, "--cash", "10000000"]).await?;
        let client = Client::new(stack.url(), Some(text(&account, "token")?))?;
        Ok(Self { name, client, random: StdRng::seed_from_u64(number), told: BTreeMap::new() })
    }

    pub async fn trade(&mut self, load: &Load) -> Result<()> {
        load.bars_fed(1).await;
        let mut resting = Vec::new();
        while !load.is_finishing() {
            let (key, order) = (format!("order-{}", self.told.len()), self.next_order());
            let place = || {
                self.client.request(Method::POST, &["account", "orders"]).header("Idempotency-Key", &key).json(&order)
            };
            let placed = load.until_answered(&self.client, place).await.context("a sound order was refused")?;
            self.told.insert(key.clone(), text(&placed, "status")?);
            if order["type"] == "limit" {
                resting.push((key, text(&placed, "id")?));
            }
            if resting.len() > RESTING_ORDERS {
                let (key, id) = resting.remove(self.random.random_range(0..resting.len()));
                let cancel = || self.client.request(Method::DELETE, &["account", "orders", &id]);
                let status = match load.until_answered(&self.client, cancel).await {
                    Ok(cancelled) => text(&cancelled, "status")?,
                    Err(problem) if problem.status == 409 => "closed".into(),
                    Err(problem) => bail!("an acknowledged order could not be cancelled: {problem}"),
                };
                self.told.insert(key, status);
            }
            tokio::time::sleep(PACE).await;
        }
        Ok(())
    }

    fn next_order(&mut self) -> Value {
        let mut order = json!({
            "symbol": SYMBOLS[self.random.random_range(0..SYMBOLS.len())],
            "side": if self.random.random() { "buy" } else { "sell" },
            "type": "market",
            "quantity": self.random.random_range(1..=5).to_string(),
        });
        if self.random.random_ratio(2, 3) {
            order["type"] = "limit".into();
            order["limit_price"] = self.random.random_range(85..=115).to_string().into();
        }
        if self.random.random_ratio(1, 3) {
            order["trail"] = "0.02".into();
        }
        order
    }

    /// Checks that the stored orders are exactly the acknowledged ones, that no answer was contradicted,
    /// and that the ledger holds each fill once. Returns how many orders there were.
    pub async fn audit(&self, sql: &tokio_postgres::Client) -> Result<usize> {
        const ORDERS: &str = "
            SELECT o.idempotency_key, o.status, o.filled_quantity IS NOT DISTINCT FROM t.quantity, o.parent IS NOT NULL, o.reason
            FROM qd_accounts a JOIN qd_orders o ON o.account_id = a.id
            LEFT JOIN qd_trades t ON t.account_id = a.id AND t.order_number = o.number
            WHERE a.name = $1";
        let mut unseen = self.told.clone();
        for row in sql.query(ORDERS, &[&self.name]).await? {
            let (status, booked): (&str, bool) = (row.get(1), row.get(2));
            if row.get(3) {
                ensure!(booked, "the ledger disagrees with the fill of an exit of {}", self.name);
                continue;
            }
            let key: &str = row.try_get(0)?;
            // Nobody asks for the end that an exit meets with its position.
            let has_lapsed = row.get::<_, Option<&str>>(4) == Some("position_closed");
            let order = format!("{} {key}", self.name);
            let told = unseen.remove(key).with_context(|| format!("{order} is doubled or was never acknowledged"))?;
            ensure!(
                may_follow(&told, status) || told == "open" && has_lapsed,
                "{order} was said to be {told}, but is {status}"
            );
            ensure!(booked, "the ledger disagrees with the fill of {order}");
        }
        ensure!(unseen.is_empty(), "{} lost acknowledged orders: {:?}", self.name, unseen.keys());
        Ok(self.told.len())
    }
}

/// Whether an order can end as `last` after an answer of `told`. `closed` stands for a cancel that came too late.
fn may_follow(told: &str, last: &str) -> bool {
    match told {
        "open" => matches!(last, "open" | "filled"),
        "cancelling" => matches!(last, "cancelling" | "cancelled" | "filled"),
        "closed" => matches!(last, "cancelled" | "filled"),
        _ => told == last,
    }
}

/// A field that is a string or a number.
fn text(answer: &Value, field: &str) -> Result<String> {
    match &answer[field] {
        Value::String(text) => Ok(text.clone()),
        Value::Number(number) => Ok(number.to_string()),
        _ => bail!("the answer has no {field}: {answer}"),
    }
}
