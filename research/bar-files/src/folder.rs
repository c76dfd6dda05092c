//! Which of a folder's files hold bars, and the symbols that their names give.

use std::io;
use std::path::{Path, PathBuf};

/// A workbook counts, so that the user hears to save it as CSV.
const OF_BARS: [&str; 13] =
    ["csv", "tsv", "psv", "prn", "dat", "parquet", "pq", "feather", "arrow", "gz", "zip", "xlsx", "ods"];
/// Notes and settings have these too.
const OF_ANYTHING: [&str; 2] = ["txt", "json"];
const DOCUMENTS: [&str; 5] = ["readme", "license", "licence", "changelog", "notice"];

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Holds {
    Bars,
    /// Only its contents can tell.
    Perhaps,
    Other,
}

fn is_among(names: &[&str], name: &str) -> bool {
    names.iter().any(|known| known.eq_ignore_ascii_case(name))
}

/// The name without its endings, so that `BRK.B.csv.gz` gives `BRK.B`.
pub fn stem(path: &Path) -> String {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let mut stem = &*name;
    // After the format, what looks like an ending is part of the symbol.
    while let Some((rest, ending)) = stem.rsplit_once('.').filter(|(rest, _)| !rest.is_empty()) {
        if is_among(&OF_BARS, ending) || is_among(&OF_ANYTHING, ending) {
            stem = rest;
        }
        if !is_among(&["gz", "zip"], ending) {
            break;
        }
    }
    stem.trim().into()
}

/// The files that are not hidden, sorted by name.
pub fn files(folder: &Path) -> io::Result<Vec<(PathBuf, Holds)>> {
    let mut files = Vec::new();
    for entry in folder.read_dir()? {
        let path = entry?.path();
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        // A spreadsheet keeps `~$name` beside a file that it has open.
        if name.starts_with('.') || name.starts_with("~$") || path.exists() && !path.is_file() {
            continue;
        }
        let holds = match name.rsplit_once('.').map_or("", |(_, ending)| ending) {
            _ if is_among(&DOCUMENTS, name.split('.').next().unwrap_or_default()) => Holds::Other,
            ending if is_among(&OF_BARS, ending) => Holds::Bars,
            // `BRK.B` has no ending.
            ending if is_among(&OF_ANYTHING, ending) || !ending.contains(char::is_lowercase) => Holds::Perhaps,
            _ => Holds::Other,
        };
        files.push((path, holds));
    }
    files.sort_unstable_by(|(one, _), (other, _)| one.cmp(other));
    Ok(files)
}
