//! A portfolio has the same books in a backtest and in the fleet, however its bars arrive.

use picket_api::NewBar;
use picket_trading::Columns;
use rand::prelude::*;
use serde_json::json;

use super::foresight::{Row, eventful};
use super::*;
use crate::support::{Bars, picket};

const DAYS: i64 = 160;
const SCRIPT: &str = r#"
PARAMS = {"every": 3}

def on_bar(ctx):
    turn = ctx.state.get("turn", 0) + 1
    ctx.state["turn"] = turn
    ranked = sorted(ctx.symbols, key=lambda s: roc(3, symbol=s) + ema(2, "eps", symbol=s) + sma(1, symbol=s, timeframe="1w") / 99)
    if turn % ctx.params.every == 0 and len(ranked) > 1:
        rebalance({ranked[0]: LEVERAGE * 0.7, ranked[-1]: LEVERAGE * -0.3})
    elif turn % 4 == 0 and ranked:
        close = bar(symbol=ranked[0]).close
        order(7, limit=close, stop_loss=close * 0.97, take_profit=close * 1.03, symbol=ranked[0])
"#;

const TERMS: [&[&str]; 4] = [
    &["--charge-ppm=900"],
    &["--lot=1", "--charge-flat=0.5", "--slippage-ppm=400"],
    &["--leverage=6", "--maintenance-margin=0.15", "--interest=0.08"],
    &["--volume-share=0.03", "--lot=2", "--leverage=2", "--interest=0.05"],
];

fn csv(bars: &[Row]) -> String {
    let cell = |value: Option<String>| value.unwrap_or_default();
    let row = |(Bar { time, open, high, low, close, volume, split, dividend }, eps): &Row| {
        let [split, dividend, eps] =
            [split.map(|it| it.to_string()), dividend.map(|it| it.to_string()), eps.map(|it| it.to_string())].map(cell);
        format!("{},{open},{high},{low},{close},{volume},{split},{dividend},{eps}\n", time.date())
    };
    bars.iter()
        .map(row)
        .fold("date,open,high,low,close,volume,split,dividend,eps\n".into(), |text: String, row| text + &row)
}

fn posted(symbol: &str, bars: &[Row]) -> Bars {
    let one = |(bar, eps): &Row| {
        let columns = Columns::from([(ColumnName::new("eps").unwrap(), *eps)]);
        json!(NewBar { columns, ..NewBar::of(symbol, Timeframe::DAY, bar.time.into(), bar) })
    };
    Bars(bars.iter().map(one).collect())
}

/// Symbol by symbol, in stretches of any length and in any order.
async fn feed_unevenly(stack: &TestStack, random: &mut StdRng, mut symbols: Vec<(String, &[Row])>) {
    let names: Vec<_> = symbols.iter().map(|(name, _)| name.clone()).collect();
    while let Some((name, bars)) = symbols.iter_mut().filter(|(_, bars)| !bars.is_empty()).choose(random) {
        let stretch;
        (stretch, *bars) = bars.split_at(random.random_range(1..50).min(bars.len()));
        stack.feed(&posted(name, stretch)).await;
    }
    let passed = picket_api::Passed { symbols: names, timeframe: Timeframe::DAY, time: day(DAYS).into() };
    stack.client().pass_bars(&passed).await.unwrap();
}

#[tokio::test]
async fn generated_portfolios_have_the_same_books_in_backtest_and_fleet() {
    let stack = TestStack::start().await;
    let mut seen = String::new();
    for (case, terms) in TERMS.iter().cycle().take(8).enumerate() {
        let mut random = StdRng::seed_from_u64(case as u64);
        let names = ["D", "B", "C", "A"].map(|letter| format!("{letter}{case}"));
        let all = names.each_ref().map(|_| eventful(&mut random, 0..DAYS));
        std::fs::create_dir(stack.dir().join(format!("bars{case}"))).unwrap();
        let files = [0, 1, 2, 3].map(|at| stack.file(&format!("bars{case}/{}.csv", names[at]), csv(&all[at])));
        let folder = files[0].rsplit_once('/').unwrap().0;

        let leverage = terms.iter().find_map(|flag| flag.strip_prefix("--leverage=")).unwrap_or("1");
        let source = SCRIPT.replace("LEVERAGE", leverage);
        let (name, symbols, options) =
            (format!("case{case}"), names.join(","), [terms, &["--cash=20000"][..]].concat());
        let start = if case % 2 == case / 4 { 0 } else { 30 };
        let parts = all.each_ref().map(|bars| bars.split_at(bars.partition_point(|(bar, _)| bar.time < day(start))));
        for (symbol, (history, _)) in names.iter().zip(parts) {
            stack.feed(&posted(symbol, history)).await;
        }
        add(&stack, &name, &source, &symbols, &options).await;
        if case < 4 {
            feed_unevenly(&stack, &mut random, names.iter().cloned().zip(parts.map(|(_, rest)| rest)).collect()).await;
        }
        stack.json(&["bars", "replay", folder, "--wait"]).await;

        let (script, curve, from) =
            (stack.file("case.star", &source), stack.file("equity.csv", ""), day(start).to_string());
        let backtest = [
            "backtest",
            &script,
            "--bars",
            folder,
            "--symbols",
            &symbols,
            "--from",
            &from,
            "--equity",
            &curve,
            "--json",
        ];
        let result = picket(&[&backtest, &options[..]].concat()).await.json()["results"][0].take();
        assert_eq!(rows(&stack.json(&["strategy", "fills", &name]).await), rows(&result["fills"]), "{name}");
        let mut adjustments = stack.json(&["export", "adjustments", &name]).await;
        adjustments.as_array_mut().unwrap().iter_mut().for_each(|it| _ = it.as_object_mut().unwrap().remove("number"));
        assert_eq!(adjustments, result["adjustments"], "{name}");
        let shown = stack.json(&["strategy", "show", &name]).await;
        for figure in ["equity", "dividends", "interest", "charges", "trades"] {
            assert_eq!(shown[figure], result[figure], "{figure} of {name}");
        }
        let exported = stack.cli(&["export", "equity", &name]).await.success();
        assert_eq!(exported, std::fs::read_to_string(&curve).unwrap(), "{name}");
        assert_eq!(exported.lines().last().unwrap().split(',').nth(1), result["equity"].as_str(), "{name}");

        crate::support::eventually("the leaderboard has its P&L", async || {
            let board = stack.json(&["leaderboard", "--top", "20"]).await;
            board["entries"]
                .as_array()
                .unwrap()
                .iter()
                .any(|it| it["name"] == name && it["net_pnl"] == result["net_pnl"])
        })
        .await;
        seen += &(stack.json(&["export", "orders", &name]).await.to_string() + &adjustments.to_string());
    }
    stack.verified_digest().await;
    for word in ["symbol_ended", "margin_call", "odd_lot", "replaced", "\"split\"", "\"dividend\"", "\"interest\""] {
        assert!(seen.contains(word), "the cases are too tame: none has {word}");
    }
    assert!(stack.count("SELECT count(*) - count(DISTINCT (account_id, order_number)) FROM qd_trades").await > 10);
}
