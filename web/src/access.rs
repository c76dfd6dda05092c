//! Who is asking, and how often they may.

use std::collections::HashMap;
use std::convert::Infallible;
use std::hash::Hash;
use std::net::{IpAddr, SocketAddr};
use std::num::NonZeroU32;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use axum::extract::{ConnectInfo, Request, State};
use axum::http::{HeaderMap, StatusCode, header};
use axum::middleware::Next;
use axum::response::Response;
use governor::{DefaultKeyedRateLimiter, Quota};
use picket_platform::db::Db;
use picket_platform::{Error, Result, Role, setting};
use picket_trading::AccountId;

use crate::http_error::{Answer, HttpError};
use crate::tokens::{Holder, Lookups, TokenHash};
use crate::{App, limits};

const MIN_OPERATOR_TOKEN_BYTES: usize = 16;
const FORGET_INTERVAL: Duration = Duration::from_secs(60);

#[derive(Clone, Copy)]
pub enum Caller {
    Operator,
    Trader(Holder),
}

pub struct Doorkeeper {
    pub operator: TokenHash,
    pub lookups: Lookups,
    accounts: Rate<AccountId>,
    addresses: Rate<IpAddr>,
    streams: Arc<Mutex<HashMap<AccountId, usize>>>,
}

struct Rate<K: Hash + Eq + Clone> {
    per_second: NonZeroU32,
    limiter: DefaultKeyedRateLimiter<K>,
}

impl<K: Hash + Eq + Clone> Rate<K> {
    fn new(per_second: NonZeroU32) -> Self {
        Self { per_second, limiter: DefaultKeyedRateLimiter::keyed(Quota::per_second(per_second)) }
    }

    fn count(&self, key: K, whose: &str) -> Answer<()> {
        self.limiter.check_key(&key).map_err(|_| {
            HttpError::slow_down("rate_limited", format!("{whose} may make {} requests a second", self.per_second))
        })
    }
}

impl Doorkeeper {
    pub fn from_env(db: Db) -> Result<Self> {
        let token = setting::<String>("PICKET_TOKEN")?.unwrap_or_default();
        let token = token.trim();
        if token.len() < MIN_OPERATOR_TOKEN_BYTES || !token.bytes().all(|byte| byte.is_ascii_graphic()) {
            return Err(Error::Setting(format!(
                "set PICKET_TOKEN to the operator's token: at least {MIN_OPERATOR_TOKEN_BYTES} visible ASCII characters, \
                 such as the output of `openssl rand -hex 24`"
            )));
        }
        Ok(Self {
            operator: TokenHash::of(token),
            lookups: Lookups::start(db),
            accounts: Rate::new(setting("PICKET_ACCOUNT_RATE")?.unwrap_or(limits::ACCOUNT_RATE)),
            addresses: Rate::new(setting("PICKET_ANONYMOUS_RATE")?.unwrap_or(limits::ANONYMOUS_RATE)),
            streams: Arc::default(),
        })
    }

    pub async fn forget_idle_callers(&self, role: &Role) {
        let forget = || {
            self.accounts.limiter.retain_recent();
            self.addresses.limiter.retain_recent();
            std::future::ready(Ok::<_, Infallible>(()))
        };
        role.repeat("forget", FORGET_INTERVAL, forget).await;
    }

    /// Counts the request against the trader's rate or, for no token or a wrong one, the address's.
    pub async fn identify(&self, token: Option<TokenHash>, peer: SocketAddr) -> Answer<Option<Caller>> {
        let holder = match token {
            Some(token) if openssl::memcmp::eq(&token.0, &self.operator.0) => return Ok(Some(Caller::Operator)),
            Some(token) => self.lookups.holder(token).await?,
            None => None,
        };
        match holder {
            Some(holder) => self.accounts.count(holder.account, "an account")?,
            None => self.addresses.count(peer.ip(), "an address without a token")?,
        }
        Ok(holder.map(Caller::Trader))
    }

    async fn bearer(&self, headers: &HeaderMap, peer: SocketAddr) -> Answer<Caller> {
        let credentials = headers.get(header::AUTHORIZATION).and_then(|value| value.to_str().ok()?.split_once(' '));
        let token = credentials.filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer")).map(|(_, token)| token);
        self.identify(token.map(|token| TokenHash::of(token.trim())), peer).await?.ok_or_else(|| {
            let detail = match token {
                Some(_) => "the token is wrong, or it was rotated or revoked",
                None => "this needs a token: send `Authorization: Bearer TOKEN`, or set PICKET_TOKEN for a command",
            };
            HttpError::new(StatusCode::UNAUTHORIZED, "unauthorized", detail)
        })
    }

    /// Takes one of the account's event streams until the result is dropped.
    pub fn open_stream(&self, account: AccountId) -> Answer<OpenStream> {
        let mut streams = self.streams.lock().expect("no holder panics");
        let own = streams.get(&account).copied().unwrap_or_default();
        if own >= limits::STREAMS_PER_ACCOUNT || streams.values().sum::<usize>() >= limits::STREAMS {
            let (each, all) = (limits::STREAMS_PER_ACCOUNT, limits::STREAMS);
            let detail = format!("an account may have {each} event streams open, and an API process {all}");
            return Err(HttpError::slow_down("too_many_streams", detail));
        }
        streams.insert(account, own + 1);
        Ok(OpenStream { account, streams: self.streams.clone() })
    }
}

pub struct OpenStream {
    account: AccountId,
    streams: Arc<Mutex<HashMap<AccountId, usize>>>,
}

impl Drop for OpenStream {
    fn drop(&mut self) {
        let mut streams = self.streams.lock().expect("no holder panics");
        if let Some(own @ 2..) = streams.remove(&self.account) {
            streams.insert(self.account, own - 1);
        }
    }
}

pub type Peer = ConnectInfo<SocketAddr>;

pub fn forbidden(detail: &str) -> HttpError {
    HttpError::new(StatusCode::FORBIDDEN, "forbidden", detail)
}

pub async fn anyone(State(app): State<App>, peer: Peer, request: Request, next: Next) -> Answer<Response> {
    app.doorkeeper.identify(None, *peer).await?;
    Ok(next.run(request).await)
}

pub async fn operator(State(app): State<App>, peer: Peer, request: Request, next: Next) -> Answer<Response> {
    match app.doorkeeper.bearer(request.headers(), *peer).await? {
        Caller::Operator => Ok(next.run(request).await),
        Caller::Trader(_) => Err(forbidden("this needs the operator's token, not an account's")),
    }
}

/// Gives the handler the [`Holder`] and its [`AccountId`].
pub async fn trader(State(app): State<App>, peer: Peer, mut request: Request, next: Next) -> Answer<Response> {
    let Caller::Trader(holder) = app.doorkeeper.bearer(request.headers(), *peer).await? else {
        return Err(forbidden("this needs an account's token, not the operator's; `picket account create` makes one"));
    };
    request.extensions_mut().insert(holder);
    request.extensions_mut().insert(holder.account);
    Ok(next.run(request).await)
}
