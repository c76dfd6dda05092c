//! A result depends on the bars so far, and on nothing else.

use std::sync::Arc;

use picket_strategy::{Allowance, Input, Job, Outcome, RunOptions, Sandbox};
use picket_trading::{Account, AccountId, BarNumber, Command, Listing, Load, Moment, Money, Scene, SymbolId, Universe};
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

use super::rig::{JUDGE, Rig, bar_range, flat, on_bar, sample};
use crate::support::PICKET;

const BARS: u64 = 400;

/// Its short periods move the recursions' anchors many times within the bars.
pub const BUSY: &str = r#"
PARAMS = {"n": 2}
def on_bar(ctx):
    n = ctx.params.n
    ctx.state["sum"] = ctx.state.get("sum", 0.0) + ema(n) + rsi(n, ago=3) + adx(n) + macd(n, 5, 2)[2] + obv()
    if ctx.fills or ctx.rejections:
        print(ctx.fills, ctx.rejections)
    if crossed_above(ema(n), sma(9)):
        order(30, limit=ctx.bar.close - atr(n), bars=3)
    elif crossed_below(ctx.bar.close, wma(7)):
        order(-20, stop=ctx.bar.low)
    elif ctx.bar.weekday == 4:
        cancel_all()
        order_target_percent(stochastic(n)[0] / 100 - 0.5)
"#;

fn join(joined: &mut Outcome, part: Outcome) {
    joined.intents.extend(part.intents);
    joined.reports.extend(part.reports);
    joined.logs.extend(part.logs);
    joined.trace.extend(part.trace);
    joined.evaluations += part.evaluations;
}

proptest! {
    #![proptest_config(Config { cases: 12, rng_seed: RngSeed::Fixed(5), failure_persistence: None, ..Config::default() })]

    #[test]
    fn batches_and_restarts_change_nothing(cuts in prop::collection::btree_map(1..BARS, prop::bool::weighted(0.2), 0..40)) {
        let mut rig = Rig::new(&sample()[..BARS as usize]);
        let mut job = rig.sweep(BUSY, "n", 2..32).remove(0);
        let whole = rig.run(&job);
        prop_assert!(whole.quarantines.is_empty() && whole.intents.len() > 1_000);

        let (mut joined, mut from) = (Outcome::default(), 0);
        job.inputs.pop();
        for (to, restart) in cuts.into_iter().chain([(BARS, true)]) {
            if restart || from == 0 {
                rig.sandbox = Sandbox::new(PICKET.into());
            }
            job.inputs.push(bar_range(from..to));
            let part = rig.run(&job);
            job = Job { state: part.state.clone().or(job.state), inputs: Vec::new(), ..job };
            join(&mut joined, part);
            from = to;
        }
        let same = Outcome { state: job.state, ..joined } == whole;
        prop_assert!(same);
    }

    #[test]
    fn a_run_that_stops_wherever_its_allowance_ends_changes_nothing(rows in prop::collection::vec(1..120usize, 1..9)) {
        let mut rig = Rig::new(&sample()[..120]);
        let mut job = rig.sweep(BUSY, "n", 2..32).remove(0);
        let pause = Command::Pause(vec![AccountId(103), AccountId(120)]);
        job.inputs.splice(1.., [bar_range(0..70), Input::Command { from_bar: BarNumber(70), command: pause }, bar_range(70..120)]);
        let whole = rig.run(&job);

        let (mut joined, mut inside_a_bar) = (Outcome::default(), 0);
        for rows in rows.into_iter().cycle() {
            let allowance = Allowance { load: Load::rows(rows), ..Allowance::UNLIMITED };
            let part = rig.run_all(std::slice::from_ref(&job), RunOptions { allowance: Some(allowance), ..JUDGE }).remove(0);
            // One more call of this script, and its chunk's state, make less than this.
            prop_assert!(part.usage.load < Load::rows(rows + 20), "{:?} for {rows} rows", part.usage.load);
            inside_a_bar += usize::from(matches!(part.rest.first(), Some(Input::Part { .. })));
            job = Job { state: part.state.clone().or(job.state), inputs: part.rest.clone(), ..job };
            join(&mut joined, part);
            if job.inputs.is_empty() {
                break;
            }
        }
        let same = Outcome { state: job.state, ..joined } == whole;
        prop_assert!(same && inside_a_bar > 5);
    }
}

