//! One bar's other columns, as the sandbox keeps them.

use std::sync::Arc;

use picket_trading::{ColumnName, Columns};

/// Rows share their names.
#[derive(Debug, Clone)]
pub struct Row {
    names: Arc<[ColumnName]>,
    values: Arc<[Option<f64>]>,
}

impl Row {
    pub(super) fn all(bars: Vec<Columns>) -> Vec<Self> {
        let mut names = Arc::<[ColumnName]>::default();
        let row = |columns: Columns| {
            if !columns.keys().eq(names.iter()) {
                names = columns.keys().cloned().collect();
            }
            Self { names: names.clone(), values: columns.into_values().collect() }
        };
        bars.into_iter().map(row).collect()
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.names.iter().map(ColumnName::as_str)
    }

    /// `None` if the stream has had no such column, and `Some(None)` if it has had no value in it.
    pub fn get(&self, name: &ColumnName) -> Option<Option<f64>> {
        self.names.binary_search(name).ok().map(|place| self.values[place])
    }
}
