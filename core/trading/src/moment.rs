//! Takes an account's orders through bars that closed together: which of them fill, and in what order.

use crate::account::When;
use crate::matching::{self, Phase, Reach};
use crate::{
    Account, Cancellation, ClosedBar, Order, OrderReport, OrderRequest, OrderState, Price, Quantity, Side, SymbolId,
};

/// An order that may fill on its bar.
struct Candidate<'a> {
    order: Order,
    closed: &'a ClosedBar<'a>,
    reach: Reach,
    state: State,
    /// What becomes of it if it does not fill.
    ending: Option<OrderState>,
}

#[derive(Clone, Copy)]
enum State {
    Reached(Phase, Price),
    /// A resting exit that has no position yet.
    Dormant,
    Missed,
}

/// What a fill would do to the position, in the order in which those at one price are applied.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Impact {
    Reduces,
    Reverses,
    Increases,
}

fn effect(request: &OrderRequest, held: Quantity) -> Impact {
    match request.opposes(held) {
        true if request.quantity.abs() <= held.abs() => Impact::Reduces,
        true => Impact::Reverses,
        false => Impact::Increases,
    }
}

impl Account {
    pub(crate) fn work_orders(
        &mut self,
        bars: &[ClosedBar<'_>],
        marks: &impl Fn(SymbolId) -> Price,
        reports: &mut Vec<OrderReport>,
    ) {
        let mut candidates = self.candidates(bars, reports);
        while let Some((index, phase, price)) = self.next_fill(&candidates) {
            let Candidate { order, closed, .. } = candidates.remove(index);
            let marks = |symbol| match bars.iter().find(|other| other.symbol == symbol) {
                Some(other) if phase == Phase::Close => other.bar.close,
                Some(other) if !other.clipped => other.bar.open,
                _ => marks(symbol),
            };
            let known = self.last_order();
            self.execute(&order, closed, price, &marks, reports);

            candidates.retain(|candidate| self.index_of(candidate.order.number).is_some());
            candidates.extend(self.orders.iter().filter(|new| new.number > known).map(|&order| Candidate {
                order,
                closed,
                reach: Reach::Whole,
                state: State::Dormant,
                ending: None,
            }));
            let rest = match phase {
                Phase::Open => Reach::Whole,
                Phase::Inside => Reach::After { entry: price, by_stop: order.request.limit.is_none() },
                Phase::Close => Reach::CloseOnly,
            };
            for candidate in candidates.iter_mut().filter(|candidate| candidate.closed.symbol == closed.symbol) {
                self.reconsider(candidate, rest);
            }
        }
        for Candidate { order, state, ending, .. } in candidates {
            let is_orphan = matches!(state, State::Dormant) && !self.may_open_position_for(&order.request);
            if let Some(status) =
                ending.or(is_orphan.then_some(OrderState::Cancelled(Cancellation::PositionClosed, None)))
            {
                self.orders.retain(|other| other.number != order.number);
                reports.push(order.report(status));
            }
        }
    }

    /// Also ages the orders, and ends those that have run out and cannot fill. Oldest first.
    fn candidates<'a>(&mut self, bars: &'a [ClosedBar<'a>], reports: &mut Vec<OrderReport>) -> Vec<Candidate<'a>> {
        let (mut candidates, mut orders) = (Vec::new(), std::mem::take(&mut self.orders));
        orders.retain_mut(|order| {
            let Some(closed) = bars.iter().find(|closed| closed.symbol == order.request.symbol) else { return true };
            let reach = match order.arrival.map(|arrival| closed.when(arrival)) {
                Some(When::Before) => return true,
                Some(When::After) | None if !closed.clipped => Reach::Whole,
                _ => Reach::CloseOnly,
            };
            order.arrival = None;
            let cancellation = order.cancelling.map(|arrival| closed.when(arrival));
            let state = if cancellation == Some(When::After) { State::Missed } else { self.meet(order, closed, reach) };
            order.bars_worked += u32::from(order.request.bars.is_some());
            let ending = if cancellation.is_some_and(|when| when != When::Before) {
                Some(OrderState::Cancelled(Cancellation::Requested, None))
            } else {
                order.request.bars.is_some_and(|bars| order.bars_worked >= bars.get()).then_some(OrderState::Expired)
            };
            if !matches!(state, State::Missed) {
                candidates.push(Candidate { order: *order, closed, reach, state, ending });
                return true;
            }
            reports.extend(ending.map(|ending| order.report(ending)));
            ending.is_none()
        });
        self.orders = orders;
        candidates
    }

    fn is_dormant(&self, request: &OrderRequest) -> bool {
        request.is_exit() && !request.is_market() && !request.opposes(self.position(request.symbol).quantity)
    }

    fn meet(&self, order: &mut Order, closed: &ClosedBar<'_>, reach: Reach) -> State {
        if self.is_dormant(&order.request) {
            return State::Dormant;
        }
        matching::execution(order, closed.bar, reach, self.terms())
            .map_or(State::Missed, |(phase, price)| State::Reached(phase, price))
    }

    /// After a fill, an exit may have gained or lost its position. `rest` is what is left of the bar.
    fn reconsider(&mut self, candidate: &mut Candidate<'_>, rest: Reach) {
        let Candidate { order, closed, reach, state, .. } = candidate;
        match state {
            State::Dormant => *state = self.meet(order, closed, if let Reach::Whole = reach { rest } else { *reach }),
            _ if self.is_dormant(&order.request) => (*state, order.triggered) = (State::Dormant, false),
            _ => return,
        }
        let index = self.index_of(order.number).expect("a candidate is open");
        self.orders[index] = *order;
    }

    fn may_open_position_for(&self, exit: &OrderRequest) -> bool {
        let mut entries = self.orders.iter().map(|order| &order.request).filter(|other| !other.is_exit());
        entries.any(|entry| entry.symbol == exit.symbol && entry.side() != exit.side())
    }

    fn next_fill(&self, candidates: &[Candidate<'_>]) -> Option<(usize, Phase, Price)> {
        let reached = candidates.iter().enumerate().filter_map(|(index, candidate)| match candidate.state {
            State::Reached(phase, price) => Some((phase, Fillable { index, candidate, price })),
            _ => None,
        });
        let phase = reached.clone().map(|(phase, _)| phase).min()?;
        let fillable = reached.filter(move |(own, _)| *own == phase).map(|(_, fillable)| fillable);
        let first = if phase == Phase::Inside { first_inside(fillable) } else { self.first_at_one_price(fillable) }?;
        Some((first.index, phase, first.price))
    }

    /// Market orders come before resting ones, and reductions before increases.
    fn first_at_one_price<'a>(&self, fillable: impl Iterator<Item = Fillable<'a>> + Clone) -> Option<Fillable<'a>> {
        let effect = |one: &Fillable<'_>| effect(one.request(), self.position(one.request().symbol).quantity);
        // Each market order was sized after those before it. So within a symbol only a reduction
        // may overtake, and only increases: then the position still ends where it was meant to.
        let is_free = |one: &Fillable<'_>| {
            let older = fillable.clone().take_while(|other| other.index < one.index);
            let mut older =
                older.filter(|other| other.request().is_market() && other.request().symbol == one.request().symbol);
            older.all(|other| {
                effect(one) == Impact::Reduces && effect(&other) == Impact::Increases && !other.request().is_exit()
            })
        };
        let mut best: Option<(_, Fillable<'a>)> = None;
        for one in fillable.clone() {
            let rank = (!one.request().is_market(), effect(&one));
            if best.as_ref().is_none_or(|(best, _)| rank < *best) && (rank.0 || is_free(&one)) {
                best = Some((rank, one));
            }
        }
        best.map(|(_, first)| first)
    }
}

#[derive(Clone, Copy)]
struct Fillable<'a> {
    index: usize,
    candidate: &'a Candidate<'a>,
    price: Price,
}

