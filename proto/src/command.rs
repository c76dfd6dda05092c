//! Life-cycle commands.

use picket_trading::{
    Account, AccountId, Command, Member, Param, Quantity, Ratio, ScriptHash, Start, SweepId, Terms, Timeframe,
};
use prost::Message;

use crate::wire::command::Kind;
use crate::wire::param::Value;
use crate::{Body, COMMAND_FORMAT, DecodeError, all, money, wide, wire};

impl Body for Command {
    const FORMAT: u16 = COMMAND_FORMAT;

    fn encode(&self) -> Vec<u8> {
        write(self).encode_to_vec()
    }

    fn decode(bytes: &[u8]) -> Result<Self, DecodeError> {
        read(wire::Command::decode(bytes)?)
    }
}

fn write(command: &Command) -> wire::Command {
    let ids = |accounts: &[AccountId]| accounts.iter().map(|account| account.0).collect();
    let kind = match command {
        Command::Start(start) => Kind::Start(wire::Start {
            sweep: start.sweep.0,
            timeframe_seconds: start.timeframe.seconds(),
            script: start.script.0.to_vec(),
            cash: wide(start.cash.units()),
            charge_ppm: start.terms.charge_ppm,
            charge_cap: start.terms.charge_cap.and_then(|cap| wide(cap.units())),
            charge_flat: wide(start.terms.charge_flat.units()),
            slippage_ppm: start.terms.slippage_ppm,
            leverage: millionths(start.terms.leverage),
            maintenance_margin: start.terms.maintenance_margin.map(millionths),
            interest: millionths(start.terms.interest),
            volume_share: start.terms.volume_share.map(millionths),
            lot: start.terms.lot.map(Quantity::units).and_then(wide),
            members: start.members.iter().map(write_member).collect(),
        }),
        Command::Pause(accounts) => Kind::Pause(wire::Accounts { accounts: ids(accounts) }),
        Command::Resume(accounts) => Kind::Resume(wire::Accounts { accounts: ids(accounts) }),
        Command::Rejoin(account, book) => {
            Kind::Rejoin(wire::Rejoin { account: account.0, book: book.encode(), book_format: Account::FORMAT.into() })
        }
        Command::Stop { accounts, flatten } => Kind::Stop(wire::Stop { accounts: ids(accounts), flatten: *flatten }),
        Command::Archive { accounts, at_once } => {
            Kind::Archive(wire::Archive { accounts: ids(accounts), at_once: *at_once })
        }
        Command::Update { script, members } => Kind::Update(wire::Update {
            script: script.0.to_vec(),
            members: members.iter().map(write_member).collect(),
        }),
    };
    wire::Command { kind: Some(kind) }
}

pub(crate) fn read(command: wire::Command) -> Result<Command, DecodeError> {
    let ids = |accounts: Vec<u64>| accounts.into_iter().map(AccountId).collect();
    let hash = |bytes: Vec<u8>| bytes.try_into().map(ScriptHash).map_err(|_| DecodeError::Field("script"));
    Ok(match command.kind.ok_or(DecodeError::Field("command"))? {
        Kind::Start(start) => Command::Start(Start {
            sweep: SweepId(start.sweep),
            timeframe: Timeframe::from_seconds(start.timeframe_seconds.into())
                .ok_or(DecodeError::Field("timeframe"))?,
            script: hash(start.script)?,
            cash: money(start.cash)?,
            terms: Terms {
                charge_ppm: start.charge_ppm,
                charge_cap: money(start.charge_cap).ok(),
                charge_flat: money(start.charge_flat)?,
                slippage_ppm: start.slippage_ppm,
                leverage: ratio(start.leverage),
                maintenance_margin: start.maintenance_margin.map(ratio),
                interest: ratio(start.interest),
                volume_share: start.volume_share.map(ratio),
                lot: crate::quantity(start.lot).ok(),
            },
            members: all(start.members, read_member)?,
        }),
        Kind::Pause(pause) => Command::Pause(ids(pause.accounts)),
        Kind::Resume(resume) => Command::Resume(ids(resume.accounts)),
        Kind::Rejoin(rejoin) => Command::Rejoin(
            AccountId(rejoin.account),
            Box::new(Account::decode_format(rejoin.book_format, &rejoin.book)?),
        ),
        Kind::Stop(stop) => Command::Stop { accounts: ids(stop.accounts), flatten: stop.flatten },
        Kind::Archive(archive) => Command::Archive { accounts: ids(archive.accounts), at_once: archive.at_once },
        Kind::Update(update) => {
            Command::Update { script: hash(update.script)?, members: all(update.members, read_member)? }
        }
    })
}

pub(crate) fn millionths(ratio: Ratio) -> u32 {
    ratio.units() as u32
}

fn ratio(millionths: u32) -> Ratio {
    Ratio::from_units(millionths.into()).expect("a ratio holds any 32 bits")
}

fn write_member(member: &Member) -> wire::Member {
    let param = |(name, value): (&String, &Param)| {
        let value = match value {
            Param::Bool(value) => Value::Bool(*value),
            Param::Int(value) => Value::Int(*value),
            Param::Float(value) => Value::Float(*value),
            Param::Text(value) => Value::Text(value.clone()),
        };
        wire::Param { name: name.clone(), value: Some(value) }
    };
    wire::Member { account: member.account.0, params: member.params.iter().map(param).collect() }
}

fn read_member(member: wire::Member) -> Result<Member, DecodeError> {
    let params = all(member.params, |param| {
        let value = match param.value.ok_or(DecodeError::Field("parameter"))? {
            Value::Bool(value) => Param::Bool(value),
            Value::Int(value) => Param::Int(value),
            Value::Float(value) => Param::Float(value),
            Value::Text(value) => Param::Text(value),
        };
        Ok((param.name, value))
    })?;
    Ok(Member { account: AccountId(member.account), params: params.into_iter().collect() })
}
