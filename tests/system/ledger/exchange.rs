//! A stack that these tests drive through the services' own functions, so that they can also do
//! what no request can: send the ledger any trades they like.

use std::collections::BTreeMap;
use std::ops::Deref;

use picket_api::{NewBar, Opening, Ranking, Sender, Standings, Verification};
use picket_dispatcher::bars::{self, Limits};
use picket_dispatcher::roster::{self, NewMember, NewSweep};
use picket_ledger::leaderboard::Reader;
use picket_order_gateway::NewOrder;
use picket_platform::db::Db;
use picket_platform::hop::Hop;
use picket_platform::hop::outbox::{self, Outgoing};
use picket_platform::kafka::Kafka;
use picket_platform::{Settings, progress};
use picket_proto::{Trade, Trades};
use picket_trading::{
    AccountId, Entry, Fill, Money, OrderNumber, OrderRequest, Param, Params, Shard, SymbolId, Terms, Time, TradeNumber,
};
use redis::FromRedisValue;

use crate::support::*;

/// The first two symbols that get bars.
pub const A: SymbolId = SymbolId(1);
pub const B: SymbolId = SymbolId(2);

pub struct Exchange {
    stack: TestStack,
    pub db: Db,
    pub board: Reader,
    kafka: Kafka,
}

pub fn money(text: &str) -> Money {
    text.parse().unwrap()
}

pub fn purchase_of_a(quantity: &str) -> NewOrder {
    NewOrder { symbol: "A".into(), request: OrderRequest::market(A, quantity.parse().unwrap()) }
}

pub fn trade(account: AccountId, number: u64, symbol: SymbolId, quantity: &str, price: &str) -> Trade {
    let (quantity, price, time) = (quantity.parse().unwrap(), price.parse().unwrap(), Time::from_seconds(0));
    let (number, order) = (TradeNumber(number), OrderNumber(number));
    Trade { account, entry: Entry::Fill(Fill { number, order, symbol, time, quantity, price, charges: Money::ZERO }) }
}

impl Exchange {
    pub async fn ledger_only() -> Self {
        Self::with(|options| options.no_roles().with(RoleKind::Ledger)).await
    }

    pub async fn whole() -> Self {
        Self::with(|options| options.workers(1).without(RoleKind::Api)).await
    }

    pub async fn with(configure: impl FnOnce(Options) -> Options) -> Self {
        let stack = TestStack::embedded(configure).await;
        let mut settings = Settings::new(stack.database_url().into());
        settings.kafka.insert("bootstrap.servers".into(), stack.env()["KAFKA_BOOTSTRAP_SERVERS"].clone());
        let db = Db::connect(&settings, "test").unwrap().patient();
        let board = Reader::connect(&db, &stack.env()["REDIS_URL"]).unwrap();
        Self { kafka: Kafka::connect(&settings, "test").unwrap(), stack, db, board }
    }

    /// Opens traders' accounts with 100,000 each, named `NAME-0`, `NAME-1` and so on.
    pub async fn traders(&self, name: &str, count: usize, board: Option<&str>) -> Vec<AccountId> {
        let opening = Opening { cash: money("100000"), terms: Terms::default(), board: board.map(Into::into) };
        let (mut tx, mut accounts) = (self.db.begin().await.unwrap(), Vec::new());
        for index in 0..count {
            let account = roster::open_trader(&mut tx, &format!("{name}-{index}"), &opening).await.unwrap();
            picket_order_gateway::open_book(&mut tx, account, opening.cash, opening.terms).await.unwrap();
            accounts.push(account);
        }
        tx.commit().await.unwrap();
        accounts
    }

    /// Adds strategies that pay charges, with the parameter `n` from 0 to below `count`.
    pub async fn sweep(&self, name: &str, source: &str, symbol: &str, count: i64) {
        let members = (0..count)
            .map(|n| NewMember { name: format!("{name}-{n}"), params: Params::from([("n".into(), Param::Int(n))]) })
            .collect();
        let terms = Terms { charge_ppm: 70, charge_flat: money("0.1"), ..Terms::default() };
        let opening = Opening { cash: money("100000"), terms, board: None };
        let (name, symbol, source, timeframe) = (name.into(), symbol.into(), source.into(), "1d".parse().unwrap());
        roster::add_sweep(
            &self.db,
            NewSweep { name, symbols: roster::Symbols::One(symbol), timeframe, source, opening, members },
        )
        .await
        .unwrap();
    }

    pub async fn account(&self, name: &str) -> AccountId {
        self.db.one("SELECT id FROM qd_accounts WHERE name = $1", &[&name]).await.unwrap()
    }

    pub async fn store(&self, bars: &Bars) {
        let bars: Vec<NewBar> = bars.0.iter().map(|bar| serde_json::from_value(bar.clone()).unwrap()).collect();
        bars::store(&self.db, &bars, Sender::Feed, Limits { backlog_bars: u64::MAX }).await.unwrap();
    }

