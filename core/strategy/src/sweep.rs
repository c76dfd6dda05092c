//! A sweep: every combination of some parameters' values. The backtest and the API expand it alike.

use std::collections::BTreeSet;
use std::str::FromStr;

use picket_trading::Quantity;

pub const MAX_COMBINATIONS: usize = 1_000_000;

/// One parameter and the values that it takes.
#[derive(Debug, Clone)]
pub struct Axis {
    pub name: String,
    pub values: Vec<String>,
    /// Written as a list or a range, even if that holds one value.
    pub swept: bool,
}

/// Every combination of its axes, with the last one changing fastest.
#[derive(Debug, Clone)]
pub struct Sweep {
    axes: Vec<Axis>,
    size: usize,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Combination {
    /// Each `--param`'s name and value, in the order given.
    pub overrides: Vec<(String, String)>,
    /// What follows the sweep's name in this strategy's name, such as `-5-30`.
    pub suffix: String,
}

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum SweepError {
    #[error("parameter {0} is given twice; list its values once, as in {0}=5,10")]
    Repeated(String),
    #[error("parameter {0} has no values")]
    Empty(String),
    #[error("the sweep has {0} combinations; the limit is {MAX_COMBINATIONS}")]
    TooLarge(usize),
}

impl Sweep {
    pub fn new(axes: Vec<Axis>) -> Result<Self, SweepError> {
        let mut names = BTreeSet::new();
        for Axis { name, values, .. } in &axes {
            if !names.insert(name) {
                return Err(SweepError::Repeated(name.clone()));
            } else if values.is_empty() {
                return Err(SweepError::Empty(name.clone()));
            }
        }
        match axes.iter().fold(1usize, |size, axis| size.saturating_mul(axis.values.len())) {
            size @ ..=MAX_COMBINATIONS => Ok(Self { axes, size }),
            size => Err(SweepError::TooLarge(size)),
        }
    }

    pub fn axes(&self) -> &[Axis] {
        &self.axes
    }

    /// The number of combinations: one if nothing is swept.
    pub fn size(&self) -> usize {
        self.size
    }

    /// Which value of each axis the combination at `index` takes.
    pub fn coordinates(&self, index: usize) -> impl Iterator<Item = usize> + '_ {
        self.axes.iter().scan(self.size, move |stride, axis| {
            *stride /= axis.values.len();
            Some(index / *stride % axis.values.len())
        })
    }

    pub fn combination(&self, index: usize) -> Combination {
        let mut combination = Combination { overrides: Vec::with_capacity(self.axes.len()), suffix: String::new() };
        for (axis, at) in self.axes.iter().zip(self.coordinates(index)) {
            let value = &axis.values[at];
            combination.overrides.push((axis.name.clone(), value.clone()));
            if axis.swept {
                combination.suffix.extend(["-", value]);
            }
        }
        combination
    }

    pub fn combinations(&self) -> impl ExactSizeIterator<Item = Combination> + '_ {
        (0..self.size).map(|index| self.combination(index))
    }
}

impl FromStr for Axis {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (name, list) = text
            .split_once('=')
            .filter(|(name, _)| !name.trim().is_empty())
            .ok_or("write NAME=VALUE, as in fast=10, fast=5,10,20 or fast=5..14")?;
        let (mut values, mut swept) = (Vec::new(), list.contains(','));
        for item in list.split(',').map(str::trim) {
            if item.is_empty() {
                return Err("a value is missing".into());
            }
            swept |= expand(item, &mut values)?;
        }
        let mut seen = BTreeSet::new();
        if let Some(repeat) = values.iter().find(|value| !seen.insert(value.as_str())) {
            return Err(format!("{repeat} occurs twice"));
        }
        Ok(Self { name: name.trim().into(), values, swept })
    }
}

/// Appends the item's values, and says whether it was a range. Exact decimals keep `0.1..0.3:0.1` from drifting.
fn expand(item: &str, values: &mut Vec<String>) -> Result<bool, String> {
    let number = |text: &str| text.trim().parse::<Quantity>().ok();
    let Some((first, rest)) = item.split_once("..").and_then(|(first, rest)| Some((number(first)?, rest))) else {
        values.push(item.into());
        return Ok(false);
    };
    let (last, step) = rest.split_once(':').unwrap_or((rest, "1"));
    let (Some(last), Some(step)) = (number(last).filter(|_| !last.starts_with('.')), number(step)) else {
        return Err(format!("{item} is not a range; write one like 5..14 or, with a step, 10..50:5"));
    };
    if last < first || step <= Quantity::ZERO {
        return Err(format!("{item} must run upwards, in steps above zero"));
    }
    if !rest.contains(':') && (last - first).units() % step.units() != 0 {
        return Err(format!("{item} needs a step, as in {item}:0.1"));
    }
    let count = (last - first).units() / step.units() + 1;
    if count + values.len() as i128 > MAX_COMBINATIONS as i128 {
        return Err(format!("{item} has {count} values; the limit of a sweep is {MAX_COMBINATIONS}"));
    }
    values.extend((0..count).map(|index| (first + Quantity::from_units(index * step.units())).to_string()));
    Ok(true)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn sweep(params: &[&str]) -> Result<Sweep, String> {
        let axes = params.iter().map(|text| text.parse()).collect::<Result<_, _>>()?;
        Sweep::new(axes).map_err(|error| error.to_string())
    }

    fn suffixes(params: &[&str]) -> Vec<String> {
        sweep(params).unwrap().combinations().map(|combination| combination.suffix).collect()
    }

    #[test]
    fn names_hold_the_swept_values_in_the_order_given() {
        assert_eq!(suffixes(&["slow=30,40", "size=7", "fast=5..6"]), ["-30-5", "-30-6", "-40-5", "-40-6"]);
        assert_eq!(suffixes(&["width=0.1..0.3:0.1, 7"]), ["-0.1", "-0.2", "-0.3", "-7"]);
        assert_eq!(suffixes(&["field=high..low"]), [""]);
        assert_eq!(suffixes(&[]), [""]);
        let overrides = sweep(&["a=-1..0", "b=x"]).unwrap().combination(0).overrides;
        assert_eq!(overrides, [("a".into(), "-1".into()), ("b".into(), "x".into())]);
    }

    #[test]
    fn a_bad_sweep_is_refused_with_its_cause() {
        for (params, cause) in [
            (&["fast"][..], "NAME=VALUE"),
            (&["fast=5,"], "missing"),
            (&["fast=9..5"], "upwards"),
            (&["fast=5...9"], "not a range"),
            (&["fast=0.1..0.5"], "needs a step"),
            (&["fast=5..7,6"], "6 occurs twice"),
            (&["fast=5", "fast=6"], "given twice"),
            (&["fast=1..99999999999999"], "limit"),
            (&["a=1..1001", "b=1..1000"], "1001000 combinations"),
        ] {
            let message = sweep(params).unwrap_err();
            assert!(message.contains(cause), "{params:?}: {message}");
        }
    }
}
