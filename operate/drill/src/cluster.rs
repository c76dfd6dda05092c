//! A Kafka cluster that the drill does not start itself.

use std::process::Stdio;

use anyhow::{Context, Result, ensure};
use picket_stack::KafkaCluster;

pub struct Cluster {
    pub(crate) kafka: KafkaCluster,
    /// Without it, the brokers are left alone.
    pub(crate) broker_command: Option<String>,
}

impl Cluster {
    pub fn from_env(broker_command: Option<String>) -> Result<Self> {
        Ok(Self { kafka: KafkaCluster::from_env()?, broker_command })
    }

    /// Returns when the broker command has done `verb` to that broker.
    pub(crate) async fn command(&self, verb: &str, broker: i32) -> Result<()> {
        let line = format!("{} {verb} {broker}", self.broker_command.as_ref().context("there is no broker command")?);
        let mut shell = tokio::process::Command::new("sh");
        // Standard output is the report's.
        shell.args(["-c", &line]).stdin(Stdio::null()).stdout(std::io::stderr()).kill_on_drop(true);
        ensure!(shell.status().await?.success(), "`{line}` failed");
        Ok(())
    }
}
