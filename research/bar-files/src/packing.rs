//! From a file's bytes to delimited text, whatever it is packed or stored in.

use std::io::{Cursor, Read};

use encoding_rs_io::DecodeReaderBytesBuilder;
use flate2::read::MultiGzDecoder;
use zip::ZipArchive;

use crate::{Error, MAX_TEXT_BYTES, ReadOptions, tables};

pub struct Text {
    pub text: String,
    /// That of its first line. A header that the file keeps apart from its rows is line 0.
    pub first_line: u64,
    /// Some bytes were no text in its encoding.
    pub is_garbled: bool,
}

pub fn text(input: impl Read, options: &ReadOptions) -> Result<Text, Error> {
    let mut bytes = bounded(input)?;
    if bytes.starts_with(b"PK\x03\x04") {
        bytes = only_file(&bytes)?;
    }
    if bytes.starts_with(&[0x1f, 0x8b]) {
        bytes = bounded(MultiGzDecoder::new(&bytes[..]))?;
    }
    let table = |text| Text { text, first_line: 0, is_garbled: false };
    match &bytes[..] {
        [b'P', b'A', b'R', b'1', ..] => return tables::parquet(bytes).map(table),
        [b'A', b'R', b'R', b'O', b'W', b'1', ..] | [b'F', b'E', b'A', b'1', ..] => {
            return tables::feather(bytes).map(table);
        }
        _ => {}
    }
    let encoding = options.encoding.map(|encoding| encoding.0);
    if encoding.is_some() || encoding_rs::Encoding::for_bom(&bytes).is_some() {
        bytes = bounded(DecodeReaderBytesBuilder::new().encoding(encoding).bom_override(true).build(&bytes[..]))?;
    }
    let (text, is_garbled) = match String::from_utf8(bytes) {
        Ok(text) => (text, false),
        Err(error) => (String::from_utf8_lossy(error.as_bytes()).into_owned(), true),
    };
    let whole = text.trim();
    let is_json = whole.strip_prefix('[').is_some_and(|rest| rest.trim_start().starts_with(['[', '{', ']']))
        || whole.starts_with('{') && whole.ends_with('}');
    if is_json { tables::json(&text) } else { Ok(Text { text, first_line: 1, is_garbled }) }
}

pub fn bounded(input: impl Read) -> Result<Vec<u8>, Error> {
    let mut bytes = Vec::new();
    if input.take(MAX_TEXT_BYTES + 1).read_to_end(&mut bytes)? as u64 > MAX_TEXT_BYTES {
        Err(Error::TooLarge)
    } else {
        Ok(bytes)
    }
}

fn only_file(archive: &[u8]) -> Result<Vec<u8>, Error> {
    let unreadable = |error| Error::unreadable("a zip archive", error);
    let mut archive = ZipArchive::new(Cursor::new(archive)).map_err(unreadable)?;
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
        [(index, _)] => bounded(archive.by_index(*index).map_err(unreadable)?),
        [(_, first), (_, other), ..] => Err(Error::SeveralFiles { first: first.clone(), other: other.clone() }),
    }
}
