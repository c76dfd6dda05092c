//! Reads files and folders as one set of symbols.

use std::borrow::Cow;
use std::collections::{HashMap, HashSet};
use std::fs::File;
use std::num::NonZero;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::{fmt, io, thread};

use picket_trading::MAX_SYMBOLS;

use crate::error::list_names;
use crate::folder::{self, Holds};
use crate::join::join;
use crate::{Contents, Error, Picks, ReadOptions, packing, read_picked, spacing};

/// The symbol of standard input, if it names none.
pub const STANDARD_INPUT: &str = "stdin";

/// A file, a folder, or `-` for standard input.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Source {
    /// Names a file's only symbol, or picks one of several.
    pub symbol: Option<String>,
    pub path: PathBuf,
}

impl Source {
    /// Whether this file exists, and is the source or one of its bar files.
    pub fn includes(&self, file: &Path) -> bool {
        let Ok(file) = file.canonicalize() else { return false };
        let in_folder = folder::files(&self.path).unwrap_or_default();
        let paths = in_folder.iter().filter(|(_, holds)| *holds != Holds::Other).map(|(path, _)| path);
        paths.chain([&self.path]).any(|path| path.canonicalize().is_ok_and(|path| path == file))
    }
}

impl fmt::Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&shown(&self.path))
    }
}

fn shown(path: &Path) -> String {
    if path == "-" { "standard input".into() } else { path.display().to_string() }
}

fn in_file(path: &Path, error: impl Into<Error>) -> Error {
    Error::InFile { file: shown(path), source: Box::new(error.into()) }
}

/// One file to read.
struct Part<'a> {
    /// The place of its source.
    source: usize,
    path: PathBuf,
    /// In a folder its stem is its symbol, whatever it says itself.
    is_in_folder: bool,
    holds: Holds,
    /// Its source's symbol.
    wanted: Option<&'a str>,
    /// Standard input is kept, since it may have to be read again.
    piped: Option<packing::Text>,
}

/// The symbols come in the order of `picked`, or else in that of the sources, and by name within each.
pub fn read_sources(sources: &[Source], picked: Option<&[String]>, options: &ReadOptions) -> Result<Contents, Error> {
    let picks: Option<HashSet<_>> = picked.map(|picked| picked.iter().map(String::as_str).collect());
    let is_picked = |symbol: &str| picks.as_ref().is_none_or(|picks| picks.contains(symbol));
    let mut parts = Vec::new();
    for (at, source) in sources.iter().enumerate().filter(|(_, it)| it.symbol.as_deref().is_none_or(is_picked)) {
        parts.extend(parts_of(at, source, sources.len() > 1, options).map_err(|error| in_file(&source.path, error))?);
    }
    let (others, parts): (Vec<_>, Vec<_>) = parts.iter().partition(|part| part.holds == Holds::Other);
    let (likely, unlikely): (Vec<_>, Vec<_>) = parts.into_iter().partition(|part| {
        let stem = folder::stem(&part.path);
        !part.is_in_folder || part.wanted.map_or_else(|| is_picked(&stem), |wanted| wanted == stem)
    });
    let asked = picked.map_or(0, <[_]>::len).max(likely.iter().filter(|part| part.holds == Holds::Bars).count());
    if asked > MAX_SYMBOLS {
        return Err(Error::TooManySymbols);
    }

    let (mut files, mut passed_over) = (Vec::new(), others);
    for (part, outcome) in likely.iter().zip(on_all_cores(&likely, |part| part.read(options, picks.as_ref()))) {
        match outcome {
            Err(error) if part.holds == Holds::Perhaps && picks.is_none() && shows_no_bars(&error) => {
                passed_over.push(part)
            }
            outcome => files.push((*part, outcome.map_err(|error| in_file(&part.path, error))?)),
        }
    }
    let named = sources.iter().filter_map(|source| source.symbol.as_deref()).filter(|symbol| is_picked(symbol));
    let wanted: Vec<_> = picked.map_or_else(|| named.collect(), |picked| picked.iter().map(String::as_str).collect());
    // A symbol that no file is named after may be in a file of several.
    let rest: HashSet<_> = missing(&wanted, &files).into_iter().collect();
    let (searched, mut unreadable) = (if rest.is_empty() { &[] } else { &unlikely[..] }, Vec::new());
    for (part, outcome) in searched.iter().zip(on_all_cores(searched, |part| part.read(options, Some(&rest)))) {
        match outcome {
            Ok(file) => files.push((*part, file)),
            Err(_) => unreadable.push(shown(&part.path)),
        }
    }
    files.retain(|(_, file)| file.rows > 0);
    share_timeframe(&mut files, options)?;

    let missing = missing(&wanted, &files).into_iter().map(String::from).collect();
    let is_one_file = sources.len() == 1 && files.iter().all(|(part, _)| !part.is_in_folder);
    let files = files.into_iter().map(|(part, file)| (part.source, shown(&part.path), file));
    let mut all = Contents { missing, ..join(files, is_one_file)? };
    if !all.missing.is_empty() && !unreadable.is_empty() {
        all.notes.push(format!("files that cannot be read were not searched: {}", list_names(&unreadable)));
    }
    if let Some(picked) = picked {
        let places: HashMap<_, _> = picked.iter().zip(0..).collect();
        all.symbols.sort_by_cached_key(|reading| places[&reading.symbol]);
    } else if !passed_over.is_empty() {
        let names: Vec<_> = passed_over.iter().map(|part| shown(&part.path)).collect();
        all.notes.push(format!("files that hold no bars are passed over: {}", list_names(&names)));
    }
    if all.rows == 0 && all.missing.is_empty() { Err(Error::Empty) } else { Ok(all) }
}

