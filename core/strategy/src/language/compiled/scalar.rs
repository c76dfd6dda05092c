//! The values of the compiled path, and Starlark's operators on them. `None` from any of these hands the call over.

use std::cmp::Ordering;
use std::fmt;

use picket_trading::Param;
use starlark::syntax::ast::BinOp;

use crate::language::given::{Given, number};
use crate::language::maths;

/// Up to here every integer is also a float, so the two compare and mix without rounding.
pub const LARGEST_INT: u64 = 1 << 53;
/// They are found by a linear search.
const MAX_TEXTS: usize = 512;

#[derive(Debug, Clone, Copy, PartialEq)]
#[repr(u64)]
pub enum Scalar {
    None,
    Bool(bool),
    Int(i64),
    Float(f64),
    Text(Text),
}

/// A place in [`Texts`]. Equal strings have the same, and the empty one has the first.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Text(usize);

/// A compiled call makes no string, so these are its script's, its parameters' and its state's.
#[derive(Clone)]
pub struct Texts(Vec<Box<str>>);

impl Texts {
    pub fn new() -> Self {
        Self(vec!["".into()])
    }

    pub fn intern(&mut self, text: &str) -> Option<Text> {
        let place = self.0.iter().position(|known| **known == *text).unwrap_or(self.0.len());
        self.0.extend((place == self.0.len() && place < MAX_TEXTS).then(|| text.into()));
        (place < MAX_TEXTS).then_some(Text(place))
    }

    pub fn get(&self, text: Text) -> &str {
        &self.0[text.0]
    }

    pub fn of(&self, value: Scalar) -> Option<&str> {
        if let Scalar::Text(text) = value { Some(self.get(text)) } else { None }
    }

    /// As `print` shows it.
    pub fn show(&self, value: Scalar) -> String {
        self.of(value).map_or_else(|| value.to_string(), str::to_owned)
    }
}

#[derive(Debug, Clone, Copy)]
pub enum Unary {
    Not,
    Truth,
    Minus,
    Plus,
    Abs,
    Int,
    Float,
    /// `floor`, `ceil` or `round`.
    Whole(fn(f64) -> f64),
    Maths(fn(f64) -> f64),
    Log,
}

#[derive(Debug, Clone, Copy)]
pub enum Binary {
    Operator(BinOp),
    Min,
    Max,
    Pow,
    Log,
    Round,
}

impl Scalar {
    #[inline]
    pub fn int(number: i64) -> Option<Self> {
        (number.unsigned_abs() <= LARGEST_INT).then_some(Self::Int(number))
    }

    #[inline]
    pub fn of_param(param: &Param, texts: &mut Texts) -> Option<Self> {
        match param {
            Param::Bool(flag) => Some(Self::Bool(*flag)),
            Param::Int(number) => Self::int(*number),
            Param::Float(number) => Some(Self::Float(*number)),
            Param::Text(text) => texts.intern(text).map(Self::Text),
        }
    }

    #[inline(always)]
    pub fn is_true(&self) -> bool {
        if let Self::Bool(flag) = self {
            return *flag;
        }
        match *self {
            Self::None | Self::Bool(_) => false,
            Self::Int(number) => number != 0,
            Self::Float(number) => number != 0.0,
            Self::Text(text) => text != Text(0),
        }
    }

    /// Of two numbers, unless one is NaN.
    #[inline(always)]
    pub fn compare(self, other: Self) -> Option<Ordering> {
        self.as_float()?.partial_cmp(&other.as_float()?)
    }

    fn whole(self, round: fn(f64) -> f64) -> Option<Self> {
        if let Self::Int(_) = self { Some(self) } else { Self::int(round(number(self, "").ok()?) as i64) }
    }
}

impl Unary {
    pub fn apply(self, value: Scalar) -> Option<Scalar> {
        match (self, value) {
            (Self::Not, _) => Some(Scalar::Bool(!value.is_true())),
            (Self::Truth, _) => Some(Scalar::Bool(value.is_true())),
            (Self::Minus, Scalar::Int(number)) => Some(Scalar::Int(-number)),
            (Self::Minus, _) => Some(Scalar::Float(-value.as_float()?)),
            (Self::Plus, _) => value.as_float().map(|_| value),
            (Self::Abs, Scalar::Int(number)) => Some(Scalar::Int(number.abs())),
            (Self::Abs, _) => Some(Scalar::Float(value.as_float()?.abs())),
            (Self::Int, Scalar::Bool(flag)) => Some(Scalar::Int(flag.into())),
            (Self::Int, _) => value.whole(f64::trunc),
            (Self::Float, Scalar::Bool(flag)) => Some(Scalar::Float(flag.into())),
            (Self::Float, _) => value.as_float().map(Scalar::Float),
            (Self::Whole(round), _) => value.whole(round),
            (Self::Maths(function), _) => maths::apply("", function, value).ok().map(Scalar::Float),
            (Self::Log, _) => maths::logarithm(value, None).ok().map(Scalar::Float),
        }
    }
}

