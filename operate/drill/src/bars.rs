//! The workload's bars. Splits, dividends, late bars and a symbol that ends all recur, so that any fault can meet them.

use picket_api::{NewBar, Passed};
use picket_trading::{Bar, Split, Time, Timeframe};

pub const TIMEFRAME: &str = "1m";
/// Traders and strategies on one symbol keep to these.
pub const SYMBOLS: [&str; 2] = ["ALPHA", "BETA"];
/// It falls silent in each cycle, ends, and comes back in the next.
pub const FLEETING: &str = "GAMMA";

/// In turns, as are the next three.
const CYCLE: usize = 40;
const FALLS_SILENT: usize = 25;
/// Here the clock leaps far enough for a silent symbol to end.
const LEAP: usize = 30;
const IS_LATE: usize = 13;
const LEAP_MICROS: i64 = 15 * Timeframe::DAY.micros();
/// The bars start in 2000, and even the longest soak must not reach the present.
const MAX_LEAPS: usize = 400;

/// What is sent for one moment.
pub struct Turn {
    pub bars: Vec<NewBar>,
    /// To follow them, for the symbols that have no bar in it.
    pub passed: Option<Passed>,
    /// Its moment must have closed before the next turn is sent, which brings the bar that it lacks.
    pub withholds: bool,
}

/// The same on every run, however the turns are grouped into requests.
pub fn turns() -> impl Iterator<Item = Turn> {
    let timeframe: Timeframe = TIMEFRAME.parse().expect("it is a timeframe");
    let split: Split = "2".parse().expect("it is a split");
    let mut walks = [0, 1, 2].map(|seed| picket_samples::random_walk(seed, timeframe));
    let mut withheld = None;
    (0..).map(move |turn: usize| {
        let (place, leaps) = (turn % CYCLE, (turn + CYCLE - LEAP) / CYCLE);
        let [mut alpha, mut beta, gamma] = walks.each_mut().map(|walk| {
            let bar = walk.next().expect("a walk is endless");
            Bar { time: Time::from_micros(bar.time.micros() + leaps.min(MAX_LEAPS) as i64 * LEAP_MICROS), ..bar }
        });
        if (8..18).contains(&place) {
            alpha = alpha.rescaled(split);
        }
        alpha.split = [(8, split), (18, split.reversed())].iter().find(|(at, _)| *at == place).map(|(_, split)| *split);
        beta.dividend = (turn % 9 == 4).then(|| "0.4".parse().expect("it is a price"));

        let new = |symbol, bar: Bar| NewBar::of(symbol, timeframe, bar.time.into(), &bar);
        let (mut bars, mut lacking) = (Vec::from_iter(withheld.take()), Vec::new());
        bars.push(new(SYMBOLS[0], alpha));
        if place == IS_LATE {
            withheld = Some(new(SYMBOLS[1], beta));
            lacking.push(SYMBOLS[1].into());
        } else {
            bars.push(new(SYMBOLS[1], beta));
        }
        if place < FALLS_SILENT {
            bars.push(new(FLEETING, gamma))
        } else {
            lacking.push(FLEETING.into())
        }
        let passed = (!lacking.is_empty()).then(|| Passed { symbols: lacking, timeframe, time: alpha.time.into() });
        Turn { bars, passed, withholds: withheld.is_some() }
    })
}
