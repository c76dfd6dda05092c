//! Applying strategies' intents, behind the fence.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::time::Duration;

use picket_platform::db::{Session, column};
use picket_platform::hop::{Hop, Lane, Message, Receiver, cursor, outbox};
use picket_platform::probe::Lookout;
use picket_platform::{Result, Role, crash, market, row};
use picket_proto::{IntentStretch, Intents};
use picket_trading::{BarNumber, Shard, StreamId, SymbolId, Timeframe};

use crate::fence::{self, Admission};
use crate::strategy_books::{self, BarWindow, Changes, Dispute, ShardBooks};
use crate::work::Work;
use crate::{orders, trades};

/// A round takes no further shard past this many bytes of intents: it holds their lease rows meanwhile.
const ROUND_BYTES: usize = 256 << 10;
const IDLE_TURN: Duration = Duration::from_secs(1);

pub(crate) struct Intake {
    role: Role,
    receiver: Receiver,
    lookout: Lookout,
    books: BTreeMap<Shard, ShardBooks>,
    streams: BTreeMap<StreamId, StreamKind>,
}

row! {
    /// What a stream is of, which never changes.
    #[derive(Clone, Copy)]
    struct StreamKind {
        id: StreamId,
        symbol: SymbolId,
        timeframe: Timeframe,
    }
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
            streams: BTreeMap::new(),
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
        let unread: Vec<_> = ready.iter().filter(|shard| !self.books.contains_key(shard)).copied().collect();
        if !unread.is_empty() {
            self.books.extend(strategy_books::load(&self.role.db, &unread).await?);
        }
        // Working first and fencing last keeps the evaluators' lease rows locked only for the writes.
        let work = self.work(&ready).await.inspect_err(|_| self.books.clear())?;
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
        let mut session = self.role.db.session().await?;
        let cursors = ready.iter().map(|shard| (*shard, self.books[shard].cursor)).collect();
        let messages = self.receiver.fetch(&mut session, &Lane::Authority, &cursors, Hop::Intents.window()).await?;
        let mut runs: Vec<_> = messages.chunk_by(|a, b| a.shard == b.shard).collect();
        runs.sort_by_key(|run| run[0].accepted_at());

        let (mut work, mut bytes) = (Vec::new(), 0);
        for run in runs {
            if bytes < ROUND_BYTES
                && let Some(books) = self.books.remove(&run[0].shard)
            {
                debug_assert_eq!(run[0].number, books.cursor + 1, "intents meet the books that came before them");
                bytes += run.iter().map(Message::size).sum::<usize>();
                let bodies = run.iter().map(Message::body::<Intents>).collect::<Result<Vec<_>>>()?;
                let stretches = bodies.into_iter().flat_map(|body| body.stretches).collect();
                work.push(Work {
                    shard: run[0].shard,
                    books,
                    messages: run.to_vec(),
                    stretches,
                    changes: Changes::default(),
                });
            }
        }

        let windows = self.windows(&mut session, work.iter().flat_map(|work| &work.stretches)).await?;
        let mut new = BTreeSet::new();
        for Work { books, stretches, .. } in &work {
            let named = stretches
                .iter()
                .flat_map(|stretch| stretch.intents.iter().map(|intent| (stretch.stream, intent.account)));
            new.extend(named.filter(|(stream, account)| !books.has(*stream, *account)).map(|(_, account)| account));
        }
        let mut fresh = strategy_books::open(&mut session, &new).await?;
        for Work { books, stretches, changes, .. } in &mut work {
            stretches.iter().for_each(|stretch| books.apply(stretch, &windows[&stretch.stream], &mut fresh, changes));
        }
        Ok(work)
    }

    /// The stretches' bars, and the bar before each, at whose close its first intents were made.
    async fn windows<'a>(
        &mut self,
        session: &mut Session,
        stretches: impl Iterator<Item = &'a IntentStretch>,
    ) -> Result<BTreeMap<StreamId, BarWindow>> {
        let mut ranges = BTreeMap::<StreamId, Range<BarNumber>>::new();
        for stretch in stretches {
            let needed = stretch.bars.start.previous_or_first()..stretch.bars.end;
            let range = ranges.entry(stretch.stream).or_insert(needed.clone());
            *range = range.start.min(needed.start)..range.end.max(needed.end);
        }
        let unknown = column(ranges.keys().filter(|stream| !self.streams.contains_key(stream)), |stream| *stream);
        if !unknown.is_empty() {
            const STREAMS: &str = "SELECT id, symbol_id AS symbol, timeframe FROM qd_streams WHERE id = ANY($1)";
            let found: Vec<StreamKind> = session.query(STREAMS, &[&unknown]).await?;
            self.streams.extend(found.into_iter().map(|stream| (stream.id, stream)));
        }
        let wanted: Vec<_> = ranges.into_iter().collect();
        let found = if wanted.is_empty() { Vec::new() } else { market::bars(session, &wanted).await? };
        let window = |((stream, range), bars): ((StreamId, Range<BarNumber>), Vec<picket_trading::StreamBar>)| {
            let StreamKind { symbol, timeframe, .. } = self.streams[&stream];
            (
                stream,
                BarWindow {
                    symbol,
                    timeframe,
                    first: range.start,
                    bars: bars.into_iter().map(|stored| stored.bar).collect(),
                },
            )
        };
        Ok(wanted.into_iter().zip(found).map(window).collect())
    }

    async fn commit(&mut self, offered: Vec<Work>) -> Result<()> {
        let mut tx = self.role.db.begin().await?;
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
        )
        .await?;
        orders::write(&mut tx, &entries).await?;
        let trades = outbox::store(&mut tx, Hop::Trades, outgoing).await?;
        crash::point("gateway.written");
        tx.commit().await?;
        crash::point("gateway.committed");
        trades.publish(&self.role.kafka);
        crash::point("gateway.published");
        self.receiver.applied(&messages);

        orders::count(&entries);
        for Work { shard, books, changes, .. } in work {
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
