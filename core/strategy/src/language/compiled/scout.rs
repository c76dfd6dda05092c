//! Finds the coming bars on which a strategy's call would do nothing, so that those calls need not be made.
//!
//! It takes 64 bars through a routine at once, with the account and the state as they are. A bar is quiet if it
//! reaches the end. One that meets an order, a change of state, a loop or anything unusual drops out, and has
//! its call made as usual. So the scout never decides what a call does.

use picket_trading::{BarNumber, StreamBar};

use super::FUEL;
use super::lanes::{Lanes, Mask, Order, each_lane};
use super::machine::{FUEL_FOR_RECORD, Workspace};
use super::readings::Binding;
use super::routine::{BarField, Label, Op, Register, Routine, Sides};
use super::scalar::{Scalar, Unary};
use crate::budget::AGO;
use crate::chunk::Strategy;
use crate::history::Track;
use crate::language::Call;
use crate::language::given::count;
use crate::market::STRIP;

/// A larger routine would take more memory and time than its quiet calls.
pub const MAX_OPS: usize = 1_000;
/// For fewer bars, making the calls is as fast.
pub const MIN_BARS: u64 = 8;
/// What the readings of one call may cost. It may have to work them out for every bar.
const MAX_BARS_READ: u32 = 50_000;
/// At least what the interpreter charges for a bar, or for moving both sides of a crossing.
const PLAIN_BARS: u32 = 20;

/// What has been found for one strategy.
#[derive(Clone, Copy, Default)]
pub struct Outlook {
    first: BarNumber,
    end: BarNumber,
    quiet: Mask,
    /// It holds only while the strategy has this count of edits, since it rests on the account or the state.
    edits: Option<u32>,
    /// That count when the strategy was last idle.
    seen: u32,
}

impl Outlook {
    /// Whether the strategy's call is known to do nothing.
    #[inline(always)]
    pub fn is_quiet(&self, strategy: &Strategy, bar: BarNumber) -> bool {
        let lane = bar.0.wrapping_sub(self.first.0);
        lane < Mask::BITS.into() && self.quiet >> lane & 1 == 1 && self.holds_for(strategy)
    }

    #[inline(always)]
    fn holds_for(&self, strategy: &Strategy) -> bool {
        self.edits.is_none_or(|edits| edits == strategy.edits)
    }

    /// Whether to look again, after a call that has done nothing.
    #[inline]
    pub(super) fn is_due(&mut self, call: &Call<'_>) -> bool {
        // An account that changes on every bar would make each look useless at once.
        let is_restless = std::mem::replace(&mut self.seen, call.strategy.edits) != self.seen && self.edits.is_some();
        !is_restless && (self.end <= call.now.number + 1 || !self.holds_for(call.strategy))
    }
}

/// Bars with no split among them, so that all see the same past.
struct Window {
    first: BarNumber,
    end: BarNumber,
    track: Track,
    /// Each with how many bars back it is. All strategies share them.
    fields: Vec<(BarField, u32, Lanes)>,
}

pub struct Scout {
    window: Option<Window>,
    registers: Vec<Lanes>,
    /// For each register, the lanes that have been copied into it.
    joined: Vec<Mask>,
    /// For each operation, the lanes that have jumped to it.
    waiting: Vec<Mask>,
}

/// The lanes from `first` up to `end`.
fn span(first: u64, end: u64) -> Mask {
    let below = |lane: u64| Mask::MAX.checked_shl(lane.min(64) as u32).map_or(Mask::MAX, |above| !above);
    below(end) & !below(first)
}

impl Window {
    fn after(call: &mut Call<'_>, end: BarNumber) -> Option<Self> {
        let (first, sole) = (call.now.number + 1, call.now.sole.as_ref()?);
        let (track, last_split) = (sole.track, sole.last.last_split);
        let bars = call.market.history.read(track, first..end.min(first + STRIP as u64));
        let length = bars.iter().take_while(|bar| bar.last_split == last_split).count();
        Some(Self { first, end: first + length as u64, track, fields: Vec::new() })
    }

    /// Its lanes that have so many bars before them.
    fn lanes_after(&self, bars: u64) -> Mask {
        span(bars.saturating_sub(self.first.0), self.end - self.first)
    }

    fn field(&mut self, field: BarField, back: u32, call: &mut Call<'_>) -> &Lanes {
        let known = self.fields.iter().position(|(own, own_back, _)| (*own, *own_back) == (field, back));
        let place = known.unwrap_or_else(|| {
            let [first, end] = [self.first, self.end].map(|bar| bar.back(back.into()).unwrap_or_default());
            let (lanes, zone) = (self.lanes_after(back.into()), call.zone.as_ref());
            let bars = if lanes == 0 { &[] } else { call.market.history.read(self.track, first..end) };
            let value = |lane: usize| {
                let number = self.first + lane as u64 - u64::from(back);
                let StreamBar { bar, .. } = &bars[(number - first) as usize];
                Some(field.of(bar, number, zone))
            };
            self.fields.push((field, back, Lanes::collect(lanes, value).0));
            self.fields.len() - 1
        });
        &self.fields[place].2
    }
}

