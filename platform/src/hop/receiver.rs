//! Finds each assigned shard's next real messages, from Kafka if it can and from PostgreSQL if it must.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use picket_proto::{Body, Envelope};
use picket_trading::Shard;
use tokio::time::Instant;

use super::cursor::Cursors;
use super::listing::{self, LISTED, Listed};
use super::mailbox::{Behind, Copy, Mailbox};
use super::{Hop, Lane, Message, Source, digest, outbox, stuck};
use crate::db::{Db, Session};
use crate::hop::MessageId;
use crate::kafka::{Kafka, Presence, Record, Subscription};
use crate::lease::FencingToken;
use crate::lull::Lull;
use crate::worker::Fleet;
use crate::{Result, Role, dead_letter};

/// How often the stored heads are compared with the cursors: with work about, and at rest.
const SURVEY_INTERVALS: [Duration; 2] = [Duration::from_millis(500), Duration::from_secs(1)];
/// How long a shard that cannot go on is left alone.
const REST: Duration = Duration::from_millis(20);
/// Between attempts on a shard whose data cannot be read.
const STUCK_REST: Duration = Duration::from_secs(2);
const BURST_PAUSE: Duration = Duration::from_micros(500);
const BURST_PAUSES: usize = 4;
/// Records taken from Kafka in one go.
const INTAKE: usize = 4_096;
/// Keeps a flood of large dead letters from making a statement that can never finish in time.
const BURIED_AT_ONCE: usize = 128;

pub struct Receiver {
    hop: Hop,
    /// For evaluators: on a shard that this fleet shadows, its own cursor counts.
    fleet: Option<Fleet>,
    db: Db,
    kafka: Kafka,
    subscription: Subscription,
    /// Those that `mailboxes` was made for.
    partitions: BTreeSet<i32>,
    mailboxes: BTreeMap<Shard, Mailbox>,
    /// The assignment has changed since `ready` last returned.
    reassigned: bool,
    dead: Vec<(Record, String)>,
    /// For each partition, the offset after the last record taken.
    taken: BTreeMap<i32, i64>,
    next_survey: Instant,
    lull: Lull,
    discarded: Discarded,
}

/// Kafka records that led to no work.
#[derive(Default)]
pub struct Discarded {
    /// Copies of messages that were applied before.
    pub repeats: u64,
    pub dead: u64,
}

impl Receiver {
    pub fn start(role: &Role, hop: Hop, fleet: Option<Fleet>, presence: Presence) -> Result<Self> {
        let group = match &fleet {
            Some(fleet) => format!("picket.evaluator.{fleet}"),
            None => format!("picket.{}", hop.name()),
        };
        let joined = role.require("not in the Kafka consumer group");
        let subscription = Subscription::start(&role.kafka, &group, &[hop.topic()], presence, joined)?;
        for outcome in ["kafka", "stored", "repeat", "dead"] {
            count(hop, outcome, 0);
        }
        metrics::counter!("picket_dead_letters_total", "topic" => hop.topic().name()).increment(0);
        let (db, kafka) = (role.db.clone(), role.kafka.clone());
        Ok(Self {
            hop,
            fleet,
            db,
            kafka,
            subscription,
            partitions: BTreeSet::new(),
            mailboxes: BTreeMap::new(),
            reassigned: false,
            dead: Vec::new(),
            taken: BTreeMap::new(),
            next_survey: Instant::now(),
            lull: Lull::new(SURVEY_INTERVALS),
            discarded: Discarded::default(),
        })
    }

    pub fn assigned(&self) -> impl Iterator<Item = Shard> {
        self.mailboxes.keys().copied()
    }

    /// Returns the shards that may have work, or one suspect among them. It also returns, perhaps with none, after `limit`
    /// and when the assignment changes. Safe to cancel.
    pub async fn ready(&mut self, limit: Duration) -> Result<Vec<Shard>> {
        let deadline = Instant::now() + limit;
        loop {
            self.follow_assignment();
            self.take_records();
            if Instant::now() >= self.next_survey {
                self.survey().await?;
            }
            self.bury_dead().await?;
            self.pass_offsets();

            let now = Instant::now();
            let working = self.mailboxes.iter().filter(|(_, mailbox)| mailbox.has_work());
            let ready: Vec<_> =
                working.clone().filter(|(_, mailbox)| mailbox.rests_until <= now).map(|(shard, _)| *shard).collect();
            if std::mem::take(&mut self.reassigned) || !ready.is_empty() || now >= deadline {
                let suspect = ready.iter().copied().find(|shard| self.mailboxes[shard].suspect);
                return Ok(suspect.map_or(ready, |shard| vec![shard]));
            }
            let wake =
                working.map(|(_, mailbox)| mailbox.rests_until).fold(deadline.min(self.next_survey), Instant::min);
            // Biased, so that a simulation's seed repeats. The loop attends to all three, whichever woke it.
            tokio::select! {
                biased;
                Some(record) = self.subscription.records.recv() => {
                    self.take(record);
                    self.take_burst().await;
                }
                Ok(()) = self.subscription.partitions.changed() => {}
                () = tokio::time::sleep_until(wake) => {}
            }
        }
    }

