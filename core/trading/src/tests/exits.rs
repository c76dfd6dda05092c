use super::*;

fn holding(quantity: i64) -> Table {
    let mut table = Table::new(1_000 * quantity.abs().max(1));
    table.place(market(quantity));
    table.bar([100; 4]);
    table
}

fn guarded(request: OrderRequest, stop_loss: i64, take_profit: i64) -> OrderRequest {
    let bracket = Bracket { stop_loss: Some(price(stop_loss)), take_profit: Some(price(take_profit)), trail: None };
    OrderRequest { bracket, ..request }
}

fn trailed(request: OrderRequest) -> OrderRequest {
    OrderRequest { bracket: Bracket { trail: "0.1".parse().ok(), ..request.bracket }, ..request }
}

#[test]
fn an_order_is_an_exit_while_those_of_its_type_fit_the_position() {
    let mut table = Table::new(100_000);
    let outright = |reduce_only, request| OrderRequest { reduce_only: Some(reduce_only), ..request };
    for (request, is_exit) in [
        (order(-1, None, Some(90)), false),
        (market(10), false),
        (order(-6, None, Some(90)), true),
        (order(-5, None, Some(80)), false),
        (order(-4, None, Some(80)), true),
        (outright(false, order(-10, Some(110), None)), false),
        (order(-10, Some(110), None), true),
        (outright(true, order(-99, Some(120), None)), true),
        (order(1, Some(90), None), false),
        (market(-10), true),
        (market(-1), false),
    ] {
        table.place(request);
        assert_eq!(table.account.open_orders().last().unwrap().request.is_exit(), is_exit, "{request:?}");
    }
}

#[test]
fn of_a_stop_and_a_target_the_open_decides_and_otherwise_the_stop_fills() {
    for (bar, expected) in [
        ([100, 106, 94, 105], ["3 filled -10 at 95", "2 cancelled position_closed"]),
        ([107, 107, 94, 94], ["2 filled -10 at 107", "3 cancelled position_closed"]),
        ([90, 110, 90, 110], ["3 filled -10 at 90", "2 cancelled position_closed"]),
    ] {
        let mut table = holding(10);
        table.place(order(-10, Some(105), None));
        table.place(order(-10, None, Some(95)));
        assert_eq!(table.bar(bar), expected);
    }
    let mut table = holding(-10);
    table.place(order(10, Some(95), None));
    table.place(order(10, None, Some(105)));
    assert_eq!(table.bar([100, 106, 94, 95]), ["3 filled 10 at 105", "2 cancelled position_closed"]);
}

#[test]
fn an_exit_needs_no_funds_and_reserves_none() {
    let mut table = Table::new(1_000);
    for request in [market(10), order(-10, Some(110), None), order(-10, None, Some(95))] {
        assert_eq!(table.place(request), OrderState::Open);
    }
    assert_eq!(table.bar([100; 4]), ["1 filled 10 at 100"]);
    assert_eq!(table.place(market(-20)), OrderState::Open);
    assert_eq!(
        table.bar([100, 100, 90, 90]),
        ["4 filled -20 at 100", "2 cancelled position_closed", "3 cancelled position_closed"]
    );
}

#[test]
fn an_exit_fills_for_at_most_the_position() {
    let mut table = holding(10);
    table.place(order(-10, None, Some(95)));
    table.place(market(-4));
    assert_eq!(table.bar([90; 4]), ["3 filled -4 at 90", "2 cancelled position_closed -6 at 90"]);
}

#[test]
fn at_an_open_a_reduction_overtakes_an_increase_and_the_stop_stays() {
    let mut table = holding(10);
    for request in [order(-10, None, Some(50)), market(5), market(-10)] {
        table.place(request);
    }
    assert_eq!(table.bar([100; 4]), ["4 filled -10 at 100", "3 filled 5 at 100"]);
}

#[test]
fn a_position_that_is_closed_and_opened_again_keeps_only_its_new_exits() {
    let mut table = holding(10);
    for request in [order(-10, None, Some(80)), market(-10), market(5), order(-5, Some(110), None)] {
        table.place(request);
    }
    let expected = ["3 filled -10 at 100", "2 cancelled position_closed", "4 filled 5 at 100", "5 filled -5 at 110"];
    assert_eq!(table.bar([100, 110, 100, 100]), expected);
}

#[test]
fn the_nearer_of_two_stops_fills() {
    let mut table = holding(10);
    table.place(trailed(market(-10)));
    table.place(order(-10, None, Some(95)));
    assert_eq!(table.bar([100, 100, 80, 85]), ["3 filled -10 at 95", "2 cancelled position_closed"]);
}

