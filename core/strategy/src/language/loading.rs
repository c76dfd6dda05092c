//! From source to a function that can be called, and to its compiled form.

use std::rc::Rc;
use std::sync::LazyLock;

use jiff::tz::TimeZone;
use picket_trading::{Param, Params, Timeframe};
use starlark::environment::{Globals, GlobalsBuilder, LibraryExtension, Module};
use starlark::eval::Evaluator;
use starlark::syntax::AstModule;
use starlark::syntax::ast::StmtP;
use starlark::values::dict::DictRef;
use starlark::values::float::StarlarkFloat;
use starlark::values::{OwnedFrozenValue, UnpackValue, Value, ValueLike};

use super::compiled::{self, Obstacle, Routine};
use super::failure::{Failure, line_of};
use super::source::parse;
use super::{crossing, given, maths, orders, print, readings, source, syntax};
use crate::budget::{self, AGO, PERIOD};
use crate::warmth::Needs;
use crate::{MAX_PARAM_BYTES, MAX_PARAMS, MAX_SOURCE_BYTES, guard};

static GLOBALS: LazyLock<Globals> = LazyLock::new(|| {
    GlobalsBuilder::extended_by(&[LibraryExtension::Map, LibraryExtension::Filter])
        .with(print::functions)
        .with(crossing::functions)
        .with(maths::functions)
        .with(orders::functions)
        .with(readings::functions)
        .build()
});

pub struct Loaded {
    pub on_bar: OwnedFrozenValue,
    /// Unless every call would be handed to the interpreter.
    pub routine: Option<Rc<Routine>>,
    /// The lines at which a call is.
    pub obstacles: Vec<Obstacle>,
    /// Where `on_bar` is defined. It stands in for a failure that has no line of its own.
    pub line: u32,
    pub defaults: Params,
    /// `TIMEZONE`.
    zone: Option<TimeZone>,
    /// Whether it has a use for `ctx.bar` or `ctx.now`, which otherwise need not be made.
    pub looks_at_now: bool,
    warm_up: WarmUpRule,
    /// The memory that it holds.
    pub bytes: usize,
}

enum WarmUpRule {
    Set(u32),
    /// It follows from the script as it was written, and from a strategy's parameters.
    Foreseen(Box<AstModule>),
}

impl Loaded {
    /// What a symbol must have before `on_bar` runs.
    pub fn needs(&self, names: &[String], params: &[Param]) -> Needs {
        match &self.warm_up {
            WarmUpRule::Set(bars) => Needs { bars: *bars, ..Needs::default() },
            WarmUpRule::Foreseen(ast) => guard::metered(|| syntax::needs(ast.statement(), names, params)).0,
        }
    }

    /// That of the calendar of a stream's bars, unless it is UTC. No zone moves a date.
    pub fn zone(&self, timeframe: Timeframe) -> Option<TimeZone> {
        self.zone.as_ref().filter(|_| !timeframe.is_dated()).cloned()
    }
}

/// Reads one of the script's settings, if it has it.
fn setting<'v, T>(
    module: &Module<'v>,
    ast: &AstModule,
    name: &str,
    read: impl FnOnce(Value<'v>) -> Result<T, String>,
) -> Result<Option<T>, Failure> {
    let line = syntax::statements(ast.statement()).into_iter().find_map(|statement| match &statement.node {
        StmtP::Assign(assign) if ast.file_span(assign.lhs.span).source_span() == name => {
            Some(line_of(&ast.file_span(statement.span)))
        }
        _ => None,
    });
    module.get(name).map(read).transpose().map_err(|reason| Failure::at(line, reason))
}

fn warm_up(bars: Value<'_>) -> Result<u32, String> {
    given::count(bars, "WARMUP", 0..=AGO + 3 * u32::from(PERIOD)).map_err(|error| error.to_string())
}

fn zone(name: Value<'_>) -> Result<TimeZone, String> {
    let zone = name.unpack_str().and_then(picket_trading::time_zone);
    zone.ok_or_else(|| format!("TIMEZONE must name a zone, such as \"America/New_York\", not {}", name.to_repr()))
}