    /// Adds one bar to the symbol's daily stream.
    pub async fn price(&self, symbol: &str, price: &str) {
        const LENGTH: &str =
            "SELECT length FROM qd_streams WHERE symbol_id = (SELECT id FROM qd_symbols WHERE name = $1)";
        let stored = self.db.optional::<u64>(LENGTH, &[&symbol]).await.unwrap().unwrap_or(0) as usize;
        self.store(&Bars::flat(symbol, &vec![price; stored + 1]).slice(stored..)).await;
    }

    /// Sends the trades as the gateway would: one message for each shard.
    pub async fn send(&self, trades: &[Trade]) {
        let mut shards = BTreeMap::<Shard, Trades>::new();
        trades.iter().for_each(|trade| shards.entry(Shard::of_trader(trade.account)).or_default().trades.push(*trade));
        let accepted_at = picket_platform::now();
        let outgoing = shards.into_iter().map(|(shard, trades)| Outgoing {
            load: picket_trading::Load::rows(trades.trades.len()),
            shard,
            token: None,
            accepted_at,
            body: trades,
        });
        let mut tx = self.db.begin().await.unwrap();
        let stored = outbox::store(&mut tx, Hop::Trades, outgoing.collect()).await.unwrap();
        tx.commit().await.unwrap();
        stored.publish(&self.kafka);
    }

    pub async fn settled(&self) {
        eventually("the work is through", async || progress::settled(&self.db).await.unwrap()).await;
    }

    pub async fn book(&self, trades: &[Trade]) {
        self.send(trades).await;
        self.settled().await;
    }

    pub async fn run_sql(&self, sql: &str) {
        self.db.session().await.unwrap().script(sql).await.unwrap();
    }

    /// Every row of the ledger's tables.
    pub async fn tables(&self) -> Vec<String> {
        const ROWS: &str = "
            SELECT t::text FROM qd_trades t UNION ALL SELECT p::text FROM qd_positions p
            UNION ALL SELECT h::text FROM qd_house h ORDER BY 1";
        self.db.query(ROWS, &[]).await.unwrap()
    }

    pub async fn verify(&self) -> Verification {
        in_time("verify", picket_verify::verify(&self.db, PICKET.into(), true)).await.unwrap()
    }

    pub async fn redis<T: FromRedisValue>(&self, command: &[&str]) -> T {
        let client = redis::Client::open(self.env()["REDIS_URL"].as_str()).unwrap();
        redis::cmd(command[0]).arg(&command[1..]).query(&mut client.get_connection().unwrap()).unwrap()
    }

    pub async fn key(&self, name: &str) -> String {
        self.db.one("SELECT 'picket:{' || id || '}:' || $1 FROM qd_installation", &[&name]).await.unwrap()
    }

    /// The board that the positions give, worked out apart from the code under test.
    pub async fn expected(&self, board: Option<&str>) -> Vec<(AccountId, Money)> {
        const BOARD: &str = "
            SELECT id, (SELECT coalesce(sum(quantity * ((SELECT price FROM qd_marks WHERE symbol_id = t.symbol_id) - price) - charges), 0)
                        FROM qd_trades t WHERE account_id = id) AS net_pnl
            FROM qd_accounts WHERE NOT archived AND ($1 IS NULL OR board = $1) ORDER BY 2 DESC, 1";
        self.db.query_with(BOARD, &[&board], |row| Ok((row.get("id")?, row.get("net_pnl")?))).await.unwrap()
    }

    /// Waits until Redis itself has the present board, and returns it.
    pub async fn ranked_in_redis(&self, board: Option<&str>) -> Vec<Ranking> {
        self.ranked_in_redis_as(board, self.expected(board).await).await
    }

    pub async fn ranked_in_redis_as(&self, board: Option<&str>, expected: Vec<(AccountId, Money)>) -> Vec<Ranking> {
        let (current, key) =
            (self.key("current").await, self.key(&format!("live:board:{}", board.unwrap_or(""))).await);
        eventually("Redis has the board", async || {
            self.redis(&["EXISTS", &current]).await
                && self.board.is_current().await.unwrap()
                && self.redis::<usize>(&["ZCARD", &key]).await == expected.len()
        })
        .await;
        let Standings { total, entries } = self.board.page(board, 0, 10_000).await.unwrap();
        assert_eq!((total as usize, amounts(&entries)), (expected.len(), expected));
        entries
    }
}

pub fn amounts(entries: &[Ranking]) -> Vec<(AccountId, Money)> {
    entries.iter().map(|entry| (entry.account, entry.net_pnl)).collect()
}

impl Deref for Exchange {
    type Target = TestStack;

    fn deref(&self) -> &TestStack {
        &self.stack
    }
}

pub fn charge(trade: &mut Trade, charges: Money) {
    trade.entry = Entry::Fill(Fill { charges, ..*trade.entry.fill().unwrap() });
}
