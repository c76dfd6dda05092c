use std::process::Command;

use super::ALERTS;
use crate::support::in_checkout;

const CASES: &str = include_str!("alert_cases.yml");
const RUNBOOK: &str = include_str!("../../../docs/monitoring.md");

fn promtool(arguments: [&str; 2], file: &str) {
    let run = Command::new("promtool").args(arguments).arg(in_checkout(file)).output();
    let run = run.expect("promtool is in Debian's prometheus package");
    assert!(run.status.success(), "{}{}", String::from_utf8_lossy(&run.stdout), String::from_utf8_lossy(&run.stderr));
}

#[test]
fn the_configuration_is_valid() {
    promtool(["check", "config"], "deploy/prometheus/prometheus.yml");
}

#[test]
fn alerts_fire_when_they_should_and_not_before() {
    promtool(["test", "rules"], "tests/system/monitoring/alert_cases.yml");
}

#[test]
fn every_alert_has_a_case_and_a_runbook_entry() {
    let alerts: Vec<_> = ALERTS.lines().filter_map(|line| line.trim().strip_prefix("- alert: ")).collect();
    let entries: Vec<_> = RUNBOOK.lines().filter_map(|line| line.strip_prefix("### ")).collect();
    assert!(!alerts.is_empty());
    assert_eq!(alerts, entries);
    for alert in alerts {
        assert!(CASES.contains(&format!("alertname: {alert}\n")), "{alert} has no case");
    }
}
