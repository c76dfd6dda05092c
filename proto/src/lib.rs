//! The messages that services exchange, as domain types with a protobuf encoding.

mod batch;
mod command;
mod format1;
mod intents;
mod trades;

mod wire {
    include!(concat!(env!("OUT_DIR"), "/picket.v1.rs"));
}

use picket_trading::{Account, Format, Moment, Money, Price, Quantity};

pub use self::batch::{Batch, BatchStretch, ChunkCommand};
pub use self::intents::{IntentStretch, Intents};
pub use self::trades::{Origin, Trade, Trades};
pub use self::wire::Envelope;

/// The version of what the hops carry. A batch names that of each command in it.
pub const MESSAGE_FORMAT: u16 = 2;
/// A `Rejoin` names the version of the book in it.
pub const COMMAND_FORMAT: u16 = 2;

#[derive(Debug, thiserror::Error)]
pub enum DecodeError {
    #[error(transparent)]
    Protobuf(#[from] prost::DecodeError),
    #[error("its {0} is missing or out of range")]
    Field(&'static str),
    #[error("it has format {found}, and this build reads formats 1 to {newest}; upgrade it")]
    Format { found: u32, newest: u16 },
}

/// A value that is stored or sent as bytes.
pub trait Body: format1::Read {
    /// The version that `encode` writes and `decode` reads.
    const FORMAT: u16;

    fn encode(&self) -> Vec<u8>;
    fn decode(bytes: &[u8]) -> Result<Self, DecodeError>;

    /// Encodes it for builds that read no newer `format`. An encoding that has changed since the oldest
    /// that is written needs its own.
    fn encode_as(&self, _format: Format) -> Vec<u8> {
        const { assert!(Self::FORMAT <= Format::OLDEST_WRITTEN.0, "it must be able to write its older versions") };
        self.encode()
    }

    /// Decodes what was stored with a format version beside it.
    fn decode_format(format: u32, bytes: &[u8]) -> Result<Self, DecodeError> {
        match format {
            1 => Self::read(bytes),
            _ if format == u32::from(Self::FORMAT) => Self::decode(bytes),
            found => Err(DecodeError::Format { found, newest: Self::FORMAT }),
        }
    }
}

impl Body for Envelope {
    const FORMAT: u16 = MESSAGE_FORMAT;

    fn encode(&self) -> Vec<u8> {
        prost::Message::encode_to_vec(self)
    }

    fn decode(bytes: &[u8]) -> Result<Self, DecodeError> {
        Ok(prost::Message::decode(bytes)?)
    }
}

/// A book is private to the gateway, so it takes the smaller encoding.
impl Body for Account {
    const FORMAT: u16 = Account::FORMAT;

    fn encode(&self) -> Vec<u8> {
        postcard::to_stdvec(self).expect("writing to memory cannot fail")
    }

    fn decode(bytes: &[u8]) -> Result<Self, DecodeError> {
        postcard::from_bytes(bytes).map_err(|_| DecodeError::Field("book"))
    }
}

/// A universe may have thousands of seats in every moment, so it takes the smaller encoding too.
impl Body for Moment {
    const FORMAT: u16 = Moment::FORMAT;

    fn encode(&self) -> Vec<u8> {
        postcard::to_stdvec(self).expect("writing to memory cannot fail")
    }

    fn decode(bytes: &[u8]) -> Result<Self, DecodeError> {
        postcard::from_bytes(bytes).map_err(|_| DecodeError::Field("moment"))
    }
}

fn wide(units: i128) -> Option<wire::Int128> {
    Some(wire::Int128 { high: (units >> 64) as i64, low: units as u64 })
}

fn units(value: Option<wire::Int128>) -> Result<i128, DecodeError> {
    value.map(|value| i128::from(value.high) << 64 | i128::from(value.low)).ok_or(DecodeError::Field("amount"))
}

fn money(value: Option<wire::Int128>) -> Result<Money, DecodeError> {
    units(value).map(Money::from_units)
}

fn quantity(value: Option<wire::Int128>) -> Result<Quantity, DecodeError> {
    units(value).map(Quantity::from_units)
}

fn price(value: wire::Int128) -> Result<Price, DecodeError> {
    Price::from_units(units(Some(value))?).map_err(|_| DecodeError::Field("price"))
}

fn all<W, T>(items: Vec<W>, read: impl FnMut(W) -> Result<T, DecodeError>) -> Result<Vec<T>, DecodeError> {
    items.into_iter().map(read).collect()
}
