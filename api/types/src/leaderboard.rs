//! The public ranking by net P&L.

use picket_trading::{AccountId, Money};
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use crate::AccountKind;

#[derive(Serialize, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct StandingsQuery {
    /// Rank only the accounts of this board.
    #[param(nullable = false)]
    pub board: Option<String>,
    /// How many ranks to skip.
    #[serde(default)]
    #[param(maximum = 1000000000)]
    pub offset: u32,
    #[serde(alias = "top")]
    #[param(minimum = 1, maximum = 1000, default = 20, nullable = false)]
    pub limit: Option<u32>,
}

#[derive(Serialize, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct RankQuery {
    /// Rank only among the accounts of this board.
    #[param(nullable = false)]
    pub board: Option<String>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Standings {
    /// Accounts on the whole board.
    pub total: u64,
    pub entries: Vec<Ranking>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
#[schema(as = Entry)]
pub struct Ranking {
    /// From 1.
    pub rank: u64,
    #[schema(value_type = u64)]
    pub account: AccountId,
    pub name: String,
    pub kind: AccountKind,
    pub net_pnl: Money,
    /// Net P&L as a fraction of the opening cash.
    pub r#return: f64,
    pub trades: u64,
}
