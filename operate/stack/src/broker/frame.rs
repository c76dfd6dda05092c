//! The little of Kafka's wire format that the relay needs. Other versions and layouts pass untouched.

use std::borrow::Cow;
use std::io;
use std::time::Duration;

use tokio::io::{AsyncRead, AsyncReadExt};

/// A request starts with its API key and version.
pub const PRODUCE: [u8; 2] = [0, 0];
const PRODUCE_V10: [u8; 4] = [0, 0, 0, 10];
pub const FETCH: i16 = 1;
/// The last version that names its topics. Later ones give ids.
pub const FETCH_VERSION: i16 = 12;
const FETCH_V12: [u8; 4] = [0, FETCH as u8, 0, FETCH_VERSION as u8];
/// Enough for what comes before a produce request's records.
const PRODUCE_HEAD_BYTES: usize = 512;
/// The same as Kafka's own limit on a request.
const FRAME_LIMIT_BYTES: u32 = 100 << 20;

/// A request or an answer, with the four bytes of its length.
pub async fn read(stream: &mut (impl AsyncRead + Unpin)) -> io::Result<Vec<u8>> {
    let length = stream.read_u32().await?;
    if length > FRAME_LIMIT_BYTES {
        return Err(io::ErrorKind::InvalidData.into());
    }
    let mut frame = vec![0; 4 + length as usize];
    frame[..4].copy_from_slice(&length.to_be_bytes());
    stream.read_exact(&mut frame[4..]).await?;
    Ok(frame)
}

/// If this is a fetch, returns its wait and sets that to zero.
pub fn take_fetch_wait(request: &mut [u8]) -> Option<Duration> {
    // After the key and version: a correlation id, the client's id, an empty list of tags and a replica's id.
    let client_id = i16::from_be_bytes(*request.strip_prefix(&FETCH_V12)?.get(4..)?.first_chunk()?);
    let wait = request.get_mut(15 + usize::try_from(client_id).unwrap_or(0)..)?.first_chunk_mut()?;
    Some(Duration::from_millis(u32::from_be_bytes(std::mem::take(wait)).into()))
}

/// Text in which the topics of a produce or fetch request can be found, among other things.
pub fn names(request: &[u8]) -> Cow<'_, str> {
    let searched = if request.starts_with(&PRODUCE) { request.len().min(PRODUCE_HEAD_BYTES) } else { request.len() };
    String::from_utf8_lossy(&request[..searched])
}

/// Whether no partition has records or an error. `None` for a layout that the mock does not produce when idle.
pub fn is_empty_fetch(answer: &[u8]) -> Option<bool> {
    /// A compact array's or string's length: one more than that, in groups of seven bits.
    fn length(bytes: &[u8]) -> Option<(usize, &[u8])> {
        let (groups, rest) = bytes.split_at(bytes.iter().position(|&group| group < 0x80)? + 1);
        let value = groups.iter().rev().fold(0, |value: usize, group| value << 7 | usize::from(group & 0x7f));
        Some((value.saturating_sub(1), rest))
    }
    // After the correlation id, tags, throttle time, error code and session id.
    let (topics, mut rest) = length(answer.get(15..)?)?;
    for _ in 0..topics {
        let (name, partitions);
        (name, rest) = length(rest)?;
        (partitions, rest) = length(rest.get(name..)?)?;
        for _ in 0..partitions {
            // Index, error code, three offsets, aborted transactions, preferred replica, records, tags.
            let partition;
            (partition, rest) = rest.split_first_chunk::<37>()?;
            if partition[4..6] != [0, 0] || partition[35] > 1 {
                return Some(false);
            }
        }
        rest = rest.get(1..)?;
    }
    Some(true)
}

/// If one of Picket's roles produces to one partition here, the frame that reports success.
pub fn forge_acknowledgement(request: &[u8]) -> Option<Vec<u8>> {
    let (correlation, rest) = request.strip_prefix(&PRODUCE_V10)?.split_at_checked(4)?;
    let (length, rest) = rest.split_first_chunk()?;
    let (client_id, rest) = rest.split_at_checked(u16::from_be_bytes(*length).into())?;
    // After the tags, a null transaction id, the acks and the time-out: a list of one topic.
    let topics = rest.get(8..).filter(|_| client_id.starts_with(b"picket-"))?;
    let &[2, name_length @ ..0x80] = topics.first_chunk()? else { return None };
    // Both lists' lengths, the name and the partition's index, which the answer repeats.
    let destination = topics.get(..usize::from(name_length) + 6).filter(|bytes| bytes[bytes.len() - 5] == 2)?;
    // No error; zero offsets and time; no errors of records, message, tags or throttle time.
    let answer = [correlation, &[0], destination, &[0; 26], &[1], &[0; 8]].concat();
    Some([&(answer.len() as u32).to_be_bytes()[..], &answer].concat())
}
