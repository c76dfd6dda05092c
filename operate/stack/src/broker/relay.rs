//! Carries one client's connection to the mock, and gives it a real broker's long poll.
//!
//! The mock answers a fetch that finds nothing only after the whole wait, even if a message arrives
//! meanwhile, so clients would have to choose between latency and a busy loop. The relay asks it
//! not to wait, and itself holds an empty answer until something is produced to its topics.

use std::collections::BTreeMap;
use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use picket_platform::kafka::Topic;
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncWriteExt, BufReader};
use tokio::net::TcpStream;
use tokio::sync::{mpsc, watch};

use super::door::Door;
use super::frame;

const REQUESTS_IN_FLIGHT: usize = 1024;
/// Keeps a waiting fetch from delaying, for long, the requests behind it and newly assigned partitions.
const LONGEST_HOLD: Duration = Duration::from_millis(500);

pub type Requests = BTreeMap<Topic, u64>;

pub struct Relay {
    mock: Arc<Door>,
    /// Counts the produce requests that the mock has answered, over all connections.
    produced: watch::Sender<Requests>,
    losing: AtomicBool,
}

/// What to do about the answer to a request.
enum Handling {
    Pass,
    Produced(Vec<Topic>),
    HoldIfEmpty {
        wait: Duration,
        /// For the fetched topics only.
        produced_before: Requests,
    },
    /// The mock never saw the request.
    Forged(Vec<u8>),
}

impl Relay {
    pub fn new(mock: Arc<Door>) -> Self {
        Self { mock, produced: watch::Sender::new(Topic::ALL.map(|topic| (topic, 0)).into()), losing: false.into() }
    }

    pub fn produced(&self) -> watch::Receiver<Requests> {
        self.produced.subscribe()
    }

    pub fn set_losing(&self, losing: bool) {
        self.losing.store(losing, Ordering::Relaxed);
    }

    pub async fn carry(self: Arc<Self>, mut client: TcpStream) -> io::Result<()> {
        let mut mock = self.mock.connect().await?;
        client.set_nodelay(true)?;
        let (from_client, mut to_client) = client.split();
        let (from_mock, mut to_mock) = mock.split();
        // The mock answers every request, in order.
        let (expect, mut expected) = mpsc::channel(REQUESTS_IN_FLIGHT);
        let requests = async {
            let mut from_client = BufReader::new(from_client);
            loop {
                let mut request = frame::read(&mut from_client).await?;
                let answer = self.plan(&mut request[4..]);
                let is_lost = matches!(answer, Handling::Forged(_));
                let _ = expect.send(answer).await;
                if !is_lost {
                    to_mock.write_all(&request).await?;
                }
            }
        };
        let answers = async {
            let mut from_mock = BufReader::new(from_mock);
            let mut unannounced = Vec::new();
            loop {
                let bytes = tokio::select! {
                    biased;
                    Some(answer) = expected.recv() => {
                        if let Handling::Produced(topics) = &answer {
                            unannounced.extend_from_slice(topics);
                        }
                        self.deliver(answer, &mut from_mock).await?
                    }
                    // With nothing asked, this can only be the mock hanging up.
                    _ = from_mock.fill_buf() => return Ok(()),
                };
                // A producer sends one request for each partition. Waiting fetches are woken once for them all.
                if !unannounced.is_empty() && expected.is_empty() {
                    self.announce(std::mem::take(&mut unannounced));
                }
                to_client.write_all(&bytes).await?;
            }
        };
        tokio::select! { ended = requests => ended, ended = answers => ended }
    }

    fn announce(&self, topics: Vec<Topic>) {
        self.produced.send_modify(|counts| topics.into_iter().for_each(|topic| *counts.entry(topic).or_default() += 1));
    }

