//! Places where a test can make a process die, and mistakes that it can switch on. Release builds have neither.

#[cfg(debug_assertions)]
thread_local! {
    /// The simulation's, which is told of each point that this thread passes.
    pub static OBSERVER: std::cell::Cell<Option<fn(&'static str)>> = const { std::cell::Cell::new(None) };
}

/// Dies as by `kill -9` if `PICKET_CRASH_AT` is `name`, or `name:N` on the Nth pass.
#[cfg(debug_assertions)]
pub fn point(name: &'static str) {
    use std::sync::LazyLock;
    use std::sync::atomic::{AtomicU32, Ordering};

    static PLAN: LazyLock<String> = LazyLock::new(|| std::env::var("PICKET_CRASH_AT").unwrap_or_default());
    static PASSES: AtomicU32 = AtomicU32::new(0);

    if let Some(observe) = OBSERVER.get() {
        return observe(name);
    }
    let (place, pass) = PLAN.split_once(':').unwrap_or((&PLAN, "1"));
    if place == name && pass.parse() == Ok(PASSES.fetch_add(1, Ordering::Relaxed) + 1) {
        tracing::error!("crash point {name}");
        _ = nix::sys::signal::raise(nix::sys::signal::Signal::SIGKILL);
    }
}

#[cfg(not(debug_assertions))]
pub fn point(_name: &'static str) {}

/// Whether `PICKET_MISTAKE` asks for this break of the protocol, so that a test can see the simulation notice.
#[inline]
pub(crate) fn mistake(name: &str) -> bool {
    cfg!(debug_assertions) && std::env::var_os("PICKET_MISTAKE").is_some_and(|asked| asked == name)
}
