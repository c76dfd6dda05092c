//! Indicators of a function of `ago`.

use super::rig::{Rig, on_bar, printed, sample, says};

const CLOSE: &str = "def close(ago):\n    return bar(ago).close\n";

#[test]
fn a_function_of_the_close_agrees_with_the_field_from_the_first_bar() {
    let mut rig = Rig::new(&sample()[..700]);
    for call in ["ema(9, F)", "ema(9, F, ago=3)", "tema(4, F)", "kama(10, F)", "history(4, field=F, ago=2)[1]"] {
        let [by_name, by_function] = ["'close'", "close"]
            .map(|field| rig.play(&(CLOSE.to_owned() + &on_bar(&format!("print({})", call.replace('F', field))))).logs);
        assert_eq!(by_name.len(), by_function.len(), "{call}");
        for (expected, found) in by_name.iter().zip(&by_function) {
            let share = found.text.parse::<f64>().unwrap() / expected.text.parse::<f64>().unwrap();
            assert!((share - 1.0).abs() < 1e-8, "{call}: {found:?}, not {expected:?}");
        }
    }
}

#[test]
fn a_recursion_goes_back_until_it_has_converged_or_the_series_ends() {
    let asked = |call: &str| {
        let body = "if ctx.bar.number < 999: return\nseen = []\ndef f(ago):\n    seen.append(ago)\n    return 5";
        says(&[1; 1_000], &format!("{body}\n{call}\nprint(min(seen), max(seen), len(seen))")).remove(0)
    };
    assert_eq!(asked("sma(9, f, ago=2)"), "999: 2 10 9");
    assert_eq!(asked("ema(9, f)"), "999: 0 102 103");
    assert_eq!(asked("kama(10, f)"), "999: 0 63 64");

    let short = "f = lambda ago: [8, 4, 2][ago] if ago < 3 else None\n";
    assert_eq!(says(&[1], &format!("{short}print(ema(2, f))")), ["0: 6.333333333333333"]);
    assert_eq!(says(&[1], &format!("{short}print(ema(2, lambda ago: sma(2, f, ago=ago)))")), ["0: 4.5"]);
}

#[test]
fn the_first_call_comes_exactly_when_the_function_has_its_bars() {
    let mut rig = Rig::new(&sample()[..120]);
    for (body, needed) in [
        ("sma(9, lambda ago: rsi(14, ago=ago))", 23),
        ("ema(9, field=lambda ago: rsi(14, ago=ago + 1), ago=2)", 26),
        ("history(5, close)", 5),
        ("macd(field=close)", 34),
        ("ema(3, lambda ago: sma(4, lambda back: roc(5, ago=back), ago=ago))", 11),
        ("sma(50, lambda ago: bar(ago // 10).close)", 5),
        ("vwap(7, lambda ago: 1)", 7),
        ("correlation(5, 'close', lambda ago: atr(3, ago=ago))", 8),
        ("beta(5, b='close', a=lambda ago: 1)", 6),
        ("x = sma(9, lambda ago: rsi(14, ago=ago))\n[crossed_above(x, 50), crossed_below(x, 50)]", 24),
        ("ichimoku()", 78),
        ("[sar(0.01), session_vwap(), heikin_ashi()]", 2),
        ("stochastic_rsi(signal=4, field=close)", 33),
        ("keltner(5, 1.5, 12)", 13),
    ] {
        let script = CLOSE.to_owned() + &on_bar(&format!("order(1)\nprint()\n{body}"));
        assert_eq!(rig.play(&script).logs[0].bar.0 + 1, needed, "{body}");
        let sooner = rig.job(&format!("WARMUP = {}\n{script}", needed - 1));
        let reason = rig.run(&sooner).quarantines.remove(0).reason;
        assert!(reason.contains(&format!("WARMUP = {needed}")), "{body}: {reason}");
    }
}

#[test]
fn it_is_a_side_of_a_crossing_however_it_is_written() {
    let helpers = "
def strength(ago):
    return rsi(14, ago=ago)
def smooth(series):
    return ema(3, series)
def beats_its_average(series):
    return crossed_above(series(0), ema(3, series))
";
    let mut rig = Rig::new(&sample()[..300]);
    let mut crossings = |before: &str, test: &str| {
        printed(&rig.play(&(helpers.to_owned() + &on_bar(&format!("{before}\nif {test}: print()")))))
    };
    let expected = crossings("", "rsi(14) > ema(3, strength) and rsi(14, ago=1) < ema(3, strength, ago=1)");
    assert!(expected.len() > 20);
    for (before, test) in [
        ("", "crossed_above(rsi(14), ema(3, lambda ago: rsi(14, ago=ago)))"),
        ("", "crossed_above(strength, lambda ago: ema(3, strength, ago=ago))"),
        ("n = 14\nf = lambda ago: rsi(n, ago=ago)\nline = ema(3, field=f)", "crossed_above(rsi(n), line)"),
        ("", "crossed_below(smooth(strength), rsi(14))"),
        ("", "beats_its_average(strength)"),
        ("", "beats_its_average(lambda ago: rsi(14, ago=ago))"),
    ] {
        assert_eq!(crossings(before, test), expected, "{test}");
    }
}

#[test]
fn a_bad_series_or_setting_says_what_is_wrong() {
    let mut rig = Rig::new(&sample()[..40]);
    for (body, advice) in [
        ("sma(9, rsi(14))", "`lambda ago: rsi(14, ago=ago)`"),
        ("beta(9, 'close', 3)", "`b` must be the name of a field or a function"),
        ("correlation(9, 'close')", "Missing parameter `b` for call to `correlation`"),
        ("atr(9, field='close')", "`field`"),
        ("sma(9, lambda ago: macd(2, 3, ago=ago))", "must be a number, not a value of type tuple"),
        ("sma(9, lambda ago: float('nan'))", "must be a finite number"),
        ("sma(9, lambda ago: None)", "needs 9 values of its function, which returned None for ago=8"),
        ("ema(2, lambda ago: 1 // (20 - ago))", "by zero"),
        ("ema(2, lambda ago: [1.7e308, -1.7e308][ago % 2])", "too large for ema"),
        ("sma(5000, lambda ago: sma(5000, lambda back: 1))", "read more than 1000000 bars"),
        ("sar(0)", "step must be from 0.0002 to 1, not 0"),
    ] {
        let job = rig.job(&on_bar(body));
        let stop = rig.run(&job).quarantines.remove(0);
        assert!(stop.reason.contains(advice) && stop.line == Some(2), "{body}: {stop:?}");
    }
}
