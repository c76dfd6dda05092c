//! The HTTP API under load: traders' orders, and reads of the leaderboard.

use std::time::{Duration, Instant};

use anyhow::Result;
use futures::future::try_join_all;
use picket_api::{NewAccount, Opening, OrderForm, StandingsQuery};
use picket_client::Client;
use picket_stack::Stack;
use picket_trading::{Quantity, Side};

use super::load::{CASH, Walks};
use super::report::{Spread, Traders};

const ORDER_TIME: Duration = Duration::from_secs(10);
const BAR_INTERVAL: Duration = Duration::from_millis(500);
const LEADERBOARD_READS: usize = 2_000;
const SYMBOL: &str = "TRADED";

/// Each account sends market orders one after another, while bars arrive and fill them.
pub async fn measure(stack: &Stack, accounts: usize) -> Result<Traders> {
    eprintln!("Trading with {accounts} accounts");
    let operator = stack.client();
    let mut walks = Walks::of([SYMBOL.to_owned()].into_iter());
    walks.send(&operator, 1).await?;
    let mut clients = Vec::new();
    for number in 0..accounts {
        let new = NewAccount::new(format!("trader{number}"), Opening::with_cash(CASH));
        clients.push(Client::new(stack.url(), Some(operator.create_account(&new).await?.token))?);
    }

    let started = Instant::now();
    let trade = async |client: &Client| {
        let mut delays = Vec::new();
        while started.elapsed() < ORDER_TIME {
            let (sent, side) = (Instant::now(), if delays.len() % 2 == 0 { Side::Buy } else { Side::Sell });
            client.place(&OrderForm::market(SYMBOL, side, Quantity::whole(1)), &delays.len().to_string()).await?;
            delays.push(sent.elapsed());
        }
        anyhow::Ok(delays)
    };
    let feed = async {
        while started.elapsed() + BAR_INTERVAL < ORDER_TIME {
            tokio::time::sleep(BAR_INTERVAL).await;
            walks.send(&operator, 1).await?;
        }
        anyhow::Ok(())
    };
    let orders = tokio::try_join!(try_join_all(clients.iter().map(trade)), feed)?.0.concat();
    let orders_per_second = orders.len() as f64 / started.elapsed().as_secs_f64();
    operator.settle().await?;

    let mut reads = Vec::new();
    for _ in 0..LEADERBOARD_READS {
        let sent = Instant::now();
        operator.standings(&StandingsQuery { board: None, offset: 0, limit: Some(20) }).await?;
        reads.push(sent.elapsed());
    }
    Ok(Traders { orders_per_second, order: Spread::of(orders), leaderboard: Spread::of(reads) })
}
