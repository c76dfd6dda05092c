use picket_trading::{Bar, BarNumber, Listing, Price, Quantity, StreamBar, StreamId, SymbolId, Time};

use super::{Field, Indicator, Kind, Recursion, Setting, Values};
use crate::MemoryLibrary;
use crate::history::Track;
use crate::market::Market;

const STREAM: StreamId = StreamId(1);
const TRACK: Track = Track::as_stored(STREAM);

fn market(cents: impl IntoIterator<Item = i128>) -> Market {
    let price = |cents: i128| Price::from_units(cents * 10i128.pow(16)).unwrap();
    let bar = |(cents, number)| {
        Bar::new(
            Time::from_seconds(number),
            [cents, cents + 3, cents - 2, cents].map(price),
            Quantity::whole(number % 5),
        )
    };
    let mut library = MemoryLibrary::default();
    let listing = Listing { symbol: SymbolId(1), stream: STREAM, name: String::new() };
    library.add_stream(listing, cents.into_iter().zip(0..).map(bar).collect(), Default::default());
    Market::new(Box::new(library))
}

fn simple(kind: Kind, period: u16) -> Indicator {
    with(kind, &[Setting::period(period)])
}

fn with(kind: Kind, settings: &[Setting]) -> Indicator {
    Indicator::new(kind, std::array::from_fn(|place| settings.get(place).copied().unwrap_or(Setting::UNUSED)))
}

fn of_one_series() -> impl Iterator<Item = Indicator> {
    use Kind::*;
    let kinds = [Sma, Wma, Hma, Stddev, Highest, Lowest, Roc, Cci, LinearRegression, PercentRank];
    let others = [
        with(Macd, &[3, 7, 4].map(Setting::period)).of(Field::Hl2),
        with(Bollinger, &[Setting::period(5), Setting::factor(1.5)]),
        with(StochasticRsi, &[4, 5, 3, 2].map(Setting::period)),
    ];
    let kinds = kinds.into_iter().chain([Ema, Dema, Tema, Kama, Rsi]);
    kinds.flat_map(|kind| [1, 6].map(|period| simple(kind, period))).chain(others)
}

fn every_indicator() -> impl Iterator<Item = Indicator> {
    use Kind::*;
    let kinds = [Vwap, WilliamsR, Mfi, Aroon, Donchian, Atr, Adx, PlusDi, MinusDi];
    let others = [
        with(Stochastic, &[5, 3, 2].map(Setting::period)),
        with(Ichimoku, &[2, 5, 9, 4].map(Setting::period)),
        with(Keltner, &[Setting::period(6), Setting::factor(2.0), Setting::period(3)]),
        with(Keltner, &[Setting::period(3), Setting::factor(2.0), Setting::period(6)]),
        with(Sar, &[Setting::factor(0.02), Setting::factor(0.2)]),
        with(Supertrend, &[Setting::period(5), Setting::factor(1.0)]),
        simple(HeikinAshi, 1),
        simple(SessionVwap, 1).since(Time::from_seconds(0)),
    ];
    kinds.into_iter().flat_map(|kind| [1, 6].map(|period| simple(kind, period))).chain(others).chain(of_one_series())
}

/// A walk whose steps look random.
fn wandering(bars: i128) -> impl Iterator<Item = i128> {
    (0..bars).scan((1_000_000, 1), |(cents, seed), _| {
        *seed = *seed * 48_271 % 2_147_483_647;
        *cents += *seed % 41 - 20;
        Some(*cents)
    })
}

#[test]
fn an_indicator_is_two_words() {
    assert_eq!(size_of::<Indicator>(), 16);
}

#[test]
fn an_anchor_lies_far_enough_back_to_make_no_difference() {
    const BARS: u64 = 18_100;
    let mut market = market(wandering(BARS.into()));
    let last = BarNumber(BARS - 1);
    let bars = market.history.read(TRACK, BarNumber::FIRST..last + 1).to_vec();
    for indicator in every_indicator().filter(|indicator| indicator.anchor(last).is_some()) {
        assert_ne!(indicator.anchor(last), Some(BarNumber::FIRST));
        let mut unbroken = Recursion::at(BarNumber::FIRST);
        for bar in indicator.warm_up()..BARS {
            let expected =
                unbroken.advance(indicator, &bars[unbroken.first_needed(indicator).0 as usize..=bar as usize]);
            let found = read(&mut market, indicator, bar, 0);
            let expected = std::array::from_fn(|line| if line < indicator.kind.lines() { expected[line] } else { 0.0 });
            assert!(is_near(found, expected, 1e-10), "{indicator:?} at {bar}: {found:?}, not {expected:?}");
        }
    }
}

fn read(market: &mut Market, indicator: Indicator, now: u64, ago: u32) -> Values {
    let mut lines = market.read(TRACK, indicator, BarNumber(now), ago).values();
    std::array::from_fn(|_| lines.next().unwrap_or_default())
}

