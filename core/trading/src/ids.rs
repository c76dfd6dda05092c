//! Identifiers. None is random: each is a counter, so a rerun gives the same ones.

use serde::{Deserialize, Serialize};

macro_rules! ids {
    ($($(#[$doc:meta])* $name:ident($inner:ty);)*) => {$(
        $(#[$doc])*
        #[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
        pub struct $name(pub $inner);

        impl std::fmt::Display for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                self.0.fmt(f)
            }
        }
    )*};
}

ids! {
    /// A strategy's, a trader's or a bot's account. It also identifies the strategy.
    AccountId(u64);
    /// Up to 64 strategies of one sweep: the unit of stored state and of sandbox work.
    ChunkId(u64);
    /// The strategies that one `strategy add` made.
    SweepId(u64);
    SymbolId(u32);
    /// One symbol's bars at one timeframe, or a universe's moments.
    StreamId(u32);
    /// Counts an account's orders from 1, rejected ones included.
    OrderNumber(u64);
    /// Counts an account's fills and adjustments from 1.
    TradeNumber(u64);
    /// The unit of ownership.
    Shard(u8);
}

impl SymbolId {
    /// No symbol's. The books keep interest under it.
    pub const CASH: Self = Self(0);
}

impl Shard {
    pub const COUNT: usize = 128;

    /// A strategy's account is in its chunk's shard instead.
    pub fn of_trader(account: AccountId) -> Self {
        Self((account.0 % Self::COUNT as u64) as u8)
    }

    pub fn all() -> impl Iterator<Item = Self> {
        (0..Self::COUNT as u8).map(Self)
    }
}

impl ChunkId {
    pub const MAX_MEMBERS: usize = 64;

    pub fn shard(self) -> Shard {
        Shard((self.0 % Shard::COUNT as u64) as u8)
    }
}
