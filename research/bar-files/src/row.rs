//! Makes a bar of one row, or says why it cannot.

use csv::StringRecord;
use picket_trading::{AmountError, Bar, BarError, Money, Price, Quantity, Split, WrittenTime};

use crate::layout::{self, Columns, Layout, PRICES};
use crate::number::is_blank;
use crate::records::{Place, Records, cell};
use crate::time::{Clock, Stamp, Style};
use crate::{DecimalMark, Error, ReadOptions, StatedBar, conventions, number, time};

const TOTALS: [&str; 5] = ["total", "summe", "итого", "合计", "总计"];
/// Adjusted prices leave their range by float noise, which stays below one part in this many.
const NOISE: i128 = 1_000_000_000;

pub struct RowReader<'a> {
    text: &'a str,
    pub layout: &'a Layout,
    pub options: &'a ReadOptions,
    pub style: Style,
    pub mark: DecimalMark,
}

impl<'a> RowReader<'a> {
    pub fn new(text: &'a str, layout: &'a Layout, options: &'a ReadOptions) -> Result<Self, Error> {
        let records = || Records::new(text.as_bytes(), layout.separator, layout.start);
        let style = match options.date_order {
            Some(order) => Style::Calendar(order),
            None => conventions::time_style(records(), layout.shared())?,
        };
        let mark = options.decimal.map_or_else(|| conventions::decimal_mark(records(), layout), Ok)?;
        Ok(Self { text, layout, options, style, mark })
    }

