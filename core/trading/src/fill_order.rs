//! Takes an account's orders through bars that closed together: which of them fill, and in what order.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use crate::account::When;
use crate::funds::Exposure;
use crate::matching::{self, Phase, Reach};
use crate::passage::{Few, bar_of};
use crate::{
    Account, Bar, Cancellation, ClosedBar, Journal, Order, OrderNumber, OrderRequest, OrderState, Price, Quantity,
    Side, SymbolId,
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

/// One symbol's orders on its bar. Symbols share only the funds, so the account works on one at a
/// time, and the cost of a fill does not grow with the others.
struct Leg<'a> {
    closed: &'a ClosedBar<'a>,
    orders: Vec<Order>,
    candidates: Vec<Candidate<'a>>,
    /// What is left of the account's share.
    volume: Option<Quantity>,
}

/// A leg's next fill. The least goes first.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Turn {
    phase: Phase,
    precedence: Precedence,
    oldest: OrderNumber,
    candidate: usize,
    price: Price,
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Precedence {
    AtOnePrice { is_resting: bool, impact: Impact },
    Inside { gain_at_close: i128 },
}

fn return_to(all: &mut Vec<Order>, some: &mut Vec<Order>) {
    if all.is_empty() { std::mem::swap(all, some) } else { all.append(some) }
}

/// Oldest first within each symbol.
fn by_symbol(mut orders: Vec<Order>) -> Few<Vec<Order>> {
    let same = |one: &Order, other: &Order| one.request.symbol == other.request.symbol;
    if orders.iter().all(|order| same(order, &orders[0])) {
        return Few::from_buf([orders]);
    }
    orders.sort_by_key(|order| order.request.symbol);
    orders.chunk_by(same).map(<[Order]>::to_vec).collect()
}

impl Account {
    /// `bars` are in the order of their symbols. `marks` are for the others.
    pub(crate) fn work_orders(
        &mut self,
        bars: &[ClosedBar<'_>],
        marks: &impl Fn(SymbolId) -> Price,
        journal: &mut Journal,
    ) {
        if self.orders.is_empty() {
            return;
        }
        let (mut legs, mut idle, mut turns) = (Few::new(), Vec::new(), BinaryHeap::new());
        for orders in by_symbol(std::mem::take(&mut self.orders)) {
            let Some(closed) = bar_of(bars, orders[0].request.symbol) else {
                idle.extend(orders);
                continue;
            };
            self.orders = orders;
            let candidates = self.candidates(closed, journal);
            if candidates.is_empty() {
                return_to(&mut idle, &mut self.orders);
                continue;
            }
            turns.extend(self.next_fill(&candidates).map(|turn| Reverse((turn, legs.len()))));
            let (orders, volume) = (std::mem::take(&mut self.orders), self.terms.share_of(closed.bar.volume));
            legs.push(Leg { closed, orders, candidates, volume });
        }

        let mut exposure: Option<(bool, Exposure)> = None;
        while let Some(Reverse((turn, index))) = turns.pop() {
            let (leg, at_close) = (&mut legs[index], turn.phase == Phase::Close);
            let mark = |symbol| match bar_of(bars, symbol) {
                Some(other) if at_close => other.bar.close,
                Some(other) if other.clipped => {
                    other.bar.split.map_or(marks(symbol), |split| split.price(marks(symbol)))
                }
                Some(other) => other.bar.open,
                None => marks(symbol),
            };
            let all =
                exposure.filter(|(of_close, _)| *of_close == at_close).map_or_else(|| self.exposure(&mark), |it| it.1);
            let symbol = leg.closed.symbol;
            let others = all.without(self.position(symbol).quantity, mark(symbol));

            std::mem::swap(&mut self.orders, &mut leg.orders);
            self.take_turn(leg, &turn, &others, journal);
            turns.extend(self.next_fill(&leg.candidates).map(|turn| Reverse((turn, index))));
            std::mem::swap(&mut self.orders, &mut leg.orders);
            exposure = Some((at_close, others.with(self.position(symbol).quantity, mark(symbol))));
        }

        for Leg { orders, candidates, .. } in legs {
            self.orders = orders;
            self.end_unfilled(candidates, journal);
            return_to(&mut idle, &mut self.orders);
        }
        idle.sort_unstable_by_key(|order| order.number);
        self.orders = idle;
    }

    fn take_turn(&mut self, leg: &mut Leg<'_>, turn: &Turn, others: &Exposure, journal: &mut Journal) {
        let Leg { closed, candidates, volume, .. } = leg;
        let (order, known) = (candidates[turn.candidate].order, self.last_order());
        // An exit that the bar reaches has first call on the volume, even if it fills later in the bar.
        let kept = volume.filter(|_| !order.request.opposes(self.position(closed.symbol).quantity)).map_or(
            Quantity::ZERO,
            |left| {
                let reached = candidates
                    .iter()
                    .filter(|other| other.order.request.is_exit() && matches!(other.state, State::Reached(..)));
                let held = self.position(closed.symbol).quantity;
                reached
                    .map(|exit| exit.order.request.quantity_against(held).abs())
                    .sum::<Quantity>()
                    .min(held.abs())
                    .min(left)
            },
        );
        *volume = volume.map(|left| left - kept);
        self.execute(&order, closed.bar.time, turn.price, others, volume, journal);
        *volume = volume.map(|left| left + kept);

        candidates[turn.candidate].state = State::Missed;
        candidates.retain_mut(|candidate| {
            self.open_order(candidate.order.number).map(|now| candidate.order = *now).is_some()
        });
        candidates.extend(self.orders.iter().filter(|new| new.number > known).map(|&order| Candidate {
            order,
            closed,
            reach: Reach::Whole,
            state: State::Dormant,
            ending: None,
        }));
        let rest = match turn.phase {
            Phase::Open => Reach::Whole,
            Phase::Inside => Reach::After { entry: turn.price, by_stop: order.request.limit.is_none() },
            Phase::Close => Reach::CloseOnly,
        };
        candidates.iter_mut().for_each(|candidate| self.reconsider(candidate, rest));
    }

    fn end_unfilled(&mut self, candidates: Vec<Candidate<'_>>, journal: &mut Journal) {
        for Candidate { order, state, ending, .. } in candidates {
            let is_orphan = matches!(state, State::Dormant) && !self.may_open_position_for(&order.request);
            if let Some(status) =
                ending.or(is_orphan.then_some(OrderState::Cancelled(Cancellation::PositionClosed, None)))
            {
                self.orders.retain(|other| other.number != order.number);
                journal.push(order.change(status));
            }
        }
    }

    /// Also ages the orders, and ends those that have run out and cannot fill. Oldest first.
    fn candidates<'a>(&mut self, closed: &'a ClosedBar<'a>, journal: &mut Journal) -> Vec<Candidate<'a>> {
        let (mut candidates, mut orders) = (Vec::new(), std::mem::take(&mut self.orders));
        let count = orders.len().min(3);
        orders.retain_mut(|order| {
            if order.held_back && order.placed > closed.bar.time {
                return true;
            }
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
                // Growing by the usual steps would take more than the allocator has at hand.
                candidates.reserve_exact(if candidates.is_empty() { count } else { 0 });
                candidates.push(Candidate { order: *order, closed, reach, state, ending });
                return true;
            }
            journal.extend(ending.map(|ending| order.change(ending)));
            ending.is_none()
        });
        self.orders = orders;
        candidates
    }

