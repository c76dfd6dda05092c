//! Simulated time. This binary defines the C library's `clock_gettime`, so on a scheduler's thread every
//! `Instant`, timer and time-out of the roles follows the seed, with no change to them. Other threads get real time.

use std::cell::Cell;
use std::time::Duration;

/// 2030-01-01, from 1970: where every run begins.
pub const EPOCH: Duration = Duration::from_secs(1_893_456_000);

thread_local! {
    static NOW: Cell<Option<Duration>> = const { Cell::new(None) };
}

/// Since the run began.
pub fn now() -> Duration {
    NOW.get().unwrap_or_default()
}

pub fn set(now: Duration) {
    NOW.set(Some(now));
}

pub const fn millis(count: u64) -> Duration {
    Duration::from_millis(count)
}

/// # Safety
///
/// `time` must be valid for a write, as for the function that this replaces.
#[allow(unsafe_code)]
#[unsafe(no_mangle)]
unsafe extern "C" fn clock_gettime(clock: libc::clockid_t, time: *mut libc::timespec) -> libc::c_int {
    match NOW.get().map(|now| EPOCH + now) {
        Some(now) if matches!(clock, libc::CLOCK_MONOTONIC | libc::CLOCK_REALTIME) => {
            // SAFETY: the caller's promise.
            unsafe { time.write(libc::timespec { tv_sec: now.as_secs() as _, tv_nsec: now.subsec_nanos().into() }) };
            0
        }
        // SAFETY: the same.
        _ => unsafe { libc::syscall(libc::SYS_clock_gettime, clock, time) as _ },
    }
}
