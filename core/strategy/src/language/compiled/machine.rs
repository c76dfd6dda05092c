//! Runs a routine for the strategies of one chunk.

use std::cmp::Ordering;
use std::ops::{Index, IndexMut};
use std::rc::Rc;

use jiff::tz::TimeZone;

use super::FUEL;
use super::readings::Binding;
use super::routine::{Op, Register, Requirement, Routine, Sides, Sizing, Stride, Ticket};
use super::scalar::{Scalar, Texts};
use super::state::State;
use crate::budget::{self, TIED_BARS};
use crate::guard;
use crate::language::Call;
use crate::language::given::{Given, given};
use crate::language::orders::{Conditions, Exits};

/// The interpreter makes a struct of each order, fill or rejection in a list.
const FUEL_FOR_RECORD: u32 = 4;
/// It charges for one plain bar for each side of a crossing that it works out again.
const BARS_FOR_SHIFT: u32 = 20;

pub struct Registers(Vec<Scalar>);

impl Index<Register> for Registers {
    type Output = Scalar;
    #[inline(always)]
    fn index(&self, register: Register) -> &Scalar {
        &self.0[usize::from(register.0)]
    }
}

impl IndexMut<Register> for Registers {
    #[inline(always)]
    fn index_mut(&mut self, register: Register) -> &mut Scalar {
        &mut self.0[usize::from(register.0)]
    }
}

impl Registers {
    /// Of a register in which the routine itself counts bars.
    #[inline(always)]
    pub(super) fn count(&self, register: Register) -> u32 {
        let Scalar::Int(count) = self[register] else { unreachable!("only counts are put there") };
        count as u32
    }

    #[inline(always)]
    pub(super) fn fill(&mut self, first: Register, numbers: &[f64]) {
        match numbers {
            [only] => self[first] = Scalar::Float(*only),
            _ => (first.0..).zip(numbers).for_each(|(to, number)| self[Register(to)] = Scalar::Float(*number)),
        }
    }

    #[inline(always)]
    fn order_of(&self, sides: Sides) -> Option<Ordering> {
        let [over, under] = [sides.over, sides.under].map(|side| self[side].as_float().filter(|it| it.is_finite()));
        over?.partial_cmp(&under?)
    }
}

/// It must be dropped when a strategy's parameters change.
pub struct Machine {
    routine: Rc<Routine>,
    /// The place among a strategy's parameters of each that the routine reads.
    params: Vec<(usize, Register)>,
    zone: Option<TimeZone>,
    registers: Registers,
    texts: Texts,
    /// By strategy, and then by site.
    bindings: Vec<Option<Binding>>,
    states: Vec<State>,
}

impl Machine {
    pub(in crate::language) fn new(
        routine: Rc<Routine>,
        param_names: &[String],
        zone: Option<TimeZone>,
        strategies: usize,
    ) -> Option<Self> {
        let place = |(name, register): &(_, _)| Some((param_names.iter().position(|own| own == name)?, *register));
        Some(Self {
            params: routine.params.iter().map(place).collect::<Option<_>>()?,
            zone,
            registers: Registers(routine.registers.clone()),
            texts: routine.texts.clone(),
            bindings: vec![None; strategies * routine.sites.len()],
            states: std::iter::repeat_with(State::default).take(strategies).collect(),
            routine,
        })
    }

    /// Makes the call for the strategy at `place` in the chunk. If it says no, the call is as it was.
    #[inline]
    pub fn makes(&mut self, call: &mut Call<'_>, place: usize) -> bool {
        if call.follow_lines || !call.now.sole.as_ref().is_some_and(|sole| sole.is_plain) {
            return false;
        }
        call.zone.clone_from(&self.zone);
        let is_made = guard::metered(|| self.run(call, place)).0.is_some();
        if !is_made {
            call.rewind();
        }
        is_made
    }

