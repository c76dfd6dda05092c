//! What a process does between two statements, in its order, as the hooks report it.

use std::cell::RefCell;

use picket_platform::crash;
use picket_platform::kafka::stand_in::{self, Request};

pub enum Event {
    Kafka(Request),
    /// It passed this crash point.
    Point(&'static str),
    /// For the trace alone.
    Remark(&'static str),
    Panic(String),
}

thread_local! {
    static EVENTS: RefCell<Vec<Event>> = const { RefCell::new(Vec::new()) };
}

/// Puts the hooks in place on this thread, and forgets what they have reported.
pub fn listen() {
    crash::OBSERVER.set(Some(|name| push(Event::Point(name))));
    take();
}

/// A runtime would swallow a task's panic, where a real role exits.
pub fn watch_for_panics() {
    let report = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        report(panic);
        push(Event::Panic(panic.to_string()));
    }));
}

pub fn push(event: Event) {
    let mut events = take();
    events.push(event);
    EVENTS.set(events);
}

pub fn take() -> Vec<Event> {
    let mut events = EVENTS.take();
    events.extend(stand_in::take_requests().into_iter().map(Event::Kafka));
    events
}
