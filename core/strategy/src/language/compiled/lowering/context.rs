//! `ctx`, and what hangs from it.

use super::shape::{Arguments, Shape};
use super::{Holds, Lowered, Lowering, NONE, ZERO};
use crate::language::bar_view::Measure;
use crate::language::compiled::routine::{BarField, Look, Op, Register};
use crate::language::compiled::scalar::Scalar;

const NOW: Look = Look { ago: ZERO, shift: ZERO, timeframe: None };

impl<'a> Lowering<'a> {
    pub(super) fn attribute(&mut self, object: &Shape<'a>, name: &str) -> Lowered<Shape<'a>> {
        let shown = Look { shift: self.shift, ..NOW };
        Ok(match (object, name) {
            (Shape::Context, "params") => Shape::Params,
            (Shape::Context, "state") => Shape::State,
            (Shape::Context, "bar") => Shape::Bar(shown),
            (Shape::Context, "now") => Shape::Moment(shown),
            (Shape::Context, _) if let Ok(figure) = name.parse() => {
                Shape::Scalar(self.result(|to| Op::Figure { to, figure }))
            }
            (Shape::Context, _) if let Ok(records) = name.parse() => {
                Shape::Records(records, self.result(|to| Op::Length { to, records }))
            }
            (Shape::Context, _) => return Err(self.hand_over(format!("`ctx.{name}`"))),
            (Shape::Params, _) if self.defaults.contains_key(name) => Shape::Scalar(self.param(name)),
            (Shape::Bar(look), _) if let Some(measure) = Measure::named(name) => {
                self.bar_field(*look, BarField::Measure(measure))
            }
            (Shape::Bar(look) | Shape::Moment(look), _) if let Ok(count) = name.parse() => {
                self.bar_field(*look, BarField::Count(count))
            }
            _ => return Err(self.hand_over(format!("the field `{name}`"))),
        })
    }

    fn param(&mut self, name: &str) -> Register {
        self.routine.params.iter().find(|(known, _)| known == name).map(|(_, register)| *register).unwrap_or_else(
            || {
                let register = self.register(Holds::Param, Scalar::None);
                self.routine.params.push((name.to_owned(), register));
                register
            },
        )
    }

    pub(super) fn bar_field(&mut self, look: Look, field: BarField) -> Shape<'a> {
        Shape::Scalar(self.result(|to| if look == NOW { Op::Now { to, field } } else { Op::Bar { to, field, look } }))
    }

    /// The interpreter has rules of its own for what the side of a crossing does besides giving a number.
    pub(super) fn allow_effect(&mut self) -> Lowered<()> {
        if self.sides == 0 {
            Ok(())
        } else {
            Err(self.hand_over("a side of a crossing that orders, prints or changes state"))
        }
    }

    pub(super) fn set_item(&mut self, container: &Shape<'a>, key: &Shape<'a>, value: &Shape<'a>) -> Lowered<()> {
        match (container, value) {
            (Shape::State, &Shape::Scalar(value)) => {
                let key = self.allow_effect().and_then(|()| self.scalar(key))?;
                self.emit(Op::Remember { key, value });
                Ok(())
            }
            (Shape::State, _) => Err(self.hand_over("a list or a dict in `ctx.state`")),
            _ => Err(self.hand_over("a change to a list or a dict")),
        }
    }

    pub(super) fn method(&mut self, object: &Shape<'a>, name: &str, arguments: Arguments<'a>) -> Lowered<Shape<'a>> {
        let (Shape::State, "get" | "setdefault" | "pop", [], [key, rest @ ..]) =
            (object, name, &arguments.by_name[..], &arguments.by_place[..])
        else {
            return Err(self.hand_over(format!("the method `{name}`")));
        };
        let (key, otherwise) = match rest {
            [] => (self.scalar(key)?, (name != "pop").then_some(NONE)),
            [Shape::Scalar(otherwise)] => (self.scalar(key)?, Some(*otherwise)),
            _ => return Err(self.hand_over("a list or a dict in `ctx.state`")),
        };
        let value = self.result(|to| Op::Recall { to, key, otherwise });
        match name {
            "setdefault" => self.allow_effect().map(|()| self.emit(Op::Remember { key, value }))?,
            "pop" => self.allow_effect().map(|()| self.emit(Op::Forget(key)))?,
            _ => {}
        }
        Ok(Shape::Scalar(value))
    }
}
