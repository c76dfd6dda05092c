//! Commands, as the step function obeys them.

use picket_strategy::{Input, Outcome};
use picket_trading::{Account, AccountId, Action, BarNumber, Command, Member, Money, Param, Params, Quantity};

use super::rig::{Rig, bar_range, fills, flat, on_bar, printed};

const ID: AccountId = AccountId(100);

/// Each command applies from the bar that it is paired with.
fn steered(rig: &mut Rig, body: &str, commands: Vec<(u64, Command)>) -> Outcome {
    let mut job = rig.job(&on_bar(body));
    job.inputs.pop();
    let mut from = 0;
    for (from_bar, command) in commands {
        job.inputs.extend([bar_range(from..from_bar), Input::Command { from_bar: BarNumber(from_bar), command }]);
        from = from_bar;
    }
    job.inputs.push(bar_range(from..rig.bars));
    rig.run(&job)
}

fn stop(flatten: bool) -> Command {
    Command::Stop { accounts: vec![ID], flatten }
}

#[test]
fn orders_work_through_a_pause_and_their_fills_are_seen_after_it() {
    let body = "if ctx.bar.number == 0: order(1, limit=8)\nprint(len(ctx.fills))";
    let commands = vec![(1, Command::Pause(vec![ID])), (3, Command::Resume(vec![ID]))];
    assert_eq!(printed(&steered(&mut Rig::new(&flat(&[10, 8, 9, 9, 9])), body, commands)), ["0: 0", "3: 1", "4: 0"]);
}

#[test]
fn stopping_is_final_and_flattening_happens_once() {
    let body = "order_target(5)\norder(1, limit=1)";
    let commands = vec![(2, stop(false)), (3, Command::Resume(vec![ID])), (4, stop(true)), (4, stop(true))];
    let outcome = steered(&mut Rig::new(&flat(&[10, 11, 12, 13, 14, 15])), body, commands);
    let traded: Vec<_> = fills(&outcome).iter().map(|fill| format!("{} at {}", fill.quantity, fill.price)).collect();
    assert_eq!(traded, ["5 at 11", "-5 at 14"]);
    assert_eq!(
        (outcome.evaluations, outcome.intents[3].action.clone(), outcome.intents[3].from_bar),
        (2, Action::CancelAll, BarNumber(2))
    );
    assert_eq!(steered(&mut Rig::new(&flat(&[10])), body, vec![(0, stop(true))]).intents, []);
}

#[test]
fn an_update_lifts_a_quarantine_and_keeps_account_and_state() {
    let mut rig = Rig::new(&flat(&[10; 4]));
    let script = rig.library.add_script(&on_bar("print(ctx.state, ctx.position, ctx.params.tag)"));
    let members = vec![Member { account: ID, params: Params::from([("tag".into(), Param::Int(7))]) }];
    let body = "if ctx.position: fail()\nctx.state['a'] = 1\norder(2)";
    let outcome = steered(&mut rig, body, vec![(3, Command::Update { script, members })]);
    assert_eq!((printed(&outcome), outcome.quarantines.len()), (vec![r#"3: {"a": 1} 2.0 7"#.to_owned()], 1));
}

#[test]
fn a_rejoin_adopts_the_book() {
    let book = Box::new(Account::open(Money::whole(55), Default::default()));
    let commands = vec![(0, Command::Pause(vec![ID])), (1, Command::Rejoin(ID, book))];
    let outcome = steered(&mut Rig::new(&flat(&[10; 2])), "print(ctx.cash)", commands);
    assert_eq!(printed(&outcome), ["1: 55.0"]);
    let intents: Vec<_> = outcome.intents.iter().map(|it| (it.action.clone(), it.from_bar, it.believed.cash)).collect();
    assert_eq!(intents, [(Action::Rejoin, BarNumber(1), Money::whole(55))]);
}

#[test]
fn a_closed_out_account_is_no_longer_called() {
    let outcome = steered(&mut Rig::new(&flat(&[10, 10, 25, 25, 25])), "order_target(-10000)", Vec::new());
    assert_eq!((outcome.evaluations, fills(&outcome)[1].quantity), (2, Quantity::whole(10_000)));
}
