//! Reading that stops at the limits on a file and on a line.

use std::cell::Cell;
use std::io::{self, Read, Take};

use crate::records::line_ends;
use crate::{Error, MAX_LINE_BYTES, MAX_TEXT_BYTES};

const CHUNK_BYTES: u64 = 64 << 10;

/// Fails past the limit on a file.
pub struct Capped<R>(Take<R>);

impl<R: Read> Capped<R> {
    pub fn new(input: R) -> Self {
        Self(input.take(MAX_TEXT_BYTES + 1))
    }
}

impl<R: Read> Read for Capped<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.0.read(buffer)?;
        if self.0.limit() == 0 { Err(io::Error::other(Error::TooLarge)) } else { Ok(count) }
    }
}

pub fn whole(mut input: impl Read) -> Result<Vec<u8>, Error> {
    let mut bytes = Vec::new();
    input.read_to_end(&mut bytes)?;
    Ok(bytes)
}

/// All of a text, unless one of its lines is too long.
pub fn lines(mut input: impl Read) -> Result<Vec<u8>, Error> {
    let is_end = |byte: &u8| matches!(byte, b'\r' | b'\n');
    let (mut bytes, mut line_start) = (Vec::new(), 0);
    loop {
        let known = bytes.len();
        if input.by_ref().take(CHUNK_BYTES).read_to_end(&mut bytes)? == 0 {
            return Ok(bytes);
        }
        let chunk = &bytes[known..];
        if known + chunk.iter().position(is_end).unwrap_or(chunk.len()) - line_start > MAX_LINE_BYTES {
            return Err(Error::LongLine { line: line_ends(&bytes[..line_start]) + 1 });
        }
        line_start = chunk.iter().rposition(is_end).map_or(line_start, |end| known + end + 1);
    }
}

/// Counts for a format in which a row is no line, and whose parser says where one ends.
#[derive(Default)]
pub struct RowMeter {
    rows: Cell<u64>,
    bytes: Cell<usize>,
}

pub struct Metered<'a, R>(&'a RowMeter, R);

impl RowMeter {
    pub fn watch<R>(&self, input: R) -> Metered<'_, R> {
        Metered(self, input)
    }

    pub fn end_row(&self) {
        self.rows.update(|rows| rows + 1);
        self.bytes.set(0);
    }
}

impl<R: Read> Read for Metered<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let Self(meter, input) = self;
        if meter.bytes.get() > MAX_LINE_BYTES {
            return Err(io::Error::other(Error::LongLine { line: meter.rows.get() + 1 }));
        }
        input.read(buffer).inspect(|count| meter.bytes.update(|bytes| bytes + count))
    }
}
