//! What holds of a portfolio whatever it does, under any terms.

use std::collections::BTreeMap;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::book::*;
use super::properties::{near_bar, near_order};
use super::*;

#[derive(Debug, Clone)]
enum Step {
    Place(usize, OrderRequest),
    Rebalance([i8; 3]),
    /// So many days later, a bar for some of the symbols. Each may come late.
    Days(i64, Vec<Option<(Bar, bool)>>),
}

fn any_terms() -> impl Strategy<Value = Terms> {
    let (leverage, lot, share) = (1..4u32, prop::option::of(1..4i64), prop::option::of(Just(ratio("0.004"))));
    (leverage, lot, share, 0..2_000u32).prop_map(|(leverage, lot, volume_share, charge_ppm)| Terms {
        leverage: Ratio::whole(leverage),
        interest: ratio("0.07"),
        lot: lot.map(Quantity::whole),
        volume_share,
        charge_ppm,
        ..Terms::default()
    })
}

fn any_step() -> impl Strategy<Value = Step> {
    let splits = prop::option::weighted(0.15, prop::sample::select(vec!["2", "1:3", "3:2"]));
    let bar = (near_bar(), splits, prop::option::weighted(0.15, 1..4i64)).prop_map(|(prices, split, dividend)| Bar {
        split: split.map(|split| split.parse().unwrap()),
        dividend: dividend.map(price),
        ..ranged(prices)
    });
    let bars = prop::array::uniform3(prop::option::weighted(0.8, (bar, prop::bool::weighted(0.15))));
    prop_oneof![
        3 => (0..3usize, near_order()).prop_map(|(place, request)| Step::Place(place, request)),
        1 => prop::array::uniform3(-3..4i8).prop_map(Step::Rebalance),
        4 => (prop_oneof![9 => Just(2), 1 => Just(20)], bars).prop_map(|(days, bars)| Step::Days(days, bars.into())),
    ]
}

fn play(symbols: [SymbolId; 3], terms: Terms, steps: &[Step]) -> (Book, Vec<String>) {
    let (mut book, mut day, mut told) = (Book::of(&symbols, 3_000, terms), 0, Vec::new());
    for step in steps {
        let mut reports = match step {
            Step::Place(place, request) => book.place(symbols[*place], *request),
            Step::Rebalance(ninths) => {
                let share = |ninths: i8| f64::from(ninths) / 9.0 * terms.leverage.to_f64();
                book.rebalance(&[0, 1, 2].map(|place| (symbols[place], share(ninths[place]))))
            }
            Step::Days(days, bars) => {
                day += days;
                for (symbol, (bar, is_late)) in symbols.iter().zip(bars).filter_map(|(it, bar)| Some((it, (*bar)?))) {
                    book.send(day - i64::from(is_late), *symbol, bar);
                }
                book.day(day, &[])
            }
        };
        // Orders of different symbols expire in no particular order.
        reports.sort();
        told.extend(reports);
    }
    (book, told)
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::with_cases(500) })]

    #[test]
    fn the_account_is_the_sum_of_its_entries(terms in any_terms(), steps in prop::collection::vec(any_step(), 1..60)) {
        let (book, _) = play([A, B, C], terms, &steps);
        let (mut cash, mut positions) = (Money::whole(3_000), BTreeMap::<_, Position>::new());
        for (entry, number) in book.entries.iter().zip(1..) {
            prop_assert_eq!(entry.number(), TradeNumber(number));
            cash += entry.cash();
            positions.entry(entry.symbol()).or_default().book(entry);
        }
        positions.retain(|_, position| !position.quantity.is_zero());
        prop_assert_eq!(cash, book.account.cash());
        prop_assert_eq!(Vec::from_iter(positions), book.account.positions());
    }

    #[test]
    fn the_ids_of_the_symbols_change_nothing(terms in any_terms(), steps in prop::collection::vec(any_step(), 1..60)) {
        let [(one, told), (other, retold)] = [[A, B, C], [C, A, B]].map(|symbols| play(symbols, terms, &steps));
        prop_assert_eq!(told, retold);
        let course = |book: &Book| book.entries.iter().map(Entry::cash).collect::<Vec<_>>();
        prop_assert_eq!(course(&one), course(&other));
        prop_assert_eq!(one.account.belief(&one.scene().universe), other.account.belief(&other.scene().universe));
    }
}
