//! A few seeds, that they repeat, and that they find mistakes.
#![allow(unused_crate_dependencies, reason = "they are the binary's")]

use std::process::Command;

struct Output {
    passed: bool,
    text: String,
}

fn simulate(mistake: &str, arguments: &[&str]) -> Output {
    let mut command = Command::new(env!("CARGO_BIN_EXE_picket-simulation"));
    let output = command.args(arguments).env("PICKET_MISTAKE", mistake).output().unwrap();
    let text = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
    Output { passed: output.status.success(), text }
}

impl Output {
    fn line(&self, start: &str) -> &str {
        let line = self.text.lines().find(|line| line.starts_with(start));
        line.unwrap_or_else(|| panic!("no line starts with {start:?} in:\n{}", self.text))
    }
}

#[test]
fn seeds_meet_every_fault_change_no_result_and_repeat() {
    let all = simulate("", &["1..12", "--jobs", "2"]);
    assert!(all.passed, "{}", all.text);
    for what in [
        "is killed",
        "is stopped",
        "stalls past its lease",
        "waits for a lock",
        "is evicted",
        "loses the reply to a commit",
        "loses a copy",
        "publishes late",
        "publishes twice",
        "has two members on one partition",
        "stops inside a bar",
        "stops between bars",
        "evaluates as a shadow",
        "cuts over",
    ] {
        assert!(all.text.lines().any(|line| line.ends_with(what)), "nothing {what} in:\n{}", all.text);
    }

    // On another server, after other seeds, and with no second job.
    let again = simulate("", &["9..12"]);
    let trace =
        |output: &Output, seed| output.line(&format!("seed {seed} passed")).split_once(':').unwrap().1.to_owned();
    for seed in 9..=12 {
        assert_eq!(trace(&again, seed), trace(&all, seed), "seed {seed}");
    }
    assert_ne!(trace(&all, 9), trace(&all, 10));
}

/// Returns what was found.
fn catch(mistake: &str, sign: &str) -> Output {
    let found = simulate(mistake, &["1..300"]);
    let failure = found.text.lines().find(|line| line.contains(" failed, after "));
    assert!(!found.passed && failure.is_some_and(|line| line.contains(sign)), "{}", found.text);
    println!("{mistake}: {}", failure.unwrap());
    found
}

#[test]
fn a_mistake_commits_without_the_fence() {
    catch("no-fence", "wait under token");
}

#[test]
fn a_mistake_leaves_unapplied_intents_unstamped() {
    catch("unstamped-intents", "wait under token");
}

#[test]
fn a_mistake_moves_a_cursor_outside_its_transaction_and_the_printed_command_repeats_it() {
    let found = catch("early-cursor", "verify fails");
    let command = found.line("Repeat it with: PICKET_MISTAKE=early-cursor scripts/simulate ");
    let again = simulate("early-cursor", &Vec::from_iter(command.split(' ').skip(5)));
    assert!(!again.passed);
    assert_eq!(again.line("trace "), found.line("trace "));
}
