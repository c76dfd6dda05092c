//! A chunk's state, decoded. A change of fields here is a new `STATE_FORMAT`.

use picket_trading::{
    Account, AccountId, Cancellation, Fill, OrderNumber, OrderState, Param, Params, Quantity, Rejection, Report,
    ScriptHash, Start, SweepId, SymbolId, Timeframe,
};
use serde::{Deserialize, Serialize};

use crate::warmth::{Needs, Shortage};

#[derive(Debug, Serialize, Deserialize)]
pub struct Chunk {
    /// First, so that the encoding starts with their number.
    pub strategies: Vec<Strategy>,
    /// In the order of first use, and none unused.
    pub programs: Vec<Program>,
    pub sweep: SweepId,
    pub timeframe: Timeframe,
    /// Since it was last encoded.
    #[serde(skip)]
    pub is_edited: bool,
}

/// What strategies that run the same script have in common.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Program {
    pub script: ScriptHash,
    pub param_names: Vec<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Mode {
    Running,
    Paused,
    Stopped,
    /// Stopped, and leaving once it has no open order.
    Archived,
    /// It has left, and is dropped before the chunk is stored.
    Gone,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Strategy {
    pub id: AccountId,
    /// An index into the chunk's programs.
    pub program: usize,
    pub params: Vec<Param>,
    pub mode: Mode,
    pub quarantined: bool,
    pub account: Account,
    /// `ctx.state`, encoded. Empty for an empty dict.
    pub memory: bytes::Bytes,
    /// Those that no completed call has seen yet.
    pub fills: Vec<Fill>,
    pub refusals: Vec<RefusedOrder>,
    /// What its script needs of a symbol. Worked out on its first bar, and again after an update.
    pub warm_up: Option<Needs>,
    /// Set while its script, or its last call, lacks this.
    pub waits_for: Option<Box<Shortage>>,
    /// While this stays the same, so does all else.
    #[serde(skip)]
    pub edits: u32,
}

/// An order, or the rest of one, that the account would not take.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub struct RefusedOrder {
    pub order: OrderNumber,
    pub symbol: SymbolId,
    pub quantity: Quantity,
    pub reason: Rejection,
}

impl Strategy {
    #[inline]
    pub fn is_called(&self) -> bool {
        self.mode == Mode::Running && !self.quarantined && !self.account.is_closed_out()
    }

    pub fn is_stopped(&self) -> bool {
        !matches!(self.mode, Mode::Running | Mode::Paused)
    }

    /// Whether it holds something for its next call.
    #[inline]
    pub fn has_news(&self) -> bool {
        !self.fills.is_empty() || !self.refusals.is_empty()
    }

    pub fn resume(&mut self) {
        self.mode = Mode::Running;
        self.quarantined = false;
    }

    /// Keeps for the script's next call what it may want to know.
    pub fn note(&mut self, report: &Report) {
        let Some(report) = report.order() else { return };
        if self.is_stopped() || self.account.is_closed_out() {
            return;
        }
        self.fills.extend(report.state.fill());
        let reason = match report.state {
            OrderState::Rejected(reason) => reason,
            OrderState::Cancelled(Cancellation::InsufficientEquity, _) => Rejection::InsufficientEquity,
            OrderState::Cancelled(Cancellation::TooLarge, _) => Rejection::TooLarge,
            _ => return,
        };
        let quantity = report.request.quantity - report.filled().map_or(Quantity::ZERO, |filled| filled.quantity);
        self.refusals.push(RefusedOrder { order: report.number, symbol: report.request.symbol, quantity, reason });
    }
}

impl Chunk {
    pub fn start(start: &Start) -> Self {
        let Start { sweep, timeframe, .. } = *start;
        let mut chunk = Self { strategies: Vec::new(), programs: Vec::new(), sweep, timeframe, is_edited: true };
        for member in &start.members {
            let program = chunk.program(start.script, &member.params);
            chunk.strategies.push(Strategy {
                id: member.account,
                program,
                params: member.params.values().cloned().collect(),
                mode: Mode::Running,
                quarantined: false,
                account: Account::open(start.cash, start.terms),
                memory: bytes::Bytes::new(),
                fills: Vec::new(),
                refusals: Vec::new(),
                warm_up: None,
                waits_for: None,
                edits: 0,
            });
        }
        chunk
    }

    /// The one way to change a strategy.
    #[inline]
    pub fn edit(&mut self, index: usize) -> &mut Strategy {
        self.is_edited = true;
        let strategy = &mut self.strategies[index];
        strategy.edits = strategy.edits.wrapping_add(1);
        strategy
    }

    pub fn reprogram(&mut self, index: usize, script: ScriptHash, params: &Params) {
        let program = self.program(script, params);
        let strategy = self.edit(index);
        strategy.program = program;
        strategy.params = params.values().cloned().collect();
        (strategy.warm_up, strategy.waits_for) = (None, None);
        self.drop_unused_programs();
    }

    pub fn drop_leavers(&mut self) {
        if self.strategies.extract_if(.., |strategy| strategy.mode == Mode::Gone).count() > 0 {
            self.drop_unused_programs();
        }
    }

    fn drop_unused_programs(&mut self) {
        let old = std::mem::take(&mut self.programs);
        for strategy in &mut self.strategies {
            strategy.program = intern(&mut self.programs, old[strategy.program].clone());
        }
    }

    fn program(&mut self, script: ScriptHash, params: &Params) -> usize {
        intern(&mut self.programs, Program { script, param_names: params.keys().cloned().collect() })
    }
}

fn intern(programs: &mut Vec<Program>, program: Program) -> usize {
    programs.iter().position(|known| *known == program).unwrap_or_else(|| {
        programs.push(program);
        programs.len() - 1
    })
}
