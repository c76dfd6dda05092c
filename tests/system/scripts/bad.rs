//! A bad script stops alone.

use picket_strategy::{Job, Outcome, RunOptions, Strikes};
use picket_trading::{Action, Quantity, SweepId};

use super::rig::{JUDGE, Rig, fills, flat, on_bar, printed, sample};

const GOOD: &str = include_str!("../../../examples/sma_cross.star");
pub const ENDLESS: &str = "for i in range(2000000000): pass";
pub const HUGE: &str = "x = [0] * 1000000000";

/// A faulty line, which is line 3 of its script, then part of the reason and the line blamed.
const FAULTS: &[(&str, &str, u32)] = &[
    ("x = 1 // (ctx.bar.number - 40)", "division by zero", 3),
    ("fail('gave up\\0')", "gave up", 3),
    ("x = ctx.postion", "did you mean `position`", 3),
    ("x = ctx.bar.clse", "did you mean `close`", 3),
    ("x = sma(10, ago=-1)", "ago must be a whole number from 0", 3),
    ("x = bar(-1)", "ago must be a whole number from 0", 3),
    ("x = sma(0)", "a period must be a whole number from 1", 3),
    ("x = sma(3, 'last')", "no field \"last\"", 3),
    ("x = map(lambda f: f(sma(3), sma(5)), [crossed_above])", "pass a function", 3),
    (ENDLESS, "more than 1000000 steps", 3),
    ("x = [sma(30) for i in range(50000)]", "read more than 1000000 bars", 3),
    ("x = ['x' * (10000 + i) for i in range(5000)]", "more than 32 MiB", 3),
    (HUGE, "more than 128 MiB", 3),
    ("x = max(range(2000000000))", "ms of CPU time", 3),
    ("on_bar(ctx)", "more than 50 deep", 3),
    ("ctx.state['self'] = ctx.state", "nested more than 16 deep", 1),
    ("ctx.state['all'] = list(range(9000))", "ctx.state[\"all\"] takes the state past 16 KiB", 1),
    ("ctx.state['f'] = sma", "holds a function", 1),
    ("ctx.state['big'] = 1 << 70", "more than 64 bits", 1),
    ("ctx.state['x'] = [float('nan')]", "holds NaN", 1),
    ("order(float('nan'))", "must be a finite number", 3),
    ("order(1, limit=-5)", "is not a price", 3),
    ("order(1e30)", "too large", 3),
    ("order_target_percent(50)", "0.5 is 50%", 3),
    ("x = sqrt(-1)", "sqrt(-1) is not a finite number", 3),
    ("for i in range(100000): order(1)", "more than 100 orders", 3),
    ("for i in range(100000): print(i)", "more than 50 lines", 3),
];

fn failing_on_bar_40(fault: &str) -> String {
    on_bar(&format!("if ctx.bar.number != 40: return\n{fault}"))
}

fn rerun(rig: &mut Rig, jobs: &[Job], first: &[Outcome]) -> Vec<Outcome> {
    let obedient = |(job, outcome): (&Job, &Outcome)| Job { verdicts: outcome.verdicts.clone(), ..job.clone() };
    rig.run_all(&jobs.iter().zip(first).map(obedient).collect::<Vec<_>>(), RunOptions { judge: false, ..JUDGE })
}

#[test]
fn each_fault_quarantines_its_strategy_and_no_other() {
    let mut rig = Rig::new(&sample()[..200]);
    let neighbours = [rig.job(GOOD), rig.job(GOOD)];
    let undisturbed = rig.run_all(&neighbours, JUDGE);
    assert!(!fills(&undisturbed[0]).is_empty());
    for &(fault, reason, line) in FAULTS {
        let jobs = [neighbours[0].clone(), rig.job(&failing_on_bar_40(fault)), neighbours[1].clone()];
        let mut outcomes = rig.run_all(&jobs, JUDGE);
        assert_eq!(rerun(&mut rig, &jobs, &outcomes)[1].state, outcomes[1].state, "{fault}");
        let bad = outcomes.remove(1);
        let [stop] = &bad.quarantines[..] else { panic!("{fault}: {:?}", bad.quarantines) };
        assert!(stop.reason.contains(reason) && !stop.reason.contains('\0'), "{fault}: {stop:?}");
        assert_eq!((stop.bar.0, stop.line, bad.intents.len()), (40, Some(line), 0), "{fault}: {stop:?}");
        assert_eq!(outcomes, undisturbed, "{fault}");
    }
}

