//! Seeded scripts and bars. Most lines are ordinary; a few fail, or do what only the interpreter does.

use picket_trading::{Bar, Quantity, Time, Timeframe};
use rand::RngExt;
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;

/// In a form, each capital between angle brackets stands for a random part: `N` a number, `B` a condition, `S` any
/// scalar, `P` a period, `R` a reading, `V` a variable that is set, `K` a key of the state and `X` a block.
const NUMBERS: &[&str] = &[
    "(<N> + <N>)",
    "(<N> - <N>)",
    "(<N> * <N>)",
    "(<N> / (abs(<N>) + 1))",
    "(<N> // -3)",
    "(<N> % 2.5)",
    "(int(<N>) % -4)",
    "(int(<N>) // (ctx.params.n - 9))",
    "(-<N>)",
    "(+<N>)",
    "abs(<N>)",
    "min(<N>, <N>)",
    "max([<N>, <N>, 1, 1.0])",
    "sum((<N>, <N>))",
    "floor(<N>)",
    "ceil(<N>)",
    "round(<N>)",
    "round(<N>, digits=ctx.params.n - 3)",
    "float(<B>)",
    "int(<B>)",
    "sqrt(abs(<N>))",
    "log(abs(<N>) + 1, 3)",
    "pow(abs(<N>), 0.5)",
    "tanh(<N>)",
    "(<N> if <B> else <N>)",
    "(<N> or <N>)",
    "(<N> and <N>)",
    "(<N>, <N>)[-2]",
    "clamp(<N>)",
    "clamp(<N>, most=<N>)",
    "both(<N>)[1]",
    "(lambda x, y=<N>: x - y)(<N>)",
    "ctx.state.get(<K>, <N>)",
];
const PLAIN_NUMBERS: &[&str] = &[
    "<R>",
    "<R>",
    "<R>",
    "<R>",
    "<V>",
    "<V>",
    "<V>",
    "0",
    "1",
    "7",
    "100",
    "0.5",
    "-0.0",
    "3000000000",
    "PI",
    "LIMIT",
    "LEVELS[1]",
    "PARAMS['n']",
    "ctx.params.n",
    "ctx.params['x']",
    "ctx.position",
    "ctx.cash",
    "ctx.equity",
    "(ctx.entry_price or 0)",
    "len(ctx.orders)",
    "len(ctx.state)",
    "ctx.now.number",
    "ctx.bar.hour",
    "ctx.now.weekday",
];
const ODD_NUMBERS: &[&str] = &[
    "(<N> / <N>)",
    "(<N> // <N>)",
    "(<N> % <N>)",
    "(<S> + <S>)",
    "(-<S>)",
    "int(<S>)",
    "min(<S>, <S>)",
    "sum([<S>])",
    "log(<N>)",
    "round(<N>, <N>)",
    "(9007199254740992 + ctx.now.number - 40)",
    "(ctx.bar.time * ctx.bar.time * ctx.params.n)",
    "(1e308 * <N>)",
    "(1e308 * 10 - 1e308 * <N>)",
    "ctx.entry_price",
    "ctx.state[<K>]",
    "ctx.state.pop(<K>)",
    "sma(<N>)",
    "sma(2, ago=<N>)",
    "sma(1 + ctx.now.number * 2)",
    "mean(history(<P>))",
    "sma(2, lambda ago: rsi(3, ago=ago))",
    "sma(2, 'nothing')",
    "sma(2, timeframe=<S>)",
    "bar(0, 0).close",
    "clamp()",
    "maybe",
    "len(ctx.rejections or ctx.orders)",
];
const READINGS: &[&str] = &[
    "ctx.bar.close",
    "ctx.bar.hl2",
    "ctx.bar.volume",
    "ctx.bar.split",
    "bar(<P>).low",
    "bar(ago=1).day",
    "bar().dividend",
    "bar(timeframe='4h').close",
    "sma(<P>)",
    "sma(<P>, 'high', ago=2)",
    "sma(2, timeframe=ctx.params.longer)",
    "ema(period=<P>, field=ctx.params.field)",
    "rsi(<P>, symbol=None)",
    "atr(<P>)",
    "highest(<P>, ago=1)",
    "stddev(<P>)",
    "bollinger(<P>, ctx.params.x)[2]",
    "macd(2, <P>, 3)[1]",
    "stochastic_rsi(<P>, 3)[0]",
    "heikin_ashi()[3]",
    "sar()",
    "session_vwap()",
    "vwap(<P>)",
];
const PERIODS: &[&str] = &["1", "2", "3.0", "8", "ctx.params.n", "(ctx.params.n + 1)", "(2 if ctx.position else 4)"];
const CONDITIONS: &[&str] = &[
    "<N> < <N>",
    "<N> >= <N>",
    "<R> > <R>",
    "<R> <= <R>",
    "<N> == <N>",
    "<S> != <S>",
    "(not <B>)",
    "(<B> and <B>)",
    "(<B> or <B>)",
    "bool(<S>)",
    "<S> in (None, 'long', 1, <N>)",
    "<K> not in ctx.state",
    "(not ctx.fills)",
    "(not (ctx.rejections or ctx.orders))",
    "ctx.params.flag",
    "crossed_above(<R>, <R>)",
    "crossed_below(<R>, <N>)",
    "crossed_above(<V> + <R>, <V>)",
    "crossed_below(round(<R> / 4), 25)",
    "crossed_above(clamp(<R>, 101), 100)",
    "crossed_above(<R> + int(crossed_below(<R>, 100)), <R>)",
    "crossed_below(lambda ago: sma(<P>, ago=ago), <R>)",
    "rose_through(<R>, <N>)",
];
const SCALARS: &[&str] =
    &["<N>", "<N>", "(<B>)", "None", "''", "'long'", "ctx.params.field", "ctx.entry_price", "ctx.state.get('mode')"];
