//! One hash of what all strategies did. It names strategies and symbols and has no id, batch or
//! clock in it, so equal input gives an equal digest on any installation. Its layout
//! is its own, so that it outlasts changes of the stored formats.

use ethnum::U256;
use picket_trading::{Bracket, Fill, OrderRequest, Price};
use serde::Serialize;
use sha2::{Digest as _, Sha256};

use crate::history::AccountHistory;
use crate::records::{StoredTrade, Symbols};

/// The sum of the strategies' own hashes, which is the same in any order.
#[derive(Default)]
pub(crate) struct Digest(U256);

impl Digest {
    pub fn add(&mut self, history: &AccountHistory, symbols: &Symbols) {
        let mut bytes = Vec::new();
        write(&mut bytes, (&history.name, history.orders.len(), history.trades.len()));
        for order in &history.orders {
            let OrderRequest { symbol, quantity, limit, stop, trail, bars, bracket, .. } = order.request;
            let filled = order.filled.map(|(quantity, at)| (quantity, price(at)));
            write(&mut bytes, (symbols.name(symbol), order.number, order.placed, 0u8, quantity));
            write(&mut bytes, (limit.map(price), stop.map(price), bars, order.status.name(), &order.reason, filled));
            if trail.is_some() || order.parent.is_some() || bracket != Bracket::default() {
                let (stop_loss, take_profit) = (bracket.stop_loss.map(price), bracket.take_profit.map(price));
                write(&mut bytes, (trail, order.parent, stop_loss, take_profit, bracket.trail));
            }
        }
        for StoredTrade { fill, realised, .. } in &history.trades {
            let Fill { number, order, symbol, time, quantity, charges, .. } = *fill;
            write(
                &mut bytes,
                (symbols.name(symbol), number, order, 0u8, time, quantity, price(fill.price), charges, realised),
            );
        }
        // A strategy trades one symbol, so the order of ids does not matter here.
        for (symbol, holding) in &history.holdings {
            write(&mut bytes, (symbols.name(*symbol), holding));
        }
        self.0 = self.0.wrapping_add(U256::from_be_bytes(Sha256::digest(bytes).into()));
    }

    pub fn finish(self) -> String {
        hex::encode(Sha256::digest(self.0.to_be_bytes()))
    }
}

fn write(bytes: &mut Vec<u8>, value: impl Serialize) {
    postcard::to_io(&value, bytes).expect("writing to memory cannot fail");
}

/// In steps of 10⁻¹⁰ where it is a whole number of them, and otherwise in negative units.
fn price(price: Price) -> i128 {
    if price.units() % Price::UNITS_IN_STEP == 0 { price.units() / Price::UNITS_IN_STEP } else { -price.units() }
}
