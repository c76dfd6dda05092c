//! The compiled path gives what the interpreter gives, and takes ordinary scripts.

use picket_strategy::{Allowance, Input, Job, Outcome, RunOptions, Strikes, Usage};
use picket_trading::{BarNumber, Command, Member};
use rand::SeedableRng;
use rand::rngs::StdRng;

use super::random_scripts;
use super::rig::{JUDGE, Rig, bar_range, flat, on_bar, sample};
use crate::support::{in_checkout, picket};

/// Of the calls that a job made.
#[derive(Debug, Default)]
struct Tally {
    calls: u64,
    handed_over: u64,
    skipped: u64,
}

/// Orders, reports, the state's bytes after every change, logs, errors and their lines, and the load must all be equal.
fn on_both_paths(rig: &mut Rig, job: &Job, source: &str) -> (Outcome, Tally) {
    let [(compiled, used), (interpreted, all)] = [false, true].map(|interpret| {
        rig.strikes = Strikes::default();
        let options = RunOptions { interpret, allowance: Some(Allowance::UNLIMITED), ..JUDGE };
        let mut outcome = rig.run_all(std::slice::from_ref(job), options).remove(0);
        let usage = outcome.usage.clone();
        outcome.usage = Usage { load: usage.load, turns: usage.turns, ..Usage::default() };
        (outcome, usage)
    });
    assert_eq!(compiled.quarantines, interpreted.quarantines, "in\n{source}");
    let differing = compiled.logs.iter().zip(&interpreted.logs).find(|(one, other)| one != other);
    assert_eq!(differing, None, "in\n{source}");
    assert!(compiled == interpreted, "the paths differ in\n{source}");
    (compiled, Tally { calls: all.calls, handed_over: used.interpreted, skipped: all.calls - used.calls })
}

fn play(rig: &mut Rig, source: &str) -> (Outcome, Tally) {
    let job = rig.job(source);
    on_both_paths(rig, &job, source)
}

/// `PICKET_SCRIPT_SEEDS` tries more.
fn seeds() -> u64 {
    std::env::var("PICKET_SCRIPT_SEEDS").map_or(400, |count| count.parse().unwrap())
}

/// Runs two scripts for each seed, of which the second takes over the state of the first. After each `stretch` of
/// bars, those that have failed are resumed.
fn compare_random(write: fn(&mut StdRng) -> String, stretch: u64, stretches: u64) -> Tally {
    let (mut all, [mut intents, mut failures, mut changes]) = (Tally::default(), [0; 3]);
    for seed in 0..seeds() {
        let random = &mut StdRng::seed_from_u64(seed);
        let mut rig = Rig::new(&random_scripts::bars(random, (stretch * stretches) as i64));
        let [first, second] = [(); 2].map(|()| write(random));
        let mut job = rig.sweep(&first, "n", 1..5).remove(0);
        let script = rig.library.add_script(&second);
        let Some(Input::Command { command: Command::Start(start), .. }) = job.inputs.first_mut() else {
            unreachable!()
        };
        start.timeframe = "1h".parse().unwrap();
        let members: Vec<Member> = start.members.clone();
        job.inputs.truncate(1);
        for bar in (0..stretches).map(|count| count * stretch) {
            let command = match bar / stretch == stretches / 2 {
                true => Command::Update { script, members: members[1..].to_vec() },
                false => Command::Resume(members.iter().map(|member| member.account).collect()),
            };
            job.inputs.extend([Input::Command { from_bar: BarNumber(bar), command }, bar_range(bar..bar + stretch)]);
        }
        let (outcome, tally) = on_both_paths(&mut rig, &job, &format!("seed {seed}:\n{first}\nand then\n{second}"));
        all.calls += tally.calls;
        all.handed_over += tally.handed_over;
        all.skipped += tally.skipped;
        intents += outcome.intents.len();
        failures += outcome.quarantines.len();
        changes += outcome.trace.len();
    }
    println!("{all:?}, {intents} intents, {failures} failures, {changes} changes of state");
    assert!([intents, failures, changes].iter().all(|count| *count as u64 > seeds() / 2));
    all
}

