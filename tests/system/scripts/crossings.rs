//! A side of a crossing means what its `lambda ago:` form means, however it is written.

use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};

use super::rig::{Rig, flat, on_bar, printed, sample, says};

#[test]
fn crossings_look_through_ties_and_need_no_earlier_call() {
    let prices = [12, 9, 10, 10, 11, 10, 12, 8, 10, 9];
    for series in ["ctx.bar.close", "sma(1)", "bollinger(1)[1]", "lambda ago: bar(ago).close + 0.0"] {
        let body =
            format!("x = {series}\nif crossed_above(x, 10): print('up')\nelif crossed_below(x, 10.0): print('down')");
        assert_eq!(says(&prices, &body), ["1: down", "4: up", "7: down"], "{series}");
    }
    assert_eq!(says(&prices, "if crossed_above(bar(2).close, 10): print('up')"), ["6: up"]);
}

#[test]
fn sides_that_have_tied_since_their_first_bar_have_not_crossed() {
    for side in ["sma(2) + 0", "lambda ago: sma(2, ago=ago)"] {
        let body = format!("order(1)\nprint(crossed_above({side}, 10))");
        assert_eq!(says(&[10, 10, 10, 12], &body), ["2: False", "3: False"]);
    }
}

/// Writes one value twice: as a script would, and as a function of `ago`.
struct Writer {
    random: StdRng,
    /// What the first form needs before it, and what it needs at the top level.
    statements: Vec<String>,
    helpers: Vec<String>,
}

impl Writer {
    fn reading(&mut self) -> (String, String) {
        let (n, field) =
            (self.random.random_range(2..9), ["open", "high", "low", "close"].choose(&mut self.random).unwrap());
        let name = ["sma", "ema", "highest", "lowest"].choose(&mut self.random).unwrap();
        match self.random.random_range(0..5) {
            0 => (format!("ctx.bar.{field}"), format!("bar(ago).{field}")),
            1 => (format!("bar({n}).{field}"), format!("bar({n} + ago).{field}")),
            2 => (format!("bollinger({n}, 0.5)[0]"), format!("bollinger({n}, 0.5, ago=ago)[0]")),
            3 => (format!("mean(history({n}, ago=1))"), format!("mean(history({n}, ago=ago + 1))")),
            _ => (format!("{name}({n}, '{field}')"), format!("{name}({n}, '{field}', ago=ago)")),
        }
    }

    fn value(&mut self, depth: u32) -> (String, String) {
        if depth == 0 {
            return self.reading();
        }
        let [(a, a_ago), (b, b_ago), (c, c_ago)] = [depth - 1, depth - 1, 0].map(|depth| self.value(depth));
        let shape = *[
            "max(A, B)",
            "min([A, B])",
            "(A + B) / 2",
            "floor(A / 20) * 20",
            "int(A)",
            "A * ctx.params.scale",
            "(A if C > B else B)",
            "(A) + (B - C) * 0.5",
            "A + abs(-(B) + C)",
        ]
        .choose(&mut self.random)
        .unwrap();
        let fill = |[a, b, c]: [&str; 3]| {
            shape
                .chars()
                .map(|it| match it {
                    'A' => format!("({a})"),
                    'B' => format!("({b})"),
                    'C' => format!("({c})"),
                    _ => it.into(),
                })
                .collect::<String>()
        };
        let (plain, with_ago) = (fill([&a, &b, &c]), fill([&a_ago, &b_ago, &c_ago]));
        let name = format!("v{}", self.statements.len() + self.helpers.len());
        match self.random.random_range(0..8) {
            0 => self.statements.push(format!("{name} = {plain}")),
            1 => self.statements.push(format!("{name}, _ = {plain}, 1\n{name} += 7\n{name} = {name} * 1")),
            2 => self
                .statements
                .push(format!("{name} = []\nfor i in range(2):\n    {name}.append({plain})\n{name} = {name}[1]")),
            3 => {
                self.statements.push(format!(
                    "{name} = {c}\nif {b} > {name}:  # so\n    ctx.state['n'] = 1\n    {name} = {plain}"
                ));
                return (name, format!("({with_ago} if {b_ago} > {c_ago} else {c_ago})"));
            }
            4 => {
                self.helpers.push(format!(
                    "def {name}(ctx, x):\n    if x > ctx.bar.close:\n        return x\n    return sma(2)\n"
                ));
                return (
                    format!("{name}(ctx, {plain})"),
                    format!("({with_ago} if {with_ago} > bar(ago).close else sma(2, ago=ago))"),
                );
            }
            _ => return (plain, with_ago),
        }
        let is_raised = self.statements.last().is_some_and(|last| last.contains("+= 7"));
        (name, if is_raised { format!("{with_ago} + 7") } else { with_ago })
    }
}

