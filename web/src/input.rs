//! Reading a request's body, query and path. Each refuses with a problem that names the field.

use axum::body::Bytes;
use axum::extract::{FromRequest, FromRequestParts, Request};
use axum::http::request::Parts;
use axum::http::{HeaderMap, StatusCode, header};
use picket_trading::Time;
use serde::de::DeserializeOwned;

use crate::http_error::{Answer, HttpError};
use crate::limits::{BARS_PER_REQUEST, BODY_BYTES, BODY_TIME, OPERATOR_BODY_BYTES};

/// A JSON body. An empty one counts as `{}`.
pub struct JsonBody<T>(pub T);

pub struct Form<T>(pub T);

pub struct Query<T>(pub T);

pub struct Path<T>(pub T);

impl<T: DeserializeOwned, S: Send + Sync> FromRequest<S> for JsonBody<T> {
    type Rejection = HttpError;

    async fn from_request(request: Request, state: &S) -> Answer<Self> {
        let is_json = is_json(request.headers());
        let bytes = read(request, state).await?;
        if bytes.is_empty() {
            parse(b"{}")
        } else if !is_json {
            let detail = "send the body as JSON, with the header `Content-Type: application/json`";
            Err(HttpError::new(StatusCode::UNSUPPORTED_MEDIA_TYPE, "not_json", detail).at("Content-Type"))
        } else if bytes.len() > BODY_BYTES {
            tokio::task::block_in_place(|| parse(&bytes))
        } else {
            parse(&bytes)
        }
        .map(Self)
    }
}

impl<T: DeserializeOwned, S: Send + Sync> FromRequest<S> for Form<T> {
    type Rejection = HttpError;

    async fn from_request(request: Request, state: &S) -> Answer<Self> {
        parse_pairs(&read(request, state).await?).map(Self)
    }
}

async fn read<S: Send + Sync>(request: Request, state: &S) -> Answer<Bytes> {
    let late = |_| HttpError::new(StatusCode::REQUEST_TIMEOUT, "timeout", format!("the body took over {BODY_TIME:?}"));
    let bytes = tokio::time::timeout(BODY_TIME, Bytes::from_request(request, state)).await.map_err(late)?;
    bytes.map_err(|rejection| match rejection.status() {
        StatusCode::PAYLOAD_TOO_LARGE => too_large(format!(
            "a body may have {BODY_BYTES} bytes, and one with bars or a script {OPERATOR_BODY_BYTES}"
        )),
        _ => malformed(rejection.body_text()),
    })
}

fn parse_pairs<T: DeserializeOwned>(bytes: &[u8]) -> Answer<T> {
    let pairs = serde_urlencoded::Deserializer::new(url::form_urlencoded::parse(bytes));
    serde_path_to_error::deserialize(pairs).map_err(|error| mistyped(error.path(), &error.inner().to_string()))
}

pub fn too_large(detail: String) -> HttpError {
    HttpError::new(StatusCode::PAYLOAD_TOO_LARGE, "too_large", detail)
}

fn malformed(detail: String) -> HttpError {
    HttpError::new(StatusCode::BAD_REQUEST, "malformed", detail)
}

fn is_json(headers: &HeaderMap) -> bool {
    let media_type = headers.get(header::CONTENT_TYPE).and_then(|value| value.to_str().ok()?.split(';').next());
    media_type.is_some_and(|media_type| media_type.trim().eq_ignore_ascii_case("application/json"))
}

fn parse<T: DeserializeOwned>(bytes: &[u8]) -> Answer<T> {
    // Windows tools start a file with a byte-order mark.
    let bytes = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes);
    // Tracking the path is slow, so only a refused body pays for it.
    serde_json::from_slice(bytes).or_else(|error| {
        if !error.is_data() && serde_json::from_slice::<serde::de::IgnoredAny>(bytes).is_err() {
            return Err(malformed(format!("the body is not JSON: {error}")));
        }
        serde_path_to_error::deserialize(&mut serde_json::Deserializer::from_slice(bytes)).map_err(|error| {
            let message = error.inner().to_string();
            let message = message.rsplit_once(" at line ").map_or(&*message, |(message, _)| message);
            mistyped(error.path(), message)
        })
    })
}

fn mistyped(path: &serde_path_to_error::Path, message: &str) -> HttpError {
    let inside = path.iter().next().map(|_| path.to_string());
    let (field, fault) = match message.strip_prefix("missing field `").and_then(|rest| rest.strip_suffix('`')) {
        Some(name) => (inside.map_or(name.into(), |inside| format!("{inside}.{name}")), "is required".into()),
        None => (inside.unwrap_or("body".into()), format!("is not valid: {message:.400}")),
    };
    HttpError::invalid(&format!("{field:.200}"), fault)
}

impl<T: DeserializeOwned, S: Send + Sync> FromRequestParts<S> for Query<T> {
    type Rejection = HttpError;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Answer<Self> {
        parse_pairs(parts.uri.query().unwrap_or_default().as_bytes()).map(Self)
    }
}

impl<T: DeserializeOwned + Send, S: Send + Sync> FromRequestParts<S> for Path<T> {
    type Rejection = HttpError;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> Answer<Self> {
        let path = axum::extract::Path::from_request_parts(parts, state).await;
        path.map(|path| Self(path.0)).map_err(|rejection| malformed(rejection.body_text()))
    }
}

/// A number from a query that must lie in `1..=most`.
pub fn count(field: &str, value: u32, most: u32) -> Answer<u32> {
    if (1..=most).contains(&value) {
        Ok(value)
    } else {
        Err(HttpError::invalid(field, format!("must be from 1 to {most}")))
    }
}

pub fn storable(field: &str, time: Time) -> Answer<()> {
    /// PostgreSQL cannot store some earlier times. This is the year 1.
    const EARLIEST: Time = Time::from_seconds(-62_135_596_800);
    if time < EARLIEST { Err(HttpError::invalid(field, format!("must not be before {EARLIEST}"))) } else { Ok(()) }
}

pub fn bar_count(count: usize) -> Answer<()> {
    if count > BARS_PER_REQUEST {
        return Err(too_large(format!("a request may hold {BARS_PER_REQUEST} bars, not {count}")));
    }
    Ok(())
}
