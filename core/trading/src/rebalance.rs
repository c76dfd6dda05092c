//! Taking all of an account's positions to shares of its equity, in one action.

use std::collections::BTreeMap;

use ethnum::I256;
use serde::{Deserialize, Serialize};

use crate::{
    Account, Cancellation, Journal, Money, OrderRequest, OrderState, Price, Purpose, Quantity, Ratio, Rejection,
    Report, Scene, SymbolId,
};

/// Charges depend on the trades, which depend on the room left for charges. This many turns settle both.
const TURNS: usize = 4;

/// A signed share of equity, with 15 decimals.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Weight(pub i64);

impl Weight {
    const ONE: i64 = 10i64.pow(15);

    pub fn from_f64(share: f64) -> Self {
        Self((share * Self::ONE as f64).round_ties_even() as i64)
    }

    pub fn to_f64(self) -> f64 {
        self.0 as f64 / Self::ONE as f64
    }

    /// Whether long and short together stay within `leverage`, but for float noise.
    pub fn fit(weights: impl Iterator<Item = Self>, leverage: Ratio) -> bool {
        let total: i128 = weights.map(|weight| i128::from(weight.0).abs()).sum();
        total <= leverage.of((Self::ONE + Self::ONE / 1_000_000_000).into())
    }
}

/// One symbol's part of a rebalancing.
struct Aim {
    symbol: SymbolId,
    weight: i64,
    price: Price,
    /// The position once the account's other market orders have filled.
    expected: Quantity,
}

impl Account {
    /// The scene must cover the account's symbols, and those that are named and have had a bar.
    pub(crate) fn rebalance(&mut self, weights: &[(SymbolId, Weight)], scene: &Scene, journal: &mut Journal) {
        if self.closed_out {
            return;
        }
        self.cancel_where(Cancellation::Replaced, journal, |order| order.purpose == Some(Purpose::Rebalance));
        let equity = self.equity(&|symbol| scene.price(symbol)).max(Money::ZERO);
        let (aims, absent): (Vec<_>, Vec<_>) =
            self.aims(weights, scene).into_iter().partition(|aim| scene.is_trading(aim.symbol));

        for aim in absent.iter().filter(|aim| aim.weight != 0) {
            let request = OrderRequest::market(aim.symbol, self.target(aim, equity));
            journal.push(Report::Order(self.reject(request, scene.closed_at, Rejection::NotTrading)));
        }
        let base = self.less_charges(&aims, equity);
        self.orders.reserve(aims.len());
        for aim in &aims {
            let trade = self.trade_for(aim, base, equity);
            if !trade.is_zero() {
                let request = OrderRequest::market(aim.symbol, trade);
                let reduce_only = Some(request.opposes(aim.expected) && trade.abs() <= aim.expected.abs());
                let request = OrderRequest { reduce_only, ..request };
                let order = self.accept(request, scene.closed_at, aim.price, Some(Purpose::Rebalance));
                journal.push(order.change(OrderState::Open));
            }
        }
    }

    /// In the universe's order.
    fn aims(&self, weights: &[(SymbolId, Weight)], scene: &Scene) -> Vec<Aim> {
        let mut expected: BTreeMap<_, _> =
            self.positions.iter().map(|(symbol, held)| (*symbol, held.quantity)).collect();
        for request in self.orders.iter().map(|order| &order.request).filter(|request| request.is_market()) {
            let held = expected.entry(request.symbol).or_default();
            *held += request.quantity_against(*held);
        }
        let mut all: BTreeMap<_, _> = expected.keys().map(|symbol| (*symbol, 0)).collect();
        all.extend(
            weights.iter().filter(|(symbol, _)| scene.covers(*symbol)).map(|(symbol, weight)| (*symbol, weight.0)),
        );

        let aim = |(symbol, weight)| Aim {
            symbol,
            weight,
            price: scene.price(symbol),
            expected: expected.get(&symbol).copied().unwrap_or_default(),
        };
        let mut aims: Vec<_> = all.into_iter().map(aim).collect();
        aims.sort_by_cached_key(|aim| scene.quote(aim.symbol).place);
        aims
    }

    fn target(&self, aim: &Aim, base: Money) -> Quantity {
        let value = (I256::from(base.units()) * i128::from(aim.weight) / i128::from(Weight::ONE))
            .clamp((-i128::MAX).into(), i128::MAX.into());
        self.terms.whole_lots(aim.price.quantity_for(Money::from_units(value.as_i128())))
    }

    fn trade_for(&self, aim: &Aim, base: Money, equity: Money) -> Quantity {
        let target = self.target(aim, base);
        self.if_worth_making(target - aim.expected, target, aim.price, equity)
    }

    /// The equity that the weights may be applied to, so that the positions and their charges stay within the leverage.
    fn less_charges(&self, aims: &[Aim], equity: Money) -> Money {
        let total: i128 = aims.iter().map(|aim| i128::from(aim.weight).abs()).sum();
        let mut base = equity;
        for _ in 0..TURNS {
            let trades = aims.iter().map(|aim| (self.trade_for(aim, base, equity), aim.price));
            let charges =
                trades.filter(|(trade, _)| !trade.is_zero()).map(|(trade, price)| self.terms.charge(trade, price));
            let left = (equity - charges.fold(Money::ZERO, Money::saturating_add)).max(Money::ZERO);
            match (self.terms.leverage.of(left.units().into()) * i128::from(Weight::ONE)).checked_div(total.into()) {
                Some(most) if most < base.units() => base = Money::from_units(most.as_i128()),
                _ => break,
            }
        }
        base
    }
}