#[test]
fn work_that_the_interpreter_cannot_interrupt_ends_in_a_verdict() {
    let mut rig = Rig::new(&flat(&[1]));
    for body in [
        "x = 3\nfor i in range(64): x = x * x",
        "x = 'ab'\nfor i in range(64): x = x + x",
        "x = [1]\nfor i in range(64): x = [x, x]\nprint(x)",
        "x = ()\nfor i in range(300000): x = (((x,),),)\nfor i in range(1000): str(x)",
    ] {
        let job = rig.job(&on_bar(body));
        let outcome = rig.run(&job);
        assert_eq!((outcome.verdicts.len(), outcome.quarantines.len()), (1, 1), "{body}: {:?}", outcome.quarantines);
    }
}

#[test]
fn quarantine_cancels_orders_and_keeps_the_position_and_the_last_lines() {
    let body = "if ctx.bar.number == 0:\n    order(3)\n    order(1, limit=1)\nelse:\n    order(9)\n    print('why')\n    fail()";
    let mut rig = Rig::new(&flat(&[10; 4]));
    let job = rig.job(&on_bar(body));
    let outcome = rig.run(&job);
    let last =
        outcome.intents[2..].iter().map(|intent| (intent.from_bar.0, intent.action.clone(), intent.believed.positions));
    assert_eq!(last.collect::<Vec<_>>(), [(2, Action::CancelAll, Quantity::whole(3).units())]);
    assert_eq!((printed(&outcome), outcome.evaluations), (vec!["1: why".to_owned()], 2));
}

#[test]
fn a_sweep_of_bad_copies_is_struck_out_without_running_them_all() {
    for (fault, most_run) in [(ENDLESS, Strikes::THRESHOLD as usize), (HUGE, 3)] {
        let mut rig = Rig::new(&flat(&[10; 2]));
        let mut jobs = rig.sweep(&on_bar(fault), "", 0..10_000);
        let other_user = rig.job(&on_bar(fault));
        jobs.push(other_user);
        let outcomes = rig.run_all(&jobs, JUDGE);
        let stops: Vec<_> = outcomes.iter().flat_map(|outcome| &outcome.quarantines).collect();
        let tried = stops.iter().filter(|stop| !stop.reason.contains("its sweep")).count();
        assert_eq!((stops.len(), stops[10_000].line), (10_001, Some(2)));
        assert!((2..=most_run + 1).contains(&tried), "{tried} copies ran");

        let before = rig.strikes.clone();
        let again = rerun(&mut rig, &jobs[5..], &outcomes[5..]);
        assert!(again.iter().map(|outcome| &outcome.state).eq(outcomes[5..].iter().map(|outcome| &outcome.state)));
        assert_eq!(rig.strikes, before);
    }
}

#[test]
fn a_few_bad_values_leave_the_rest_of_their_sweep_alone() {
    let body = format!("if ctx.params.n < 5:\n    {ENDLESS}\nif ctx.params.n < 500: fail()");
    let mut rig = Rig::new(&flat(&[10; 3]));
    let jobs = rig.sweep(&(on_bar(&body) + "PARAMS = {'n': 0}"), "n", 0..600);
    let outcomes = rig.run_all(&jobs, JUDGE);
    assert_eq!(outcomes.iter().map(|outcome| outcome.quarantines.len()).sum::<usize>(), 500);
    assert!((5..Strikes::THRESHOLD).contains(&rig.strikes.0[&SweepId(0)]));
}