    /// Returns the messages for one round, by shard and number: those after each cursor that the next
    /// hop has room for, as far as [`listing::ration`] admits them.
    pub async fn fetch(&mut self, session: &mut Session, lane: &Lane, cursors: &Cursors) -> Result<Vec<Message>> {
        // Only copies taken before the listing may be judged by it: their senders had committed.
        self.take_records();
        let mut listings = listing::read(session, self.hop, lane, cursors).await?;
        let (mut available, mut repeats) = (Vec::new(), 0);
        for (&shard, &cursor) in cursors {
            let Some(mailbox) = self.mailboxes.get_mut(&shard) else { continue };
            let listing::Listing { room, mut stored } = listings.remove(&shard).unwrap_or_default();
            repeats += mailbox.pass(cursor);
            let last = cursor + stored.len() as u64;
            let is_false = |copy: &mut Copy| match stored.get((copy.envelope.number - cursor - 1) as usize) {
                Some(stored) => stored.digest != copy.digest,
                None => (stored.len() as u64) < LISTED,
            };
            self.dead.extend(
                mailbox
                    .copies
                    .extract_if(.., is_false)
                    .map(|copy| (copy.record, "it matches no stored message".to_owned())),
            );

            // A later copy shows a gap: the earlier one is not coming.
            let overdue = mailbox.copies.iter().map(|copy| copy.envelope.number).fold(mailbox.overdue, u64::max);
            mailbox.overdue = overdue.min(last);
            let is_here = |listed: &&Listed| listed.id.number <= overdue;
            stored.truncate(stored.iter().take(room as usize).take_while(is_here).count());
            if stored.is_empty() && mailbox.has_work() {
                mailbox.rests_until = Instant::now() + REST;
            }
            available.push(stored);
        }
        self.count_repeats(repeats);

        let (mut messages, mut missing) = (Vec::new(), Vec::new());
        for id @ MessageId { shard, number } in listing::ration(available) {
            match self.mailboxes[&shard].copies.iter().find(|copy| copy.envelope.number == number) {
                Some(Copy { envelope, .. }) => {
                    let token = FencingToken(envelope.token);
                    messages.push(Message { shard, number, source: Source::Kafka, token, envelope: envelope.clone() });
                }
                None => missing.push(id),
            }
        }
        messages.extend(outbox::read(session, self.hop, &missing).await?);
        messages.sort_by_key(|message| (message.shard, message.number));
        debug_assert!(messages.iter().all(|message| message.number > cursors[&message.shard]), "none is applied twice");
        Ok(messages)
    }

    /// Call it after the commit that applied `messages`. Their Kafka offsets may then be committed.
    pub fn applied(&mut self, messages: &[Message]) {
        let (mut from_kafka, mut copies) = (0, 0);
        for message in messages {
            from_kafka += u64::from(message.source == Source::Kafka);
            if let Some(mailbox) = self.mailboxes.get_mut(&message.shard) {
                copies += mailbox.pass(message.number);
                mailbox.suspect = false;
            }
        }
        count(self.hop, "kafka", from_kafka);
        count(self.hop, "stored", messages.len() as u64 - from_kafka);
        self.count_repeats(copies.saturating_sub(from_kafka));
    }

    /// Drops a refused Kafka copy. The stored message is read in its place.
    pub fn refuse(&mut self, message: &Message) {
        if let Some(mailbox) = self.mailboxes.get_mut(&message.shard) {
            mailbox.copies.retain(|copy| copy.envelope.number != message.number);
            mailbox.overdue = mailbox.overdue.max(message.number);
        }
    }

    /// Call it when stored data has made a round on `shards` fail. Each is then tried alone, and one
    /// that fails alone is reported and waits, while the others go on.
    pub async fn blame(&mut self, shards: &[Shard], reason: &str) -> Result<()> {
        let failed = self.mailboxes.iter_mut().filter(|(shard, _)| shards.contains(shard));
        failed.for_each(|(_, mailbox)| mailbox.suspect = true);
        let &[shard] = shards else { return Ok(()) };
        self.set_aside(shard);
        stuck::record(&self.db, self.hop, shard, reason).await
    }

    /// Leaves a shard alone for long enough that trying it again costs the others nothing.
    pub fn set_aside(&mut self, shard: Shard) {
        self.rest_for(shard, STUCK_REST);
    }

    /// Leaves a shard alone for a moment, without holding up the others.
    pub fn rest(&mut self, shard: Shard) {
        self.rest_for(shard, REST);
    }

    pub fn rest_for(&mut self, shard: Shard, rest: Duration) {
        if let Some(mailbox) = self.mailboxes.get_mut(&shard) {
            mailbox.rests_until = Instant::now() + rest;
        }
    }

    /// The shard's cursor has been replaced, so what is stored after it is read without waiting.
    pub fn restart(&mut self, shard: Shard) {
        if let Some(mailbox) = self.mailboxes.get_mut(&shard) {
            mailbox.taken_over = true;
            self.next_survey = Instant::now();
        }
    }

