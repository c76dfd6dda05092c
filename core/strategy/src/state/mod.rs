//! A chunk's state as it is stored.

mod format1;

use std::borrow::Cow;

use picket_trading::{Account, AccountId, Format, OrderNumber, SweepId};
use serde::{Deserialize, Serialize};

use crate::Shortage;
use crate::chunk::Chunk;

/// The layout of a [`ChunkState`], to be stored beside it.
pub const STATE_FORMAT: u16 = 2;
const _: () = assert!(Account::FORMAT == 2, "a state holds accounts, so it needs a new format too");

/// All that a chunk's strategies remember. Equal states have equal bytes, and a bar on which
/// nothing happens leaves them unchanged.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct ChunkState(bytes::Bytes);

#[derive(Debug, thiserror::Error)]
pub enum StateError {
    #[error("it has state format {0}, and this build reads formats 1 to {STATE_FORMAT}")]
    Format(u16),
    #[error("its state is damaged: {0}")]
    Damaged(#[from] postcard::Error),
}

/// What others need to know of one strategy in a state.
pub struct Standing {
    pub account: AccountId,
    pub last_order: OrderNumber,
    /// Whether it has met a bar since it was started or updated.
    pub has_begun: bool,
    /// What its script lacked at the last moment.
    pub waits_for: Option<Shortage>,
}

impl ChunkState {
    /// Takes bytes of the present format.
    pub fn from_bytes(bytes: Vec<u8>) -> Self {
        Self(bytes.into_boxed_slice().into())
    }

    /// Takes bytes of any released format.
    pub fn read(format: u16, bytes: Vec<u8>) -> Result<Self, StateError> {
        match format {
            1 => Ok(Self::encode(&format1::read(&bytes)?)),
            STATE_FORMAT => Ok(Self::from_bytes(bytes)),
            _ => Err(StateError::Format(format)),
        }
    }

    pub fn as_bytes(&self) -> &[u8] {
        &self.0
    }

    /// Its bytes, for builds that read no newer `format`.
    pub fn written_as(&self, _format: Format) -> Cow<'_, [u8]> {
        const { assert!(STATE_FORMAT <= Format::OLDEST_WRITTEN.0, "it must be able to write its older versions") };
        self.as_bytes().into()
    }

    pub(crate) fn encode(chunk: &Chunk) -> Self {
        let bytes = postcard::to_extend(chunk, Vec::with_capacity(128 * chunk.strategies.len()));
        Self::from_bytes(bytes.expect("a vector takes any length"))
    }

    pub(crate) fn decode(&self) -> postcard::Result<Chunk> {
        postcard::from_bytes(&self.0)
    }

    /// The number of its strategies, without decoding them.
    pub fn size(&self) -> usize {
        postcard::take_from_bytes(&self.0).map_or(0, |(count, _)| count)
    }

    /// Its sweep and its accounts. It reads the whole state, so it finds any damage.
    pub fn roll(&self) -> Result<(SweepId, Vec<AccountId>), StateError> {
        let chunk = self.decode()?;
        Ok((chunk.sweep, chunk.strategies.iter().map(|strategy| strategy.id).collect()))
    }

    pub fn members(&self) -> Result<Vec<Standing>, StateError> {
        let members = self.decode()?.strategies.into_iter().map(|strategy| Standing {
            account: strategy.id,
            last_order: strategy.account.last_order(),
            has_begun: strategy.warm_up.is_some(),
            waits_for: strategy.waits_for.as_deref().cloned(),
        });
        Ok(members.collect())
    }
}
