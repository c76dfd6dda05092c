//! The driver asks only a new connection whether its server takes writes. The pool asks again.

use std::time::Duration;

use deadpool_postgres::{Hook, HookError};
use tokio_postgres::SimpleQueryMessage;

/// How long a process that only reads may go on reading from a server that is no longer the primary.
const CHECK_INTERVAL: Duration = Duration::from_secs(5);

/// Checks a connection when it is first taken in each interval of its life. The pool closes one that fails.
pub(super) fn still_writable() -> Hook {
    Hook::async_fn(|client, metrics| {
        let interval = |age: Duration| age.as_secs() / CHECK_INTERVAL.as_secs();
        let is_due = interval(metrics.age()) != interval(metrics.age().saturating_sub(metrics.last_used()));
        Box::pin(async move {
            let says_on = |message: &SimpleQueryMessage| matches!(message, SimpleQueryMessage::Row(row) if row.get(0) == Some("on"));
            if is_due
                && client
                    .simple_query("SHOW transaction_read_only")
                    .await
                    .map_err(HookError::Backend)?
                    .iter()
                    .any(says_on)
            {
                return Err(HookError::message("the server takes no writes"));
            }
            Ok(())
        })
    })
}
