//! Makes a bar of each row, or says why it cannot.

use csv::StringRecord;
use picket_trading::{AmountError, Bar, BarError, Money, Price, Quantity, WrittenTime};

use crate::layout::{self, Columns, Layout, PRICES};
use crate::records::{Place, Records, cell};
use crate::time::{Clock, Style};
use crate::{DateOrder, DecimalMark, Error, Finding, ReadOptions, StatedBar, number, time};

/// How sources say that a cell has no value.
const BLANKS: [&str; 9] = ["", "-", "--", "nan", "na", "n/a", "#n/a", "null", "none"];
const TOTALS: [&str; 5] = ["total", "summe", "итого", "合计", "总计"];
/// So many different dates of six digits settle their order.
const DECISIVE_DATES: usize = 100;
/// A lead of this many cells settles the decimal mark, so one mistyped cell cannot.
const DECISIVE_LEAD: i32 = 100;
/// Adjusted prices leave their range by float noise, which stays below one part in this many.
const NOISE: i128 = 1_000_000_000;

#[derive(Clone, Copy)]
pub struct FileRow {
    pub bar: Bar,
    pub written: WrittenTime,
    pub line: u64,
}

#[derive(Default)]
pub struct Table {
    /// The valid rows, in the file's order.
    pub bars: Vec<FileRow>,
    pub invalid: Vec<Finding>,
    pub first: Option<(WrittenTime, StatedBar)>,
    pub last: Option<(WrittenTime, StatedBar)>,
    pub notes: Vec<String>,
    pub short_years: bool,
    /// Its times are counts from 1970, and no zone was given to date them by.
    pub is_undated: bool,
}

struct RowReader<'a> {
    layout: &'a Layout,
    style: Style,
    mark: DecimalMark,
    widen: bool,
}

pub fn read(text: &str, layout: &Layout, options: &ReadOptions) -> Result<Table, Error> {
    let from = |place| Records::new(text.as_bytes(), layout.separator, place);
    let columns = &layout.columns;
    let style = match options.date_order {
        Some(order) => Style::Calendar(order),
        None => time_style(from(layout.start), columns)?,
    };
    let mark = options.decimal.map_or_else(|| decimal_mark(from(layout.start), layout), Ok)?;
    let reader = RowReader { layout, style, mark, widen: options.widen };
    let mut clock = Clock::new(options.zone.clone());

    let mut table = Table { is_undated: style == Style::Epoch && options.zone.is_none(), ..Table::default() };
    let mut span: Option<[(WrittenTime, Place); 2]> = None;
    let (mut symbol, mut without_volume, mut without_prices, mut widened) = (None, 0, 0, 0);
    // Text is a fault between two bars, and a remark above the first or below the last.
    let mut remarks = Vec::new();
    let mut records = from(layout.start);
    while let Some((place, row)) = records.advance() {
        let line = place.line;
        let time = reader.time(row, &mut clock);
        if time.is_err() && reader.is_remark(row) {
            if span.is_some() && !cell(row, columns.prices[0]).to_lowercase().contains("open") {
                remarks.push(Finding { line, message: "this is text, not a bar".into() });
            }
            continue;
        }
        if columns.prices.iter().all(|&column| column < row.len() && is_blank(cell(row, column)))
            && !reader.swallows_rows(row)
        {
            without_prices += 1;
            continue;
        }
        table.invalid.append(&mut remarks);
        if let Ok(time) = time {
            let [first, last] = span.get_or_insert_with(|| {
                table.short_years = time::has_short_year(cell(row, columns.time));
                [(time, place); 2]
            });
            if time.instant < first.0.instant {
                *first = (time, place);
            } else if time.instant > last.0.instant {
                *last = (time, place);
            }
        }
        match time.and_then(|time| Ok((time, reader.bar(time, row, &mut widened)?))) {
            Ok((written, bar)) => {
                without_volume += usize::from(reader.volume(row).is_none());
                table.bars.push(FileRow { bar, written, line });
            }
            Err(message) => {
                table.invalid.push(Finding { line, message });
                continue;
            }
        }
        if let Some(other) = columns.symbol.map(|column| cell(row, column)).filter(|name| !name.is_empty()) {
            let first: &String = symbol.get_or_insert_with(|| other.into());
            if first != other {
                return Err(Error::SeveralSymbols { line, first: first.clone(), other: other.into() });
            }
        }
    }
    let stated = |(time, place)| from(place).advance().map(|(_, row)| (time, reader.stated(time, row)));
    [table.first, table.last] = span.map_or([None, None], |span| span.map(stated));
    table.notes.extend(remarks.first().map(|remark| format!("the text from line {} on is ignored", remark.line)));
    for (count, what) in [
        (without_prices, "rows that have no prices, and are no bars"),
        (without_volume, "bars that state no volume, and get 0"),
        (widened, "bars that were widened to their open and close"),
    ] {
        table.notes.extend((count > 0).then(|| format!("{what}: {count}")));
    }
    Ok(table)
}

