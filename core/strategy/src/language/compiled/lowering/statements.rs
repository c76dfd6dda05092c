//! Statements, and the loops among them.

use starlark::syntax::ast::{AssignTargetP, AstAssignTarget, AstStmt, StmtP};

use super::functions::Loop;
use super::shape::{Body, Shape, Variable, Variables};
use super::{COPIES_IN_NODE, Ended, Lowered, Lowering, NONE};
use crate::language::compiled::routine::{Op, Stride};
use crate::language::syntax::{operator_of, tree};

impl<'a> Lowering<'a> {
    pub(super) fn in_statement<T>(
        &mut self,
        statement: &AstStmt,
        part: impl FnOnce(&mut Self) -> Lowered<T>,
    ) -> Lowered<T> {
        self.within.push(statement.span);
        let value = self.count_node().and_then(|()| part(self));
        self.within.pop();
        value
    }

    pub(super) fn statement(&mut self, statement: &'a AstStmt) -> Lowered<()> {
        self.in_statement(statement, |this| this.own_statement(statement))
    }

    fn block(&mut self, block: Option<&'a AstStmt>) -> Lowered<Shape<'a>> {
        block.map_or(Ok(()), |block| self.statement(block)).map(|()| Shape::Scalar(NONE))
    }

    fn own_statement(&mut self, statement: &'a AstStmt) -> Lowered<()> {
        match &statement.node {
            StmtP::Pass => Ok(()),
            StmtP::Statements(statements) => statements.iter().try_for_each(|statement| self.statement(statement)),
            StmtP::Expression(value) => self.expression(value).map(drop),
            StmtP::Assign(assign) => self.expression(&assign.rhs).and_then(|value| self.assign(&assign.lhs, value)),
            StmtP::AssignModify(target, operator, change) => match &target.node {
                AssignTargetP::Identifier(name) => {
                    let (old, change) = (self.name(&name.ident)?, self.expression(change)?);
                    self.operate(&old, operator_of(*operator), &change).and_then(|new| self.set(&name.ident, new))
                }
                AssignTargetP::Index(parts) => {
                    let (container, key) = (self.expression(&parts.0)?, self.expression(&parts.1)?);
                    let (old, change) = (self.index(&container, &key)?, self.expression(change)?);
                    let new = self.operate(&old, operator_of(*operator), &change)?;
                    self.set_item(&container, &key, &new)
                }
                _ => Err(self.hand_over("this assignment")),
            },
            StmtP::If(test, _) | StmtP::IfElse(test, _) => {
                let (test, blocks) = (self.test(test)?, tree::blocks(statement));
                self.choose(test, |this| this.block(Some(blocks[0])), |this| this.block(blocks.get(1).copied()))
                    .map(drop)
            }
            StmtP::For(each) => {
                self.expression(&each.over).and_then(|over| self.go_through(statement, &each.var, over, &each.body))
            }
            StmtP::Break | StmtP::Continue => {
                let Loop { next, end } =
                    *self.frame().loops.last().expect("the parser has checked that it is in a loop");
                self.emit(Op::Jump(if let StmtP::Break = statement.node { end } else { next }));
                Err(Ended)
            }
            StmtP::Return(value) => {
                let value = value.as_ref().map_or(Ok(Shape::Scalar(NONE)), |value| self.expression(value))?;
                Err(self.leave(&value))
            }
            StmtP::Def(def) => {
                self.function(&def.params, Body::Block(&def.body)).and_then(|it| self.set(&def.name.ident, it))
            }
            StmtP::Load(_) => Err(self.hand_over("`load`")),
        }
    }

    fn assign(&mut self, target: &'a AstAssignTarget, value: Shape<'a>) -> Lowered<()> {
        match (&target.node, &value) {
            (AssignTargetP::Identifier(name), _) => self.set(&name.ident, value),
            (AssignTargetP::Tuple(targets), Shape::Sequence(items)) if targets.len() == items.len() => {
                targets.iter().zip(items.iter()).try_for_each(|(target, item)| self.assign(target, item.clone()))
            }
            (AssignTargetP::Index(parts), _) => {
                let (container, key) = (self.expression(&parts.0)?, self.expression(&parts.1)?);
                self.set_item(&container, &key, &value)
            }
            _ => Err(self.hand_over("this assignment")),
        }
    }

    fn set(&mut self, name: &'a str, value: Shape<'a>) -> Lowered<()> {
        match self.variables().get(name) {
            Some(&Variable::Pinned(to)) => self.scalar(&value).map(|from| self.emit(Op::Copy { to, from })),
            _ => Ok(_ = self.variables().insert(name, Variable::Is(value))),
        }
    }

    /// Gives registers to the scalars that a loop carries from turn to turn. Whatever else it sets lasts one turn.
    fn pin(&mut self, each: &'a AstStmt) -> Variables<'a> {
        for name in tree::defined_names(each) {
            let pinned = match self.variables().remove(name) {
                Some(Variable::Is(Shape::Scalar(from))) => Variable::Pinned(self.result(|to| Op::Copy { to, from })),
                Some(pinned @ Variable::Pinned(_)) => pinned,
                _ => continue,
            };
            self.variables().insert(name, pinned);
        }
        self.variables().clone()
    }

    fn go_through(
        &mut self,
        each: &'a AstStmt,
        variable: &'a AstAssignTarget,
        over: Shape<'a>,
        body: &'a AstStmt,
    ) -> Lowered<()> {
        let (before, carried, end) = (self.variables().clone(), self.pin(each), self.label());
        let turn = |this: &mut Self, item, next| {
            this.frame().loops.push(Loop { next, end });
            _ = this.assign(variable, item).and_then(|()| this.statement(body));
            this.frame().loops.pop();
            this.nodes += carried.len() / COPIES_IN_NODE;
            this.variables().clone_from(&carried);
        };
        match over {
            Shape::Sequence(items) => {
                for item in items.iter() {
                    let next = self.count_node().map(|()| self.label())?;
                    turn(self, item.clone(), next);
                    self.emit(Op::Label(next));
                }
            }
            Shape::Range(range) => {
                let stride = Stride { next: self.result(|to| Op::Copy { to, from: range.next }), ..range };
                let (to, next) = (self.fresh(), self.label());
                let ((), ops, fuel) = self.aside(|this| turn(this, Shape::Scalar(to), next));
                self.routine.ops.extend([Op::Label(next), Op::Turn { to, stride, fuel, end }]);
                self.routine.ops.extend(ops.into_iter().chain([Op::Jump(next)]));
            }
            // Most calls find these empty.
            Shape::Records(records, length) => {
                self.emit(Op::JumpUnless(length, end));
                self.hand_over(format!("the items of `ctx.{records}`"));
            }
            _ => return Err(self.hand_over("a loop over this kind of value")),
        }
        self.emit(Op::Label(end));
        for (name, variable) in self.variables() {
            if let (Some(Variable::Is(_)), &mut Variable::Pinned(register)) = (before.get(name), &mut *variable) {
                *variable = Variable::Is(Shape::Scalar(register));
            }
        }
        Ok(())
    }
}
