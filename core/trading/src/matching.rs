//! Where a bar fills an order.

use crate::{Bar, Order, Price, Side, Terms};

/// The part of a bar that an order may use.
#[derive(Clone, Copy)]
pub(crate) enum Reach {
    Whole,
    /// The order arrived in mid-bar: only the close is known to have come after it.
    CloseOnly,
    /// The order is an exit, and its position was opened inside the bar at this price. The extreme
    /// against the position may have come later. In its favour, only the close surely did.
    After {
        entry: Price,
        by_stop: bool,
    },
}

impl Reach {
    /// The earliest phase of a fill, and the prices that count for an order on `side`.
    fn part_of(self, bar: &Bar, side: Side) -> (Phase, Bar) {
        match (self, side) {
            (Self::Whole, _) => (Phase::Open, *bar),
            (Self::CloseOnly, _) => (Phase::Close, Bar { open: bar.close, high: bar.close, low: bar.close, ..*bar }),
            (Self::After { entry, .. }, Side::Buy) => {
                (Phase::Inside, Bar { open: entry, low: entry.min(bar.close), ..*bar })
            }
            (Self::After { entry, .. }, Side::Sell) => {
                (Phase::Inside, Bar { open: entry, high: entry.max(bar.close), ..*bar })
            }
        }
    }
}

/// In the order in which a bar's fills are applied.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Phase {
    Open,
    Inside,
    Close,
}

/// Marks the order as triggered if the bar reached its stop, and returns its fill price, if any.
/// A trailing stop that it did not reach moves up behind it.
pub(crate) fn execution(order: &mut Order, bar: &Bar, reach: Reach, terms: &Terms) -> Option<(Phase, Price)> {
    let side = order.request.side();
    let (earliest, known) = reach.part_of(bar, side);
    let Some((phase, price)) = touch(order, &known) else {
        follow(order, bar, reach);
        return None;
    };
    let limit = order.request.limit;
    let slipped = match side {
        Side::Buy => price.shifted(terms.slippage(price), price, limit.map_or(bar.high, |limit| limit.min(bar.high))),
        Side::Sell => price.shifted(-terms.slippage(price), limit.map_or(bar.low, |limit| limit.max(bar.low)), price),
    };
    Some((phase.max(earliest), slipped))
}

fn follow(order: &mut Order, bar: &Bar, reach: Reach) {
    let (Some(trail), Some(stop), side) = (order.request.trail, order.trailed, order.request.side()) else { return };
    let known = match reach {
        // A stop that opens a position is reached on the way to the extreme that favours it.
        Reach::After { by_stop: true, .. } => *bar,
        _ => reach.part_of(bar, side).1,
    };
    order.trailed = Some(match side {
        Side::Buy => stop.min(trail.behind(known.low, side)),
        Side::Sell => stop.max(trail.behind(known.high, side)),
    });
}

/// Whether the whole bar neither fills the order nor triggers it.
#[inline]
pub(crate) fn misses(order: &Order, bar: &Bar) -> bool {
    match (order.stop().filter(|_| !order.triggered), order.request.limit, order.request.side()) {
        (Some(stop), _, Side::Buy) => bar.high < stop,
        (Some(stop), _, Side::Sell) => bar.low > stop,
        (None, Some(limit), Side::Buy) => bar.low > limit,
        (None, Some(limit), Side::Sell) => bar.high < limit,
        (None, None, _) => false,
    }
}

fn touch(order: &mut Order, bar: &Bar) -> Option<(Phase, Price)> {
    if misses(order, bar) {
        return None;
    }
    let side = order.request.side();
    let as_good = |price: Price, than: Price| if side == Side::Buy { price <= than } else { price >= than };

    // Where the order starts to work, and the best price that surely came afterwards.
    let (phase, start, best) = match order.stop().filter(|_| !order.triggered) {
        Some(stop) if !as_good(stop, bar.open) => (Phase::Inside, stop, bar.close),
        _ => (Phase::Open, bar.open, if side == Side::Buy { bar.low } else { bar.high }),
    };
    order.triggered = order.stop().is_some();
    match order.request.limit {
        Some(limit) if !as_good(start, limit) => as_good(best, limit).then_some((Phase::Inside, limit)),
        _ => Some((phase, start)),
    }
}
