//! Gives bars the splits and dividends that their prices do not already include.

use picket_trading::{Bar, Price, Split, Time, WrittenTime};

use crate::Notes;
use crate::adjusted::{self, Step};

/// A split by less than this cannot be told from a day's move.
pub const VISIBLE_SPLIT: f64 = 1.2;

/// Where a file has its splits and dividends, and what its header says of them.
#[derive(Debug, Clone, Default)]
pub struct ActionColumns {
    pub split: Option<usize>,
    pub dividend: Option<usize>,
    /// `Adj Close`.
    pub adjusted: Option<usize>,
    /// Then a 0 is a fault, and not another way to say so.
    pub one_is_no_split: bool,
    /// The prices themselves overrule these two, where they can.
    pub prices_include_splits: bool,
    pub prices_include_dividends: bool,
}

/// What one row states, whether or not it is a bar.
pub struct Listed {
    pub written: WrittenTime,
    pub line: u64,
    pub split: Option<Split>,
    pub dividend: Option<Price>,
}

/// A listed split or dividend, with the bar that it falls on.
struct Placed<T> {
    bar: usize,
    time: Time,
    value: T,
}

/// `listed` has each row's open. `adjusted` has each bar's `Adj Close`, or is empty.
pub fn apply(
    bars: &mut [Bar],
    mut listed: Vec<(Time, Listed)>,
    adjusted: &[Option<Price>],
    columns: &ActionColumns,
    notes: &mut Notes,
) {
    listed.sort_by_key(|(time, listed)| (*time, listed.line));
    let splits = place(bars, &listed, "split", |listed| listed.split, notes);
    let dividends = place(bars, &listed, "dividend", |listed| listed.dividend, notes);
    let derives = columns.split.is_none() || columns.dividend.is_none();
    let steps = if derives || !splits.is_empty() { adjusted::steps(bars, adjusted) } else { None };

    for Placed { bar, value, .. } in &splits {
        let both = |earlier: Split| adjusted::split_of(earlier.to_f64() * value.to_f64());
        bars[*bar].split = bars[*bar].split.map_or(Some(*value), both);
    }
    let prices_are_raw = drop_included_splits(bars, &dividends, steps.as_deref(), columns, notes);
    if columns.prices_include_dividends && !prices_are_raw {
        notes.count("dividends that the prices already include, and that are not paid again", dividends.len());
    } else {
        for Placed { bar: at, time, value } in dividends {
            // One that moved past a split was for the old shares.
            let later = splits.iter().filter(|split| split.bar == at && split.time > time && bars[at].split.is_some());
            let paid = later.fold(value, |paid, split| split.value.price(paid));
            bars[at].dividend = Some(Price::nearest(paid.units() + bars[at].dividend.map_or(0, Price::units)));
        }
    }
    match steps {
        Some(steps) if derives => adjusted::derive(bars, &steps, columns.dividend.is_none(), notes),
        None if derives && adjusted.iter().any(Option::is_some) => {
            notes.push("Adj Close ÷ Close does not move in steps, so no split or dividend is worked out from it");
        }
        _ => {}
    }
}

/// One whose row is no bar falls on the next bar.
fn place<T: PartialEq>(
    bars: &[Bar],
    listed: &[(Time, Listed)],
    what: &str,
    value: impl Fn(&Listed) -> Option<T>,
    notes: &mut Notes,
) -> Vec<Placed<T>> {
    let mut placed = Vec::<Placed<T>>::new();
    for (time, listed) in listed {
        let Some(value) = value(listed) else { continue };
        let (bar, line) = (bars.partition_point(|bar| bar.time < *time), listed.line);
        if let Some(earlier) = placed.last().filter(|earlier| earlier.time == *time) {
            if earlier.value != value {
                notes.push(format!(
                    "the {what} on line {line} is left out, since an earlier line has another for its time"
                ));
            }
        } else if let Some(next) = bars.get(bar) {
            if next.time != *time {
                notes.push(format!("line {line} is no bar, so its {what} moves to the bar at {}", next.time));
            }
            placed.push(Placed { bar, time: *time, value });
        } else {
            notes.push(format!("line {line} is no bar and none follows it, so its {what} is left out"));
        }
    }
    placed
}

/// Whether a change by `seen` is more like one by `factor` than like none.
pub fn is_like(seen: f64, factor: f64) -> bool {
    (seen / factor).ln().abs() < seen.ln().abs()
}

pub fn is_visible(factor: f64) -> bool {
    factor.max(factor.recip()) >= VISIBLE_SPLIT
}

/// Whether the prices fall by about this factor from the bar before.
pub fn prices_show(bars: &[Bar], at: usize, factor: f64) -> bool {
    is_like(bars[at - 1].close.to_f64() / bars[at].open.to_f64(), factor)
        || is_like(bars[at - 1].close.to_f64() / bars[at].close.to_f64(), factor)
}

/// Returns whether the prices show one of the splits, and so were never adjusted.
fn drop_included_splits(
    bars: &mut [Bar],
    dividends: &[Placed<Price>],
    steps: Option<&[Step]>,
    columns: &ActionColumns,
    notes: &mut Notes,
) -> bool {
    let without_dividend = |step: &Step| {
        let paid: f64 = dividends.iter().filter(|paid| paid.bar == step.bar).map(|paid| paid.value.to_f64()).sum();
        step.factor * (1.0 - paid / bars[step.bar - 1].close.to_f64())
    };
    let is_shown = |at: usize, factor: f64| match steps {
        _ if at == 0 => None,
        _ if is_visible(factor) => Some(prices_show(bars, at, factor)),
        Some(steps) => Some(steps.iter().any(|step| step.bar == at && is_like(without_dividend(step), factor))),
        None => None,
    };
    let listed = bars.iter().enumerate().filter_map(|(at, bar)| Some((at, is_shown(at, bar.split?.to_f64()))));
    let verdicts: Vec<_> = listed.collect();
    // A split that cannot be seen goes as those that can, or else as the header suggests.
    let any_shown = verdicts.iter().filter_map(|(_, shown)| *shown).max();
    for (at, shown) in verdicts {
        if !shown.or(any_shown).unwrap_or(!columns.prices_include_splits) {
            bars[at].split = None;
            notes.count("splits that the prices already include, and that are not applied again", 1);
        }
    }
    any_shown == Some(true)
}
