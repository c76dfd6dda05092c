//! Replayed orders and entries against the stored ones.

use std::collections::BTreeMap;

use picket_platform::db::{Session, column};
use picket_platform::orders::StoredOrder;
use picket_platform::{Result, row};
use picket_trading::{AccountId, Adjustment, Entry, Fill, OrderNumber, OrderReport, Report, TradeNumber};

use crate::faults::{Faults, Soundness, same};
use crate::history::Pruned;
use crate::records::{self, InFlight};

const SOURCES: [&str; 2] = ["the replay", "what is stored"];

type Reports = BTreeMap<(AccountId, OrderNumber), OrderReport>;

pub(super) struct Comparison<'a> {
    in_flight: &'a InFlight,
    /// How many orders each strategy has made.
    orders: BTreeMap<AccountId, u64>,
    pruned: BTreeMap<AccountId, Pruned>,
    /// The latest report of each order that has not been compared.
    reports: Reports,
    /// Those that have not been compared.
    entries: Vec<(AccountId, Entry)>,
    /// Each strategy's first. The rest mostly follow from it.
    differences: BTreeMap<AccountId, String>,
}

impl<'a> Comparison<'a> {
    /// Each account comes with its last order from before the replay.
    pub fn new<'b>(
        accounts: impl Iterator<Item = (&'b AccountId, &'b OrderNumber)>,
        in_flight: &'a InFlight,
        pruned: BTreeMap<AccountId, Pruned>,
    ) -> Self {
        let orders = accounts.map(|(account, last)| (*account, last.0)).collect();
        Self { in_flight, orders, pruned, reports: Reports::new(), entries: Vec::new(), differences: BTreeMap::new() }
    }

    pub fn take(&mut self, reports: Vec<(AccountId, Report)>) {
        for (account, report) in reports {
            let Some(orders) = self.orders.get_mut(&account) else { continue };
            let first_kept = self.pruned.get(&account).map_or(0, |pruned| pruned.entries) + 1;
            self.entries
                .extend(report.entry().filter(|entry| entry.number().0 >= first_kept).map(|entry| (account, entry)));
            if let Report::Order(report) = report {
                *orders = report.number.0.max(*orders);
                self.reports.insert((account, report.number), report);
            }
        }
    }

    pub async fn compare_ended(&mut self, snapshot: &mut Session) -> Result<()> {
        let ended = self.reports.extract_if(.., |_, report| !report.state.status().is_working()).collect();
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
            let stored = stored.max(self.pruned.get(&account).map_or(0, |pruned| pruned.last_order.0));
            let finding = self.differences.remove(&account).map_or(Ok(()), Err);
            faults.note(&name, finding.and(same("the number of orders", SOURCES, self.orders[&account], stored)));
        }
        Ok(())
    }

    async fn compare(&mut self, snapshot: &mut Session, reports: Reports) -> Result<()> {
        let by_key = |table: &str| {
            format!(
                "unnest($1, $2) w (account_id, number),
                 LATERAL (SELECT * FROM {table} WHERE account_id = w.account_id AND number = w.number LIMIT 1) r"
            )
        };
        let (accounts, numbers) =
            (column(reports.keys(), |(account, _)| *account), column(reports.keys(), |(_, number)| *number));
        let orders = StoredOrder::select(snapshot, &by_key("qd_orders"), &[&accounts, &numbers]).await?;
        let orders: BTreeMap<_, _> = orders.into_iter().map(|order| ((order.account, order.number), order)).collect();

        for (id @ (account, number), report) in &reports {
            let may_be_pruned = self.pruned.get(account).is_some_and(|pruned| *number <= pruned.last_order);
            if orders.contains_key(id) || !may_be_pruned {
                self.note(*account, order_difference(*account, report, orders.get(id)));
            }
        }

        let replayed = std::mem::take(&mut self.entries);
        let (accounts, numbers) =
            (column(&replayed, |(account, _)| *account), column(&replayed, |(_, it)| it.number()));
        let booked = records::entries(snapshot, by_key, &[&accounts, &numbers]).await?;
        let booked: BTreeMap<(AccountId, TradeNumber), _> =
            booked.iter().map(|stored| ((stored.account, stored.entry.number()), &stored.entry)).collect();
        for (account, entry) in replayed {
            let sent = || self.in_flight.of(account).iter().find(|sent| sent.number() == entry.number());
            self.note(account, entry_difference(&entry, booked.get(&(account, entry.number())).copied().or_else(sent)));
        }
        Ok(())
    }

    fn note(&mut self, account: AccountId, finding: Soundness) {
        if let Err(difference) = finding {
            self.differences.entry(account).or_insert(difference);
        }
    }
}

fn order_difference(account: AccountId, report: &OrderReport, order: Option<&StoredOrder>) -> Soundness {
    let (number, replayed) = (report.number, StoredOrder::of(account, report));
    let order = order.ok_or_else(|| format!("order {number} {replayed} of the replay is not stored"))?;
    same(format_args!("order {number}"), SOURCES, &replayed, order)
}

fn entry_difference(replayed: &Entry, stored: Option<&Entry>) -> Soundness {
    let describe = |entry: &Entry| match *entry {
        Entry::Fill(Fill { quantity, price, time, order, charges, .. }) => {
            format!("[{quantity} at {price} on {time} for order {order}, charges {charges}]")
        }
        Entry::Adjustment(Adjustment { kind, time, quantity, cash, .. }) => {
            format!("[{kind:?} on {time}, quantity {quantity}, cash {cash}]")
        }
    };
    let number = replayed.number();
    match stored {
        None => Err(format!("trade {number} {} of the replay is not stored", describe(replayed))),
        Some(stored) if replayed != stored => Err(format!(
            "trade {number} is {} by {}, but {} by {}",
            describe(replayed),
            SOURCES[0],
            describe(stored),
            SOURCES[1]
        )),
        Some(_) => Ok(()),
    }
}
