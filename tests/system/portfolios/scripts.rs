//! What a script sees of a universe, and how it trades it.

use super::*;
use crate::support::{Folder, picket};

fn three() -> Vec<SymbolBars> {
    vec![daily("B", &[10, 11, 12, 13]), daily("A", &[20, 0, 22, 23]), daily("C", &[0, 0, 30, 31])]
}

#[test]
fn symbols_are_those_that_are_warm_in_the_order_of_the_universe_and_keep_their_last_bar() {
    let run = run(three(), "print(ctx.now.day, [(s, sma(2, symbol=s)) for s in ctx.symbols], bar(symbol='A').day)");
    let expected = [
        r#"1: 2 [("B", 10.5)] 1"#,
        r#"2: 3 [("B", 11.5), ("A", 21.0)] 3"#,
        r#"3: 4 [("B", 12.5), ("A", 22.5), ("C", 30.5)] 4"#,
    ];
    assert_eq!(printed(&run), expected);
}

#[test]
fn an_order_waits_for_its_symbols_next_bar() {
    let body = "if ctx.now.number == 0:\n    order(2, symbol='A')\n    order_target(-3, symbol='B')\n\
                print(ctx.positions, ctx.entry_prices, [it.symbol for it in ctx.orders + ctx.fills], ctx.equity)";
    let expected = [
        "0: {} {} [] 10000.0",
        r#"1: {"B": -3.0} {"B": 11.0} ["A", "B"] 10000.0"#,
        r#"2: {"B": -3.0, "A": 2.0} {"B": 11.0, "A": 22.0} ["A"] 9997.0"#,
        r#"3: {"B": -3.0, "A": 2.0} {"B": 11.0, "A": 22.0} [] 9996.0"#,
    ];
    assert_eq!(printed(&run(three(), body)), expected);
}

