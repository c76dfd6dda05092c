//! Leverage, interest, lots and shares of the volume.

use super::book::*;
use super::*;

fn leveraged(leverage: &str) -> Terms {
    Terms { leverage: ratio(leverage), ..Terms::default() }
}

fn in_lots(lot: i64) -> Terms {
    Terms { lot: Some(Quantity::whole(lot)), ..Terms::default() }
}

/// 10 of a bar's 1,000.
fn thin() -> Terms {
    Terms { volume_share: Some(ratio("0.01")), ..Terms::default() }
}

#[test]
fn leverage_bounds_long_and_short_together() {
    let mut book = Book::new(10_000, leveraged("2"));
    assert_eq!(book.place(A, market(150)), ["A 1 open 150"]);
    assert_eq!(book.place(B, market(-51)), ["B 2 rejected insufficient_equity"]);
    book.place(B, market(-50));
    let fills = book.day(1, &[(A, flat(100)), (B, flat(125))]);
    assert_eq!(fills, ["A 1 filled 150 at 100", "B 3 cancelled insufficient_equity -40 at 125"]);
}

#[test]
fn a_margin_call_cuts_every_position_back_to_the_leverage_and_cannot_be_cancelled() {
    let mut book = Book::new(10_000, leveraged("2"));
    book.rebalance(&[(A, 1.5), (B, 0.5)]);
    book.day(1, &[(A, flat(100)), (B, flat(100))]);
    // At 67 equity is 3,400, which is above a quarter of 13,400.
    assert_eq!(book.day(2, &[(A, flat(67)), (B, flat(67))]), [""; 0]);
    book.place(A, order(-10, Some(200), None));
    assert_eq!(book.day(3, &[(A, flat(64)), (B, flat(64))]), ["A 4 open -84.375", "B 5 open -28.125"]);
    assert_eq!(book.act(Action::CancelAll), ["A 3 cancelled requested"]);
    book.day(4, &[(A, flat(64)), (B, flat(64))]);
    assert_eq!([book.held(A), book.held(B)], ["65.625", "21.875"]);
    assert_eq!(book.place(A, market(-1)), ["A 6 open -1"]);
}

#[test]
fn interest_is_paid_for_each_night_on_what_the_long_positions_exceed_equity_by() {
    let mut book = Book::new(36_500, Terms { interest: ratio("0.1"), ..leveraged("3") });
    book.rebalance(&[(A, 2.0), (B, -0.5)]);
    book.day(1, &[(A, flat(100)), (B, flat(100))]);
    book.rebalance(&[]);
    assert_eq!(book.day(4, &[(A, flat(100)), (B, flat(100))])[0], "interest -30");
    assert_eq!(book.day(5, &[(A, flat(100))]), [""; 0]);
    assert_eq!(book.account.cash(), Money::whole(36_470));
}

#[test]
fn with_a_lot_every_quantity_is_whole_and_a_split_pays_cash_for_the_rest() {
    let mut book = Book::new(10_000, in_lots(10));
    assert_eq!(book.place(A, market(15)), ["A 1 rejected odd_lot"]);
    assert_eq!(book.rebalance(&[(A, 0.99)]), ["A 2 open 90"]);
    assert_eq!(book.day(1, &[(A, flat(130))]), ["A 2 cancelled insufficient_equity 70 at 130"]);
    book.place(A, OrderRequest { reduce_only: Some(false), ..order(-10, Some(500), None) });
    let reports = book.day(2, &[(A, split("1:4", flat(520)))]);
    assert_eq!(reports, ["A 3 cancelled split", "A Split(0.25) -52.5 0", "A 4 filled -7.5 at 520"]);
    assert_eq!((book.held(A).as_str(), book.equity()), ("10", Money::whole(10_000)));
}

#[test]
fn orders_share_the_volume_and_the_rest_keeps_working_until_it_expires() {
    let mut book = Book::new(10_000, thin());
    book.place(A, market(14));
    book.place(A, OrderRequest { bars: 3.try_into().ok(), ..order(30, Some(120), None) });
    assert_eq!(book.day(1, &[(A, flat(100))]), ["A 1 open 10 at 100"]);
    assert_eq!(book.day(2, &[(A, flat(107))]), ["A 1 filled 4 at 107", "A 2 open 6 at 107"]);
    assert_eq!(book.account.open_orders()[0].request.quantity, Quantity::whole(24));
    assert_eq!(book.day(3, &[(A, flat(100))]), ["A 2 open 10 at 100", "A 2 expired"]);
    assert_eq!(book.held(A), "30");
}

#[test]
fn a_bracket_grows_with_its_entry_and_its_stop_goes_on_once_it_is_reached() {
    let mut book = Book::new(10_000, thin());
    let bracket = Bracket { stop_loss: Some(price(90)), take_profit: Some(price(120)), trail: None };
    book.place(A, OrderRequest { bracket, ..market(15) });
    assert_eq!(book.day(1, &[(A, flat(100))]), ["A 1 open 10 at 100", "A 2 open -10", "A 3 open -10"]);
    assert_eq!(book.day(2, &[(A, flat(100))]), ["A 1 filled 5 at 100", "A 2 open -15", "A 3 open -15"]);
    assert_eq!(book.day(3, &[(A, ranged([95, 95, 85, 95]))]), ["A 2 open -10 at 90", "A 3 open -5"]);
    assert_eq!(book.day(4, &[(A, flat(99))]), ["A 2 filled -5 at 99", "A 3 cancelled position_closed"]);
}

#[test]
fn a_symbol_without_bars_does_not_put_off_the_next_margin_call() {
    let mut book = Book::new(10_000, leveraged("2"));
    book.rebalance(&[(A, 1.9), (B, 0.1)]);
    book.day(1, &[(A, flat(100)), (B, flat(100))]);
    assert_eq!(book.day(2, &[(A, flat(60))]).len(), 2);
    let reports = book.day(3, &[(A, ranged([60, 60, 35, 35]))]);
    assert!(reports.iter().any(|report| report.starts_with("A 5 open -")), "{reports:?}");
}

#[test]
fn exits_that_covered_a_position_cover_it_after_a_split() {
    for (terms, ratio, size) in [(in_lots(10), "3:2", 10), (in_lots(1), "1:3", 2), (Terms::default(), "1:3", 10)] {
        let mut book = Book::new(10_000, terms);
        for _ in 0..3 {
            let bracket = Bracket { stop_loss: Some(price(90)), ..Bracket::default() };
            book.place(A, OrderRequest { bracket, ..market(size) });
        }
        book.day(1, &[(A, flat(100))]);
        book.day(2, &[(A, split(ratio, flat(400)))]);
        assert_ne!(book.held(A), "0");
        book.day(3, &[(A, flat(10))]);
        assert_eq!(book.held(A), "0", "{ratio}");
    }
}

#[test]
fn a_stop_takes_the_volume_before_its_entry_and_ends_it() {
    let mut book = Book::new(10_000, thin());
    book.place(A, OrderRequest { bracket: Bracket { stop_loss: Some(price(90)), ..Bracket::default() }, ..market(60) });
    book.day(1, &[(A, flat(100))]);
    assert_eq!(book.day(2, &[(A, flat(80))]), ["A 2 filled -10 at 80", "A 1 cancelled bracket_closed"]);
}
