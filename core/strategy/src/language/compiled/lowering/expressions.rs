//! Expressions, in the order in which the interpreter works them out.

use starlark::syntax::ast::{ArgumentP, AstExpr, AstLiteral, BinOp, ExprP};

use super::shape::{Arguments, Body, Shape};
use super::{Lowered, Lowering};
use crate::language::compiled::routine::{Op, Register};
use crate::language::compiled::scalar::{Binary, Scalar, Unary};
use crate::language::given::Given;
use crate::language::syntax::tree;

impl<'a> Lowering<'a> {
    pub(super) fn expression(&mut self, expression: &'a AstExpr) -> Lowered<Shape<'a>> {
        self.count_node()?;
        match &expression.node {
            ExprP::Literal(literal) => self.literal(literal).map(Shape::Scalar),
            ExprP::Identifier(name) => self.name(&name.ident),
            ExprP::Tuple(items) | ExprP::List(items) => {
                let sequence = Shape::Sequence(items.iter().map(|item| self.expression(item)).collect::<Lowered<_>>()?);
                self.spend(sequence.size()).map(|()| sequence)
            }
            ExprP::Dot(object, name) => self.expression(object).and_then(|object| self.attribute(&object, name)),
            ExprP::Index(parts) => {
                let (container, key) = (self.expression(&parts.0)?, self.expression(&parts.1)?);
                self.index(&container, &key)
            }
            ExprP::Call(callee, arguments) => match tree::method(callee) {
                Some((object, name)) => {
                    let (object, arguments) = (self.expression(object)?, self.arguments(arguments)?);
                    self.method(&object, name, arguments)
                }
                None => {
                    let (callee, arguments) = (self.expression(callee)?, self.arguments(arguments)?);
                    self.call(callee, arguments)
                }
            },
            ExprP::Lambda(lambda) => self.function(&lambda.params, Body::Expression(&lambda.body)),
            ExprP::Not(operand) => self.test(operand).map(|test| Shape::Scalar(self.unary(Unary::Not, test))),
            ExprP::Minus(operand) | ExprP::Plus(operand) => {
                let sign = if let ExprP::Minus(_) = expression.node { Unary::Minus } else { Unary::Plus };
                let operand = self.expression(operand).and_then(|operand| self.scalar(&operand))?;
                Ok(Shape::Scalar(self.unary(sign, operand)))
            }
            ExprP::Op(left, operator @ (BinOp::And | BinOp::Or), right) => {
                let left = self.expression(left)?;
                self.truth(&left)
                    .and_then(|test| self.short_circuit(left, test, *operator, |this| this.expression(right)))
            }
            ExprP::Op(left, operator, right) => {
                let (left, right) = (self.expression(left)?, self.expression(right)?);
                self.operate(&left, *operator, &right)
            }
            ExprP::If(parts) => {
                let test = self.test(&parts.0)?;
                self.choose(test, |this| this.expression(&parts.1), |this| this.expression(&parts.2))
            }
            ExprP::ListComprehension(..) | ExprP::DictComprehension(..) => Err(self.hand_over("a comprehension")),
            ExprP::Dict(_) => Err(self.hand_over("a dict")),
            ExprP::FString(_) => Err(self.hand_over("an f-string")),
            ExprP::Slice(..) | ExprP::Index2(_) => Err(self.hand_over("a slice")),
            ExprP::BitNot(_) => Err(self.hand_over("an operator on bits")),
        }
    }

    fn literal(&mut self, literal: &AstLiteral) -> Lowered<Register> {
        let value = match literal {
            AstLiteral::String(text) => return self.text(text),
            AstLiteral::Int(number) => number.to_string().parse().ok().and_then(Scalar::int),
            AstLiteral::Float(number) => Some(Scalar::Float(number.node)),
            AstLiteral::Bytes(_) | AstLiteral::Ellipsis => None,
        };
        value.map(|value| self.constant(value)).ok_or_else(|| self.hand_over("this literal"))
    }

    fn arguments(&mut self, given: &'a tree::Arguments) -> Lowered<Arguments<'a>> {
        let mut arguments = Arguments::default();
        for argument in &given.args {
            match &argument.node {
                ArgumentP::Positional(value) => arguments.by_place.push(self.expression(value)?),
                ArgumentP::Named(name, value) => arguments.by_name.push((name, self.expression(value)?)),
                _ => return Err(self.hand_over("arguments that are passed with `*`")),
            }
        }
        Ok(arguments)
    }

    /// A scalar that is true when the condition is. Its operands need not be scalars.
    pub(super) fn test(&mut self, condition: &'a AstExpr) -> Lowered<Register> {
        let ExprP::Op(left, operator @ (BinOp::And | BinOp::Or), right) = &condition.node else {
            return self.expression(condition).and_then(|value| self.truth(&value));
        };
        let left = self.count_node().and_then(|()| self.flag(left))?;
        let either =
            self.short_circuit(Shape::Scalar(left), left, *operator, |this| this.flag(right).map(Shape::Scalar))?;
        self.scalar(&either)
    }

    /// A test as a bool. The scout cannot join bools with other values.
    fn flag(&mut self, condition: &'a AstExpr) -> Lowered<Register> {
        use BinOp::*;
        let is_bool = matches!(
            condition.node,
            ExprP::Not(_)
                | ExprP::Op(
                    _,
                    And | Or | Equal | NotEqual | Less | Greater | LessOrEqual | GreaterOrEqual | In | NotIn,
                    _
                )
        );
        self.test(condition).map(|test| if is_bool { test } else { self.unary(Unary::Truth, test) })
    }

    fn short_circuit(
        &mut self,
        left: Shape<'a>,
        test: Register,
        operator: BinOp,
        right: impl FnOnce(&mut Self) -> Lowered<Shape<'a>>,
    ) -> Lowered<Shape<'a>> {
        if operator == BinOp::And {
            self.choose(test, right, |_| Ok(left))
        } else {
            self.choose(test, |_| Ok(left), right)
        }
    }

    pub(super) fn truth(&mut self, value: &Shape<'a>) -> Lowered<Register> {
        if let Shape::Scalar(register) = value { Ok(*register) } else { self.length(value) }
    }

    pub(super) fn length(&mut self, value: &Shape<'a>) -> Lowered<Register> {
        match value {
            Shape::Sequence(items) => Ok(self.constant(Scalar::Int(items.len() as i64))),
            Shape::Records(_, length) => Ok(*length),
            Shape::State => Ok(self.result(|to| Op::Remembered { to })),
            _ => Err(self.hand_over("the length or the truth of this kind of value")),
        }
    }

    pub(super) fn operate(&mut self, left: &Shape<'a>, operator: BinOp, right: &Shape<'a>) -> Lowered<Shape<'a>> {
        use BinOp::*;
        let value = match operator {
            In => self.contains(right, left)?,
            NotIn => self.contains(right, left).map(|found| self.unary(Unary::Not, found))?,
            BitAnd | BitOr | BitXor | LeftShift | RightShift => return Err(self.hand_over("an operator on bits")),
            _ if !matches!(operator, Equal | NotEqual)
                && self.known_text(left).or(self.known_text(right)).is_some() =>
            {
                return Err(self.hand_over("an operator on strings"));
            }
            _ => {
                let (left, right) = (self.scalar(left)?, self.scalar(right)?);
                self.binary(Binary::Operator(operator), left, right)
            }
        };
        Ok(Shape::Scalar(value))
    }

