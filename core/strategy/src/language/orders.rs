//! The functions that trade. Each acts at once on a copy of the account.

#![expect(clippy::too_many_arguments, reason = "they are a script's keyword arguments")]

use std::num::NonZeroU32;

use anyhow::{anyhow, ensure};
use picket_trading::{Account, Action, Bracket, OrderNumber, OrderRequest, OrderState, Price, Quantity, Trail};
use starlark::environment::GlobalsBuilder;
use starlark::eval::Evaluator;
use starlark::starlark_module;
use starlark::values::Value;
use starlark::values::none::{NoneOr, NoneType};

use super::Call;
use super::maths::{count, number};
use crate::budget::ORDER_ACTIONS;

/// The id of an order that was accepted.
type Placed = NoneOr<u64>;

impl Call<'_> {
    pub(super) fn account(&self) -> &Account {
        self.effects.account.as_deref().unwrap_or(&self.strategy.account)
    }

    fn act(&mut self, action: Action) -> anyhow::Result<()> {
        ensure!(self.shift.is_none(), "it places or cancels an order");
        let effects = &mut self.effects;
        ensure!(
            effects.intents.len() < ORDER_ACTIONS,
            "placed or cancelled more than {ORDER_ACTIONS} orders on one bar"
        );
        let account = effects.account.get_or_insert_with(|| Box::new(self.strategy.account.clone()));
        effects.intents.push(self.now.act(self.strategy.id, account, action, &mut effects.reports));
        Ok(())
    }

    fn place(&mut self, request: OrderRequest) -> anyhow::Result<Placed> {
        self.act(Action::Place(request))?;
        let accepted = self.effects.reports.last().filter(|report| report.state == OrderState::Open);
        Ok(NoneOr::from_option(accepted.map(|report| report.number.0)))
    }

    fn trade(&mut self, quantity: Quantity, bracket: Bracket) -> anyhow::Result<Placed> {
        let request = OrderRequest { bracket, ..OrderRequest::market(self.now.symbol, quantity) };
        if quantity.is_zero() { Ok(NoneOr::None) } else { self.place(request) }
    }

    fn quantity(&self, value: Value<'_>) -> anyhow::Result<Quantity> {
        let number = number(value, "the quantity")?;
        let quantity = match number == f64::from(number as i32) {
            true => Quantity::whole(number as i64),
            false => Quantity::from_f64(number).map_err(|error| anyhow!("the quantity {value} {error}"))?,
        };
        // A float has too few digits for some positions, and a third of one has too many. Selling
        // all of a position, or the last of its parts, must leave nothing.
        let is_cut = (quantity.to_f64() - number).abs() > Quantity::noise(number);
        let reach = Quantity::noise(number) + if is_cut { Quantity::STEP.to_f64() } else { 0.0 };
        let symbol = self.now.symbol;
        let positions = [self.account().position(symbol).quantity, self.account().expected_position(symbol)];
        let whole = positions.map(Quantity::abs).into_iter().find(|size| (size.to_f64() - number.abs()).abs() <= reach);
        Ok(whole.map_or(quantity, |size| if number < 0.0 { -size } else { size }))
    }

    /// `ctx.cash / price` must not be rejected for its last digit.
    fn without_excess_noise(&self, quantity: Quantity, price: Price) -> Quantity {
        let most = self.account().affordable(self.now.symbol, quantity, price, &|_| price);
        let is_noise = (quantity - most).abs() <= Quantity::STEP
            || (quantity - most).abs().to_f64() <= Quantity::noise(most.to_f64());
        if is_noise && !most.is_zero() { most } else { quantity }
    }
}

