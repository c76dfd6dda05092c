//! The account's rules, driven as the gateway drives them.

mod book;
mod exits;
mod fills;
mod funds;
mod portfolio_properties;
mod portfolios;
mod properties;
mod terms;
mod traders;

use crate::*;

const SYMBOL: SymbolId = SymbolId(1);

fn price(whole: i64) -> Price {
    whole.to_string().parse().unwrap()
}

fn minute() -> Timeframe {
    "1m".parse().unwrap()
}

fn order(quantity: i64, limit: Option<i64>, stop: Option<i64>) -> OrderRequest {
    OrderRequest {
        limit: limit.map(price),
        stop: stop.map(price),
        ..OrderRequest::market(SYMBOL, Quantity::whole(quantity))
    }
}

fn market(quantity: i64) -> OrderRequest {
    order(quantity, None, None)
}

/// An account on a stream of one-minute bars whose last bar closed at time 0, at 100.
struct Table {
    account: Account,
    closed_at: Time,
    mark: Price,
    live: bool,
}

impl Table {
    fn new(cash: i64) -> Self {
        Self::with_terms(cash, Terms::default())
    }

    fn with_terms(cash: i64, terms: Terms) -> Self {
        Self {
            account: Account::open(Money::whole(cash), terms),
            closed_at: Time::from_seconds(0),
            mark: price(100),
            live: false,
        }
    }

    fn place(&mut self, request: OrderRequest) -> OrderState {
        self.account.place(self.account.interpret(request), self.closed_at, &|_| self.mark).state
    }

    fn held(&self) -> Quantity {
        self.account.position(SYMBOL).quantity
    }

    fn bar(&mut self, prices: [i64; 4]) -> Vec<String> {
        self.exact_bar(prices.map(price)).iter().map(describe).collect()
    }

    fn exact_bar(&mut self, [open, high, low, close]: [Price; 4]) -> Vec<OrderReport> {
        let bar = Bar::new(self.closed_at, [open, high, low, close], Quantity::ZERO);
        bar.check().unwrap();
        let mut reports = Vec::new();
        let closed = ClosedBar { live: self.live, ..ClosedBar::of(SYMBOL, minute(), &bar) };
        self.account.match_bars(&[closed], &|_| price(100), &mut reports);
        (self.closed_at, self.mark) = (bar.time + minute(), close);
        reports.iter().filter_map(Report::order).copied().collect()
    }
}

/// Such as `2 cancelled insufficient_equity 5 at 200`.
fn describe(report: &OrderReport) -> String {
    let reason = report.state.reason().map(|code| format!(" {code}")).unwrap_or_default();
    let fill = report.state.fill().map(|fill| format!(" {} at {}", fill.quantity, fill.price)).unwrap_or_default();
    format!("{} {}{reason}{fill}", report.number, report.state.status())
}
