//! Which bars traders' orders meet, when a symbol has several streams.
//!
//! A bar is on the symbol's tape if it closes after the tape's end. That is settled as it is stored,
//! so bars that come later never change what the tape was.

use std::collections::BTreeMap;

use picket_platform::db::{Session, column};
use picket_platform::{Result, row};
use picket_trading::{SymbolId, Time, Timeframe};

use super::Appended;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Taping {
    Off,
    Whole,
    /// Another stream has covered it up to this time.
    ClippedAt(Time),
}

row! {
    /// The last bar of a tape.
    #[derive(Clone, Copy)]
    struct End {
        closed_at: Time,
        timeframe: Timeframe,
        live: bool,
    }
}

impl End {
    fn taping(self, open: Time, timeframe: Timeframe) -> Taping {
        let closed_at = open + timeframe;
        // The finer stream's next bar will tell more than this one's close.
        let is_followed = self.timeframe < timeframe && (self.live || self.closed_at + self.timeframe >= closed_at);
        if closed_at <= self.closed_at {
            Taping::Off
        } else if open >= self.closed_at || timeframe == self.timeframe {
            Taping::Whole
        } else if is_followed {
            Taping::Off
        } else {
            Taping::ClippedAt(self.closed_at)
        }
    }
}

/// Sets each bar's `taping`. Bars that come together count in the order of their closes, the finer first.
pub(super) async fn extend(tx: &mut Session, bars: &mut [Appended]) -> Result<()> {
    const ENDS: &str = "
        SELECT DISTINCT ON (symbol_id) symbol_id AS symbol, taped_until AS closed_at, timeframe, live_from IS NOT NULL AS live
        FROM qd_streams WHERE symbol_id = ANY($1) AND taped_until IS NOT NULL ORDER BY symbol_id, taped_until DESC";
    row! { struct Taped { symbol: SymbolId, end: End } }
    let mut symbols = column(&*bars, |new| new.stream.symbol);
    symbols.dedup();
    let ends = tx.query(ENDS, &[&symbols]).await?.into_iter();
    let mut ends: BTreeMap<SymbolId, End> = ends.map(|Taped { symbol, end }| (symbol, end)).collect();
    let mut bars: Vec<_> = bars.iter_mut().collect();
    bars.sort_by_cached_key(|new| (new.bar.bar.time + new.stream.timeframe, new.stream.timeframe));
    for new in bars {
        let (open, timeframe) = (new.bar.bar.time, new.stream.timeframe);
        new.taping = ends.get(&new.stream.symbol).map_or(Taping::Whole, |end| end.taping(open, timeframe));
        if new.taping != Taping::Off {
            ends.insert(new.stream.symbol, End { closed_at: open + timeframe, timeframe, live: new.live });
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_longer_bar_gives_way_only_to_a_finer_stream_that_is_being_fed() {
        let hour = |hour: i64| Time::from_seconds(hour * 3_600);
        for (end, live, expected) in [
            (0, true, Taping::Whole),
            (10, false, Taping::ClippedAt(hour(10))),
            (10, true, Taping::Off),
            (23, false, Taping::Off),
            (24, false, Taping::Off),
        ] {
            let tape = End { closed_at: hour(end), timeframe: "1h".parse().unwrap(), live };
            assert_eq!(tape.taping(hour(0), Timeframe::DAY), expected, "{end}");
        }
    }
}
