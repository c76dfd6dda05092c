//! Fetching the API's lists, and showing its JSON to people.

use anyhow::Result;
use picket_client::Client;
use picket_figures::display;
use reqwest::Method;
use serde_json::Value;

use crate::output::table;

const PAGE_ROWS: usize = 10_000;

/// Every page of a list, each as it arrives.
pub struct Pages<'a> {
    client: &'a Client,
    path: &'a [&'a str],
    query: &'a [(&'a str, &'a str)],
    after: Option<String>,
    ended: bool,
}

impl<'a> Pages<'a> {
    pub fn new(client: &'a Client, path: &'a [&'a str], query: &'a [(&'a str, &'a str)]) -> Self {
        Self { client, path, query, after: None, ended: false }
    }

    pub async fn next(&mut self) -> Result<Option<Vec<Value>>> {
        if self.ended {
            return Ok(None);
        }
        let request = self.client.request(Method::GET, self.path).query(self.query).query(&[("limit", PAGE_ROWS)]);
        let rows: Vec<Value> = self.client.json(request.query(&[("after", &self.after)])).await?;
        self.after = rows.last().map(|row| text(row.get("id").unwrap_or(&row["number"])));
        self.ended = rows.len() < PAGE_ROWS;
        Ok(Some(rows))
    }

    pub async fn all(mut self) -> Result<Vec<Value>> {
        let mut rows = Vec::new();
        while let Some(page) = self.next().await? {
            rows.extend(page);
        }
        Ok(rows)
    }
}

/// A value without JSON's quotes. An object reads `a=1 b=2`.
pub fn text(value: &Value) -> String {
    match value {
        Value::Null => String::new(),
        Value::String(text) => text.clone(),
        Value::Object(fields) => {
            fields.iter().map(|(name, value)| format!("{name}={}", text(value))).collect::<Vec<_>>().join(" ")
        }
        other => other.to_string(),
    }
}

/// An amount rounded for reading. `--json` has it exactly.
pub fn money(value: &Value) -> String {
    text(value).parse().map_or_else(|_| text(value), display::amount)
}

pub fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

/// One column for each of `fields`, headed by its name.
pub fn columns<const N: usize>(fields: [&str; N], rows: &[Value], if_empty: &str) -> String {
    if rows.is_empty() {
        return if_empty.into();
    }
    let header = fields.map(|field| field.replace('_', " "));
    table(header.each_ref().map(String::as_str), rows.iter().map(|row| fields.map(|field| text(&row[field]))))
}

/// Labelled lines. Those without a value are left out.
pub fn facts(lines: impl IntoIterator<Item = (&'static str, String)>) -> String {
    let lines = lines.into_iter().filter(|(_, value)| !value.is_empty());
    lines.map(|(label, value)| format!("{label:<12}{value}")).collect::<Vec<_>>().join("\n")
}

pub fn counted(count: &Value, one: &str, many: &str) -> String {
    format!("{count} {}", if count == 1 { one } else { many })
}

/// The books of an account whose terms and P&L are both in `account`.
pub fn books(account: &Value) -> String {
    let amounts = [
        ("cash", "cash"),
        ("equity", "equity"),
        ("net P&L", "net_pnl"),
        ("realised", "realised"),
        ("unrealised", "unrealised"),
        ("charges", "charges"),
    ];
    let mut terms = account["terms"].as_object().cloned().unwrap_or_default();
    terms.retain(|_, value| !matches!(text(value).as_str(), "" | "0"));
    let closed_out = if account["closed_out"] == true { "its equity reached zero" } else { "" };
    let others = [
        ("trades", text(&account["trades"])),
        ("terms", text(&terms.into())),
        ("board", text(&account["board"])),
        ("closed out", closed_out.into()),
    ];
    let position = ["symbol", "quantity", "average_price", "mark", "unrealised"];
    format!(
        "{}\n\n{}",
        facts(amounts.map(|(label, field)| (label, money(&account[field]))).into_iter().chain(others)),
        columns(position, items(&account["positions"]), "No open position.")
    )
}
