//! The numbers that a source gives with a bar besides its prices, such as earnings. Only scripts read them.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

/// For one stream, over all its bars.
pub const MAX_COLUMNS: usize = 64;
const MAX_NAME_BYTES: usize = 64;

/// A bar's own fields, and what a source would mean as one of them.
const RESERVED: &str = "symbol timeframe time open high low close volume hl2 hlc3 ohlc4 \
                        split splits stock_splits split_ratio dividend dividends ex_dividend";

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum ColumnError {
    #[error("a column's name must have 1 to {MAX_NAME_BYTES} bytes, and no control characters")]
    Name,
    #[error("{0:?} cannot name a column; a bar's own fields are open, high, low, close, volume, split and dividend")]
    Reserved(String),
}

/// In lower case, with `_` for each run of blanks, so that `Funding Rate` is `funding_rate`.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct ColumnName(String);

impl ColumnName {
    pub fn new(written: &str) -> Result<Self, ColumnError> {
        let name = written.split_whitespace().collect::<Vec<_>>().join("_").to_lowercase();
        if !(1..=MAX_NAME_BYTES).contains(&name.len()) || name.contains(char::is_control) {
            Err(ColumnError::Name)
        } else if RESERVED.split(' ').any(|own| own == name) {
            Err(ColumnError::Reserved(written.into()))
        } else {
            Ok(Self(name))
        }
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl TryFrom<String> for ColumnName {
    type Error = ColumnError;

    fn try_from(written: String) -> Result<Self, ColumnError> {
        Self::new(&written)
    }
}

/// One bar's columns. Each value is finite, and a blank is `None`.
pub type Columns = BTreeMap<ColumnName, Option<f64>>;

/// Takes in a stream's next bar. A column that is blank or missing there keeps its last value.
pub fn carry_columns(known: &mut Columns, next: &Columns) {
    for (name, value) in next {
        match known.get_mut(name) {
            Some(last) => *last = value.or(*last),
            None => _ = known.insert(name.clone(), *value),
        }
    }
}

/// The columns of a series of bars, each with a cell for every bar.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct ColumnTable(pub BTreeMap<ColumnName, Vec<Option<f64>>>);

impl ColumnTable {
    pub fn row(&self, bar: usize) -> Columns {
        self.0.iter().map(|(name, cells)| (name.clone(), cells[bar])).collect()
    }
}
