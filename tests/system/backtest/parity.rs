//! The backtest and the fleet agree, whatever the script, the bars and the account.

use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use reqwest::Method;
use serde_json::Value;

use super::{SMA, backtest, rows};
use crate::support::{Bars, TestStack};

const CASES: u64 = 16;
const BARS: usize = 240;

fn script(random: &mut StdRng) -> String {
    let mut source = "PARAMS = {\"n\": 3}\n\ndef on_bar(ctx):\n    n, close = ctx.params.n, ctx.bar.close\n".to_owned();
    source += "    count = ctx.state.get(\"count\", 0) + 1\n    ctx.state[\"count\"] = count\n";
    for _ in 0..random.random_range(4..9) {
        let (every, level) = (random.random_range(2..12), random.random_range(30..70));
        let conditions = [
            format!("count % {every} == 0"),
            format!("close > sma(n + {every})"),
            format!("ema(n) < ema(n + {every}, ago=1)"),
            format!("rsi(n) < {level}"),
            format!("ctx.position > {every}"),
            format!("ctx.cash < ctx.equity and count % {every} == 1"),
        ];
        let size = f64::from(random.random_range(1..400) * [1, -1].choose(random).unwrap()) / 8.0;
        let [near, far] = [(); 2].map(|()| format!("close + {:.2}", random.random_range(-3.0..3.0)));
        let actions = [
            format!("order({size})"),
            format!("order({size}, limit={near})"),
            format!("order({size}, stop={near})"),
            format!("order({size}, stop={near}, limit={far})"),
            format!("order({size}, limit={near}, bars={every})"),
            format!("order_target({size})"),
            format!("order_target_percent({size} / 50)"),
            format!("order({size}, stop_loss={near}, take_profit={far})"),
            format!("order({size}, limit={near}, trail={every} / 200)"),
            format!("order(-ctx.position, trail={every} / 200)"),
            format!("order({size}, stop={near}, reduce_only={})", ["True", "False"][every % 2]),
            format!("order_target({size}, stop_loss=close - {size} / 20, take_profit=close + {size} / 10)"),
            "cancel_all()".into(),
        ];
        source +=
            &format!("    if {}:\n        {}\n", conditions.choose(random).unwrap(), actions.choose(random).unwrap());
    }
    source
}

/// Little cash brings rejections and cut fills.
fn account(random: &mut StdRng) -> Vec<&'static str> {
    let cash = ["--cash=3000", "--cash=20000", "--cash=1000000"].choose(random).copied();
    let terms = ["--charge-ppm=1500", "--charge-cap=2.5", "--charge-flat=0.35", "--slippage-ppm=800"];
    terms.into_iter().filter(|_| random.random()).chain(cash).chain(["--param=n=2,7"]).collect()
}

#[tokio::test]
async fn generated_strategies_get_the_same_fills_in_backtest_and_fleet() {
    let stack = TestStack::start().await;
    let mut cases = Vec::new();
    for seed in 0..CASES {
        let mut random = StdRng::seed_from_u64(seed);
        let (source, account, symbol) = (script(&mut random), account(&mut random), format!("S{seed}"));
        let (bars, start) = (Bars::walk(&symbol, seed, BARS), [0, 7, 120].choose(&mut random).copied().unwrap());
        stack.feed(&bars.slice(..start)).await;
        stack.add_strategy(&symbol, &source, &symbol, &account).await;
        let mut fed = start;
        while fed < BARS {
            let next = BARS.min(fed + random.random_range(1..60));
            stack.feed(&bars.slice(fed..next)).await;
            fed = next;
        }
        let from = ["--from", bars.0[start]["time"].as_str().unwrap()];
        let files = [stack.file("case.star", &source), stack.file("case.csv", bars.csv())];
        cases.push((symbol, source, backtest(&files[0], &files[1], &[&account[..], &from].concat()).await));
    }
    stack.verified_digest().await;

    let (client, mut fills, mut rejections) = (stack.client(), 0, 0);
    for (symbol, source, backtest) in cases {
        for result in backtest["results"].as_array().unwrap() {
            let name = format!("{symbol}-{}", result["params"]["n"]);
            assert!(result["quarantine"].is_null(), "{result}\n{source}");
            let request = client.request(Method::GET, &["strategies", &name, "fills"]).query(&[("limit", 10_000)]);
            assert_eq!(rows(&client.json(request).await.unwrap()), rows(&result["fills"]), "{name}:\n{source}");
            let shown: Value = client.get(&["strategies", &name]).await.unwrap();
            assert_eq!(shown["equity"], result["equity"], "{name}:\n{source}");
            fills += result["trades"].as_u64().unwrap();
            rejections += result["rejections"].as_u64().unwrap();
        }
    }
    assert!(fills > 1_000 && rejections > 100, "the cases are too tame: {fills} fills, {rejections} rejections");
}

#[tokio::test]
async fn the_exported_equity_is_the_curve_of_the_backtest() {
    let stack = TestStack::start().await;
    let (bars, terms) = (Bars::walk("S", 9, 400), ["--charge-ppm=700", "--slippage-ppm=300"]);
    stack.feed(&bars.slice(..31)).await;
    stack.add_strategy("cross", &std::fs::read_to_string(SMA).unwrap(), "S", &terms).await;
    stack.feed(&bars.slice(31..)).await;
    stack.settle().await;

    let (file, curve) = (stack.file("bars.csv", bars.csv()), stack.file("equity.csv", ""));
    let result = backtest(SMA, &file, &[&terms[..], &["--from", "2000-02-01", "--equity", &curve]].concat()).await;
    assert!(result["results"][0]["trades"].as_u64() > Some(5));
    let exported = stack.cli(&["export", "equity", "cross"]).await.success();
    let curve = std::fs::read_to_string(curve).unwrap();
    assert_eq!(exported.lines().collect::<Vec<_>>(), curve.lines().collect::<Vec<_>>());
}
