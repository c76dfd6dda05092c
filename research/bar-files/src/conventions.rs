//! How a file writes its dates and numbers. All its rows decide, whatever their symbol.

use crate::layout::{Columns, Layout};
use crate::number::MarkClues;
use crate::records::{Place, Records, cell};
use crate::time::Style;
use crate::{DateOrder, DecimalMark, Error, number, time};

/// So many different dates of six digits settle their order.
const DECISIVE_DATES: usize = 100;
/// A lead of this many cells settles the decimal mark, so one mistyped cell cannot.
const DECISIVE_LEAD: i32 = 100;

/// The first cell that can be read in one way only decides for the file.
pub fn time_style(mut records: Records<'_>, columns: &Columns) -> Result<Style, Error> {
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

pub fn decimal_mark(mut records: Records<'_>, layout: &Layout) -> Result<DecimalMark, Error> {
    let vote = |mark| if mark == DecimalMark::Point { 1 } else { -1 };
    let own = layout.sections.iter().flat_map(|columns| columns.prices.iter().chain(&columns.volume));
    let rest = layout.sections.iter().flat_map(|columns| {
        let actions = [columns.actions.split, columns.actions.dividend, columns.actions.adjusted];
        actions.into_iter().flatten().chain(columns.others.iter().map(|(column, _)| *column))
    });
    let (mut lead, mut lead_of_rest, mut doubt, mut matters) = (0i32, 0i32, None, false);
    while let Some((Place { line, .. }, row)) = records.advance().filter(|_| lead.abs() < DECISIVE_LEAD) {
        // Where the prices are all like 120.500, a change in percent may be all that shows the mark.
        let percentages = row.iter().filter_map(|cell| cell.trim().strip_suffix('%'));
        for cell in own.clone().map(|&column| cell(row, column)).chain(percentages) {
            match number::evidence(cell) {
                MarkClues::Proves(mark) => lead += vote(mark),
                // A point is taken at its word, except among semicolons, which go with decimal commas.
                MarkClues::Either if cell.contains(',') || layout.separator == b';' => {
                    doubt.get_or_insert_with(|| Error::AmbiguousNumber { line, cell: cell.into() });
                }
                MarkClues::Either => {}
                MarkClues::Nothing => continue,
            }
            matters = true;
        }
        if !matters && lead_of_rest.abs() < DECISIVE_LEAD {
            for column in rest.clone() {
                if let MarkClues::Proves(mark) = number::evidence(cell(row, column)) {
                    lead_of_rest += vote(mark);
                }
            }
        }
    }
    // The other columns have a say only where the prices read the same either way.
    match (if matters { lead } else { lead_of_rest }, doubt) {
        (0, Some(doubt)) => Err(doubt),
        (..0, _) => Ok(DecimalMark::Comma),
        _ => Ok(DecimalMark::Point),
    }
}
