//! Tables for people, JSON for programs.

use std::io::Write;

use anyhow::Result;
use comfy_table::{Table, presets};
use serde::Serialize;

#[derive(Debug, Clone, Copy)]
pub struct Output {
    pub json: bool,
}

impl Output {
    /// Prints `value` as JSON, or else what `text` makes of it.
    pub fn show<T: Serialize>(self, value: &T, text: impl FnOnce(&T) -> String) -> Result<()> {
        let rendered = if self.json { serde_json::to_string_pretty(value)? } else { printable(&text(value)) };
        Ok(writeln!(std::io::stdout(), "{rendered}")?)
    }
}

/// Users' text must not steer the terminal.
pub fn printable(text: &str) -> String {
    text.replace(|c: char| c.is_control() && !matches!(c, '\n' | '\t'), "\u{fffd}")
}

pub fn table<const N: usize>(header: [&str; N], rows: impl IntoIterator<Item = [String; N]>) -> String {
    let mut table = Table::new();
    table.force_no_tty().load_style(presets::NOTHING).set_header(header).add_rows(rows);
    table.trim_fmt()
}

pub fn cells<const N: usize>(values: [&dyn std::fmt::Display; N]) -> [String; N] {
    values.map(ToString::to_string)
}
