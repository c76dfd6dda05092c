//! From a file's bytes to delimited text, whatever it is packed or stored in.
//!
//! Text is unpacked and decoded as it is read, so that `bounds` can stop a bad file early.

use std::fs::File;
use std::io::{self, BufReader, Cursor, Read, Seek};

use encoding_rs_io::DecodeReaderBytesBuilder;
use flate2::read::MultiGzDecoder;
use zip::ZipArchive;

use crate::bounds::{self, Capped};
use crate::{Error, ReadOptions, tables};

const ZIP: &[u8] = b"PK\x03\x04";
const GZIP: &[u8] = &[0x1f, 0x8b];
/// Enough to tell a format by, also after blank lines.
const HEAD_BYTES: u64 = 4 << 10;

#[derive(Clone)]
pub struct Text {
    pub text: String,
    /// That of its first line. A header that the file keeps apart from its rows is line 0.
    pub first_line: u64,
    /// Some bytes were no text in its encoding.
    pub is_garbled: bool,
}

/// The start of an input, and a reader of all of it.
fn peek(mut input: impl Read) -> io::Result<(Vec<u8>, impl Read)> {
    let mut head = Vec::new();
    input.by_ref().take(HEAD_BYTES).read_to_end(&mut head)?;
    Ok((head.clone(), Cursor::new(head).chain(input)))
}

pub fn of_file(mut file: File, options: &ReadOptions) -> Result<Text, Error> {
    if file.metadata()?.is_file() {
        let is_zip = peek(&file)?.0.starts_with(ZIP);
        file.rewind()?;
        if is_zip {
            return only_file(BufReader::new(file), options);
        }
    }
    of_stream(file, options)
}

pub fn of_stream(input: impl Read, options: &ReadOptions) -> Result<Text, Error> {
    let (head, mut input) = peek(Capped::new(input))?;
    // An archive lists its files at its end.
    if head.starts_with(ZIP) {
        only_file(Cursor::new(bounds::whole(input)?), options)
    } else {
        unzipped(&mut input, options)
    }
}

fn unzipped(input: &mut dyn Read, options: &ReadOptions) -> Result<Text, Error> {
    let (head, mut input) = peek(Capped::new(input))?;
    if head.starts_with(GZIP) {
        unpacked(&mut MultiGzDecoder::new(input), options)
    } else {
        unpacked(&mut input, options)
    }
}

fn unpacked(input: &mut dyn Read, options: &ReadOptions) -> Result<Text, Error> {
    let (head, mut input) = peek(Capped::new(input))?;
    let table = |text| Text { text, first_line: 0, is_garbled: false };
    let encoding = options.encoding.map(|encoding| encoding.0);
    match &head[..] {
        [b'P', b'A', b'R', b'1', ..] => tables::parquet(bounds::whole(input)?).map(table),
        [b'A', b'R', b'R', b'O', b'W', b'1', ..] | [b'F', b'E', b'A', b'1', ..] => {
            tables::feather(bounds::whole(input)?).map(table)
        }
        _ if encoding.is_some() || encoding_rs::Encoding::for_bom(&head).is_some() => {
            decoded(&mut DecodeReaderBytesBuilder::new().encoding(encoding).bom_override(true).build(input))
        }
        _ => decoded(&mut input),
    }
}

fn decoded(input: &mut dyn Read) -> Result<Text, Error> {
    let (head, input) = peek(Capped::new(input))?;
    let mut marks = head.iter().filter(|byte| !byte.is_ascii_whitespace());
    if let (Some(b'['), Some(b'[' | b'{' | b']')) | (Some(b'{'), Some(b'"' | b'}')) = (marks.next(), marks.next()) {
        // Stray bytes in a field of text are no reason to refuse the candles.
        return tables::json(DecodeReaderBytesBuilder::new().encoding(Some(encoding_rs::UTF_8)).build(input));
    }
    let (text, is_garbled) = match String::from_utf8(bounds::lines(input)?) {
        Ok(text) => (text, false),
        Err(error) => (String::from_utf8_lossy(error.as_bytes()).into_owned(), true),
    };
    Ok(Text { text, first_line: 1, is_garbled })
}

fn only_file(archive: impl Read + Seek, options: &ReadOptions) -> Result<Text, Error> {
    let unreadable = |error| Error::unreadable("a zip archive", error);
    let mut archive = ZipArchive::new(archive).map_err(unreadable)?;
    let mut files = Vec::new();
    for index in 0..archive.len() {
        let entry = archive.by_index_raw(index).map_err(unreadable)?;
        let name = String::from_utf8_lossy(entry.name_raw()).into_owned();
        if name == "[Content_Types].xml" || name == "META-INF/manifest.xml" {
            return Err(Error::Workbook);
        } else if entry.is_file()
            && !name.split('/').any(|part| part == "__MACOSX" || part.starts_with("._") || part == ".DS_Store")
        {
            files.push((index, name));
        }
    }
    // HistData and others put a note beside the bars.
    if files.iter().any(|(_, name)| name.to_lowercase().ends_with(".csv")) {
        files.retain(|(_, name)| !name.to_lowercase().ends_with(".txt"));
    }
    match &files[..] {
        [] => Err(Error::Empty),
        [(index, _)] => unzipped(&mut archive.by_index(*index).map_err(unreadable)?, options),
        [(_, first), (_, other), ..] => Err(Error::SeveralFiles { first: first.clone(), other: other.clone() }),
    }
}
