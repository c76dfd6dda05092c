//! Numbers. The functions come from `libm`, so they give the same bits on every machine, and
//! none of them takes or returns NaN.

use std::num::NonZeroI32;

use anyhow::{Context, ensure};
use starlark::environment::GlobalsBuilder;
use starlark::starlark_module;
use starlark::values::range::Range;
use starlark::values::{Heap, Value};

use super::given::{Given, number};

pub fn apply(name: &str, function: impl Fn(f64) -> f64, x: impl Given) -> anyhow::Result<f64> {
    let result = function(number(x, "the argument")?);
    ensure!(result.is_finite(), "{name}({x}) is not a finite number");
    Ok(result)
}

fn whole<'v>(round: fn(f64) -> f64, x: Value<'v>, heap: Heap<'v>) -> anyhow::Result<Value<'v>> {
    if x.get_type() == "int" {
        return Ok(x);
    }
    let rounded = round(number(x, "the argument")?);
    ensure!(rounded.abs() < i64::MAX as f64, "{x} is too large to become an integer");
    Ok(heap.alloc(rounded as i64))
}

pub fn logarithm<G: Given>(x: G, base: Option<G>) -> anyhow::Result<f64> {
    let divisor = base.map_or(Ok(1.0), |base| apply("log", libm::log, base))?;
    apply("log", |x| libm::log(x) / divisor, x)
}

pub fn power<G: Given>(x: G, y: G) -> anyhow::Result<f64> {
    let result = libm::pow(number(x, "the base")?, number(y, "the exponent")?);
    ensure!(result.is_finite(), "pow({x}, {y}) is not a finite number");
    Ok(result)
}

pub fn to_digits(x: impl Given, digits: i32) -> anyhow::Result<f64> {
    let (x, digits) = (number(x, "the argument")?, digits.clamp(-308, 340));
    Ok(match usize::try_from(digits) {
        // Printing rounds the float's exact value, which scaling it first would not.
        Ok(digits) => format!("{x:.digits$}").parse()?,
        Err(_) => libm::rint(x / libm::exp10((-digits).into())) * libm::exp10((-digits).into()),
    })
}

/// Defines functions of one number.
macro_rules! from_libm {
    ($($name:ident)*) => {
        #[starlark_module]
        fn from_libm(builder: &mut GlobalsBuilder) {$(
            fn $name<'v>(#[starlark(require = pos)] x: Value<'v>) -> anyhow::Result<f64> {
                apply(stringify!($name), libm::$name, x)
            }
        )*}

        pub fn of_one_number(name: &str) -> Option<fn(f64) -> f64> {
            match name {
                $(stringify!($name) => Some(libm::$name),)*
                _ => None,
            }
        }
    };
}

from_libm!(sqrt exp log2 log10 sin cos tan asin acos atan tanh erf);

pub fn functions(builder: &mut GlobalsBuilder) {
    builder.set("PI", std::f64::consts::PI);
    from_libm(builder);
    others(builder);
}

#[starlark_module]
fn others(builder: &mut GlobalsBuilder) {
    // The interpreter would work through its own `range` while compiling, however long it is.
    fn range(
        #[starlark(require = pos)] first: i32,
        #[starlark(require = pos)] second: Option<i32>,
        #[starlark(require = pos, default = 1)] step: i32,
    ) -> anyhow::Result<Range> {
        let (start, stop) = second.map_or((0, first), |stop| (first, stop));
        Ok(Range::new(start, stop, NonZeroI32::new(step).context("the step of a range cannot be zero")?))
    }

    fn log<'v>(#[starlark(require = pos)] x: Value<'v>, base: Option<Value<'v>>) -> anyhow::Result<f64> {
        logarithm(x, base)
    }

    fn pow<'v>(
        #[starlark(require = pos)] x: Value<'v>,
        #[starlark(require = pos)] y: Value<'v>,
    ) -> anyhow::Result<f64> {
        power(x, y)
    }

    fn floor<'v>(#[starlark(require = pos)] x: Value<'v>, heap: Heap<'v>) -> anyhow::Result<Value<'v>> {
        whole(libm::floor, x, heap)
    }

    fn ceil<'v>(#[starlark(require = pos)] x: Value<'v>, heap: Heap<'v>) -> anyhow::Result<Value<'v>> {
        whole(libm::ceil, x, heap)
    }

    fn round<'v>(
        #[starlark(require = pos)] x: Value<'v>,
        digits: Option<i32>,
        heap: Heap<'v>,
    ) -> anyhow::Result<Value<'v>> {
        digits.map_or_else(|| whole(libm::rint, x, heap), |digits| Ok(heap.alloc(to_digits(x, digits)?)))
    }

    fn sum<'v>(
        #[starlark(require = pos)] values: Value<'v>,
        start: Option<Value<'v>>,
        heap: Heap<'v>,
    ) -> starlark::Result<Value<'v>> {
        values.iterate(heap)?.try_fold(start.unwrap_or_else(|| heap.alloc(0)), |total, value| {
            // Python counts a true as one.
            total.add(value.unpack_bool().map_or(value, |flag| heap.alloc(i32::from(flag))), heap)
        })
    }

    fn mean<'v>(#[starlark(require = pos)] values: Value<'v>, heap: Heap<'v>) -> starlark::Result<f64> {
        let (mut mean, mut seen) = (0.0, 0.0);
        for value in values.iterate(heap)? {
            seen += 1.0;
            mean += number(value, "each value")? / seen - mean / seen;
        }
        if seen == 0.0 { Err(anyhow::anyhow!("there is no mean of no values").into()) } else { Ok(mean) }
    }
}
