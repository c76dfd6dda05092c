//! `ctx` and what hangs from it. Nothing is converted until the script asks for it.
#![allow(unsafe_code, reason = "the interpreter's derives implement its unsafe traits")]

use std::cell::{Cell, Ref, RefCell};
use std::fmt;
use std::sync::Arc;

use allocative::Allocative;
use picket_trading::{Account, Param, Position, Price, Scene};
use starlark::any::ProvidesStaticType;
use starlark::environment::Module;
use starlark::eval::Evaluator;
use starlark::values::dict::AllocDict;
use starlark::values::list::AllocList;
use starlark::values::none::NoneOr;
use starlark::values::{Heap, NoSerialize, StarlarkValue, Trace, Value, ValueLike, starlark_value};
use strum::{Display, EnumString};

use super::bar_view::{BarView, Calendar};
use super::records::{self, words};
use super::{Call, memory};
use crate::chunk::{Program, Strategy};

const NO_SOLE_BAR: &str = "the strategy has several symbols, so it has no `ctx.bar`; use `ctx.now` or `bar(symbol=s)`";
const NO_SOLE_POSITION: &str =
    "the strategy has several symbols, so it has no `ctx.position`; use `ctx.positions.get(s, 0)`";
const NO_SOLE_ENTRY: &str =
    "the strategy has several symbols, so it has no `ctx.entry_price`; use `ctx.entry_prices.get(s)`";

/// `ctx.now`, and `ctx.bar` if the strategy has one symbol.
#[derive(Debug)]
pub struct Shown {
    pub now: Calendar,
    pub bar: Option<BarView>,
}

/// A field of `ctx` that is one number.
#[derive(Debug, Clone, Copy, EnumString)]
#[strum(serialize_all = "snake_case")]
pub enum Figure {
    Position,
    EntryPrice,
    Cash,
    Equity,
}

impl Figure {
    pub fn follows_price(self) -> bool {
        matches!(self, Self::Equity)
    }

    /// The first two are for a strategy on one symbol.
    #[inline(always)]
    pub fn of(self, account: &Account, scene: &Scene) -> Option<f64> {
        let sole = account.positions().first().map(|(_, position)| position);
        match self {
            Self::Position => Some(sole.map_or(0.0, |position| position.quantity.to_f64())),
            Self::EntryPrice => sole?.average_price().map(Price::to_f64),
            Self::Cash => Some(account.cash().to_f64()),
            Self::Equity => Some(account.equity(&|symbol| scene.price(symbol)).to_f64()),
        }
    }
}

/// A field of `ctx` that is a list of records.
#[derive(Debug, Clone, Copy, PartialEq, Display, EnumString)]
#[strum(serialize_all = "snake_case")]
pub enum Records {
    Orders,
    Fills,
    Rejections,
}

impl Records {
    #[inline]
    pub fn count(self, strategy: &Strategy) -> usize {
        match self {
            Self::Orders => strategy.account.open_orders().len(),
            Self::Fills => strategy.fills.len(),
            Self::Rejections => strategy.refusals.len(),
        }
    }
}

/// Which of the trading symbols are warm.
#[derive(Debug, Clone)]
pub enum Warm {
    WithBars(u32),
    /// It takes their longer bars or their columns to tell, which `ctx` cannot reach.
    Unknown,
    /// And the script has asked, so its call is to be made again with the list.
    Wanted,
    Listed(Arc<[usize]>),
}

impl Warm {
    pub fn by_bars(strategy: &Strategy) -> Self {
        let needs = strategy.warm_up.as_ref().filter(|needs| needs.others.is_empty());
        needs.map_or(Self::Unknown, |needs| Self::WithBars(needs.bars))
    }
}

/// The call that `ctx` is of. The account is as it was when the call began.
#[derive(Debug)]
struct Subject {
    strategy: &'static Strategy,
    program: &'static Program,
    scene: Arc<Scene>,
}

/// One serves the calls of an evaluator in turn.
#[derive(Debug, Trace, ProvidesStaticType, NoSerialize, Allocative)]
#[allocative(skip)]
pub struct Context<'v> {
    #[trace(static)]
    subject: RefCell<Option<Subject>>,
    /// Earlier ones, while a side of a crossing is worked out again.
    #[trace(static)]
    shown: RefCell<Option<Shown>>,
    #[trace(static)]
    warm: RefCell<Warm>,
    #[trace(static)]
    refusal: Cell<Option<&'static str>>,
    state: Cell<Option<Value<'v>>>,
    params: Cell<Option<Value<'v>>>,
}

