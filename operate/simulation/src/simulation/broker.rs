//! Stands in for Kafka: partitions with offsets, and consumer groups whose members learn of changes late.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use picket_platform::kafka::stand_in::{Member, Request};
use picket_platform::kafka::{Record, Topic};

use super::clock::{self, millis};
use super::faults::Faults;
use super::process::Name;
use super::trace::Trace;

/// The workload's shards are all on these. Leaving the others unassigned saves their leases' upkeep.
const PARTITIONS: std::ops::Range<i32> = 0..4;
/// A member that is silent for this long is put out of its group.
const SESSION: Duration = millis(700);

type Partition = (Topic, i32);

#[derive(Default)]
pub struct Broker {
    in_flight: Vec<(Duration, Partition, Vec<u8>)>,
    logs: BTreeMap<Partition, Vec<Vec<u8>>>,
    groups: BTreeMap<String, Group>,
}

#[derive(Default)]
struct Group {
    consumers: Vec<Consumer>,
    committed: BTreeMap<Partition, i64>,
}

struct Consumer {
    owner: Name,
    member: Member,
    heard_at: Duration,
    is_in: bool,
    /// An assignment that it has yet to learn of, and when it will.
    news: Option<(Duration, BTreeSet<i32>)>,
    /// The next offset of each partition that it believes to be its own.
    positions: BTreeMap<Partition, i64>,
}

impl Broker {
    pub fn take(&mut self, owner: Name, request: Request, faults: &mut Faults, trace: &mut Trace) {
        match request {
            Request::Publish { topic, partition, bytes } => {
                let delays = faults.copies();
                let what = match delays[..] {
                    [] => "loses a copy",
                    [Duration::ZERO] => "publishes",
                    [_] => "publishes late",
                    _ => "publishes twice",
                };
                trace.note(owner, what, format_args!("{topic:?} {partition} {delays:?}"));
                let copy = |delay| (clock::now() + delay, (topic, partition), bytes.clone());
                self.in_flight.extend(delays.into_iter().map(copy));
            }
            Request::Join(member) => {
                let (heard_at, is_in, news, positions) = Default::default();
                let group = self.groups.entry(member.group.clone()).or_default();
                group.consumers.push(Consumer { owner, member, heard_at, is_in, news, positions });
            }
        }
    }

    /// A process that has exited in order leaves at once. One that was killed is missed after its session.
    pub fn part_with(&mut self, owner: Name) {
        let consumers = self.groups.values_mut().flat_map(|group| &mut group.consumers);
        consumers.filter(|it| it.owner == owner).for_each(|it| it.member.presence.extend(Duration::ZERO));
    }

    pub fn tick(&mut self, is_awake: impl Fn(Name) -> bool, faults: &mut Faults, trace: &mut Trace) {
        for (_, partition, bytes) in self.in_flight.extract_if(.., |(due, ..)| *due <= clock::now()) {
            self.logs.entry(partition).or_default().push(bytes);
        }
        for (name, group) in &mut self.groups {
            let polls = |consumer: &Consumer| is_awake(consumer.owner) && !consumer.member.records.is_closed();
            if group.call_the_roll(polls) || faults.rebalances() {
                group.rebalance(name, faults, trace);
            }
            let mut has_changed = false;
            for consumer in group.consumers.iter_mut().filter(|consumer| polls(consumer)) {
                has_changed |= consumer.poll(&self.logs, &mut group.committed, trace);
            }
            let believed = group.consumers.iter().filter(|it| polls(it)).flat_map(|it| it.positions.keys());
            if has_changed && believed.clone().count() > believed.collect::<BTreeSet<_>>().len() {
                trace.note(name, "has two members on one partition", "");
            }
        }
    }
}

impl Group {
    /// Returns whether the membership has changed.
    fn call_the_roll(&mut self, polls: impl Fn(&Consumer) -> bool) -> bool {
        let mut has_changed = false;
        for consumer in &mut self.consumers {
            if polls(consumer) {
                consumer.heard_at = clock::now();
            }
            let is_in = consumer.member.presence.holds() && clock::now() < consumer.heard_at + SESSION;
            has_changed |= std::mem::replace(&mut consumer.is_in, is_in) != is_in;
        }
        self.consumers.retain(|consumer| consumer.is_in || !consumer.member.records.is_closed());
        has_changed
    }

    fn rebalance(&mut self, name: &str, faults: &mut Faults, trace: &mut Trace) {
        let members: Vec<_> = (0..self.consumers.len()).filter(|place| self.consumers[*place].is_in).collect();
        let owners: Vec<_> = PARTITIONS.map(|partition| (partition, faults.rng.choice(&members).copied())).collect();
        trace.note(name, "rebalances", format_args!("{owners:?}"));
        for (place, consumer) in self.consumers.iter_mut().enumerate() {
            let own = owners.iter().filter(|(_, owner)| *owner == Some(place)).map(|(partition, _)| *partition);
            consumer.news = Some((clock::now() + faults.news_delay(), own.collect()));
        }
    }
}

impl Consumer {
    /// Returns whether it has learnt of an assignment.
    fn poll(
        &mut self,
        logs: &BTreeMap<Partition, Vec<Vec<u8>>>,
        committed: &mut BTreeMap<Partition, i64>,
        trace: &mut Trace,
    ) -> bool {
        committed.append(&mut self.member.offsets.lock().expect("no holder panics"));
        let news = self.news.take_if(|(due, _)| *due <= clock::now());
        if let Some((_, own)) = &news {
            trace.note(self.owner, "is assigned", format_args!("{own:?}"));
            let partitions = self.member.topics.iter().flat_map(|&topic| own.iter().map(move |&index| (topic, index)));
            let position = |partition| *self.positions.get(&partition).or(committed.get(&partition)).unwrap_or(&0);
            self.positions = partitions.map(|partition| (partition, position(partition))).collect();
            self.member.partitions.send_replace(own.clone());
        }
        for (&(topic, partition), offset) in &mut self.positions {
            for bytes in logs.get(&(topic, partition)).into_iter().flatten().skip(*offset as usize) {
                if self
                    .member
                    .records
                    .try_send(Record { topic, partition, offset: *offset, bytes: bytes.clone() })
                    .is_err()
                {
                    break;
                }
                *offset += 1;
            }
        }
        news.is_some()
    }
}
