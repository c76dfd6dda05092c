//! `picket bench`.

mod text;

use anyhow::{Context, Result, ensure};
use picket_bench::BenchPlan;

use super::Interrupts;
use crate::output::Output;

pub async fn run(plan: BenchPlan, output: Output) -> Result<()> {
    let run = picket_bench::run(plan, std::env::current_exe()?);
    let report = Interrupts::catch()?.unless(run).await.context("interrupted")??;
    output.show(&report, text::report)?;
    ensure!(report.verified, "the books are wrong, so these figures do not count");
    Ok(())
}