impl Scout {
    pub fn new(routine: &Routine) -> Self {
        let registers: Vec<_> = routine.registers.iter().copied().map(Lanes::Same).collect();
        Self { window: None, joined: vec![0; registers.len()], registers, waiting: vec![0; routine.ops.len()] }
    }

    /// Looks at bars after that of `call`, which has just been made and has done nothing, and before `end`.
    pub fn look(&mut self, workspace: Workspace<'_>, call: &mut Call<'_>, outlook: &mut Outlook, end: BarNumber) {
        let next = call.now.number + 1;
        let window = self.window.take().filter(|window| (window.first..window.end).contains(&next));
        let Some(mut window) = window.or_else(|| Window::after(call, end)) else { return };
        for &(_, register) in &workspace.routine.params {
            self.registers[usize::from(register.0)] = Lanes::Same(workspace.registers[register]);
        }
        self.joined.fill(0);
        let (routine, active) = (workspace.routine, window.lanes_after(next.0));
        let (fuel, bars_left) = (FUEL - routine.fuel, MAX_BARS_READ);
        let mut pass =
            Pass { scout: self, workspace, window: &mut window, active, lost: 0, fuel, bars_left, is_own: false };
        for (place, op) in routine.ops.iter().enumerate() {
            pass.active |= std::mem::take(&mut pass.scout.waiting[place]);
            if pass.active != 0 && pass.take(op, place, call).is_none() {
                pass.active = 0;
            }
        }
        // The last operation is the only `Return`.
        let (quiet, edits) = (pass.active & !pass.lost, pass.is_own.then_some(call.strategy.edits));
        *outlook = Outlook { first: window.first, end: window.end, quiet, edits, ..*outlook };
        self.window = Some(window);
    }
}

/// One way of the lanes through a routine. Jumps lead forward, so each operation comes once.
struct Pass<'s, 'w> {
    scout: &'s mut Scout,
    workspace: Workspace<'w>,
    window: &'s mut Window,
    active: Mask,
    /// Lanes that have dropped out, though they may still be waiting somewhere.
    lost: Mask,
    fuel: u32,
    bars_left: u32,
    is_own: bool,
}

impl Pass<'_, '_> {
    fn get(&self, register: Register) -> &Lanes {
        &self.scout.registers[usize::from(register.0)]
    }

    fn same(&self, register: Register) -> Option<Scalar> {
        self.get(register).same()
    }

    #[inline(always)]
    fn set(&mut self, register: Register, (lanes, failed): (Lanes, Mask)) {
        self.scout.registers[usize::from(register.0)] = lanes;
        self.active &= !failed;
    }

    /// For a value that comes from the account or the state.
    fn set_own(&mut self, register: Register, value: Option<Scalar>) -> Option<()> {
        self.is_own = true;
        value.map(|value| self.set(register, (Lanes::Same(value), 0)))
    }

    fn jump(&mut self, lanes: Mask, label: Label, from: usize) {
        let place = self.workspace.routine.labels[usize::from(label.0)];
        self.scout.waiting[place] |= if place > from { lanes & self.active } else { 0 };
        self.active &= !lanes;
    }

    fn charge(&mut self, bars: u32, fuel: u32) -> Option<()> {
        (self.bars_left, self.fuel) = (self.bars_left.checked_sub(bars)?, self.fuel.checked_sub(fuel)?);
        Some(())
    }

    fn back(&self, ago: Register, shift: Register) -> Option<u32> {
        let bars = |register| count(self.same(register)?, "", 0..=AGO).ok();
        Some(bars(ago)? + bars(shift)?)
    }

    fn order(&mut self, sides: Sides) -> Option<Order> {
        self.get(sides.over).order(self.get(sides.under)).inspect(|order| self.active &= !order.unusual)
    }

