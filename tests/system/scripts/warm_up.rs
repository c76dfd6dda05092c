//! When `on_bar` first runs, and what a reading does that has too few bars.

use super::rig::{Rig, flat, on_bar, printed, sample, says};
use crate::support::*;

const PRELUDE: &str = "
PARAMS = {'n': 12, 'filter': False, 'kind': 'ema'}
SLOW = 40
PERIODS = [5]
PERIODS.append(SLOW + 5)
def average(n, times=2):
    return sma(n * times)
def unused():
    return sma(300)
";

/// How many bars the stream has on the first call, and whether that call got through.
fn first_call(rig: &mut Rig, source: &str) -> (u64, bool) {
    let job = rig.job(source);
    let outcome = rig.run(&job);
    (outcome.logs[0].bar.0 + 1, outcome.quarantines.is_empty())
}

#[test]
fn the_first_call_comes_exactly_when_every_reading_has_its_bars() {
    let mut rig = Rig::new(&sample()[..220]);
    for (body, needed) in [
        ("[sma(7), ema(3), wma(period=4), stddev(5), highest(6), lowest(2), cci(3), vwap(2)]", 7),
        ("rsi(7)", 8),
        ("roc(7, 'high', ago=2)", 10),
        ("atr(7)", 8),
        ("adx(7)", 14),
        ("[obv(ago=3), bar(2), ctx.bar]", 4),
        ("[history(5, ago=1), bar(ago=2)]", 6),
        ("macd()", 34),
        ("macd(3, signal=4, slow=9)", 12),
        ("bollinger()", 20),
        ("stochastic(5, 2)", 8),
        ("p = ctx.params\nn = int(p.n * 1.5) // 2\nsma(max(n, 3), ago=p['n'] - 2)", 19),
        ("[average(SLOW), average(3, times=4)]", 80),
        ("for n in PERIODS: sma(n)", 45),
        ("sum([bar(i).close for i in range(ctx.params.n * 10)])", 120),
        ("{'sma': sma, 'ema': rsi}[ctx.params.kind](9)", 10),
        ("map(lambda n: sma(n), [3, 30])", 30),
        ("if ctx.params.filter and sma(200) > 0: sma(100)\nelse: sma(4)", 4),
        ("for n in [5, 50]:\n    if n > ctx.params.n: break\n    sma(n)", 5),
        ("sma(min(ctx.bar.number + 1, 50))", 1),
        ("x = sma(9) * 2\n[crossed_above(x, 1), crossed_below(x, 1)]", 10),
        ("f = lambda ago: sma(9, ago=ago + 1)\n[crossed_above(f, 1), crossed_below(f, 1)]", 11),
    ] {
        let script = PRELUDE.to_owned() + &on_bar(&format!("order(1)\nprint()\n{body}"));
        assert_eq!(first_call(&mut rig, &script), (needed, true), "{body}");
        // One bar sooner, the reading is cold.
        let sooner = format!("WARMUP = {}\n{script}", needed - 1);
        assert!(needed == 1 || first_call(&mut rig, &sooner) == (needed - 1, false), "{body}");
    }
}

#[test]
fn a_reading_counts_wherever_the_bars_may_lead_to_it() {
    let mut rig = Rig::new(&sample()[..60]);
    for body in [
        "if ctx.position > 0: print(sma(50))",
        "if ctx.fills: return\nelif ctx.bar.close < 0: x = sma(50)",
        "n = 5\nif ctx.state.get('slow'): n = 50\nsma(n)",
        "sma(50 if ctx.position else 5)",
    ] {
        assert_eq!(first_call(&mut rig, &on_bar(&format!("print()\n{body}"))), (50, true), "{body}");
    }
}

#[test]
fn an_unforeseen_cold_reading_skips_the_call_only_before_the_first_order() {
    let cold = "sma(ctx.state.get('period', 3))";
    let body =
        format!("print('called')\nctx.state['n'] = ctx.state.get('n', 0) + 1\n{cold}\nprint(ctx.state, order(1))");
    assert_eq!(says(&[10; 3], &body), ["2: called", r#"2: {"n": 1} 1"#]);

    for (body, bar) in [(format!("order(1)\n{cold}"), 0), (format!("if not ctx.position: order(1)\nelse: {cold}"), 1)] {
        let mut rig = Rig::new(&flat(&[10; 4]));
        let job = rig.job(&on_bar(&body));
        let stop = rig.run(&job).quarantines.remove(0);
        assert!((stop.bar.0, stop.line) == (bar, Some(3)) && stop.reason.contains("WARMUP = 3"), "{stop:?}");
        let mended = rig.play(&format!("WARMUP = 3\n{}", on_bar(&format!("{body}\nprint()"))));
        assert_eq!(printed(&mended), ["2: ", "3: "]);
    }
}

#[tokio::test]
async fn a_backtest_and_a_waiting_strategy_say_how_many_bars_they_lack() {
    let stack = TestStack::start().await;
    let (script, bars) =
        ("PARAMS = {'n': 9}\ndef on_bar(ctx):\n    order(sma(ctx.params.n))\n", Bars::flat("X", &[1; 30]));
    let files = [stack.file("s.star", script), stack.file("s.csv", bars.slice(..7).csv())];
    let run = picket(&["backtest", &files[0], "--bars", &files[1], "--param", "n=3,25"]).await;
    assert!(
        run.stderr.contains("1 of 2 strategies") && run.stderr.contains("needs 25 bars, and there are 7"),
        "{run:?}"
    );

    stack.feed(&bars.slice(..5)).await;
    stack.add_strategy("slow", script, "X", &["--param", "n=25"]).await;
    for (fed, waits) in [(5, true), (24, true), (25, false)] {
        stack.feed(&bars.slice(..fed)).await;
        stack.settle().await;
        let shown = stack.cli(&["strategy", "show", "slow"]).await.success();
        assert_eq!(shown.contains(&format!("needs 25 bars, and the stream has {fed}")), waits, "{shown}");
    }
}