/// The first cell that can be read in one way only decides for the file.
fn time_style(mut records: Records<'_>, columns: &Columns) -> Result<Style, Error> {
    let (mut doubt, mut short) = (None, Vec::<String>::new());
    while let Some((Place { line, .. }, row)) = records.advance().filter(|_| short.len() < DECISIVE_DATES) {
        let cell = cell(row, columns.time);
        if time::is_six_digits(cell) {
            let date = &cell[..6];
            if short.last().is_none_or(|last| last != date) {
                short.push(date.into());
            }
            continue;
        }
        match time::evidence(cell) {
            time::DateClues::Proves(style) => return Ok(style),
            // No country puts the month first in a date with dots.
            time::DateClues::Either if !cell.bytes().take(3).any(|byte| byte == b'.') => {
                doubt.get_or_insert_with(|| Error::AmbiguousDate { line, cell: cell.into() });
            }
            _ => {}
        }
    }
    let order = if short.is_empty() { DateOrder::DayFirst } else { time::order_of_six_digits(&short) };
    doubt.map_or(Ok(Style::Calendar(order)), Err)
}

fn decimal_mark(mut records: Records<'_>, layout: &Layout) -> Result<DecimalMark, Error> {
    let (mut lead, mut doubt) = (0i32, None);
    while let Some((Place { line, .. }, row)) = records.advance().filter(|_| lead.abs() < DECISIVE_LEAD) {
        // Where the prices are all like 120.500, a change in percent may be all that shows the mark.
        let percentages = row.iter().filter_map(|cell| cell.trim().strip_suffix('%'));
        for cell in layout
            .columns
            .prices
            .iter()
            .chain(&layout.columns.volume)
            .map(|&column| cell(row, column))
            .chain(percentages)
        {
            match number::evidence(cell) {
                number::MarkClues::Proves(DecimalMark::Point) => lead += 1,
                number::MarkClues::Proves(DecimalMark::Comma) => lead -= 1,
                // A point is taken at its word, except among semicolons, which go with decimal commas.
                number::MarkClues::Either if cell.contains(',') || layout.separator == b';' => {
                    doubt.get_or_insert_with(|| Error::AmbiguousNumber { line, cell: cell.into() });
                }
                _ => {}
            }
        }
    }
    match (lead, doubt) {
        (0, Some(doubt)) => Err(doubt),
        (..0, _) => Ok(DecimalMark::Comma),
        _ => Ok(DecimalMark::Point),
    }
}

