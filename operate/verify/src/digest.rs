//! One hash of what all strategies did. It names strategies and symbols and has no id, batch or
//! clock in it, so equal input gives an equal digest on any installation. Its layout
//! is its own, so that it outlasts changes of the stored formats.

use ethnum::U256;
use picket_trading::{Adjustment, Bracket, Entry, Fill, OrderRequest, Price};
use serde::Serialize;
use sha2::{Digest as _, Sha256};

use crate::history::AccountHistory;
use crate::records::{StoredEntry, Symbols};

/// The sum of the strategies' own hashes, which is the same in any order.
#[derive(Default)]
pub(crate) struct Digest(U256);

impl Digest {
    pub fn add(&mut self, history: &AccountHistory, symbols: &Symbols) {
        let mut bytes = Vec::new();
        write(&mut bytes, (&history.name, history.orders.len(), history.entries.len()));
        for order in &history.orders {
            let OrderRequest { symbol, quantity, limit, stop, trail, bars, bracket, .. } = order.request;
            let filled = order.filled.map(|filled| (filled.quantity, price(filled.price)));
            write(&mut bytes, (symbols.name(symbol), order.number, order.placed, 0u8, quantity));
            write(&mut bytes, (limit.map(price), stop.map(price), bars, order.status.name(), &order.reason, filled));
            if trail.is_some() || order.parent.is_some() || bracket != Bracket::default() {
                let (stop_loss, take_profit) = (bracket.stop_loss.map(price), bracket.take_profit.map(price));
                write(&mut bytes, (trail, order.parent, stop_loss, take_profit, bracket.trail));
            }
        }
        for StoredEntry { entry, realised, .. } in &history.entries {
            let symbol = symbols.name(entry.symbol());
            match *entry {
                Entry::Fill(Fill { number, order, time, quantity, price: at, charges, .. }) => {
                    write(&mut bytes, (symbol, number, order, 0u8, time, quantity, price(at), charges, realised))
                }
                Entry::Adjustment(Adjustment { number, time, quantity, cash, .. }) => {
                    write(&mut bytes, (symbol, number, time, quantity, cash))
                }
            }
        }
        let mut holdings: Vec<_> =
            history.holdings.iter().map(|(symbol, held)| (symbols.name(*symbol), held)).collect();
        holdings.sort_unstable_by_key(|(symbol, _)| *symbol);
        for (symbol, held) in holdings {
            write(&mut bytes, (symbol, held.trades, held.position, held.realised, held.charges));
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