    pub fn records(&self, from: Place) -> Records<'a> {
        Records::new(self.text.as_bytes(), self.layout.separator, from)
    }

    pub fn is_remark(&self, row: &StringRecord) -> bool {
        let columns = self.layout.shared();
        let time = cell(row, columns.time);
        let mut prices = self.layout.sections.iter().flat_map(|section| &section.prices);
        let has_price = prices.any(|&column| number::is_number(cell(row, column)));
        let is_text = !has_price && !time.starts_with(|c: char| c.is_ascii_digit());
        let is_total =
            || row.iter().any(|cell| TOTALS.iter().any(|total| cell.trim().to_lowercase().starts_with(total)));
        (is_text || !time.starts_with(|c: char| c.is_ascii_digit()) && is_total()) && !self.swallows_rows(row)
    }

    /// After a quote that is never closed, the following rows all land in one cell.
    pub fn swallows_rows(&self, row: &StringRecord) -> bool {
        let separator = char::from(self.layout.separator);
        let is_row = |line: &str| line.matches(separator).count() >= PRICES.len();
        let all = row.as_slice();
        all.bytes().min().is_some_and(|least| least <= b'\r')
            && row.iter().any(|cell| cell.split(['\n', '\r']).skip(1).any(is_row))
    }

    /// Whether the row has values beyond the header's last column.
    pub fn is_too_wide(&self, row: &StringRecord) -> bool {
        row.len() > self.layout.width && layout::width(row) > self.layout.width
    }

    pub fn miscount(&self, row: &StringRecord) -> String {
        format!("there are {} cells where {} are expected", row.len(), self.layout.width)
    }

    fn time_cells<'r>(&self, row: &'r StringRecord) -> (&'r str, Option<&'r str>) {
        let columns = self.layout.shared();
        (cell(row, columns.time), columns.clock.map(|column| cell(row, column)))
    }

    pub fn stamp(&self, row: &StringRecord) -> Option<Stamp> {
        match self.time_cells(row) {
            (date, Some(clock)) => time::parse_pair(date, clock, self.style),
            (date, None) => time::parse(date, self.style),
        }
    }

    pub fn clock(&self) -> Clock {
        Clock::new(self.options.zone.clone())
    }

    pub fn time_fault(&self, row: &StringRecord) -> String {
        let (date, clock) = self.time_cells(row);
        match quoted(format!("{date} {}", clock.unwrap_or_default()).trim()) {
            time if date.contains("E+") => {
                format!("time {time} lost its digits in a spreadsheet; use the original file")
            }
            time => format!("time {time} is not a date, or not written like the others"),
        }
    }

    /// The bar, and whether it was widened.
    pub fn bar(&self, time: WrittenTime, row: &StringRecord, columns: &Columns) -> Result<(Bar, bool), String> {
        if columns.prices.iter().chain(&columns.volume).any(|&column| column >= row.len()) {
            return Err(self.miscount(row));
        }
        let price = |index: usize| self.amount::<Price>(PRICES[index], cell(row, columns.prices[index]));
        let volume = self.volume(row, columns).map_or(Ok(Quantity::ZERO), |cell| self.amount("volume", cell));
        let mut bar = Bar::new(time.instant, [price(0)?, price(1)?, price(2)?, price(3)?], volume?);
        if bar.check().is_ok() {
            return Ok((bar, false));
        }
        for price in [bar.open, bar.close] {
            let is_near = |bound: Price| (price.units() - bound.units()).abs() <= bound.units() / NOISE;
            if is_near(bar.high) {
                bar.high = bar.high.max(price);
            }
            if is_near(bar.low) {
                bar.low = bar.low.min(price);
            }
        }
        match bar.check() {
            Err(BarError::OutsideRange { .. }) if self.options.widen && !bar.volume.is_negative() => {
                let (high, low) = (bar.high.max(bar.open).max(bar.close), bar.low.min(bar.open).min(bar.close));
                Ok((Bar { high, low, ..bar }, true))
            }
            Err(error @ BarError::OutsideRange { .. }) if !self.options.widen => {
                Err(format!("{error}; --widen would stretch the range"))
            }
            checked => checked.map(|()| (bar, false)).map_err(|error| error.to_string()),
        }
    }

    pub fn volume<'r>(&self, row: &'r StringRecord, columns: &Columns) -> Option<&'r str> {
        // Interactive Brokers gives midpoints a volume of -1.
        let is_minus_one =
            |cell: &str| cell.starts_with('-') && number::stated(cell, self.mark) == Some(Money::whole(-1));
        filled(row, columns.volume).filter(|cell| !is_minus_one(cell))
    }

    pub fn split(&self, row: &StringRecord, columns: &Columns) -> Result<Option<Split>, String> {
        let Some(cell) = filled(row, columns.actions.split) else { return Ok(None) };
        match number::float(cell, self.mark) {
            Some(1.0) => Ok(None),
            Some(0.0) if columns.actions.one_is_no_split => {
                Err("a split of zero is impossible; this column has 1 where there is no split".into())
            }
            Some(0.0) => Ok(None),
            Some(_) => self.amount("split", cell).map(Split::if_any),
            None => number::ratio(cell).map(Split::if_any).map_err(|error| format!("split {} {error}", quoted(cell))),
        }
    }

    pub fn dividend(&self, row: &StringRecord, columns: &Columns) -> Result<Option<Price>, String> {
        let Some(cell) = filled(row, columns.actions.dividend) else { return Ok(None) };
        match number::float(cell, self.mark) {
            Some(0.0) => Ok(None),
            Some(..0.0) => Err(format!("dividend {} is negative", quoted(cell))),
            _ => self.amount("dividend", cell).map(Some),
        }
    }

    fn amount<T: std::str::FromStr<Err = AmountError>>(&self, field: &str, cell: &str) -> Result<T, String> {
        let amount = number::plain(cell, self.mark).ok_or(AmountError::NotANumber).and_then(|plain| plain.parse());
        amount.map_err(|error| format!("{field} {} {error}", quoted(cell)))
    }

    pub fn stated(&self, time: WrittenTime, row: &StringRecord, columns: &Columns) -> StatedBar {
        let [open, high, low, close] = columns.prices.map(|column| number::stated(cell(row, column), self.mark));
        let volume = self.volume(row, columns).map_or(Some(Money::ZERO), |cell| number::stated(cell, self.mark));
        StatedBar { time: time.instant, open, high, low, close, volume }
    }
}

pub fn filled(row: &StringRecord, column: Option<usize>) -> Option<&str> {
    Some(cell(row, column?)).filter(|cell| !is_blank(cell))
}

fn quoted(cell: &str) -> String {
    format!("{:?}", &cell[..cell.floor_char_boundary(40)])
}