/// What a call has left in `ctx`.
pub struct Left<'v> {
    /// `ctx.state`, if the script has looked at it.
    pub state: Option<Value<'v>>,
    /// Why the last field that was asked for is missing.
    pub refusal: Option<&'static str>,
    pub wants_symbols: bool,
}

impl<'v> Context<'v> {
    pub fn alloc(module: &Module<'v>) -> Value<'v> {
        let (subject, shown, refusal, state, params) = Default::default();
        let (heap, warm) = (module.heap(), RefCell::new(Warm::Unknown));
        let context = heap.alloc_complex_no_freeze(Self { subject, shown, warm, refusal, state, params });
        Self::of(context).params.set(Some(heap.alloc_complex_no_freeze(ParamsView { context })));
        module.set_extra_value(context);
        context
    }

    #[inline]
    pub fn of(value: Value<'v>) -> &'v Self {
        value.downcast_ref().expect("it was allocated as a context")
    }

    /// It holds what the call borrows until `end`, and lends it to nothing.
    #[inline]
    pub fn begin(&self, call: &Call<'static>, warm: Warm) {
        let (strategy, program, scene) = (call.strategy, call.program, call.now.scene.clone());
        *self.subject.borrow_mut() = Some(Subject { strategy, program, scene });
        *self.shown.borrow_mut() = call.looks_at_now.then(|| call.shown_now());
        *self.warm.borrow_mut() = warm;
    }

    #[inline]
    pub fn end(&self) -> Left<'v> {
        *self.subject.borrow_mut() = None;
        let wants_symbols = matches!(*self.warm.borrow(), Warm::Wanted);
        Left { state: self.state.take(), refusal: self.refusal.take(), wants_symbols }
    }

    #[inline]
    fn subject(&self) -> Ref<'_, Subject> {
        Ref::map(self.subject.borrow(), |subject| subject.as_ref().expect("no value outlasts its call"))
    }

