//! The HTTP API's requests and answers. The services make these, the server documents them, and
//! the client reads them. A doc comment on a type or a field appears in the OpenAPI document.

mod accounts;
mod amount;
mod bars;
mod books;
mod cutover;
mod leaderboard;
mod name;
mod opening;
mod operations;
mod orders;
mod paging;
mod problem;
mod steering;
mod strategies;
mod universes;
mod upkeep;

pub use self::accounts::{AccountKind, Issued, NewAccount, Profile};
pub use self::bars::{BarsQuery, NewBar, Passed, Sender, StreamSummary, Tally};
pub use self::books::{
    AdjustmentRecord, Check, Counts, EntryKind, EquityRecord, FillRecord, Pnl, PortfolioChange, PositionRecord,
    PostTrade, SymbolTotal, Verification, VerifyQuery,
};
pub use self::cutover::{
    Author, Difference, Differences, DrillResult, Gate, GateWindow, Gates, Move, MoveKind, MoveTerms, Share,
};
pub use self::leaderboard::{RankQuery, Ranking, Standings, StandingsQuery};
pub use self::name::{NameError, check_name};
pub use self::opening::Opening;
pub use self::operations::{
    DeadLetter, FleetProgress, Formats, HopBacklog, OpenedLetter, Settled, StrategyCost, StuckShard, SweepArrears,
    SystemStatus, WorkerProgress,
};
pub use self::orders::{EventsQuery, OrderForm, OrderId, OrderQuery, OrderRecord};
pub use self::paging::{CURVE_POINTS, CurvePaging, Newest, PAGE_ROWS, Paging};
pub use self::problem::Problem;
pub use self::steering::{Steered, Stop, Update};
pub use self::strategies::{
    Added, LogRecord, NewStrategy, Shown, StrategyDetail, StrategyQuery, StrategyRecord, StrategyStatus, SweepStatus,
    SweepSummary, WarmUp,
};
pub use self::universes::{Awaited, SymbolChange, UniverseRecord};
pub use self::upkeep::{Act, ActKind, BarChange, Consent, DropBars, Extent, MendBars, Prices, Prune};

pub const PREFIX: &str = "/api/v1";
pub const IDEMPOTENCY_KEY: &str = "Idempotency-Key";
