//! `ctx` and what hangs from it. Nothing is converted until the script asks for it.
#![allow(unsafe_code, reason = "the interpreter's derives implement its unsafe traits")]

use std::cell::Cell;
use std::fmt;
use std::sync::Arc;

use allocative::Allocative;
use jiff::tz::{Offset, TimeZone};
use picket_trading::{Bar, BarNumber, Fill, Order, Param, Price, Side, SymbolId, Time, Trail};
use starlark::any::ProvidesStaticType;
use starlark::eval::Evaluator;
use starlark::values::list::AllocList;
use starlark::values::none::NoneOr;
use starlark::values::structs::AllocStruct;
use starlark::values::{Heap, NoSerialize, StarlarkValue, Trace, Value, ValueLike, starlark_value};

use super::{Call, memory};
use crate::chunk::{Program, RefusedOrder, Strategy};
use crate::indicators::Field;

/// Shows the account as it was when the call began.
#[derive(Debug, Trace, ProvidesStaticType, NoSerialize, Allocative)]
#[allocative(skip)]
pub struct Context<'v> {
    #[trace(static)]
    strategy: Arc<Strategy>,
    #[trace(static)]
    program: Arc<Program>,
    #[trace(static)]
    symbol: SymbolId,
    #[trace(static)]
    close: Price,
    /// An earlier one, while a side of a crossing is worked out again.
    #[trace(static)]
    bar: Cell<BarView>,
    state: Cell<Option<Value<'v>>>,
    /// This value itself, for `ctx.params` to point back to.
    this: Cell<Option<Value<'v>>>,
}

impl<'v> Context<'v> {
    pub fn alloc(call: &Call<'_>, heap: Heap<'v>) -> Value<'v> {
        let value = heap.alloc_complex_no_freeze(Self {
            strategy: call.strategy.clone(),
            program: call.program.clone(),
            symbol: call.now.symbol,
            close: call.now.bar.close,
            bar: Cell::new(BarView::new(&call.now.bar, call.now.number, call.zone.as_ref())),
            state: Cell::new(None),
            this: Cell::new(None),
        });
        Self::of(value).this.set(Some(value));
        value
    }

    fn of(value: Value<'v>) -> &'v Self {
        value.downcast_ref().expect("it was allocated as a context")
    }

    /// That of the call that is running.
    pub fn of_call(eval: &Evaluator<'v, '_, '_>) -> Option<&'v Self> {
        eval.module().extra_value().map(Self::of)
    }

    /// Makes it `ctx.bar`, and returns the bar that was.
    pub fn show(&self, bar: BarView) -> BarView {
        self.bar.replace(bar)
    }

    fn state(&self, heap: Heap<'v>) -> Value<'v> {
        let state = self.state.get().unwrap_or_else(|| memory::decode(&self.strategy.memory, heap));
        self.state.set(Some(state));
        state
    }

    pub fn state_text(&self, heap: Heap<'v>) -> String {
        self.state(heap).to_repr()
    }

    /// `ctx.state`, if the script has looked at it.
    pub fn opened_state(context: Value<'v>) -> Option<Value<'v>> {
        Self::of(context).state.get()
    }
}

#[starlark_value(type = "ctx")]
impl<'v> StarlarkValue<'v> for Context<'v> {
    fn get_attr(&self, name: &str, heap: Heap<'v>) -> Option<Value<'v>> {
        let Strategy { account, fills, refusals, .. } = &*self.strategy;
        Some(match name {
            "params" => heap.alloc_complex_no_freeze(ParamsView { context: self.this.get()? }),
            "state" => self.state(heap),
            "bar" => self.bar.get().alloc(heap),
            "position" => heap.alloc(account.position(self.symbol).quantity.to_f64()),
            "cash" => heap.alloc(account.cash().to_f64()),
            "equity" => heap.alloc(account.equity(&|_| self.close).to_f64()),
            "entry_price" => price_or_none(account.position(self.symbol).average_price(), heap),
            "orders" => heap.alloc(AllocList(account.open_orders().iter().map(|order| order_view(order, heap)))),
            "fills" => heap.alloc(AllocList(fills.iter().map(|fill| fill_view(fill, heap)))),
            "rejections" => heap.alloc(AllocList(refusals.iter().map(|refusal| refusal_view(refusal, heap)))),
            _ => return None,
        })
    }

    fn dir_attr(&self) -> Vec<String> {
        words("params state bar position cash equity entry_price orders fills rejections")
    }
}

impl fmt::Display for Context<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("ctx")
    }
}

fn words(names: &str) -> Vec<String> {
    names.split(' ').map(str::to_owned).collect()
}

fn seconds(time: Time) -> i64 {
    time.micros().div_euclid(1_000_000)
}

fn price_or_none(price: Option<Price>, heap: Heap<'_>) -> Value<'_> {
    price.map_or(Value::new_none(), |price| heap.alloc(price.to_f64()))
}

fn order_view<'v>(order: &Order, heap: Heap<'v>) -> Value<'v> {
    let request = order.request;
    heap.alloc(AllocStruct([
        ("id", heap.alloc(order.number.0)),
        ("side", heap.alloc(request.side().name())),
        ("type", heap.alloc(request.order_type().name())),
        ("quantity", heap.alloc(request.quantity.to_f64())),
        ("limit", price_or_none(request.limit, heap)),
        ("stop", price_or_none(order.stop(), heap)),
        ("trail", heap.alloc(NoneOr::from_option(request.trail.or(request.bracket.trail).map(Trail::to_f64)))),
        ("stop_loss", price_or_none(request.bracket.stop_loss, heap)),
        ("take_profit", price_or_none(request.bracket.take_profit, heap)),
        ("reduce_only", Value::new_bool(request.is_exit())),
        ("parent", heap.alloc(NoneOr::from_option(order.parent.map(|parent| parent.0)))),
        ("time", heap.alloc(seconds(order.placed))),
    ]))
}

