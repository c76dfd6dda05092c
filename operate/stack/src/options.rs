//! What a stack is made of.

use std::path::PathBuf;

use super::Environment;

const DEFAULT_FLEET: &str = "main";

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum RoleKind {
    Dispatcher,
    Evaluator { fleet: String },
    OrderGateway,
    Ledger,
    Api,
}

impl RoleKind {
    /// An evaluator of the default fleet.
    pub fn worker() -> Self {
        Self::worker_of(DEFAULT_FLEET)
    }

    pub fn worker_of(fleet: &str) -> Self {
        Self::Evaluator { fleet: fleet.into() }
    }

    pub(super) fn arguments(&self) -> Vec<String> {
        match self {
            Self::Dispatcher => vec!["dispatcher".into()],
            Self::Evaluator { fleet } => vec!["evaluator".into(), "--fleet".into(), fleet.clone()],
            Self::OrderGateway => vec!["order-gateway".into()],
            Self::Ledger => vec!["ledger".into()],
            Self::Api => vec!["api".into()],
        }
    }

    /// `worker-1`, `worker-2`; `next-1` in the fleet `next`; `api`, `api-2`, and likewise for the rest.
    pub fn process_name(&self, number: usize) -> String {
        match self {
            Self::Evaluator { fleet } if fleet == DEFAULT_FLEET => format!("worker-{number}"),
            Self::Evaluator { fleet } => format!("{fleet}-{number}"),
            _ if number == 1 => self.arguments().remove(0),
            _ => format!("{}-{number}", self.process_name(1)),
        }
    }
}

/// A role, and how its process differs from the others.
#[derive(Debug, Clone)]
pub struct Launch {
    pub role: RoleKind,
    pub program: Option<PathBuf>,
    pub env: Environment,
}

impl From<RoleKind> for Launch {
    fn from(role: RoleKind) -> Self {
        Self { role, program: None, env: Environment::new() }
    }
}

impl Launch {
    pub fn program(self, program: impl Into<PathBuf>) -> Self {
        Self { program: Some(program.into()), ..self }
    }

    pub fn env(mut self, variable: &str, value: &str) -> Self {
        self.env.insert(variable.into(), value.into());
        self
    }
}

#[derive(Debug, Clone, Copy)]
pub enum ApiPort {
    Any,
    Preferably(u16),
    Exactly(u16),
}

/// How soon a silent worker loses its partitions and leases.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Timing {
    Local,
    /// The roles' own defaults.
    Production,
}

#[derive(Debug, Clone)]
pub struct Options {
    pub dir: PathBuf,
    /// The `picket` binary.
    pub program: PathBuf,
    pub roles: Vec<Launch>,
    pub api_port: ApiPort,
    /// Settings for every role. `DATABASE_URL`, `REDIS_URL` and `KAFKA_BOOTSTRAP_SERVERS` replace the private services.
    pub env: Environment,
    pub timing: Timing,
    pub migrate: bool,
    /// Whether a process that dies is started again.
    pub restart: bool,
    /// Whether each role reaches PostgreSQL through a [`Proxy`](super::Proxy) of its own.
    pub proxied: bool,
}

impl Options {
    /// Every role, with two workers.
    pub fn new(dir: impl Into<PathBuf>, program: impl Into<PathBuf>) -> Self {
        let options = Self {
            dir: dir.into(),
            program: program.into(),
            roles: [RoleKind::Dispatcher, RoleKind::OrderGateway, RoleKind::Ledger, RoleKind::Api]
                .map(Launch::from)
                .into(),
            api_port: ApiPort::Any,
            env: Environment::new(),
            timing: Timing::Local,
            migrate: true,
            restart: false,
            proxied: false,
        };
        options.workers(2)
    }

    pub fn workers(self, count: usize) -> Self {
        (0..count).fold(self.without(RoleKind::worker()), |options, _| options.with(RoleKind::worker()))
    }

    pub fn with(mut self, launch: impl Into<Launch>) -> Self {
        self.roles.push(launch.into());
        self
    }

    pub fn without(mut self, role: RoleKind) -> Self {
        self.roles.retain(|launch| launch.role != role);
        self
    }

    pub fn no_roles(self) -> Self {
        Self { roles: Vec::new(), ..self }
    }

    pub fn env(mut self, variable: &str, value: &str) -> Self {
        self.env.insert(variable.into(), value.into());
        self
    }

    /// Uses the cluster that `settings` name, under a prefix that starts with `prefix` and that no other stack has.
    pub fn outside_kafka(mut self, settings: Environment, prefix: &str) -> Self {
        self.env.extend(settings);
        self.env("PICKET_TOPIC_PREFIX", &format!("{prefix}{:08x}.", rand::random::<u32>()))
    }

    /// Uses that cluster, under a prefix that has `purpose` in it.
    pub fn on_cluster(self, cluster: &KafkaCluster, purpose: &str) -> Self {
        self.outside_kafka(cluster.settings.clone(), &format!("{}{purpose}-", cluster.topic_prefix))
    }

    pub fn restarting(self) -> Self {
        Self { restart: true, ..self }
    }

    pub fn proxied(self) -> Self {
        Self { proxied: true, ..self }
    }

    /// The caller's settings, over those that suit the embedded broker.
    pub(super) fn settings(&self) -> Environment {
        let mut defaults = Vec::new();
        if !self.env.contains_key("KAFKA_BOOTSTRAP_SERVERS") && self.timing == Timing::Local {
            // Only with this protocol does the embedded broker rebalance in well under a second.
            defaults.extend([("KAFKA_GROUP_PROTOCOL", "consumer"), ("PICKET_LEASE_MS", "2000")]);
        }
        defaults.into_iter().map(|(key, value)| (key.into(), value.into())).chain(self.env.clone()).collect()
    }
}

/// The one that this process's `KAFKA_*` variables name.
pub struct KafkaCluster {
    pub settings: Environment,
    topic_prefix: String,
}

impl KafkaCluster {
    pub fn from_env() -> anyhow::Result<Self> {
        let settings = Self::settings_in_env();
        anyhow::ensure!(settings.contains_key("KAFKA_BOOTSTRAP_SERVERS"), "--kafka needs KAFKA_BOOTSTRAP_SERVERS");
        Ok(Self { settings, topic_prefix: picket_platform::setting("PICKET_TOPIC_PREFIX")?.unwrap_or_default() })
    }

    pub fn settings_in_env() -> Environment {
        std::env::vars_os()
            .filter_map(|(variable, value)| Some((variable.into_string().ok()?, value.into_string().ok()?)))
            .filter(|(variable, value)| variable.starts_with("KAFKA_") && !value.is_empty())
            .collect()
    }
}
