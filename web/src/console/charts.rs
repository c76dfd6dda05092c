//! An account's charts: equity, drawdown, and the prices that it traded at.

use maud::{Markup, html};
use picket_api::FillRecord;
use picket_figures::EquityPoint;
use picket_platform::db::Db;
use picket_platform::{Result, row};
use picket_report::chart::{self, Line, Tone};
use picket_trading::{AccountId, Fill, Money, Price, Split, SymbolId, Time};

use super::layout::card;

pub const SHOWN_BARS: u32 = 10_000;
const SHOWN_SYMBOLS: u32 = 4;

pub fn equity(curve: &[EquityPoint], opening_cash: Money) -> Markup {
    let equity: Vec<_> = curve.iter().map(|point| (point.time, point.equity.to_f64())).collect();
    let content = html! {
        @if curve.len() < 2 { p.empty { "The curve starts with the account's first bars." } } @else {
            (chart::lines("Equity at each close", "", 260, &[Line { points: &equity, tone: Tone::Main, baseline: Some(opening_cash.to_f64()) }]))
            h3 { "Drawdown" }
            (chart::drawdown("Drawdown at each close", 130, curve))
        }
    };
    card("Equity", html! { "at each close" }, content)
}

/// A strategy's one stream, or else the symbols that the account has traded most. `fills` are newest first.
pub async fn traded(db: &Db, account: AccountId, fills: &[FillRecord]) -> Result<Markup> {
    const CLOSES: &str = "
        WITH own AS (SELECT w.stream_id, w.first_bar FROM qd_strategies s JOIN qd_sweeps w ON w.id = s.sweep_id
                     WHERE s.account_id = $1 AND NOT EXISTS (SELECT FROM qd_universes WHERE stream_id = w.stream_id)),
             traded AS (SELECT m.stream_id, (SELECT number FROM qd_bars WHERE stream_id = m.stream_id AND time >= $4 ORDER BY time LIMIT 1) - 50
                        FROM qd_positions p JOIN qd_marks m USING (symbol_id)
                        WHERE p.account_id = $1 AND NOT EXISTS (SELECT FROM own) ORDER BY p.trades DESC, symbol_id LIMIT $2)
        SELECT y.name AS symbol, b.time, b.close, b.split
        FROM (TABLE own UNION ALL TABLE traded) w JOIN qd_streams s ON s.id = w.stream_id JOIN qd_symbols y ON y.id = s.symbol_id,
             LATERAL (SELECT * FROM qd_bars WHERE stream_id = s.id AND number >= greatest(w.first_bar, s.length - $3) OFFSET 0) b
        ORDER BY y.name, b.number";
    row! { struct Closing { symbol: String, time: Time, close: Price, split: Option<Split> } }
    let first_fill = fills.iter().map(|fill| fill.time).min();
    let rows: Vec<Closing> =
        db.snapshot().await?.query(CLOSES, &[&account, &SHOWN_SYMBOLS, &SHOWN_BARS, &first_fill]).await?;
    let one = |rows: &[Closing]| {
        let Closing { symbol, time: start, .. } = &rows[0];
        let closes: Vec<_> = rows.iter().map(|row| (row.time, row.close.to_f64())).collect();
        let splits: Vec<_> = rows.iter().filter_map(|row| Some((row.time, row.split?))).collect();
        let shown = fills.iter().rev().filter(|fill| fill.symbol == *symbol && fill.time >= *start);
        let fill = |&FillRecord { number, order_id, time, side, quantity, price, charges, .. }: &FillRecord| Fill {
            number,
            order: order_id.number,
            symbol: SymbolId::default(),
            time,
            quantity: side.signed(quantity),
            price,
            charges,
        };
        let legend = html! { span.tone-gain { "▲" } " buy " span.tone-loss { "▼" } " sell" };
        card(
            symbol,
            legend,
            chart::trades("Closing prices and trades", 260, &closes, &splits, &shown.map(fill).collect::<Vec<_>>()),
        )
    };
    Ok(html! { @for rows in rows.chunk_by(|one, other| one.symbol == other.symbol) { (one(rows)) } })
}
