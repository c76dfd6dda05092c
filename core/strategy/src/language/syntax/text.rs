//! Copying pieces of a script's source, and the names that a rewrite adds to it.

use starlark::codemap::{Span, Spanned};
use starlark::syntax::ast::AstStmt;

use super::tree;
use crate::language::source;

/// The built-in that gives a parameter's value at the bar being replayed.
pub const EARLIER: &str = "_picket_earlier";
/// These two start the names of the variables that are added.
pub const NOW: &str = "_picket_now_";
pub const PAST: &str = "_picket_past_";

#[derive(Clone, Copy)]
pub struct SourceText<'a>(pub &'a str);

impl SourceText<'_> {
    fn between(&self, begin: u32, end: u32) -> &str {
        &self.0[begin as usize..end as usize]
    }

    fn spanned(&self, span: Span) -> &str {
        self.between(span.begin().get(), span.end().get())
    }

    /// An expression's span leaves out the brackets of its first and last operands.
    pub fn copy<T>(&self, part: &Spanned<T>) -> String {
        let text = self.spanned(part.span);
        let (unopened, unclosed) = source::unmatched_brackets(text);
        format!("({}{text}{})", "(".repeat(unopened), ")".repeat(unclosed))
    }

    /// Where the part starts and ends, with those brackets.
    pub fn extent<T>(&self, part: &Spanned<T>) -> Option<(usize, usize)> {
        let (unopened, unclosed) = source::unmatched_brackets(self.spanned(part.span));
        let (before, after) = (&self.0[..part.span.begin().get() as usize], &self.0[part.span.end().get() as usize..]);
        let before = (0..unopened).try_fold(before, |text, _| text.trim_end().strip_suffix('('))?;
        let after = (0..unclosed).try_fold(after, |text, _| text.trim_start().strip_prefix(')'))?;
        Some((before.len(), self.0.len() - after.len()))
    }

    /// A simple statement, or another up to its first block.
    pub fn heading(&self, statement: &AstStmt) -> &str {
        let first = tree::blocks(statement).first().and_then(|block| tree::statements(block).first().copied());
        let end = first.map_or(statement.span.end(), |first| first.span.begin());
        let text = self.between(statement.span.begin().get(), end.get()).trim_end();
        if first.is_some() && text.starts_with("elif") { &text[2..] } else { text }
    }

    pub fn reindented(&self, statement: &AstStmt, depth: usize) -> String {
        let indent = " ".repeat(depth);
        let mut lines = vec![format!("{indent}{}", self.heading(statement))];
        for (place, block) in tree::blocks(statement).into_iter().enumerate() {
            lines.extend((place > 0).then(|| format!("{indent}else:")));
            lines.extend(tree::statements(block).into_iter().map(|inner| self.reindented(inner, depth + 1)));
        }
        lines.join("\n")
    }
}
