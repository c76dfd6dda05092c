//! Why a script could not be compiled or called.

use std::fmt::Display;

use starlark::ErrorKind;
use starlark::codemap::FileSpan;
use starlark::eval::Evaluator;

use crate::{MAX_SOURCE_BYTES, budget};

#[derive(Debug, Clone)]
pub struct Failure {
    pub reason: String,
    pub line: Option<u32>,
    /// What it counts against the sweep.
    pub weight: u32,
}

impl Failure {
    pub(super) fn at(line: Option<u32>, reason: impl Display) -> Self {
        Self { reason: shorten(format!("{reason:#}"), budget::LINE_BYTES), line, weight: 0 }
    }

    pub fn too_long(source: &str) -> Self {
        Self::at(None, format!("the script is {} bytes long; the limit is {MAX_SOURCE_BYTES}", source.len()))
    }

    pub(super) fn of(error: &starlark::Error, eval: &Evaluator<'_, '_, '_>) -> Self {
        let line = error.span().map(line_of);
        let costly = |reason: String| Self { weight: 1, ..Self::at(line, reason) };
        if eval.get_total_tick_count() > budget::STEPS {
            costly(format!("took more than {} steps (turns of loops and calls)", budget::STEPS))
        } else if eval.heap().peak_allocated_bytes() > budget::HEAP_BYTES {
            costly(format!("used more than {} MiB of memory", budget::HEAP_BYTES >> 20))
        } else if matches!(error.kind(), ErrorKind::StackOverflow(_)) {
            Self::at(line, format!("nested its calls more than {} deep", budget::CALL_DEPTH))
        } else {
            Self::at(line, error.without_diagnostic().to_string())
        }
    }
}

pub(super) fn line_of(span: &FileSpan) -> u32 {
    span.resolve_span().begin.line as u32 + 1
}

/// Cuts a text that is too long for a log line or a reason.
pub(super) fn shorten(mut text: String, bytes: usize) -> String {
    if text.len() > bytes {
        text.truncate(text.floor_char_boundary(bytes - '…'.len_utf8()));
        text.push('…');
        text.shrink_to_fit();
    }
    // PostgreSQL cannot store this one character.
    if text.contains('\0') { text.replace('\0', "\u{fffd}") } else { text }
}
