use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;

/// From the smallest price to the largest, evenly over the magnitudes.
fn any_price() -> impl Strategy<Value = Price> {
    (6u32..=26, 1i128..=1_000).prop_map(|(zeros, digits)| Price::at_most(digits * 10i128.pow(zeros)))
}

fn any_quantity() -> impl Strategy<Value = Quantity> {
    (0u32..=27, -1_000i128..=1_000).prop_map(|(zeros, digits)| Quantity::from_units(digits * 10i128.pow(zeros)))
}

fn any_bar() -> impl Strategy<Value = [Price; 4]> {
    [any_price(), any_price(), any_price(), any_price()]
        .prop_map(|prices| [prices[0], *prices.iter().max().unwrap(), *prices.iter().min().unwrap(), prices[3]])
}

fn any_order() -> impl Strategy<Value = OrderRequest> {
    let maybe_price = || prop::option::of(any_price());
    (any_quantity(), maybe_price(), maybe_price()).prop_map(|(quantity, limit, stop)| OrderRequest {
        limit,
        stop,
        ..OrderRequest::market(SYMBOL, quantity)
    })
}

/// Bars and orders near 100, so that most orders are reached, and many on one bar.
pub fn near_bar() -> impl Strategy<Value = [i64; 4]> {
    [90i64..=110, 90..=110, 90..=110, 90..=110]
        .prop_map(|prices| [prices[0], *prices.iter().max().unwrap(), *prices.iter().min().unwrap(), prices[3]])
}

pub fn near_order() -> impl Strategy<Value = OrderRequest> {
    let level = || prop::option::weighted(0.35, 88i64..=112);
    let trail =
        prop::option::weighted(0.2, (1i128..=9).prop_map(|percent| Trail::from_units(percent * 1_000_000).unwrap()));
    (-10i64..=10, level(), level(), prop::option::weighted(0.2, any::<bool>()), level(), level(), trail).prop_map(
        |(quantity, limit, stop, reduce_only, stop_loss, take_profit, trail)| OrderRequest {
            reduce_only,
            bracket: Bracket { stop_loss: stop_loss.map(price), take_profit: take_profit.map(price), trail },
            ..order(quantity, limit, stop)
        },
    )
}

