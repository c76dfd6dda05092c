//! What goes into the step function, and what comes out.

use std::ops::Range;

use picket_trading::{
    AccountId, BarNumber, ChunkId, Command, Entry, Intent, OrderReport, OrderState, Purpose, Report, StreamId, Time,
    Waypoint,
};
use serde::{Deserialize, Serialize};

use crate::{Allowance, ChunkState, Usage};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum Input {
    Bars(Range<BarNumber>),
    /// One bar, for only some of the chunk's strategies.
    Part {
        bar: BarNumber,
        accounts: Range<AccountId>,
    },
    /// Comes after bar `from_bar - 1` and before bar `from_bar`.
    Command {
        from_bar: BarNumber,
        command: Command,
    },
}

impl Input {
    /// The bars from one waypoint up to another.
    pub fn between(from: Waypoint, to: Waypoint) -> impl Iterator<Item = Self> {
        let Range { start: nobody, end: everybody } = AccountId::ALL;
        let part = |bar, accounts: Range<AccountId>| (!accounts.is_empty()).then_some(Self::Part { bar, accounts });
        let whole = from.bar_of(nobody)..to.bar;
        let inputs = if from >= to {
            [None, None, None]
        } else if from.bar == to.bar {
            [part(from.bar, from.account..to.account), None, None]
        } else {
            let first = part(from.bar, from.account..everybody).filter(|_| from.account > nobody);
            [first, (!whole.is_empty()).then_some(Self::Bars(whole)), part(to.bar, nobody..to.account)]
        };
        inputs.into_iter().flatten()
    }

    pub fn start(&self) -> Waypoint {
        match *self {
            Self::Bars(Range { start: bar, .. }) | Self::Command { from_bar: bar, .. } => Waypoint::before(bar),
            Self::Part { bar, ref accounts } => Waypoint { bar, account: accounts.start },
        }
    }

    pub(crate) fn end(&self) -> Waypoint {
        match *self {
            Self::Bars(Range { end: bar, .. }) | Self::Command { from_bar: bar, .. } => Waypoint::before(bar),
            Self::Part { bar, ref accounts } if accounts.end == AccountId::ALL.end => Waypoint::before(bar + 1),
            Self::Part { bar, ref accounts } => Waypoint { bar, account: accounts.end },
        }
    }
}

/// One chunk's next inputs, in order.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Job {
    pub chunk: ChunkId,
    pub stream: StreamId,
    /// `None` until the chunk has had its `Start`.
    pub state: Option<ChunkState>,
    pub inputs: Vec<Input>,
    /// Those that an earlier run of these inputs issued.
    pub verdicts: Vec<Verdict>,
    /// The operator wants these stopped at once, so each one's next call from this bar on meets a verdict.
    pub halted: Vec<(AccountId, BarNumber)>,
}

/// Which of an outcome's intents, reports and entries are wanted.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Reporting {
    /// The gateway makes its own reports from them.
    #[default]
    Intents,
    Both,
    /// No intents. The entries instead, and only the reports of rejections, margin calls and symbols that ended.
    Results,
}

impl Reporting {
    #[inline]
    pub(crate) fn pass_on(self, account: AccountId, report: &Report, outcome: &mut Outcome) {
        let is_notable = |order: &OrderReport| {
            matches!(order.state, OrderState::Rejected(_))
                || matches!(order.purpose, Some(Purpose::MarginCall | Purpose::SymbolEnded))
        };
        if self == Self::Results
            && let Some(entry) = report.entry()
        {
            outcome.entries.push((account, entry));
        }
        if self == Self::Both || self == Self::Results && report.order().is_some_and(is_notable) {
            outcome.reports.push((account, *report));
        }
    }
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct RunOptions {
    pub reporting: Reporting,
    /// Fill in [`Outcome::trace`].
    pub trace: bool,
    /// Issue verdicts and count strikes. Shadows and replays only obey.
    pub judge: bool,
    /// Make every call in the interpreter. It changes only the speed.
    pub interpret: bool,
    /// For all the jobs together, which draw on it in their order. It also fills in [`Outcome::usage`].
    pub allowance: Option<Allowance>,
}

/// Each list is in the order of bars, and within a bar in the order of the chunk's members.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Outcome {
    /// `None` if it is unchanged.
    pub state: Option<ChunkState>,
    pub intents: Vec<Intent>,
    pub reports: Vec<(AccountId, Report)>,
    pub entries: Vec<(AccountId, Entry)>,
    pub logs: Vec<LogLine>,
    pub quarantines: Vec<Quarantine>,
    /// The new ones. Each also appears in `quarantines`.
    pub verdicts: Vec<Verdict>,
    pub trace: Vec<StateChange>,
    /// Each with the time of the moment at whose close its equity was gone.
    pub close_outs: Vec<(AccountId, Time)>,
    /// Calls of `on_bar`, and those that a warm-up saved.
    pub evaluations: u64,
    /// The inputs for which the allowance did not last.
    pub rest: Vec<Input>,
    pub usage: Usage,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct LogLine {
    pub account: AccountId,
    pub bar: BarNumber,
    pub time: Time,
    pub text: String,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Quarantine {
    pub account: AccountId,
    pub bar: BarNumber,
    pub time: Time,
    pub reason: String,
    pub line: Option<u32>,
}

/// A quarantine that a rerun might not reach by itself, since it depends on timing or on other
/// chunks. It takes the place of the strategy's call on that bar.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Verdict {
    pub account: AccountId,
    pub bar: BarNumber,
    pub reason: String,
}

/// A bar on which a strategy's `ctx.state` changed.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct StateChange {
    pub account: AccountId,
    pub bar: BarNumber,
    pub digest: u64,
    pub preview: String,
}
