//! What a check found wrong.

use std::fmt::Display;

use picket_api::Check;

/// Faults past this many are only counted.
const LISTED: usize = 20;

/// The first thing that is wrong with one account or symbol.
pub(crate) type Soundness = Result<(), String>;

#[derive(Default)]
pub(crate) struct Faults {
    listed: Vec<String>,
    unlisted: u64,
}

impl Faults {
    pub fn note(&mut self, subject: &str, finding: Soundness) {
        match finding {
            Ok(()) => {}
            Err(fault) if self.listed.len() < LISTED => self.listed.push(format!("{subject}: {fault}")),
            Err(_) => self.unlisted += 1,
        }
    }

    pub fn is_empty(&self) -> bool {
        self.listed.is_empty()
    }

    /// `holds` is what the check says if it found nothing.
    pub fn check(mut self, name: &str, holds: String) -> Check {
        let ok = self.listed.is_empty();
        self.listed.extend((self.unlisted > 0).then(|| format!("and {} more", self.unlisted)));
        Check { name: name.into(), ok, detail: if ok { holds } else { self.listed.join("\n") } }
    }
}

/// Compares what two sources give for one figure.
pub(crate) fn same<T: PartialEq + Display>(figure: impl Display, sources: [&str; 2], one: T, other: T) -> Soundness {
    if one == other {
        Ok(())
    } else {
        Err(format!("{figure} is {one} by {}, but {other} by {}", sources[0], sources[1]))
    }
}