    /// Since the last call.
    pub fn take_discarded(&mut self) -> Discarded {
        std::mem::take(&mut self.discarded)
    }

    pub async fn close(mut self) {
        self.pass_offsets();
        self.subscription.close().await;
    }

    fn count_repeats(&mut self, repeats: u64) {
        count(self.hop, "repeat", repeats);
        self.discarded.repeats += repeats;
    }

    fn follow_assignment(&mut self) {
        let count = self.kafka.partitions(self.hop.topic()).unwrap_or(1);
        self.partitions.clone_from(&self.subscription.partitions.borrow_and_update());
        let partitions = &self.partitions;
        let shards: Vec<_> =
            Shard::all().filter(|shard| partitions.contains(&((u32::from(shard.0) % count) as i32))).collect();
        if self.assigned().eq(shards.iter().copied()) {
            return;
        }
        self.taken.retain(|partition, _| partitions.contains(partition));
        let mut known = std::mem::take(&mut self.mailboxes);
        self.mailboxes =
            shards.into_iter().map(|shard| (shard, known.remove(&shard).unwrap_or_else(Mailbox::new))).collect();
        self.next_survey = Instant::now();
        self.reassigned = true;
    }

    /// One transaction's messages arrive over a few milliseconds. Waiting for them lets one round serve them all.
    async fn take_burst(&mut self) {
        for _ in 0..BURST_PAUSES {
            tokio::time::sleep(BURST_PAUSE).await;
            if self.subscription.records.is_empty() {
                return;
            }
            self.take_records();
        }
    }

    fn take_records(&mut self) {
        for _ in self.dead.len()..INTAKE {
            let Ok(record) = self.subscription.records.try_recv() else { return };
            self.take(record);
        }
    }

    fn take(&mut self, record: Record) {
        // A partition's first records can arrive before the news that it is ours has been read.
        if !self.partitions.contains(&record.partition) {
            self.follow_assignment();
        }
        self.taken.insert(record.partition, record.offset + 1);
        match Envelope::decode(&record.bytes) {
            Err(error) => self.dead.push((record, error.to_string())),
            Ok(envelope)
                if envelope.hop != self.hop.name()
                    || envelope.shard as usize >= Shard::COUNT
                    || envelope.number == 0 =>
            {
                self.dead.push((record, format!("it is no message of the {} hop", self.hop.name())));
            }
            Ok(envelope) => {
                // A copy for another member's shard is dropped; that member reads the stored message.
                if let Some(mailbox) = self.mailboxes.get_mut(&Shard(envelope.shard as u8)) {
                    mailbox.hold(Copy { digest: digest(&record.bytes), record, envelope });
                }
            }
        }
    }

    async fn bury_dead(&mut self) -> Result<()> {
        while let Some(letters) = self.dead.chunks(BURIED_AT_ONCE).next() {
            dead_letter::bury(&self.db, &self.kafka, letters).await?;
            let dead = self.dead.drain(..letters.len()).len() as u64;
            count(self.hop, "dead", dead);
            self.discarded.dead += dead;
        }
        Ok(())
    }

    /// A partition's offset moves up to its first record that is still held.
    fn pass_offsets(&mut self) {
        let mut safe = self.taken.clone();
        let copies = self.mailboxes.values().flat_map(|mailbox| &mailbox.copies).map(|copy| &copy.record);
        for record in copies.chain(self.dead.iter().map(|(record, _)| record)) {
            safe.entry(record.partition).and_modify(|next| *next = record.offset.min(*next));
        }
        self.taken.retain(|partition, next| safe[partition] != *next);
        for (partition, next) in safe {
            self.subscription.passed(self.hop.topic(), partition, next);
        }
    }

    async fn survey(&mut self) -> Result<()> {
        const BEHIND: &str = "
            SELECT shard, h.sent, c.applied FROM qd_hop_heads h JOIN qd_hop_cursors c USING (hop, shard)
            WHERE hop = $1 AND h.sent > c.applied AND c.lane = CASE
                WHEN shard IN (SELECT shard FROM qd_strategy_shard_leases WHERE fleet = $2 AND role = 'shadow') THEN $2 ELSE '' END";
        let mut found_work = false;
        if !self.mailboxes.is_empty() {
            let rows: Vec<Behind> =
                self.db.routine().query(BEHIND, &[&self.hop.name(), &self.fleet.as_ref().map(Fleet::as_str)]).await?;
            found_work = !rows.is_empty();
            let behind: BTreeMap<_, _> = rows.into_iter().map(|behind| (behind.shard, behind)).collect();
            let now = Instant::now();
            for (shard, mailbox) in &mut self.mailboxes {
                mailbox.observe(behind.get(shard).copied(), now);
            }
        }
        self.next_survey = Instant::now() + self.lull.pause(found_work);
        Ok(())
    }
}

fn count(hop: Hop, outcome: &'static str, messages: u64) {
    metrics::counter!("picket_hop_messages_total", "hop" => hop.name(), "outcome" => outcome).increment(messages);
}
