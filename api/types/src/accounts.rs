//! Accounts for traders and bots.

use picket_trading::{AccountId, Money, Shard, Terms, Time};
use serde::{Deserialize, Serialize};
use strum::{Display, EnumString, IntoStaticStr};
use utoipa::ToSchema;

use crate::opening::with_opening;

with_opening! {
    pub struct NewAccount {
        #[schema(example = "alice", min_length = 1)]
        pub name: String,
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema, Display, EnumString, IntoStaticStr)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum AccountKind {
    Strategy,
    Trader,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct Profile {
    #[schema(value_type = u64)]
    pub id: AccountId,
    pub name: String,
    pub kind: AccountKind,
    pub board: Option<String>,
    #[schema(value_type = u8)]
    pub shard: Shard,
    pub opening_cash: Money,
    pub terms: Terms,
    pub opened_at: Time,
    /// Absent for a strategy, and after a revocation.
    pub token_issued_at: Option<Time>,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct Issued {
    #[serde(flatten)]
    pub account: Profile,
    /// Shown only this once.
    pub token: String,
}
