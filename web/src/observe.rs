//! What wraps every request: metrics, safe headers, and an answer even after a panic.

use std::panic::AssertUnwindSafe;
use std::time::Instant;

use axum::extract::{MatchedPath, Request};
use axum::http::{HeaderValue, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use futures::FutureExt;

use crate::http_error::HttpError;

/// Nothing inline, nothing from elsewhere, and no frames.
const CONTENT_POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; \
                              connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'";

pub async fn request(request: Request, next: Next) -> Response {
    // Labels hold no text of the caller's, so their number is bounded.
    let route = request.extensions().get::<MatchedPath>().map_or("unmatched", MatchedPath::as_str).to_owned();
    let method = ["GET", "POST", "DELETE"].into_iter().find(|method| request.method() == *method).unwrap_or("other");
    let started = Instant::now();
    let served = AssertUnwindSafe(next.run(request)).catch_unwind().await;
    let mut response = served.unwrap_or_else(|_| HttpError::internal("it panicked").into_response());

    let headers = response.headers_mut();
    headers.entry(header::CACHE_CONTROL).or_insert(HeaderValue::from_static("no-store"));
    headers.insert(header::X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff"));
    headers.insert(header::CONTENT_SECURITY_POLICY, HeaderValue::from_static(CONTENT_POLICY));
    headers.insert(header::REFERRER_POLICY, HeaderValue::from_static("no-referrer"));
    let status = response.status().as_str().to_owned();
    metrics::histogram!("picket_http_request_seconds", "route" => route.clone()).record(started.elapsed());
    metrics::counter!("picket_http_requests_total", "route" => route, "method" => method, "status" => status)
        .increment(1);
    response
}