fn given(value: Option<Value<'_>>) -> Option<Value<'_>> {
    value.filter(|value| !value.is_none())
}

fn price(value: Option<Value<'_>>, what: &str) -> anyhow::Result<Option<Price>> {
    let read = |value| Price::from_f64(number(value, what)?).map_err(|error| anyhow!("{what} {value} {error}"));
    given(value).map(read).transpose()
}

fn bracket(
    stop_loss: Option<Value<'_>>,
    take_profit: Option<Value<'_>>,
    trail: Option<Value<'_>>,
) -> anyhow::Result<Bracket> {
    let fraction = |value| {
        format!("{:e}", number(value, "trail")?).parse::<Trail>().map_err(|error| anyhow!("trail {value} {error}"))
    };
    Ok(Bracket {
        stop_loss: price(stop_loss, "stop_loss")?,
        take_profit: price(take_profit, "take_profit")?,
        trail: given(trail).map(fraction).transpose()?,
    })
}

#[starlark_module]
pub(super) fn functions(builder: &mut GlobalsBuilder) {
    fn order<'v>(
        quantity: Value<'v>,
        #[starlark(require = named)] limit: Option<Value<'v>>,
        #[starlark(require = named)] stop: Option<Value<'v>>,
        #[starlark(require = named)] bars: Option<Value<'v>>,
        #[starlark(require = named)] reduce_only: Option<NoneOr<bool>>,
        #[starlark(require = named)] stop_loss: Option<Value<'v>>,
        #[starlark(require = named)] take_profit: Option<Value<'v>>,
        #[starlark(require = named)] trail: Option<Value<'v>>,
        eval: &mut Evaluator<'v, '_, '_>,
    ) -> anyhow::Result<Placed> {
        let call = Call::of(eval)?;
        let (limit, stop) = (price(limit, "the limit")?, price(stop, "the stop")?);
        let quantity =
            call.without_excess_noise(call.quantity(quantity)?, limit.or(stop).unwrap_or(call.now.bar.close));
        call.place(call.account().interpret(OrderRequest {
            limit,
            stop,
            bars: given(bars).map(|bars| count(bars, "bars", 1..=u32::MAX)).transpose()?.and_then(NonZeroU32::new),
            reduce_only: reduce_only.and_then(NoneOr::into_option),
            bracket: bracket(stop_loss, take_profit, trail)?,
            ..OrderRequest::market(call.now.symbol, quantity)
        }))
    }

    fn order_target<'v>(
        quantity: Value<'v>,
        #[starlark(require = named)] stop_loss: Option<Value<'v>>,
        #[starlark(require = named)] take_profit: Option<Value<'v>>,
        #[starlark(require = named)] trail: Option<Value<'v>>,
        eval: &mut Evaluator<'v, '_, '_>,
    ) -> anyhow::Result<Placed> {
        let call = Call::of(eval)?;
        let (symbol, target) = (call.now.symbol, call.quantity(quantity)?);
        let (held, expected) = (call.account().position(symbol).quantity, call.account().expected_position(symbol));
        let target = if target == expected {
            target
        } else {
            held + call.without_excess_noise(target - held, call.now.bar.close)
        };
        call.trade(target - expected, bracket(stop_loss, take_profit, trail)?)
    }

    fn order_target_percent<'v>(
        share: Value<'v>,
        #[starlark(require = named)] stop_loss: Option<Value<'v>>,
        #[starlark(require = named)] take_profit: Option<Value<'v>>,
        #[starlark(require = named)] trail: Option<Value<'v>>,
        eval: &mut Evaluator<'v, '_, '_>,
    ) -> anyhow::Result<Placed> {
        let fraction = number(share, "the share")?;
        ensure!(fraction.abs() <= 1.0, "the share of equity must be from -1 to 1 (0.5 is 50%), not {share}");
        let call = Call::of(eval)?;
        let trade = call.account().trade_to_share(call.now.symbol, fraction, &|_| call.now.bar.close);
        call.trade(trade, bracket(stop_loss, take_profit, trail)?)
    }

    fn cancel<'v>(id: NoneOr<u64>, eval: &mut Evaluator<'v, '_, '_>) -> anyhow::Result<bool> {
        let call = Call::of(eval)?;
        let number = id.into_option().map(OrderNumber);
        match number.filter(|number| call.account().open_order(*number).is_some()) {
            Some(open) => call.act(Action::Cancel(open)).map(|()| true),
            None => Ok(false),
        }
    }

    fn cancel_all<'v>(eval: &mut Evaluator<'v, '_, '_>) -> anyhow::Result<NoneType> {
        let call = Call::of(eval)?;
        if !call.account().open_orders().is_empty() {
            call.act(Action::CancelAll)?;
        }
        Ok(NoneType)
    }
}
