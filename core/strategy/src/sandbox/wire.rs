//! What parent and child say to each other. A frame is a length and a postcard message; an empty
//! frame only shows that the child is alive.

use std::io::{self, Read};
use std::ops::Range;

use picket_trading::{BarNumber, Params, ScriptHash, StreamId};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::guard::{LastWords, Voice};
use crate::step::{Rules, Stepped};
use crate::{Job, Script};

/// The child's only argument.
pub const CHILD_ARGUMENT: &str = "--sandbox-child";
const LENGTH_BYTES: usize = 4;
const MAX_FRAME_BYTES: usize = 1 << 30;

pub type Wanted = Vec<(StreamId, Range<BarNumber>)>;

#[derive(Serialize, Deserialize)]
pub enum Request {
    /// With the parameters whose warm-up is wanted, unless those are the defaults.
    Compile(String, Option<Params>),
    /// Answered by one `Stepped` for each job. `upcoming` names bars worth fetching together.
    Run { jobs: Vec<Job>, rules: Rules, upcoming: Wanted },
}

#[derive(Serialize, Deserialize)]
pub enum Reply {
    /// The script and the bars needed, or a line and a message.
    Compiled(Result<(Script, u32), (Option<u32>, String)>),
    Stepped(Box<Stepped>),
    /// The parent answers with the source.
    NeedScript(ScriptHash),
    /// The parent answers each of these as its library does.
    NeedListings(Vec<StreamId>),
    NeedMoments(Wanted),
    NeedBars(Wanted),
    NeedColumns(Wanted),
    /// A script has taken the child down.
    Dying(LastWords),
    /// The child cannot work, through no script's fault.
    Broken(String),
}

pub const GUARDS_VOICE: Voice = Voice { heartbeat: &[0; LENGTH_BYTES], last_words };

fn last_words(words: LastWords, frame: &mut [u8]) -> usize {
    let length = postcard::to_slice(&Reply::Dying(words), &mut frame[LENGTH_BYTES..]).map_or(0, |used| used.len());
    frame[..LENGTH_BYTES].copy_from_slice(&(length as u32).to_le_bytes());
    LENGTH_BYTES + length
}

pub fn append(buffer: &mut Vec<u8>, message: &impl Serialize) {
    let start = buffer.len();
    buffer.extend([0; LENGTH_BYTES]);
    *buffer = postcard::to_extend(message, std::mem::take(buffer)).expect("a vector takes any length");
    let length = (buffer.len() - start - LENGTH_BYTES) as u32;
    buffer[start..start + LENGTH_BYTES].copy_from_slice(&length.to_le_bytes());
}

/// `frame` is only room to work in, which saves growing one for each large message.
pub fn send(to: &mut impl io::Write, frame: &mut Vec<u8>, message: &impl Serialize) -> io::Result<()> {
    frame.clear();
    append(frame, message);
    to.write_all(frame)
}

pub fn receive<T: DeserializeOwned>(from: &mut impl Read) -> io::Result<T> {
    let mut length = [0; LENGTH_BYTES];
    while length == [0; LENGTH_BYTES] {
        from.read_exact(&mut length)?;
    }
    let length = u32::from_le_bytes(length) as usize;
    if length > MAX_FRAME_BYTES {
        return Err(io::Error::other(format!("a message of {length} bytes is too long")));
    }
    let mut message = vec![0; length];
    from.read_exact(&mut message)?;
    postcard::from_bytes(&message).map_err(io::Error::other)
}
