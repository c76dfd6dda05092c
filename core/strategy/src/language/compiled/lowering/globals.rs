//! Names: a call's variables, the script's constants and functions, and the built-ins.

use std::collections::BTreeMap;
use std::rc::Rc;

use starlark::codemap::Span;
use starlark::environment::FrozenModule;
use starlark::syntax::ast::{AstStmt, StmtP};
use starlark::values::dict::DictRef;
use starlark::values::float::StarlarkFloat;
use starlark::values::list::ListRef;
use starlark::values::tuple::TupleRef;
use starlark::values::{UnpackValue, Value, ValueLike};

use super::shape::{Body, Shape, Variable};
use super::{Lowered, Lowering, NONE};
use crate::budget::STATE_DEPTH;
use crate::language::compiled::routine::Op;
use crate::language::compiled::scalar::Scalar;
use crate::language::syntax::tree;

pub struct Globals<'a> {
    module: &'a FrozenModule,
    /// Each with its `def`, if that is what sets it last.
    defined: BTreeMap<&'a str, Option<&'a AstStmt>>,
    shapes: BTreeMap<&'a str, Shape<'a>>,
}

impl<'a> Globals<'a> {
    pub fn of(script: &'a AstStmt, module: &'a FrozenModule) -> Self {
        let mut defined = BTreeMap::new();
        for statement in tree::statements(script) {
            let def = matches!(statement.node, StmtP::Def(_)).then_some(statement);
            defined.extend(tree::defined_names(statement).into_iter().map(|name| (name, def)));
        }
        Self { module, defined, shapes: BTreeMap::new() }
    }

    pub fn span_of(&self, function: &str) -> Option<Span> {
        Some(self.defined.get(function)?.as_ref()?.span)
    }
}

impl<'a> Lowering<'a> {
    pub(super) fn name(&mut self, name: &'a str) -> Lowered<Shape<'a>> {
        let scopes = std::iter::successors(self.frames.last().map(|frame| frame.scope), |it| self.scopes[*it].around);
        let Some(scope) = scopes.into_iter().find(|scope| self.scopes[*scope].locals.contains(name)) else {
            return self.global(name);
        };
        match self.scopes[scope].variables.get(name).cloned() {
            Some(Variable::Is(shape)) => Ok(shape),
            Some(Variable::Pinned(from)) => Ok(Shape::Scalar(self.result(|to| Op::Copy { to, from }))),
            None => Err(self.hand_over(format!("`{name}`, which may be unset or of another kind"))),
        }
    }

    pub(super) fn global(&mut self, name: &'a str) -> Lowered<Shape<'a>> {
        if let Some(shape) = self.globals.shapes.get(name) {
            return Ok(shape.clone());
        }
        let shape = match (self.globals.defined.get(name).map(|def| def.map(|def| &def.node)), name) {
            (Some(Some(StmtP::Def(def))), _) => self.top_level_function(&def.params, Body::Block(&def.body))?,
            (Some(_), _) => {
                let value = self.globals.module.get_any_visibility(name).ok();
                let shape = value.and_then(|(value, _)| self.frozen(value.value(), 0));
                shape.ok_or_else(|| self.hand_over(format!("the global `{name}`")))?
            }
            (None, "None") => Shape::Scalar(NONE),
            (None, "True" | "False") => Shape::Scalar(self.constant(Scalar::Bool(name == "True"))),
            (None, "PI") => Shape::Scalar(self.constant(Scalar::Float(std::f64::consts::PI))),
            (None, _) => Shape::Builtin(name),
        };
        self.globals.shapes.insert(name, shape.clone());
        Ok(shape)
    }

    fn frozen(&mut self, value: Value<'_>, depth: usize) -> Option<Shape<'a>> {
        const MAX_ITEMS: usize = 256;
        self.count_node().ok().filter(|()| depth < STATE_DEPTH)?;
        let items =
            ListRef::from_value(value).map(ListRef::content).or(TupleRef::from_value(value).map(TupleRef::content));
        if let Some(items) = items.filter(|items| items.len() <= MAX_ITEMS) {
            return items.iter().map(|item| self.frozen(*item, depth + 1)).collect::<Option<_>>().map(Shape::Sequence);
        }
        if let Some(dict) = DictRef::from_value(value).filter(|dict| dict.len() <= MAX_ITEMS) {
            let entries =
                dict.iter().map(|(key, item)| Some((key.unpack_str()?.into(), self.frozen(item, depth + 1)?)));
            return entries.collect::<Option<_>>().map(Rc::new).map(Shape::Table);
        }
        let scalar = match value {
            _ if value.is_none() => Scalar::None,
            _ if let Some(flag) = value.unpack_bool() => Scalar::Bool(flag),
            _ if let Some(text) = value.unpack_str() => Scalar::Text(self.routine.texts.intern(text)?),
            _ if let Some(&StarlarkFloat(number)) = value.downcast_ref() => Scalar::Float(number),
            _ => Scalar::int(i64::unpack_value(value).ok()??)?,
        };
        Some(Shape::Scalar(self.constant(scalar)))
    }
}
