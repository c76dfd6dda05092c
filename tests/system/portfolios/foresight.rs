//! Nothing that comes later changes an earlier decision.

use picket_trading::{Entry, Price};
use rand::prelude::*;

use super::*;

const SCRIPT: &str = r#"
def on_bar(ctx):
    def spread(ago):
        return bar(ago, symbol=ctx.symbols[0]).close - bar(ago, symbol=ctx.symbols[-1]).close
    scores = {}
    for s in ctx.symbols:
        trend = bar(symbol=s, timeframe="1w").close / ema(2, symbol=s, timeframe="3d")
        scores[s] = trend + rsi(4, symbol=s) / 100 + sma(2, "eps", symbol=s) + obv(symbol=s) / 1e6
        if crossed_above(sma(2, symbol=s), highest(2, symbol=s, timeframe="2d")):
            order(1, limit=bar(symbol=s).low, trail=0.05, bars=4, symbol=s)
    print(scores, ctx.positions, ctx.equity, stddev(3, spread) if ctx.symbols else None)
    if ctx.now.day % 3 == 0:
        rebalance({s: 0.4 for s in sorted(scores, key=scores.get)[:2]})
"#;

/// A bar and its `eps`.
pub type Row = (Bar, Option<f64>);

/// Bars on most of `days`, with holidays, a long silence now and then, splits, dividends and a sparse column.
pub fn eventful(random: &mut StdRng, days: std::ops::Range<i64>) -> Vec<Row> {
    let (mut bars, mut silent_until, mut scale) = (Vec::new(), days.start + random.random_range(0..8), 1.0);
    for (bar, at) in picket_samples::random_walk(random.random(), Timeframe::DAY).zip(days) {
        if random.random_ratio(1, 150) {
            silent_until = at + random.random_range(10..25);
        }
        if at < silent_until || random.random_ratio(1, 10) {
            continue;
        }
        let split = random
            .random_ratio(1, 25)
            .then(|| *if scale > 1.0 { ["2", "1.5"] } else { ["0.5", "0.25"] }.choose(random).unwrap());
        scale /= split.map_or(1.0, |split| split.parse().unwrap());
        let price = |price: Price| format!("{:.2}", price.to_f64() * scale).parse().unwrap();
        let bar = Bar {
            split: split.map(|split| split.parse().unwrap()),
            dividend: random.random_ratio(1, 15).then(|| "0.35".parse().unwrap()),
            ..Bar::new(day(at), [bar.open, bar.high, bar.low, bar.close].map(price), bar.volume)
        };
        bars.push((bar, random.random_ratio(1, 6).then(|| random.random_range(-1.0..1.0))));
    }
    bars
}

#[test]
fn changing_later_bars_splits_and_columns_changes_no_earlier_decision() {
    let (mut decisions, mut splits) = (0, 0);
    for seed in 0..20 {
        let mut random = StdRng::seed_from_u64(seed);
        let turn = random.random_range(40..90);
        let past = [(); 3].map(|()| eventful(&mut random, 0..turn));
        let [one, other] = [(); 2].map(|()| {
            let symbol = |(past, name): (&Vec<_>, &str)| {
                // In some futures a symbol never trades again.
                let length = random.random_range(0..40);
                let future = eventful(&mut random, turn..turn + length);
                let (bars, cells): (Vec<_>, Vec<_>) = past.iter().cloned().chain(future).unzip();
                with_column(with_bars(name, bars), "eps", &cells)
            };
            run_on("1d", past.iter().zip(["A", "B", "C"]).map(symbol).collect(), Terms::default(), SCRIPT)
        });

        let early = |run: &Run| {
            assert!(run.quarantine.is_none(), "seed {seed}: {:?}", run.quarantine);
            let entries: Vec<Entry> = run.entries.iter().copied().filter(|entry| entry.time() < day(turn)).collect();
            (run.logs.iter().filter(|line| line.time < day(turn)).cloned().collect::<Vec<_>>(), entries)
        };
        assert_eq!(early(&one), early(&other), "seed {seed}");
        assert_ne!(one.logs, other.logs, "seed {seed}");
        decisions += early(&one).0.len();
        splits += one
            .entries
            .iter()
            .filter(|it| it.time() >= day(turn))
            .filter_map(|it| it.adjustment()?.kind.split())
            .count();
    }
    assert!(decisions > 500 && splits > 5, "the cases are too tame: {decisions} decisions, {splits} later splits");
}
