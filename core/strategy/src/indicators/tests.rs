use picket_trading::{Bar, BarNumber, Price, Quantity, StreamId, Time};

use super::{Field, Indicator, Kind};
use crate::MemoryLibrary;
use crate::market::Market;

const STREAM: StreamId = StreamId(1);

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
    library.add_bars(STREAM, cents.into_iter().zip(0..).map(bar));
    Market::new(Box::new(library))
}

fn every_indicator() -> impl Iterator<Item = Indicator> {
    use Kind::*;
    let simple = [Sma, Wma, Stddev, Highest, Lowest, Roc, Cci, Vwap, Ema, Rsi, Atr, Adx];
    let others = [
        Indicator::macd(3, 7, 4, Field::Hl2),
        Indicator::bollinger(5, 1.5, Field::Close),
        Indicator::stochastic(5, 3, 2),
    ];
    simple.into_iter().flat_map(|kind| [1, 6].map(|period| Indicator::new(kind, period, Field::Close))).chain(others)
}

#[test]
fn a_value_has_the_same_bits_however_it_is_reached() {
    const BARS: u64 = 601;
    let noisy = || market((0..i128::from(BARS)).map(|n| 10_000 + n * n * 7_919 % 613));
    for indicator in every_indicator() {
        let read = |market: &mut Market, now, ago| {
            market.read(STREAM, indicator, BarNumber(now), ago).map(|v| v.map(f64::to_bits))
        };
        let (mut forward, mut jumping, mut looking_back) = (noisy(), noisy(), noisy());
        let in_order: Vec<_> = (0..BARS).map(|bar| read(&mut forward, bar, 0)).collect();
        assert_eq!(in_order.iter().position(Option::is_some), Some(indicator.warm_up() as usize));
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
    let mut sma =
        |period| market.read(STREAM, Indicator::new(Kind::Sma, period, Field::Close), BarNumber(89), 0).unwrap();
    assert_eq!([sma(9), sma(30), sma(87)], [sma(3); 3]);
    assert_ne!(sma(4), sma(3));
}

#[test]
fn flat_prices_give_the_price_itself_and_never_nan() {
    let mut market = market([1_010; 400]);
    for indicator in every_indicator() {
        let values = market.read(STREAM, indicator, BarNumber(399), 0).unwrap();
        assert!(values.iter().all(|value| value.is_finite()), "{indicator:?} is {values:?}");
        match indicator.kind {
            Kind::Sma | Kind::Ema | Kind::Wma | Kind::Vwap | Kind::Bollinger => assert_eq!(values[0], 10.1),
            Kind::Stddev | Kind::Roc | Kind::Cci | Kind::Macd | Kind::Adx => assert_eq!(values[0], 0.0),
            _ => {}
        }
    }
}