fn parts_of<'a>(
    at: usize,
    source: &'a Source,
    has_company: bool,
    options: &ReadOptions,
) -> Result<Vec<Part<'a>>, Error> {
    let is_in_folder = source.path != Path::new("-") && source.path.is_dir();
    let wanted = source.symbol.as_deref();
    let part = |(path, holds)| Part { source: at, path, is_in_folder, holds, wanted, piped: None };
    if !is_in_folder {
        let is_kept = has_company && source.path == Path::new("-");
        let piped = is_kept.then(|| packing::of_stream(io::stdin().lock(), options)).transpose()?;
        return Ok(vec![Part { piped, ..part((source.path.clone(), Holds::Bars)) }]);
    }
    let files = folder::files(&source.path)?;
    if files.iter().all(|(_, holds)| *holds == Holds::Other) {
        return Err(Error::EmptyFolder);
    }
    Ok(files.into_iter().map(part).collect())
}

fn shows_no_bars(error: &Error) -> bool {
    match error {
        Error::Garbled(error) => shows_no_bars(error),
        _ => matches!(error, Error::Empty | Error::UnknownShape | Error::LongLine { .. } | Error::Unreadable { .. }),
    }
}

impl Part<'_> {
    /// Gives no rows if the file has none of the picked symbols.
    fn read(&self, options: &ReadOptions, picks: Picks<'_>) -> Result<Contents, Error> {
        let own = self.wanted.map(|wanted| HashSet::from([wanted]));
        let picks = own.as_ref().or(picks);
        let is_piped = self.path == Path::new("-");
        let text = match &self.piped {
            Some(text) => Cow::Borrowed(text),
            None if is_piped => Cow::Owned(packing::of_stream(io::stdin().lock(), options)?),
            None => Cow::Owned(packing::of_file(File::open(&self.path)?, options)?),
        };
        let mut file = read_picked(text, options, picks)?;
        if file.holds_several {
            return Ok(file);
        }
        let stated = file.symbols.first().map(|only| only.symbol.clone()).filter(|symbol| !symbol.is_empty());
        let symbol = match self.wanted.map(String::from).or(stated) {
            Some(symbol) if !self.is_in_folder => symbol,
            _ if is_piped => STANDARD_INPUT.into(),
            _ => folder::stem(&self.path),
        };
        if picks.is_some_and(|picks| !picks.contains(symbol.as_str())) {
            return Ok(Contents::default());
        }
        match file.symbols.first_mut() {
            Some(only) => only.symbol = symbol,
            None => file.notes.push(format!("{symbol} has no valid bar")),
        }
        Ok(file)
    }
}

fn on_all_cores<P: Sync, T: Send + Sync>(parts: &[P], read: impl Fn(&P) -> T + Sync) -> Vec<T> {
    let (next, outcomes): (_, Vec<_>) = (AtomicUsize::new(0), parts.iter().map(|_| OnceLock::new()).collect());
    let work = || {
        while let at = next.fetch_add(1, Ordering::Relaxed)
            && at < parts.len()
        {
            outcomes[at].get_or_init(|| read(&parts[at]));
        }
    };
    thread::scope(|scope| {
        for _ in 1..thread::available_parallelism().map_or(1, NonZero::get).min(parts.len()) {
            scope.spawn(work);
        }
        work();
    });
    outcomes.into_iter().map(|outcome| outcome.into_inner().expect("every part was read")).collect()
}

fn missing<'a>(wanted: &[&'a str], files: &[(&Part<'_>, Contents)]) -> Vec<&'a str> {
    let found: HashSet<_> = files.iter().flat_map(|(_, file)| &file.symbols).map(|it| it.symbol.as_str()).collect();
    wanted.iter().copied().filter(|symbol| !found.contains(symbol)).collect()
}

/// Reads again, at the others' timeframe, the files whose bars are too few or too sparse to show it.
fn share_timeframe(files: &mut [(&Part<'_>, Contents)], options: &ReadOptions) -> Result<(), Error> {
    if options.timeframe.is_some() {
        return Ok(());
    }
    let spacings: Vec<_> = files.iter().filter_map(|(part, file)| Some((shown(&part.path), file.spacing?))).collect();
    let named = spacings.iter().map(|(name, spacing)| (name.as_str(), *spacing));
    let timeframe = spacing::agree(named, |spacing| !spacing.is_regular)?.map(|spacing| spacing.timeframe);
    let options = ReadOptions { timeframe, ..options.clone() };
    for (part, file) in files.iter_mut().filter(|(_, file)| file.timeframe != timeframe && !file.symbols.is_empty()) {
        let same = file.symbols.iter().map(|reading| reading.symbol.as_str()).collect();
        *file = part.read(&options, Some(&same)).map_err(|error| in_file(&part.path, error))?;
    }
    Ok(())
}
