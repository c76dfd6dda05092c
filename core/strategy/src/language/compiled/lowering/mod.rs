//! From a script's syntax tree to a routine.
//!
//! It follows `on_bar` once, through every branch, and writes each call of a helper out in place. A way
//! through the script that meets something else ends there, by handing the call over.

mod builtins;
mod context;
mod crossing;
mod expressions;
mod functions;
mod globals;
mod shape;
mod statements;

use picket_trading::Params;
use serde::{Deserialize, Serialize};
use starlark::codemap::Span;
use starlark::environment::FrozenModule;
use starlark::syntax::AstModule;

use self::functions::Frame;
use self::globals::Globals;
use self::shape::{Arguments, Scope, Shape, Variable, Variables};
use super::FUEL;
use super::routine::{Label, Op, Register, Routine};
use super::scalar::{Binary, Scalar, Texts, Unary};
use crate::language::failure::line_of;

/// Of the tree, with helpers written out, and of operations. A script of the largest size has about this many.
const MAX_NODES: u16 = 12_000;
const _: () = assert!((MAX_NODES as u32) < FUEL);
/// Copying so many variables, or reading so many bytes of a function, counts as a node.
const COPIES_IN_NODE: usize = 32;

/// Calls that reach this line run in the interpreter.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Obstacle {
    pub line: u32,
    /// Such as "a dict".
    pub what: String,
}

/// This way through the script goes no further: it has returned, jumped or been handed over.
struct Ended;
type Lowered<T> = Result<T, Ended>;

/// What is known of a register before the script runs.
#[derive(Clone, Copy, PartialEq)]
enum Holds {
    Constant,
    Param,
    Result,
}

struct Lowering<'a> {
    script: &'a AstModule,
    /// The functions that work out the sides of crossings come after these.
    own_lines: usize,
    globals: Globals<'a>,
    defaults: &'a Params,
    routine: Routine,
    holds: Vec<Holds>,
    nodes: usize,
    scopes: Vec<Scope<'a>>,
    frames: Vec<Frame<'a>>,
    /// The statements that the one at hand is in, also through calls.
    within: Vec<Span>,
    /// Of the side of a crossing that is being worked out.
    shift: Register,
    sides: usize,
    obstacles: Vec<Obstacle>,
}

const NONE: Register = Register(0);
const ZERO: Register = Register(1);

/// There is no routine if every call would be handed over. `script` has its crossings' pasts, and `module` has run it.
pub fn lower(
    script: &AstModule,
    own_lines: usize,
    module: &FrozenModule,
    defaults: &Params,
) -> (Option<Routine>, Vec<Obstacle>) {
    let (ops, labels, params, sites, scopes, frames, within, obstacles) = Default::default();
    let registers = vec![Scalar::None, Scalar::Int(0)];
    let mut lowering = Lowering {
        script,
        own_lines,
        globals: Globals::of(script.statement(), module),
        defaults,
        holds: vec![Holds::Constant; registers.len()],
        routine: Routine { ops, labels, registers, params, texts: Texts::new(), sites, fuel: 0 },
        nodes: 0,
        scopes,
        frames,
        within,
        shift: ZERO,
        sides: 0,
        obstacles,
    };
    lowering.within.extend(lowering.globals.span_of("on_bar"));
    let ended = lowering.global("on_bar").and_then(|on_bar| lowering.call(on_bar, Arguments::of([Shape::Context])));
    lowering.emit(Op::Return);
    let Lowering { mut routine, mut obstacles, nodes, .. } = lowering;
    for op in std::mem::take(&mut routine.ops) {
        match op {
            Op::Label(label) => routine.labels[usize::from(label.0)] = routine.ops.len(),
            _ => routine.ops.push(op),
        }
    }
    routine.fuel = nodes as u32;
    obstacles.sort();
    obstacles.dedup_by_key(|obstacle| obstacle.line);
    ((ended.is_ok() && nodes <= MAX_NODES.into()).then_some(routine), obstacles)
}

