//! Scripts as editors save them, and as Python programmers write them.

use starlark::syntax::{AstModule, Dialect};

use super::failure::{Failure, line_of};

const DIALECT: Dialect = Dialect {
    enable_load: false,
    enable_keyword_only_arguments: true,
    enable_top_level_stmt: true,
    enable_f_strings: true,
    ..Dialect::Standard
};

pub fn parse(source: &str) -> Result<AstModule, Failure> {
    AstModule::parse("script", source.to_owned(), &DIALECT).map_err(|error| unparsable(&error))
}

fn unparsable(error: &starlark::Error) -> Failure {
    let line = error.span().map(line_of);
    match error.span().and_then(|span| advice(span.source_span().split([' ', '(']).next()?)) {
        Some(advice) => Failure::at(line, advice),
        None => Failure::at(line, error.without_diagnostic()),
    }
}

/// Drops a byte-order mark and carriage returns, and turns tabs outside strings into spaces.
/// Every line keeps its number.
pub fn tidy(source: &str) -> Result<String, Failure> {
    let mut tidied = String::with_capacity(source.len());
    let mut indented_with = None;
    let mut scanner = Scanner::default();
    for (line, number) in source.trim_start_matches('\u{feff}').lines().zip(1..) {
        let code = line.trim_start_matches([' ', '\t']);
        if scanner.is_between_statements() && !code.is_empty() && !code.starts_with('#') {
            // How wide a tab is would decide which block the line belongs to.
            if line[..line.len() - code.len()].chars().any(|blank| *indented_with.get_or_insert(blank) != blank) {
                return Err(Failure::at(Some(number), "the script is indented with both tabs and spaces; use one"));
            }
        }
        scanner.copy(line, &mut tidied);
        tidied.push('\n');
    }
    Ok(tidied)
}

/// How many brackets a piece of code closes without opening them, and how many it leaves open.
pub fn unmatched_brackets(code: &str) -> (usize, usize) {
    let mut scanner = Scanner::default();
    code.lines().for_each(|line| scanner.copy(line, &mut String::new()));
    (scanner.unopened, scanner.brackets)
}

#[derive(Default)]
struct Scanner {
    /// What will end the string that is open.
    quote: Option<&'static str>,
    brackets: usize,
    unopened: usize,
    continued: bool,
}

impl Scanner {
    fn is_between_statements(&self) -> bool {
        self.quote.is_none() && self.brackets == 0 && !self.continued
    }

    fn copy(&mut self, line: &str, into: &mut String) {
        self.continued = false;
        let mut rest = line;
        while let Some(next) = rest.chars().next() {
            let mut taken = next.len_utf8();
            match (self.quote, next) {
                (_, '\\') if rest.len() == 1 => self.continued = true,
                (Some(_), '\\') => taken += rest[1..].chars().next().map_or(0, char::len_utf8),
                (Some(quote), _) if rest.starts_with(quote) => (self.quote, taken) = (None, quote.len()),
                (None, '"' | '\'') => {
                    self.quote = ["\"\"\"", "'''", "\"", "'"].into_iter().find(|quote| rest.starts_with(quote));
                    taken = self.quote.map_or(1, str::len);
                }
                (None, '#') => taken = rest.len(),
                (None, '(' | '[' | '{') => self.brackets += 1,
                (None, ')' | ']' | '}') if self.brackets == 0 => self.unopened += 1,
                (None, ')' | ']' | '}') => self.brackets -= 1,
                _ => {}
            }
            into.push_str(if self.quote.is_none() && next == '\t' { "    " } else { &rest[..taken] });
            rest = &rest[taken..];
        }
    }
}

/// What to write in place of a piece of Python at which the parser stopped.
fn advice(token: &str) -> Option<&'static str> {
    Some(match token {
        "while" => "Starlark has no `while`; loop over a `range` and `break`",
        "import" | "from" | "load" => "a script cannot import; indicators and maths are built in",
        "**" => "Starlark has no `**`; use `pow(x, y)`",
        "is" => "Starlark has no `is`; compare with `==` or `!=`",
        "class" => "Starlark has no classes; keep data in `ctx.state`",
        "global" | "nonlocal" => "globals are constant; keep data in `ctx.state`",
        "try" | "raise" => "Starlark has no exceptions; `fail(message)` stops the strategy",
        _ => return None,
    })
}
