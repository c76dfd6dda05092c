//! What a role sends on one connection, cut into requests that any backend can run.

use std::collections::BTreeMap;

use super::backend::{message, messages, simple_query};

/// These would go by the server's own clock.
const NO_TIMEOUTS: &str = "; SET LOCAL statement_timeout = 0; SET LOCAL idle_in_transaction_session_timeout = 0";
const PARSED: &[u8] = b"1\0\0\0\x04";

#[derive(Default)]
pub struct Requests {
    pub received: Vec<u8>,
    /// By name: each statement's text and the types of its parameters, as they were sent.
    prepared: BTreeMap<Vec<u8>, Vec<u8>>,
}

pub struct Request {
    pub sql: String,
    pub bytes: Vec<u8>,
    /// It starts with a Parse that the role did not send.
    reparsed: bool,
}

impl Requests {
    /// A simple query, or the extended protocol's messages up to their Sync. A prepared statement is parsed
    /// again without its name, so that no backend keeps anything that a later run would meet.
    pub fn take(&mut self) -> Option<Request> {
        let (.., end) = messages(&self.received).find(|(tag, ..)| matches!(tag, b'Q' | b'S'))?;
        let sent: Vec<_> = self.received.drain(..end).collect();
        let mut request = Request { sql: String::new(), bytes: Vec::new(), reparsed: false };
        for (tag, body, _) in messages(&sent) {
            let (first, rest) = split_text(body);
            let bytes = match tag {
                b'Q' => {
                    request.sql = String::from_utf8_lossy(first).into();
                    let extra = if request.sql.starts_with("BEGIN") { NO_TIMEOUTS } else { "" };
                    simple_query(&format!("{}{extra}", request.sql))
                }
                b'P' => {
                    self.prepared.insert(first.into(), rest.into());
                    request.parse(if first.is_empty() { "" } else { "PREPARE " }, rest)
                }
                b'B' => {
                    let (name, values) = split_text(rest);
                    request.reparsed = !name.is_empty();
                    let parse = if request.reparsed { request.parse("", &self.prepared[name]) } else { Vec::new() };
                    [parse, message(tag, &[first, b"\0\0", values].concat())].concat()
                }
                b'D' | b'C' => message(tag, &[body[0], 0]),
                _ => message(tag, body),
            };
            request.bytes.extend(bytes);
        }
        Some(request)
    }
}

impl Request {
    fn parse(&mut self, purpose: &str, statement: &[u8]) -> Vec<u8> {
        self.sql = format!("{purpose}{}", String::from_utf8_lossy(split_text(statement).0));
        message(b'P', &[b"\0", statement].concat())
    }

    /// The part of a backend's reply that the role expects.
    pub fn answer<'a>(&self, reply: &'a [u8]) -> &'a [u8] {
        reply.strip_prefix(PARSED).filter(|_| self.reparsed).unwrap_or(reply)
    }

    pub fn summary(&self) -> String {
        Vec::from_iter(self.sql.split_whitespace().take(10)).join(" ")
    }
}

fn split_text(bytes: &[u8]) -> (&[u8], &[u8]) {
    bytes.iter().position(|byte| *byte == 0).map_or((bytes, &[]), |end| (&bytes[..end], &bytes[end + 1..]))
}