    #[inline(never)]
    fn run(&mut self, call: &mut Call<'_>, place: usize) -> Option<()> {
        let Self { routine, registers, texts, .. } = self;
        let (strategy, Routine { ops, labels, sites, .. }) = (call.strategy, &**routine);
        for &(own, register) in &self.params {
            registers[register] = Scalar::of_param(&strategy.params[own], texts)?;
        }
        let (bindings, state) = (&mut self.bindings[place * sites.len()..], &mut self.states[place]);
        let (mut next, mut fuel, mut is_open) = (0, FUEL - routine.fuel, false);
        macro_rules! state {
            () => {{
                if !std::mem::replace(&mut is_open, true) {
                    state.open(&strategy.memory, texts)?;
                }
                &mut *state
            }};
        }
        loop {
            let op = &ops[next];
            next += 1;
            match *op {
                Op::Copy { to, from } => registers[to] = registers[from],
                Op::Unary { to, function, of } => registers[to] = function.apply(registers[of])?,
                Op::Binary { to, function, left, right } => {
                    registers[to] = function.apply(registers[left], registers[right])?
                }
                Op::Require(requirement, register) => requirement.is_met_by(registers[register]).then_some(())?,

                Op::Jump(label) => next = labels[usize::from(label.0)],
                Op::JumpUnless(test, _) if registers[test].is_true() => {}
                Op::JumpUnless(_, label) => next = labels[usize::from(label.0)],
                Op::Turn { to, stride, fuel: cost, end } => match stride.advance(registers) {
                    Some(number) => (registers[to], fuel) = (number, fuel.checked_sub(cost.into())?),
                    None => next = labels[usize::from(end.0)],
                },
                Op::Return => break,
                Op::HandOver | Op::Label(_) => return None,

                Op::Figure { to, figure } => {
                    registers[to] = figure.of(&strategy.account, &call.now.scene).map_or(Scalar::None, Scalar::Float)
                }
                Op::Length { to, records } => {
                    let length = records.count(strategy);
                    fuel = fuel.checked_sub(u32::try_from(length).ok()?.checked_mul(FUEL_FOR_RECORD)?)?;
                    registers[to] = Scalar::Int(length as i64);
                }
                Op::Now { to, field } => registers[to] = field.now(call)?,
                Op::Bar { to, field, look } => registers[to] = field.at(look, registers, texts, call)?,
                Op::Read { to, site, ago, shift } => {
                    let (site, binding) = (&sites[usize::from(site)], &mut bindings[usize::from(site)]);
                    if binding.is_none() || !site.is_fixed {
                        *binding = site.bind(registers, texts, call);
                    }
                    binding.as_ref()?.read([to, ago, shift], registers, call)?;
                }

                Op::Cross { sides, end } => match registers.order_of(sides)? {
                    Ordering::Greater => registers[sides.back] = Scalar::Int(1),
                    _ => (registers[sides.to], next) = (Scalar::Bool(false), labels[usize::from(end.0)]),
                },
                Op::Shift { to, outer, back, fuel: cost } => {
                    let shift = registers.count(outer) + registers.count(back);
                    call.now.number.back(shift.into())?;
                    call.charge(BARS_FOR_SHIFT).ok()?;
                    (registers[to], fuel) = (Scalar::Int(shift.into()), fuel.checked_sub(cost.into())?);
                }
                Op::CrossEarlier { sides, again } => match (registers.order_of(sides)?, registers.count(sides.back)) {
                    (Ordering::Equal, back) if back < TIED_BARS => {
                        (registers[sides.back], next) = (Scalar::Int((back + 1).into()), labels[usize::from(again.0)])
                    }
                    (order, _) => registers[sides.to] = Scalar::Bool(order.is_lt()),
                },

                Op::Recall { to, key, otherwise } => {
                    registers[to] = state!().get(registers[key], otherwise.map(|otherwise| registers[otherwise]))?
                }
                Op::Remembers { to, key } => registers[to] = Scalar::Bool(state!().place_of(registers[key])?.is_some()),
                Op::Remember { key, value } => state!().set(registers[key], registers[value])?,
                Op::Forget(key) => state!().remove(registers[key])?,
                Op::Remembered { to } => registers[to] = Scalar::Int(state!().len() as i64),

                Op::Order { to, ref ticket } => registers[to] = ticket.place(registers, call)?,
                Op::Cancel { to, id } => {
                    let id = match registers[id] {
                        Scalar::None => None,
                        Scalar::Int(id) => Some(id.try_into().ok()?),
                        _ => return None,
                    };
                    registers[to] = Scalar::Bool(call.cancel(id).ok()?);
                }
                Op::CancelAll => call.cancel_all(None).ok()?,
                Op::Print(ref values) => call.print(values.iter().map(|value| texts.show(registers[*value]))).ok()?,
            }
        }
        if is_open && let Some(memory) = state.close(texts) {
            call.remember((memory.len() <= budget::state_bytes(1)).then(|| memory.to_vec())?);
        }
        Some(())
    }
}

impl Requirement {
    fn is_met_by(self, value: Scalar) -> bool {
        match self {
            Self::SmallInt => value.as_small_int().is_some(),
            Self::True => value.is_true(),
            Self::NoFloat => !matches!(value, Scalar::Float(_)),
        }
    }
}

impl Stride {
    #[inline]
    fn advance(self, registers: &mut Registers) -> Option<Scalar> {
        let [Scalar::Int(next), Scalar::Int(stop), Scalar::Int(step)] =
            [self.next, self.stop, self.step].map(|register| registers[register])
        else {
            unreachable!("`range` has required integers");
        };
        registers[self.next] = Scalar::Int(next + step);
        (if step > 0 { next < stop } else { next > stop }).then_some(Scalar::Int(next))
    }
}

impl Ticket {
    #[inline(never)]
    fn place(&self, registers: &Registers, call: &mut Call<'_>) -> Option<Scalar> {
        let value = |register: Option<Register>| register.map(|register| registers[register]);
        let (size, [stop_loss, take_profit, trail]) = (registers[self.size], self.exits.map(value));
        let exits = Exits { stop_loss, take_profit, trail };
        let placed = match self.sizing {
            Sizing::Target => call.order_target(size, exits, None),
            Sizing::Share => call.order_target_percent(size, exits, None),
            Sizing::By => {
                let [limit, stop, bars, reduce_only] = self.conditions.map(value);
                let reduce_only = match given(reduce_only) {
                    None => None,
                    Some(Scalar::Bool(flag)) => Some(flag),
                    Some(_) => return None,
                };
                call.order(size, Conditions { limit, stop, bars, reduce_only }, exits, None)
            }
        };
        placed.ok()?.map_or(Some(Scalar::None), |id| Scalar::int(id.try_into().ok()?))
    }
}