    fn plan(&self, request: &mut [u8]) -> Handling {
        if let Some(wait) = frame::take_fetch_wait(request) {
            let produced = self.produced.borrow();
            Handling::HoldIfEmpty {
                wait,
                produced_before: topics(request).map(|topic| (topic, produced[&topic])).collect(),
            }
        } else if self.losing.load(Ordering::Relaxed)
            && let Some(bytes) = frame::forge_acknowledgement(request)
        {
            Handling::Forged(bytes)
        } else if request.starts_with(&frame::PRODUCE) {
            Handling::Produced(topics(request).collect())
        } else {
            Handling::Pass
        }
    }

    async fn deliver(&self, answer: Handling, from_mock: &mut (impl AsyncRead + Unpin)) -> io::Result<Vec<u8>> {
        if let Handling::Forged(bytes) = answer {
            return Ok(bytes);
        }
        let bytes = frame::read(from_mock).await?;
        if let Handling::HoldIfEmpty { wait, produced_before } = answer
            && frame::is_empty_fetch(&bytes[4..]) == Some(true)
        {
            let mut produced = self.produced.subscribe();
            let news =
                produced.wait_for(|counts| produced_before.iter().any(|(topic, before)| counts[topic] != *before));
            let _ = tokio::time::timeout(wait.min(LONGEST_HOLD), news).await;
        }
        Ok(bytes)
    }
}

fn topics(request: &[u8]) -> impl Iterator<Item = Topic> {
    let names = frame::names(request);
    Topic::ALL.into_iter().filter(move |topic| names.contains(topic.name()))
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;

    use super::super::mock::Mock;
    use super::*;

    /// Asks for partition 0 from its start, with a wait of a minute. The name's length must take two bytes.
    fn fetch(topic: &str) -> Vec<u8> {
        // The key, version and correlation id, no client id and no tags.
        let header = [0, 1, 0, 12, 0, 0, 0, 7, 255, 255, 0];
        // The replica, wait and least and most bytes; then the isolation level and no session.
        let limits = [[-1, 60_000, 1, 1 << 20].map(i32::to_be_bytes).concat(), vec![0; 5], vec![255; 4]].concat();
        // The index, leader's epoch, offset, last epoch, start of the log, most bytes and tags.
        let partition = [&[0; 4][..], &[255; 4], &[0; 8], &[255; 12], &[0, 16, 0, 0], &[0]].concat();
        let topics = [&[2, topic.len() as u8 + 1, 1], topic.as_bytes(), &[2], &partition, &[0]].concat();
        // No forgotten topics, rack or tags.
        [&header[..], &limits, &topics, &[1, 1, 0]].concat()
    }

    #[tokio::test]
    async fn an_empty_fetch_is_held_until_its_own_topic_is_produced_to() {
        let _turn = crate::FORKS.lock().await;
        let (mock, topic) = (Mock::start().unwrap(), format!("{}{}", "prefix.".repeat(20), Topic::Intents.name()));
        mock.create_topic(&topic, 1).unwrap();
        let relay = Relay::new(mock.door());
        let mut request = fetch(&topic);
        let plan = relay.plan(&mut request);
        let mut stream = mock.door().connect().await.unwrap();
        stream.write_u32(request.len() as u32).await.unwrap();
        stream.write_all(&request).await.unwrap();
        let answer = frame::read(&mut stream).await.unwrap();

        let produce = |topic: Topic| {
            let mut request = [&frame::PRODUCE, topic.name().as_bytes()].concat();
            let Handling::Produced(topics) = relay.plan(&mut request) else { panic!("it is a produce request") };
            relay.announce(topics);
        };
        // Nothing below yields, so the hold's own time limit cannot end it.
        let mut from_mock = answer.as_slice();
        let mut delivery = std::pin::pin!(relay.deliver(plan, &mut from_mock));
        produce(Topic::Trades);
        assert!(delivery.as_mut().now_or_never().is_none());
        produce(Topic::Intents);
        assert_eq!(delivery.now_or_never().unwrap().unwrap(), answer);
    }
}
