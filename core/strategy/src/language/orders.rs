//! The functions that trade. Each acts at once on a copy of the account.
#![expect(clippy::too_many_arguments, reason = "they are a script's keyword arguments")]

use std::num::NonZeroU32;

use anyhow::{anyhow, ensure};
use picket_trading::{
    Account, Action, Bracket, OrderNumber, OrderRequest, OrderState, Price, Quantity, Ratio, Report, SymbolId, Trail,
    Weight,
};
use starlark::environment::GlobalsBuilder;
use starlark::eval::Evaluator;
use starlark::starlark_module;
use starlark::values::Value;
use starlark::values::dict::DictRef;
use starlark::values::none::{NoneOr, NoneType};

use super::call::Call;
use super::given::{Given, count, given, number};
use crate::warmth::Shortage;
use crate::{budget, guard};

/// The id of an order that was accepted.
type Placed = Option<u64>;

/// The keywords that make an order's exits.
#[derive(Clone, Copy)]
pub struct Exits<G> {
    pub stop_loss: Option<G>,
    pub take_profit: Option<G>,
    pub trail: Option<G>,
}

/// Those that only `order` has.
pub struct Conditions<G> {
    pub limit: Option<G>,
    pub stop: Option<G>,
    pub bars: Option<G>,
    pub reduce_only: Option<bool>,
}

