//! The JSON of other crates' types, for the OpenAPI document. Those crates know nothing of HTTP.
//! A test compares every real answer with the document.

use serde_json::json;
use utoipa::openapi::{RefOr, Schema};
use utoipa::{PartialSchema, ToSchema};

macro_rules! scalars {
    ($($name:ident = $schema:tt;)*) => {$(
        pub struct $name;

        impl ToSchema for $name {}

        impl PartialSchema for $name {
            fn schema() -> RefOr<Schema> {
                serde_json::from_str(&json!($schema).to_string()).expect("it is a schema")
            }
        }
    )*};
}

scalars! {
    Decimal = { "type": "string", "pattern": "^-?[0-9]+(\\.[0-9]+)?$", "description": "An exact decimal." };
    Amount = { "type": ["string", "number"], "pattern": "^[0-9]+(\\.[0-9]+)?$", "description": "A decimal, read exactly." };
    Instant = { "type": "string", "format": "date-time" };
    Timeframe = { "type": "string", "pattern": "^[1-9][0-9]*[smhdw]$|^1mo$", "examples": ["1d"] };
    Side = { "type": "string", "enum": ["buy", "sell"] };
    OrderStatus = { "type": "string", "enum": ["open", "cancelling", "filled", "cancelled", "expired", "rejected"] };
}

macro_rules! objects {
    ($($name:ident { $($fields:tt)* })*) => {$(
        #[derive(ToSchema)]
        #[allow(dead_code, reason = "only its schema is used")]
        pub struct $name { $($fields)* }
    )*};
}

objects! {
    Bar {
        symbol: String, timeframe: Timeframe,
        /// When the bar opened. Of a bar of a day or longer, only the date that is written counts.
        time: Instant,
        open: Amount, high: Amount, low: Amount, close: Amount, volume: Amount,
    }
    Tally { stored: u64, repeated: u64 }
    Stream {
        symbol: String, timeframe: Timeframe, bars: u64,
        /// When the last bar opened.
        last: Option<Instant>,
        live: bool, stale: bool,
    }
    Steered {
        strategies: u64,
        /// The number of the first bar that it applies to, unless it waits for a time.
        from_bar: Option<u64>,
        /// When the last bar that it does not apply to opened.
        after: Option<Instant>,
    }
    Terms { charge_ppm: u32, charge_cap: Option<Decimal>, charge_flat: Decimal, slippage_ppm: u32 }
    Order {
        id: String, placed_at: Instant, symbol: String, side: Side, r#type: String, quantity: Decimal,
        limit_price: Option<Decimal>, stop_price: Option<Decimal>, bars: Option<u64>, status: OrderStatus,
        /// Whether it is an exit.
        reduce_only: bool,
        stop_loss: Option<Decimal>, take_profit: Option<Decimal>, trail: Option<Decimal>,
        /// The order whose bracket made this one.
        parent_id: Option<String>,
        /// Why it was cancelled or rejected.
        code: Option<String>,
        reason: Option<String>, filled_quantity: Decimal, fill_price: Option<Decimal>,
    }
    Fill {
        number: u64, order_id: String,
        /// When the bar that it filled on opened.
        time: Instant,
        symbol: String, side: Side, quantity: Decimal, price: Decimal, charges: Decimal,
        /// Before charges.
        realised: Decimal,
    }
    Pnl {
        cash: Decimal, opening_cash: Decimal, equity: Decimal, realised: Decimal, unrealised: Decimal,
        charges: Decimal, net_pnl: Decimal, trades: u64, closed_out: bool, positions: Vec<Position>,
    }
    Position {
        symbol: String,
        /// Negative for a short position.
        quantity: Decimal,
        cost: Decimal, average_price: Decimal, mark: Decimal, unrealised: Decimal,
    }
    EquityPoint { time: Instant, equity: Decimal, drawdown: Decimal }
    Standings { total: u64, entries: Vec<Entry> }
    Entry {
        rank: u64, account: u64, name: String, kind: String, net_pnl: Decimal,
        /// Net P&L as a fraction of the opening cash.
        r#return: f64,
        trades: u64,
    }
    Fleet {
        name: String, authoritative_shards: u64, unowned_shards: u64, dispatched: u64, completed: u64,
        backlog_seconds: f64, workers: Vec<Worker>,
    }
    Worker { id: String, host: String, pid: u32, shards: u64 }
    Verification { ok: bool, digest: String, checks: Vec<Check>, counts: Counts }
    Check { name: String, ok: bool, detail: String }
    Counts { accounts: u64, strategies: u64, orders: u64, trades: u64, evaluations: u64 }
    PostTrade {
        lag_messages: u64, lag_seconds: f64, trades: u64, balanced: bool, pnl_before_charges: Decimal,
        charges: Decimal, symbols: Vec<SymbolTotal>,
    }
    SymbolTotal { symbol: String, quantity: Decimal, pnl_before_charges: Decimal }
    DeadLetter { id: u64, received_at: Instant, topic: String, partition: i32, offset: i64, reason: String, size: u32 }
}
