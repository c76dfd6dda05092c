//! Readings across splits, timeframes, columns and symbols.

use super::*;

#[test]
fn readings_see_earlier_bars_rescaled_from_the_split_on() {
    let mut stock = daily("S", &[80, 88, 24, 26, 14]);
    (stock.bars[2].split, stock.bars[4].split) = ("4".parse().ok(), "2".parse().ok());
    let body = "print(history(2), bar(1).volume, ctx.bar.split, obv(), ema(2))";
    let expected = [
        "1: [80.0, 88.0] 100.0 1.0 200.0 84.0",
        "2: [22.0, 24.0] 400.0 4.0 900.0 23.0",
        "3: [24.0, 26.0] 100.0 1.0 1000.0 25.0",
        "4: [13.0, 14.0] 200.0 2.0 2100.0 13.5",
    ];
    assert_eq!(printed(&run(vec![stock], body)), expected);
}

#[test]
fn a_longer_timeframe_reads_as_a_stream_of_its_bars_would() {
    let hours: Vec<_> = picket_samples::random_walk(5, "1h".parse().unwrap()).take(24 * 200).collect();
    let gather = |day: &[Bar]| Bar {
        high: day.iter().map(|bar| bar.high).max().unwrap(),
        low: day.iter().map(|bar| bar.low).min().unwrap(),
        close: day[23].close,
        volume: day.iter().map(|bar| bar.volume).sum(),
        ..day[0]
    };
    let days = hours.chunks(24).map(gather).collect();
    let readings = "print(bar(1, %), ema(3, %), atr(2, ago=3, %), obv(%), sma(4, lambda ago: rsi(2, ago=ago), %))";
    let texts =
        |run: Run| printed(&run).iter().map(|line| line.split_once(' ').unwrap().1.to_owned()).collect::<Vec<_>>();

    let of_days = texts(run(vec![with_bars("S", days)], &readings.replace('%', "timeframe=None")));
    let at_days_end = on_bar(&format!("if ctx.now.hour == 23:\n    {}", readings.replace('%', "timeframe='1d'")));
    assert_eq!(texts(run_on("1h", vec![with_bars("S", hours)], Terms::default(), &at_days_end)), of_days);
    assert_eq!(of_days.len(), 195);
}

#[test]
fn a_longer_bar_is_seen_once_it_has_closed_and_a_split_rescales_it() {
    // Two working weeks, and the Monday after them.
    let mut stock = daily("S", &[10, 12, 11, 14, 13, 0, 0, 16, 8, 9, 10, 7, 0, 0, 6]);
    stock.bars[6].split = "2".parse().ok();
    let run =
        run(vec![stock], "week = bar(timeframe='1w')\nprint(week.date, week.open, week.high, week.close, week.volume)");
    let lines = printed(&run);
    assert_eq!(lines[..2], ["5: 2024-01-01 10.0 14.0 13.0 500.0", "6: 2024-01-01 5.0 7.0 6.5 1000.0"]);
    assert_eq!(lines[5], "10: 2024-01-08 8.0 10.0 7.0 600.0");
}

#[test]
fn the_days_of_a_longer_timeframe_are_those_of_the_scripts_zone() {
    let hours = picket_samples::random_walk(1, "1h".parse().unwrap()).take(40).collect();
    let source =
        on_bar("print(ctx.now.hour, bar(timeframe='1d').date, bar(timeframe='1d').volume)") + "TIMEZONE = 'Asia/Tokyo'";
    let lines = printed(&run_on("1h", vec![with_bars("S", hours)], Terms::default(), &source));
    assert_eq!([&lines[0], &lines[24]], ["14: 23 2000-01-01 15000.0", "38: 23 2000-01-02 24000.0"]);
}