impl Call<'_> {
    pub(super) fn account(&self) -> &Account {
        self.effects.account.as_ref().filter(|_| !self.effects.intents.is_empty()).unwrap_or(&self.strategy.account)
    }

    fn act(&mut self, action: Action) -> anyhow::Result<()> {
        ensure!(self.shift.is_none(), "it places or cancels an order");
        let (effects, most) = (&mut *self.effects, budget::order_actions(self.now.seats().len()));
        ensure!(effects.intents.len() < most, "placed or cancelled more than {most} orders on one bar");
        let account = effects.account.get_or_insert_with(|| self.strategy.account.clone());
        if effects.intents.is_empty() {
            account.copy_from(&self.strategy.account);
        }
        effects.intents.push(self.now.act(self.strategy.id, account, action, &mut effects.reports));
        Ok(())
    }

    /// A symbol has a price from its first bar, and until then an order waits as a reading does.
    fn priced(&mut self, place: usize) -> anyhow::Result<SymbolId> {
        match self.now.seats()[place].bars {
            0 => Err(self.lack(place, Shortage::of_bars(1))),
            _ => Ok(self.now.listing(place).symbol),
        }
    }

    fn cover(&mut self, symbols: &[SymbolId]) {
        guard::unmetered(|| self.now.cover(symbols, &mut self.market.history));
    }

    /// The symbol of an order, with its last close.
    fn traded(&mut self, symbol: Option<Value<'_>>) -> anyhow::Result<(SymbolId, Price)> {
        let place = given(symbol).map_or_else(|| self.sole_place(), |symbol| self.place_named(symbol))?;
        let symbol = self.priced(place)?;
        self.cover(&[symbol]);
        Ok((symbol, self.now.scene.price(symbol)))
    }

    fn place(&mut self, request: OrderRequest) -> anyhow::Result<Placed> {
        self.act(Action::Place(request))?;
        let accepted = self.effects.reports.last().and_then(Report::order).filter(|it| it.state == OrderState::Open);
        Ok(accepted.map(|report| report.number.0))
    }

    fn trade(&mut self, symbol: SymbolId, quantity: Quantity, bracket: Bracket) -> anyhow::Result<Placed> {
        if quantity.is_zero() {
            return Ok(None);
        }
        self.place(OrderRequest { bracket, ..OrderRequest::market(symbol, quantity) })
    }

    fn quantity(&self, symbol: SymbolId, value: impl Given) -> anyhow::Result<Quantity> {
        let number = number(value, "the quantity")?;
        let quantity = match number == f64::from(number as i32) {
            true => Quantity::whole(number as i64),
            false => Quantity::from_f64(number).map_err(|error| anyhow!("the quantity {value} {error}"))?,
        };
        // A float has too few digits for some positions, and a third of one has too many. Selling
        // all of a position, or the last of its parts, must leave nothing.
        let is_cut = (quantity.to_f64() - number).abs() > Quantity::noise(number);
        let reach = Quantity::noise(number) + if is_cut { Quantity::STEP.to_f64() } else { 0.0 };
        let positions = [self.account().position(symbol).quantity, self.account().expected_position(symbol)];
        let whole = positions.map(Quantity::abs).into_iter().find(|size| (size.to_f64() - number.abs()).abs() <= reach);
        Ok(self.account().terms().whole_lots(whole.map_or(quantity, |size| if number < 0.0 { -size } else { size })))
    }

    /// `ctx.cash / price` must not be rejected for its last digit.
    fn without_excess_noise(&self, symbol: SymbolId, quantity: Quantity, price: Price) -> Quantity {
        let most = self.account().affordable(symbol, quantity, price, &|held| self.now.scene.price(held));
        let is_noise = (quantity - most).abs() <= Quantity::STEP
            || (quantity - most).abs().to_f64() <= Quantity::noise(most.to_f64());
        if is_noise && !most.is_zero() { most } else { quantity }
    }

    pub(super) fn order<G: Given>(
        &mut self,
        quantity: G,
        Conditions { limit, stop, bars, reduce_only }: Conditions<G>,
        exits: Exits<G>,
        symbol: Option<Value<'_>>,
    ) -> anyhow::Result<Placed> {
        let (symbol, close) = self.traded(symbol)?;
        let (limit, stop) = (price(limit, "the limit")?, price(stop, "the stop")?);
        let quantity =
            self.without_excess_noise(symbol, self.quantity(symbol, quantity)?, limit.or(stop).unwrap_or(close));
        self.place(self.account().interpret(OrderRequest {
            limit,
            stop,
            bars: given(bars).map(|bars| count(bars, "bars", 1..=u32::MAX)).transpose()?.and_then(NonZeroU32::new),
            reduce_only,
            bracket: exits.bracket()?,
            ..OrderRequest::market(symbol, quantity)
        }))
    }

    pub(super) fn order_target<G: Given>(
        &mut self,
        quantity: G,
        exits: Exits<G>,
        symbol: Option<Value<'_>>,
    ) -> anyhow::Result<Placed> {
        let (symbol, close) = self.traded(symbol)?;
        let target = self.quantity(symbol, quantity)?;
        let (held, expected) = (self.account().position(symbol).quantity, self.account().expected_position(symbol));
        let target =
            if target == expected { target } else { held + self.without_excess_noise(symbol, target - held, close) };
        self.trade(symbol, target - expected, exits.bracket()?)
    }

    pub(super) fn order_target_percent<G: Given>(
        &mut self,
        share: G,
        exits: Exits<G>,
        symbol: Option<Value<'_>>,
    ) -> anyhow::Result<Placed> {
        let (fraction, most) = (number(share, "the share")?, self.account().terms().leverage);
        let limit = if most == Ratio::ONE { " (0.5 is 50%; more needs leverage)" } else { ", the account's leverage" };
        ensure!(
            fraction.abs() <= most.to_f64(),
            "the share of equity must be from -{most} to {most}{limit}, not {share}"
        );
        let (symbol, _) = self.traded(symbol)?;
        let trade = self.account().trade_to_share(symbol, fraction, &|held| self.now.scene.price(held));
        self.trade(symbol, trade, exits.bracket()?)
    }

    pub(super) fn cancel(&mut self, id: Option<u64>) -> anyhow::Result<bool> {
        let open = id.and_then(|id| self.account().open_order(OrderNumber(id)));
        match open.filter(|order| !self.account().is_forced(order)) {
            Some(order) => self.act(Action::Cancel(order.number)).map(|()| true),
            None => Ok(false),
        }
    }

    pub(super) fn cancel_all(&mut self, symbol: Option<Value<'_>>) -> anyhow::Result<()> {
        let only = given(symbol).map(|symbol| self.place_named(symbol)).transpose()?;
        let (open, only) = (self.account().open_orders(), only.map(|place| self.now.listing(place).symbol));
        let own = open.iter().filter(|order| only.is_none_or(|symbol| order.request.symbol == symbol));
        let actions = match own.clone().count() {
            0 => Vec::new(),
            count if count == open.len() => vec![Action::CancelAll],
            _ => own.map(|order| Action::Cancel(order.number)).collect(),
        };
        actions.into_iter().try_for_each(|action| self.act(action))
    }

    fn rebalance(&mut self, shares: DictRef<'_>) -> anyhow::Result<()> {
        let (mut weights, mut total) = (Vec::with_capacity(shares.len()), 0.0);
        for (symbol, share) in shares.iter() {
            let place = self.place_named(symbol)?;
            let share = number(share, "").or_else(|_| number(share, &format!("the share of {symbol}")))?;
            total += share.abs();
            weights.extend((share != 0.0).then_some((place, Weight::from_f64(share))));
        }
        let leverage = self.account().terms().leverage;
        ensure!(
            Weight::fit(weights.iter().map(|(_, weight)| *weight), leverage),
            "the shares add up to {}, long and short together, but the account's leverage is {leverage} (0.5 is 50%)",
            format!("{total:.6}").trim_end_matches('0').trim_end_matches('.')
        );
        let made = self.effects.intents.iter().filter(|intent| matches!(intent.action, Action::Rebalance(_))).count();
        ensure!(made < budget::REBALANCES, "called rebalance more than {} times on one bar", budget::REBALANCES);

        let weights = weights.into_iter().map(|(place, weight)| Ok((self.priced(place)?, weight)));
        let action = Action::Rebalance(weights.collect::<anyhow::Result<_>>()?);
        self.cover(&action.symbols());
        self.act(action)
    }
}

