//! Crossings, with the pasts that `syntax` has given their sides. `language::crossing` is the definition.

use starlark::syntax::ast::BinOp;

use super::shape::{Arguments, Shape};
use super::{Lowered, Lowering, NONE, ZERO};
use crate::language::compiled::routine::{Op, Register, Requirement, Sides};
use crate::language::compiled::scalar::{Binary, Scalar};

/// A value, and its past as it was written.
type Written<'s, 'a> = (&'s Shape<'a>, Option<&'s Shape<'a>>);

enum Past<'s, 'a> {
    Level,
    Replay { is_doubtful: bool, function: &'s Shape<'a>, inputs: &'s [Shape<'a>] },
}

enum Side<'s, 'a> {
    Number(Register, Past<'s, 'a>),
    /// Takes `ago`.
    Function(&'s Shape<'a>),
}

impl<'a> Lowering<'a> {
    fn known_flag(&self, shape: &Shape<'a>) -> Option<bool> {
        let Shape::Scalar(register) = shape else { return None };
        if let Scalar::Bool(flag) = self.known(*register)? { Some(flag) } else { None }
    }

    fn past<'s>(&mut self, written: Option<&'s Shape<'a>>) -> Lowered<Past<'s, 'a>> {
        match written {
            Some(level) if self.known_flag(level).is_some() => Ok(Past::Level),
            Some(Shape::Sequence(parts))
                if let [doubtful, function, inputs @ ..] = &parts[..]
                    && let Some(is_doubtful) = self.known_flag(doubtful) =>
            {
                Ok(Past::Replay { is_doubtful, function, inputs })
            }
            _ => Err(self.hand_over("a side of a crossing whose earlier values cannot be told")),
        }
    }

    fn side<'s>(&mut self, (value, past): Written<'s, 'a>) -> Lowered<Side<'s, 'a>> {
        match value {
            Shape::Function(_) => Ok(Side::Function(value)),
            _ => Ok(Side::Number(self.scalar(value)?, self.past(past)?)),
        }
    }

    fn work_out(&mut self, function: &Shape<'a>, inputs: &[Shape<'a>], shift: Register) -> Lowered<Register> {
        let outer = std::mem::replace(&mut self.shift, shift);
        self.sides += 1;
        let value = self.call(function.clone(), Arguments::of(inputs.iter().cloned()));
        (self.shift, self.sides) = (outer, self.sides - 1);
        self.scalar(&value?)
    }

    /// Its value `back` bars before, unless that is now.
    fn side_at(&mut self, side: &Side<'_, 'a>, earlier: Option<(Register, Register)>) -> Lowered<Register> {
        match (side, earlier) {
            (Side::Function(function), _) => {
                self.work_out(function, &[Shape::Scalar(earlier.map_or(ZERO, |(back, _)| back))], self.shift)
            }
            (Side::Number(_, Past::Replay { function, inputs, .. }), Some((_, shift))) => {
                self.work_out(function, inputs, shift)
            }
            (Side::Number(now, _), _) => Ok(*now),
        }
    }

    /// A doubtful side must come out the same when it is worked out again.
    fn confirm(&mut self, side: &Side<'_, 'a>) -> Lowered<()> {
        if let &Side::Number(now, Past::Replay { is_doubtful: true, function, inputs }) = side {
            let outer = self.shift;
            self.result(|to| Op::Shift { to, outer, back: ZERO, fuel: 0 });
            let again = self.work_out(function, inputs, outer)?;
            let is_same = self.binary(Binary::Operator(BinOp::Equal), now, again);
            self.emit(Op::Require(Requirement::True, is_same));
        }
        Ok(())
    }

    pub(super) fn crossing(&mut self, over: Written<'_, 'a>, under: Written<'_, 'a>) -> Lowered<Register> {
        let (over, under) = (self.side(over)?, self.side(under)?);
        if let (Side::Number(_, Past::Level), Side::Number(_, Past::Level)) = (&over, &under) {
            return Err(self.hand_over("a crossing of two levels"));
        }
        let ([back, shift, to], [again, end]) = ([(); 3].map(|()| self.fresh()), [(); 2].map(|()| self.label()));
        let sides = |this: &mut Self, earlier| {
            Ok(Sides { over: this.side_at(&over, earlier)?, under: this.side_at(&under, earlier)?, back, to })
        };
        let now = sides(self, None)?;
        self.emit(Op::Cross { sides: now, end });
        if self.confirm(&over).and_then(|()| self.confirm(&under)).is_ok() {
            let (earlier, ops, fuel) = self.aside(|this| sides(this, Some((back, shift))));
            self.routine.ops.extend([Op::Label(again), Op::Shift { to: shift, outer: self.shift, back, fuel }]);
            self.routine.ops.extend(ops.into_iter().chain(earlier.ok().map(|sides| Op::CrossEarlier { sides, again })));
        }
        self.emit(Op::Label(end));
        Ok(to)
    }

    /// A helper's parameter, at the bar that is being worked out.
    pub(super) fn earlier(&mut self, now: &Shape<'a>, past: &Shape<'a>) -> Lowered<Shape<'a>> {
        match now {
            Shape::Scalar(value) if *past == Shape::Scalar(NONE) => {
                self.emit(Op::Require(Requirement::NoFloat, *value))
            }
            Shape::Context | Shape::Params | Shape::Function(_) if *past == Shape::Scalar(NONE) => {}
            _ if let Past::Replay { function, inputs, .. } = self.past(Some(past))? => {
                return self.call(function.clone(), Arguments::of(inputs.iter().cloned()));
            }
            _ => {}
        }
        Ok(now.clone())
    }
}