    /// `None` if all the lanes drop out.
    fn take(&mut self, op: &Op, place: usize, call: &mut Call<'_>) -> Option<()> {
        let (active, strategy) = (self.active, call.strategy);
        match *op {
            Op::Copy { to, from } => {
                let joined = std::mem::replace(&mut self.scout.joined[usize::from(to.0)], active) & !active;
                self.scout.joined[usize::from(to.0)] |= joined;
                let (lanes, failed) = match joined {
                    0 => (self.get(from).clone(), 0),
                    _ => self.get(from).blend(active, self.get(to), joined),
                };
                self.lost |= failed;
                self.set(to, (lanes, failed));
            }
            Op::Unary { to, function, of } => match (function, self.get(of)) {
                (_, &Lanes::Same(value)) => self.set(to, (Lanes::Same(function.apply(value)?), 0)),
                (Unary::Not, lanes) => self.set(to, (Lanes::Bools(!lanes.truth()), 0)),
                (Unary::Truth, lanes) => self.set(to, (Lanes::Bools(lanes.truth()), 0)),
                (_, lanes) => self.set(to, Lanes::collect(active, |lane| function.apply(lanes.get(lane)))),
            },
            Op::Binary { to, function, left, right } => {
                self.set(to, self.get(left).apply(function, self.get(right), active))
            }
            Op::Require(requirement, register) => {
                let lanes = self.get(register);
                let met = each_lane(active).filter(|lane| requirement.is_met_by(lanes.get(*lane)));
                self.active = met.fold(0, |mask, lane| mask | 1 << lane);
            }
            Op::Jump(label) => self.jump(active, label, place),
            Op::JumpUnless(test, label) => self.jump(!self.get(test).truth(), label, place),
            Op::Return => {}

            Op::Figure { to, figure } if !figure.follows_price() => self
                .set_own(to, Some(figure.of(&strategy.account, &call.now.scene).map_or(Scalar::None, Scalar::Float)))?,
            Op::Length { to, records } => {
                let length = records.count(strategy);
                self.set_own(to, Some(Scalar::Int(length as i64)))?;
                self.charge(0, u32::try_from(length).ok()?.checked_mul(FUEL_FOR_RECORD)?)?;
            }
            Op::Recall { to, key, otherwise } => {
                let (key, otherwise) = (self.same(key)?, otherwise.and_then(|otherwise| self.same(otherwise)));
                let value = self.workspace.state(strategy).and_then(|state| state.get(key, otherwise));
                self.set_own(to, value)?
            }
            Op::Remembers { to, key } => {
                let key = self.same(key)?;
                let place = self.workspace.state(strategy).and_then(|state| state.place_of(key));
                self.set_own(to, place.map(|place| Scalar::Bool(place.is_some())))?
            }

            Op::Now { to, field } => self.field(to, field, 0, call),
            Op::Bar { to, field, look } if look.timeframe.is_none() => {
                self.charge(PLAIN_BARS, 0)?;
                self.field(to, field, self.back(look.ago, look.shift)?, call);
            }
            Op::Read { to, site, ago, shift } => {
                let (binding, back) = (self.binding(site.into(), call)?, self.back(ago, shift)?);
                let (plot, cost) = binding.plain()?;
                self.charge(cost, 0)?;
                let Window { first, end, track, .. } = *self.window;
                call.market.work_out_all(track, plot, call.now.number..end, back);
                for (line, to) in self.scout.registers[to.0.into()..][..plot.lines()].iter_mut().enumerate() {
                    if !matches!(to, Lanes::Numbers(_, 0)) {
                        *to = Lanes::Numbers([0.0; STRIP], 0);
                    }
                    let Lanes::Numbers(numbers, _) = to else { unreachable!("it was just set") };
                    self.active &= call.market.copy(track, plot, line, first.0 as i64 - i64::from(back), numbers);
                }
            }

            Op::Cross { sides, end } => {
                let above = self.order(sides)?.above;
                self.set(sides.to, (Lanes::Bools(0), 0));
                self.set(sides.back, (Lanes::Same(Scalar::Int(1)), 0));
                self.jump(!above, end, place);
            }
            Op::Shift { to, outer, back, fuel } => {
                let shift = self.back(outer, back)?;
                self.charge(PLAIN_BARS, fuel.into())?;
                self.set(to, (Lanes::Same(Scalar::Int(shift.into())), !self.window.lanes_after(shift.into())));
            }
            Op::CrossEarlier { sides, .. } => {
                let Order { below, above, .. } = self.order(sides)?;
                self.set(sides.to, (Lanes::Bools(below & active), !(below | above)));
            }
            _ => return None,
        }
        Some(())
    }

    fn field(&mut self, to: Register, field: BarField, back: u32, call: &mut Call<'_>) {
        self.scout.registers[usize::from(to.0)].clone_from(self.window.field(field, back, call));
        self.active &= self.window.lanes_after(back.into());
    }

    fn binding(&mut self, site: usize, call: &Call<'_>) -> Option<Binding> {
        for register in self.workspace.routine.sites[site].arguments.registers() {
            self.workspace.registers[register] = self.same(register)?;
        }
        self.workspace.binding(site, call).copied()
    }
}
