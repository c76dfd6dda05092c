//! Which bars each request of a replay carries, and which time the replay has then passed.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use picket_api::{NewBar, Passed};
use picket_bar_files::Series;
use picket_trading::{Time, Timeframe};

const BARS_PER_REQUEST: usize = 2_000;
/// Half of what the server takes.
const BYTES_PER_REQUEST: usize = 8 << 20;
/// Bounds on the JSON of a bar without its symbol and columns, and of a column without its name.
const BAR_BYTES: usize = 400;
const CELL_BYTES: usize = 32;

struct Cursor<'a> {
    series: &'a Series,
    sent: usize,
    /// Its stream's newest bar before the replay began.
    stored: Option<Time>,
}

pub struct Plan<'a> {
    timeframe: Timeframe,
    cursors: Vec<Cursor<'a>>,
    /// The next bar of each series that has one, oldest first.
    next: BinaryHeap<Reverse<(Time, usize)>>,
    bars_per_request: usize,
    /// The newest time of which every bar has been taken, until it is passed.
    complete: Option<Time>,
}

impl<'a> Plan<'a> {
    pub fn new(all: &'a [Series], timeframe: Timeframe, stored: impl Fn(&str) -> Option<Time>) -> Self {
        // Escaping at most doubles a name.
        let bar_bytes = |series: &Series| {
            let columns = series.columns.0.keys().map(|name| 2 * name.as_str().len() + CELL_BYTES);
            BAR_BYTES + 2 * series.symbol.len() + columns.sum::<usize>()
        };
        let largest = all.iter().map(bar_bytes).max().unwrap_or(BAR_BYTES);
        Self {
            timeframe,
            cursors: all.iter().map(|series| Cursor { series, sent: 0, stored: stored(&series.symbol) }).collect(),
            next: all
                .iter()
                .zip(0..)
                .filter_map(|(series, at)| Some(Reverse((series.bars.first()?.time, at))))
                .collect(),
            bars_per_request: (BYTES_PER_REQUEST / largest).clamp(1, BARS_PER_REQUEST),
            complete: None,
        }
    }

    pub fn bars_per_request(&self) -> usize {
        self.bars_per_request
    }

    pub fn next_is_stored(&self) -> bool {
        self.next.peek().is_some_and(|&Reverse((time, at))| Some(time) <= self.cursors[at].stored)
    }

    /// The next request. Bars that are already stored do not count toward `new_bars`.
    pub fn take(&mut self, mut new_bars: usize) -> Vec<NewBar> {
        let mut bars = Vec::new();
        while bars.len() < self.bars_per_request && (new_bars > 0 || self.next_is_stored()) {
            new_bars -= usize::from(!self.next_is_stored());
            let Some(Reverse((time, at))) = self.next.pop() else { break };
            let Cursor { series, sent, .. } = &mut self.cursors[at];
            bars.push(super::new_bar(series, self.timeframe, *sent));
            *sent += 1;
            self.next.extend(series.bars.get(*sent).map(|bar| Reverse((bar.time, at))));
            if self.next.peek().is_none_or(|Reverse((next, _))| *next > time) {
                self.complete = Some(time);
            }
        }
        bars
    }

    /// What to tell the server once all that was taken is stored, if that is news. A symbol with a
    /// bar at or after the time speaks for itself.
    pub fn pass(&mut self) -> Option<Passed> {
        let time = self.complete.take()?;
        let is_behind = |Cursor { series, sent, stored }: &&Cursor<'_>| {
            series.bars[..*sent].last().map(|bar| bar.time).max(*stored) < Some(time)
        };
        let symbols: Vec<_> =
            self.cursors.iter().filter(is_behind).map(|cursor| cursor.series.symbol.clone()).collect();
        (!symbols.is_empty()).then(|| Passed { symbols, timeframe: self.timeframe, time: time.into() })
    }
}

#[cfg(test)]
mod tests {
    use picket_bar_files::{ReadOptions, read};

    use super::*;

    fn load(text: &str) -> Vec<Series> {
        let options = ReadOptions { keep_written: true, ..ReadOptions::default() };
        read(text.as_bytes(), &options).unwrap().into_set(false).unwrap().series
    }

    /// B has a holiday on the 3rd. C starts on that day and ends on the next.
    fn three_symbols() -> Vec<Series> {
        let bars = [("A", 2), ("A", 3), ("A", 4), ("A", 5), ("B", 2), ("B", 4), ("B", 5), ("C", 3), ("C", 4)];
        let rows = bars.map(|(symbol, day)| format!("{symbol},2024-01-0{day},1,1,1,1\n"));
        load(&format!("symbol,date,open,high,low,close\n{}", rows.concat()))
    }

    /// The bars as symbol and day, then what is passed.
    fn request(plan: &mut Plan<'_>, new_bars: usize) -> String {
        let bars = plan.take(new_bars).into_iter().map(|bar| format!("{}{}", bar.symbol, bar.time.day().date().day()));
        let passed = plan.pass().map(|it| format!("| {} {}", it.symbols.concat(), it.time.day().date().day()));
        bars.chain(passed).collect::<Vec<_>>().join(" ")
    }

    #[test]
    fn a_time_is_passed_once_all_its_bars_are_sent_and_only_for_those_that_lack_one() {
        let series = three_symbols();
        let mut plan = Plan::new(&series, Timeframe::DAY, |_| None);
        let requests = [1, 2, 1, 1, 2, 9].map(|new_bars| request(&mut plan, new_bars));
        assert_eq!(requests, ["A2", "B2 A3 | C 2", "C3 | B 3", "A4", "B4 C4", "A5 B5 | C 5"]);
    }

    #[test]
    fn stored_bars_are_sent_again_and_not_counted() {
        let series = three_symbols();
        let stored = |symbol: &str| (symbol != "C").then(|| "2024-01-04T00:00:00Z".parse().unwrap());
        let mut plan = Plan::new(&series, Timeframe::DAY, stored);
        let requests = [0, 1, 2, 1].map(|new_bars| request(&mut plan, new_bars));
        assert_eq!(requests, ["A2 B2 A3 | C 2", "C3 A4 B4", "C4 A5", "B5 | C 5"]);
    }

    #[test]
    fn a_request_with_the_longest_columns_stays_within_its_bytes() {
        let names: String = (0..64).map(|column| format!(",{column:\\<64}x").replacen('\\', "", 1)).collect();
        let cells = ",-1.2345678901234567e-300".repeat(64);
        let rows: String = (0..1_000).map(|at| format!("{},1,1,1,1{cells}\n", 1_600_000_000 + at * 60)).collect();
        let series = load(&format!("time,open,high,low,close{names}\n{rows}"));
        let bars = Plan::new(&series, series[0].timeframe, |_| None).take(usize::MAX);
        assert_eq!(bars[0].columns.len(), 64);
        assert!((BYTES_PER_REQUEST / 2..BYTES_PER_REQUEST).contains(&serde_json::to_vec(&bars).unwrap().len()));
    }
}
