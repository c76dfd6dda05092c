//! A real Prometheus that scrapes a stack and evaluates the shipped alerts.

use std::fs::{self, File};
use std::process::{Command, Stdio};

use serde_json::{Value, json};
use tokio::process::Child;

use crate::support::*;

pub struct Prometheus {
    address: String,
    http: reqwest::Client,
    _server: Child,
}

impl Prometheus {
    pub async fn scraping(stack: &TestStack) -> Self {
        let targets: Vec<_> = stack.roles().iter().map(|role| role.operations_address().unwrap()).collect();
        let configuration = json!({
            "global": { "scrape_interval": "1s", "evaluation_interval": "1s" },
            "rule_files": [in_checkout("deploy/prometheus/alerts.yml")],
            "scrape_configs": [{ "job_name": "picket", "static_configs": [{ "targets": targets }] }],
        });
        let log = stack.file("prometheus.log", "");
        let mut command = Command::new("prometheus");
        command.arg(format!("--config.file={}", stack.file("prometheus.yml", configuration.to_string())));
        command.arg(format!("--storage.tsdb.path={}", stack.dir().join("prometheus").display()));
        command.arg("--web.listen-address=127.0.0.1:0").stdin(Stdio::null()).stderr(File::create(&log).unwrap());
        picket_stack::die_with_this_thread(&mut command, nix::sys::signal::Signal::SIGKILL);
        let server = tokio::process::Command::from(command).kill_on_drop(true).spawn();
        let server = server.expect("prometheus is in Debian's package of that name");

        let address = eventually_some("Prometheus is ready", async || {
            let log = fs::read_to_string(&log).ok().filter(|log| log.contains("Server is ready"))?;
            Some(log.split_once(r#"msg="Listening on" address="#)?.1.lines().next()?.to_owned())
        });
        Self { address: address.await, http: reqwest::Client::new(), _server: server }
    }

    /// The present value of each series, leaving out those that are not numbers.
    pub async fn values(&self, query: &str) -> Vec<f64> {
        let request = self.http.get(format!("http://{}/api/v1/query", self.address)).query(&[("query", query)]);
        let answer: Value = request.send().await.unwrap().json().await.unwrap();
        let series = answer["data"]["result"].as_array().unwrap_or_else(|| panic!("{query}: {answer}"));
        let values = series.iter().map(|series| series["value"][1].as_str().unwrap().parse::<f64>().unwrap());
        values.filter(|value| value.is_finite()).collect()
    }

    pub async fn wait_for(&self, query: &str, expected: f64) {
        eventually(&format!("{query} is {expected}"), async || self.values(query).await == [expected]).await;
    }
}
