//! Runs the real roles in one process on real PostgreSQL, under an order of events and faults that a seed decides.
#![cfg_attr(not(debug_assertions), allow(unused_crate_dependencies, reason = "only a debug build has the hooks"))]

#[cfg(debug_assertions)]
mod simulation;

#[cfg(debug_assertions)]
fn main() -> std::process::ExitCode {
    simulation::main()
}

#[cfg(not(debug_assertions))]
fn main() -> anyhow::Result<()> {
    anyhow::bail!("the simulation needs a debug build")
}