/// Runs the script's top level, under the budgets of a call.
pub fn load(source: &str) -> Result<Loaded, Failure> {
    if source.len() > MAX_SOURCE_BYTES {
        return Err(Failure::too_long(source));
    }
    let (source, globals) = (source::tidy(source)?, &*GLOBALS);
    let (loaded, usage) = guard::metered(|| {
        let ast = parse(&source)?;
        let line = entry_line(&ast)?;
        let looks_at_now = syntax::may_take_field(ast.statement(), &["bar", "now"]);
        let runnable = syntax::with_pasts(&source, &ast)?.map_or_else(|| Ok(ast.clone()), |source| parse(&source))?;
        Module::with_temp_heap(|module| {
            let mut eval = budgeted(&module);
            eval.eval_module(runnable.clone(), globals).map_err(|error| Failure::of(&error, &eval))?;
            drop(eval);
            let defaults = setting(&module, &ast, "PARAMS", defaults)?.unwrap_or_default();
            let zone = setting(&module, &ast, "TIMEZONE", zone)?;
            let warm_up =
                setting(&module, &ast, "WARMUP", warm_up)?.map_or(WarmUpRule::Foreseen(Box::new(ast)), WarmUpRule::Set);
            let module = module.freeze().map_err(|error| Failure::at(None, error.err_msg))?;
            let on_bar = module.get("on_bar").map_err(|error| Failure::at(Some(line), error))?;
            let (routine, obstacles) = compiled::lower(&runnable, source.lines().count(), &module, &defaults);
            Ok(Loaded {
                on_bar,
                routine: routine.map(Rc::new),
                obstacles,
                line,
                defaults,
                zone,
                looks_at_now,
                warm_up,
                bytes: 0,
            })
        })
    });
    loaded.map(|loaded| Loaded { bytes: usage.bytes, ..loaded })
}

fn entry_line(ast: &AstModule) -> Result<u32, Failure> {
    let functions = syntax::statements(ast.statement()).into_iter().filter_map(|statement| match &statement.node {
        StmtP::Def(def) => Some((def.name.ident.as_str(), def.params.len(), line_of(&ast.file_span(statement.span)))),
        _ => None,
    });
    let functions: Vec<_> = functions.collect();
    let nearest = crate::script::nearest("on_bar", functions.iter().map(|(name, ..)| *name));
    match functions.iter().rfind(|(name, ..)| Some(*name) == nearest) {
        Some(&("on_bar", 1, line)) => Ok(line),
        Some(&("on_bar", _, line)) => Err(Failure::at(Some(line), "on_bar takes one argument: `def on_bar(ctx):`")),
        Some(&(name, _, line)) => {
            Err(Failure::at(Some(line), format!("the script defines `{name}`; did you mean `on_bar`?")))
        }
        None => Err(Failure::at(None, "the script has no `def on_bar(ctx):`")),
    }
}

fn defaults(params: Value<'_>) -> Result<Params, String> {
    let params = DictRef::from_value(params).ok_or("PARAMS must be a dict, such as {\"period\": 14}")?;
    if params.len() > MAX_PARAMS {
        return Err(format!("PARAMS has {} entries; the limit is {MAX_PARAMS}", params.len()));
    }
    let entry = |(key, value): (Value<'_>, Value<'_>)| {
        let name = key.unpack_str().filter(|name| is_identifier(name));
        let name = name.ok_or_else(|| format!("{key} in PARAMS must be a name of letters, digits and underscores"))?;
        let expected = format!("a finite number, a bool or a string of up to {MAX_PARAM_BYTES} bytes");
        Ok((name.to_owned(), param(value).ok_or_else(|| format!("parameter {name} must be {expected}"))?))
    };
    params.iter().map(entry).collect()
}

fn is_identifier(name: &str) -> bool {
    name.len() <= MAX_PARAM_BYTES
        && name.starts_with(|first: char| !first.is_ascii_digit())
        && name.chars().all(|letter| letter.is_ascii_alphanumeric() || letter == '_')
}

fn param(value: Value<'_>) -> Option<Param> {
    if let Some(flag) = value.unpack_bool() {
        Some(Param::Bool(flag))
    } else if let Some(text) = value.unpack_str() {
        (text.len() <= MAX_PARAM_BYTES && !text.contains('\0')).then(|| Param::Text(text.to_owned()))
    } else if let Some(&StarlarkFloat(number)) = value.downcast_ref() {
        number.is_finite().then_some(Param::Float(number))
    } else {
        i64::unpack_value(value).ok()?.map(Param::Int)
    }
}

pub(super) fn budgeted<'v, 'a, 'e>(module: &'a Module<'v>) -> Evaluator<'v, 'a, 'e> {
    let mut eval = Evaluator::new(module);
    eval.set_max_tick_count(budget::STEPS)
        .and_then(|()| eval.set_max_heap_size(budget::HEAP_BYTES))
        // The interpreter takes one frame for itself, and `Entry` another.
        .and_then(|()| eval.set_max_callstack_size(budget::CALL_DEPTH + 2))
        .expect("each limit is positive and set once");
    eval
}
