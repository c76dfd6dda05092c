//! A value at each of 64 bars in a row. Every operation also says on which lanes it has no answer.

use starlark::syntax::ast::BinOp;

use super::scalar::{Binary, LARGEST_INT, Scalar};
use crate::market::STRIP;

pub type Numbers = [f64; STRIP];
/// A bit for each lane.
pub type Mask = u64;

#[derive(Clone)]
#[expect(clippy::large_enum_variant, reason = "most registers hold numbers, and are filled in place")]
pub enum Lanes {
    Same(Scalar),
    Bools(Mask),
    /// Those of the mask are integers.
    Numbers(Numbers, Mask),
}

/// The lanes on which one number is below and above another, and those on which one is not finite.
pub struct Order {
    pub below: Mask,
    pub above: Mask,
    pub unusual: Mask,
}

pub fn each_lane(mut mask: Mask) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let lane = (mask != 0).then(|| mask.trailing_zeros() as usize)?;
        mask &= mask - 1;
        Some(lane)
    })
}

#[inline(always)]
fn mask_of(numbers: &Numbers, test: impl Fn(f64) -> bool) -> Mask {
    // A byte for each lane, and then a multiplication that gathers eight of them, is what compilers do best.
    let flags: [u8; STRIP] = std::array::from_fn(|lane| test(numbers[lane]).into());
    let gather = |eight: &[u8; 8]| (u64::from_le_bytes(*eight).wrapping_mul(0x0102_0408_1020_4080) >> 56) as u8;
    Mask::from_le_bytes(std::array::from_fn(|byte| gather(&flags.as_chunks().0[byte])))
}

impl Lanes {
    pub fn get(&self, lane: usize) -> Scalar {
        match self {
            Self::Same(value) => *value,
            Self::Bools(mask) => Scalar::Bool(mask >> lane & 1 == 1),
            Self::Numbers(numbers, ints) if ints >> lane & 1 == 1 => Scalar::Int(numbers[lane] as i64),
            Self::Numbers(numbers, _) => Scalar::Float(numbers[lane]),
        }
    }

    pub fn same(&self) -> Option<Scalar> {
        if let Self::Same(value) = self { Some(*value) } else { None }
    }

    /// Works lane by lane. It keeps the numbers if there are any, and else the bools.
    pub fn collect(lanes: Mask, mut value: impl FnMut(usize) -> Option<Scalar>) -> (Self, Mask) {
        let (mut numbers, [mut floats, mut ints, mut bools, mut trues]) = ([0.0; STRIP], [0; 4]);
        for lane in each_lane(lanes) {
            match value(lane) {
                Some(Scalar::Float(number)) => (numbers[lane], floats) = (number, floats | 1 << lane),
                Some(Scalar::Int(number)) => (numbers[lane], ints) = (number as f64, ints | 1 << lane),
                Some(Scalar::Bool(flag)) => (bools, trues) = (bools | 1 << lane, trues | Mask::from(flag) << lane),
                _ => {}
            }
        }
        match floats | ints {
            0 => (Self::Bools(trues), lanes & !bools),
            kept => (Self::Numbers(numbers, ints), lanes & !kept),
        }
    }

    pub fn truth(&self) -> Mask {
        match self {
            Self::Same(value) if value.is_true() => Mask::MAX,
            Self::Same(_) => 0,
            Self::Bools(mask) => *mask,
            Self::Numbers(numbers, _) => mask_of(numbers, |number| number != 0.0),
        }
    }

    /// `self` on the lanes of `own`, and `other` on those of `others`.
    pub fn blend(&self, own: Mask, other: &Self, others: Mask) -> (Self, Mask) {
        let is_flag = |lanes: &Self| matches!(lanes, Self::Bools(_) | Self::Same(Scalar::Bool(_)));
        match (self, other) {
            (Self::Same(Scalar::None), Self::Same(Scalar::None)) => (self.clone(), 0),
            _ if is_flag(self) && is_flag(other) => (Self::Bools(self.truth() & own | other.truth() & others), 0),
            _ => Self::collect(own | others, |lane| Some(if own >> lane & 1 == 1 { self } else { other }.get(lane))),
        }
    }

