//! Makes one whole of the contents of several files.

use std::collections::HashMap;

use picket_trading::MAX_SYMBOLS;

use crate::{Contents, Error, Finding, Notes, Reading};

/// Each file comes with the place of its source, and its name.
pub fn join(files: impl Iterator<Item = (usize, String, Contents)>, is_one_file: bool) -> Result<Contents, Error> {
    let (mut all, mut symbols, mut homes) = (Contents::default(), Vec::new(), HashMap::new());
    for (source, path, file) in files {
        let name = (!is_one_file).then(|| path.clone());
        let located = |finding| Finding { file: name.clone(), ..finding };
        all.rows += file.rows;
        all.timeframe = all.timeframe.or(file.timeframe);
        all.first = all.first.into_iter().chain(file.first).min_by_key(|bar| bar.time);
        all.last = all.last.into_iter().chain(file.last).max_by_key(|bar| bar.time);
        all.end = all.end.max(file.end);
        all.invalid.extend(file.invalid.into_iter().map(located));
        all.jumps.extend(file.jumps.into_iter().map(located));
        all.notes.append(file.notes, name.as_deref());
        for reading in file.symbols {
            if let Some(first) = homes.insert(reading.symbol.clone(), path.clone()) {
                return Err(Error::RepeatedSymbol { symbol: reading.symbol, first, other: path });
            }
            symbols.push((source, reading));
        }
    }
    if symbols.len() > MAX_SYMBOLS {
        return Err(Error::TooManySymbols);
    }
    symbols.sort_by(|(source, one), (other_source, other)| (source, &one.symbol).cmp(&(other_source, &other.symbol)));
    all.symbols = symbols.into_iter().map(|(_, reading)| reading).collect();
    note_lookalikes(&all.symbols, &mut all.notes);
    Ok(all)
}

/// A slip in one row's symbol takes that bar out of its series.
fn note_lookalikes(symbols: &[Reading], notes: &mut Notes) {
    let mut seen = HashMap::new();
    for Reading { symbol, .. } in symbols {
        if let Some(other) = seen.insert(symbol.to_lowercase().replace(|c: char| !c.is_alphanumeric(), ""), symbol) {
            notes.push(format!("{other:?} and {symbol:?} look alike, but are taken as two symbols"));
        }
    }
}