#[test]
fn a_bracket_works_from_its_fill() {
    let (at_market, below) = (guarded(market(10), 90, 105), guarded(order(10, Some(95), None), 90, 105));
    for (request, bar, outcome) in [
        (at_market, [100, 106, 99, 100], Some("3 filled -10 at 105")),
        (at_market, [100, 106, 89, 100], Some("2 filled -10 at 90")),
        (at_market, [85, 106, 85, 100], Some("2 filled -10 at 85")),
        (below, [100, 106, 94, 100], None),
        (below, [100, 107, 94, 106], Some("3 filled -10 at 105")),
        (below, [100, 107, 89, 106], Some("2 filled -10 at 90")),
        (guarded(order(-10, Some(105), None), 110, 95), [100, 106, 90, 100], None),
        (guarded(order(-10, Some(105), None), 110, 95), [100, 111, 90, 94], Some("2 filled 10 at 110")),
    ] {
        let mut table = Table::new(10_000);
        table.place(request);
        let reports = table.bar(bar);
        assert_eq!(reports[1..3], ["2 open", "3 open"], "{bar:?}");
        assert_eq!(reports.get(3).map(String::as_str), outcome, "{bar:?}");
        assert_eq!(table.account.open_orders().len(), if outcome.is_some() { 0 } else { 2 }, "{bar:?}");
    }
}

#[test]
fn each_bracket_guards_its_own_part() {
    let mut table = holding(-5);
    table.place(guarded(market(15), 95, 105));
    table.place(guarded(market(7), 90, 120));
    table.bar([100; 4]);
    assert_eq!(table.bar([100, 105, 100, 100]), ["5 filled -10 at 105", "4 cancelled bracket_closed"]);
    assert!(table.bar([100, 100, 92, 100]).is_empty());
    assert_eq!(table.bar([100, 100, 90, 100]), ["6 filled -7 at 90", "7 cancelled position_closed"]);
}

#[test]
fn a_bracket_on_a_reduction_guards_what_is_left() {
    let mut table = holding(10);
    table.place(guarded(market(-3), 95, 105));
    assert_eq!(table.bar([100, 100, 95, 95])[3], "3 filled -7 at 95");
}

#[test]
fn a_bracket_on_the_wrong_side_is_rejected() {
    for request in [guarded(market(1), 101, 110), guarded(market(1), 90, 99), guarded(market(-1), 90, 110)] {
        assert_eq!(Table::new(1_000).place(request), OrderState::Rejected(Rejection::ExitOnWrongSide));
    }
}

#[test]
fn a_bar_moves_a_trailing_stop_only_for_the_next() {
    let mut table = holding(10);
    table.place(trailed(market(-10)));
    assert!(table.bar([100, 120, 91, 110]).is_empty());
    assert!(table.bar([110, 115, 109, 110]).is_empty());
    assert_eq!(table.bar([110, 130, 100, 125]), ["2 filled -10 at 108"]);

    let mut table = Table::new(10_000);
    table.place(trailed(market(-10)));
    assert_eq!(table.bar([110, 120, 80, 85]), ["1 filled -10 at 110", "2 open"]);
    assert_eq!(table.bar([85, 90, 70, 70]), ["2 filled 10 at 88"]);
}

#[test]
fn a_trail_ignores_a_high_that_may_have_come_before_its_entry() {
    for (entry, stop) in [(order(10, Some(90), None), "85.5"), (order(10, None, Some(101)), "108")] {
        let mut table = Table::new(10_000);
        table.place(trailed(entry));
        table.bar([100, 120, if entry.limit.is_some() { 90 } else { 95 }, 95]);
        assert_eq!(table.account.open_orders()[0].stop().unwrap().to_string(), stop);
    }
}

#[test]
fn an_outright_exit_waits_for_a_resting_entry_and_ends_without_one() {
    let stop = OrderRequest { reduce_only: Some(true), ..order(-10, None, Some(90)) };
    let mut table = Table::new(10_000);
    table.place(stop);
    assert_eq!(table.bar([80; 4]), ["1 cancelled position_closed"]);
    table.place(order(10, None, Some(100)));
    table.place(stop);
    assert!(table.bar([80; 4]).is_empty());
    assert_eq!(table.bar([95, 101, 95, 100]), ["2 filled 10 at 100"]);
    assert_eq!(table.bar([95, 95, 90, 95]), ["3 filled -10 at 90"]);
}
