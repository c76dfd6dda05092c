//! What a shard's strategies made of one batch.

use std::num::NonZeroU32;
use std::ops::Range;

use picket_trading::{
    AccountId, Action, BarNumber, Belief, Bracket, Intent, OrderNumber, OrderRequest, Price, StreamId, SymbolId, Trail,
    Weight,
};
use prost::Message;

use crate::wire::intent::Action as WireAction;
use crate::{Body, DecodeError, MESSAGE_FORMAT, all, money, price, quantity, wide, wire};

/// Sent for every batch, even without an intent: the gateway must still match its bars.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Intents {
    pub stretches: Vec<IntentStretch>,
}

#[derive(Debug, Clone, PartialEq)]
pub struct IntentStretch {
    pub stream: StreamId,
    /// Only these of the stream's accounts have met the bars.
    pub accounts: Range<AccountId>,
    /// They start here. A book that the gateway still holds for one is from before its bars were mended.
    pub opens: bool,
    pub bars: Range<BarNumber>,
    /// Each account's are in the order in which it made them.
    pub intents: Vec<Intent>,
}

impl Body for Intents {
    const FORMAT: u16 = MESSAGE_FORMAT;

    fn encode(&self) -> Vec<u8> {
        let stretch = |s: &IntentStretch| wire::IntentStretch {
            stream: s.stream.0,
            first_account: s.accounts.start.0,
            end_account: s.accounts.end.0,
            opens: s.opens,
            first_bar: s.bars.start.0,
            end_bar: s.bars.end.0,
            intents: s.intents.iter().map(write_intent).collect(),
        };
        wire::Intents { stretches: self.stretches.iter().map(stretch).collect() }.encode_to_vec()
    }

    fn decode(bytes: &[u8]) -> Result<Self, DecodeError> {
        read(wire::Intents::decode(bytes)?)
    }
}

pub(crate) fn read(intents: wire::Intents) -> Result<Intents, DecodeError> {
    let stretches = all(intents.stretches, |s| {
        // Any other action is taken at the close of the bar before.
        let earliest =
            |intent: &wire::Intent| s.first_bar.max(u64::from(intent.action != Some(WireAction::Retire(true))));
        if s.intents.iter().any(|intent| !(earliest(intent)..=s.end_bar).contains(&intent.from_bar)) {
            return Err(DecodeError::Field("intent's bar"));
        }
        let accounts = s.first_account..s.end_account;
        if accounts.is_empty() || s.intents.iter().any(|intent| !accounts.contains(&intent.account)) {
            return Err(DecodeError::Field("intent's account"));
        }
        Ok(IntentStretch {
            stream: StreamId(s.stream),
            accounts: AccountId(accounts.start)..AccountId(accounts.end),
            opens: s.opens,
            bars: BarNumber(s.first_bar)..BarNumber(s.end_bar),
            intents: all(s.intents, read_intent)?,
        })
    })?;
    Ok(Intents { stretches })
}

fn write_intent(intent: &Intent) -> wire::Intent {
    let price = |price: Option<Price>| wide(price?.units());
    let trail = |trail: Option<Trail>| trail.map(|trail| trail.units() as u32);
    let action = match intent.action {
        Action::Place(request) => WireAction::Place(wire::OrderRequest {
            symbol: request.symbol.0,
            quantity: wide(request.quantity.units()),
            limit: price(request.limit),
            stop: price(request.stop),
            trail: trail(request.trail),
            bars: request.bars.map_or(0, NonZeroU32::get),
            reduce_only: request.reduce_only,
            stop_loss: price(request.bracket.stop_loss),
            take_profit: price(request.bracket.take_profit),
            exit_trail: trail(request.bracket.trail),
            ..Default::default()
        }),
        Action::Rebalance(ref weights) => {
            let (symbols, weights) = weights.iter().map(|(symbol, weight)| (symbol.0, weight.0)).unzip();
            WireAction::Rebalance(wire::Rebalance { symbols, weights })
        }
        Action::Cancel(order) => WireAction::Cancel(order.0),
        Action::CancelAll => WireAction::CancelAll(true),
        Action::Rejoin => WireAction::Rejoin(true),
        Action::Retire => WireAction::Retire(true),
    };
    wire::Intent {
        account: intent.account.0,
        from_bar: intent.from_bar.0,
        believed_positions: wide(intent.believed.positions),
        believed_cash: wide(intent.believed.cash.units()),
        action: Some(action),
    }
}

fn read_intent(intent: wire::Intent) -> Result<Intent, DecodeError> {
    let trail = |units: u32| Trail::from_units(units.into()).map_err(|_| DecodeError::Field("trail"));
    let action = match intent.action.ok_or(DecodeError::Field("action"))? {
        WireAction::Place(request) => Action::Place(OrderRequest {
            symbol: SymbolId(request.symbol),
            quantity: quantity(request.quantity)?,
            limit: request.limit.map(price).transpose()?,
            stop: request.stop.map(price).transpose()?,
            trail: request.trail.map(trail).transpose()?,
            bars: NonZeroU32::new(request.bars),
            reduce_only: request.reduce_only,
            bracket: Bracket {
                stop_loss: request.stop_loss.map(price).transpose()?,
                take_profit: request.take_profit.map(price).transpose()?,
                trail: request.exit_trail.map(trail).transpose()?,
            },
        }),
        WireAction::Rebalance(wire::Rebalance { symbols, weights }) if symbols.len() == weights.len() => {
            Action::Rebalance(symbols.into_iter().map(SymbolId).zip(weights.into_iter().map(Weight)).collect())
        }
        WireAction::Rebalance(_) => return Err(DecodeError::Field("weight")),
        WireAction::Cancel(order) => Action::Cancel(OrderNumber(order)),
        WireAction::CancelAll(_) => Action::CancelAll,
        WireAction::Rejoin(_) => Action::Rejoin,
        WireAction::Retire(_) => Action::Retire,
    };
    let believed = Belief { positions: crate::units(intent.believed_positions)?, cash: money(intent.believed_cash)? };
    Ok(Intent { account: AccountId(intent.account), from_bar: BarNumber(intent.from_bar), believed, action })
}
