//! The script's own functions. Each call is written out in place.

use std::collections::BTreeMap;
use std::rc::Rc;

use starlark::syntax::ast::{AstExpr, AstParameter, ParameterP, StmtP};

use super::shape::{Arguments, Body, Definition, Function, Scope, Shape, Variable};
use super::{COPIES_IN_NODE, Ended, Lowered, Lowering, NONE, copies};
use crate::budget::CALL_DEPTH;
use crate::language::compiled::routine::{Label, Op};
use crate::language::syntax::tree;

/// In the interpreter a side of a crossing takes three frames, and a built-in at the bottom one more.
const MAX_DEPTH: usize = (CALL_DEPTH - 1) / 3 - 1;

pub struct Frame<'a> {
    pub scope: usize,
    /// Where a `return` goes, and the registers for its value, once there has been one.
    exit: Option<(Label, Shape<'a>)>,
    pub loops: Vec<Loop>,
}

#[derive(Clone, Copy)]
pub struct Loop {
    pub next: Label,
    pub end: Label,
}

impl<'a> Lowering<'a> {
    pub(super) fn function(&mut self, parameters: &'a [AstParameter], body: Body<'a>) -> Lowered<Shape<'a>> {
        let around = self.frames.last().map(|frame| frame.scope);
        self.define(parameters, body, around, Self::expression)
    }

    /// Its defaults were worked out while the script loaded, when its globals could still change.
    pub(super) fn top_level_function(&mut self, parameters: &'a [AstParameter], body: Body<'a>) -> Lowered<Shape<'a>> {
        self.define(parameters, body, None, |this, default| {
            if tree::free_names(default).iter().all(|name| ["None", "True", "False"].contains(name))
                && let (Ok(constant), ops, _) = this.aside(|this| this.expression(default))
                && ops.is_empty()
            {
                return Ok(constant);
            }
            Err(this.hand_over("a default that is not a literal"))
        })
    }

    fn define(
        &mut self,
        parameters: &'a [AstParameter],
        body: Body<'a>,
        around: Option<usize>,
        default: impl Fn(&mut Self, &'a AstExpr) -> Lowered<Shape<'a>>,
    ) -> Lowered<Shape<'a>> {
        let mut defaults = BTreeMap::new();
        for parameter in parameters {
            self.count_node()?;
            match &parameter.node {
                ParameterP::Normal(name, _, Some(value)) => _ = defaults.insert(&*name.ident, default(self, value)?),
                ParameterP::Normal(..) | ParameterP::NoArgs => {}
                _ => return Err(self.hand_over("a function with `*args` or `**kwargs`")),
            }
        }
        Ok(Shape::Function(Function(Rc::new(Definition { parameters, defaults, body, around }))))
    }

    pub(super) fn call(&mut self, callee: Shape<'a>, arguments: Arguments<'a>) -> Lowered<Shape<'a>> {
        match callee {
            Shape::Builtin(name) => self.builtin(name, arguments),
            Shape::Function(_) if self.frames.len() >= MAX_DEPTH => Err(self.hand_over("calls that nest this deep")),
            Shape::Function(Function(function)) => self.enter(&function, arguments),
            _ => Err(self.hand_over("a call of something that is not a function")),
        }
    }

    fn enter(&mut self, function: &Definition<'a>, arguments: Arguments<'a>) -> Lowered<Shape<'a>> {
        let names: Vec<_> = tree::parameter_names(function.parameters).collect();
        let by_place = function.parameters.iter().take_while(|it| !matches!(it.node, ParameterP::NoArgs)).count();
        let variables = arguments.bind(&names, by_place).and_then(|values| {
            let value = |(name, value): (&&'a str, Option<_>)| {
                Some((*name, Variable::Is(value.or_else(|| function.defaults.get(name).cloned())?)))
            };
            names.iter().zip(values).map(value).collect()
        });
        let variables = variables.ok_or_else(|| self.misuse())?;
        let mut locals = tree::Names::from_iter(names);
        if let Body::Block(block) = function.body {
            self.spend((block.span.end().get() - block.span.begin().get()) as usize / COPIES_IN_NODE)?;
            locals.extend(tree::defined_names(block));
        }
        self.scopes.push(Scope { locals, variables, around: function.around });
        self.frames.push(Frame { scope: self.scopes.len() - 1, exit: None, loops: Vec::new() });

        let value = self.last_value(function.body);
        let value = if self.frame().exit.is_some() { value.and_then(|value| Err(self.leave(&value))) } else { value };
        let Some((label, returned)) = self.frames.pop().and_then(|frame| frame.exit) else { return value };
        self.emit(Op::Label(label));
        Ok(returned)
    }

    /// What the function returns on the way that reaches its end. If that is the only one, it may be of any shape.
    fn last_value(&mut self, body: Body<'a>) -> Lowered<Shape<'a>> {
        let statements = match body {
            Body::Expression(value) => return self.expression(value),
            Body::Block(block) => tree::statements(block),
        };
        for statement in statements {
            match &statement.node {
                StmtP::Return(Some(value)) => return self.in_statement(statement, |this| this.expression(value)),
                _ => self.statement(statement)?,
            }
        }
        Ok(Shape::Scalar(NONE))
    }

    pub(super) fn frame(&mut self) -> &mut Frame<'a> {
        self.frames.last_mut().expect("every statement is in a call")
    }

    /// `return`.
    pub(super) fn leave(&mut self, value: &Shape<'a>) -> Ended {
        if self.frame().exit.is_none() {
            self.frame().exit = self.room_for(value).map(|room| (self.label(), room));
        }
        let Some((copies, label)) =
            self.frame().exit.as_ref().and_then(|(label, room)| Some((copies(value, room)?, *label)))
        else {
            return self.hand_over("a function that returns values of several kinds");
        };
        copies.into_iter().chain([Op::Jump(label)]).for_each(|op| self.emit(op));
        Ended
    }
}
