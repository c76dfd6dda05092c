//! The local stack, `up`, `demo` and `drill`.

mod backup;
mod broker;
mod demo;
mod drill;
mod proxy;
mod services;
mod up;

use crate::support::{Options, TestStack};

/// PostgreSQL, Redis and the embedded broker, and nothing else.
async fn services_only() -> TestStack {
    TestStack::embedded(|options| Options { migrate: false, ..options.no_roles() }).await
}
