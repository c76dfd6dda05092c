//! The moments that a round of intents spans, with the prices that its accounts need.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::sync::Arc;

use picket_platform::db::{Session, column};
use picket_platform::{Result, market};
use picket_trading::{BarNumber, Moment, Scene, StreamId, SymbolId, Timeframe, Universe};

/// Consecutive moments of one stream, and the symbols to cover in each.
pub(crate) struct Span {
    pub stream: StreamId,
    pub moments: Range<BarNumber>,
    pub symbols: BTreeSet<SymbolId>,
}

/// By stream and first moment.
pub(crate) struct Scenes(BTreeMap<(StreamId, BarNumber), Vec<Scene>>);

impl Scenes {
    /// From this moment on, as far as the span that asked for it.
    pub fn from(&self, stream: StreamId, first: BarNumber) -> &[Scene] {
        let found = self.0.range(..=(stream, first)).next_back().filter(|((own, _), _)| *own == stream);
        found.and_then(|((_, start), scenes)| scenes.get((first - *start) as usize..)).unwrap_or_default()
    }
}

/// What is known of streams. A timeframe never changes, and a universe only grows.
#[derive(Default)]
pub(crate) struct Streams(BTreeMap<StreamId, (Timeframe, Arc<Universe>)>);

impl Streams {
    pub async fn scenes(&mut self, session: &mut Session, spans: Vec<Span>) -> Result<Scenes> {
        let spans = merged(spans);
        let unknown = spans.iter().map(|span| span.stream).filter(|stream| !self.0.contains_key(stream));
        self.learn(session, unknown.collect()).await?;

        let stored = spans.iter().filter(|span| !self.0[&span.stream].1.is_plain(span.stream));
        let wanted: Vec<_> = stored.map(|span| (span.stream, span.moments.clone())).collect();
        let found = market::moments(session, &wanted).await?;
        let mut moments: BTreeMap<_, _> =
            wanted.into_iter().map(|(stream, range)| (stream, range.start)).zip(found).collect();
        let seats = |moments: &[Moment]| moments.last().map_or(0, |last| last.seats.len());
        let grown = moments.iter().filter(|((stream, _), moments)| seats(moments) > self.0[stream].1.listings().len());
        self.learn(session, grown.map(|((stream, _), _)| *stream).collect()).await?;

        let ranges: Vec<_> =
            spans.iter().map(|it| self.bars_of(it, moments.get(&(it.stream, it.moments.start)))).collect();
        let mut found = market::bars(session, &ranges.concat()).await?.into_iter();
        let mut scenes = BTreeMap::new();
        for (Span { stream, moments: numbers, symbols }, ranges) in spans.into_iter().zip(ranges) {
            let bars: BTreeMap<_, _> =
                ranges.into_iter().zip(&mut found).map(|((own, range), bars)| (own, (range.start, bars))).collect();
            let bar = |own, number: BarNumber| bars[&own].1[(number - bars[&own].0) as usize].bar;
            let plain =
                || BarNumber::each(&numbers).map(|number| Moment::of_bar(number, bar(stream, number).time)).collect();
            let ((timeframe, universe), symbols) = (&self.0[&stream], Vec::from_iter(symbols));
            let scene = |moment| {
                let mut scene = Scene::new(universe.clone(), Arc::new(moment), *timeframe);
                scene.cover(&symbols, bar);
                scene
            };
            let moments = moments.remove(&(stream, numbers.start)).unwrap_or_else(plain);
            scenes.insert((stream, numbers.start), moments.into_iter().map(scene).collect());
        }
        Ok(Scenes(scenes))
    }

    /// The bars that a span's scenes look up. Only a universe has `moments`.
    fn bars_of(&self, span: &Span, moments: Option<&Vec<Moment>>) -> Vec<(StreamId, Range<BarNumber>)> {
        let Some(moments) = moments else { return vec![(span.stream, span.moments.clone())] };
        let universe = &self.0[&span.stream].1;
        let range = |place: usize| {
            let mut seats = moments.iter().filter_map(|moment| moment.seats.get(place)).filter(|seat| seat.bars > 0);
            let first = seats.next()?;
            let (start, end) = (first.bars - first.fresh.max(1), seats.next_back().unwrap_or(first).bars);
            Some((universe.listings()[place].stream, BarNumber(start.into())..BarNumber(end.into())))
        };
        span.symbols.iter().filter_map(|symbol| range(universe.place_of(*symbol)?)).collect()
    }

    async fn learn(&mut self, session: &mut Session, streams: BTreeSet<StreamId>) -> Result<()> {
        if streams.is_empty() {
            return Ok(());
        }
        let streams = column(streams, |stream| stream);
        let timeframes: BTreeMap<StreamId, Timeframe> =
            session.map("SELECT id, timeframe FROM qd_streams WHERE id = ANY($1)", &[&streams]).await?;
        for (stream, listings) in streams.iter().zip(market::listings(session, &streams).await?) {
            self.0.insert(*stream, (timeframes[stream], Arc::new(Universe::new(listings))));
        }
        Ok(())
    }
}

/// Shards are mostly at the same moments, and then share their scenes.
fn merged(mut spans: Vec<Span>) -> Vec<Span> {
    spans.sort_by_key(|span| (span.stream, span.moments.start));
    spans.dedup_by(|next, kept| {
        let overlaps = next.stream == kept.stream && next.moments.start <= kept.moments.end;
        if overlaps {
            kept.moments.end = kept.moments.end.max(next.moments.end);
            kept.symbols.extend(&next.symbols);
        }
        overlaps
    });
    spans
}
