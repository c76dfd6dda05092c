use super::*;

impl Table {
    fn live() -> Self {
        Self { live: true, ..Self::new(10_000) }
    }

    fn arrival(&self, second: i64) -> Arrival {
        Arrival { after: self.closed_at, at: Time::from_seconds(second) }
    }

    fn trade(&mut self, request: OrderRequest, second: i64) {
        assert_eq!(self.account.place_in_bar(request, self.arrival(second), &|_| self.mark).state, OrderState::Open);
    }

    fn withdraw(&mut self, second: i64) -> CancelAnswer {
        self.account.cancel_in_bar(OrderNumber(1), self.arrival(second), self.live.then(minute), &mut Vec::new())
    }
}

/// Long after the bars: on a historic stream the clock must not matter.
const YEARS_LATER: i64 = 1_000_000_000;

#[test]
fn in_its_first_bar_an_order_can_only_have_the_close() {
    let mut table = Table::new(10_000);
    table.trade(market(1), YEARS_LATER);
    table.trade(order(1, Some(95), None), YEARS_LATER);
    table.trade(order(1, Some(99), None), YEARS_LATER);
    assert_eq!(table.bar([100, 101, 90, 98]), ["1 filled 1 at 98", "3 filled 1 at 98"]);
    assert_eq!(table.bar([100, 101, 90, 98]), ["2 filled 1 at 95"]);
}

#[test]
fn an_order_skips_a_bar_that_was_stored_but_not_yet_matched() {
    let mut table = Table::new(10_000);
    let arrival = Arrival { after: Time::from_seconds(60), at: Time::from_seconds(YEARS_LATER) };
    table.account.place_in_bar(market(1), arrival, &|_| price(100));
    assert!(table.bar([50; 4]).is_empty());
    assert_eq!(table.bar([100, 101, 90, 98]), ["1 filled 1 at 98"]);
}

#[test]
fn on_a_live_stream_an_order_skips_bars_that_closed_before_it() {
    let mut table = Table::live();
    table.trade(market(1), 61);
    assert!(table.bar([50; 4]).is_empty());
    assert_eq!(table.bar([100, 101, 90, 98]), ["1 filled 1 at 98"]);
}

#[test]
fn only_an_order_from_the_current_bar_is_cancelled_at_once() {
    let mut table = Table::new(10_000);
    table.trade(order(1, Some(95), None), YEARS_LATER);
    assert_eq!(table.withdraw(YEARS_LATER + 1_000), CancelAnswer::Cancelled);

    for (low, expected) in [(90, "1 filled 1 at 95"), (96, "1 cancelled requested")] {
        let mut table = Table::new(10_000);
        table.trade(order(1, Some(95), None), YEARS_LATER);
        table.bar([100; 4]);
        assert_eq!(table.withdraw(YEARS_LATER), CancelAnswer::Cancelling);
        assert_eq!(table.bar([100, 100, low, 100]), [expected]);
    }
}

#[test]
fn seeing_a_live_close_first_does_not_let_a_trader_withdraw() {
    let mut table = Table::live();
    table.trade(market(1), 30);
    assert_eq!(table.withdraw(61), CancelAnswer::Cancelling);
    assert_eq!(table.bar([100, 120, 100, 120]), ["1 filled 1 at 120"]);

    // The order must also sit out the bar during which it was withdrawn.
    let mut table = Table::live();
    table.trade(order(1, Some(95), None), 30);
    assert_eq!(table.withdraw(70), CancelAnswer::Cancelling);
    assert!(table.bar([100; 4]).is_empty());
    assert_eq!(table.bar([100, 100, 90, 100]), ["1 filled 1 at 95"]);
}

#[test]
fn a_withdrawal_while_the_market_is_shut_comes_before_the_next_bar() {
    let mut table = Table::live();
    table.trade(order(1, Some(95), None), 30);
    table.bar([100; 4]);
    assert_eq!(table.withdraw(500), CancelAnswer::Cancelling);
    table.closed_at = Time::from_seconds(6_000);
    assert_eq!(table.bar([90; 4]), ["1 cancelled requested"]);
}
