//! Several symbols in one account: rebalancing, splits, dividends, and bars that are missing or late.

use super::book::*;
use super::*;

#[test]
fn a_rebalance_closes_what_it_does_not_name_and_its_sales_fund_its_purchases() {
    let mut book = Book::new(10_000, Terms::default());
    assert_eq!(book.rebalance(&[(C, 0.5), (B, 0.5)]), ["B 1 open 50", "C 2 open 50"]);
    book.day(1, &[(A, flat(100)), (B, flat(100)), (C, flat(100))]);
    assert_eq!(book.rebalance(&[(A, 0.75), (B, -0.25)]), ["A 3 open 75", "B 4 open -75", "C 5 open -50"]);
    let fills = book.day(2, &[(A, flat(100)), (B, flat(100)), (C, flat(100))]);
    assert_eq!(fills, ["C 5 filled -50 at 100", "B 4 filled -75 at 100", "A 3 filled 75 at 100"]);
    assert_eq!(book.rebalance(&[(A, 0.750_000_1), (B, -0.249_999_9)]), [""; 0]);
}

#[test]
fn a_rebalance_replaces_its_own_orders_and_counts_the_others() {
    let mut book = Book::new(10_000, Terms::default());
    book.place(A, market(10));
    book.rebalance(&[(A, 0.3), (B, 0.3)]);
    assert_eq!(book.rebalance(&[(A, 0.5)]), ["A 2 cancelled replaced", "B 3 cancelled replaced", "A 4 open 40"]);
}

#[test]
fn a_rebalance_of_all_the_equity_leaves_room_for_its_charges() {
    let mut book = Book::new(10_020, Terms { charge_flat: Money::whole(10), ..Terms::default() });
    book.rebalance(&[(A, 0.5), (B, 0.5)]);
    assert_eq!(book.day(1, &[(A, flat(100)), (B, flat(100))]), ["A 1 filled 50 at 100", "B 2 filled 50 at 100"]);
    assert_eq!(book.account.cash(), Money::ZERO);
}

#[test]
fn a_split_rescales_the_position_and_the_orders_and_a_dividend_follows_it() {
    let mut book = Book::new(10_000, Terms::default());
    let bracket = Bracket { stop_loss: Some(price(80)), ..Bracket::default() };
    book.place(A, OrderRequest { bracket, ..market(10) });
    book.place(B, market(-10));
    book.day(1, &[(A, flat(100)), (B, flat(100))]);

    let reports = book.day(2, &[(A, paying(1, split("4", flat(24)))), (B, paying(3, flat(97)))]);
    assert_eq!(reports, ["A 3 open -40", "A Split(4) 30 0", "A Dividend(1) 0 40", "B Dividend(3) 0 -30"]);
    assert_eq!((book.equity(), book.account.position(A).average_price()), (Money::whole(10_000), Some(price(25))));
    assert_eq!(book.day(3, &[(A, ranged([22, 22, 19, 19]))]), ["A 3 filled -40 at 20"]);
}

#[test]
fn a_purchase_on_the_day_of_a_dividend_does_not_get_it_and_a_sale_does() {
    let mut book = Book::new(10_000, Terms::default());
    book.place(A, market(10));
    assert_eq!(book.day(1, &[(A, paying(2, flat(98)))]), ["A 1 filled 10 at 98"]);
    book.place(A, market(-10));
    assert_eq!(book.day(2, &[(A, paying(2, flat(96)))]), ["A Dividend(2) 0 20", "A 2 filled -10 at 96"]);
}

#[test]
fn a_symbol_that_falls_silent_is_closed_at_its_last_close_after_fourteen_days() {
    let mut book = Book::new(10_000, Terms { charge_flat: Money::whole(1), ..Terms::default() });
    book.place(B, market(10));
    book.day(1, &[(B, ranged([100, 110, 100, 110]))]);
    book.place(B, market(5));
    assert_eq!(book.day(15, &[(A, flat(100))]), [""; 0]);
    assert_eq!(book.day(16, &[(A, flat(100))]), ["B 2 cancelled symbol_ended", "B 3 filled -10 at 110"]);
    assert_eq!(book.account.cash(), Money::whole(10_099));
    assert_eq!(book.place(B, market(1)), ["B 4 rejected not_trading"]);
    assert_eq!(book.rebalance(&[(B, 0.5)]), ["B 5 rejected not_trading"]);
}

#[test]
fn a_symbol_that_is_removed_is_closed_at_its_next_open() {
    let mut book = Book::new(10_000, Terms::default());
    book.place(B, market(10));
    book.day(1, &[(B, flat(100))]);
    book.removed.push(B);
    let reports = book.day(2, &[(A, flat(100)), (B, split("2", ranged([45, 60, 45, 60])))]);
    assert_eq!(reports, ["B Split(2) 10 0", "B 2 filled -20 at 45"]);
}

#[test]
fn a_late_bar_fills_only_the_orders_that_are_older_than_its_open() {
    let mut book = Book::new(10_000, Terms::default());
    book.place(B, market(1));
    book.day(1, &[(A, flat(100))]);
    book.place(B, market(2));
    book.send(1, B, flat(90));
    let reports = book.day(2, &[(A, flat(100)), (B, split("2", flat(60)))]);
    assert_eq!(reports, ["B 1 filled 1 at 90", "B 2 open 4", "B Split(2) 1 0", "B 2 filled 4 at 60"]);
}
