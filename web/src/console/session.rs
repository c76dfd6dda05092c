//! Who is looking. A session is a signed cookie, so every API process knows it.
//!
//! A browser sends a cookie to every port of a host. So the cookie's name holds the port, and its
//! value holds no token: it opens the console and nothing else.

use std::net::SocketAddr;

use axum::http::{HeaderMap, StatusCode, header};
use axum_extra::extract::CookieJar;
use openssl::hash::MessageDigest;
use openssl::pkey::PKey;
use openssl::sign::Signer;
use picket_trading::AccountId;

use crate::App;
use crate::access::{Caller, forbidden};
use crate::http_error::{Answer, HttpError};
use crate::tokens::TokenHash;

const LIFETIME_SECONDS: i64 = 7 * 86_400;
const OPERATOR: &str = "operator";

#[derive(Clone, Default)]
pub struct Visitor {
    pub caller: Option<Caller>,
    /// Goes into each form. Another site cannot know it.
    pub form_secret: String,
}

impl Visitor {
    pub async fn of(app: &App, headers: &HeaderMap, peer: SocketAddr) -> Answer<Self> {
        let jar = CookieJar::from_headers(headers);
        let cookie = jar.get(&cookie_name(headers)).map(|cookie| cookie.value());
        let caller = app.doorkeeper.identify(cookie.and_then(|cookie| token_of(app, cookie)), peer).await?;
        let form_secret = cookie.filter(|_| caller.is_some()).map(|cookie| sign(app, &format!("form {cookie}")));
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

/// The `Set-Cookie` header that starts a session or, without a caller, ends one.
pub fn cookie(app: &App, headers: &HeaderMap, caller: Option<Caller>) -> [(header::HeaderName, String); 1] {
    let (value, seconds) = caller.map_or((String::new(), 0), |caller| {
        let subject = match caller {
            Caller::Operator => OPERATOR.into(),
            Caller::Trader(holder) => hex::encode(holder.token.0),
        };
        let claim = format!("{subject}.{}", now_seconds() + LIFETIME_SECONDS);
        (format!("{claim}.{}", sign(app, &format!("session {claim}"))), LIFETIME_SECONDS)
    });
    let secure = if headers.get("x-forwarded-proto").is_some_and(|scheme| scheme == "https") { "; Secure" } else { "" };
    [(
        header::SET_COOKIE,
        format!("{}={value}; Path=/; Max-Age={seconds}; HttpOnly; SameSite=Lax{secure}", cookie_name(headers)),
    )]
}

fn cookie_name(headers: &HeaderMap) -> String {
    let port = headers.get(header::HOST).and_then(|host| host.to_str().ok()?.rsplit_once(':')?.1.parse::<u16>().ok());
    port.map_or("picket".into(), |port| format!("picket_{port}"))
}

/// The token that a cookie was issued for. A session ends with that token, and with the operator's.
fn token_of(app: &App, cookie: &str) -> Option<TokenHash> {
    let (claim, signature) = cookie.rsplit_once('.')?;
    let (subject, expiry) = claim.split_once('.')?;
    if !same(signature, &sign(app, &format!("session {claim}"))) || expiry.parse::<i64>().ok()? < now_seconds() {
        return None;
    }
    if subject == OPERATOR {
        Some(app.doorkeeper.operator)
    } else {
        hex::decode(subject).ok()?.try_into().ok().map(TokenHash)
    }
}

fn now_seconds() -> i64 {
    picket_platform::now().timestamp().as_second()
}

fn sign(app: &App, text: &str) -> String {
    let signature = PKey::hmac(&app.doorkeeper.operator.0)
        .and_then(|key| Signer::new(MessageDigest::sha256(), &key)?.sign_oneshot_to_vec(text.as_bytes()));
    hex::encode(signature.expect("OpenSSL has HMAC-SHA-256"))
}

/// In constant time.
fn same(one: &str, other: &str) -> bool {
    one.len() == other.len() && openssl::memcmp::eq(one.as_bytes(), other.as_bytes())
}