fn fill_view<'v>(fill: &Fill, heap: Heap<'v>) -> Value<'v> {
    heap.alloc(AllocStruct([
        ("order", heap.alloc(fill.order.0)),
        ("side", heap.alloc(Side::of(fill.quantity).name())),
        ("quantity", heap.alloc(fill.quantity.to_f64())),
        ("price", heap.alloc(fill.price.to_f64())),
        ("charges", heap.alloc(fill.charges.to_f64())),
        ("time", heap.alloc(seconds(fill.time))),
    ]))
}

fn refusal_view<'v>(refusal: &RefusedOrder, heap: Heap<'v>) -> Value<'v> {
    heap.alloc(AllocStruct([
        ("order", heap.alloc(refusal.order.0)),
        ("quantity", heap.alloc(refusal.quantity.to_f64())),
        ("code", heap.alloc(refusal.reason.code())),
        ("reason", heap.alloc(refusal.reason.sentence())),
    ]))
}

#[derive(Debug, Trace, ProvidesStaticType, NoSerialize, Allocative)]
#[allocative(skip)]
struct ParamsView<'v> {
    context: Value<'v>,
}

impl<'v> ParamsView<'v> {
    fn entries(&self) -> impl Iterator<Item = (&'v String, &'v Param)> {
        let context = Context::of(self.context);
        context.program.param_names.iter().zip(&context.strategy.params)
    }
}

#[starlark_value(type = "params")]
impl<'v> StarlarkValue<'v> for ParamsView<'v> {
    fn get_attr(&self, name: &str, heap: Heap<'v>) -> Option<Value<'v>> {
        Some(match self.entries().find(|(known, _)| *known == name)?.1 {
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
        self.entries().map(|(name, _)| name.clone()).collect()
    }
}

impl fmt::Display for ParamsView<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let entries: Vec<_> = self.entries().map(|(name, value)| format!("{name}={value}")).collect();
        write!(f, "params({})", entries.join(", "))
    }
}

/// Holds no 128-bit number, since the interpreter's heap cannot align one.
#[derive(Debug, Clone, Copy, Trace, ProvidesStaticType, NoSerialize, Allocative)]
#[allocative(skip)]
pub struct BarView {
    #[trace(static)]
    time: Time,
    /// Open, high, low and close.
    #[trace(static)]
    prices: [Price; 4],
    volume: [u8; 16],
    #[trace(static)]
    number: BarNumber,
    /// That of its calendar fields.
    #[trace(static)]
    offset: Offset,
}

impl BarView {
    pub fn new(bar: &Bar, number: BarNumber, zone: Option<&TimeZone>) -> Self {
        let offset = zone.map_or(Offset::UTC, |zone| zone.to_offset(bar.time.timestamp()));
        let prices = [bar.open, bar.high, bar.low, bar.close];
        Self { time: bar.time, prices, volume: bar.volume.units().to_le_bytes(), number, offset }
    }

    pub fn alloc(self, heap: Heap<'_>) -> Value<'_> {
        heap.alloc_complex_no_freeze(self)
    }

    fn get(&self, field: Field) -> f64 {
        let [open, high, low, close] = self.prices;
        let volume = picket_trading::Quantity::from_units(i128::from_le_bytes(self.volume));
        field.of(&Bar::new(self.time, [open, high, low, close], volume))
    }
}

#[starlark_value(type = "bar")]
impl<'v> StarlarkValue<'v> for BarView {
    fn get_attr(&self, name: &str, heap: Heap<'v>) -> Option<Value<'v>> {
        if let Some(field) = Field::named(name) {
            return Some(heap.alloc(self.get(field)));
        }
        let civil = || self.offset.to_datetime(self.time.timestamp());
        let number: i64 = match name {
            "time" => seconds(self.time),
            "number" => self.number.0 as i64,
            "date" => return Some(heap.alloc(civil().date().to_string())),
            "year" => civil().year().into(),
            "month" => civil().month().into(),
            "day" => civil().day().into(),
            "weekday" => civil().weekday().to_monday_zero_offset().into(),
            "day_of_year" => civil().day_of_year().into(),
            "hour" => civil().hour().into(),
            "minute" => civil().minute().into(),
            "second" => civil().second().into(),
            _ => return None,
        };
        Some(heap.alloc(number))
    }

    fn dir_attr(&self) -> Vec<String> {
        let mut names = words("time number date year month day weekday day_of_year hour minute second");
        names.extend(Field::NAMES.map(|(name, _)| name.to_owned()));
        names
    }
}

impl fmt::Display for BarView {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let ([open, high, low, close], volume) = (self.prices, self.get(Field::Volume));
        write!(f, "bar({}, open={open}, high={high}, low={low}, close={close}, volume={volume})", self.time)
    }
}
