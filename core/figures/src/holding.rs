//! Buy and hold, the benchmark of a backtest.

use picket_trading::{Bar, Price, Split};

/// What 1 that is invested at the first open is worth at each close, with dividends kept as cash.
pub fn held_values(bars: &[Bar]) -> impl Iterator<Item = f64> {
    let (mut shares, mut cash) = (1.0, 0.0);
    bars.iter().enumerate().map(move |(index, bar)| {
        // The first bar's own came before the purchase.
        if index > 0 {
            shares *= bar.split.map_or(1.0, Split::to_f64);
            cash += shares * bar.dividend.map_or(0.0, Price::to_f64);
        }
        (shares * bar.close.to_f64() + cash) / bars[0].open.to_f64()
    })
}

/// The return of giving each symbol an equal part, which buys at its first open and holds to its last close.
pub fn buy_and_hold<'a>(symbols: impl IntoIterator<Item = &'a [Bar]>) -> f64 {
    let ends: Vec<_> = symbols.into_iter().filter_map(|bars| held_values(bars).last()).collect();
    if ends.is_empty() { 0.0 } else { ends.iter().sum::<f64>() / ends.len() as f64 - 1.0 }
}

#[cfg(test)]
mod tests {
    use picket_trading::Quantity;

    use super::*;
    use crate::equity::tests::{hour, price};

    #[test]
    fn it_counts_splits_and_dividends_after_the_purchase() {
        let bar = |close, split: Option<&str>, dividend: Option<i64>| Bar {
            split: split.map(|split| split.parse().unwrap()),
            dividend: dividend.map(price),
            ..Bar::new(hour(0), [price(close); 4], Quantity::ZERO)
        };
        let bars = [bar(128, Some("2"), Some(9)), bar(32, Some("4"), None), bar(40, None, Some(8))];
        assert_eq!(buy_and_hold([&bars[..]]), 0.5);
        assert_eq!(buy_and_hold([&bars[..], &bars[..1], &[]]), 0.25);
    }
}
