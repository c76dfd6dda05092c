//! The bars of a backtest, lined up into moments as the dispatcher would line them up.

use std::sync::Arc;

use picket_figures::{Close, EquityPoint, buy_and_hold, equity_curve, held_values, tenures};
use picket_strategy::MemoryLibrary;
use picket_trading::{
    Bar, BarNumber, ColumnTable, Entry, Lineup, Listing, Moment, Money, Price, StreamId, Supply, SymbolId, Time,
    Timeframe,
};

const UNIVERSE: StreamId = StreamId(0);

pub struct SymbolBars {
    pub symbol: String,
    pub bars: Vec<Bar>,
    pub columns: ColumnTable,
}

pub struct MarketData {
    pub timeframe: Timeframe,
    pub(crate) library: MemoryLibrary,
    /// A symbol's id and its stream's are both its place here, plus one.
    listings: Vec<Listing>,
    /// Those that are tested, of several symbols. With one, each bar is a moment.
    moments: Option<Arc<[Moment]>>,
    times: Vec<Time>,
    /// The number of the first of them.
    pub(crate) first: BarNumber,
}

impl MarketData {
    /// Bars from before `from` only warm the indicators. `None` if no bar is left to test.
    pub fn new(timeframe: Timeframe, symbols: Vec<SymbolBars>, from: Option<Time>) -> Option<Self> {
        let (mut library, mut listings) = (MemoryLibrary::default(), Vec::new());
        for (SymbolBars { symbol, bars, columns }, id) in symbols.into_iter().zip(1..) {
            listings.push(Listing { symbol: SymbolId(id), stream: StreamId(id), name: symbol });
            library.add_stream(listings[id as usize - 1].clone(), bars, columns);
        }
        let times_of =
            |listing: &Listing| library.bars_of(listing.stream).iter().map(|bar| bar.time).collect::<Vec<_>>();

        let (moments, times, first) = if let [sole] = &listings[..] {
            let mut times = times_of(sole);
            let warm_up = times.partition_point(|time| Some(*time) < from);
            (None, times.split_off(warm_up), BarNumber(warm_up as u64))
        } else {
            let supplies =
                listings.iter().map(|listing| Supply { times: times_of(listing), ..Supply::default() }).collect();
            let mut lineup = Lineup::new(timeframe, from.map(|from| Time::from_micros(from.micros() - 1)), supplies);
            let moments: Arc<[_]> = std::iter::from_fn(|| lineup.next_time().map(|time| lineup.close(time))).collect();
            library.add_universe(UNIVERSE, listings.clone(), moments.clone());
            let times = moments.iter().map(|moment| moment.time).collect();
            (Some(moments), times, BarNumber::FIRST)
        };
        (!times.is_empty()).then_some(Self { timeframe, library, listings, moments, times, first })
    }

    pub(crate) fn stream(&self) -> StreamId {
        if self.moments.is_some() { UNIVERSE } else { self.listings[0].stream }
    }

    /// Of the moments that the script runs on. There is at least one.
    pub fn times(&self) -> &[Time] {
        &self.times
    }

    pub fn symbols(&self) -> impl ExactSizeIterator<Item = SymbolId> {
        self.listings.iter().map(|listing| listing.symbol)
    }

    pub fn name(&self, symbol: SymbolId) -> &str {
        &self.listings[symbol.0 as usize - 1].name
    }

    /// With those that only warm the indicators.
    pub fn all_bars(&self, symbol: SymbolId) -> &[Bar] {
        self.library.bars_of(StreamId(symbol.0))
    }

    pub fn tested_bars(&self, symbol: SymbolId) -> &[Bar] {
        let bars = self.all_bars(symbol);
        &bars[bars.partition_point(|bar| bar.time < self.times[0])..]
    }

    /// Gives a symbol's last close at one of the tested moments.
    pub(crate) fn closes(&self) -> impl Fn(SymbolId, usize) -> Price {
        let bars: Vec<_> = self.symbols().map(|symbol| self.all_bars(symbol)).collect();
        move |symbol, moment| {
            let place = symbol.0 as usize - 1;
            let number = self
                .moments
                .as_ref()
                .map_or(self.first.0 as usize + moment, |all| all[moment].seats[place].bars as usize - 1);
            bars[place][number].close
        }
    }

    pub fn curve(&self, cash: Money, entries: &[Entry]) -> Vec<EquityPoint> {
        let mut closes: Vec<_> =
            self.times.iter().map(|time| Close::flat(SymbolId::CASH, self.timeframe, *time)).collect();
        for tenure in tenures(&mut Default::default(), Time::from_micros(i64::MIN), entries) {
            let bars = self.all_bars(tenure.symbol);
            let since = &bars[bars.partition_point(|bar| bar.time < tenure.from)..];
            let held = since.iter().take_while(|bar| tenure.until.is_none_or(|until| bar.time < until));
            closes.extend(held.map(|bar| Close::of(tenure.symbol, self.timeframe, bar)));
            closes.extend(tenure.until.map(|until| Close::flat(tenure.symbol, self.timeframe, until)));
        }
        closes.sort_by_key(|close| close.time);
        equity_curve(cash, entries, closes)
    }

    pub fn buy_and_hold(&self) -> f64 {
        buy_and_hold(self.symbols().map(|symbol| self.tested_bars(symbol)))
    }

    /// What 1 in buy and hold is worth at each moment.
    pub fn held_values(&self) -> Vec<f64> {
        let traded: Vec<_> =
            self.symbols().map(|symbol| self.tested_bars(symbol)).filter(|bars| !bars.is_empty()).collect();
        let mut sums = vec![0.0; self.times.len()];
        for bars in &traded {
            let (mut values, mut last) = (bars.iter().zip(held_values(bars)).peekable(), 1.0);
            for (sum, time) in sums.iter_mut().zip(&self.times) {
                last = values.next_if(|(bar, _)| bar.time == *time).map_or(last, |(_, value)| value);
                *sum += last / traded.len() as f64;
            }
        }
        sums
    }
}