impl<'a> Lowering<'a> {
    fn hand_over(&mut self, what: impl Into<String>) -> Ended {
        let lines = self.within.iter().rev().map(|span| line_of(&self.script.file_span(*span)));
        let line = lines.into_iter().find(|line| *line as usize <= self.own_lines).unwrap_or(1);
        self.obstacles.push(Obstacle { line, what: what.into() });
        self.emit(Op::HandOver);
        Ended
    }

    fn misuse(&mut self) -> Ended {
        self.hand_over("a call with the wrong arguments")
    }

    fn count_node(&mut self) -> Lowered<()> {
        self.spend(1)
    }

    /// Work that is not in proportion to the tree counts too, so that no script takes long to compile.
    fn spend(&mut self, nodes: usize) -> Lowered<()> {
        self.nodes += nodes;
        if self.nodes <= MAX_NODES.into() { Ok(()) } else { Err(self.hand_over("more code than can be compiled")) }
    }

    fn emit(&mut self, op: Op) {
        self.nodes += 1;
        self.routine.ops.push(op);
    }

    /// Past `MAX_NODES` the numbers of registers and labels may wrap, and the routine is not kept.
    fn register(&mut self, holds: Holds, value: Scalar) -> Register {
        self.nodes += 1;
        self.holds.push(holds);
        self.routine.registers.push(value);
        Register((self.holds.len() - 1) as u16)
    }

    fn fresh(&mut self) -> Register {
        self.register(Holds::Result, Scalar::None)
    }

    fn label(&mut self) -> Label {
        self.routine.labels.push(0);
        Label((self.routine.labels.len() - 1) as u16)
    }

    /// Emits an operation that gives one value.
    fn result(&mut self, op: impl FnOnce(Register) -> Op) -> Register {
        let to = self.fresh();
        self.emit(op(to));
        to
    }

    fn constant(&mut self, value: Scalar) -> Register {
        let is_it = |(holds, own): (&Holds, &Scalar)| *holds == Holds::Constant && *own == value;
        // Zeros of two signs are equal.
        let known =
            self.holds.iter().zip(&self.routine.registers).position(is_it).filter(|_| value != Scalar::Float(0.0));
        known.map_or_else(|| self.register(Holds::Constant, value), |place| Register(place as u16))
    }

    fn text(&mut self, text: &str) -> Lowered<Register> {
        let text = self.routine.texts.intern(text).ok_or_else(|| self.hand_over("one string too many"))?;
        Ok(self.constant(Scalar::Text(text)))
    }

    fn known(&self, register: Register) -> Option<Scalar> {
        let place = usize::from(register.0);
        (self.holds[place] == Holds::Constant).then(|| self.routine.registers[place])
    }

    fn known_text(&self, shape: &Shape<'_>) -> Option<String> {
        let Shape::Scalar(register) = shape else { return None };
        self.routine.texts.of(self.known(*register)?).map(str::to_owned)
    }

    fn scalar(&mut self, shape: &Shape<'_>) -> Lowered<Register> {
        match shape {
            Shape::Scalar(register) => Ok(*register),
            _ => Err(self.hand_over("a list, a dict or an object as a value")),
        }
    }

    fn unary(&mut self, function: Unary, of: Register) -> Register {
        match self.known(of).and_then(|value| function.apply(value)) {
            Some(value) => self.constant(value),
            None => self.result(|to| Op::Unary { to, function, of }),
        }
    }

    fn binary(&mut self, function: Binary, left: Register, right: Register) -> Register {
        match self.known(left).zip(self.known(right)).and_then(|(left, right)| function.apply(left, right)) {
            Some(value) => self.constant(value),
            None => self.result(|to| Op::Binary { to, function, left, right }),
        }
    }

    /// The operations of a part, to be placed later, and the fuel that running them takes.
    fn aside<T>(&mut self, part: impl FnOnce(&mut Self) -> T) -> (T, Vec<Op>, u16) {
        let (before, nodes) = (std::mem::take(&mut self.routine.ops), self.nodes);
        let value = part(self);
        (value, std::mem::replace(&mut self.routine.ops, before), (self.nodes + 1 - nodes) as u16)
    }

