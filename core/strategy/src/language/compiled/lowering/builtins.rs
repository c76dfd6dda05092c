//! Calls of built-in functions: maths, readings and orders.

use starlark::syntax::ast::BinOp;

use super::shape::{Arguments, Shape};
use super::{Holds, Lowered, Lowering, NONE, ZERO};
use crate::indicators::Field;
use crate::language::bar_view::Count;
use crate::language::compiled::readings::{self, Site};
use crate::language::compiled::routine::{BarField, Look, Op, Register, Requirement, Sizing, Stride, Ticket};
use crate::language::compiled::scalar::{Binary, Scalar, Unary};
use crate::language::maths;
use crate::language::readings::{Gives, Reading, Reads, named};
use crate::language::syntax::EARLIER;

const EXITS: [&str; 4] = ["symbol", "stop_loss", "take_profit", "trail"];
const CONDITIONS: [&str; 4] = ["limit", "stop", "bars", "reduce_only"];

fn unary(name: &str) -> Option<Unary> {
    Some(match name {
        "abs" => Unary::Abs,
        "int" => Unary::Int,
        "float" => Unary::Float,
        "floor" => Unary::Whole(libm::floor),
        "ceil" => Unary::Whole(libm::ceil),
        "round" => Unary::Whole(libm::rint),
        "log" => Unary::Log,
        _ => Unary::Maths(maths::of_one_number(name)?),
    })
}

