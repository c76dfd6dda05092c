//! What an honest script can do.

use picket_trading::{OrderState, Param, Quantity};

use super::rig::{Rig, fills, flat, on_bar, printed, sample, says};

#[test]
fn expressions_have_their_documented_values() {
    let mut rig = Rig::new(&flat(&[10, 20, 60]));
    for (expression, expected) in [
        ("ctx.bar.time, ctx.bar.date, ctx.bar.number", "1704240000 2024-01-03 2"),
        ("ctx.bar.year, ctx.bar.month, ctx.bar.day, ctx.bar.weekday, ctx.bar.day_of_year", "2024 1 3 2 3"),
        ("ctx.bar.hour, ctx.bar.minute, ctx.bar.second, ctx.bar.volume", "0 0 0 7.0"),
        ("bar(2).close, bar(ago=1).date, bar().hlc3", "10.0 2024-01-02 60.0"),
        ("history(3), history(1, 'high', ago=1)", "[10.0, 20.0, 60.0] [20.0]"),
        ("sma(3), sma(2.0, ago=1)", "30.0 15.0"),
        ("ctx.position, ctx.cash, ctx.equity, ctx.entry_price", "0.0 100000.0 100000.0 None"),
        ("round(2.5), round(3.5), round(2.675, 2), round(1251, -2), round(7)", "2 4 2.67 1300.0 7"),
        ("10005626.89573, list(range(7, 1, -3)), list(range(2))", "10005626.89573 [7, 4] [0, 1]"),
        ("floor(-1.5), ceil(1.2), abs(-2.5), max(1, 2.5)", "-2 2 2.5 2.5"),
        ("sum([1, 2]), sum([0.5], 1), sum([True, False, True]), mean([1, 2, 6])", "3 1.5 2 3.0"),
        ("sqrt(9), pow(2, 10), log(8, 2), exp(0), round(cos(PI))", "3.0 1024.0 3.0 1.0 -1"),
    ] {
        let outcome = rig.play(&on_bar(&format!("if ctx.bar.number == 2: print({expression})")));
        assert_eq!(printed(&outcome), [format!("2: {expected}")], "{expression}");
    }
}

#[test]
fn state_keeps_types_bits_and_key_order() {
    let value = "{'z': [0.1 + 0.2, -0.0, float('-inf')], 3: (None, True, 1 << 62), ('a', 1): {'é': 'x'}, 'a': 1.0}";
    let body = format!("if ctx.state: print(repr(ctx.state) == repr({value}))\nctx.state.update({value})");
    assert_eq!(says(&[10, 10], &body), ["1: True"]);
}

#[test]
fn a_script_sees_its_orders_fills_and_rejections() {
    let body = "\
if ctx.bar.number == 0:
    print(order(5, limit=90), order(1, stop=200, bars=1), order(1000000), order(2, limit=1))
elif ctx.bar.number == 1:
    print([(o.id, o.type, o.limit) for o in ctx.orders], [(r.order, r.code) for r in ctx.rejections])
    print(cancel(4), cancel(4), cancel(None))
else:
    print([(f.order, f.side, f.quantity, f.price) for f in ctx.fills], ctx.rejections, ctx.orders, ctx.entry_price)";
    let expected = [
        "0: 1 2 None 4",
        r#"1: [(1, "limit", 90.0), (4, "limit", 1.0)] [(3, "insufficient_equity")]"#,
        "1: True False False",
        r#"2: [(1, "buy", 5.0, 80.0)] [] [] 80.0"#,
        "3: [] [] [] 80.0",
    ];
    assert_eq!(says(&[100, 100, 80, 80], body), expected);
}

#[test]
fn targets_count_open_market_orders_and_leave_room_for_charges() {
    let mut rig = Rig::new(&flat(&[100; 3]));
    let twice = rig.play(&on_bar("order_target(2.123456789)\norder_target(2.123456789)"));
    assert_eq!(fills(&twice).iter().map(|fill| fill.quantity.to_string()).collect::<Vec<_>>(), ["2.12345678"]);
    assert_eq!(twice.intents.len(), 1);

    assert_eq!(fills(&rig.play(&on_bar("order_target_percent(-0.25)")))[0].quantity, Quantity::whole(-250));
    rig.terms.charge_flat = "100".parse().unwrap();
    let all_in = rig.play(&on_bar("order_target_percent(1)"));
    assert!(
        matches!(all_in.reports[1].1.order().unwrap().state, OrderState::Filled(fill) if fill.quantity == Quantity::whole(999))
    );
}

#[test]
fn parts_of_a_position_add_up_to_it_and_all_of_the_cash_is_not_too_much() {
    let mut rig = Rig::new(&flat(&[3; 5]));
    for (parts, sold) in [
        ("0.7, 0.3, 0", ["-0.7", "-0.3"].as_slice()),
        ("1 / 3, 1 / 3, 1 / 3", &["-0.33333333", "-0.33333333", "-0.33333334"]),
    ] {
        let outcome =
            rig.play(&on_bar(&format!("order([1, 0, 0, 0, 0][ctx.bar.number] - [0, {parts}, 0][ctx.bar.number])")));
        assert_eq!(fills(&outcome)[1..].iter().map(|fill| fill.quantity.to_string()).collect::<Vec<_>>(), sold);
    }
    for excess in ["", " + 1e-8"] {
        let outcome = rig.play(&on_bar(&format!("if ctx.bar.number == 0: order(ctx.cash / ctx.bar.close{excess})")));
        assert_eq!(fills(&outcome)[0].quantity.to_string(), "33333.33333333");
    }
}

