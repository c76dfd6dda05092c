use std::num::NonZeroU32;

use super::*;

/// Buy orders. Each is also run as a sale, with every price mirrored around 200.
const CASES: &str = "
    limit  stop   open  high  low   close  fill
    -      -      103   110   90    95     103
    95     -      90    99    85    98     90
    95     -      100   101   95    99     95
    95     -      100   101   80    99     95
    95     -      100   101   96    99     -
    -      105    200   210   190   195    200
    -      105    100   105   99    101    105
    -      105    100   120   99    101    105
    -      105    100   104   90    101    -
    107    105    100   110   99    101    105
    107    105    106   110   106   109    106
    107    105    109   112   106   110    107
    107    105    109   112   108   110    -
    107    105    100   104   90    101    -
    103    105    100   110   99    102    103
    103    105    100   110   99    104    -
";

#[test]
fn each_order_type_fills_where_the_table_says() {
    for line in CASES.trim().lines().skip(1) {
        for side in [1, -1] {
            let cells: Vec<_> = line
                .split_whitespace()
                .map(|cell| cell.parse::<i64>().ok().map(|value| 300 + side * (value - 100)))
                .collect();
            let [limit, stop, Some(open), Some(one_end), Some(other_end), Some(close), fill] = cells[..] else {
                panic!("{line}")
            };
            let mut table = Table::new(1_000_000);
            table.place(order(side, limit, stop));
            let expected: Vec<_> = fill.iter().map(|fill| format!("1 filled {side} at {fill}")).collect();
            assert_eq!(
                table.bar([open, one_end.max(other_end), one_end.min(other_end), close]),
                expected,
                "side {side}: {line}"
            );
        }
    }
}

#[test]
fn a_triggered_stop_limit_stays_a_limit_order() {
    let mut table = Table::new(1_000);
    table.place(order(1, Some(103), Some(105)));
    assert!(table.bar([100, 110, 99, 108]).is_empty());
    assert_eq!(table.bar([104, 104, 101, 102]), ["1 filled 1 at 103"]);
}

#[test]
fn slippage_stops_at_the_bar_and_at_the_limit() {
    let terms = Terms { slippage_ppm: 20_000, ..Terms::default() };
    for (request, bar, expected) in [
        (market(1), [100, 110, 90, 100], "1 filled 1 at 102"),
        (market(-1), [100, 110, 90, 100], "1 filled -1 at 98"),
        (market(1), [100, 101, 90, 100], "1 filled 1 at 101"),
        (order(-1, Some(99), None), [100, 110, 90, 100], "1 filled -1 at 99"),
    ] {
        let mut table = Table::with_terms(1_000, terms);
        table.place(request);
        assert_eq!(table.bar(bar), [expected]);
    }
}

#[test]
fn an_order_expires_after_its_bars() {
    let mut table = Table::new(1_000);
    table.place(OrderRequest { bars: NonZeroU32::new(2), ..order(1, Some(50), None) });
    assert!(table.bar([100; 4]).is_empty());
    assert_eq!(table.bar([100; 4]), ["1 expired"]);
    assert!(table.bar([50; 4]).is_empty());
}

#[test]
fn fills_at_the_open_come_first_and_then_the_worst_against_the_close() {
    let mut table = Table::new(10_000);
    for request in [order(1, Some(90), None), order(1, None, Some(110)), order(-1, None, Some(95)), market(1)] {
        table.place(request);
    }
    assert_eq!(
        table.bar([100, 120, 80, 100]),
        ["4 filled 1 at 100", "2 filled 1 at 110", "3 filled -1 at 95", "1 filled 1 at 90"]
    );
}
