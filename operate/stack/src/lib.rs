//! The whole system on one machine: PostgreSQL, Redis, a broker and every role, as child processes.
//!
//! `picket up`, the demo, the drill, the benchmark and the tests all start it through [`Stack`].

pub mod broker;
mod folder;
mod metrics;
mod options;
mod port;
mod postgres;
mod process;
pub mod procfs;
mod programs;
mod proxy;
mod redis;
pub mod vault;

use std::collections::BTreeMap;
use std::path::Path;
use std::process::Command;
use std::sync::{Mutex, MutexGuard, PoisonError};

use anyhow::{Result, ensure};
use futures::future::try_join_all;
use nix::sys::signal::Signal;
use picket_client::Client;
use picket_platform::Settings;
use picket_platform::db::Db;
use serde::de::DeserializeOwned;

use self::folder::{Folder, Ports, Secrets};
pub use self::metrics::Metrics;
pub use self::options::{ApiPort, KafkaCluster, Launch, Options, RoleKind, Timing};
use self::port::Port;
use self::process::{Probe, Spec};
pub use self::process::{Process, die_with_this_thread};
pub use self::programs::{Major, Programs};
pub use self::proxy::{Proxy, Trap, TrapEffect, TrapPoint};

pub type Environment = BTreeMap<String, String>;

/// A running stack. Dropping it ends every process at once; [`Stack::stop`] ends them in order.
pub struct Stack {
    options: Options,
    env: Environment,
    members: Mutex<Vec<Enlisted>>,
    /// PostgreSQL, Redis, the broker and the first API, held so that a restart finds its port free.
    ports: [Port; 4],
    folder: Folder,
}

struct Enlisted {
    process: Process,
    /// `None` for PostgreSQL, Redis and the broker.
    role: Option<RoleKind>,
    proxy: Option<Proxy>,
    api_url: Option<String>,
    _ports: Vec<Port>,
}

/// Creates the secrets and an empty database in `dir`. A copy of that folder starts quickly.
pub async fn prepare(dir: &Path) -> Result<()> {
    let folder = Folder::open(dir)?;
    postgres::Cluster::open(&folder, &folder.secrets()?).await.map(drop)
}

impl Stack {
    /// Returns when every role is ready and the `env` file is written.
    pub async fn start(mut options: Options) -> Result<Self> {
        let folder = Folder::open(&options.dir)?;
        let secrets = folder.secrets()?;
        let last = folder.ports();
        // A shell that has loaded this folder's `env` names the stack's own services, not outside ones.
        let own = addresses(&secrets, last);
        options.env.retain(|key, value| own.get(key) != Some(value));

        let api = match options.api_port {
            ApiPort::Exactly(port) => Port::exactly(port)?,
            ApiPort::Preferably(port) => Port::exactly(port).or_else(|_| Port::preferably(last.api))?,
            ApiPort::Any => Port::preferably(last.api)?,
        };
        let ports =
            [Port::preferably(last.postgres)?, Port::preferably(last.redis)?, Port::for_this_user(last.broker)?, api];
        let [postgres, redis, broker, api] = ports.each_ref().map(Port::number);
        let numbers = Ports { postgres, redis, broker, api };
        folder.save_ports(numbers)?;

        let mut env = addresses(&secrets, numbers);
        env.extend(options.settings());
        let stack = Self { options, env, members: Mutex::default(), ports, folder };
        stack.start_services(&secrets).await?;
        if stack.options.migrate {
            stack.migrate().await?;
        }
        let mut launches = stack.options.roles.clone();
        if stack.options.migrate {
            let successor = stack.default_fleets_successor().await?;
            let workers = launches.iter_mut().filter(|launch| launch.role == RoleKind::worker());
            workers.zip(successor.iter().cycle()).for_each(|(launch, fleet)| launch.role = RoleKind::worker_of(fleet));
        }
        try_join_all(launches.into_iter().map(|launch| stack.add(launch))).await?;
        // Only now, since the API has accepted it. Otherwise the next start would bring the old one back.
        if stack.has_new_token() {
            stack.folder.save_secrets(&Secrets { operator: stack.token().into(), ..secrets })?;
        }
        stack.folder.save_env(&stack.env)?;
        Ok(stack)
    }

