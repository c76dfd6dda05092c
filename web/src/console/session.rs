//! Who is looking. A session is a signed cookie, so every API process knows it.
//!
//! A browser sends a cookie to every port of a host. So the cookie's name holds the port, and its
//! value holds no token: it opens the console and nothing else.

use std::net::SocketAddr;
use std::time::Duration;

use axum::http::{HeaderMap, StatusCode, header};
use axum_extra::extract::cookie::{Cookie, Key, SameSite, SignedCookieJar};
use picket_trading::AccountId;
use sha2::{Digest, Sha512};

use crate::App;
use crate::access::{Caller, forbidden};
use crate::http_error::{Answer, HttpError};
use crate::tokens::TokenHash;

const LIFETIME: Duration = Duration::from_secs(7 * 86_400);
const OPERATOR: &str = "operator";

#[derive(Clone, Default)]
pub struct Visitor {
    pub caller: Option<Caller>,
    /// Goes into each form. Another site cannot know it.
    pub form_secret: String,
}

impl Visitor {
    pub async fn of(app: &App, headers: &HeaderMap, peer: SocketAddr) -> Answer<Self> {
        let claim =
            jar(app, headers).get(&cookie_name(headers)).and_then(|cookie| SessionCookie::read(app, cookie.value()));
        let caller = app.doorkeeper.identify(claim.as_ref().map(|claim| claim.token), peer).await?;
        let form_secret = claim.filter(|_| caller.is_some()).map(|claim| claim.form_secret);
        Ok(Self { caller, form_secret: form_secret.unwrap_or_default() })
    }

    pub fn is_operator(&self) -> bool {
        matches!(self.caller, Some(Caller::Operator))
    }

    pub fn own_account(&self) -> Option<AccountId> {
        if let Some(Caller::Trader(holder)) = self.caller { Some(holder.account) } else { None }
    }

    pub fn may_see(&self, account: AccountId) -> bool {
        self.is_operator() || self.own_account() == Some(account)
    }

    pub fn require_sign_in(&self) -> Answer<()> {
        self.caller.map(drop).ok_or_else(|| HttpError::new(StatusCode::UNAUTHORIZED, "unauthorized", "sign in first"))
    }

    pub fn require_operator(&self) -> Answer<()> {
        self.require_sign_in()?;
        if self.is_operator() { Ok(()) } else { Err(forbidden("this is for the operator")) }
    }

    pub fn check_form(&self, secret: &str) -> Answer<()> {
        self.require_sign_in()?;
        if same(secret, &self.form_secret) {
            Ok(())
        } else {
            Err(forbidden("this form is not from this session; load the page again"))
        }
    }
}

/// What a session's cookie holds, as `SUBJECT.EXPIRY.SECRET`.
struct SessionCookie {
    /// The session ends with this token.
    token: TokenHash,
    form_secret: String,
}

impl SessionCookie {
    fn write(caller: Caller) -> String {
        let subject = match caller {
            Caller::Operator => OPERATOR.into(),
            Caller::Trader(holder) => hex::encode(holder.token.0),
        };
        format!("{subject}.{}.{}", now_seconds() + LIFETIME.as_secs(), hex::encode(rand::random::<[u8; 32]>()))
    }

    fn read(app: &App, text: &str) -> Option<Self> {
        let [subject, expiry, form_secret] = text.split('.').collect::<Vec<_>>().try_into().ok()?;
        let token = match subject {
            OPERATOR => app.doorkeeper.operator,
            hash => TokenHash(hex::decode(hash).ok()?.try_into().ok()?),
        };
        (expiry.parse::<u64>().ok()? >= now_seconds()).then(|| Self { token, form_secret: form_secret.into() })
    }
}

/// The key follows from the operator's token, so changing that ends every session.
fn jar(app: &App, headers: &HeaderMap) -> SignedCookieJar {
    SignedCookieJar::from_headers(headers, Key::from(&Sha512::digest(app.doorkeeper.operator.0)))
}

fn cookie(headers: &HeaderMap, value: String) -> Cookie<'static> {
    let secure = headers.get("x-forwarded-proto").is_some_and(|scheme| scheme == "https");
    let lifetime = LIFETIME.try_into().expect("a week is in range");
    let cookie = Cookie::build((cookie_name(headers), value)).path("/").max_age(lifetime);
    cookie.http_only(true).same_site(SameSite::Lax).secure(secure).build()
}

pub fn start(app: &App, headers: &HeaderMap, caller: Caller) -> SignedCookieJar {
    jar(app, headers).add(cookie(headers, SessionCookie::write(caller)))
}

pub fn end(app: &App, headers: &HeaderMap) -> SignedCookieJar {
    jar(app, headers).remove(cookie(headers, String::new()))
}

fn cookie_name(headers: &HeaderMap) -> String {
    let port = headers.get(header::HOST).and_then(|host| host.to_str().ok()?.rsplit_once(':')?.1.parse::<u16>().ok());
    port.map_or("picket".into(), |port| format!("picket_{port}"))
}

fn now_seconds() -> u64 {
    picket_platform::now().timestamp().as_second().cast_unsigned()
}

/// In constant time.
fn same(one: &str, other: &str) -> bool {
    one.len() == other.len() && openssl::memcmp::eq(one.as_bytes(), other.as_bytes())
}