#[test]
fn running_averages_are_those_of_their_windows_where_prices_gain_decimals() {
    let bar = |n: i128| {
        let price = Price::nearest(10i128.pow(15) + (n * 7_919 % 613 - 20) * 1_000_000_007);
        StreamBar::after(None, BarNumber::FIRST, Bar::new(Time::from_seconds(0), [price; 4], Quantity::whole(3)), false)
    };
    let bars: Vec<_> = (0..300).map(bar).collect();
    for (_, field) in Field::NAMES {
        let sma = simple(Kind::Sma, 7).of(field);
        assert!(sma.averages(&bars).eq(bars.windows(7).map(|window| sma.over_bars(window)[0])), "{field:?}");
    }
}

fn is_near(found: Values, expected: Values, share: f64) -> bool {
    found.iter().zip(expected).all(|(found, expected)| (found - expected).abs() <= share * expected.abs().max(1.0))
}

#[test]
fn numbers_give_what_the_same_field_of_bars_gives() {
    let (mut market, last) = (market(wandering(700).map(|cents| cents - 990_000)), BarNumber(699));
    let bars = market.history.read(TRACK, BarNumber::FIRST..last + 1).to_vec();
    for indicator in of_one_series() {
        let numbers: Vec<_> = bars.iter().map(|stored| indicator.field.of(&stored.bar)).collect();
        for bar in indicator.warm_up()..=last.0 {
            let found = indicator.over_numbers(&numbers[..=bar as usize]);
            let expected = read(&mut market, indicator, bar, 0);
            assert!(is_near(found, expected, 1e-8), "{indicator:?} at {bar}: {found:?}, not {expected:?}");
        }
    }
}

#[test]
fn numbers_of_any_size_have_exact_means_and_extremes() {
    for number in [0.0, 0.1, -7.3e-300, 5e-324, 1.7e308] {
        for kind in [Kind::Sma, Kind::Wma, Kind::LinearRegression] {
            assert_eq!(simple(kind, 5_000).over_numbers(&[number; 5_000]), [number, 0.0, 0.0, 0.0]);
        }
    }
    assert_eq!(simple(Kind::Sma, 3).over_numbers(&[1e16, 3.0, -1e16])[0], 1.0);
    assert_eq!(simple(Kind::Lowest, 3).over_numbers(&[1e100, 0.2, 0.1])[0], 0.1);
}

#[test]
fn a_value_has_the_same_bits_however_it_is_reached() {
    const BARS: u64 = 601;
    let noisy = || market((0..i128::from(BARS)).map(|n| 10_000 + n * n * 7_919 % 613));
    for indicator in every_indicator() {
        let read = |market: &mut Market, now, ago| {
            (now >= indicator.warm_up() + u64::from(ago)).then(|| read(market, indicator, now, ago).map(f64::to_bits))
        };
        let (mut forward, mut jumping, mut looking_back) = (noisy(), noisy(), noisy());
        // Knowing of later bars, it works out several values at once.
        forward.history.prepare(TRACK.stream, BarNumber::FIRST..BarNumber(BARS));
        let in_order: Vec<_> = (0..BARS).map(|bar| read(&mut forward, bar, 0)).collect();
        for bar in (0..BARS).map(|n| n * 389 % BARS) {
            let expected = in_order[bar as usize];
            assert_eq!(read(&mut jumping, bar, 0), expected, "{indicator:?} at {bar}");
            assert_eq!(read(&mut looking_back, BARS - 1, (BARS - 1 - bar) as u32), expected, "{indicator:?} at {bar}");
        }
    }
}

#[test]
fn equal_averages_of_different_periods_tie_exactly() {
    // Every three bars add up to 100 cents, and a third of that is no finite decimal.
    let mut market = market([11, 22, 67].into_iter().cycle().take(90));
    let mut sma = |period| read(&mut market, simple(Kind::Sma, period), 89, 0);
    assert_eq!([sma(9), sma(30), sma(87)], [sma(3); 3]);
    assert_ne!(sma(4), sma(3));
}

#[test]
fn flat_prices_give_the_price_itself_and_never_nan() {
    let mut market = market([1_010; 400]);
    for indicator in every_indicator() {
        let values = read(&mut market, indicator, 399, 0);
        assert!(values.iter().all(|value| value.is_finite()), "{indicator:?} is {values:?}");
        match indicator.kind {
            Kind::Sma | Kind::Ema | Kind::Wma | Kind::Vwap | Kind::Bollinger => assert_eq!(values[0], 10.1),
            Kind::Stddev | Kind::Roc | Kind::Cci | Kind::Macd | Kind::Adx => assert_eq!(values[0], 0.0),
            Kind::Dema | Kind::Tema | Kind::Kama | Kind::Hma | Kind::LinearRegression => assert_eq!(values[0], 10.1),
            Kind::Mfi | Kind::PlusDi | Kind::PercentRank | Kind::StochasticRsi => assert_eq!(values[0], 0.0),
            _ => {}
        }
    }
}
