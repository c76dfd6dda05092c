//! A list of symbols on the command line.

use std::collections::HashSet;
use std::fs::File;
use std::io::{self, Read};
use std::str::FromStr;

use encoding_rs_io::DecodeReaderBytesBuilder;
use picket_trading::MAX_SYMBOLS;

/// Four times what the most symbols take with the longest names.
const MAX_FILE_BYTES: u64 = 4 << 20;

/// `A,B,C`, or `@FILE` with symbols between commas or blanks, and `#` before a comment. At least one, each once.
#[derive(Debug, Clone)]
pub struct SymbolList(pub Vec<String>);

impl FromStr for SymbolList {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let symbols: Vec<String> = match text.strip_prefix('@') {
            Some(path) => {
                let text = read(path).map_err(|error| format!("cannot read {path}: {error}"))?;
                let lines = text.split(['\n', '\r']).filter_map(|line| line.split('#').next());
                let words = lines.flat_map(|line| line.split(|c: char| c == ',' || c.is_whitespace()));
                words.map(|word| word.trim_matches('"')).filter(|word| !word.is_empty()).map(String::from).collect()
            }
            None => text.split(',').map(str::trim).filter(|symbol| !symbol.is_empty()).map(String::from).collect(),
        };
        let mut seen = HashSet::new();
        if let Some(repeated) = symbols.iter().find(|symbol| !seen.insert(*symbol)) {
            Err(format!("it names {repeated} twice"))
        } else if symbols.is_empty() {
            Err("it names no symbol".into())
        } else if symbols.len() > MAX_SYMBOLS {
            Err(format!("it names {} symbols, and at most {MAX_SYMBOLS} are allowed", symbols.len()))
        } else {
            Ok(Self(symbols))
        }
    }
}

fn read(path: &str) -> io::Result<String> {
    let mut file = File::open(path)?.take(MAX_FILE_BYTES + 1);
    let text = io::read_to_string(DecodeReaderBytesBuilder::new().strip_bom(true).build(&mut file));
    if file.limit() == 0 {
        Err(io::Error::other(format!("it is larger than {} MiB", MAX_FILE_BYTES >> 20)))
    } else {
        text
    }
}
