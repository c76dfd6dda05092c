//! Orders, fills and refusals, as scripts see them.

use picket_trading::{Fill, Order, Price, Side, Terms, Time, Trail, Universe};
use starlark::values::none::NoneOr;
use starlark::values::structs::AllocStruct;
use starlark::values::{Heap, Value};

use crate::chunk::RefusedOrder;

pub fn words(names: &str) -> Vec<String> {
    names.split(' ').map(str::to_owned).collect()
}

pub fn seconds(time: Time) -> i64 {
    time.micros().div_euclid(1_000_000)
}

fn price_or_none(price: Option<Price>, heap: Heap<'_>) -> Value<'_> {
    price.map_or(Value::new_none(), |price| heap.alloc(price.to_f64()))
}

pub fn order<'v>(order: &Order, universe: &Universe, heap: Heap<'v>) -> Value<'v> {
    let request = order.request;
    heap.alloc(AllocStruct([
        ("id", heap.alloc(order.number.0)),
        ("symbol", heap.alloc(universe.name(request.symbol))),
        ("side", heap.alloc(request.side().name())),
        ("type", heap.alloc(request.order_type().name())),
        ("quantity", heap.alloc(request.quantity.to_f64())),
        ("filled", heap.alloc(order.earlier.map_or(0.0, |earlier| earlier.quantity.to_f64()))),
        ("limit", price_or_none(request.limit, heap)),
        ("stop", price_or_none(order.stop(), heap)),
        ("trail", heap.alloc(NoneOr::from_option(request.trail.or(request.bracket.trail).map(Trail::to_f64)))),
        ("stop_loss", price_or_none(request.bracket.stop_loss, heap)),
        ("take_profit", price_or_none(request.bracket.take_profit, heap)),
        ("reduce_only", Value::new_bool(request.is_exit())),
        ("parent", heap.alloc(NoneOr::from_option(order.parent.map(|parent| parent.0)))),
        ("purpose", heap.alloc(NoneOr::from_option(order.purpose.map(<&str>::from)))),
        ("time", heap.alloc(seconds(order.placed))),
    ]))
}

pub fn fill<'v>(fill: &Fill, universe: &Universe, heap: Heap<'v>) -> Value<'v> {
    heap.alloc(AllocStruct([
        ("order", heap.alloc(fill.order.0)),
        ("symbol", heap.alloc(universe.name(fill.symbol))),
        ("side", heap.alloc(Side::of(fill.quantity).name())),
        ("quantity", heap.alloc(fill.quantity.to_f64())),
        ("price", heap.alloc(fill.price.to_f64())),
        ("charges", heap.alloc(fill.charges.to_f64())),
        ("time", heap.alloc(seconds(fill.time))),
    ]))
}

pub fn refusal<'v>(refusal: &RefusedOrder, terms: &Terms, universe: &Universe, heap: Heap<'v>) -> Value<'v> {
    heap.alloc(AllocStruct([
        ("order", heap.alloc(refusal.order.0)),
        ("symbol", heap.alloc(universe.name(refusal.symbol))),
        ("quantity", heap.alloc(refusal.quantity.to_f64())),
        ("code", heap.alloc(refusal.reason.code())),
        ("reason", heap.alloc(terms.explain(refusal.reason.sentence()))),
    ]))
}
