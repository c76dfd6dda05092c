//! The child's last line of defence against what the interpreter cannot interrupt: a huge
//! allocation, a long built-in, a stack overflow. It tells the parent who did it, and exits.
//!
//! One thread runs scripts and takes the signals, so plain loads and stores are enough here.
#![allow(unsafe_code)]

use std::alloc::{GlobalAlloc, Layout, System};
use std::sync::OnceLock;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicIsize, AtomicU32, AtomicU64, compiler_fence};
use std::time::Duration;
use std::{fmt, io};

use nix::sys::signal::{SaFlags, SigAction, SigHandler, SigSet, Signal, sigaction};
use picket_trading::{AccountId, BarNumber, ChunkId, SweepId};
use serde::{Deserialize, Serialize};

use crate::budget::{ALLOCATED_BYTES, CPU_MILLIS};

/// Of CPU time, so a process that is frozen or starved is not blamed for it.
const TICK_MILLIS: u32 = 10;
pub const TICK: Duration = Duration::from_millis(TICK_MILLIS as u64);
const TICKS_PER_HEARTBEAT: u32 = 10;
/// A rerun gets this many times the limits, so that it passes wherever the first run did.
const RERUN_ALLOWANCE: u32 = 4;

/// A script is running, and is being charged for time and memory.
static METERING: AtomicBool = AtomicBool::new(false);
/// A script is running, though perhaps inside an indicator.
static CALLING: AtomicBool = AtomicBool::new(false);
static ALLOWANCE: AtomicU32 = AtomicU32::new(1);
static BYTES: AtomicIsize = AtomicIsize::new(0);
static TICKS: AtomicU32 = AtomicU32::new(0);
/// Since the process started.
static ALL_TICKS: AtomicU64 = AtomicU64::new(0);
static HEARTBEAT: AtomicU32 = AtomicU32::new(0);
static LINE: AtomicU32 = AtomicU32::new(0);
static CULPRIT: [AtomicU64; 4] = [const { AtomicU64::new(0) }; 4];

static VOICE: OnceLock<Voice> = OnceLock::new();

/// How the parent is told. Signal handlers use both, so neither may allocate.
pub struct Voice {
    pub heartbeat: &'static [u8],
    /// Writes a frame into the buffer, and returns its length.
    pub last_words: fn(LastWords, &mut [u8]) -> usize,
}

#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub struct Culprit {
    pub chunk: ChunkId,
    pub account: AccountId,
    pub bar: BarNumber,
    pub sweep: SweepId,
}

#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub enum Cause {
    Time,
    Memory,
    Crash,
}

impl fmt::Display for Cause {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Time => write!(f, "took more than {CPU_MILLIS} ms of CPU time"),
            Self::Memory => write!(f, "asked for more than {} MiB of memory", ALLOCATED_BYTES >> 20),
            Self::Crash => f.write_str("crashed the interpreter, most likely with something nested too deep"),
        }
    }
}

#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub struct LastWords {
    pub culprit: Culprit,
    pub cause: Cause,
    pub line: Option<u32>,
}

pub struct Usage {
    pub ticks: u32,
    /// Allocated and not freed.
    pub bytes: usize,
}

/// Names the call that comes next.
#[inline]
pub fn accuse(Culprit { chunk, account, bar, sweep }: Culprit) {
    for (slot, value) in CULPRIT.iter().zip([chunk.0, account.0, bar.0, sweep.0]) {
        slot.store(value, Relaxed);
    }
}

/// The process's CPU time, in whole ticks.
#[inline]
pub fn ticks() -> u64 {
    ALL_TICKS.load(Relaxed)
}

pub fn reach_line(line: u32) {
    LINE.store(line, Relaxed);
}

pub fn expect_rerun(rerun: bool) {
    ALLOWANCE.store(if rerun { RERUN_ALLOWANCE } else { 1 }, Relaxed);
}

fn set(flag: &AtomicBool, value: bool) {
    compiler_fence(SeqCst);
    flag.store(value, Relaxed);
    compiler_fence(SeqCst);
}

pub fn metered<T>(script: impl FnOnce() -> T) -> (T, Usage) {
    BYTES.store(0, Relaxed);
    TICKS.store(0, Relaxed);
    LINE.store(0, Relaxed);
    set(&CALLING, true);
    set(&METERING, true);
    let result = script();
    set(&METERING, false);
    set(&CALLING, false);
    (result, Usage { ticks: TICKS.load(Relaxed), bytes: BYTES.load(Relaxed).max(0) as usize })
}

/// For work on the caches, whose cost is not the script's doing.
pub fn unmetered<T>(work: impl FnOnce() -> T) -> T {
    lowered(&METERING, work)
}