    fn variables(&mut self) -> &mut Variables<'a> {
        &mut self.scopes[self.frames.last().expect("every statement is in a call").scope].variables
    }

    /// Takes one of two ways by the truth of `test`, and joins their values and their variables.
    fn choose(
        &mut self,
        test: Register,
        then: impl FnOnce(&mut Self) -> Lowered<Shape<'a>>,
        otherwise: impl FnOnce(&mut Self) -> Lowered<Shape<'a>>,
    ) -> Lowered<Shape<'a>> {
        if let Some(known) = self.known(test) {
            return if known.is_true() { then(self) } else { otherwise(self) };
        }
        let before = self.variables().clone();
        let size = |variable: &Variable<'_>| if let Variable::Is(shape) = variable { shape.size() } else { 1 };
        self.spend(before.values().map(size).sum::<usize>() / COPIES_IN_NODE)?;
        let (first, first_ops, _) = self.aside(then);
        let after_first = std::mem::replace(self.variables(), before);
        let (second, second_ops, _) = self.aside(otherwise);
        let (mut ways, is_first_open) = ([first_ops, second_ops], first.is_ok());
        let joined = match (first, second) {
            (Ok(first), Ok(second)) => {
                self.join_variables(after_first, &mut ways);
                Ok(self.join(&first, &second, &mut ways))
            }
            (Ok(first), Err(Ended)) => {
                *self.variables() = after_first;
                Ok(Some(first))
            }
            (Err(Ended), second) => second.map(Some),
        };

        let ([first, second], [middle, end]) = (ways, [self.label(), self.label()]);
        let skip = (is_first_open && !second.is_empty()).then_some(Op::Jump(end));
        self.emit(Op::JumpUnless(test, middle));
        self.routine.ops.extend(first.into_iter().chain(skip).chain([Op::Label(middle)]).chain(second));
        self.emit(Op::Label(end));
        joined?.ok_or_else(|| self.hand_over("a choice between lists, functions or objects"))
    }

    fn join_variables(&mut self, first: Variables<'a>, ways: &mut [Vec<Op>; 2]) {
        for (name, second) in std::mem::take(self.variables()) {
            let joined = match (first.get(name), second) {
                (Some(Variable::Is(first)), Variable::Is(second)) => self.join(first, &second, ways).map(Variable::Is),
                (first, second) => Some(second).filter(|second| first == Some(second)),
            };
            self.variables().extend(joined.map(|variable| (name, variable)));
        }
    }

    /// A shape that is `first` at the end of one way, and `second` at the end of the other.
    fn join(&mut self, first: &Shape<'a>, second: &Shape<'a>, ways: &mut [Vec<Op>; 2]) -> Option<Shape<'a>> {
        if first == second {
            return Some(first.clone());
        }
        let joined = self.room_for(first)?;
        let copies = [copies(first, &joined)?, copies(second, &joined)?];
        ways.iter_mut().zip(copies).for_each(|(way, copies)| way.extend(copies));
        Some(joined)
    }

    /// Fresh registers for a scalar, or for a sequence of them.
    fn room_for(&mut self, shape: &Shape<'a>) -> Option<Shape<'a>> {
        match shape {
            _ if self.nodes > MAX_NODES.into() => None,
            Shape::Scalar(_) => Some(Shape::Scalar(self.fresh())),
            Shape::Sequence(items) => {
                items.iter().map(|item| self.room_for(item)).collect::<Option<_>>().map(Shape::Sequence)
            }
            _ => None,
        }
    }
}

fn copies(shape: &Shape<'_>, room: &Shape<'_>) -> Option<Vec<Op>> {
    match (shape, room) {
        (&Shape::Scalar(from), &Shape::Scalar(to)) => Some(vec![Op::Copy { to, from }]),
        (Shape::Sequence(items), Shape::Sequence(room)) if items.len() == room.len() => {
            let each = items.iter().zip(room.iter()).map(|(item, room)| copies(item, room));
            Some(each.collect::<Option<Vec<_>>>()?.into_iter().flatten().collect())
        }
        _ => None,
    }
}
