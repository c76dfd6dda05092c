//! The dashboard, the alerts and the logs. These need Debian's `prometheus` package.

mod alerts;
mod dashboard;
mod logs;
mod prometheus;

const ALERTS: &str = include_str!("../../../deploy/prometheus/alerts.yml");

/// Trades on every bar.
const FLIPPER: &str = "
PARAMS = {\"size\": 1}

def on_bar(ctx):
    order_target(0 if ctx.position else ctx.params.size)
";
