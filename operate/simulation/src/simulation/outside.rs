//! Work that is no part of the simulated world. It runs in real time while that world stands still.

use tokio::runtime::Handle;

#[derive(Clone)]
pub struct Outside(Handle);

impl Outside {
    pub fn new(runtime: &Handle) -> Self {
        Self(runtime.clone())
    }

    /// On another thread, since the caller's has the simulated clock and the hooks.
    pub fn run<T: Send>(&self, work: impl AsyncFnOnce() -> T + Send) -> T {
        std::thread::scope(|scope| scope.spawn(|| self.0.block_on(work())).join())
            .unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    }
}