    fn contains(&mut self, container: &Shape<'a>, item: &Shape<'a>) -> Lowered<Register> {
        let key = self.scalar(item)?;
        match container {
            Shape::State => Ok(self.result(|to| Op::Remembers { to, key })),
            Shape::Sequence(items) => {
                let nothing = Shape::Scalar(self.constant(Scalar::Bool(false)));
                let found = items.iter().try_fold(nothing, |found, own| {
                    let test = self.count_node().and_then(|()| self.scalar(&found))?;
                    self.short_circuit(found, test, BinOp::Or, |this| this.operate(own, BinOp::Equal, item))
                })?;
                self.scalar(&found)
            }
            _ => Err(self.hand_over("`in` with this kind of value")),
        }
    }

    pub(super) fn index(&mut self, container: &Shape<'a>, key: &Shape<'a>) -> Lowered<Shape<'a>> {
        let (name, key) = (self.known_text(key), self.scalar(key)?);
        let item = match (container, name) {
            (Shape::State, _) => Some(Shape::Scalar(self.result(|to| Op::Recall { to, key, otherwise: None }))),
            (Shape::Params, Some(name)) => return self.attribute(container, &name),
            (Shape::Table(entries), Some(name)) => entries.get(&name).cloned(),
            (Shape::Sequence(items), _) => self.known(key).and_then(Given::as_small_int).and_then(|place| {
                items
                    .get(if place < 0 {
                        items.len().checked_sub(place.unsigned_abs() as usize)?
                    } else {
                        place as usize
                    })
                    .cloned()
            }),
            (Shape::Records(records, _), _) => return Err(self.hand_over(format!("the items of `ctx.{records}`"))),
            _ => None,
        };
        item.ok_or_else(|| self.hand_over("an index that is not a constant one of a tuple, a list or a dict"))
    }
}
