//! What an expression stands for while a script is compiled. Only scalars exist when it runs.

use std::collections::BTreeMap;
use std::rc::Rc;

use starlark::syntax::ast::{AstExpr, AstParameter, AstStmt};

use crate::language::compiled::routine::{Look, Register, Stride};
use crate::language::context::Records;
use crate::language::syntax::tree::Names;

#[derive(Clone, PartialEq)]
pub enum Shape<'a> {
    /// Nothing writes to the register while the shape is in use.
    Scalar(Register),
    /// A tuple or a list. Changing a list is left to the interpreter.
    Sequence(Rc<[Shape<'a>]>),
    /// A constant dict, such as `PARAMS`.
    Table(Rc<BTreeMap<String, Shape<'a>>>),
    Range(Stride),
    Context,
    Params,
    State,
    /// `ctx.orders` and its like, with their number.
    Records(Records, Register),
    Bar(Look),
    /// `ctx.now`.
    Moment(Look),
    Builtin(&'a str),
    Function(Function<'a>),
}

impl Shape<'_> {
    /// How many shapes it is made of.
    pub fn size(&self) -> usize {
        1 + match self {
            Self::Sequence(items) => items.iter().map(Self::size).sum(),
            Self::Table(entries) => entries.values().map(Self::size).sum(),
            _ => 0,
        }
    }
}

#[derive(Clone, Copy)]
pub enum Body<'a> {
    Block(&'a AstStmt),
    Expression(&'a AstExpr),
}

/// A `def` or a `lambda`.
#[derive(Clone)]
pub struct Function<'a>(pub Rc<Definition<'a>>);

pub struct Definition<'a> {
    pub parameters: &'a [AstParameter],
    pub defaults: BTreeMap<&'a str, Shape<'a>>,
    pub body: Body<'a>,
    /// The scope that it was made in, unless that is the top level.
    pub around: Option<usize>,
}

impl PartialEq for Function<'_> {
    fn eq(&self, other: &Self) -> bool {
        Rc::ptr_eq(&self.0, &other.0)
    }
}

#[derive(Clone, PartialEq)]
pub enum Variable<'a> {
    Is(Shape<'a>),
    /// A loop changes it, so it stays in this register.
    Pinned(Register),
}

/// One that is missing is not set on every way here, or has several shapes.
pub type Variables<'a> = BTreeMap<&'a str, Variable<'a>>;

/// One call of a function.
pub struct Scope<'a> {
    pub locals: Names<'a>,
    pub variables: Variables<'a>,
    pub around: Option<usize>,
}

/// The values of a call's arguments.
#[derive(Default)]
pub struct Arguments<'a> {
    pub by_place: Vec<Shape<'a>>,
    pub by_name: Vec<(&'a str, Shape<'a>)>,
}

impl<'a> Arguments<'a> {
    pub fn of(by_place: impl IntoIterator<Item = Shape<'a>>) -> Self {
        Self { by_place: by_place.into_iter().collect(), by_name: Vec::new() }
    }

    /// One for each of `names`, of which the first `by_place` need not be named. `None` if they do not fit.
    pub fn bind(self, names: &[&str], by_place: usize) -> Option<Vec<Option<Shape<'a>>>> {
        let mut bound: Vec<_> =
            Some(self.by_place).filter(|given| given.len() <= by_place)?.into_iter().map(Some).collect();
        bound.resize(names.len(), None);
        for (name, value) in self.by_name {
            let slot = &mut bound[names.iter().position(|own| *own == name)?];
            slot.replace(value).is_none().then_some(())?;
        }
        Some(bound)
    }
}
