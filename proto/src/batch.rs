//! A shard's next piece of input.

use std::ops::Range;

use picket_trading::{BarNumber, ChunkId, Command, StreamId};
use prost::Message;

use crate::{Body, COMMAND_FORMAT, DecodeError, MESSAGE_FORMAT, all, wire};

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Batch {
    /// At most one for each stream. A batch without any gives its shard another turn at its arrears.
    pub stretches: Vec<BatchStretch>,
}

/// Names its bars rather than carrying them: they are stored first and never change.
#[derive(Debug, Clone, PartialEq)]
pub struct BatchStretch {
    pub stream: StreamId,
    pub bars: Range<BarNumber>,
    /// In order, each with a `from_bar` from `bars.start` to `bars.end` inclusive.
    pub commands: Vec<ChunkCommand>,
}

#[derive(Debug, Clone, PartialEq)]
pub struct ChunkCommand {
    pub chunk: ChunkId,
    pub from_bar: BarNumber,
    pub command: Command,
}

impl Body for Batch {
    const FORMAT: u16 = MESSAGE_FORMAT;

    fn encode(&self) -> Vec<u8> {
        let command = |c: &ChunkCommand| wire::ChunkCommand {
            chunk: c.chunk.0,
            from_bar: c.from_bar.0,
            command: c.command.encode(),
            command_format: COMMAND_FORMAT.into(),
        };
        let stretch = |s: &BatchStretch| wire::BatchStretch {
            stream: s.stream.0,
            first_bar: s.bars.start.0,
            end_bar: s.bars.end.0,
            commands: s.commands.iter().map(command).collect(),
        };
        wire::Batch { stretches: self.stretches.iter().map(stretch).collect() }.encode_to_vec()
    }

    fn decode(bytes: &[u8]) -> Result<Self, DecodeError> {
        read(wire::Batch::decode(bytes)?)
    }
}

pub(crate) fn read(batch: wire::Batch) -> Result<Batch, DecodeError> {
    let stretches = all(batch.stretches, |stretch| {
        let mut earliest = stretch.first_bar;
        let commands = all(stretch.commands, |c| {
            if !(earliest..=stretch.end_bar).contains(&c.from_bar) {
                return Err(DecodeError::Field("command's bar"));
            }
            earliest = c.from_bar;
            Ok(ChunkCommand {
                chunk: ChunkId(c.chunk),
                from_bar: BarNumber(c.from_bar),
                command: Command::decode_format(c.command_format, &c.command)?,
            })
        })?;
        Ok(BatchStretch {
            stream: StreamId(stretch.stream),
            bars: BarNumber(stretch.first_bar)..BarNumber(stretch.end_bar),
            commands,
        })
    })?;
    Ok(Batch { stretches })
}