    /// Whether this start replaced the operator's token with the one in its settings.
    pub fn has_new_token(&self) -> bool {
        self.options.env.contains_key("PICKET_TOKEN")
    }

    /// The private database's major version and the newest that is installed, if that is a later one.
    pub fn newer_postgres(&self) -> Option<(Major, Major)> {
        self.member("postgres", |_| Some(()))?;
        let (stored, newest) = (postgres::stored_version(&self.folder).ok()??, Programs::newest().ok()?.version);
        (stored < newest).then_some((stored, newest))
    }

    /// Once the default fleet has no shards, its workers would do nothing. They join the fleet that has the most.
    async fn default_fleets_successor(&self) -> Result<Option<String>> {
        const SHARES: &str = "
            SELECT fleet FROM qd_strategy_shard_leases WHERE role = 'authoritative' GROUP BY fleet ORDER BY count(*) DESC, fleet";
        let db = Db::connect(&Settings::new(self.database_url().into()), "up")?;
        let fleets: Vec<String> = db.query(SHARES, &[]).await?;
        let has_shards = fleets.iter().any(|fleet| RoleKind::worker_of(fleet) == RoleKind::worker());
        Ok(fleets.into_iter().next().filter(|_| !has_shards))
    }

    async fn start_services(&self, secrets: &Secrets) -> Result<()> {
        let [postgres_port, redis_port, broker_port, _] = self.ports.each_ref().map(Port::address);
        let is_private = |variable| !self.options.env.contains_key(variable);
        let mut specs = Vec::new();
        if is_private("REDIS_URL") {
            specs.push(redis::spec(&self.folder, secrets, redis_port)?);
        }
        if is_private("DATABASE_URL") {
            specs.push(postgres::Cluster::open(&self.folder, secrets).await?.spec(postgres_port));
        }
        if is_private("KAFKA_BOOTSTRAP_SERVERS") {
            let arguments = vec!["broker".into(), "--listen".into(), broker_port.to_string()];
            specs.push(picket("broker", &self.options.program, arguments, self.env.clone(), Probe::Tcp(broker_port)));
        }
        let services: Vec<_> = specs.into_iter().map(|spec| self.supervise(spec)).collect();
        for process in &services {
            let member = Enlisted { process: process.clone(), role: None, proxy: None, api_url: None, _ports: vec![] };
            self.members().push(member);
            process.start();
        }
        try_join_all(services.iter().map(Process::ready)).await?;
        services.iter().for_each(|process| process.set_restart(self.options.restart));
        Ok(())
    }

    fn supervise(&self, spec: Spec) -> Process {
        let log = self.folder.log(&spec.name);
        Process::new(spec, log)
    }

    pub async fn migrate(&self) -> Result<()> {
        let spec = picket("migrate", &self.options.program, vec!["migrate".into()], self.env.clone(), Probe::None);
        self.supervise(spec).run().await
    }

    /// Starts one more role and waits until it is ready.
    pub async fn add(&self, launch: impl Into<Launch>) -> Result<Process> {
        let process = self.spawn(launch)?;
        process.ready().await?;
        process.set_restart(self.options.restart);
        Ok(process)
    }

    /// Starts one more role without waiting for it, and without restarting it if it dies.
    pub fn spawn(&self, launch: impl Into<Launch>) -> Result<Process> {
        let launch = launch.into();
        let mut members = self.members();
        let name = (1..)
            .map(|number| launch.role.process_name(number))
            .find(|name| members.iter().all(|member| member.process.name() != name))
            .expect("the numbers do not end");

        let mut env = self.env.clone();
        let mut ports = vec![Port::any()?];
        let operations = ports[0].address();
        env.insert("PICKET_OPS_ADDR".into(), operations.to_string());
        let mut api_url = None;
        if launch.role == RoleKind::Api {
            if name != RoleKind::Api.process_name(1) {
                ports.push(Port::any()?);
            }
            let address = ports.get(1).unwrap_or(&self.ports[3]).address();
            env.insert("PICKET_API_ADDR".into(), address.to_string());
            api_url = Some(format!("http://{address}"));
        } else {
            env.remove("PICKET_TOKEN");
        }
        let proxy = self.options.proxied.then(|| Proxy::start(self.database_url())).transpose()?;
        env.extend(proxy.iter().map(|proxy| ("DATABASE_URL".into(), proxy.url().into())));
        env.extend(launch.env);

        let program = launch.program.as_ref().unwrap_or(&self.options.program);
        let process = self.supervise(picket(&name, program, launch.role.arguments(), env, Probe::Readyz(operations)));
        members.push(Enlisted { process: process.clone(), role: Some(launch.role), proxy, api_url, _ports: ports });
        process.start();
        Ok(process)
    }