impl<'a> Lowering<'a> {
    pub(super) fn builtin(&mut self, name: &str, mut arguments: Arguments<'a>) -> Lowered<Shape<'a>> {
        match name {
            _ if let Some(reading) = named(name) => return self.reading(reading, arguments),
            "order" => return self.order(Sizing::By, arguments),
            "order_target" => return self.order(Sizing::Target, arguments),
            "order_target_percent" => return self.order(Sizing::Share, arguments),
            _ => {}
        }
        if let ("round", [("digits", _)], [_]) | ("log", [("base", _)], [_]) | ("cancel", [("id", _)], []) =
            (name, &arguments.by_name[..], &arguments.by_place[..])
        {
            arguments.by_place.push(arguments.by_name.remove(0).1);
        }
        if let Some((keyword, _)) = arguments.by_name.first() {
            return Err(self.hand_over(format!("`{name}` with `{keyword}=`")));
        }
        Ok(Shape::Scalar(match (name, &arguments.by_place[..]) {
            ("crossed_above", [a, b, pasts @ ..]) if pasts.len() <= 2 => {
                self.crossing((a, pasts.first()), (b, pasts.get(1)))?
            }
            ("crossed_below", [a, b, pasts @ ..]) if pasts.len() <= 2 => {
                self.crossing((b, pasts.get(1)), (a, pasts.first()))?
            }
            (EARLIER, [now, past]) => return self.earlier(now, past),
            ("range", bounds @ ([_] | [_, _] | [_, _, _])) => return self.range(bounds),
            ("len", [value]) => self.length(value)?,
            ("bool", [value]) => self.truth(value).map(|test| self.unary(Unary::Truth, test))?,
            ("min" | "max", [Shape::Sequence(values)]) => self.extreme(name, values)?,
            ("min" | "max", values @ [_, _, ..]) => self.extreme(name, values)?,
            ("sum", [Shape::Sequence(values)]) => self.fold(Binary::Operator(BinOp::Add), ZERO, values)?,
            (_, [value]) if let Some(function) = unary(name) => {
                self.scalar(value).map(|of| self.unary(function, of))?
            }
            ("pow", [x, y]) => self.pair(Binary::Pow, x, y)?,
            ("log", [x, base]) => self.pair(Binary::Log, x, base)?,
            ("round", [x, digits]) => self.pair(Binary::Round, x, digits)?,
            ("cancel", [id]) => {
                let id = self.allow_effect().and_then(|()| self.scalar(id))?;
                self.result(|to| Op::Cancel { to, id })
            }
            ("cancel_all", []) => self.effect(Op::CancelAll)?,
            ("print", values) => {
                let values = values.iter().map(|value| self.scalar(value)).collect::<Lowered<_>>()?;
                self.effect(Op::Print(values))?
            }
            _ => return Err(self.hand_over(format!("`{name}`"))),
        }))
    }

    fn effect(&mut self, op: Op) -> Lowered<Register> {
        self.allow_effect()?;
        self.emit(op);
        Ok(NONE)
    }

    fn pair(&mut self, function: Binary, left: &Shape<'a>, right: &Shape<'a>) -> Lowered<Register> {
        let (left, right) = (self.scalar(left)?, self.scalar(right)?);
        Ok(self.binary(function, left, right))
    }

    fn fold(&mut self, function: Binary, first: Register, rest: &[Shape<'a>]) -> Lowered<Register> {
        rest.iter().try_fold(first, |left, right| {
            self.count_node().and_then(|()| self.pair(function, &Shape::Scalar(left), right))
        })
    }

    fn extreme(&mut self, name: &str, values: &[Shape<'a>]) -> Lowered<Register> {
        let (first, rest) = values.split_first().ok_or_else(|| self.misuse())?;
        let first = self.scalar(first)?;
        self.fold(if name == "min" { Binary::Min } else { Binary::Max }, first, rest)
    }

    fn range(&mut self, bounds: &[Shape<'a>]) -> Lowered<Shape<'a>> {
        let bounds = bounds.iter().map(|bound| self.scalar(bound)).collect::<Lowered<Vec<_>>>()?;
        bounds.iter().for_each(|bound| self.emit(Op::Require(Requirement::SmallInt, *bound)));
        let step = bounds.get(2).copied().unwrap_or_else(|| self.constant(Scalar::Int(1)));
        self.emit(Op::Require(Requirement::True, step));
        let (next, stop) = bounds.get(1).map_or((ZERO, bounds[0]), |stop| (bounds[0], *stop));
        Ok(Shape::Range(Stride { next, stop, step }))
    }

    /// A register for each of `names`. No symbol may be named.
    fn scalars(&mut self, arguments: Arguments<'a>, names: &[&str], by_place: usize) -> Lowered<Vec<Option<Register>>> {
        let bound = arguments.bind(names, by_place).ok_or_else(|| self.misuse())?;
        let scalar = |(name, value): (&&str, Option<Shape<'a>>)| match value {
            Some(Shape::Function(_) | Shape::Builtin(_)) => Err(self.hand_over("an indicator of a function")),
            Some(symbol) if *name == "symbol" && symbol != Shape::Scalar(NONE) => Err(self.hand_over("`symbol=`")),
            _ => value.map(|value| self.scalar(&value)).transpose(),
        };
        names.iter().zip(bound).map(scalar).collect()
    }

    fn order(&mut self, sizing: Sizing, arguments: Arguments<'a>) -> Lowered<Shape<'a>> {
        let mut names = vec![if let Sizing::Share = sizing { "share" } else { "quantity" }];
        names.extend(EXITS.into_iter().chain(CONDITIONS.into_iter().filter(|_| matches!(sizing, Sizing::By))));
        let mut given = self.allow_effect().and_then(|()| self.scalars(arguments, &names, 1))?.into_iter();
        let (size, _symbol) = (given.next().flatten().ok_or_else(|| self.misuse())?, given.next());
        let exits = std::array::from_fn(|_| given.next().flatten());
        let ticket =
            Box::new(Ticket { sizing, size, exits, conditions: std::array::from_fn(|_| given.next().flatten()) });
        Ok(Shape::Scalar(self.result(|to| Op::Order { to, ticket })))
    }

    fn reading(&mut self, reading: &'static Reading, arguments: Arguments<'a>) -> Lowered<Shape<'a>> {
        if let (Gives::History, _) | (_, Reads::Two) = (reading.gives, reading.reads) {
            return Err(self.hand_over(format!("`{}`", reading.name)));
        }
        let (names, by_place) = reading.arguments();
        let (required, names): (Vec<_>, Vec<_>) = names.into_iter().map(|(name, required)| (required, name)).unzip();
        let given = self.scalars(arguments, &names, by_place)?;
        if required.into_iter().zip(&given).any(|(is_required, value)| is_required && value.is_none()) {
            return Err(self.misuse());
        }
        let named = |name| given[names.iter().position(|own| *own == name)?];
        let look = Look { ago: named("ago").unwrap_or(ZERO), shift: self.shift, timeframe: named("timeframe") };
        let Gives::Lines(kind) = reading.gives else {
            // It must exist, even if none of its fields is read.
            self.bar_field(look, BarField::Count(Count::Number));
            return Ok(Shape::Bar(look));
        };

        let field = named("field");
        if field
            .and_then(|name| self.known_text(&Shape::Scalar(name)))
            .is_some_and(|name| Field::named(&name).is_none())
        {
            return Err(self.hand_over("an indicator of another column"));
        }
        let settings = std::array::from_fn(|place| named(reading.parameters.get(place)?.name));
        let site = self.site(reading, readings::Arguments { settings, field, timeframe: look.timeframe });
        let values: Vec<_> = (0..kind.lines()).map(|_| self.fresh()).collect();
        self.emit(Op::Read { to: values[0], site, ago: look.ago, shift: look.shift });
        Ok(if values.len() == 1 {
            Shape::Scalar(values[0])
        } else {
            Shape::Sequence(values.into_iter().map(Shape::Scalar).collect())
        })
    }

    fn site(&mut self, reading: &'static Reading, arguments: readings::Arguments) -> u16 {
        let sites = &mut self.routine.sites;
        let known = sites.iter().position(|site| site.reading.name == reading.name && site.arguments == arguments);
        known.unwrap_or_else(|| {
            let is_fixed = arguments.registers().all(|register| self.holds[usize::from(register.0)] != Holds::Result);
            sites.push(Site { reading, usual: reading.usual_settings(), arguments, is_fixed });
            sites.len() - 1
        }) as u16
    }
}
