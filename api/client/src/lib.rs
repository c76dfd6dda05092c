//! The client of the HTTP API. This file reaches a server, and `routes.rs` has a typed method for each route.

mod routes;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use picket_api::{PREFIX, Problem};
use reqwest::{Method, RequestBuilder, Response, StatusCode, header};
use serde::Serialize;
use serde::de::DeserializeOwned;
use url::Url;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
/// Shorter than the API's own limit, so that no request is sent on a connection that is just being closed.
const IDLE_TIMEOUT: Duration = Duration::from_secs(15);

/// Where `picket up` keeps its data unless told otherwise.
pub fn default_dir() -> Result<PathBuf> {
    let data = std::env::var_os("XDG_DATA_HOME")
        .map(PathBuf::from)
        .or_else(|| Some(std::env::home_dir()?.join(".local/share")));
    Ok(data.context("there is no home folder; pass --dir")?.join("picket"))
}

/// Reads the `env` file that a stack writes when it is ready.
pub fn read_env(dir: &Path) -> std::io::Result<BTreeMap<String, String>> {
    let text = std::fs::read_to_string(dir.join("env"))?;
    Ok(text.lines().filter_map(|line| line.split_once('=')).map(|(key, value)| (key.into(), value.into())).collect())
}

#[derive(Clone)]
pub struct Client {
    http: reqwest::Client,
    base: Url,
    token: Option<String>,
    timeout: Option<Duration>,
}

impl Client {
    pub fn new(url: &str, token: Option<String>) -> Result<Self> {
        let base = Url::parse(url).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
        let base = base.context("PICKET_URL must look like http://127.0.0.1:8080")?;
        Ok(Self {
            http: reqwest::Client::builder()
                .connect_timeout(CONNECT_TIMEOUT)
                .pool_idle_timeout(IDLE_TIMEOUT)
                .build()?,
            base,
            token,
            timeout: None,
        })
    }

    /// Uses `PICKET_URL` and `PICKET_TOKEN`, or else the stack in the default folder.
    pub fn from_env() -> Result<Self> {
        let token = std::env::var("PICKET_TOKEN").ok();
        if let Ok(url) = std::env::var("PICKET_URL") {
            return Self::new(&url, token);
        }
        let dir = default_dir()?;
        let mut env = read_env(&dir).unwrap_or_default();
        let url = env.remove("PICKET_URL").with_context(|| {
            format!(
                "no stack is running in {}; start one with `picket up`, or set PICKET_URL and PICKET_TOKEN",
                dir.display()
            )
        })?;
        Self::new(&url, token.or(env.remove("PICKET_TOKEN")))
    }

    /// The same client, which gives up on an answer after this long.
    pub fn with_timeout(&self, timeout: Duration) -> Self {
        Self { timeout: Some(timeout), ..self.clone() }
    }

    /// `path` holds the segments after `/api/v1`. Each is escaped, so a name stays a name.
    pub fn request(&self, method: Method, path: &[&str]) -> RequestBuilder {
        let mut url = self.base.clone();
        url.path_segments_mut()
            .expect("an HTTP URL has a path")
            .pop_if_empty()
            .extend(PREFIX.split('/').skip(1))
            .extend(path);
        let request = self.timeout.into_iter().fold(self.http.request(method, url), RequestBuilder::timeout);
        match &self.token {
            Some(token) => request.bearer_auth(token),
            None => request,
        }
    }

    /// Waits and repeats while the server answers 429. A refusal is a [`Problem`].
    pub async fn send(&self, request: RequestBuilder) -> Result<Response> {
        loop {
            let attempt = request.try_clone().context("the request cannot be built; check PICKET_TOKEN")?;
            let response = attempt.send().await.map_err(|error| {
                let cause = anyhow::Error::from(error).root_cause().to_string();
                anyhow!("cannot reach Picket at {}: {cause}", self.base.origin().ascii_serialization())
            })?;
            let status = response.status();
            if status.is_success() {
                return Ok(response);
            } else if status != StatusCode::TOO_MANY_REQUESTS {
                return Err(response
                    .json::<Problem>()
                    .await
                    .map_or_else(|_| anyhow!("the server answered {status}"), Into::into));
            }
            let seconds =
                response.headers().get(header::RETRY_AFTER).and_then(|value| value.to_str().ok()?.parse().ok());
            tokio::time::sleep(Duration::from_secs(seconds.unwrap_or(1))).await;
        }
    }

    pub async fn json<T: DeserializeOwned>(&self, request: RequestBuilder) -> Result<T> {
        self.send(request).await?.json().await.context("the server's answer cannot be read")
    }

    async fn call<T: DeserializeOwned>(&self, method: Method, path: &[&str]) -> Result<T> {
        self.json(self.request(method, path)).await
    }

    pub async fn get<T: DeserializeOwned>(&self, path: &[&str]) -> Result<T> {
        self.call(Method::GET, path).await
    }

    pub async fn post<T: DeserializeOwned>(&self, path: &[&str], body: &impl Serialize) -> Result<T> {
        self.json(self.request(Method::POST, path).json(body)).await
    }
}