    /// Of two numbers. It gives the lanes on which both are integers.
    #[inline(always)]
    fn combine(&self, other: &Self, into: &mut Numbers, function: impl Fn(f64, f64) -> f64) -> Option<Mask> {
        let level = |value: &Scalar| match *value {
            Scalar::Int(number) => Some((number as f64, Mask::MAX)),
            Scalar::Float(number) => Some((number, 0)),
            _ => None,
        };
        match (self, other) {
            (Self::Numbers(left, ints), Self::Numbers(right, more)) => {
                (0..STRIP).for_each(|lane| into[lane] = function(left[lane], right[lane]));
                Some(ints & more)
            }
            (Self::Numbers(left, ints), Self::Same(right)) => {
                let (right, more) = level(right)?;
                (0..STRIP).for_each(|lane| into[lane] = function(left[lane], right));
                Some(ints & more)
            }
            (Self::Same(left), Self::Numbers(right, more)) => {
                let (left, ints) = level(left)?;
                (0..STRIP).for_each(|lane| into[lane] = function(left, right[lane]));
                Some(ints & more)
            }
            _ => None,
        }
    }

    /// Unless neither varies, or one is no number.
    pub fn order(&self, other: &Self) -> Option<Order> {
        // A difference is zero only between equal numbers, and finite only between finite ones.
        let gaps = &mut [0.0; STRIP];
        self.combine(other, gaps, |left, right| left - right)?;
        let (below, above) = (mask_of(gaps, |gap| gap < 0.0), mask_of(gaps, |gap| gap > 0.0));
        let sums =
            gaps.as_chunks::<8>().0.iter().fold([0.0; 8], |sums, gaps| std::array::from_fn(|at| sums[at] + gaps[at]));
        let unusual = if sums.iter().sum::<f64>().is_finite() { 0 } else { mask_of(gaps, |gap| !gap.is_finite()) };
        Some(Order { below, above, unusual })
    }

    pub fn apply(&self, function: Binary, other: &Self, lanes: Mask) -> (Self, Mask) {
        let at_once = match (function, self.same().zip(other.same())) {
            (_, Some((left, right))) => {
                return function.apply(left, right).map_or((Self::Bools(0), lanes), |value| (Self::Same(value), 0));
            }
            (Binary::Operator(operator), None) => self.operate(operator, other),
            _ => None,
        };
        at_once.unwrap_or_else(|| Self::collect(lanes, |lane| function.apply(self.get(lane), other.get(lane))))
    }

    fn operate(&self, operator: BinOp, other: &Self) -> Option<(Self, Mask)> {
        let compare = |pick: fn(Mask, Mask) -> Mask| {
            self.order(other).map(|Order { below, above, unusual }| (Self::Bools(pick(below, above)), unusual))
        };
        let mut numbers = [0.0; STRIP];
        let ints = match operator {
            BinOp::Less => return compare(|below, _| below),
            BinOp::Greater => return compare(|_, above| above),
            BinOp::LessOrEqual => return compare(|_, above| !above),
            BinOp::GreaterOrEqual => return compare(|below, _| !below),
            BinOp::Equal => return compare(|below, above| !(below | above)),
            BinOp::NotEqual => return compare(|below, above| below | above),
            BinOp::Add => self.combine(other, &mut numbers, |left, right| left + right)?,
            BinOp::Subtract => self.combine(other, &mut numbers, |left, right| left - right)?,
            BinOp::Multiply => self.combine(other, &mut numbers, |left, right| left * right)?,
            BinOp::Divide => {
                self.combine(other, &mut numbers, |left, right| left / right)?;
                return Some((Self::Numbers(numbers, 0), !other.truth()));
            }
            _ => return None,
        };
        let inexact = if ints == 0 { 0 } else { ints & mask_of(&numbers, |number| number.abs() >= LARGEST_INT as f64) };
        Some((Self::Numbers(numbers, ints), inexact))
    }
}
