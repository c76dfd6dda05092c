//! Reads format 1 of a chunk's state.

use picket_trading::{AccountId, OrderNumber, Param, Quantity, Rejection, SweepId, SymbolId, Timeframe, format1};
use serde::Deserialize;

use crate::chunk::{self, Mode, Program};

#[derive(Deserialize)]
struct Chunk {
    strategies: Vec<Strategy>,
    programs: Vec<Program>,
    sweep: SweepId,
    symbol: SymbolId,
    timeframe: Timeframe,
}

#[derive(Deserialize)]
struct Strategy {
    id: AccountId,
    program: usize,
    params: Vec<Param>,
    mode: Mode,
    quarantined: bool,
    account: format1::Account,
    memory: bytes::Bytes,
    fills: Vec<format1::Fill>,
    refusals: Vec<RefusedOrder>,
}

#[derive(Deserialize)]
struct RefusedOrder {
    order: OrderNumber,
    quantity: Quantity,
    reason: Rejection,
}

pub(super) fn read(bytes: &[u8]) -> postcard::Result<chunk::Chunk> {
    let Chunk { strategies, programs, sweep, symbol, timeframe } = postcard::from_bytes(bytes)?;
    let convert = |Strategy { id, program, params, mode, quarantined, account, memory, fills, refusals }| {
        let (account, fills) = (account.into(), fills.into_iter().map(Into::into).collect());
        let refused =
            |RefusedOrder { order, quantity, reason }| chunk::RefusedOrder { order, symbol, quantity, reason };
        let refusals = refusals.into_iter().map(refused).collect();
        let (warm_up, waits_for) = (None, None);
        chunk::Strategy {
            id,
            program,
            params,
            mode,
            quarantined,
            account,
            memory,
            fills,
            refusals,
            warm_up,
            waits_for,
            edits: 0,
        }
    };
    Ok(chunk::Chunk {
        strategies: strategies.into_iter().map(convert).collect(),
        programs,
        sweep,
        timeframe,
        is_edited: false,
    })
}
