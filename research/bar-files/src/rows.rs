//! A file's rows by symbol, before they are put in order.

use jiff::tz::Offset;
use picket_trading::{Bar, Price, Quantity, Time, WrittenTime};

use crate::actions::Listed;
use crate::others::{Cells, Census};
use crate::spacing::Spacing;
use crate::time::Clock;
use crate::{Finding, Notes, StatedBar};

/// A valid row. It is no larger than the bar that it becomes.
#[derive(Clone, Copy)]
pub struct FileRow {
    /// The bar's open, once the timeframe is known.
    pub time: Time,
    pub instant: Time,
    pub offset: Offset,
    pub prices: [Price; 4],
    pub volume: Quantity,
    pub line: u32,
    /// Its place among its symbol's rows, in the file's order.
    pub index: u32,
}

impl FileRow {
    pub fn written(&self) -> WrittenTime {
        WrittenTime { instant: self.instant, offset: self.offset }
    }

    pub fn bar(&self) -> Bar {
        Bar::new(self.time, self.prices, self.volume)
    }
}

pub struct SymbolRows {
    /// Empty if the file names none.
    pub symbol: String,
    pub section: usize,
    pub rows: Vec<FileRow>,
    /// Also those of rows that are no bars.
    pub listed: Vec<Listed>,
    /// Each row's `Adj Close`, in the file's order.
    pub adjusted: Vec<Option<Price>>,
    pub others: Cells,
    /// Known once the rows are in order, as is `ends_in_an_extra`.
    pub spacing: Option<Spacing>,
    pub ends_in_an_extra: bool,
    pub clock: Clock,
}

#[derive(Default)]
pub struct Table {
    /// Those that have a valid row, sorted by name.
    pub symbols: Vec<SymbolRows>,
    /// Symbols that were not picked count too.
    pub holds_several: bool,
    pub invalid: Vec<Finding>,
    pub first: Option<(WrittenTime, StatedBar)>,
    pub last: Option<(WrittenTime, StatedBar)>,
    pub notes: Notes,
    /// By the file's columns.
    pub census: Vec<Census>,
    pub short_years: bool,
    /// Its times are counts from 1970, and no zone was given to date them by.
    pub is_undated: bool,
}
