//! Traders who place and cancel orders over HTTP throughout, and keep every answer.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use picket_api::{Issued, OrderForm};
use picket_client::Client;
use picket_stack::Stack;
use picket_trading::{Cancellation, OrderStatus, OrderType, Quantity, Side};
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};

use super::workload::Load;
use crate::bars::SYMBOLS;

const PACE: Duration = Duration::from_millis(500);
/// Beyond this many limit orders, the oldest is cancelled.
const RESTING_ORDERS: usize = 3;

pub struct Trader {
    name: String,
    client: Client,
    random: StdRng,
    /// The last that was said of each order, by idempotency key.
    told: BTreeMap<String, Told>,
}

#[derive(Debug, Clone, Copy, PartialEq)]
enum Told {
    Status(OrderStatus),
    /// A cancellation came too late.
    Ended,
}

impl Told {
    fn allows(self, last: OrderStatus) -> bool {
        use OrderStatus::{Cancelled, Cancelling, Filled, Open};
        match self {
            Self::Status(Open) => matches!(last, Open | Filled),
            Self::Status(Cancelling) => matches!(last, Cancelling | Cancelled | Filled),
            Self::Status(told) => told == last,
            Self::Ended => matches!(last, Cancelled | Filled),
        }
    }
}

impl Trader {
    pub async fn open(stack: &Stack, number: u64) -> Result<Self> {
        let name = format!("trader-{number}");
        let account: Issued = stack.execute_json(&["account", "create", &name, "--cash", "10000000"]).await?;
        let client = Client::new(stack.url(), Some(account.token))?;
        Ok(Self { name, client, random: StdRng::seed_from_u64(number), told: BTreeMap::new() })
    }

    pub async fn trade(&mut self, load: &Load) -> Result<()> {
        load.bars_fed(1).await;
        let mut resting = Vec::new();
        while !load.is_finishing() {
            let (key, order) = (format!("order-{}", self.told.len()), self.next_order()?);
            let place = async |client: &Client| client.place(&order, &key).await;
            let placed = load.until_answered(&self.client, place).await.context("a sound order was refused")?;
            self.told.insert(key.clone(), Told::Status(placed.status));
            if order.r#type == OrderType::Limit {
                resting.push((key, placed.id));
            }
            if resting.len() > RESTING_ORDERS {
                let (key, id) = resting.remove(self.random.random_range(0..resting.len()));
                let cancel = async |client: &Client| client.cancel(id).await;
                let status = match load.until_answered(&self.client, cancel).await {
                    Ok(cancelled) => Told::Status(cancelled.status),
                    Err(problem) if problem.status == 409 => Told::Ended,
                    Err(problem) => bail!("an acknowledged order could not be cancelled: {problem}"),
                };
                self.told.insert(key, status);
            }
            tokio::time::sleep(PACE).await;
        }
        Ok(())
    }

    fn next_order(&mut self) -> Result<OrderForm> {
        let symbol = SYMBOLS[self.random.random_range(0..SYMBOLS.len())];
        let side = if self.random.random() { Side::Buy } else { Side::Sell };
        let mut order = OrderForm::market(symbol, side, Quantity::whole(self.random.random_range(1..=5).into()));
        if self.random.random_ratio(2, 3) {
            order.r#type = OrderType::Limit;
            order.limit_price = Some(self.random.random_range(85..=115).to_string().parse()?);
        }
        if self.random.random_ratio(1, 3) {
            order.trail = Some("0.02".parse()?);
        }
        Ok(order)
    }

    /// Checks that the stored orders are exactly the acknowledged ones, that no answer was contradicted,
    /// and that the ledger holds each fill once. Returns how many orders there were.
    pub async fn audit(&self, sql: &tokio_postgres::Client) -> Result<usize> {
        const ORDERS: &str = "
            SELECT o.idempotency_key, o.status, o.filled_quantity IS NOT DISTINCT FROM t.quantity AS booked,
                   o.parent IS NOT NULL AS is_exit, o.reason
            FROM qd_accounts a JOIN qd_orders o ON o.account_id = a.id
            LEFT JOIN qd_trades t ON t.account_id = a.id AND t.order_number = o.number
            WHERE a.name = $1";
        let mut unseen = self.told.clone();
        for row in sql.query(ORDERS, &[&self.name]).await? {
            let (status, booked): (OrderStatus, bool) = (row.get::<_, &str>("status").parse()?, row.get("booked"));
            if row.get("is_exit") {
                ensure!(booked, "the ledger disagrees with the fill of an exit of {}", self.name);
                continue;
            }
            let key: &str = row.try_get("idempotency_key")?;
            // Nobody asks for the end that an exit meets with its position.
            let has_lapsed = row.get::<_, Option<&str>>("reason") == Some(Cancellation::PositionClosed.code());
            let order = format!("{} {key}", self.name);
            let told = unseen.remove(key).with_context(|| format!("{order} is doubled or was never acknowledged"))?;
            ensure!(
                told.allows(status) || told == Told::Status(OrderStatus::Open) && has_lapsed,
                "{order} was said to be {told:?}, but is {status}"
            );
            ensure!(booked, "the ledger disagrees with the fill of {order}");
        }
        ensure!(unseen.is_empty(), "{} lost acknowledged orders: {:?}", self.name, unseen.keys());
        Ok(self.told.len())
    }
}
