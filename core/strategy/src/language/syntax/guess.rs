//! What is known of a value before the script runs.

use std::rc::Rc;

use starlark::syntax::ast::{AstExpr, AstParameter, AstStmt};

/// A value that can be any of more than this many counts as unknown.
const MAX_OPTIONS: usize = 16;

#[derive(Clone)]
pub enum Known<'a> {
    Nothing,
    None,
    Bool(bool),
    Number(f64),
    Text(&'a str),
    /// A list or a tuple.
    List(Rc<[Guess<'a>]>),
    Dict(Rc<[(Guess<'a>, Guess<'a>)]>),
    /// `range`, which may be too long to list.
    Range {
        first: f64,
        step: f64,
        length: usize,
    },
    Context,
    Params,
    Builtin(&'a str),
    Function(Function<'a>),
    /// One of these, by something that is not known.
    Either(Rc<[Known<'a>]>),
}

#[derive(Clone, Copy)]
pub struct Function<'a> {
    pub parameters: &'a [AstParameter],
    pub body: FunctionBody<'a>,
    /// The frame that it was defined in.
    pub home: Option<usize>,
}

#[derive(Clone, Copy)]
pub enum FunctionBody<'a> {
    Block(&'a AstStmt),
    Expression(&'a AstExpr),
}

#[derive(Clone)]
pub struct Guess<'a> {
    pub known: Known<'a>,
    /// How many bars the stream must have for the readings that went into it.
    pub bars: u32,
}

impl<'a> From<Known<'a>> for Guess<'a> {
    fn from(known: Known<'a>) -> Self {
        Self { known, bars: 0 }
    }
}

impl<'a> Known<'a> {
    pub fn options(&self) -> &[Self] {
        if let Self::Either(options) = self { options } else { std::slice::from_ref(self) }
    }

    pub fn any_of(options: impl IntoIterator<Item = Self>) -> Self {
        let mut distinct: Vec<Self> = Vec::new();
        for known in options {
            for option in known.options() {
                if distinct.len() <= MAX_OPTIONS && !distinct.iter().any(|other| other.is(option)) {
                    distinct.push(option.clone());
                }
            }
        }
        match distinct.len() {
            1 => distinct.remove(0),
            2..=MAX_OPTIONS => Self::Either(distinct.into()),
            _ => Self::Nothing,
        }
    }

    /// Applies `rule` to each value that this may be.
    pub fn map(&self, mut rule: impl FnMut(&Self) -> Self) -> Self {
        if let Self::Either(options) = self { Self::any_of(options.iter().map(rule)) } else { rule(self) }
    }

    fn is(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::List(one), Self::List(other)) => Rc::ptr_eq(one, other),
            (Self::Dict(one), Self::Dict(other)) => Rc::ptr_eq(one, other),
            (Self::Function(one), Self::Function(other)) => match (one.body, other.body) {
                (FunctionBody::Block(one), FunctionBody::Block(other)) => one.span == other.span,
                (FunctionBody::Expression(one), FunctionBody::Expression(other)) => one.span == other.span,
                _ => false,
            },
            (Self::Range { first, step, length }, Self::Range { first: a, step: b, length: c }) => {
                (first, step, length) == (a, b, c)
            }
            (Self::Builtin(one), Self::Builtin(other)) => one == other,
            (Self::Nothing, Self::Nothing) | (Self::Context, Self::Context) | (Self::Params, Self::Params) => true,
            _ => self.equals(other) == Some(true),
        }
    }

    pub fn equals(&self, other: &Self) -> Option<bool> {
        let is_plain = |known: &Self| matches!(known, Self::None | Self::Bool(_) | Self::Number(_) | Self::Text(_));
        Some(match (self, other) {
            (Self::None, Self::None) => true,
            (Self::Bool(one), Self::Bool(other)) => one == other,
            (Self::Number(one), Self::Number(other)) => one == other,
            (Self::Text(one), Self::Text(other)) => one == other,
            _ if is_plain(self) && is_plain(other) => false,
            _ => return None,
        })
    }

    pub fn number(&self) -> Option<f64> {
        if let Self::Number(number) = self { Some(*number) } else { None }
    }

    /// A list's is left open, since a helper may have filled it.
    pub fn truth(&self) -> Option<bool> {
        match self {
            Self::None => Some(false),
            Self::Bool(truth) => Some(*truth),
            Self::Number(number) => Some(*number != 0.0),
            Self::Text(text) => Some(!text.is_empty()),
            Self::Either(options) => {
                options[0].truth().filter(|first| options.iter().all(|it| it.truth() == Some(*first)))
            }
            _ => None,
        }
    }

    pub fn length(&self) -> Option<usize> {
        match self {
            Self::List(items) => Some(items.len()),
            Self::Dict(entries) => Some(entries.len()),
            Self::Range { length, .. } => Some(*length),
            _ => None,
        }
    }

    /// What a loop gets on this turn.
    pub fn item(&self, turn: usize) -> Option<Guess<'a>> {
        match self {
            Self::List(items) => items.get(turn).cloned(),
            Self::Dict(entries) => entries.get(turn).map(|(key, _)| key.clone()),
            Self::Range { first, step, length } => {
                (turn < *length).then(|| Self::Number(first + step * turn as f64).into())
            }
            _ => None,
        }
    }
}

impl<'a> Guess<'a> {
    pub fn unknown(bars: u32) -> Self {
        Self { known: Known::Nothing, bars }
    }

    pub fn list(items: Vec<Self>) -> Self {
        Self { bars: items.iter().map(|item| item.bars).max().unwrap_or(0), known: Known::List(items.into()) }
    }

    pub fn or(&self, other: &Self) -> Self {
        Self { known: Known::any_of([self.known.clone(), other.known.clone()]), bars: self.bars.max(other.bars) }
    }

    pub fn needing(self, bars: u32) -> Self {
        Self { bars: self.bars.max(bars), ..self }
    }
}
