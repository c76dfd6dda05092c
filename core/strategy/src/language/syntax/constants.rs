//! Starlark's operators and built-ins, as far as periods are made with them.

use starlark::syntax::ast::{AssignOp, BinOp};

use super::guess::{Guess, Known};

/// A longer list is not followed item by item.
pub const MAX_ITEMS: usize = 64;

pub fn operator_of(assignment: AssignOp) -> BinOp {
    match assignment {
        AssignOp::Add => BinOp::Add,
        AssignOp::Subtract => BinOp::Subtract,
        AssignOp::Multiply => BinOp::Multiply,
        AssignOp::Divide => BinOp::Divide,
        AssignOp::FloorDivide => BinOp::FloorDivide,
        AssignOp::Percent => BinOp::Percent,
        AssignOp::BitAnd => BinOp::BitAnd,
        AssignOp::BitOr => BinOp::BitOr,
        AssignOp::BitXor => BinOp::BitXor,
        AssignOp::LeftShift => BinOp::LeftShift,
        AssignOp::RightShift => BinOp::RightShift,
    }
}

pub fn operate<'a>(left: &Guess<'a>, operator: BinOp, right: &Guess<'a>) -> Guess<'a> {
    let known = left.known.map(|left| right.known.map(|right| binary(left, operator, right).unwrap_or(Known::Nothing)));
    Guess { known, bars: left.bars.max(right.bars) }
}

fn binary<'a>(left: &Known<'a>, operator: BinOp, right: &Known<'a>) -> Option<Known<'a>> {
    match (left, operator, right) {
        (_, BinOp::Equal | BinOp::NotEqual, _) => {
            return Some(Known::Bool(left.equals(right)? == (operator == BinOp::Equal)));
        }
        (_, BinOp::In | BinOp::NotIn, Known::List(items)) if !items.is_empty() => {
            let matches: Option<Vec<_>> = items.iter().map(|item| item.known.equals(left)).collect();
            return Some(Known::Bool(matches?.contains(&true) == (operator == BinOp::In)));
        }
        (Known::List(first), BinOp::Add, Known::List(rest)) if first.len() + rest.len() <= MAX_ITEMS => {
            return Some(Known::List(first.iter().chain(rest.iter()).cloned().collect()));
        }
        _ => {}
    }
    let (a, b) = (left.number()?, right.number()?);
    Some(match operator {
        BinOp::Less => Known::Bool(a < b),
        BinOp::Greater => Known::Bool(a > b),
        BinOp::LessOrEqual => Known::Bool(a <= b),
        BinOp::GreaterOrEqual => Known::Bool(a >= b),
        BinOp::Add => Known::Number(a + b),
        BinOp::Subtract => Known::Number(a - b),
        BinOp::Multiply => Known::Number(a * b),
        BinOp::Divide => Known::Number(a / b),
        BinOp::FloorDivide => Known::Number((a / b).floor()),
        BinOp::Percent => Known::Number(a - b * (a / b).floor()),
        _ => return None,
    })
}

/// By an index that is not known, it is any of the items.
pub fn index<'a>(container: &Guess<'a>, key: &Guess<'a>) -> Guess<'a> {
    let found: Vec<&Guess<'a>> = match (&container.known, key.known.number()) {
        (Known::List(items), Some(at)) => {
            Vec::from_iter(items.get(if at < 0.0 { at + items.len() as f64 } else { at } as usize))
        }
        (Known::List(items), None) => items.iter().collect(),
        (Known::Dict(entries), _) => {
            let may_match =
                |own: &Guess<'a>| key.known.options().iter().any(|key| own.known.equals(key) != Some(false));
            entries.iter().filter(|(own, _)| may_match(own)).map(|(_, value)| value).collect()
        }
        _ => Vec::new(),
    };
    let bars = found.iter().map(|item| item.bars).max().unwrap_or(container.bars).max(key.bars);
    Guess { known: Known::any_of(found.into_iter().map(|item| item.known.clone())), bars }
}

pub fn items<'a>(sequence: &Known<'a>) -> Option<Vec<Guess<'a>>> {
    (0..sequence.length().filter(|length| *length <= MAX_ITEMS)?).map(|turn| sequence.item(turn)).collect()
}

pub fn method<'a>(object: &Guess<'a>, name: &str, arguments: &[Guess<'a>]) -> Option<Guess<'a>> {
    let Known::Dict(entries) = &object.known else { return None };
    let each = |part: fn(&(Guess<'a>, Guess<'a>)) -> Guess<'a>| Some(Guess::list(entries.iter().map(part).collect()));
    match name {
        "get" => Some(index(object, arguments.first()?)),
        "keys" => each(|entry| entry.0.clone()),
        "values" => each(|entry| entry.1.clone()),
        "items" => each(|entry| Guess::list(vec![entry.0.clone(), entry.1.clone()])),
        _ => None,
    }
}

pub fn builtin<'a>(name: &str, arguments: &[Guess<'a>]) -> Option<Known<'a>> {
    let first = &arguments.first()?.known;
    let each =
        |rule: fn(f64) -> f64| Some(first.map(|it| it.number().map_or(Known::Nothing, |it| Known::Number(rule(it)))));
    let numbers = |values: &[Guess<'a>]| values.iter().map(|value| value.known.number()).collect::<Option<Vec<_>>>();
    let all = || if arguments.len() == 1 { numbers(&items(first)?) } else { numbers(arguments) };
    match (name, arguments.len()) {
        ("int", 1) => each(f64::trunc),
        ("float", 1) => each(|number| number),
        ("round", 1) => each(f64::round_ties_even),
        ("floor", 1) => each(f64::floor),
        ("ceil", 1) => each(f64::ceil),
        ("abs", 1) => each(f64::abs),
        ("sqrt", 1) => each(libm::sqrt),
        ("pow", 2) => all().map(|both| Known::Number(libm::pow(both[0], both[1]))),
        ("min", _) => all()?.into_iter().reduce(f64::min).map(Known::Number),
        ("max", _) => all()?.into_iter().reduce(f64::max).map(Known::Number),
        ("sum", 1) => Some(Known::Number(all()?.into_iter().sum())),
        ("len", 1) => Some(Known::Number(first.length().filter(|length| *length > 0)? as f64)),
        ("list" | "tuple", 1) => Some(first.clone()),
        ("reversed", 1) => Some(Known::List(items(first)?.into_iter().rev().collect())),
        ("enumerate", 1) => {
            let pair = |(item, turn): (_, u32)| Guess::list(vec![Known::Number(turn.into()).into(), item]);
            Some(Known::List(items(first)?.into_iter().zip(0..).map(pair).collect()))
        }
        ("zip", 2) => {
            let pairs = items(first)?.into_iter().zip(items(&arguments[1].known)?);
            Some(Known::List(pairs.map(|pair| Guess::list(<[_; 2]>::from(pair).into())).collect()))
        }
        ("range", _) => {
            let (first, end, step) = match numbers(arguments)?[..] {
                [end] => (0.0, end, 1.0),
                [first, end] => (first, end, 1.0),
                [first, end, step] if step != 0.0 => (first, end, step),
                _ => return None,
            };
            Some(Known::Range { first, step, length: ((end - first) / step).ceil() as usize })
        }
        _ => None,
    }
}
