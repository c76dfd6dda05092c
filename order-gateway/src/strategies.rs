//! Applying strategies' intents, behind the fence.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use picket_platform::hop::{Hop, Lane, Message, Receiver, cursor, outbox};
use picket_platform::probe::Lookout;
use picket_platform::{Result, Role, crash};
use picket_proto::Intents;
use picket_trading::Shard;

use crate::fence::{self, Admission};
use crate::scenes::Streams;
use crate::strategy_books::{self, Changes, Dispute, ShardBooks};
use crate::work::Work;
use crate::{orders, trades};

const IDLE_TURN: Duration = Duration::from_secs(1);

pub(crate) struct Intake {
    role: Role,
    receiver: Receiver,
    lookout: Lookout,
    books: BTreeMap<Shard, ShardBooks>,
    streams: Streams,
}

impl Intake {
    pub fn start(role: &Role) -> Result<Self> {
        metrics::counter!("picket_stale_tokens_refused_total").increment(0);
        let receiver = Receiver::start(role, Hop::Intents, None, role.presence())?;
        Ok(Self {
            role: role.clone(),
            receiver,
            lookout: Lookout::of_gateway(),
            books: BTreeMap::new(),
            streams: Streams::default(),
        })
    }

    pub async fn turn(&mut self) -> Result<()> {
        let ready = self.receiver.ready(IDLE_TURN).await?;
        let assigned: BTreeSet<_> = self.receiver.assigned().collect();
        self.books.retain(|shard, _| assigned.contains(shard));
        if let Some(&shard) = assigned.first() {
            fence::answer_probes(&self.role.db, &mut self.lookout, shard).await?;
        }
        if ready.is_empty() {
            return Ok(());
        }
        match self.round(&ready).await {
            Err(error) if error.is_about_data() => self.receiver.blame(&ready, &error.to_string()).await,
            outcome => outcome,
        }
    }

    async fn round(&mut self, ready: &[Shard]) -> Result<()> {
        let unread: Vec<_> = ready.iter().filter(|shard| !self.books.contains_key(shard)).copied().collect();
        if !unread.is_empty() {
            self.books.extend(strategy_books::load(&self.role.db, &unread).await?);
        }
        // Working first and fencing last keeps the evaluators' lease rows locked only for the writes.
        // Another gateway may have moved a cursor, so after a failure the books are read again.
        let forget = |books: &mut BTreeMap<_, _>| books.retain(|shard, _| !ready.contains(shard));
        let work = self.work(ready).await.inspect_err(|_| forget(&mut self.books))?;
        if !work.is_empty() {
            crash::point("gateway.received");
            self.commit(work).await?;
        }
        Ok(())
    }

    pub async fn close(self) {
        self.receiver.close().await;
    }

    async fn work(&mut self, ready: &[Shard]) -> Result<Vec<Work>> {
        let mut session = self.role.db.routine().session().await?;
        let cursors = ready.iter().map(|shard| (*shard, self.books[shard].cursor)).collect();
        let messages = self.receiver.fetch(&mut session, &Lane::Authority, &cursors).await?;
        let mut work = Vec::new();
        for run in messages.chunk_by(|a, b| a.shard == b.shard) {
            let shard = run[0].shard;
            let mut books = self.books.remove(&shard).expect("its cursor came from them");
            debug_assert_eq!(run[0].number, books.cursor + 1, "intents meet the books that came before them");
            let bodies = run.iter().map(Message::body::<Intents>).collect::<Result<Vec<_>>>()?;
            let stretches: Vec<_> = bodies.into_iter().flat_map(|body| body.stretches).collect();
            stretches.iter().for_each(|stretch| books.reopen(stretch));
            work.push(Work { shard, books, messages: run.to_vec(), stretches, changes: Changes::default() });
        }

        let spans =
            work.iter().flat_map(|work| work.stretches.iter().map(|stretch| work.books.span(stretch))).collect();
        let scenes = self.streams.scenes(&mut session, spans).await?;
        let mut new = BTreeSet::new();
        for Work { books, stretches, .. } in &work {
            let named = stretches
                .iter()
                .flat_map(|stretch| stretch.intents.iter().map(|intent| (stretch.stream, intent.account)));
            new.extend(named.filter(|(stream, account)| !books.has(*stream, *account)).map(|(_, account)| account));
        }
        let mut fresh = strategy_books::open(&mut session, &new).await?;
        for Work { books, stretches, changes, .. } in &mut work {
            stretches.iter().for_each(|stretch| books.apply(stretch, &scenes, &mut fresh, changes));
        }
        Ok(work)
    }

    async fn commit(&mut self, offered: Vec<Work>) -> Result<()> {
        let mut tx = self.role.db.routine().begin().await?;
        let Admission { admitted: mut work, stale } = fence::admit(&mut tx, offered).await?;
        stale.iter().for_each(|message| refuse(&mut self.receiver, message));
        if work.is_empty() {
            return Ok(());
        }

        let outgoing =
            work.iter().filter_map(|work| trades::message(work.shard, &work.messages, &work.changes.entries)).collect();
        let messages: Vec<_> = work.iter_mut().flat_map(|work| std::mem::take(&mut work.messages)).collect();
        let entries: Vec<_> = work.iter_mut().flat_map(|work| std::mem::take(&mut work.changes.entries)).collect();
        cursor::advance(&mut tx, Hop::Intents, &Lane::Authority, &messages).await?;
        strategy_books::write(
            &mut tx,
            &work.iter().map(|work| (work.shard, &work.books, &work.changes)).collect::<Vec<_>>(),
        );
        orders::write(&mut tx, &entries);
        let trades = outbox::store(&mut tx, Hop::Trades, outgoing).await?;
        crash::point("gateway.written");
        tx.commit().await?;
        crash::point("gateway.committed");
        trades.publish(&self.role.kafka);
        crash::point("gateway.published");
        self.receiver.applied(&messages);

        orders::count(&entries);
        for Work { shard, mut books, changes, .. } in work {
            books.drop_retired(&changes);
            for (account, Dispute { bar, detail }) in
                changes.disputes.iter().filter_map(|(account, dispute)| Some((account, dispute.as_ref()?)))
            {
                tracing::error!(%shard, %account, bar = bar.0, detail, "a strategy is out of step with its book");
            }
            self.books.insert(shard, books);
        }
        for message in &messages {
            tracing::debug!(shard = %message.shard, batch = message.number, token = %message.token, "applied");
            self.books.entry(message.shard).and_modify(|books| books.cursor = message.number);
        }
        Ok(())
    }
}

/// The cursor stays. The stored message, which the takeover stamped, is applied in its place.
fn refuse(receiver: &mut Receiver, message: &Message) {
    tracing::warn!(shard = %message.shard, batch = message.number, token = %message.token, source = ?message.source, "refused a stale token");
    metrics::counter!("picket_stale_tokens_refused_total").increment(1);
    receiver.refuse(message);
}