impl Fillable<'_> {
    fn request(&self) -> &OrderRequest {
        &self.candidate.order.request
    }

    fn is_stop(&self) -> bool {
        self.candidate.order.stop().is_some()
    }

    fn gain_at_close(&self) -> i128 {
        let gain = self.candidate.closed.bar.close.units() - self.price.units();
        if self.request().side() == Side::Buy { gain } else { -gain }
    }

    /// Whether the price had to fall to reach it.
    fn is_below(&self) -> bool {
        self.is_stop() == (self.request().side() == Side::Sell)
    }

    /// Among fills in one direction, those that the price passes first have the least.
    fn depth(&self) -> i128 {
        if self.is_below() { -self.price.units() } else { self.price.units() }
    }
}

/// The path inside a bar is unknown, so the fill that looks worst at the close gets the funds
/// first. Exits end each other, so around them what is known of the path counts, and a stop wins
/// over a target.
fn first_inside<'a>(fillable: impl Iterator<Item = Fillable<'a>> + Clone) -> Option<Fillable<'a>> {
    let worst = fillable.clone().min_by_key(Fillable::gain_at_close)?;
    let same_symbol = fillable.filter(move |other| other.request().symbol == worst.request().symbol);
    if !same_symbol.clone().any(|other| other.request().is_exit()) {
        return Some(worst);
    }
    let stop = same_symbol.clone().find(|other| other.request().is_exit() && other.is_stop());
    let direction = stop.unwrap_or(worst).is_below();
    same_symbol.filter(|other| other.is_below() == direction).min_by_key(Fillable::depth)
}
