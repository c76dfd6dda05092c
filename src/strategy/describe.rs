//! Strategies in words.

use serde_json::Value;

use crate::remote::answers::{books, counted, facts, text};

pub fn steered(done: &str, steered: &Value, from: &Value) -> String {
    let start = match (&steered["from_bar"], &steered["after"]) {
        (Value::Null, _) => format!("the first bar that opens at or after {}", text(from)),
        (_, Value::Null) => "the stream's first bar".into(),
        (bar, after) => format!("bar {bar}, which follows the bar of {}", text(after)),
    };
    format!("{done} {} from {start}.", counted(&steered["strategies"], "strategy", "strategies"))
}

pub fn shown(shown: &Value) -> String {
    let field = |name| text(&shown[name]);
    if shown.get("statuses").is_some() {
        let sweep =
            facts([("sweep", field("name")), ("strategies", field("strategies")), ("statuses", field("statuses"))]);
        return format!("{sweep}\n\n`picket strategy list {}` lists them.", field("name"));
    }
    let line = shown["line"].as_u64().map(|line| format!("{line} | {}", field("source_line")));
    let warm_up = shown["warm_up"]
        .as_object()
        .map(|it| format!("it needs {} bars, and the stream has {}", it["bars_needed"], it["bars"]));
    let head = facts([
        ("name", field("name")),
        ("status", field("status")),
        ("warming up", warm_up.unwrap_or_default()),
        ("reason", field("reason")),
        ("line", line.unwrap_or_default()),
        ("on bar", field("quarantined_at")),
        ("stream", format!("{} {}, from bar {}", field("symbol"), field("timeframe"), field("first_bar"))),
        ("params", field("params")),
    ]);
    format!("{head}\n{}", books(shown))
}

/// A sweep's lines also name their strategy.
pub fn log(name: &str, lines: &[Value]) -> String {
    let line = |line: &Value| match line["strategy"] == name {
        true => format!("{}  {}", text(&line["time"]), text(&line["text"])),
        false => format!("{}  {}  {}", text(&line["time"]), text(&line["strategy"]), text(&line["text"])),
    };
    match lines {
        [] => "Nothing printed yet.".into(),
        _ => lines.iter().map(line).collect::<Vec<_>>().join("\n"),
    }
}
