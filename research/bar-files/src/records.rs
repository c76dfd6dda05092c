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
            if self.record.iter().all(|cell| cell.trim().is_empty()) {
                continue;
            }
            // The reader's own count misses blank lines and lone carriage returns.
            let mut offset = self.base + self.record.position()?.byte() as usize;
            offset += self.text[offset..].iter().take_while(|byte| matches!(byte, b'\r' | b'\n')).count();
            let mut previous = 0;
            for &byte in &self.text[self.place.offset..offset] {
                self.place.line += u64::from(byte == b'\r' || byte == b'\n' && previous != b'\r');
                previous = byte;
            }
            self.place.offset = offset;
            return Some((self.place, &self.record));
        }
        None
    }
}

/// A cell without its padding. Quotes stay in a cell when a space comes before them.
pub fn cell(record: &StringRecord, column: usize) -> &str {
    record.get(column).unwrap_or_default().trim().trim_matches('"')
}
