//! Applying the gateway's messages of trades.

use std::sync::Arc;
use std::time::Duration;

use picket_platform::hop::{Hop, Lane, Receiver, cursor};
use picket_platform::{Result, Role, crash, seconds_since};
use picket_proto::{Origin, Trades};
use picket_trading::Shard;
use tokio::sync::Notify;

use crate::books;

const IDLE_TURN: Duration = Duration::from_secs(1);

pub(crate) struct Intake {
    role: Role,
    receiver: Receiver,
    booked: Arc<Notify>,
}

impl Intake {
    pub fn start(role: &Role, booked: Arc<Notify>) -> Result<Self> {
        count(0, 0);
        Ok(Self { role: role.clone(), receiver: Receiver::start(role, Hop::Trades, None, role.presence())?, booked })
    }

    pub async fn turn(&mut self) -> Result<()> {
        let ready = self.receiver.ready(IDLE_TURN).await?;
        if ready.is_empty() {
            return Ok(());
        }
        match self.round(&ready).await {
            Err(error) if error.is_about_data() => self.receiver.blame(&ready, &error.to_string()).await,
            outcome => outcome,
        }
    }

    async fn round(&mut self, ready: &[Shard]) -> Result<()> {
        let mut tx = self.role.db.routine().begin().await?;
        let cursors = cursor::lock(&mut tx, Hop::Trades, &Lane::Authority, ready).await?;
        let messages = self.receiver.fetch(&mut tx, &Lane::Authority, &cursors).await?;
        if messages.is_empty() {
            return Ok(());
        }
        crash::point("ledger.received");

        let (mut trades, mut origins) = (Vec::new(), Vec::new());
        for message in &messages {
            let body = message.body::<Trades>()?;

            trades.extend(body.trades.into_iter().map(|trade| (message.shard, trade)));
            origins.extend(body.origins.into_iter().map(|origin| (message.shard, origin)));
        }
        let booked = books::book(&mut tx, &trades).await?;
        cursor::advance(&mut tx, Hop::Trades, &Lane::Authority, &messages).await?;
        crash::point("ledger.written");
        tx.commit().await?;
        crash::point("ledger.committed");
        self.receiver.applied(&messages);
        self.booked.notify_one();

        count(booked, trades.len() - booked);
        let latency = metrics::histogram!("picket_bar_to_ledger_seconds");
        messages.iter().for_each(|message| latency.record(seconds_since(message.accepted_at())));
        for (shard, Origin { batch, token }) in origins {
            tracing::debug!(%shard, batch, %token, "booked");
        }
        Ok(())
    }

    pub async fn close(self) {
        self.receiver.close().await;
    }
}

fn count(booked: usize, repeated: usize) {
    metrics::counter!("picket_trades_booked_total").increment(booked as u64);
    metrics::counter!("picket_trades_repeated_total").increment(repeated as u64);
}
