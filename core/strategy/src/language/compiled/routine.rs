//! A compiled `on_bar`: operations on registers, with its helpers written out in place.

use super::readings::Site;
use super::scalar::{Binary, Scalar, Texts, Unary};
use crate::language::bar_view::{Count, Measure};
use crate::language::context::{Figure, Records};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Register(pub u16);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Label(pub u16);

/// One for all the strategies of a script.
pub struct Routine {
    pub(super) ops: Vec<Op>,
    /// The place in `ops` of each label.
    pub(super) labels: Vec<usize>,
    /// As a call finds them. Those of constants are never written.
    pub(super) registers: Vec<Scalar>,
    pub(super) params: Vec<(String, Register)>,
    pub(super) texts: Texts,
    pub(super) sites: Vec<Site>,
    /// What a call costs without the turns of its loops.
    pub(super) fuel: u32,
}

/// Which bar a reading ends at.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Look {
    pub ago: Register,
    /// How far back the side of a crossing that it is in is being worked out.
    pub shift: Register,
    pub timeframe: Option<Register>,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum BarField {
    Measure(Measure),
    Count(Count),
}

#[derive(Debug, Clone, Copy)]
pub enum Sizing {
    /// `order`.
    By,
    Target,
    Share,
}

/// The arguments of a function that orders.
#[derive(Debug)]
pub struct Ticket {
    pub sizing: Sizing,
    pub size: Register,
    /// `stop_loss`, `take_profit` and `trail`.
    pub exits: [Option<Register>; 3],
    /// `limit`, `stop`, `bars` and `reduce_only`.
    pub conditions: [Option<Register>; 4],
}

/// A `range`, as it is gone through.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Stride {
    pub next: Register,
    pub stop: Register,
    pub step: Register,
}

/// A crossing's two sides at one bar, how far back that is, and where its answer goes.
#[derive(Debug, Clone, Copy)]
pub struct Sides {
    pub over: Register,
    pub under: Register,
    pub back: Register,
    pub to: Register,
}

#[derive(Debug, Clone, Copy)]
pub enum Requirement {
    /// As an argument of `range`.
    SmallInt,
    True,
    NoFloat,
}

#[derive(Debug)]
#[repr(u8)]
pub enum Op {
    Copy {
        to: Register,
        from: Register,
    },
    Unary {
        to: Register,
        function: Unary,
        of: Register,
    },
    Binary {
        to: Register,
        function: Binary,
        left: Register,
        right: Register,
    },
    Require(Requirement, Register),

    /// Only while the routine is being made.
    Label(Label),
    Jump(Label),
    JumpUnless(Register, Label),
    /// Takes the next number, or leaves the loop.
    Turn {
        to: Register,
        stride: Stride,
        fuel: u16,
        end: Label,
    },
    Return,
    HandOver,

    Figure {
        to: Register,
        figure: Figure,
    },
    Length {
        to: Register,
        records: Records,
    },
    /// Of the bar that has just closed.
    Now {
        to: Register,
        field: BarField,
    },
    Bar {
        to: Register,
        field: BarField,
        look: Look,
    },
    /// Fills a register for each of the reading's lines.
    Read {
        to: Register,
        site: u16,
        ago: Register,
        shift: Register,
    },

    /// Goes on, one bar back, only if `over` is above `under`.
    Cross {
        sides: Sides,
        end: Label,
    },
    /// Moves the readings that follow `back` bars further than `outer`.
    Shift {
        to: Register,
        outer: Register,
        back: Register,
        fuel: u16,
    },
    /// Goes round again while the two tie.
    CrossEarlier {
        sides: Sides,
        again: Label,
    },

    /// Without `otherwise`, the key must be there.
    Recall {
        to: Register,
        key: Register,
        otherwise: Option<Register>,
    },
    Remembers {
        to: Register,
        key: Register,
    },
    Remember {
        key: Register,
        value: Register,
    },
    Forget(Register),
    Remembered {
        to: Register,
    },

    Order {
        to: Register,
        ticket: Box<Ticket>,
    },
    Cancel {
        to: Register,
        id: Register,
    },
    CancelAll,
    Print(Box<[Register]>),
}
