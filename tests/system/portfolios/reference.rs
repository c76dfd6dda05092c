//! Real prices with splits and dividends, whose results a separate simulator worked out.

use super::*;
use crate::support::picket;

/// The script, the bars, and the number of fills, the dividends and the final equity.
const RUNS: [(&str, &str, usize, &str, &str); 7] = [
    ("mix", "etfs", 294, "74653.57", "1038255.91"),
    ("rotation", "etfs", 396, "65266.04", "700084.66"),
    ("rotation", "five_stocks.csv", 87, "1166.54", "152058.18"),
    ("equal", "five_stocks.csv", 175, "1629.21", "171906.92"),
    ("hold", "etfs/AAPL.csv", 1, "145219.83", "3544813.22"),
    ("hold", "etfs/AIG.csv", 1, "44611.61", "177316.96"),
    ("hold", "yfinance_tokyo_4063.csv", 1, "5446.62", "143834.42"),
];

fn data(name: &str) -> String {
    format!("{}/{name}", std::env::var("PICKET_PORTFOLIO_DATA").expect("PICKET_PORTFOLIO_DATA names the folder"))
}

fn cents(money: &Value) -> String {
    format!("{:.2}", money.as_str().unwrap().parse::<f64>().unwrap())
}

fn assert_listed(mut fills: Vec<String>, list: &str) {
    fills.sort_by_key(|row| row.splitn(3, ',').take(2).map(String::from).collect::<Vec<_>>());
    let expected = std::fs::read_to_string(data(list)).unwrap();
    assert_eq!(fills.len(), expected.lines().count() - 1);
    for (found, expected) in fills.iter().zip(expected.lines().skip(1)) {
        let [ours, theirs] = [found, expected].map(|row| row.split(',').collect::<Vec<_>>());
        let [quantity, price] = [3, 4].map(|at| ours[at].parse::<f64>().unwrap() / theirs[at].parse::<f64>().unwrap());
        assert!(
            ours[..3] == theirs[..3] && (quantity - 1.0).abs() <= 1e-6 && price == 1.0,
            "{found} is not {expected}"
        );
    }
}

#[tokio::test]
#[ignore = "needs PICKET_PORTFOLIO_DATA"]
async fn reference_portfolios_match_in_backtest_and_fleet() {
    for runs in [&RUNS[..2], &RUNS[2..4], &RUNS[4..]] {
        let (stack, mut results) = (TestStack::start().await, Vec::new());
        for (index, (script, bars, fills, dividends, equity)) in runs.iter().enumerate() {
            let file = data(&format!("{script}.star"));
            let mut backtest = picket(&["backtest", &file, "--bars", &data(bars), "--json"]).await.json();
            let result = backtest["results"][0].take();
            let figures = (rows(&result["fills"]).len(), cents(&result["dividends"]), cents(&result["equity"]));
            assert_eq!(figures, (*fills, dividends.to_string(), equity.to_string()), "{script} on {bars}");
            if *fills > 1 {
                assert_listed(
                    rows(&result["fills"]),
                    &format!("expected/{}.{script}.fills.csv", bars.trim_end_matches(".csv")),
                );
            }
            let symbols: Vec<_> =
                backtest["symbols"].as_array().unwrap().iter().map(|it| it.as_str().unwrap()).collect();
            let (name, option) = (format!("run{index}"), if symbols.len() > 1 { "--symbols" } else { "--symbol" });
            stack
                .json(&["strategy", "add", &file, "--name", &name, option, &symbols.join(","), "--timeframe", "1d"])
                .await;
            results.push((name, result));
        }
        for (_, bars, ..) in runs {
            stack.json(&["bars", "replay", &data(bars), "--wait"]).await;
        }
        for (name, result) in results {
            assert_eq!(rows(&stack.json(&["strategy", "fills", &name]).await), rows(&result["fills"]));
            let shown = stack.json(&["strategy", "show", &name]).await;
            assert_eq!([&shown["equity"], &shown["dividends"]], [&result["equity"], &result["dividends"]]);
        }
        stack.verified_digest().await;
    }
}