    /// Stops a process gracefully and forgets it. Its name becomes free.
    pub async fn remove(&self, name: &str) {
        self.process(name).stop().await;
        self.members().retain(|member| member.process.name() != name);
    }

    fn members(&self) -> MutexGuard<'_, Vec<Enlisted>> {
        self.members.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn member<T>(&self, name: &str, part: impl FnOnce(&Enlisted) -> Option<T>) -> Option<T> {
        self.members().iter().find(|member| member.process.name() == name).and_then(part)
    }

    fn select(&self, wanted: impl Fn(Option<&RoleKind>) -> bool) -> Vec<Process> {
        let members = self.members();
        members.iter().filter(|member| wanted(member.role.as_ref())).map(|member| member.process.clone()).collect()
    }

    /// `postgres`, `redis`, `broker`, or a name from [`Role::process_name`]. Panics on any other.
    pub fn process(&self, name: &str) -> Process {
        self.member(name, |member| Some(member.process.clone())).unwrap_or_else(|| panic!("no process is named {name}"))
    }

    pub fn processes(&self) -> Vec<Process> {
        self.select(|_| true)
    }

    /// Every process but PostgreSQL, Redis and the broker.
    pub fn roles(&self) -> Vec<Process> {
        self.select(|role| role.is_some())
    }

    /// The evaluators of every fleet.
    pub fn workers(&self) -> Vec<Process> {
        self.select(|role| matches!(role, Some(RoleKind::Evaluator { .. })))
    }

    /// What stands between a role and PostgreSQL. Panics unless [`Options::proxied`] is set.
    pub fn proxy(&self, name: &str) -> Proxy {
        self.member(name, |member| member.proxy.clone()).unwrap_or_else(|| panic!("{name} has no proxy"))
    }

    pub fn dir(&self) -> &Path {
        self.folder.path()
    }

    /// What the `env` file holds.
    pub fn env(&self) -> &Environment {
        &self.env
    }

    pub fn url(&self) -> &str {
        &self.env["PICKET_URL"]
    }

    /// The address of a further API process, such as `api-2`.
    pub fn url_of(&self, name: &str) -> String {
        self.member(name, |member| member.api_url.clone()).unwrap_or_else(|| panic!("{name} is no API process"))
    }

    /// The operator's token.
    pub fn token(&self) -> &str {
        &self.env["PICKET_TOKEN"]
    }

    pub fn database_url(&self) -> &str {
        &self.env["DATABASE_URL"]
    }

    /// A client with the operator's token.
    pub fn client(&self) -> Client {
        Client::new(self.url(), Some(self.token().into())).expect("the stack's own URL is valid")
    }

    /// Runs a client command of `picket` as the operator.
    pub async fn execute(&self, arguments: &[&str]) -> Result<std::process::Output> {
        let mut command = tokio::process::Command::from(command(&self.options.program, &self.env));
        Ok(command.args(arguments).kill_on_drop(true).output().await?)
    }

    /// Runs a client command with `--json`, and returns what it printed if it succeeded.
    pub async fn execute_json<T: DeserializeOwned>(&self, arguments: &[&str]) -> Result<T> {
        let output = self.execute(&[arguments, &["--json"]].concat()).await?;
        let printed = String::from_utf8_lossy(&[&output.stdout[..], &output.stderr].concat()).into_owned();
        ensure!(output.status.success(), "`picket {}` failed: {}", arguments.join(" "), printed.trim());
        Ok(serde_json::from_slice(&output.stdout)?)
    }

