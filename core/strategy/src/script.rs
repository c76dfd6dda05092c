//! A script as its user sees it: its hash, its parameters and its errors.

use std::fmt;

use picket_trading::{Param, Params, ScriptHash};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::Obstacle;

pub const MAX_SOURCE_BYTES: usize = 32 << 10;
pub const MAX_PARAMS: usize = 64;
/// For a parameter's name, and for its value if that is text.
pub const MAX_PARAM_BYTES: usize = 256;

pub fn script_hash(source: &str) -> ScriptHash {
    ScriptHash(Sha256::digest(source).into())
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Script {
    pub hash: ScriptHash,
    pub defaults: Params,
    /// Unless every call runs in the interpreter.
    pub is_compiled: bool,
    /// In the order of their lines.
    pub obstacles: Vec<Obstacle>,
}

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum ParamError {
    #[error("the script has no parameter {name:?}; {advice}")]
    Unknown { name: String, advice: String },
    #[error("parameter {name} must be {expected}, not {value:?}")]
    Mistyped { name: String, value: String, expected: String },
}

impl Script {
    /// The defaults, with each override read as the type of the default that it replaces.
    pub fn params(&self, overrides: &[(String, String)]) -> Result<Params, ParamError> {
        let mut params = self.defaults.clone();
        for (name, text) in overrides {
            let param = params.get_mut(name).ok_or_else(|| self.unknown(name))?;
            *param = read_like(&self.defaults[name], text).map_err(|expected| ParamError::Mistyped {
                name: name.clone(),
                value: text.clone(),
                expected,
            })?;
        }
        Ok(params)
    }

    fn unknown(&self, name: &str) -> ParamError {
        let names: Vec<_> = self.defaults.keys().map(String::as_str).collect();
        let advice = match nearest(name, names.iter().copied()) {
            Some(near) => format!("did you mean {near:?}? It has {}", names.join(", ")),
            None if names.is_empty() => "it has none".to_owned(),
            None => format!("it has {}", names.join(", ")),
        };
        ParamError::Unknown { name: name.to_owned(), advice }
    }
}

/// The error says what was expected.
fn read_like(default: &Param, text: &str) -> Result<Param, String> {
    let word = text.trim();
    let number = word.parse().ok().filter(|number: &f64| number.is_finite()).map(Param::Float);
    match default {
        Param::Bool(_) => word.to_lowercase().parse().map(Param::Bool).map_err(|_| "true or false".to_owned()),
        // `"size": 10` does not mean that half a unit is forbidden.
        Param::Int(_) => word.parse().ok().map(Param::Int).or(number).ok_or_else(|| "a number".to_owned()),
        Param::Float(_) => number.ok_or_else(|| "a number".to_owned()),
        Param::Text(_) if text.len() > MAX_PARAM_BYTES => Err(format!("at most {MAX_PARAM_BYTES} bytes long")),
        Param::Text(_) => Ok(Param::Text(text.to_owned())),
    }
}

/// The name that was probably meant.
pub(crate) fn nearest<'a>(name: &str, known: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let name = name.to_lowercase();
    let distances = known.into_iter().map(|known| (strsim::osa_distance(&name, &known.to_lowercase()), known));
    distances.min().filter(|(distance, _)| *distance <= name.len().div_ceil(3)).map(|(_, known)| known)
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
pub struct ScriptError {
    pub file: String,
    pub line: Option<u32>,
    pub source_line: Option<String>,
    pub message: String,
}

impl ScriptError {
    /// Also shows a quarantine's reason and line in the manner of a compile error.
    pub fn new(file: &str, source: &str, line: Option<u32>, message: String) -> Self {
        const SHOWN_CHARS: usize = 200;
        let text = line.and_then(|line| source.lines().nth((line as usize).checked_sub(1)?));
        let source_line = text.map(|text| text.trim_start_matches('\u{feff}').chars().take(SHOWN_CHARS).collect());
        Self { file: file.to_owned(), line, source_line, message }
    }
}

impl fmt::Display for ScriptError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { file, message, .. } = self;
        match (self.line, &self.source_line) {
            (Some(line), Some(text)) => write!(f, "{file}:{line}: {message}\n{line:>5} | {text}"),
            (Some(line), None) => write!(f, "{file}:{line}: {message}"),
            (None, _) => write!(f, "{file}: {message}"),
        }
    }
}