#[test]
fn a_crossing_of_a_random_expression_equals_its_lambda_form() {
    let (mut rig, mut crossings) = (Rig::new(&sample()[..120]), 0);
    for seed in 0..150 {
        let mut writer = Writer { random: StdRng::seed_from_u64(seed), statements: Vec::new(), helpers: Vec::new() };
        let [(a, a_ago), (b, b_ago)] = [2, 1].map(|depth| writer.value(depth));
        let body = format!(
            "{}\nfor plain, with_ago in [\n  (crossed_above({a}, {b}), crossed_above(lambda ago: {a_ago}, lambda ago: {b_ago})),\n  \
             (under({a}, b={b}), crossed_below(lambda ago: {a_ago}, lambda ago: {b_ago}))]:\n    if plain or with_ago: print(plain == with_ago)",
            writer.statements.join("\n")
        );
        let source = format!(
            "PARAMS = {{'scale': 1.002}}\ndef under(a, b):\n    return crossed_below(a, b)\n{}{}",
            writer.helpers.concat(),
            on_bar(&body)
        );
        let lines = printed(&rig.play(&source));
        assert!(lines.iter().all(|line| line.ends_with("True")), "{lines:?} from\n{source}");
        crossings += lines.len();
    }
    assert!(crossings > 1_500, "the cases are too tame: {crossings} crossings");
}

const HELPERS: &str = "
LEVEL = 1300.5
PARAMS = {'long': True}
def rises(series, over, margin=0.0, **ignored):
    line = over + margin
    return crossed_above(series, line)
def outer(a, *, b):
    return rises(a, b)
def noisy():
    print('called')
    return sma(5)
def fill(averages):
    averages.append(sma(5))
def count(ctx):
    ctx.state['n'] = ctx.state.get('n', 0) + 1
    return sma(5)
def buy():
    order(1)
    return sma(5)
";