#[test]
fn cancel_all_can_keep_to_one_symbol() {
    let body = "print([it.symbol for it in ctx.orders])\n\
                if ctx.now.number == 0:\n    [order(1, limit=1, symbol=s) for s in ['A', 'B', 'A']]\n    cancel_all(symbol='A')";
    assert_eq!(printed(&run(three(), body))[1], r#"1: ["B"]"#);
}

#[test]
fn a_strategy_that_names_a_symbol_without_bars_waits_for_it_and_says_so() {
    let mix = "if not ctx.state:\n    ctx.state['done'] = True\n    order(1, symbol='A')\n    rebalance({'B': 0.3, 'C': 0.3})";
    let started = run(three(), mix);
    assert_eq!(started.fills().map(|fill| fill.time).collect::<Vec<_>>(), [day(3); 4]);

    let waiting = run(three(), "print(sma(3, symbol='C'))");
    assert_eq!(waiting.waits_for.unwrap().to_string(), "3 bars of C");

    let stop = run(three(), "order(1, symbol='B')\nif ctx.now.number == 1:\n    bar(symbol='C')").quarantine.unwrap();
    assert!(
        stop.line == Some(4) && stop.reason.contains("1 bar of C") && stop.reason.contains("ctx.symbols"),
        "{stop:?}"
    );
}

#[test]
fn mistakes_name_their_cause_and_their_line() {
    for (line, cause) in [
        ("sma(1)", "needs `symbol=`"),
        ("order(1)", "needs `symbol=`"),
        ("ctx.bar", "use `ctx.now` or `bar(symbol=s)`"),
        ("ctx.position", "ctx.positions.get(s, 0)"),
        ("sma(1, symbol='b')", r#"symbol "b" is not in the universe; did you mean "B"?"#),
        ("rebalance({'TSLA': 0.1})", r#"symbol "TSLA" is not in the universe; it has B, A, C"#),
        ("order(1, symbol=7)", "a symbol must be a string"),
        ("rebalance({'A': '0.5'})", r#"the share of "A" must be a number"#),
        ("rebalance({'A': float('nan')})", "must be a finite number"),
        ("rebalance({'A': 60, 'B': 40})", "add up to 100, long and short together, but the account's leverage is 1"),
        ("rebalance({'A': 0.6, 'B': -0.5})", "add up to 1.1,"),
        ("rebalance({'A': 1e300})", "leverage is 1"),
        ("rebalance(['A'])", "takes a dict"),
        ("order_target_percent(1.5, symbol='A')", "more needs leverage"),
        ("sma(1, symbol='A', timeframe='1h')", "shorter than the stream's bars"),
        ("sma(1, symbol='A', timeframe='36h')", "must divide a day"),
        ("sma(1, 'esp', symbol='A')", r#"there is no field "esp""#),
        ("[rebalance({}) for _ in range(11)]", "more than 10 times"),
    ] {
        let stop = run(three(), line).quarantine.unwrap_or_else(|| panic!("{line} passed"));
        assert!(stop.reason.contains(cause) && stop.line == Some(2), "{line}: {stop:?}");
    }
}

#[test]
fn shares_that_add_up_to_the_leverage_but_for_float_noise_pass_and_lots_cut_quantities() {
    let seven = || (0..7).map(|index| daily(&index.to_string(), &[10, 10])).collect::<Vec<_>>();
    let terms = Terms { leverage: "2".parse().unwrap(), lot: Some(Quantity::whole(10)), ..Terms::default() };
    let even = run_on(
        "1d",
        seven(),
        terms,
        &on_bar("rebalance({s: 2 / 7 for s in ctx.symbols})\nprint(ctx.positions.get('6'))"),
    );
    assert_eq!(printed(&even)[1], "1: 280.0");
    let cut = run_on("1d", seven(), terms, &on_bar("order(19.5, symbol='0')\norder_target_percent(1.505, symbol='1')"));
    assert_eq!(cut.fills().map(|fill| fill.quantity.to_string()).collect::<Vec<_>>(), ["10", "1500"]);
}

#[test]
fn an_equal_weighting_of_the_largest_universe_is_one_action() {
    let all = (0..5_000).map(|index| daily(&format!("S{index}"), &[10, 10 + index % 3, 11])).collect();
    let body = "ctx.state['seen'] = {s: sma(1, symbol=s) for s in ctx.symbols}\nrebalance({s: 0.8 / 5000 for s in ctx.symbols})";
    let run = run(all, body);
    assert!(run.quarantine.is_none(), "{:?}", run.quarantine);
    assert_eq!((run.statistics.trades, run.rejections), (5_000 + 3_333, 0), "those whose price moved are traded twice");
}

#[tokio::test]
async fn the_result_names_symbols_endings_dividends_and_margin_calls() {
    let folder = Folder::new();
    let head = "date,open,high,low,close,dividend\n";
    let [long, short] = [
        ("long.csv", "2024-01-01,10,10,10,10,\n2024-01-02,10,10,10,10,\n2024-01-03,9,9,9,9,1\n2024-01-20,8,8,7,7,\n2024-01-21,7,7,7,7,\n"),
        ("<b>.csv", "2024-01-01,10,10,10,10,\n2024-01-02,10,10,10,10,\n"),
    ]
    .map(|(name, rows)| folder.file(name, &format!("{head}{rows}")));
    let script = folder.file("both.star", &on_bar("if ctx.now.number == 0:\n    rebalance({'long': 3.9, '<b>': 0.1})"));
    let report = folder.file("report.html", "");
    let arguments = ["backtest", &script, "--bars", &long, "--bars", &short, "--leverage", "4", "--report", &report];

    let run = picket(&[&arguments[..], &["--json"]].concat()).await;
    assert!(run.stderr.contains("<b> on 2024-01-20") && run.stderr.contains("margin calls"), "{}", run.stderr);
    let result = &run.json()["results"][0];
    assert_eq!(rows(&result["fills"])[2], "2024-01-20T00:00:00Z,<b>,sell,1000,10");
    assert_eq!((&result["dividends"], &result["ended"][0]["symbol"]), (&"39000".into(), &"<b>".into()));
    assert_eq!(result["adjustments"][0]["kind"], "dividend");
    let page = std::fs::read_to_string(&report).unwrap();
    assert!(page.contains("Price and trades: &lt;b&gt;") && page.contains("leverage 4") && !page.contains("<b>"));

    let thin = picket(&[&arguments[..], &["--volume-share", "0.1"]].concat()).await.failure();
    assert!(thin.contains("have no volume"), "{thin}");
    for (flag, cause) in [
        ("--lot=0", "--lot must be above 0"),
        ("--maintenance-margin=0.25", "below 0.25"),
        ("--interest=5", "0.05 is 5%"),
    ] {
        let message = picket(&[&arguments[..], &[flag]].concat()).await.failure();
        assert!(message.contains(cause), "{message}");
    }
}

#[test]
fn every_example_in_the_manual_runs() {
    let blocks: Vec<_> = include_str!("../../../docs/portfolios.md").split("```python\n").skip(1).collect();
    assert!(blocks.len() >= 2);
    for source in blocks.iter().map(|block| block.split("```").next().unwrap()) {
        let walk =
            |(name, seed)| with_bars(name, picket_samples::random_walk(seed, Timeframe::DAY).take(200).collect());
        let run =
            run_on("1d", ["SPY", "QQQ", "TLT"].into_iter().zip(0..).map(walk).collect(), Terms::default(), source);
        assert!(!printed(&run).is_empty() || run.statistics.trades > 0, "this does nothing:\n{source}");
    }
}

#[test]
fn a_sale_funds_a_later_target_and_a_target_that_does_not_fit_is_rejected_rather_than_shrunk() {
    let two = || vec![daily("A", &[10; 4]), daily("B", &[10; 4])];
    let body = |then: &str| {
        on_bar(&format!(
            "if ctx.now.number == 0:\n    order_target_percent(1, symbol='A')\nif ctx.now.number == 1:\n    {then}"
        ))
    };
    let sell = "order_target_percent(0, symbol='A')";
    let buy = "order_target_percent(1, symbol='B')";
    let terms = Terms { charge_flat: Money::whole(10), ..Terms::default() };
    let traded = |run: &Run| run.fills().map(|fill| fill.quantity.to_string()).collect::<Vec<_>>();

    let switched = run_on("1d", two(), terms, &body(&format!("{sell}; {buy}")));
    assert_eq!((traded(&switched), switched.rejections), (vec!["999".into(), "-999".into(), "997".into()], 0));
    let early = run_on("1d", two(), terms, &body(&format!("{buy}; {sell}")));
    assert_eq!((traded(&early).len(), early.rejections), (2, 1));
}