const STATEMENTS: &[&str] = &[
    "<V> = <N>",
    "<V> = <N>",
    "<V> += <N>",
    "<V>, <V> = <N>, <N>",
    "_, <V>, _ = bollinger(<P>)",
    "maybe = <N>",
    "print(<N>, <S>)",
    "print(<B>)",
    "ctx.state[<K>] = <N>",
    "ctx.state['mode'] = <S>",
    "ctx.state.setdefault('count', 0)\nctx.state['count'] += 1",
    "<V> = ctx.state.pop(<K>, 2)",
    "order_target(<N> % 20)",
    "order_target(0)",
    "order_target(ctx.params.n, trail=0.02, stop_loss=None)",
    "order_target_percent(tanh(<N>), take_profit=ctx.bar.close * 1.03)",
    "ctx.state['order'] = order(<N> % 9 - 4, limit=ctx.bar.low, bars=2, stop_loss=ctx.bar.low * 0.97)",
    "print(order(-3, stop=ctx.bar.low - 1, reduce_only=<B>))",
    "print(cancel(ctx.state.get('order')))",
    "cancel_all()",
];
const BLOCKS: &[&str] = &[
    "if <B>:\n<X>",
    "if <B>:\n<X>\nelse:\n<X>",
    "if <B>:\n<X>\nelif <S>:\n<X>\nelse:\n<X>",
    "if <B>:\n<X>\n    return",
    "for i in range(<P> > 2 and 3 or 0):\n    <V> += bar(i).close\n<X>",
    "for i in range(ctx.params.n, 0, -2):\n    if <B>:\n        continue\n<X>\n    if <B>:\n        break",
    "for <V> in (<N>, <N>):\n<X>",
    "def inner(by):\n    return <V> * by\n<X>\nprint(inner(<N>))",
];
const ODD_STATEMENTS: &[&str] = &[
    "ctx.state['list'] = [<N>, {'deep': (1, None)}]",
    "ctx.state[<K>] = <S>",
    "ctx.state[3] = 1 << 60",
    "order(<S>, limit=<S>, bars=<S>, reduce_only=<S>)",
    "order_target_percent(<N>, trail=<S>)",
    "cancel(<S>)",
    "for fill in ctx.fills:\n    print(fill.price)",
    "for i in range(<N> % 3):\n    pass",
    "print(<S> < <S>)",
    "print(crossed_above(<S>, <S>))",
    "fail('on purpose')",
];
const HEAD: &str = "
PARAMS = {'n': 3, 'x': 1.5, 'flag': True, 'field': 'low', 'longer': '2h'}
LIMIT = 50 * 2
LEVELS = [30, 70.5]
def clamp(value, most=99.5):
    if value > most:
        return most
    return value