#[test]
fn random_scripts_do_the_same_on_both_paths() {
    let tally = compare_random(random_scripts::script, 6, 15);
    assert!((tally.calls / 50..tally.calls / 4).contains(&tally.handed_over), "{tally:?}");
}

#[test]
fn calls_are_skipped_only_where_they_would_do_nothing() {
    let tally = compare_random(random_scripts::quiet_script, 80, 4);
    assert!(tally.skipped > tally.calls / 10, "{tally:?}");
}

#[test]
fn every_operator_treats_awkward_values_alike_on_both_paths() {
    const VALUES: &str = "0, 0.0, -0.0, 1, 1.0, -3, 2.5, -2.5, 2147483648, 9007199254740992, -9007199254740991, 1e308, \
                          1e308 * 10, 1e308 * 10 - 1e308 * 10, None, True, ''";
    let values: Vec<_> = VALUES.split(", ").collect();
    let returns = values.iter().enumerate().map(|(place, value)| format!("    if k == {place}: return {value}\n"));
    let head = format!("PARAMS = {{'k': 0}}\ndef pick(k):\n{}", String::from_iter(returns));
    let operators = "+ - * / // % < <= > >= == != and or".split(' ').map(|operator| format!("a {operator} b"));
    let of_two = "min max pow log round".split(' ').map(|name| format!("{name}(a, b)"));
    let of_one = "- + abs int float bool floor ceil round sqrt".split(' ').map(|name| format!("{name}(a)"));
    let (mut rig, count) = (Rig::new(&flat(&[100; 14])), values.len());
    // The values come from bar 4 on, so a look ahead meets them first. Bar 12 shows the result over a zero in the state.
    for operation in operators.chain(of_two).chain(of_one) {
        let body = format!(
            "k, n = ctx.params.k, ctx.bar.number\n\
             a, b = (pick(k // {count}), pick(k % {count})) if n > 3 else (1, 2)\n\
             result = {operation}\n\
             if n == 11: ctx.state['kept'] = 0.0\n\
             if n == 12: ctx.state['kept'] = result\n\
             if n == 12 or n == 9 and result or n == 10 and result == 1: print(result)"
        );
        let source = head.clone() + &on_bar(&body);
        let jobs = rig.sweep(&source, "k", 0..(count * count) as u64);
        let skipped: u64 = jobs.iter().map(|job| on_both_paths(&mut rig, job, &source).1.skipped).sum();
        assert!(skipped > 500, "{operation}: {skipped}");
    }
}

#[test]
fn every_example_on_one_symbol_is_compiled_whole() {
    let (mut rig, mut compiled) = (Rig::new(&sample()[..1_500]), 0);
    for entry in std::fs::read_dir(in_checkout("examples")).unwrap() {
        let path = entry.unwrap().path();
        let source = std::fs::read_to_string(&path).unwrap();
        if path.extension().is_some_and(|it| it == "star") && !source.contains("rebalance(") {
            let (outcome, tally) = play(&mut rig, &source);
            assert!(
                !outcome.intents.is_empty() && tally.calls > 1_000 && tally.handed_over == 0,
                "{path:?}: {tally:?}"
            );
            compiled += 1;
        }
    }
    assert_eq!(compiled, 7);
}

#[test]
fn each_budget_ends_at_the_same_call_on_both_paths() {
    let mut rig = Rig::new(&flat(&[100; 260]));
    let text = "x".repeat(4_000);
    // Each passes for some bars, and then needs one too many.
    for (body, reason) in [
        ("for i in range(ctx.bar.number * ctx.bar.number * 30000):\n    pass", "steps"),
        ("for i in range(ctx.bar.number - 100):\n    x = kama(1) + kama(2) + ema(200)", "read more than"),
        ("for i in range(ctx.bar.number + 95):\n    order(0)", "more than 100 orders"),
        ("for i in range(ctx.bar.number + 45):\n    print(i)", "more than 50 lines"),
        (
            &format!(
                "for key in ('a', 'b', 'c', 'd', 'e'):\n    if key not in ctx.state:\n        ctx.state[key] = '{text}'\n        break"
            ),
            "16 KiB",
        ),
        ("def down(n):\n    return down(n - 1) if n else 0\ndown(ctx.bar.number)", "nested its calls"),
        (
            "x = 0.5\nfor i in range(ctx.bar.number * ctx.bar.number * 20000):\n    x = x * 1.0 + 0.0 - 0.0 + 0.0",
            "MiB of memory",
        ),
        (
            &format!(
                "for own in {:?}:\n    if ctx.bar.number > 9:\n        bar(timeframe=own)",
                ["2d", "3d", "4d", "5d", "6d", "1w", "8d", "9d", "10d"]
            ),
            "timeframes",
        ),
    ] {
        let (outcome, tally) = play(&mut rig, &format!("WARMUP = 1\n{}", on_bar(body)));
        assert!(outcome.quarantines[0].reason.contains(reason), "{body}: {:?}", outcome.quarantines);
        assert!(tally.handed_over < tally.calls, "{body}: {tally:?}");
    }
}