#[test]
fn a_column_keeps_its_last_value_and_a_symbol_is_warm_once_it_has_one() {
    let symbols = vec![
        with_column(daily("A", &[10, 10, 10, 10]), "EPS", &[None, Some(1.0), None, Some(4.0)]),
        with_column(daily("B", &[10, 10, 10, 10]), "EPS", &[None, None, Some(2.0), None]),
        daily("FUND", &[10, 10, 10, 10]),
    ];
    let body = "print(sorted(ctx.symbols, key=lambda s: -sma(1, 'eps', symbol=s)), bar(symbol='B').eps)";
    assert_eq!(printed(&run(symbols, body)), [r#"1: ["A"] None"#, r#"2: ["B", "A"] 2.0"#, r#"3: ["A", "B"] 2.0"#]);
}

#[test]
fn an_indicator_of_a_column_is_that_of_the_same_numbers_as_prices() {
    let bars: Vec<_> = picket_samples::random_walk(2, Timeframe::DAY).take(300).collect();
    let copy: Vec<_> = bars.iter().map(|bar| Some(bar.close.to_f64())).collect();
    let body = "gaps = [abs(f(5, 'copy', ago=1) / f(5, ago=1) - 1) for f in (sma, ema, rsi, stddev)]\nprint(max(gaps) < 1e-8, ctx.bar.copy == ctx.bar.close)";
    let lines = printed(&run(vec![with_column(with_bars("S", bars), "copy", &copy)], body));
    assert!(lines.len() == 294 && lines.iter().all(|line| line.ends_with("True True")), "{lines:?}");
}

#[test]
fn a_function_of_ago_keeps_symbols_in_step_over_a_holiday() {
    let pair = || vec![daily("A", &[10, 20, 30, 40]), daily("B", &[1, 2, 0, 5])];
    let ratio = "lambda ago: bar(ago, symbol='A').close / bar(ago, symbol='B').close";
    let body = format!(
        "if ctx.now.number == 3:\n    print(history(3, {ratio}), history(2, {ratio}, symbol='B'), history(3, symbol='B'))"
    );
    assert_eq!(printed(&run(pair(), &body)), ["3: [10.0, 15.0, 8.0] [10.0, 8.0] [1.0, 2.0, 5.0]"]);

    let closes = |symbol| format!("lambda ago: bar(ago, symbol='{symbol}').close");
    let body = format!(
        "print(correlation(3, 'A', 'B') == correlation(3, {}, {}), beta(2, 'close', 'A', symbol='A'))",
        closes("A"),
        closes("B")
    );
    assert_eq!(printed(&run(pair(), &body)), ["2: True 1.0", "3: True 1.0"]);
}

#[test]
fn a_crossing_fires_once_though_its_symbol_then_lacks_a_bar() {
    let symbols = vec![daily("A", &[10, 10, 10, 10, 10]), daily("B", &[9, 8, 12, 0, 13])];
    let body = "if crossed_above(bar(symbol='B').close, bar(symbol='A').close):\n    print('up')";
    assert_eq!(printed(&run(symbols, body)), ["2: up"]);
}

#[test]
fn a_crossing_keeps_to_its_symbol_however_that_was_chosen() {
    // B overtakes A while both stay on their sides of 15, and then C crosses it as it takes the lead.
    let symbols = || vec![daily("A", &[12, 12, 12]), daily("B", &[11, 20, 20]), daily("C", &[5, 5, 30])];
    let ranked = "ranked = sorted(ctx.symbols, key=lambda s: -bar(symbol=s).close)\n";
    let helper = "def price(of):\n    return bar(symbol=of).close\n";
    for (rest, more) in [
        (
            "for s in ranked:\n    if crossed_above(bar(symbol=s).close, 25):\n        print(s, 25)\n    if crossed_below(bar(symbol=s).close, 15):\n        print(s)",
            "",
        ),
        (
            "best = ranked[0]\nif crossed_above(price(best), 25):\n    print(best, 25)\nif crossed_below(price(ranked[1]), 15):\n    print()",
            helper,
        ),
        ("[print(s, 25) for s in ranked if crossed_above(price(s), 25) or crossed_below(price(s), 15)]", helper),
    ] {
        let source = on_bar(&format!("{ranked}{rest}")) + more;
        assert_eq!(printed(&run_on("1d", symbols(), Terms::default(), &source)), ["2: C 25"], "{source}");
    }
    let levels = vec![daily("A", &[20, 20]), daily("B", &[10, 19]), daily("C", &[19, 12])];
    let second = format!("{ranked}print(ranked[1], crossed_above(bar(symbol=ranked[1]).close, 15))");
    assert_eq!(printed(&run(levels, &second)), ["1: B True"]);
}

#[test]
fn a_crossing_on_a_longer_timeframe_fires_on_the_bar_that_closes_it() {
    let mut prices = [10; 28];
    prices[14..].fill(20);
    let body = "if crossed_above(bar(timeframe='1w').close, 15):\n    print(ctx.now.date)";
    assert_eq!(printed(&run(vec![daily("S", &prices)], body)), ["20: 2024-01-21"]);
}

#[test]
fn a_universe_that_starts_late_reads_what_one_from_the_start_would() {
    let symbols = || {
        let mut random = <rand::rngs::StdRng as rand::SeedableRng>::seed_from_u64(3);
        let bars = |name| {
            with_bars(name, super::foresight::eventful(&mut random, 0..90).into_iter().map(|row| row.0).collect())
        };
        Vec::from(["A", "B", "C"].map(bars))
    };
    let source = on_bar(
        "print(beta(9, 'A', 'B'), sma(7, lambda ago: bar(ago, symbol='C').close), crossed_above(sma(2, symbol='A'), sma(2, symbol='B')))",
    );
    let [whole, late] = [None, Some(day(60))].map(|from| {
        let run = run_over(MarketData::new(Timeframe::DAY, symbols(), from).unwrap(), Terms::default(), &source);
        run.logs.into_iter().filter(|line| line.time >= day(60)).map(|line| (line.time, line.text)).collect::<Vec<_>>()
    });
    assert!(whole.len() > 25);
    assert_eq!(late, whole);
}

#[test]
fn longer_bars_of_two_symbols_are_paired_by_their_times() {
    // B misses the last pair of days but one.
    let pair = vec![daily("A", &[1, 2, 2, 3, 3, 4, 4, 5, 5]), daily("B", &[10, 20, 20, 30, 30, 0, 0, 50, 50])];
    let ratio = "lambda ago: bar(ago, symbol='A').close / bar(ago, symbol='B').close";
    let body = format!(
        "if ctx.now.number == 8:\n    print(history(3, {ratio}, timeframe='2d'), correlation(3, 'B', 'A', timeframe='2d'))"
    );
    assert_eq!(printed(&run(pair, &body)), ["8: [0.1, 0.13333333333333333, 0.1] 1.0"]);
}