/// Keeps heartbeats out of a conversation with the parent.
pub fn uninterrupted<T>(talk: impl FnOnce() -> T) -> T {
    lowered(&CALLING, talk)
}

fn lowered<T>(flag: &AtomicBool, work: impl FnOnce() -> T) -> T {
    let before = flag.load(Relaxed);
    set(flag, false);
    let result = work();
    set(flag, before);
    result
}

/// The binary's allocator. Outside a script's call it adds one load to the system's.
pub struct CountingAllocator;

#[inline]
fn count(bytes: isize) {
    if METERING.load(Relaxed) {
        let total = BYTES.load(Relaxed).saturating_add(bytes);
        BYTES.store(total, Relaxed);
        if total > ALLOCATED_BYTES as isize * ALLOWANCE.load(Relaxed) as isize {
            die(Cause::Memory);
        }
    }
}

// Not `#[inline]`: the binary's own crate is barely optimised.
// SAFETY: every call is passed on unchanged to the system's allocator.
unsafe impl GlobalAlloc for CountingAllocator {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        count(layout.size() as isize);
        unsafe { System.alloc(layout) }
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        count(layout.size() as isize);
        unsafe { System.alloc_zeroed(layout) }
    }

    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        count(size as isize - layout.size() as isize);
        unsafe { System.realloc(block, layout, size) }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        count(-(layout.size() as isize));
        unsafe { System.dealloc(block, layout) }
    }
}

/// Starts the clock. The calling thread must be the only one that leaves `SIGPROF` unblocked.
pub fn watch(voice: Voice) -> io::Result<()> {
    _ = VOICE.set(voice);
    let action =
        SigAction::new(SigHandler::Handler(on_signal), SaFlags::SA_ONSTACK | SaFlags::SA_RESTART, SigSet::all());
    for signal in [Signal::SIGPROF, Signal::SIGSEGV, Signal::SIGBUS, Signal::SIGABRT] {
        // SAFETY: the handler touches only atomics and its stack, and calls `write` and `_exit`.
        unsafe { sigaction(signal, &action) }?;
    }
    SigSet::from(Signal::SIGPROF).thread_unblock()?;
    let tick = libc::timeval { tv_sec: 0, tv_usec: (TICK_MILLIS * 1000) as _ };
    let timer = libc::itimerval { it_interval: tick, it_value: tick };
    // SAFETY: `timer` is valid for the call, and the old timer is not asked for.
    nix::errno::Errno::result(unsafe { libc::setitimer(libc::ITIMER_PROF, &timer, std::ptr::null_mut()) })?;
    Ok(())
}

extern "C" fn on_signal(signal: libc::c_int) {
    if signal != libc::SIGPROF {
        blame_script();
        exit();
    }
    ALL_TICKS.fetch_add(1, Relaxed);
    if METERING.load(Relaxed) && TICKS.fetch_add(1, Relaxed) >= CPU_MILLIS / TICK_MILLIS * ALLOWANCE.load(Relaxed) {
        die(Cause::Time);
    }
    if CALLING.load(Relaxed)
        && HEARTBEAT.fetch_add(1, Relaxed).is_multiple_of(TICKS_PER_HEARTBEAT)
        && let Some(voice) = VOICE.get()
    {
        tell(voice.heartbeat);
    }
}

/// After a crash or a panic. Returns if no script was running.
pub fn blame_script() {
    if METERING.load(Relaxed) {
        die(Cause::Crash);
    }
}

/// Allocates nothing, since the allocator and signal handlers call it.
#[cold]
fn die(cause: Cause) -> ! {
    set(&METERING, false);
    set(&CALLING, false);
    let [chunk, account, bar, sweep] = CULPRIT.each_ref().map(|slot| slot.load(Relaxed));
    let culprit =
        Culprit { chunk: ChunkId(chunk), account: AccountId(account), bar: BarNumber(bar), sweep: SweepId(sweep) };
    let words = LastWords { culprit, cause, line: Some(LINE.load(Relaxed)).filter(|line| *line > 0) };
    let mut frame = [0; 80];
    let length = VOICE.get().map_or(0, |voice| (voice.last_words)(words, &mut frame));
    tell(&frame[..length]);
    exit()
}

/// Exits if the parent has gone.
fn tell(frame: &[u8]) {
    // SAFETY: the pointer and the length are those of one slice.
    if unsafe { libc::write(libc::STDOUT_FILENO, frame.as_ptr().cast(), frame.len()) } < 0 {
        exit();
    }
}

pub fn exit() -> ! {
    // SAFETY: the child has nothing to flush or to clean up.
    unsafe { libc::_exit(1) }
}