#[test]
fn a_crossing_looks_through_as_many_ties_on_both_paths() {
    for (ties, logs) in [(999, 1), (1_000, 0)] {
        let prices: Vec<_> = [9].into_iter().chain(vec![10; ties]).chain([11]).collect();
        let (outcome, tally) =
            play(&mut Rig::new(&flat(&prices)), &on_bar("if crossed_above(ctx.bar.close, 10): print(1)"));
        assert_eq!((outcome.logs.len(), tally.handed_over), (logs, 0));
    }
}

#[test]
fn a_default_is_what_it_was_when_its_function_was_defined() {
    for (default, printed) in
        [("-2.5", "-2.5"), ("None", "None"), ("9007199254740992 + 1", "9007199254740993"), ("N", "1")]
    {
        let head = format!("N = 1\ndef get(value={default}):\n    return value\nN = 2\n");
        let source = head + &on_bar("if not ctx.cash:\n    get()\nprint(get())");
        assert_eq!(play(&mut Rig::new(&flat(&[1])), &source).0.logs[0].text, printed);
    }
}

#[test]
fn a_script_that_is_too_large_to_compile_still_runs() {
    let helper = |level| format!("def f{level}(x):\n    return f{0}(x) + f{0}(x) if x else 1\n", level + 1);
    let helpers = String::from_iter((0..14).map(helper)) + "def f14(x):\n    return 1\n";
    let doubling = "t = (1, 2)\n".to_owned() + &"t = (t, t)\n".repeat(60) + "if ctx.cash:\n    print(len(t))";
    let mut rig = Rig::new(&flat(&[1]));
    for (source, printed) in [(helpers + &on_bar("print(f0(ctx.cash))"), "16384"), (on_bar(&doubling), "2")] {
        let (outcome, tally) = play(&mut rig, &source);
        assert_eq!((outcome.logs[0].text.as_str(), tally.handed_over), (printed, 1));
    }
}

#[tokio::test]
async fn check_says_whether_a_script_compiles_and_which_lines_do_not() {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("idea.star").display().to_string();
    for (body, compiled, lines) in [
        ("order_target(1 if rsi(3) < 50 else 0)", true, vec![]),
        ("order_target(1)\nif ctx.fills:\n    print(ctx.fills[0].price)", true, vec!["4: the items of `ctx.fills`"]),
        ("x = 1\nprint(mean(history(3)))\nprint(sorted([x]))", false, vec!["3: `history`"]),
        (
            "def level():\n    return [x for x in [9]][0] * sma(2)\nprint(crossed_above(level(), 1))",
            false,
            vec!["3: a comprehension"],
        ),
    ] {
        std::fs::write(&file, on_bar(body)).unwrap();
        let text = picket(&["strategy", "check", &file]).await.success();
        let named: Vec<_> = text.lines().filter_map(|line| line.split_once("idea.star:")).map(|it| it.1).collect();
        assert_eq!(
            (text.contains("compiles"), text.contains("stays in the"), &named),
            (compiled, !compiled, &lines),
            "{text}"
        );
        let json = picket(&["strategy", "check", &file, "--json"]).await.json();
        assert!(json["compiled"] == compiled && json["interpreted"].as_array().unwrap().len() == lines.len(), "{json}");
    }
}
