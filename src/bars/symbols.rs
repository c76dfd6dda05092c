//! A list of symbols on the command line.

use std::collections::HashSet;
use std::fs::File;
use std::io;
use std::str::FromStr;

use encoding_rs_io::DecodeReaderBytesBuilder;
use picket_trading::MAX_SYMBOLS;

/// `A,B,C`, or `@FILE` with symbols between commas or blanks, and `#` before a comment. At least one, each once.
#[derive(Debug, Clone)]
pub struct SymbolList(pub Vec<String>);

impl FromStr for SymbolList {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let symbols: Vec<String> = match text.strip_prefix('@') {
            Some(path) => {
                let decoded = |file| io::read_to_string(DecodeReaderBytesBuilder::new().strip_bom(true).build(file));
                let text =
                    File::open(path).and_then(decoded).map_err(|error| format!("cannot read {path}: {error}"))?;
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
