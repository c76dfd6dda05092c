//! Replayed orders and fills against the stored ones.

use std::collections::BTreeMap;

use picket_platform::db::{Session, column};
use picket_platform::orders::StoredOrder;
use picket_platform::{Result, row};
use picket_trading::{AccountId, Fill, OrderNumber, OrderReport, OrderState};

use crate::faults::{Faults, Soundness, same};
use crate::records::{self, InFlight};

const SOURCES: [&str; 2] = ["the replay", "what is stored"];

type Reports = BTreeMap<(AccountId, OrderNumber), OrderReport>;

pub(super) struct Comparison<'a> {
    in_flight: &'a InFlight,
    /// How many orders each strategy has made.
    orders: BTreeMap<AccountId, u64>,
    /// The latest report of each order that has not been compared.
    reports: Reports,
    /// Each strategy's first. The rest mostly follow from it.
    differences: BTreeMap<AccountId, String>,
}

impl<'a> Comparison<'a> {
    /// Each account comes with its last order from before the replay.
    pub fn new<'b>(accounts: impl Iterator<Item = (&'b AccountId, &'b OrderNumber)>, in_flight: &'a InFlight) -> Self {
        let orders = accounts.map(|(account, last)| (*account, last.0)).collect();
        Self { in_flight, orders, reports: Reports::new(), differences: BTreeMap::new() }
    }

    pub fn take(&mut self, reports: Vec<(AccountId, OrderReport)>) {
        for (account, report) in reports {
            if let Some(orders) = self.orders.get_mut(&account) {
                *orders = report.number.0.max(*orders);
                self.reports.insert((account, report.number), report);
            }
        }
    }

    pub async fn compare_ended(&mut self, snapshot: &mut Session) -> Result<()> {
        let ended = self.reports.extract_if(.., |_, report| report.state != OrderState::Open).collect();
        self.compare(snapshot, ended).await
    }

    /// Compares the orders that are still open, and looks for stored ones that the replay did not make.
    pub async fn finish(mut self, snapshot: &mut Session, faults: &mut Faults) -> Result<()> {
        const STRATEGIES: &str = "
            SELECT w.id AS account, (SELECT name FROM qd_accounts WHERE id = w.id),
                   coalesce((SELECT number FROM qd_orders WHERE account_id = w.id ORDER BY number DESC LIMIT 1), 0) AS stored
            FROM unnest($1) w (id)";
        row! { struct Counted { account: AccountId, name: String, stored: u64 } }
        let open = std::mem::take(&mut self.reports);
        self.compare(snapshot, open).await?;
        let rows: Vec<Counted> = snapshot.query(STRATEGIES, &[&column(self.orders.keys(), |id| *id)]).await?;
        for Counted { account, name, stored } in rows {
            let finding = self.differences.remove(&account).map_or(Ok(()), Err);
            faults.note(&name, finding.and(same("the number of orders", SOURCES, self.orders[&account], stored)));
        }
        Ok(())
    }

    async fn compare(&mut self, snapshot: &mut Session, reports: Reports) -> Result<()> {
        let by_key = |table| {
            format!(
                "unnest($1, $2) w (account_id, number),
                 LATERAL (SELECT * FROM {table} WHERE account_id = w.account_id AND number = w.number LIMIT 1) r"
            )
        };
        let (accounts, numbers) =
            (column(reports.keys(), |(account, _)| *account), column(reports.keys(), |(_, number)| *number));
        let orders = StoredOrder::select(snapshot, &by_key("qd_orders"), &[&accounts, &numbers]).await?;
        let orders: BTreeMap<_, _> = orders.into_iter().map(|order| ((order.account, order.number), order)).collect();

        let filled = reports.iter().filter_map(|((account, _), report)| Some((*account, report.state.fill()?.number)));
        let (accounts, numbers): (Vec<_>, Vec<_>) = filled.unzip();
        let trades = records::trades(snapshot, &by_key("qd_trades"), &[&accounts, &numbers]).await?;
        let fills: BTreeMap<_, _> = trades.iter().map(|t| ((t.account, t.fill.number), &t.fill)).collect();

        for (id @ (account, _), report) in &reports {
            let stored_fill = report.state.fill().and_then(|fill| {
                let booked = fills.get(&(*account, fill.number)).copied();
                booked.or_else(|| self.in_flight.of(*account).iter().find(|sent| sent.number == fill.number))
            });
            if let Err(difference) = difference(*account, report, orders.get(id), stored_fill) {
                self.differences.entry(*account).or_insert(difference);
            }
        }
        Ok(())
    }
}

fn difference(account: AccountId, report: &OrderReport, order: Option<&StoredOrder>, fill: Option<&Fill>) -> Soundness {
    let (number, replayed) = (report.number, StoredOrder::of(account, report));
    let order = order.ok_or_else(|| format!("order {number} {replayed} of the replay is not stored"))?;
    same(format_args!("order {number}"), SOURCES, &replayed, order)?;
    let describe = |fill: &Fill| {
        format!(
            "[{} at {} on {} for order {}, charges {}]",
            fill.quantity, fill.price, fill.time, fill.order, fill.charges
        )
    };
    match (report.state.fill(), fill) {
        (Some(replayed), None) => {
            Err(format!("trade {} {} of the replay is not stored", replayed.number, describe(&replayed)))
        }
        (Some(replayed), Some(stored)) if replayed != *stored => {
            same(format_args!("trade {}", stored.number), SOURCES, describe(&replayed), describe(stored))
        }
        _ => Ok(()),
    }
}