#[test]
fn a_side_may_come_through_variables_loops_and_helpers() {
    let mut rig = Rig::new(&sample()[..300]);
    let mut days = |body: &str| {
        let lines =
            printed(&rig.play(&format!("WARMUP = 12\n{HELPERS}{}", on_bar(&format!("{body}\nif hit: print('hit')")))));
        lines.into_iter().filter(|line| line.ends_with("hit")).collect::<Vec<_>>()
    };
    let of_series = [
        "hit = outer(ctx.bar.close, b=sma(5))",
        "hit = rises(ctx.bar.close, sma(5) - 3, margin=3.0)",
        "b = ctx.bar\nhit = crossed_above(b.close, noisy())",
        "n = 5\nx = sma(n)\nn = 9\nhit = crossed_above(ctx.bar.close, x) and n",
        "x = sma(5)\nhit = crossed_above(ctx.bar.close, x)\nx = 0",
        "for n in [5]:\n    x = sma(n)\n    hit = crossed_above(ctx.bar.close, x)",
        "for name, x in {'a': sma(9), 'b': sma(5)}.items():\n    hit = crossed_above(ctx.bar.close, x)",
        "hit = [crossed_above(ctx.bar.close, x) for x in ([sma(5)]) + ([sma(9)])][0]",
        "hit = map(lambda n: crossed_above(ctx.bar.close, sma(n)), [5])[0]",
        "all = {}\nall['x'] = sma(5)\nhit = crossed_above(ctx.bar.close, all['x'])",
        "all = []\nfill(all)\nhit = crossed_above(ctx.bar.close, all[0])",
        "cross = crossed_above if ctx.params.long else crossed_below\nhit = cross(ctx.bar.close, sma(5))",
        "x = sma(5)\ndef test():\n    return crossed_above(ctx.bar.close, x)\nhit = test()",
        "def line(n):\n    return sma(n)\nhit = crossed_above(ctx.bar.close, line(5))",
        "if ctx.params.long == 3: x = 1\nelif ctx.params.long:\n    x = sma(5)\nelse: return\nhit = crossed_above(ctx.bar.close, x)",
        "k = ctx.state.get('k', 1)\nctx.state['k'] = k + 1\nhit = crossed_above(ctx.bar.close, sma(5) + k * 0)",
        "up = crossed_above(ctx.bar.close, sma(5))\nhit = crossed_above(1 if up else 0, 0.5)",
        "hit = crossed_above(\n    ctx.bar.close,  # (\n    sma(5),\n)",
    ];
    let of_level = [
        "hit = crossed_above(ctx.bar.close, LEVEL)",
        "level = ctx.cash / 100 + 300.5\nhit = rises(ctx.bar.close, level)",
        "if not ctx.state: ctx.state['at'] = ctx.bar.close * 0 + LEVEL\nhit = crossed_above(ctx.bar.close, ctx.state['at'] * 1)",
        "s = ctx.state\ns['last'] = ctx.bar.close\nhit = crossed_above(ctx.bar.close, s.setdefault('at', LEVEL))",
    ];
    for (other, bodies) in [("sma(5, ago=ago)", &of_series[..]), ("LEVEL", &of_level)] {
        let expected = days(&format!("hit = crossed_above(lambda ago: bar(ago).close, lambda ago: {other})"));
        assert!(expected.len() > 3);
        bodies.iter().for_each(|body| assert_eq!(days(body), expected, "{body}"));
    }
}

#[test]
fn a_side_whose_past_cannot_be_told_is_an_error_at_its_line() {
    let mut rig = Rig::new(&flat(&[9, 8, 7, 6, 5, 4, 3, 9, 9]));
    let first_line = HELPERS.lines().count() as u32 + 2;
    for body in [
        "ctx.state['e'] = ctx.state.get('e', 9) * 0.9 + ctx.bar.close * 0.1\ncrossed_above(ctx.bar.close, ctx.state['e'])",
        "seen = ctx.state.setdefault('seen', []); seen.append(ctx.bar.close)\ncrossed_above(ctx.bar.close, mean(seen))",
        "last = ctx.state.get('last', 0)\ncrossed_above(ctx.bar.close, last); ctx.state['last'] = ctx.bar.close",
        "pass\ncrossed_above(ctx.bar.close, count(ctx))",
        "pass\ncrossed_above(ctx.bar.close, buy())",
        "x = 0\nfor n in [2, 3]: crossed_above(ctx.bar.close, x); x = sma(n)",
        "a = [0]; b = a; b[0] = sma(5)\ncrossed_above(ctx.bar.close, a[0])",
        "a = [0]; both = {'a': a}; both['a'][0] = sma(5)\ncrossed_above(ctx.bar.close, a[0])",
        "pass\nmap(lambda x: crossed_above(ctx.bar.close, x), [sma(5)])",
        "sides = [ctx.bar.close, sma(5)]\ncrossed_above(*sides)",
    ] {
        let job = rig.job(&format!("{HELPERS}{}", on_bar(body)));
        let stops = rig.run(&job).quarantines;
        let is_told =
            stops.first().is_some_and(|stop| stop.line == Some(first_line + 1) && stop.reason.contains("`lambda ago:"));
        assert!(is_told, "{body}\n{stops:?}");
    }
}
