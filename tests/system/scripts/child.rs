//! The sandbox process: its confinement, its deaths, and what it asks for.

use std::ops::Range;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use picket_strategy::{Job, Library, LibraryError, MemoryLibrary, Sandbox, SandboxError};
use picket_trading::{BarNumber, Columns, Listing, Moment, ScriptHash, StreamBar, StreamId, SymbolId};

use super::batching::BUSY;
use super::rig::{JUDGE, Rig, STREAM, bar_range, flat, on_bar, sample};

type Wanted = [(StreamId, Range<BarNumber>)];

/// Calls its function each time that the child asks for bars.
struct Watched<'a, F>(&'a mut MemoryLibrary, F);

impl<F: FnMut(&Wanted)> Library for Watched<'_, F> {
    fn script(&mut self, hash: ScriptHash) -> Result<String, LibraryError> {
        self.0.script(hash)
    }

    fn listings(&mut self, streams: &[StreamId]) -> Result<Vec<Vec<Listing>>, LibraryError> {
        self.0.listings(streams)
    }

    fn moments(&mut self, wanted: &Wanted) -> Result<Vec<Vec<Moment>>, LibraryError> {
        self.0.moments(wanted)
    }

    fn columns(&mut self, wanted: &Wanted) -> Result<Vec<Vec<Columns>>, LibraryError> {
        self.0.columns(wanted)
    }

    fn bars(&mut self, wanted: &Wanted) -> Result<Vec<Vec<StreamBar>>, LibraryError> {
        self.1(wanted);
        self.0.bars(wanted)
    }
}

fn requests(rig: &mut Rig, jobs: &[Job]) -> Vec<Vec<(StreamId, Range<BarNumber>)>> {
    let mut calls = Vec::new();
    let mut library = Watched(&mut rig.library, |wanted: &Wanted| calls.push(wanted.to_vec()));
    rig.sandbox.run(jobs, &mut library, JUDGE, &mut rig.strikes).unwrap();
    calls
}

#[test]
fn a_child_killed_or_frozen_in_mid_run_changes_no_result() {
    for signal in [Signal::SIGKILL, Signal::SIGSTOP] {
        let mut rig = Rig::new(&sample()[..500]);
        let jobs = rig.sweep(BUSY, "n", 2..66);
        let (child, mut calls) = (rig.sandbox.child_id().unwrap(), 0);
        let mut library = Watched(&mut rig.library, |_: &Wanted| {
            calls += 1;
            if calls == 2 {
                kill(Pid::from_raw(child as i32), signal).unwrap();
            }
        });
        let disturbed = rig.sandbox.run(&jobs, &mut library, JUDGE, &mut rig.strikes).unwrap();
        assert_ne!(rig.sandbox.child_id(), Some(child));
        assert!(disturbed == rig.run_all(&jobs, JUDGE) && rig.strikes.0.is_empty());
    }
}

#[test]
fn the_child_outlives_the_thread_that_started_it() {
    let started = std::thread::spawn(|| {
        let mut rig = Rig::new(&flat(&[1]));
        (rig.job(&on_bar("pass")), rig)
    });
    let (job, mut rig) = started.join().unwrap();
    let child = rig.sandbox.child_id();
    assert_eq!((rig.run(&job).evaluations, rig.sandbox.child_id()), (1, child));
}

#[cfg(target_os = "linux")]
#[test]
fn the_child_has_no_secrets_and_is_confined() {
    let (left_open, _) = nix::unistd::pipe().unwrap();
    let mut rig = Rig::new(&flat(&[1]));
    rig.play(&on_bar("pass"));
    let folder = format!("/proc/{}", rig.sandbox.child_id().unwrap());
    let read = |name: &str| std::fs::read_to_string(format!("{folder}/{name}")).unwrap();
    assert_eq!(read("environ"), "");
    assert!(read("limits").lines().any(|line| line.starts_with("Max address space") && line.contains("2147483648")));

    let filters = |status: &str| -> u32 {
        status.lines().find_map(|line| line.strip_prefix("Seccomp_filters:")).unwrap().trim().parse().unwrap()
    };
    assert_eq!(filters(&read("status")), filters(&std::fs::read_to_string("/proc/self/status").unwrap()) + 1);
    for entry in std::fs::read_dir(format!("{folder}/fd")).unwrap() {
        let target = std::fs::read_link(entry.unwrap().path()).unwrap();
        assert!(
            target == *"/dev/null" || target == std::fs::read_link(format!("{folder}/fd/0")).unwrap(),
            "{target:?}"
        );
    }
    drop(left_open);
}

#[test]
fn trouble_that_is_no_scripts_fault_is_an_error() {
    let mut rig = Rig::new(&flat(&[1]));
    let job = rig.job(&on_bar("pass"));
    let mut run = |sandbox: &mut Sandbox, job: &Job| {
        sandbox.run(std::slice::from_ref(job), &mut rig.library, JUDGE, &mut rig.strikes)
    };
    let beyond = Job { inputs: vec![job.inputs[0].clone(), bar_range(0..2)], ..job.clone() };
    assert!(matches!(run(&mut rig.sandbox, &beyond), Err(SandboxError::Library(_))));
    let damaged = Job { state: Some(picket_strategy::ChunkState::from_bytes(vec![9])), ..job.clone() };
    assert!(run(&mut rig.sandbox, &damaged).unwrap_err().to_string().contains("state of chunk 1 cannot be read"));
    assert!(
        run(&mut Sandbox::new("no/such/program".into()), &job).unwrap_err().to_string().contains("no/such/program")
    );
    assert_eq!(run(&mut rig.sandbox, &job).unwrap()[0].evaluations, 1);
}

#[test]
fn new_bars_of_many_streams_are_fetched_in_one_call() {
    let mut rig = Rig::new(&[]);
    rig.bars = 3;
    let mut jobs = rig.sweep(&on_bar("sma(2)"), "", 0..300 * 64);
    for (stream, job) in (2..).map(StreamId).zip(&mut jobs) {
        rig.library.add_stream(
            Listing { symbol: SymbolId(stream.0), stream, name: String::new() },
            flat(&[1, 2, 3]),
            Default::default(),
        );
        job.stream = stream;
    }
    assert_eq!(requests(&mut rig, &jobs).iter().map(Vec::len).collect::<Vec<_>>(), [300]);
    assert_eq!(requests(&mut rig, &jobs).len(), 0);
}

#[test]
fn history_is_fetched_only_as_far_back_as_an_indicator_needs() {
    let mut rig = Rig::new(&sample());
    let mut job = rig.job(&on_bar("sma(100)"));
    job.inputs[1] = bar_range(5_000..5_002);
    assert_eq!(
        requests(&mut rig, &[job]),
        [[(STREAM, BarNumber(4_992)..BarNumber(5_002))], [(STREAM, BarNumber(4_864)..BarNumber(4_992))]]
    );
}
