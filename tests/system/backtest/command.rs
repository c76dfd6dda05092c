//! `picket backtest`, which needs no server.

use picket_trading::Money;
use serde_json::{Value, json};

use super::{RSI, SMA, SP500, backtest, rows};
use crate::support::{Bars, Folder, picket};

const SWEEP: [&str; 4] = ["--param", "fast=2..11", "--param", "slow=12..40:2"];

fn money(value: &Value) -> Money {
    value.as_str().unwrap().parse().unwrap()
}

#[tokio::test]
async fn a_sweep_is_ranked_and_each_member_equals_its_own_run() {
    let folder = Folder::new();
    let bars = folder.file("bars.csv", &Bars::walk("S", 1, 300).csv());
    let sweep = backtest(SMA, &bars, &SWEEP).await;
    let results = sweep["results"].as_array().unwrap();
    assert_eq!((results.len(), &sweep["evaluations"]), (150, &json!(150 * 300)));
    assert!(results.iter().rev().is_sorted_by_key(|result| money(&result["net_pnl"])));
    for result in [&results[0], &results[149]] {
        let [fast, slow] = ["fast", "slow"].map(|name| format!("--param={name}={}", result["params"][name]));
        assert_eq!(backtest(SMA, &bars, &[&fast, &slow]).await["results"][0], *result);
    }
    assert_eq!(backtest(SMA, &bars, &[&SWEEP[..], &["--top", "3"]].concat()).await["results"], json!(results[..3]));
}

#[tokio::test]
async fn a_long_sweep_shows_every_fill_of_each_member() {
    let sweep = backtest(SMA, SP500, &["--param", "fast=2..4"]).await;
    for result in sweep["results"].as_array().unwrap() {
        let fast = format!("--param=fast={}", result["params"]["fast"]);
        assert_eq!(result["trades"], rows(&result["fills"]).len());
        assert_eq!(backtest(SMA, SP500, &[&fast]).await["results"][0], *result);
    }
}

#[tokio::test]
async fn bars_before_from_warm_the_indicators_and_later_bars_change_nothing() {
    let folder = Folder::new();
    let script = folder.file("warm.star", "def on_bar(ctx):\n    print(sma(3))\n    order(1)\n");
    let bars = folder.file("bars.csv", &Bars::flat("S", &[10, 20, 30, 40, 50, 60]).csv());
    let split = backtest(&script, &bars, &["--from", "2000-01-03", "--to", "2000-01-05", "--logs"]).await;
    assert_eq!(rows(&split["results"][0]["fills"]), ["2000-01-04T00:00:00Z,buy,1,40", "2000-01-05T00:00:00Z,buy,1,50"]);
    assert_eq!(split["results"][0]["logs"][0], json!({"time": "2000-01-03T00:00:00Z", "text": "20.0"}));
    assert_eq!((&split["evaluations"], &split["results"][0]["net_pnl"]), (&json!(3), &json!("10")));
    assert!((split["buy_and_hold"].as_f64().unwrap() - 2.0 / 3.0).abs() < 1e-12);

    let long = backtest(&script, SP500, &["--logs"]).await;
    assert_eq!(long["results"][0]["logs"].as_array().unwrap().len(), 5_029);

    let [one, other] =
        [5, 6].map(|seed| Bars([&Bars::walk("S", 4, 400).0, &Bars::walk("S", seed, 600).0[400..]].concat()));
    let mut fills = Vec::new();
    for bars in [one, other] {
        let all = rows(&backtest(SMA, &folder.file("bars.csv", &bars.csv()), &[]).await["results"][0]["fills"]);
        let fork = bars.0[400]["time"].as_str().unwrap();
        let (early, late): (Vec<_>, Vec<_>) = all.into_iter().partition(|fill| fill.as_str() < fork);
        fills.push((early, late));
    }
    assert!(fills[0].0.len() > 5 && fills[0].0 == fills[1].0 && fills[0].1 != fills[1].1, "{fills:?}");
}

#[tokio::test]
async fn a_newest_first_file_gives_the_result_of_the_sorted_one() {
    let (folder, mut bars) = (Folder::new(), Bars::walk("S", 7, 500));
    let sorted = backtest(SMA, &folder.file("bars.csv", &bars.csv()), &[]).await;
    bars.0.reverse();
    assert_eq!(backtest(SMA, &folder.file("bars.csv", &bars.csv()), &[]).await, sorted);
    assert!(sorted["results"][0]["trades"].as_u64() > Some(5));
}

#[tokio::test]
async fn the_smallest_and_largest_prices_are_traded_exactly() {
    let folder = Folder::new();
    let script = folder.file("hold.star", "def on_bar(ctx):\n    order_target(1000000)\n");
    let bars = folder.file("bars.csv", &Bars::flat("S", &["1e-12", "1e-12", "1e11"]).csv());
    let result = &backtest(&script, &bars, &["--cash", "1"]).await["results"][0];
    assert_eq!(rows(&result["fills"]), ["2000-01-02T00:00:00Z,buy,1000000,0.000000000001"]);
    assert_eq!(result["equity"], "100000000000000000.999999");
}

#[tokio::test]
async fn a_close_out_is_reported_with_its_day() {
    let folder = Folder::new();
    let script = folder.file("short.star", "def on_bar(ctx):\n    order_target(-10)\n");
    let bars = folder.file("bars.csv", &Bars::flat("S", &[100, 100, 140, 200, 210, 150]).csv());
    let result = &backtest(&script, &bars, &["--cash", "1000"]).await["results"][0];
    assert_eq!((&result["closed_out"], &result["equity"]), (&json!("2000-01-04T00:00:00Z"), &json!("-100")));
    let shown = picket(&["backtest", &script, "--bars", &bars, "--cash", "1000"]).await;
    assert!(shown.stderr.contains("closed out on 2000-01-04"), "{shown:?}");
    assert!(shown.success().contains("closed out on 2000-01-04"));
}

