//! Runs a routine for the strategies of one chunk.

use std::cmp::Ordering;
use std::ops::{Index, IndexMut};
use std::rc::Rc;

use jiff::tz::TimeZone;
use picket_trading::BarNumber;

use super::FUEL;
use super::readings::Binding;
use super::routine::{Op, Register, Requirement, Routine, Sides, Sizing, Stride, Ticket};
use super::scalar::{Binary, Scalar, Texts, Unary, calculated, compared};
use super::scout::{self, Outlook, Scout};
use super::state::State;
use crate::budget::{self, TIED_BARS};
use crate::chunk::Strategy;
use crate::guard;
use crate::language::Call;
use crate::language::given::{Given, given};
use crate::language::orders::{Conditions, Exits};
use crate::market::Lines;

/// The interpreter makes a struct of each order, fill or rejection in a list.
pub(super) const FUEL_FOR_RECORD: u32 = 4;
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
    pub(super) fn fill(&mut self, first: Register, lines: Lines<'_>) {
        self[first] = Scalar::Float(lines.first());
        if lines.values().len() == 1 {
            return;
        }
        (first.0..).zip(lines.values()).skip(1).for_each(|(to, number)| self[Register(to)] = Scalar::Float(number));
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
    scout: Option<Box<Scout>>,
}

/// A machine's parts, for one strategy.
pub(super) struct Workspace<'a> {
    pub routine: &'a Routine,
    pub registers: &'a mut Registers,
    texts: &'a mut Texts,
    bindings: &'a mut [Option<Binding>],
    state: &'a mut State,
    is_open: bool,
}

impl Workspace<'_> {
    #[inline(always)]
    pub fn state(&mut self, strategy: &Strategy) -> Option<&mut State> {
        if !self.is_open {
            self.state.open(&strategy.memory, self.texts)?;
            self.is_open = true;
        }
        Some(self.state)
    }

    /// With the arguments as the registers have them.
    #[inline(always)]
    pub fn binding(&mut self, site: usize, call: &Call<'_>) -> Option<&Binding> {
        let (site, binding) = (&self.routine.sites[site], &mut self.bindings[site]);
        if binding.is_none() || !site.is_fixed {
            *binding = site.bind(self.registers, self.texts, call);
        }
        binding.as_ref()
    }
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
            scout: None,
            routine,
        })
    }

    /// Makes the call for the strategy at `place`. If it says no, the call is as it was. The job's bars reach to `end`.
    #[inline]
    pub fn makes(&mut self, call: &mut Call<'_>, place: usize, outlook: &mut Outlook, end: BarNumber) -> bool {
        if call.follow_lines || !call.now.sole.as_ref().is_some_and(|sole| sole.is_plain) {
            return false;
        }
        call.zone.clone_from(&self.zone);
        let (made, _) = guard::metered(|| {
            self.run(call, place)?;
            let may_pay = end - call.now.number > scout::MIN_BARS && self.routine.ops.len() <= scout::MAX_OPS;
            if may_pay && call.is_idle() && outlook.is_due(call) {
                self.look_ahead(call, place, outlook, end);
            }
            Some(())
        });
        if made.is_none() {
            call.rewind();
        }
        made.is_some()
    }

    #[inline(never)]
    fn look_ahead(&mut self, call: &mut Call<'_>, place: usize, outlook: &mut Outlook, end: BarNumber) {
        let mut scout = self.scout.take().unwrap_or_else(|| Box::new(Scout::new(&self.routine)));
        scout.look(self.workspace(place), call, outlook, end);
        self.scout = Some(scout);
    }

    #[inline(always)]
    fn workspace(&mut self, place: usize) -> Workspace<'_> {
        let Self { routine, registers, texts, .. } = self;
        let (bindings, state) = (&mut self.bindings[place * routine.sites.len()..], &mut self.states[place]);
        Workspace { routine, registers, texts, bindings, state, is_open: false }
    }

    #[inline(never)]
    fn run(&mut self, call: &mut Call<'_>, place: usize) -> Option<()> {
        let strategy = call.strategy;
        for &(own, register) in &self.params {
            self.registers[register] = Scalar::of_param(&strategy.params[own], &mut self.texts)?;
        }
        let mut work = self.workspace(place);
        let Routine { ops, labels, .. } = work.routine;
        let (mut next, mut fuel) = (0, FUEL - work.routine.fuel);
        loop {
            let (op, Workspace { registers, texts, .. }) = (&ops[next], &mut work);
            next += 1;
            match *op {
                Op::Copy { to, from } => registers[to] = registers[from],
                // Each of these three writes its register directly, which is twice as fast as by way of a `Scalar`.
                Op::Unary { to, function: Unary::Not, of } => registers[to] = Scalar::Bool(!registers[of].is_true()),
                Op::Binary { to, function: Binary::Operator(operator), left, right }
                    if let Some(holds) = compared(&registers[left], operator, &registers[right]) =>
                {
                    registers[to] = Scalar::Bool(holds)
                }
                Op::Binary { to, function: Binary::Operator(operator), left, right }
                    if let Some(number) = calculated(&registers[left], operator, &registers[right]) =>
                {
                    registers[to] = Scalar::Float(number)
                }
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
                Op::Now { to, field } => {
                    registers[to] = field.of(&call.now.sole.as_ref()?.last.bar, call.now.number, call.zone.as_ref())
                }
                Op::Bar { to, field, look } => registers[to] = field.at(look, registers, texts, call)?,
                Op::Read { to, site, ago, shift } => {
                    work.binding(site.into(), call)?;
                    work.bindings[usize::from(site)].as_ref()?.read([to, ago, shift], work.registers, call)?;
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
                    let (key, otherwise) = (registers[key], otherwise.map(|otherwise| registers[otherwise]));
                    work.registers[to] = work.state(strategy)?.get(key, otherwise)?
                }
                Op::Remembers { to, key } => {
                    let key = registers[key];
                    work.registers[to] = Scalar::Bool(work.state(strategy)?.place_of(key)?.is_some())
                }
                Op::Remember { key, value } => {
                    let (key, value) = (registers[key], registers[value]);
                    work.state(strategy)?.set(key, value)?
                }
                Op::Forget(key) => {
                    let key = registers[key];
                    work.state(strategy)?.remove(key)?
                }
                Op::Remembered { to } => work.registers[to] = Scalar::Int(work.state(strategy)?.len() as i64),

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
        if work.is_open
            && let Some(memory) = work.state.close(work.texts)
        {
            call.remember((memory.len() <= budget::state_bytes(1)).then(|| memory.to_vec())?);
        }
        Some(())
    }
}

impl Requirement {
    pub(super) fn is_met_by(self, value: Scalar) -> bool {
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