#[test]
fn later_bars_change_no_earlier_decision() {
    let real = &sample()[..300];
    let mut other = real.to_vec();
    for (bar, source) in other[200..].iter_mut().zip(real) {
        *bar = picket_trading::Bar { time: bar.time, ..*source };
    }
    let [real, other] = [real, &other].map(|bars| Rig::new(bars).play(BUSY));
    let early = |outcome: &Outcome| {
        let intents: Vec<_> = outcome.intents.iter().filter(|intent| intent.from_bar.0 <= 200).cloned().collect();
        (intents, outcome.trace.iter().filter(|change| change.bar.0 < 200).cloned().collect::<Vec<_>>())
    };
    assert_eq!(early(&real), early(&other));
    assert_ne!(real.intents, other.intents);
}

#[test]
fn a_late_starter_reads_the_same_values_at_once() {
    let bars = sample();
    let source = on_bar("print(ema(20), rsi(14), adx(14), macd(), atr(14, ago=7), sma(200), obv())");
    let from_the_start = Rig::new(&bars).play(&source).logs;
    let mut rig = Rig::new(&bars);
    let mut late = rig.job(&source);
    late.inputs[1] = bar_range(5_000..5_031);
    assert_eq!(rig.run(&late).logs, from_the_start[from_the_start.len() - 31..]);
}

#[test]
fn the_intents_alone_rebuild_the_account() {
    let bars = &sample()[..300];
    let outcome = Rig::new(bars).play(BUSY);
    let (symbol, timeframe) = (SymbolId(1), "1d".parse().unwrap());
    let universe = Arc::new(Universe::new(vec![Listing { symbol, stream: super::rig::STREAM, name: String::new() }]));
    let (mut book, mut reports) = (Account::open(Money::whole(100_000), Default::default()), Vec::new());
    for (next, bar) in (1..).zip(bars) {
        let mut scene =
            Scene::new(universe.clone(), Arc::new(Moment::of_bar(BarNumber(next - 1), bar.time)), timeframe);
        scene.cover(&[symbol], |_, _| *bar);
        book.pass(&scene, &mut reports);
        for intent in outcome.intents.iter().filter(|intent| intent.from_bar.0 == next) {
            assert_eq!(intent.believed, book.belief(&universe));
            book.act(&intent.action, &scene, &mut reports);
        }
    }
    assert_eq!(reports, outcome.reports.iter().map(|(_, report)| *report).collect::<Vec<_>>());
}

#[test]
fn state_is_small_and_a_quiet_bar_leaves_it_unchanged() {
    let mut rig = Rig::new(&flat(&[100; 9]));
    let source = on_bar("order_target(10)") + "PARAMS = {'fast': 10, 'slow': 30, 'size': 10}";
    let mut job = rig.sweep(&source, "fast", 0..64).remove(0);
    job.inputs[1] = bar_range(0..4);
    let state = rig.run(&job).state.unwrap();
    assert!(state.as_bytes().len() <= 64 * 80, "{} bytes", state.as_bytes().len());
    let nobody = Input::Command { from_bar: BarNumber(4), command: Command::Resume(Vec::new()) };
    let quiet = rig.run(&Job { state: Some(state), inputs: vec![nobody, bar_range(4..9)], ..job });
    assert_eq!((quiet.state, quiet.evaluations), (None, 64 * 5));
}

#[test]
fn a_call_has_its_whole_budget_whatever_ran_before_it() {
    let mut rig = Rig::new(&flat(&[100; 2]));
    for (work, reason) in [("for i in range(n):\n    pass", "steps"), ("x = [0] * n", "MiB")] {
        // Light calls come between the heavy ones, and leave their counts behind.
        let body = format!("n = 20000 if ctx.params.k % 2 else ctx.params.k // 2\nunused = {{}}\n{work}");
        let source = on_bar(&body) + "PARAMS = {'k': 0}";
        let mut failed = |values: std::ops::Range<u64>| -> Vec<u64> {
            let (first, jobs) = (values.start, rig.sweep(&source, "k", values));
            let failed = rig.run_all(&jobs, RunOptions { judge: false, ..JUDGE }).remove(0).quarantines;
            assert!(failed.iter().all(|it| it.reason.contains(reason) && it.bar.0 == 0), "{failed:?}");
            failed.iter().map(|it| first + it.account.0 % 100).collect()
        };
        let (mut fits, mut fails) = (900_000, 4_200_000);
        while fails - fits > 1 {
            let middle = (fits + fails) / 2;
            *(if failed(2 * middle..2 * middle + 1).is_empty() { &mut fits } else { &mut fails }) = middle;
        }
        assert_eq!(failed(2 * fits - 3..2 * fails + 4), [2 * fails, 2 * fails + 2]);
    }
}