impl Binary {
    pub fn apply(self, left: Scalar, right: Scalar) -> Option<Scalar> {
        match self {
            Self::Operator(operator) => operate(left, operator, right),
            Self::Min => Some(if left.compare(right)?.is_gt() { right } else { left }),
            Self::Max => Some(if left.compare(right)?.is_lt() { right } else { left }),
            Self::Pow => maths::power(left, right).ok().map(Scalar::Float),
            Self::Log => maths::logarithm(left, Some(right)).ok().map(Scalar::Float),
            Self::Round => maths::to_digits(left, right.as_small_int()?).ok().map(Scalar::Float),
        }
    }
}

/// Of two numbers, by one of the six operators that compare.
#[inline(always)]
pub fn compared(left: &Scalar, operator: BinOp, right: &Scalar) -> Option<bool> {
    let order = || left.compare(*right);
    Some(match operator {
        BinOp::Equal => order()?.is_eq(),
        BinOp::NotEqual => order()?.is_ne(),
        BinOp::Less => order()?.is_lt(),
        BinOp::Greater => order()?.is_gt(),
        BinOp::LessOrEqual => order()?.is_le(),
        BinOp::GreaterOrEqual => order()?.is_ge(),
        _ => return None,
    })
}

/// Of two numbers, unless both are integers.
#[inline(always)]
pub fn calculated(left: &Scalar, operator: BinOp, right: &Scalar) -> Option<f64> {
    match (left, right) {
        (Scalar::Int(_), Scalar::Int(_)) => None,
        _ => of_floats(left.as_float()?, operator, right.as_float()?),
    }
}

fn operate(left: Scalar, operator: BinOp, right: Scalar) -> Option<Scalar> {
    let are_numbers = left.as_float().and(right.as_float()).is_some();
    match (left, operator, right) {
        _ if let Some(holds) = compared(&left, operator, &right) => Some(Scalar::Bool(holds)),
        (_, BinOp::Equal | BinOp::NotEqual, _) if !are_numbers => {
            Some(Scalar::Bool((left == right) == (operator == BinOp::Equal)))
        }
        (Scalar::Int(left), _, Scalar::Int(right)) => of_ints(left, operator, right),
        _ => calculated(&left, operator, &right).map(Scalar::Float),
    }
}

#[inline]
fn of_ints(left: i64, operator: BinOp, right: i64) -> Option<Scalar> {
    // Both round down, so a remainder has the sign of the divisor.
    let quotient = || Some(left.checked_div(right)? - i64::from(left % right != 0 && (left < 0) != (right < 0)));
    Scalar::int(match operator {
        BinOp::Add => left + right,
        BinOp::Subtract => left - right,
        BinOp::Multiply => left.checked_mul(right)?,
        BinOp::FloorDivide => quotient()?,
        BinOp::Percent => left - quotient()? * right,
        _ => return of_floats(left as f64, operator, right as f64).map(Scalar::Float),
    })
}

#[inline(always)]
fn of_floats(left: f64, operator: BinOp, right: f64) -> Option<f64> {
    Some(match operator {
        BinOp::Add => left + right,
        BinOp::Subtract => left - right,
        BinOp::Multiply => left * right,
        _ if right == 0.0 => return None,
        BinOp::Divide => left / right,
        BinOp::FloorDivide => (left / right).floor(),
        BinOp::Percent => match left % right {
            0.0 => 0.0,
            rest if (rest < 0.0) == (right < 0.0) => rest,
            rest => rest + right,
        },
        _ => return None,
    })
}

impl Given for Scalar {
    #[inline]
    fn as_float(self) -> Option<f64> {
        match self {
            Self::Float(number) => Some(number),
            Self::Int(number) => Some(number as f64),
            _ => None,
        }
    }

    #[inline]
    fn as_small_int(self) -> Option<i32> {
        if let Self::Int(number) = self { number.try_into().ok() } else { None }
    }

    #[inline]
    fn is_none(self) -> bool {
        matches!(self, Self::None)
    }

    fn type_name(self) -> &'static str {
        match self {
            Self::None => "NoneType",
            Self::Bool(_) => "bool",
            Self::Int(_) => "int",
            Self::Float(_) => "float",
            Self::Text(_) => "string",
        }
    }
}

impl fmt::Display for Scalar {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::None => f.write_str("None"),
            Self::Bool(flag) => f.write_str(if *flag { "True" } else { "False" }),
            Self::Int(number) => write!(f, "{number}"),
            Self::Float(number) => write!(f, "{number:?}"),
            Self::Text(_) => f.write_str("a string"),
        }
    }
}