impl RowReader<'_> {
    fn is_remark(&self, row: &StringRecord) -> bool {
        let columns = &self.layout.columns;
        let time = cell(row, columns.time);
        let has_price = columns.prices.iter().any(|&column| number::is_number(cell(row, column)));
        let is_text = !has_price && !time.starts_with(|c: char| c.is_ascii_digit());
        let is_total =
            || row.iter().any(|cell| TOTALS.iter().any(|total| cell.trim().to_lowercase().starts_with(total)));
        (is_text || !time.starts_with(|c: char| c.is_ascii_digit()) && is_total()) && !self.swallows_rows(row)
    }

    /// After a quote that is never closed, the following rows all land in one cell.
    fn swallows_rows(&self, row: &StringRecord) -> bool {
        let separator = char::from(self.layout.separator);
        let is_row = |line: &str| line.matches(separator).count() >= PRICES.len();
        let all = row.as_slice();
        (all.contains('\n') || all.contains('\r'))
            && row.iter().any(|cell| cell.split(['\n', '\r']).skip(1).any(is_row))
    }

    fn time(&self, row: &StringRecord, zones: &mut Clock) -> Result<WrittenTime, String> {
        let columns = &self.layout.columns;
        let (date, clock) = (cell(row, columns.time), columns.clock.map(|column| cell(row, column)));
        let time = match clock {
            Some(clock) => time::parse_pair(date, clock, self.style),
            None => time::parse(date, self.style),
        };
        time.and_then(|stamp| zones.read(stamp)).ok_or_else(|| {
            match quoted(format!("{date} {}", clock.unwrap_or_default()).trim()) {
                _ if self.swallows_rows(row) => UNCLOSED_QUOTE.into(),
                time if date.contains("E+") => {
                    format!("time {time} lost its digits in a spreadsheet; use the original file")
                }
                time => format!("time {time} is not a date, or not written like the others"),
            }
        })
    }

    fn bar(&self, time: WrittenTime, row: &StringRecord, widened: &mut usize) -> Result<Bar, String> {
        let Layout { columns, width, .. } = self.layout;
        if self.swallows_rows(row) {
            return Err(UNCLOSED_QUOTE.into());
        } else if row.len() > *width && layout::width(row) > *width
            || columns.prices.iter().chain(&columns.volume).any(|&column| column >= row.len())
        {
            return Err(format!("there are {} cells where {width} are expected", row.len()));
        }
        let price = |index: usize| self.amount::<Price>(PRICES[index], cell(row, columns.prices[index]));
        let volume = self.volume(row).map_or(Ok(Quantity::ZERO), |cell| self.amount("volume", cell));
        let mut bar = Bar::new(time.instant, [price(0)?, price(1)?, price(2)?, price(3)?], volume?);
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
            Err(BarError::OutsideRange { .. }) if self.widen && !bar.volume.is_negative() => {
                *widened += 1;
                Ok(Bar {
                    high: bar.high.max(bar.open).max(bar.close),
                    low: bar.low.min(bar.open).min(bar.close),
                    ..bar
                })
            }
            Err(error @ BarError::OutsideRange { .. }) if !self.widen => {
                Err(format!("{error}; --widen would stretch the range"))
            }
            checked => checked.map(|()| bar).map_err(|error| error.to_string()),
        }
    }

    fn volume<'r>(&self, row: &'r StringRecord) -> Option<&'r str> {
        // Interactive Brokers gives midpoints a volume of -1.
        let is_minus_one =
            |cell: &str| cell.starts_with('-') && number::stated(cell, self.mark) == Some(Money::whole(-1));
        Some(cell(row, self.layout.columns.volume?)).filter(|cell| !is_blank(cell) && !is_minus_one(cell))
    }

    fn amount<T: std::str::FromStr<Err = AmountError>>(&self, field: &str, cell: &str) -> Result<T, String> {
        let amount = number::plain(cell, self.mark).ok_or(AmountError::NotANumber).and_then(|plain| plain.parse());
        amount.map_err(|error| format!("{field} {} {error}", quoted(cell)))
    }

    fn stated(&self, time: WrittenTime, row: &StringRecord) -> StatedBar {
        let [open, high, low, close] =
            self.layout.columns.prices.map(|column| number::stated(cell(row, column), self.mark));
        let volume = self.volume(row).map_or(Some(Money::ZERO), |cell| number::stated(cell, self.mark));
        StatedBar { time: time.instant, open, high, low, close, volume }
    }
}

fn is_blank(cell: &str) -> bool {
    BLANKS.iter().any(|blank| blank.eq_ignore_ascii_case(cell))
}

const UNCLOSED_QUOTE: &str = "a quote is not closed, which hides the rows after it";

fn quoted(cell: &str) -> String {
    format!("{:?}", &cell[..cell.floor_char_boundary(40)])
}
