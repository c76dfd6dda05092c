//! Checks the books, and recomputes strategies from the stored bars.
//!
//! Everything is read from one snapshot, and each stage is compared only as far as it had come
//! in that snapshot. So the system may go on working meanwhile.

mod digest;
mod faults;
mod gateway;
mod history;
mod positions;
mod records;
mod replay;

use std::path::PathBuf;

use picket_api::{Check, Counts, Verification};
use picket_ledger::reads;
use picket_platform::db::{Db, Session};
use picket_runner::Error;
use tokio::sync::Mutex;

use self::digest::Digest;
use self::faults::Faults;
use self::history::Pages;
use self::records::{InFlight, Symbols};

/// `program` is the binary to start as the sandbox.
pub async fn verify(db: &Db, program: PathBuf, replay: bool) -> Result<Verification, Error> {
    // A run holds a connection throughout and its replay needs another, so many at once could
    // empty the pool.
    static ONE_AT_A_TIME: Mutex<()> = Mutex::const_new(());
    let _turn = ONE_AT_A_TIME.lock().await;

    let mut snapshot = db.patient().snapshot().await?;
    let mut checks = vec![zero_sum(&mut snapshot).await?];
    let symbols = Symbols::read(&mut snapshot).await?;
    let in_flight = InFlight::read(&mut snapshot).await?;

    let (mut counts, mut digest) = (Counts::default(), Digest::default());
    let (mut unreconciled, mut disagreements) = (Faults::default(), Faults::default());
    let mut pages = Pages::default();
    while let Some(page) = pages.next(&mut snapshot).await? {
        for history in &page {
            unreconciled.note(&history.name, positions::reconcile(history, &symbols));
            disagreements.note(&history.name, gateway::compare(history, in_flight.of(history.id), &symbols));
            if history.is_strategy {
                digest.add(history, &symbols);
                counts.strategies += 1;
            }
            counts.accounts += 1;
            counts.orders += history.orders.len() as u64;
            counts.trades += history.entries.iter().filter_map(|stored| stored.entry.fill()).count() as u64;
        }
    }
    let Counts { accounts, orders, trades, .. } = counts;
    checks.push(unreconciled.check("accounts", format!("{accounts} accounts equal the sums of their {trades} trades")));
    checks
        .push(disagreements.check("gateway", format!("the gateway's books and {orders} orders agree with the ledger")));

    if replay {
        let (check, evaluations) = replay::run(db, &mut snapshot, program, &in_flight).await?;
        checks.push(check);
        counts.evaluations = evaluations;
    }
    Ok(Verification { ok: checks.iter().all(|check| check.ok), digest: digest.finish(), checks, counts })
}

async fn zero_sum(snapshot: &mut Session) -> Result<Check, Error> {
    let totals = reads::post_trade_in(snapshot).await?;
    let mut faults = Faults::default();
    for total in totals.symbols.iter().filter(|total| !total.is_zero()) {
        let (quantity, pnl) = (&total.quantity, &total.pnl_before_charges);
        faults.note(
            &total.symbol,
            Err(format!("quantities sum to {quantity} and P&L before charges to {pnl}, not to 0")),
        );
    }
    Ok(faults.check("zero_sum", "every symbol's quantities and P&L before charges sum to 0".into()))
}
