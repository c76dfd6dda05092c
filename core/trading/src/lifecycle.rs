//! Commands that start, steer and stop strategies. Each is addressed to one chunk.

use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{Account, AccountId, Money, SweepId, Terms, Timeframe};

/// SHA-256 of a script's source.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct ScriptHash(pub [u8; 32]);

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum Param {
    Bool(bool),
    Int(i64),
    /// Always finite.
    Float(f64),
    Text(String),
}

impl fmt::Display for Param {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Bool(value) => value.fmt(f),
            Self::Int(value) => value.fmt(f),
            Self::Float(value) => value.fmt(f),
            Self::Text(value) => value.fmt(f),
        }
    }
}

/// Every parameter of a script, defaults included.
pub type Params = BTreeMap<String, Param>;

/// Parameters as users see them.
pub fn params_json(params: &Params) -> Value {
    let value = |param: &Param| match param {
        Param::Bool(value) => Value::from(*value),
        Param::Int(value) => (*value).into(),
        Param::Float(value) => (*value).into(),
        Param::Text(value) => value.as_str().into(),
    };
    params.iter().map(|(name, param)| (name.as_str(), value(param))).collect()
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Member {
    pub account: AccountId,
    pub params: Params,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Start {
    pub sweep: SweepId,
    pub timeframe: Timeframe,
    pub script: ScriptHash,
    pub cash: Money,
    pub terms: Terms,
    pub members: Vec<Member>,
}

/// A stopped strategy ignores all of these but `Stop` and `Archive`.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum Command {
    /// Creates the chunk.
    Start(Start),
    /// The script is no longer called. Open orders keep working.
    Pause(Vec<AccountId>),
    /// Also lifts a quarantine.
    Resume(Vec<AccountId>),
    /// Resumes one strategy from the gateway's book, after the two disagreed.
    Rejoin(AccountId, Box<Account>),
    /// Cancels open orders and, with `flatten`, closes the positions at the next open.
    Stop { accounts: Vec<AccountId>, flatten: bool },
    /// Swaps script and parameters, keeps account and state, and lifts a quarantine.
    Update { script: ScriptHash, members: Vec<Member> },
    /// Stopped strategies leave the chunk, and meet no more bars. One that is closing its positions first
    /// finishes that, unless `at_once`.
    Archive { accounts: Vec<AccountId>, at_once: bool },
}

/// The reason of the verdict that carries out `strategy stop --now`.
pub const HALTED: &str = "the operator stopped it at once";
