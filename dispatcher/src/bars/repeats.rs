//! A bar that is not newer than its stream's last must be one that is stored.

use picket_api::NewBar;
use picket_platform::db::{Session, column};
use picket_platform::row;
use picket_trading::{Bar, Columns, Price, Time};

use super::{format1, name};
use crate::{Refusal, feed};

/// A dividend that is worked out from adjusted closes differs between downloads, by less than one part in this of the price.
const DIVIDEND_NOISE: i128 = 10_000;

pub(super) struct Old<'a> {
    pub stream: feed::Stream,
    pub new: &'a NewBar,
    pub last: Time,
}

row! {
    #[derive(Clone)]
    struct Known {
        place: u64,
        bar: Bar,
        columns: Option<Columns>,
    }
}

pub(super) enum Finding {
    Same,
    /// The stored bar, and what it has instead, in words.
    Differs(Bar, String),
    Missing,
}

pub(super) async fn check(tx: &mut Session, old: &[Old<'_>]) -> Result<(), Refusal> {
    let refuse = |code, detail| Err(Refusal::Conflict { code, detail });
    old.iter().zip(find(tx, old).await?).try_for_each(|(Old { new, last, .. }, finding)| match finding {
        Finding::Same => Ok(()),
        Finding::Differs(_, values) => {
            refuse("bar_conflict", format!("{} already has other values: {values}", name(new)))
        }
        Finding::Missing => {
            refuse("bar_out_of_order", format!("{} is older than the stream's last bar, of {last}", name(new)))
        }
    })
}

/// How each bar compares with what is stored.
pub(super) async fn find(tx: &mut Session, old: &[Old<'_>]) -> picket_platform::Result<Vec<Finding>> {
    const STORED: &str = "
        SELECT w.place, b.time, b.open, b.high, b.low, b.close, b.volume, b.split, b.dividend, b.columns
        FROM unnest($1, $2, $3) WITH ORDINALITY w (id, first, last, place),
             LATERAL (SELECT * FROM qd_bars WHERE stream_id = w.id AND time BETWEEN w.first AND w.last ORDER BY time) b";
    if old.is_empty() {
        return Ok(Vec::new());
    }
    let times: Vec<_> = old.iter().map(|old| format1::times_of(&old.stream, old.new.time)).collect();
    let (first, last) = (column(&times, |times| *times.start()), column(&times, |times| *times.end()));
    let mut stored = vec![Vec::new(); old.len()];
    for known in tx.query::<Known>(STORED, &[&column(old, |old| old.stream.id), &first, &last]).await? {
        stored[known.place as usize - 1].push(known);
    }
    Ok(old.iter().zip(stored).map(|(old, stored)| compare(old, &stored)).collect())
}

fn compare(Old { stream, new, .. }: &Old<'_>, stored: &[Known]) -> Finding {
    let same_prices = stored.iter().find(|known| format1::has_values_of(stream, new, &known.bar));
    let nearest = stored.iter().min_by_key(|known| known.bar.time.micros().abs_diff(new.time.instant.micros()));
    match (same_prices, nearest) {
        (Some(known), _) if format1::has_only_prices(stream, &known.bar) => Finding::Same,
        (Some(known), _) => other_difference(new, known).map_or(Finding::Same, |it| Finding::Differs(known.bar, it)),
        _ if format1::had_to_skip(stream, new) => Finding::Same,
        (None, Some(&Known { bar: bar @ Bar { open, high, low, close, volume, .. }, .. })) => {
            Finding::Differs(bar, format!("open {open}, high {high}, low {low}, close {close}, volume {volume}"))
        }
        (None, None) => Finding::Missing,
    }
}

/// What the stored bar has instead, besides its prices.
fn other_difference(new: &NewBar, Known { bar, columns, .. }: &Known) -> Option<String> {
    let paid = |dividend: Option<Price>| dividend.map_or(0, Price::units);
    if new.bar().split != bar.split {
        Some(bar.split.map_or("no split".into(), |split| format!("split {split}")))
    } else if (paid(new.dividend) - paid(bar.dividend)).abs() > bar.close.units() / DIVIDEND_NOISE {
        Some(bar.dividend.map_or("no dividend".into(), |dividend| format!("dividend {dividend}")))
    } else {
        new.columns.iter().find_map(|(name, sent)| {
            let stored = (*columns.as_ref()?.get(name)?)?;
            ((*sent)? != stored).then(|| format!("{} {stored}", name.as_str()))
        })
    }
}