    /// That of the call that is running.
    pub fn of_call(eval: &Evaluator<'v, '_, '_>) -> Option<&'v Self> {
        eval.module().extra_value().map(Self::of)
    }

    /// Returns what was shown.
    pub fn show(&self, shown: Option<Shown>) -> Option<Shown> {
        self.shown.replace(shown)
    }

    fn symbols(&self, heap: Heap<'v>) -> Option<Value<'v>> {
        let scene = &self.subject().scene;
        let (listings, mut warm) = (scene.universe.listings(), self.warm.borrow_mut());
        let name = |place: usize| listings[place].name.as_str();
        match &*warm {
            Warm::WithBars(bars) => {
                let seats = scene.moment.seats.iter().enumerate();
                let places = seats.filter(|(_, seat)| seat.is_trading() && seat.bars >= *bars).map(|(place, _)| place);
                Some(heap.alloc(AllocList(places.map(name))))
            }
            Warm::Listed(places) => Some(heap.alloc(AllocList(places.iter().copied().map(name)))),
            Warm::Unknown | Warm::Wanted => {
                *warm = Warm::Wanted;
                None
            }
        }
    }

    /// In the universe's order.
    fn by_symbol(&self, figure: impl Fn(&Position) -> f64, heap: Heap<'v>) -> Value<'v> {
        let Subject { strategy, scene, .. } = &*self.subject();
        let (universe, mut held) = (&scene.universe, Vec::from_iter(strategy.account.positions()));
        held.sort_by_cached_key(|(symbol, _)| universe.place_of(*symbol));
        heap.alloc(AllocDict(held.into_iter().map(|(symbol, position)| (universe.name(*symbol), figure(position)))))
    }

    /// For a field that only a strategy on one symbol has.
    fn of_sole<T>(&self, value: Option<T>, otherwise: &'static str) -> Option<T> {
        let value = value.filter(|_| self.subject().scene.moment.seats.len() == 1);
        self.refusal.set(value.is_none().then_some(otherwise));
        value
    }

    fn state(&self, heap: Heap<'v>) -> Value<'v> {
        let state = self.state.get().unwrap_or_else(|| memory::decode(&self.subject().strategy.memory, heap));
        self.state.set(Some(state));
        state
    }

    pub fn state_text(&self, heap: Heap<'v>) -> String {
        self.state(heap).to_repr()
    }
}

#[starlark_value(type = "ctx")]
impl<'v> StarlarkValue<'v> for Context<'v> {
    fn get_attr(&self, name: &str, heap: Heap<'v>) -> Option<Value<'v>> {
        let Subject { strategy, scene, .. } = &*self.subject();
        let (Strategy { account, fills, refusals, .. }, universe) = (&**strategy, &scene.universe);
        let figure = |figure: Figure| heap.alloc(NoneOr::from_option(figure.of(account, scene)));
        let entry_price = |position: &Position| position.average_price().map_or(0.0, Price::to_f64);
        self.refusal.set(None);
        Some(match name {
            "params" => self.params.get()?,
            "state" => self.state(heap),
            "bar" => self.of_sole(self.shown.borrow().as_ref()?.bar.clone(), NO_SOLE_BAR)?.alloc(heap),
            "position" => figure(self.of_sole(Some(Figure::Position), NO_SOLE_POSITION)?),
            "entry_price" => figure(self.of_sole(Some(Figure::EntryPrice), NO_SOLE_ENTRY)?),
            "now" => heap.alloc_complex_no_freeze(self.shown.borrow().as_ref()?.now),
            "symbols" => self.symbols(heap)?,
            "positions" => self.by_symbol(|position| position.quantity.to_f64(), heap),
            "entry_prices" => self.by_symbol(entry_price, heap),
            "cash" => figure(Figure::Cash),
            "equity" => figure(Figure::Equity),
            "orders" => {
                heap.alloc(AllocList(account.open_orders().iter().map(|it| records::order(it, universe, heap))))
            }
            "fills" => heap.alloc(AllocList(fills.iter().map(|it| records::fill(it, universe, heap)))),
            "rejections" => {
                heap.alloc(AllocList(refusals.iter().map(|it| records::refusal(it, account.terms(), universe, heap))))
            }
            _ => return None,
        })
    }

    fn dir_attr(&self) -> Vec<String> {
        words(
            "params state now symbols bar position positions entry_price entry_prices cash equity orders fills rejections",
        )
    }
}

impl fmt::Display for Context<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("ctx")
    }
}

#[derive(Debug, Trace, ProvidesStaticType, NoSerialize, Allocative)]
#[allocative(skip)]
struct ParamsView<'v> {
    context: Value<'v>,
}

/// Names are too short for a call of `memcmp` to pay.
fn is_same(one: &str, other: &str) -> bool {
    one.len() == other.len() && one.bytes().zip(other.bytes()).all(|(one, other)| one == other)
}

impl Subject {
    fn params(&self) -> impl Iterator<Item = (&String, &Param)> {
        self.program.param_names.iter().zip(&self.strategy.params)
    }
}

impl<'v> ParamsView<'v> {
    fn subject(&self) -> Ref<'v, Subject> {
        Context::of(self.context).subject()
    }
}

#[starlark_value(type = "params")]
impl<'v> StarlarkValue<'v> for ParamsView<'v> {
    fn get_attr(&self, name: &str, heap: Heap<'v>) -> Option<Value<'v>> {
        Some(match self.subject().params().find(|(known, _)| is_same(known, name))?.1 {
            Param::Bool(flag) => Value::new_bool(*flag),
            Param::Int(number) => heap.alloc(*number),
            Param::Float(number) => heap.alloc(*number),
            Param::Text(text) => heap.alloc(text.as_str()),
        })
    }

    fn at(&self, key: Value<'v>, heap: Heap<'v>) -> starlark::Result<Value<'v>> {
        let param = key.unpack_str().and_then(|name| self.get_attr(name, heap));
        param.ok_or_else(|| starlark::Error::new_value(anyhow::anyhow!("PARAMS has no {key}")))
    }

    fn dir_attr(&self) -> Vec<String> {
        self.subject().params().map(|(name, _)| name.clone()).collect()
    }
}

impl fmt::Display for ParamsView<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let entries: Vec<_> = self.subject().params().map(|(name, value)| format!("{name}={value}")).collect();
        write!(f, "params({})", entries.join(", "))
    }
}
