//! One method for each route that Picket's own commands use.

use std::time::Duration;

use anyhow::Result;
use picket_api::{
    Act, Added, AdjustmentRecord, Author, BarsQuery, CURVE_POINTS, Consent, CurvePaging, DeadLetter, Differences,
    DrillResult, DropBars, EquityRecord, FillRecord, GateWindow, Gates, IDEMPOTENCY_KEY, Issued, LogRecord, MendBars,
    Move, MoveTerms, NewAccount, NewBar, NewStrategy, Newest, OpenedLetter, OrderForm, OrderId, OrderRecord, PAGE_ROWS,
    Paging, Passed, Pnl, Profile, Prune, RankQuery, Ranking, Sender, Settled, Share, Shown, Standings, StandingsQuery,
    Steered, Stop, StrategyQuery, StrategyRecord, StreamSummary, SymbolChange, SystemStatus, Tally, UniverseRecord,
    Update, Verification, VerifyQuery,
};
use reqwest::Method;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::Client;

/// At first, and once the wait is long.
const SETTLE_POLLS: [Duration; 2] = [Duration::from_millis(5), Duration::from_millis(25)];

/// The route of a named account, or of the token's own.
fn account_path<'a>(name: Option<&'a str>, rest: &[&'a str]) -> Vec<&'a str> {
    [name.map_or(vec!["account"], |name| vec!["accounts", name]), rest.to_vec()].concat()
}

fn page_after(after: Option<impl ToString>) -> Paging {
    Paging { after: after.map(|after| after.to_string()), limit: Some(PAGE_ROWS), newest_first: false }
}

impl Client {
    async fn get_with<T: DeserializeOwned>(&self, path: &[&str], query: &impl Serialize) -> Result<T> {
        self.json(self.request(Method::GET, path).query(query)).await
    }

    /// Every page of a list. `after` makes the query for the page that follows a row.
    async fn all<T: DeserializeOwned, Q: Serialize>(
        &self,
        path: &[&str],
        after: impl Fn(Option<&T>) -> Q,
    ) -> Result<Vec<T>> {
        self.pages(path, PAGE_ROWS, after).await
    }

    async fn pages<T: DeserializeOwned, Q: Serialize>(
        &self,
        path: &[&str],
        rows_each: u32,
        after: impl Fn(Option<&T>) -> Q,
    ) -> Result<Vec<T>> {
        let mut rows = Vec::new();
        loop {
            let page: Vec<T> = self.get_with(path, &after(rows.last())).await?;
            let is_last = page.len() < rows_each as usize;
            rows.extend(page);
            if is_last {
                return Ok(rows);
            }
        }
    }
}

/// Bars.
impl Client {
    /// Safe to repeat: a bar that is already stored changes nothing.
    pub async fn store_bars(&self, bars: &[NewBar], sender: Sender) -> Result<Tally> {
        self.json(self.request(Method::POST, &["bars"]).query(&BarsQuery::of(sender)).json(bars)).await
    }

    /// Lets universes go on without the bars that these symbols lack. Safe to repeat.
    pub async fn pass_bars(&self, passed: &Passed) -> Result<()> {
        self.send(self.request(Method::POST, &["bars", "passed"]).json(passed)).await.map(drop)
    }

    pub async fn streams(&self) -> Result<Vec<StreamSummary>> {
        self.get(&["streams"]).await
    }
}

/// Strategies. A name may also be a sweep's.
impl Client {
    pub async fn universe(&self, name: &str) -> Result<UniverseRecord> {
        self.get(&["strategies", name, "symbols"]).await
    }

    pub async fn change_symbols(&self, name: &str, change: &SymbolChange) -> Result<UniverseRecord> {
        self.post(&["strategies", name, "symbols"], change).await
    }

    pub async fn add_strategy(&self, new: &NewStrategy) -> Result<Added> {
        self.post(&["strategies"], new).await
    }

    pub async fn strategies(&self, sweep: Option<&str>, archived: bool) -> Result<Vec<StrategyRecord>> {
        let after = |last: Option<&StrategyRecord>| StrategyQuery {
            sweep: sweep.map(Into::into),
            archived,
            after: last.map(|last| last.id.0),
            limit: Some(PAGE_ROWS),
        };
        self.all(&["strategies"], after).await
    }

    pub async fn strategy(&self, name: &str) -> Result<Shown> {
        self.get(&["strategies", name]).await
    }

    /// Oldest first: all of them, or the last `tail`.
    pub async fn logs(&self, name: &str, tail: Option<u32>) -> Result<Vec<LogRecord>> {
        let path = ["strategies", name, "logs"];
        if tail.is_none() {
            return self.all(&path, |last: Option<&LogRecord>| page_after(last.map(|last| &last.id))).await;
        }
        let newest: Vec<_> = self.get_with(&path, &Paging { after: None, limit: tail, newest_first: true }).await?;
        Ok(newest.into_iter().rev().collect())
    }

    pub async fn pause(&self, name: &str) -> Result<Steered> {
        self.call(Method::POST, &["strategies", name, "pause"]).await
    }

    pub async fn resume(&self, name: &str) -> Result<Steered> {
        self.call(Method::POST, &["strategies", name, "resume"]).await
    }

    pub async fn stop(&self, name: &str, stop: &Stop) -> Result<Steered> {
        self.post(&["strategies", name, "stop"], stop).await
    }

    pub async fn update(&self, name: &str, update: &Update) -> Result<Steered> {
        self.post(&["strategies", name, "update"], update).await
    }

    pub async fn archive(&self, name: &str) -> Result<Steered> {
        self.call(Method::POST, &["strategies", name, "archive"]).await
    }
}

/// Accounts. Without a name, a method is about the token's own.
impl Client {
    pub async fn create_account(&self, new: &NewAccount) -> Result<Issued> {
        self.post(&["accounts"], new).await
    }

    pub async fn rotate_token(&self, name: &str) -> Result<Issued> {
        self.call(Method::POST, &["accounts", name, "token"]).await
    }

    pub async fn revoke_token(&self, name: &str) -> Result<Profile> {
        self.call(Method::DELETE, &["accounts", name, "token"]).await
    }

    pub async fn profile(&self, name: Option<&str>) -> Result<Profile> {
        self.get(&account_path(name, &[])).await
    }

    pub async fn pnl(&self, name: Option<&str>) -> Result<Pnl> {
        self.get(&account_path(name, &["pnl"])).await
    }

    pub async fn orders(&self, name: Option<&str>) -> Result<Vec<OrderRecord>> {
        let after = |last: Option<&OrderRecord>| page_after(last.map(|last| last.id));
        self.all(&account_path(name, &["orders"]), after).await
    }

    pub async fn fills(&self, name: Option<&str>) -> Result<Vec<FillRecord>> {
        let after = |last: Option<&FillRecord>| page_after(last.map(|last| last.number));
        self.all(&account_path(name, &["fills"]), after).await
    }

    pub async fn adjustments(&self, name: Option<&str>) -> Result<Vec<AdjustmentRecord>> {
        let after = |last: Option<&AdjustmentRecord>| page_after(last.map(|last| last.number));
        self.all(&account_path(name, &["adjustments"]), after).await
    }

    pub async fn equity(&self, name: Option<&str>) -> Result<Vec<EquityRecord>> {
        let after = |last: Option<&EquityRecord>| CurvePaging {
            after: last.map(|last| last.number),
            limit: Some(CURVE_POINTS),
            newest_first: false,
        };
        self.pages(&account_path(name, &["equity"]), CURVE_POINTS, after).await
    }

    /// The same `key` and order give the first order again.
    pub async fn place(&self, order: &OrderForm, key: &str) -> Result<OrderRecord> {
        self.json(self.request(Method::POST, &["account", "orders"]).header(IDEMPOTENCY_KEY, key).json(order)).await
    }

    pub async fn cancel(&self, order: OrderId) -> Result<OrderRecord> {
        self.call(Method::DELETE, &["account", "orders", &order.to_string()]).await
    }

    pub async fn standings(&self, query: &StandingsQuery) -> Result<Standings> {
        self.get_with(&["leaderboard"], query).await
    }

    pub async fn rank(&self, name: &str, query: &RankQuery) -> Result<Ranking> {
        self.get_with(&["leaderboard", name], query).await
    }
}

/// The system and its books.
impl Client {
    pub async fn status(&self) -> Result<SystemStatus> {
        self.get(&["status"]).await
    }

    /// Returns once everything accepted so far has reached the ledger and the leaderboard.
    pub async fn settle(&self) -> Result<()> {
        let started = std::time::Instant::now();
        while !self.get::<Settled>(&["settled"]).await?.settled {
            tokio::time::sleep((started.elapsed() / 16).clamp(SETTLE_POLLS[0], SETTLE_POLLS[1])).await;
        }
        Ok(())
    }

    pub async fn verify(&self, query: &VerifyQuery) -> Result<Verification> {
        self.get_with(&["verify"], query).await
    }

    pub async fn dead_letters(&self, limit: u32) -> Result<Vec<DeadLetter>> {
        self.get_with(&["dead-letters"], &Newest { limit: Some(limit) }).await
    }

    pub async fn dead_letter(&self, id: u64) -> Result<OpenedLetter> {
        self.get(&["dead-letters", &id.to_string()]).await
    }
}

/// Fleets and cutovers.
impl Client {
    pub async fn shares(&self) -> Result<Vec<Share>> {
        self.get(&["fleets"]).await
    }

    pub async fn differences(&self, fleet: &str, limit: u32) -> Result<Differences> {
        self.get_with(&["fleets", fleet, "differences"], &Newest { limit: Some(limit) }).await
    }

    pub async fn check_gates(&self, fleet: &str, window: &GateWindow) -> Result<Gates> {
        self.post(&["fleets", fleet, "check"], window).await
    }

    pub async fn set_share(&self, fleet: &str, terms: &MoveTerms) -> Result<Move> {
        self.post(&["fleets", fleet, "share"], terms).await
    }

    pub async fn withdraw(&self, fleet: &str, terms: &MoveTerms) -> Result<Move> {
        self.post(&["fleets", fleet, "withdraw"], terms).await
    }

    pub async fn roll_back(&self, terms: &MoveTerms) -> Result<Move> {
        self.post(&["cutover", "rollback"], terms).await
    }

    pub async fn retire(&self, fleet: &str, by: &Author) -> Result<Move> {
        self.post(&["fleets", fleet, "retire"], by).await
    }

    pub async fn moves(&self, limit: u32) -> Result<Vec<Move>> {
        self.get_with(&["cutover", "history"], &Newest { limit: Some(limit) }).await
    }

    pub async fn record_drill(&self, result: &DrillResult) -> Result<DrillResult> {
        self.post(&["cutover", "drills"], result).await
    }
}

/// Changing stored history.
impl Client {
    pub async fn mend_bars(&self, mend: &MendBars) -> Result<Act> {
        self.post(&["bars", "mend"], mend).await
    }

    pub async fn drop_bars(&self, drop: &DropBars) -> Result<Act> {
        self.post(&["bars", "drop"], drop).await
    }

    pub async fn delete_strategy(&self, name: &str, consent: &Consent) -> Result<Act> {
        self.post(&["strategies", name, "delete"], consent).await
    }

    pub async fn delete_account(&self, name: &str, consent: &Consent) -> Result<Act> {
        self.post(&["accounts", name, "delete"], consent).await
    }

    pub async fn prune(&self, prune: &Prune) -> Result<Act> {
        self.post(&["prune"], prune).await
    }

    pub async fn acts(&self, limit: u32) -> Result<Vec<Act>> {
        self.get_with(&["acts"], &Newest { limit: Some(limit) }).await
    }
}