fn price(value: Option<impl Given>, what: &str) -> anyhow::Result<Option<Price>> {
    let read = |value| Price::from_f64(number(value, what)?).map_err(|error| anyhow!("{what} {value} {error}"));
    given(value).map(read).transpose()
}

impl<G: Given> Exits<G> {
    #[inline]
    fn bracket(self) -> anyhow::Result<Bracket> {
        let fraction = |value| {
            format!("{:e}", number(value, "trail")?).parse::<Trail>().map_err(|error| anyhow!("trail {value} {error}"))
        };
        Ok(Bracket {
            stop_loss: price(self.stop_loss, "stop_loss")?,
            take_profit: price(self.take_profit, "take_profit")?,
            trail: given(self.trail).map(fraction).transpose()?,
        })
    }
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
        #[starlark(require = named)] symbol: Option<Value<'v>>,
        eval: &mut Evaluator<'v, '_, '_>,
    ) -> anyhow::Result<NoneOr<u64>> {
        let conditions = Conditions { limit, stop, bars, reduce_only: reduce_only.and_then(NoneOr::into_option) };
        let exits = Exits { stop_loss, take_profit, trail };
        Call::of(eval)?.order(quantity, conditions, exits, symbol).map(NoneOr::from_option)
    }

    fn order_target<'v>(
        quantity: Value<'v>,
        #[starlark(require = named)] stop_loss: Option<Value<'v>>,
        #[starlark(require = named)] take_profit: Option<Value<'v>>,
        #[starlark(require = named)] trail: Option<Value<'v>>,
        #[starlark(require = named)] symbol: Option<Value<'v>>,
        eval: &mut Evaluator<'v, '_, '_>,
    ) -> anyhow::Result<NoneOr<u64>> {
        Call::of(eval)?.order_target(quantity, Exits { stop_loss, take_profit, trail }, symbol).map(NoneOr::from_option)
    }

    fn order_target_percent<'v>(
        share: Value<'v>,
        #[starlark(require = named)] stop_loss: Option<Value<'v>>,
        #[starlark(require = named)] take_profit: Option<Value<'v>>,
        #[starlark(require = named)] trail: Option<Value<'v>>,
        #[starlark(require = named)] symbol: Option<Value<'v>>,
        eval: &mut Evaluator<'v, '_, '_>,
    ) -> anyhow::Result<NoneOr<u64>> {
        let exits = Exits { stop_loss, take_profit, trail };
        Call::of(eval)?.order_target_percent(share, exits, symbol).map(NoneOr::from_option)
    }

    fn rebalance<'v>(shares: Value<'v>, eval: &mut Evaluator<'v, '_, '_>) -> anyhow::Result<NoneType> {
        let advice =
            || anyhow!("rebalance takes a dict, such as {{\"SPY\": 0.6}}, not a value of type {}", shares.get_type());
        Call::of(eval)?.rebalance(DictRef::from_value(shares).ok_or_else(advice)?).map(|()| NoneType)
    }

    fn cancel<'v>(id: NoneOr<u64>, eval: &mut Evaluator<'v, '_, '_>) -> anyhow::Result<bool> {
        Call::of(eval)?.cancel(id.into_option())
    }

    fn cancel_all<'v>(
        #[starlark(require = named)] symbol: Option<Value<'v>>,
        eval: &mut Evaluator<'v, '_, '_>,
    ) -> anyhow::Result<NoneType> {
        Call::of(eval)?.cancel_all(symbol).map(|()| NoneType)
    }
}
