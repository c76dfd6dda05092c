//! Mending bars, archiving, deleting and pruning.

mod deleting;
mod mending;
mod pruning;

use serde_json::Value;

use crate::support::*;

/// Trades on every few bars, by what it has seen so far, and a short is closed out by a price that is ten times too high.
const SWINGER: &str = "
PARAMS = {'k': 1}
def on_bar(ctx):
    ctx.state['sum'] = ctx.state.get('sum', 0) + int(ctx.bar.close * 100)
    if ctx.bar.number % (ctx.params.k + 1) == 0:
        print(obv())
        order_target_percent(0.5 if (ctx.state['sum'] + int(sma(3))) % 3 == 0 else -0.5)
";

/// Every symbol in equal parts, traded again whenever the sum of the closes is even.
const BALANCER: &str = "
def on_bar(ctx):
    if int(sum([bar(symbol=s).close for s in ctx.symbols])) % 2 == 0:
        rebalance({s: 0.2 for s in ctx.symbols})
";

async fn add_portfolio(stack: &TestStack, name: &str, symbols: &str) {
    let script = stack.file("balancer.star", BALANCER);
    stack.json(&["strategy", "add", &script, "--name", name, "--symbols", symbols, "--timeframe", "1d"]).await;
}

/// A command line without quotes.
async fn run(stack: &TestStack, line: &str) -> Value {
    stack.json(&Vec::from_iter(line.split(' '))).await
}

async fn refusal(stack: &TestStack, line: &str) -> String {
    stack.cli(&Vec::from_iter(line.split(' '))).await.failure()
}

async fn leaderboard(stack: &TestStack) -> Vec<[Value; 2]> {
    stack.settle().await;
    let board = crate::api::caller::Caller::operator(stack).read("leaderboard?limit=1000").await;
    board["entries"].as_array().unwrap().iter().map(|it| [it["name"].clone(), it["net_pnl"].clone()]).collect()
}