    /// A connection of the caller's own, past any proxy.
    pub async fn connect(&self) -> Result<tokio_postgres::Client> {
        postgres::connect(self.database_url()).await
    }

    /// Settings with which a Kafka client reaches the stack's broker.
    pub fn kafka(&self) -> rdkafka::ClientConfig {
        let settings = self.env.iter().filter_map(|(key, value)| Some((key.strip_prefix("KAFKA_")?, value)));
        settings.map(|(key, value)| (key.to_lowercase().replace('_', "."), value.clone())).collect()
    }

    /// Goes before the names of its topics and groups.
    pub fn topic_prefix(&self) -> &str {
        self.env.get("PICKET_TOPIC_PREFIX").map_or("", String::as_str)
    }

    /// A topic's name on the broker.
    pub fn topic(&self, topic: picket_platform::kafka::Topic) -> String {
        format!("{}{}", self.topic_prefix(), topic.name())
    }

    /// Kills the embedded broker and brings it back empty.
    pub async fn wipe_kafka(&self) -> Result<()> {
        ensure!(!self.options.env.contains_key("KAFKA_BOOTSTRAP_SERVERS"), "only the embedded broker can be wiped");
        self.process("broker").kill_and_restart().await
    }

    /// While this is on, the embedded broker acknowledges what the roles publish and loses it.
    pub fn lose_messages(&self, losing: bool) {
        self.process("broker").signal(if losing { Signal::SIGUSR1 } else { Signal::SIGUSR2 });
    }

    /// Kills Redis and brings it back empty.
    pub async fn wipe_redis(&self) -> Result<()> {
        self.process("redis").kill_and_restart().await
    }

    /// Stops the roles, and then what they depend on.
    pub async fn stop(&self) {
        self.folder.remove_env();
        for group in [self.roles(), self.select(|role| role.is_none())] {
            futures::future::join_all(group.iter().map(Process::stop)).await;
        }
    }
}

impl Drop for Stack {
    fn drop(&mut self) {
        self.folder.remove_env();
        self.processes().iter().rev().for_each(Process::abandon);
    }
}

fn addresses(secrets: &Secrets, ports: Ports) -> Environment {
    let settings = [
        ("DATABASE_URL", postgres::url(secrets, ports.postgres)),
        ("KAFKA_BOOTSTRAP_SERVERS", format!("127.0.0.1:{}", ports.broker)),
        ("REDIS_URL", format!("redis://:{}@127.0.0.1:{}", secrets.redis, ports.redis)),
        ("PICKET_URL", format!("http://127.0.0.1:{}", ports.api)),
        ("PICKET_TOKEN", secrets.operator.clone()),
    ];
    settings.into_iter().map(|(key, value)| (key.into(), value)).collect()
}

/// Whether a variable steers Picket. A child gets these from the stack, never from the shell.
pub fn is_setting(variable: &str) -> bool {
    matches!(variable, "DATABASE_URL" | "REDIS_URL")
        || variable.starts_with("KAFKA_")
        || variable.starts_with("PICKET_") && !variable.starts_with("PICKET_LOG")
}

/// `program`, with the settings in `env` and no others.
pub fn command(program: &Path, env: &Environment) -> Command {
    let mut command = Command::new(program);
    for (variable, _) in std::env::vars_os().filter(|(variable, _)| variable.to_str().is_some_and(is_setting)) {
        command.env_remove(variable);
    }
    command.envs(env).stdin(std::process::Stdio::null());
    command
}

fn picket(name: &str, program: &Path, arguments: Vec<String>, env: Environment, probe: Probe) -> Spec {
    let program = program.to_owned();
    let command = Box::new(move || {
        let mut command = command(&program, &env);
        command.args(&arguments);
        Ok(command)
    });
    Spec { name: name.into(), command, probe, stop: Signal::SIGTERM, abort: Signal::SIGKILL }
}

/// Keeps tests that fork away from those that start the mock. It closes its port and binds it again, which fails
/// while a new child still has the socket.
#[cfg(test)]
static FORKS: tokio::sync::Mutex<()> = tokio::sync::Mutex::const_new(());