fn turns() -> impl Strategy<Value = Vec<(Vec<OrderRequest>, [i64; 4])>> {
    prop::collection::vec((prop::collection::vec(near_order(), 0..5), near_bar()), 1..20)
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::with_cases(500) })]

    #[test]
    fn realised_minus_open_cost_is_the_cash_that_moved(fills in prop::collection::vec((any_quantity(), any_price()), 1..8)) {
        let (mut position, mut realised, mut moved) = (Position::default(), Money::ZERO, Money::ZERO);
        let mut has_rounded = false;
        for (quantity, price) in fills.into_iter().filter(|(quantity, price)| (*quantity * *price).abs() < MAX_VALUE) {
            let before = position.quantity;
            realised += position.apply(quantity, price);
            moved -= quantity * price;
            prop_assert_eq!(realised - position.cost, moved);
            // Dust at the smallest prices costs less than money can tell.
            has_rounded |= price.steps().is_none();
            let is_dust = has_rounded && position.cost.is_zero();
            prop_assert!(is_dust || position.cost.units().signum() == position.quantity.units().signum());
            if before.units().signum() != position.quantity.units().signum() {
                let rounding = Money::from_units(price.steps().is_none().into());
                let error = (position.cost - position.quantity * price).abs();
                prop_assert!(error <= rounding, "across zero, the rest opens at the fill price");
            }
        }
    }

    #[test]
    fn an_exit_never_takes_a_position_past_zero(cash in 500i64..5_000, turns in turns()) {
        let (mut table, mut held) = (Table::new(cash), Quantity::ZERO);
        for (orders, bar) in turns {
            orders.into_iter().for_each(|request| _ = table.place(request));
            for report in table.exact_bar(bar.map(price)) {
                let Some(fill) = report.state.fill() else { continue };
                prop_assert!(price(bar[2]) <= fill.price && fill.price <= price(bar[1]));
                let reduces = report.request.opposes(held) && fill.quantity.abs() <= held.abs();
                prop_assert!(reduces || !report.request.is_exit(), "{report:?} met {held}");
                held += fill.quantity;
            }
            let mut of_brackets = table.account.open_orders().iter().filter(|order| order.parent.is_some());
            prop_assert!(of_brackets.all(|exit| exit.request.opposes(held)), "an exit has outlived its position");
        }
    }

    #[test]
    fn a_target_is_reached_at_the_open_whatever_came_before_it(
        turns in turns(),
        earlier in prop::collection::vec(near_order(), 0..6),
        target in -20i64..=20,
        bar in near_bar(),
    ) {
        let mut table = Table::new(1_000_000);
        for (orders, bar) in turns {
            orders.into_iter().for_each(|request| _ = table.place(request));
            table.bar(bar);
        }
        earlier.into_iter().for_each(|request| _ = table.place(request));
        let (target, before) = (Quantity::whole(target), table.held());
        table.place(OrderRequest::market(SYMBOL, target - table.account.expected_position(SYMBOL)));
        let reports = table.exact_bar(bar.map(price));
        let fills = reports.iter().filter_map(|report| Some((report.request.is_market(), report.state.fill()?.quantity)));
        let at_market: Quantity = fills.take_while(|(is_market, _)| *is_market).map(|(_, quantity)| quantity).sum();
        prop_assert_eq!(before + at_market, target);
    }

    #[test]
    fn a_stop_for_the_position_is_never_refused_or_cut_for_funds(
        charge_ppm in 0u32..=20_000,
        turns in turns(),
        stop in 50i64..=150,
        gap in 1i64..=400,
    ) {
        let mut table = Table::with_terms(1_000, Terms { charge_ppm, ..Terms::default() });
        for (orders, bar) in turns {
            table.bar(bar);
            orders.into_iter().for_each(|request| _ = table.place(request));
        }
        let is_stop_exit = |order: &&Order| order.request.is_exit() && order.request.order_type() == OrderType::Stop;
        for exit in table.account.clone().open_orders().iter().filter(is_stop_exit) {
            table.account.cancel(exit.number, &mut Vec::new());
        }
        let expected = table.account.expected_position(SYMBOL);
        if !expected.is_zero() && !table.account.is_closed_out() {
            let request = OrderRequest { stop: Some(price(stop)), ..OrderRequest::market(SYMBOL, -expected) };
            prop_assert_eq!(table.place(request), OrderState::Open);
            let own = table.account.last_order();
            let mut reports = table.exact_bar([price(gap); 4]).into_iter().filter(|report| report.number == own);
            prop_assert!(reports.all(|report| report.state.reason() != Some("insufficient_equity")));
        }
    }

    #[test]
    fn fills_lie_inside_their_bars_and_raise_no_exposure_above_equity(
        cash in 1i64..1_000_000_000_000_000,
        (charge_ppm, slippage_ppm) in (0u32..=100_000, 0u32..=100_000),
        turns in prop::collection::vec((prop::collection::vec(any_order(), 0..4), any_bar()), 1..30),
    ) {
        let mut table = Table::with_terms(cash, Terms { charge_ppm, slippage_ppm, ..Terms::default() });
        let (mut cash, mut held) = (Money::whole(cash), Quantity::ZERO);
        for (orders, bar) in turns {
            orders.into_iter().for_each(|request| _ = table.place(request));
            for report in table.exact_bar(bar) {
                let Some(fill) = report.state.fill() else { continue };
                prop_assert!(bar[2] <= fill.price && fill.price <= bar[1]);
                prop_assert!(report.request.limit.is_none_or(|limit| fill.quantity * fill.price <= fill.quantity * limit));
                held += fill.quantity;
                cash -= fill.quantity * fill.price + fill.charges;
                let raised = held.units().signum() == fill.quantity.units().signum();
                prop_assert!(!raised || held.abs() * fill.price <= cash + held * fill.price);
            }
            prop_assert_eq!((table.account.cash(), table.account.position(SYMBOL).quantity), (cash, held));
        }
    }
}