#[test]
fn a_script_places_and_sees_exits() {
    let body = "\
if ctx.bar.number == 0:
    order_target(5, stop_loss=90, take_profit=120)
    order(-5, trail=0.25)
    order(-1, stop=80, reduce_only=False)
print([(o.id, o.type, o.stop, o.limit, o.reduce_only, o.parent) for o in ctx.orders])";
    let expected = [
        "0: []",
        r#"1: [(2, "trailing_stop", 82.5, None, True, None), (3, "stop", 80.0, None, False, None), (4, "stop", 90.0, None, True, 1), (5, "limit", None, 120.0, True, 1)]"#,
        r#"2: [(3, "stop", 80.0, None, False, None)]"#,
    ];
    assert_eq!(says(&[100, 110, 125], body), expected);
}

#[test]
fn only_the_newest_log_lines_are_returned() {
    let outcome = Rig::new(&sample()).play(&on_bar("print('x' * 600)"));
    assert_eq!((outcome.logs.len(), outcome.logs[0].bar.0, outcome.logs[0].text.len()), (1_000, 4_031, 500));
}

#[test]
fn a_script_means_the_same_however_its_editor_saved_it() {
    let clean = "def on_bar(ctx):\n    if True:  # it's so\n        print('a\tb',\n              1)\n";
    let tabs = "def on_bar(ctx):\n\tif True:\t# it's so\n\t\tprint('a\tb',\n\t\t      1)";
    let mut rig = Rig::new(&flat(&[1]));
    for source in [clean, tabs, &format!("\u{feff}{}", clean.replace('\n', "\r\n"))] {
        assert_eq!(printed(&rig.play(source)), ["0: a\tb 1"]);
    }
}

#[test]
fn parameters_take_the_type_of_their_default() {
    let source = "PARAMS = {'n': 1, 'x': 0.5, 'on': False, 'field': 'close'}\ndef on_bar(ctx): pass";
    let script = Rig::new(&[]).sandbox.compile("p.star", source).unwrap().unwrap();
    let set = |name: &str, value: &str| {
        script
            .params(&[(name.into(), value.into())])
            .map(|params| params[name].clone())
            .map_err(|error| error.to_string())
    };
    assert_eq!(set("n", "7"), Ok(Param::Int(7)));
    assert_eq!(set("n", "0.5"), Ok(Param::Float(0.5)));
    assert_eq!(set("x", "2"), Ok(Param::Float(2.0)));
    assert_eq!(set("on", "True"), Ok(Param::Bool(true)));
    assert_eq!(set("field", "7"), Ok(Param::Text("7".into())));
    assert!(set("x", "nan").unwrap_err().contains("must be a number"));
    assert!(set("feild", "low").unwrap_err().contains(r#"did you mean "field""#));
}

#[test]
fn compile_errors_name_the_line_and_the_cure() {
    let mut rig = Rig::new(&[]);
    let valid = on_bar("pass");
    for (source, line, message) in [
        (on_bar("x = 1\nordr_target(x)"), Some(3), "did you mean `order_target`"),
        (on_bar("if 1\n    pass"), Some(2), "Parse error"),
        (on_bar("while True:\n    pass"), Some(2), "no `while`"),
        (on_bar("x = 2 ** 3"), Some(2), "pow(x, y)"),
        (on_bar("x = ctx is None"), Some(2), "no `is`"),
        (on_bar("open('prices.csv')"), Some(2), "`open` not found"),
        (format!("import time\n{valid}"), Some(1), "cannot import"),
        (format!("load('a.star', 'b')\n{valid}"), Some(1), "cannot import"),
        (format!("{valid}\tpass"), Some(3), "both tabs and spaces"),
        (format!("{valid}X = sma(3)"), Some(3), "only inside on_bar"),
        (format!("{valid}PARAMS = {{'a': [1]}}"), Some(3), "parameter a must be"),
        (format!("{valid}PARAMS = {{'a b': 1}}"), Some(3), "letters, digits and underscores"),
        (format!("{valid}X = [0] * 1000000000"), None, "MiB of memory"),
        (format!("{valid}X = max(range(2000000000))"), None, "CPU time"),
        (format!("{valid}{}", "#".repeat(40_000)), None, "the limit is 32768"),
        (format!("{valid}WARMUP = -1"), Some(3), "WARMUP must be a whole number"),
        (format!("{valid}TIMEZONE = 'New York'"), Some(3), "TIMEZONE must name a zone"),
        ("def onbar(ctx): pass".into(), Some(1), "did you mean `on_bar`"),
        ("def on_bar(): pass".into(), Some(1), "one argument"),
        (String::new(), None, "no `def on_bar(ctx):`"),
    ] {
        let error = rig.sandbox.compile("bad.star", &source).unwrap().unwrap_err();
        assert!(error.line == line && error.message.contains(message), "expected {message:?} on {line:?}: {error}");
    }
    // The parser may or may not get through this, but the parent must.
    _ = rig.sandbox.compile("deep.star", &format!("{valid}X = {}{}", "[".repeat(16_000), "]".repeat(16_000))).unwrap();
    rig.sandbox.compile("good.star", &valid).unwrap().unwrap();
}
