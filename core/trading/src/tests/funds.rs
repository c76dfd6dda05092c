use super::*;

const UNAFFORDABLE: OrderState = OrderState::Rejected(Rejection::InsufficientEquity);

#[test]
fn an_open_order_reserves_its_funds_until_it_is_cancelled() {
    let mut table = Table::new(1_000);
    assert_eq!([table.place(market(7)), table.place(market(7))], [OrderState::Open, UNAFFORDABLE]);
    table.account.cancel(OrderNumber(1), &mut Vec::new());
    assert_eq!(table.place(market(10)), OrderState::Open);
}

#[test]
fn exposure_adds_longs_and_shorts_over_all_symbols() {
    let mut table = Table::new(1_000);
    table.place(market(-6));
    table.bar([100; 4]);
    let other = |quantity| OrderRequest { symbol: SymbolId(2), ..market(quantity) };
    assert_eq!([table.place(other(5)), table.place(other(4))], [UNAFFORDABLE, OrderState::Open]);
}

#[test]
fn a_low_limit_does_not_make_a_short_sale_look_small() {
    assert_eq!(Table::new(1_000).place(order(-500, Some(1), None)), UNAFFORDABLE);
}

#[test]
fn a_reversal_needs_funds_only_for_the_new_side() {
    let mut table = Table::new(1_000);
    table.place(market(10));
    table.bar([100; 4]);
    assert_eq!([table.place(market(-21)), table.place(market(-20))], [UNAFFORDABLE, OrderState::Open]);
    assert_eq!(table.bar([100; 4]), ["3 filled -20 at 100"]);
}

#[test]
fn after_a_gap_the_affordable_part_fills() {
    let mut table = Table::with_terms(1_000, Terms { charge_flat: Money::whole(10), ..Terms::default() });
    table.place(market(9));
    assert_eq!(table.bar([200; 4]), ["1 cancelled insufficient_equity 4.95 at 200"]);
    assert_eq!(table.account.cash(), Money::ZERO);
}

#[test]
fn a_reducing_fill_is_never_cut() {
    let mut table = Table::new(1_000);
    table.place(market(-10));
    table.bar([100; 4]);
    table.place(market(15));
    assert_eq!(table.bar([300; 4]), ["2 cancelled insufficient_equity 10 at 300"]);
    assert_eq!(table.account.cash(), Money::whole(-1_000));
    assert!(table.account.is_closed_out());
}

#[test]
fn an_account_without_equity_is_closed_out_at_the_next_open() {
    let mut table = Table::new(1_000);
    table.place(market(-10));
    table.place(order(1, Some(5), None));
    table.bar([100; 4]);
    assert!(table.bar([199; 4]).is_empty());
    assert_eq!(table.bar([200; 4]), ["2 cancelled closed_out", "3 open"]);
    assert_eq!(table.account.cancel(OrderNumber(3), &mut Vec::new()), CancelAnswer::Forced);
    assert_eq!(table.place(market(1)), OrderState::Rejected(Rejection::ClosedOut));
    assert_eq!(table.bar([210; 4]), ["3 filled 10 at 210"]);
}

#[test]
fn limits_have_their_own_rejections() {
    let mut table = Table::new(1_000_000);
    assert_eq!(table.place(market(0)), OrderState::Rejected(Rejection::ZeroQuantity));
    assert_eq!(table.place(market(100_000_000_000_000_000)), OrderState::Rejected(Rejection::TooLarge));
    for _ in 0..MAX_OPEN_ORDERS {
        assert_eq!(table.place(market(1)), OrderState::Open);
    }
    assert_eq!(table.place(market(1)), OrderState::Rejected(Rejection::TooManyOpenOrders));
}

#[test]
fn winning_the_largest_move_again_and_again_never_overflows() {
    let mut table = Table::new(1_000);
    let statuses = (0..20).map(|_| {
        table.exact_bar([Price::MIN; 4]);
        let status = table.place(market(1_000_000_000_000));
        table.exact_bar([Price::MIN; 4]);
        table.place(OrderRequest::market(SYMBOL, -table.account.position(SYMBOL).quantity));
        table.bar([9_999_999; 4]);
        status
    });
    let statuses: Vec<_> = statuses.collect();
    assert_eq!((statuses[0], statuses[19]), (OrderState::Open, OrderState::Rejected(Rejection::TooLarge)));
}

#[test]
fn a_position_that_outgrows_the_largest_value_stays_unsold_and_overflows_nothing() {
    let mut table = Table::new(1_000_000);
    table.exact_bar([Price::MIN; 4]);
    table.place(market(1_000_000_000_000_000_000));
    table.exact_bar([Price::MIN; 4]);
    table.place(market(-1_000_000_000_000_000_000));
    assert_eq!(table.bar([100_000_000_000; 4]), ["2 cancelled too_large"]);
    assert_eq!(table.account.equity(&|_| Price::MAX), MAX_VALUE);
}

#[test]
fn a_difference_from_a_share_is_left_out_unless_it_is_worth_its_charge_and_a_millionth() {
    let trade = |table: &Table, share| table.account.trade_to_share(SYMBOL, share, &|_| price(100)).to_string();
    let mut table = Table::new(1_000_000);
    table.place(market(5_000));
    table.bar([100; 4]);
    assert_eq!([0.5000009, 0.500001, 0.0].map(|share| trade(&table, share)), ["0", "0.01", "-5000"]);

    let mut table = Table::with_terms(10_200, Terms { charge_flat: Money::whole(200), ..Terms::default() });
    table.place(market(1));
    table.bar([100; 4]);
    assert_eq!([0.02, 0.03, 0.0].map(|share| trade(&table, share)), ["0", "2", "-1"]);
}

#[test]
fn a_hedged_account_is_judged_after_all_bars_of_one_time() {
    let (mut table, twin) = (Table::new(1_000), SymbolId(2));
    table.place(market(-5));
    table.place(OrderRequest { symbol: twin, ..market(5) });
    for close in [100, 400].map(price) {
        let bar = Bar::new(table.closed_at, [close; 4], Quantity::ZERO);
        let bars = [SYMBOL, twin].map(|symbol| ClosedBar::of(symbol, minute(), &bar));
        table.account.match_bars(&bars, &|_| price(100), &mut Vec::new());
    }
    assert_eq!((table.account.positions().len(), table.account.is_closed_out()), (2, false));
}
