//! CSV records with the line numbers that an editor shows.

use csv::{ReaderBuilder, StringRecord};

/// Where a record starts.
#[derive(Debug, Clone, Copy)]
pub struct Place {
    offset: usize,
    pub line: u64,
}

impl Place {
    pub fn start(line: u64) -> Self {
        Self { offset: 0, line }
    }
}

pub struct Records<'a> {
    text: &'a [u8],
    reader: csv::Reader<&'a [u8]>,
    base: usize,
    place: Place,
    record: StringRecord,
}

impl<'a> Records<'a> {
    pub fn new(text: &'a [u8], separator: u8, from: Place) -> Self {
        let reader = ReaderBuilder::new()
            .has_headers(false)
            .flexible(true)
            .delimiter(separator)
            .from_reader(&text[from.offset..]);
        Self { text, reader, base: from.offset, place: from, record: StringRecord::new() }
    }

    /// The next record with something in it.
    pub fn advance(&mut self) -> Option<(Place, &StringRecord)> {
        // Flexible records from valid text in memory leave the reader nothing to fail on.
        while self.reader.read_record(&mut self.record).ok()? {
            if self.record.iter().all(|cell| !cell.starts_with(|c: char| c.is_ascii_digit()) && cell.trim().is_empty())
            {
                continue;
            }
            // The reader's own count misses blank lines and lone carriage returns.
            let mut offset = self.base + self.record.position()?.byte() as usize;
            offset += self.text[offset..].iter().take_while(|byte| matches!(byte, b'\r' | b'\n')).count();
            self.place.line += line_ends(&self.text[self.place.offset..offset]);
            self.place.offset = offset;
            return Some((self.place, &self.record));
        }
        None
    }
}

/// The loops have no branches, so that they take many bytes at a time.
pub fn line_ends(text: &[u8]) -> u64 {
    let ends = text.iter().fold(0u32, |ends, byte| ends.wrapping_add(matches!(byte, b'\r' | b'\n').into()));
    let is_pair = |(one, next): (&u8, &u8)| u32::from((*one == b'\r') & (*next == b'\n'));
    let pairs = if ends > 1 { text.iter().zip(&text[1..]).map(is_pair).fold(0, u32::wrapping_add) } else { 0 };
    (ends - pairs).into()
}

/// A cell without its padding. Quotes stay in a cell when a space comes before them.
#[inline]
pub fn cell(record: &StringRecord, column: usize) -> &str {
    let cell = record.get(column).unwrap_or_default();
    match cell.as_bytes() {
        [b'0'..=b'9', .., b'0'..=b'9'] | [b'0'..=b'9'] | [] => cell,
        _ => cell.trim().trim_matches('"'),
    }
}