#[tokio::test]
async fn the_sharpe_of_one_session_counts_on_252_of_them() {
    let folder = Folder::new();
    let script = folder.file("hold.star", "def on_bar(ctx):\n    order_target(1)\n");
    let row = |(hour, price)| format!("2024-01-02 {hour}:00,{price},{price},{price},{price}\n");
    let rows: String = (14..).zip([100, 100, 150, 150]).map(row).collect();
    let bars = folder.file("bars.csv", &format!("time,open,high,low,close\n{rows}"));
    // One return among four has a mean of half its sample deviation.
    let sharpe = backtest(&script, &bars, &[]).await["results"][0]["sharpe"].as_f64().unwrap();
    assert!((sharpe - 0.5 * f64::sqrt(4.0 * 252.0)).abs() < 1e-9, "{sharpe}");
}

#[tokio::test]
async fn the_statistics_agree_with_the_equity_curve() {
    let folder = Folder::new();
    let path = folder.file("equity.csv", "");
    let result =
        &backtest(RSI, SP500, &["--equity", &path, "--charge-ppm", "500", "--charge-flat", "1"]).await["results"][0];
    let curve: Vec<(String, Money, Money)> =
        csv::Reader::from_path(&path).unwrap().deserialize().map(Result::unwrap).collect();
    assert_eq!((curve.len(), curve[5_030].1), (5_031, money(&result["equity"])));
    assert_eq!(curve.iter().map(|point| point.2).max(), Some(money(&result["max_drawdown"])));
    let charges: Money = result["fills"].as_array().unwrap().iter().map(|fill| money(&fill["charges"])).sum();
    assert!(charges > Money::whole(34) && charges == money(&result["charges"]));
}

#[tokio::test]
async fn a_quarantined_strategy_is_reported_with_its_line_and_ranked_last() {
    let folder = Folder::new();
    let script =
        folder.file("share.star", "PARAMS = {\"n\": 1}\ndef on_bar(ctx):\n    order_target(4 // ctx.params.n)\n");
    let bars = folder.file("bars.csv", &Bars::flat("S", &[30, 20, 10]).csv());
    let results = &backtest(&script, &bars, &["--param", "n=0,1"]).await["results"];
    assert_eq!((&results[0]["net_pnl"], &results[0]["quarantine"]), (&json!("-40"), &Value::Null));
    assert_eq!(results[1]["quarantine"]["line"], 3);

    let message = picket(&["backtest", &script, "--bars", &bars, "--param", "n=0"]).await.failure();
    assert!(message.contains("share.star:3") && message.contains("zero") && message.contains("4 //"), "{message}");
    let poor = picket(&["backtest", &script, "--bars", &bars, "--cash", "1"]).await;
    assert!(poor.stderr.contains("rejected orders: 3"), "{poor:?}");
}

#[tokio::test]
async fn the_report_is_one_page_and_keeps_the_users_text_as_text() {
    let folder = Folder::new();
    let source = std::fs::read_to_string(SMA).unwrap() + "# </pre><script>alert(1)</script>\n";
    let (script, page) = (folder.file("<img>.star", &source), folder.file("report.html", ""));
    let bars = folder.file("bars.csv", &Bars::walk("S", 1, 300).csv());
    let table =
        picket(&[&["backtest", &script, "--bars", &bars, "--report", &page], &SWEEP[..]].concat()).await.success();
    assert!(table.contains("The best 20 of 150"), "{table}");
    let page = std::fs::read_to_string(page).unwrap();
    assert_eq!((page.matches("<svg").count(), page.matches("<title>fast=").count()), (4, 150));
    assert!(page.contains(": buy 10 at ") && page.contains("&lt;img&gt;.star"));
    for absent in ["<script", "<img", "<link", "http", "NaN", folder.0.path().to_str().unwrap()] {
        assert!(!page.contains(absent), "{absent}");
    }
}

#[tokio::test]
async fn bad_input_gets_one_clear_message() {
    let folder = Folder::new();
    let broken = folder.file("broken.star", "def on_bar(ctx):\n    order(1\n");
    let text = Bars::flat("S", &[1, 2]).csv();
    let bars = folder.file("bars.csv", &text);
    for (script, bars, more, cause) in [
        ("missing.star", &*bars, &[][..], "missing.star"),
        (&broken, &bars, &[], "broken.star:"),
        (SMA, "missing.csv", &[], "missing.csv"),
        (SMA, &bars, &["--param", "fats=3"], "did you mean \"fast\""),
        (SMA, &bars, &["--param", "fast=3,x"], "must be a number"),
        (SMA, &bars, &["--cash", "-5"], "--cash must be above 0"),
        (SMA, &bars, &["--from", "2030-01-01"], "leave no bars"),
        (SMA, &bars, &["--report", "no/such/folder.html"], "cannot write"),
        (SMA, &bars, &["--equity", &bars], "is an input"),
    ] {
        let message = picket(&[&["backtest", script, "--bars", bars], more].concat()).await.failure();
        assert!(message.contains(cause), "{message}");
    }
    assert_eq!(std::fs::read_to_string(bars).unwrap(), text);
}
