//! Reads format 1 of messages, commands and books.

use picket_trading::{Account, AccountId, Command, Moment, Price, Ratio, format1};
use prost::Message;

use crate::{Batch, DecodeError, Envelope, Intents, Trades, batch, command, intents, trades, wide, wire};

pub trait Read: Sized {
    fn read(bytes: &[u8]) -> Result<Self, DecodeError>;
}

impl Read for Envelope {
    fn read(bytes: &[u8]) -> Result<Self, DecodeError> {
        Ok(Message::decode(bytes)?)
    }
}

/// It had none.
impl Read for Moment {
    fn read(_: &[u8]) -> Result<Self, DecodeError> {
        Err(DecodeError::Field("format"))
    }
}

impl Read for Account {
    fn read(bytes: &[u8]) -> Result<Self, DecodeError> {
        postcard::from_bytes::<format1::Account>(bytes).map(Into::into).map_err(|_| DecodeError::Field("book"))
    }
}

impl Read for Command {
    fn read(bytes: &[u8]) -> Result<Self, DecodeError> {
        let mut old = wire::Command::decode(bytes)?;
        match &mut old.kind {
            Some(wire::command::Kind::Rejoin(rejoin)) => rejoin.book_format = 1,
            Some(wire::command::Kind::Start(start)) => start.leverage = command::millionths(Ratio::ONE),
            _ => {}
        }
        command::read(old)
    }
}

impl Read for Batch {
    fn read(bytes: &[u8]) -> Result<Self, DecodeError> {
        let mut old = wire::Batch::decode(bytes)?;
        old.stretches.iter_mut().flat_map(|stretch| &mut stretch.commands).for_each(|one| one.command_format = 1);
        batch::read(old)
    }
}

fn price(steps: i64) -> Option<wire::Int128> {
    wide(i128::from(steps) * Price::UNITS_IN_STEP)
}

impl Read for Intents {
    fn read(bytes: &[u8]) -> Result<Self, DecodeError> {
        let mut old = wire::Intents::decode(bytes)?;
        old.stretches.iter_mut().for_each(|stretch| stretch.end_account = AccountId::ALL.end.0);
        for intent in old.stretches.iter_mut().flat_map(|stretch| &mut stretch.intents) {
            if let Some(wire::intent::Action::Place(request)) = &mut intent.action {
                (request.limit, request.stop) =
                    (request.limit_steps.and_then(price), request.stop_steps.and_then(price));
                // As in the working copy, which has already taken the order.
                request.reduce_only = Some(false);
            }
        }
        intents::read(old)
    }
}

impl Read for Trades {
    fn read(bytes: &[u8]) -> Result<Self, DecodeError> {
        let mut old = wire::Trades::decode(bytes)?;
        old.trades.iter_mut().for_each(|trade| trade.price = price(trade.price_steps));
        trades::read(old)
    }
}