def both(value):
    if value < 0:
        return -value, 0
    return value, value * 2
def rose_through(series, level):
    return crossed_above(series, level)
def on_bar(ctx):
    a, b, c = ctx.bar.close, 2, sma(2)
    if ctx.now.number % 7:
        maybe = 0
";

struct Writer<'r> {
    random: &'r mut StdRng,
    /// The chance that a part is one of the odd ones.
    oddness: f64,
}

fn indented(lines: &str) -> String {
    Vec::from_iter(lines.lines().map(|line| format!("    {line}"))).join("\n")
}

impl Writer<'_> {
    fn part(&mut self, kind: &str, depth: u32) -> String {
        let (is_odd, is_deep) = (self.random.random_bool(self.oddness), self.random.random_range(0..4) < depth);
        let forms = match kind {
            "X" => return indented(&Vec::from_iter((0..=depth / 2).map(|_| self.part("line", depth))).join("\n")),
            "line" if is_odd => ODD_STATEMENTS,
            "line" if is_deep => BLOCKS,
            "line" => STATEMENTS,
            "N" if is_odd => ODD_NUMBERS,
            "N" if is_deep => NUMBERS,
            "N" => PLAIN_NUMBERS,
            "B" if depth == 0 => &["<R> > <R>", "ctx.now.number % 3 == 0"],
            "B" => CONDITIONS,
            "S" => SCALARS,
            "R" => READINGS,
            "P" => PERIODS,
            "V" => &["a", "b", "c"],
            "K" => &["'first'", "'second'", "ctx.params.field"],
            _ => unreachable!("there is no part {kind}"),
        };
        let form = forms.choose(self.random).unwrap();
        self.fill(form, kind, depth)
    }

    fn fill(&mut self, mut rest: &str, kind: &str, depth: u32) -> String {
        let mut text = String::new();
        while let Some(at) = rest.as_bytes().windows(3).position(|it| it[0] == b'<' && it[2] == b'>') {
            let inner = &rest[at + 1..at + 2];
            let depth = if kind == "line" && inner != "X" { 2 } else { depth.saturating_sub(1) };
            text.extend([&rest[..at], &self.part(inner, depth)]);
            rest = &rest[at + 3..];
        }
        text + rest
    }
}

pub fn script(random: &mut StdRng) -> String {
    let zone = *["", "TIMEZONE = 'Asia/Kolkata'", "WARMUP = 3"].choose(random).unwrap();
    let mut writer = Writer { oddness: *[0.0, 0.01, 0.08].choose(random).unwrap(), random };
    let [first, second] = [(); 2].map(|()| writer.part("X", 2));
    format!("{zone}{HEAD}{first}\n{second}\n    print(a, b, c)\n")
}

/// One that does nothing on most bars.
pub fn quiet_script(random: &mut StdRng) -> String {
    let mut writer = Writer { oddness: *[0.0, 0.01, 0.08].choose(random).unwrap(), random };
    let form =
        "<V> = <N>\nif <B>:\n    <V> = <N>\nif <B> and <B>:\n    print(a, b, c)\n<X>\nelif <B> and <B> and <B>:\n<X>";
    format!("{HEAD}{}\n", indented(&writer.fill(form, "line", 1)))
}

/// Hourly, with whole prices near 100 so that they often tie, and now and then a split or a dividend.
pub fn bars(random: &mut StdRng, count: i64) -> Vec<Bar> {
    let (hour, mut close): (Timeframe, i32) = ("1h".parse().unwrap(), 100);
    let bar = |number| {
        let open = close;
        close = (close + random.random_range(-3..=3) * random.random_range(0..=1)).clamp(90, 110);
        let prices =
            [open, open.max(close) + random.random_range(0..2), open.min(close) - random.random_range(0..2), close];
        let time = Time::from_micros((480_000 + number) * hour.micros());
        Bar {
            split: random.random_bool(0.02).then(|| "1.05".parse().unwrap()),
            dividend: random.random_bool(0.03).then(|| "0.25".parse().unwrap()),
            ..Bar::new(
                time,
                prices.map(|it| it.to_string().parse().unwrap()),
                Quantity::whole(random.random_range(0..50)),
            )
        }
    };
    (0..count).map(bar).collect()
}
