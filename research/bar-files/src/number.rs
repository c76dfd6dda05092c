//! Numbers as they are displayed: with currency signs, digit grouping and either decimal mark.

use std::borrow::Cow;
use std::str::FromStr;

use picket_trading::{AmountError, Money, Split};

/// How sources say that a cell has no value.
const BLANKS: [&str; 9] = ["", "-", "--", "nan", "na", "n/a", "#n/a", "null", "none"];
const CURRENCY_SIGNS: [char; 6] = ['$', '€', '£', '¥', '₹', '₩'];
const GROUP_MARKS: [char; 8] = ['.', ',', ' ', '\u{a0}', '\u{202f}', '\u{2009}', '\'', '’'];
const MULTIPLES: [(char, &str); 9] = [
    ('K', "e3"),
    ('k', "e3"),
    ('M', "e6"),
    ('B', "e9"),
    ('T', "e12"),
    ('万', "e4"),
    ('萬', "e4"),
    ('亿', "e8"),
    ('億', "e8"),
];

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum DecimalMark {
    Point,
    Comma,
}

impl FromStr for DecimalMark {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match text {
            "point" | "." => Ok(Self::Point),
            "comma" | "," => Ok(Self::Comma),
            _ => Err("write point or comma"),
        }
    }
}

/// What one cell shows of the file's decimal mark.
pub enum MarkClues {
    Proves(DecimalMark),
    /// It reads either way, with different values: `1,234`.
    Either,
    Nothing,
}

pub fn evidence(cell: &str) -> MarkClues {
    if cell.bytes().all(|byte| byte.is_ascii_digit()) {
        return MarkClues::Nothing;
    }
    match [DecimalMark::Point, DecimalMark::Comma].map(|mark| stated(cell, mark)) {
        [Some(_), None] => MarkClues::Proves(DecimalMark::Point),
        [None, Some(_)] => MarkClues::Proves(DecimalMark::Comma),
        [point, comma] if point != comma => MarkClues::Either,
        _ => MarkClues::Nothing,
    }
}

pub fn is_blank(cell: &str) -> bool {
    !cell.starts_with(|c: char| c.is_ascii_digit()) && BLANKS.iter().any(|blank| blank.eq_ignore_ascii_case(cell))
}

pub fn is_number(cell: &str) -> bool {
    stated(cell, DecimalMark::Point).or_else(|| stated(cell, DecimalMark::Comma)).is_some()
}

/// The cell's value to 18 decimals, whatever its sign.
pub fn stated(cell: &str, mark: DecimalMark) -> Option<Money> {
    plain(cell, mark)?.parse().ok()
}

pub fn float(cell: &str, mark: DecimalMark) -> Option<f64> {
    // Columns of splits and dividends are full of these.
    if let [digit @ b'0'..=b'9'] | [digit @ b'0'..=b'9', b'.', b'0'] = cell.as_bytes()
        && (cell.len() == 1 || mark == DecimalMark::Point)
    {
        return Some((digit - b'0').into());
    }
    // Spares columns of text the rewriting.
    cell.bytes().find(u8::is_ascii_digit)?;
    plain(cell, mark)?.parse().ok().filter(|number: &f64| number.is_finite())
}

/// New shares for old, as in `3:2`, `1/20` and `2-for-1`.
pub fn ratio(cell: &str) -> Result<Split, AmountError> {
    cell.to_lowercase().replace("-for-", ":").replace("for", ":").replace(',', ".").parse()
}

/// Rewrites the cell as the amount types read it. `None` if its digit grouping is wrong.
#[inline(always)]
pub fn plain(cell: &str, mark: DecimalMark) -> Option<Cow<'_, str>> {
    let point = if mark == DecimalMark::Point { b'.' } else { b'-' };
    // With no branch for each byte, since nearly every cell comes this way.
    if cell.bytes().fold(true, |is_plain, byte| is_plain & (byte.is_ascii_digit() | (byte == b'-') | (byte == point))) {
        return Some(cell.into());
    }
    rewritten(cell, mark).map(Cow::Owned)
}

fn rewritten(cell: &str, mark: DecimalMark) -> Option<String> {
    let cell = cell.trim_matches(CURRENCY_SIGNS).trim();
    let (cell, exponent) = MULTIPLES
        .iter()
        .find_map(|&(suffix, exponent)| Some((cell.strip_suffix(suffix)?.trim_end(), exponent)))
        .unwrap_or((cell, ""));
    let (whole, fraction) = cell.split_once(if mark == DecimalMark::Point { '.' } else { ',' }).unwrap_or((cell, ""));
    let point = if fraction.is_empty() { "" } else { "." };
    is_well_grouped(whole).then(|| [&whole.replace(GROUP_MARKS, ""), point, fraction, exponent].concat())
}

/// Groups of three, or in the Indian way twos before the last three.
fn is_well_grouped(whole: &str) -> bool {
    let groups: Vec<_> = whole.trim_start_matches('-').split(GROUP_MARKS).collect();
    let [first, middle @ .., last] = groups.as_slice() else { return true };
    (1..=3).contains(&first.len())
        && !first.starts_with('0')
        && middle.iter().all(|group| matches!(group.len(), 2 | 3))
        && last.len() == 3
        && last.bytes().all(|byte| byte.is_ascii_digit())
}