    /// Whether this bar would do no more to one of a strategy's orders than count towards its expiry.
    #[inline]
    pub(crate) fn rests_through(&self, order: &Order, bar: &Bar) -> bool {
        let lasts = order.request.bars.is_none_or(|bars| order.bars_worked + 1 < bars.get());
        lasts && order.trailed.is_none() && matching::misses(order, bar) && !self.is_dormant(&order.request)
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
        entries.any(|entry| entry.side() != exit.side())
    }

    fn next_fill(&self, candidates: &[Candidate<'_>]) -> Option<Turn> {
        let reached = candidates.iter().enumerate().filter_map(|(index, candidate)| match candidate.state {
            State::Reached(phase, price) => Some((phase, Fillable { index, candidate, price })),
            _ => None,
        });
        let phase = reached.clone().map(|(phase, _)| phase).min()?;
        let fillable = reached.filter(move |(own, _)| *own == phase).map(|(_, fillable)| fillable);
        let (precedence, leader, first) = if phase == Phase::Inside {
            let worst = fillable.clone().min_by_key(Fillable::gain_at_close)?;
            (Precedence::Inside { gain_at_close: worst.gain_at_close() }, worst, first_inside(worst, fillable)?)
        } else {
            let (precedence, first) = self.first_at_one_price(fillable)?;
            (precedence, first, first)
        };
        Some(Turn {
            phase,
            precedence,
            oldest: leader.candidate.order.number,
            candidate: first.index,
            price: first.price,
        })
    }

    /// Market orders come before resting ones, and reductions before increases.
    fn first_at_one_price<'a>(
        &self,
        fillable: impl Iterator<Item = Fillable<'a>> + Clone,
    ) -> Option<(Precedence, Fillable<'a>)> {
        let effect = |one: &Fillable<'_>| effect(one.request(), self.position(one.request().symbol).quantity);
        // Each market order was sized after those before it. So only a reduction
        // may overtake, and only increases: then the position still ends where it was meant to.
        let is_free = |one: &Fillable<'_>| {
            let older = fillable.clone().take_while(|other| other.index < one.index);
            older.filter(|other| other.request().is_market()).all(|other| {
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
        best.map(|((is_resting, impact), first)| (Precedence::AtOnePrice { is_resting, impact }, first))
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
fn first_inside<'a>(worst: Fillable<'a>, fillable: impl Iterator<Item = Fillable<'a>> + Clone) -> Option<Fillable<'a>> {
    if !fillable.clone().any(|other| other.request().is_exit()) {
        return Some(worst);
    }
    let stop = fillable.clone().find(|other| other.request().is_exit() && other.is_stop());
    let direction = stop.unwrap_or(worst).is_below();
    fillable.filter(|other| other.is_below() == direction).min_by_key(Fillable::depth)
}
