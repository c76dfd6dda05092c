//! Lets the simulation take the broker's place for the roles on its thread. Release builds leave this out.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex};

use tokio::sync::{mpsc, watch};

use super::{Presence, Record, Topic};

thread_local! {
    static REQUESTS: RefCell<Option<Vec<Request>>> = const { RefCell::new(None) };
}

/// What a role asks of the broker.
pub enum Request {
    Publish { topic: Topic, partition: i32, bytes: Vec<u8> },
    Join(Member),
}

/// The broker's end of a [`super::Subscription`].
pub struct Member {
    pub group: String,
    pub topics: Vec<Topic>,
    pub presence: Presence,
    pub records: mpsc::Sender<Record>,
    pub partitions: watch::Sender<BTreeSet<i32>>,
    pub offsets: Arc<Mutex<BTreeMap<(Topic, i32), i64>>>,
}

/// Those since the last call. From the first call on, this thread's requests reach no real broker.
pub fn take_requests() -> Vec<Request> {
    REQUESTS.replace(Some(Vec::new())).unwrap_or_default()
}

pub(super) fn is_in_place() -> bool {
    REQUESTS.with_borrow(Option::is_some)
}

pub(super) fn ask(request: Request) {
    REQUESTS.with_borrow_mut(|requests| requests.get_or_insert_default().push(request));
}
