//! Refusals, as RFC 9457 problem documents.

use axum::Json;
use axum::http::{HeaderValue, Method, StatusCode, header};
use axum::response::{IntoResponse, Response};
use picket_api::{OrderRecord, Problem};
use picket_dispatcher::Refusal;
use picket_order_gateway::DeskError;
use picket_platform::Error;
use picket_trading::TermsError;

pub const MEDIA_TYPE: &str = "application/problem+json";

pub type Answer<T> = Result<T, HttpError>;

/// A refusal on its way to the caller.
#[derive(Debug, Clone)]
pub struct HttpError(pub Box<Problem>);

impl HttpError {
    pub fn new(status: StatusCode, code: &str, detail: impl Into<String>) -> Self {
        let (code, title) = (code.into(), status.canonical_reason().unwrap_or_default().into());
        Self(Box::new(Problem {
            status: status.as_u16(),
            code,
            title,
            detail: detail.into(),
            field: None,
            order: None,
        }))
    }

    pub fn not_found(detail: impl Into<String>) -> Self {
        Self::new(StatusCode::NOT_FOUND, "not_found", detail)
    }

    pub fn unprocessable(code: &str, detail: impl Into<String>) -> Self {
        Self::new(StatusCode::UNPROCESSABLE_ENTITY, code, detail)
    }

    pub fn conflict(code: &str, detail: impl Into<String>) -> Self {
        Self::new(StatusCode::CONFLICT, code, detail)
    }

    pub fn slow_down(code: &str, detail: impl Into<String>) -> Self {
        Self::new(StatusCode::TOO_MANY_REQUESTS, code, detail)
    }

    /// `fault` continues a sentence that starts with the field's name.
    pub fn invalid(field: &str, fault: impl std::fmt::Display) -> Self {
        Self::unprocessable("invalid_field", format!("{field} {fault}")).at(field)
    }

    /// The cause goes to the log alone.
    pub fn internal(cause: impl std::fmt::Display) -> Self {
        tracing::error!(%cause, "a request failed");
        Self::new(StatusCode::INTERNAL_SERVER_ERROR, "internal", "the request failed; the API's log has the cause")
    }

    pub fn at(mut self, field: &str) -> Self {
        self.0.field = Some(field.into());
        self
    }

    pub fn with_order(mut self, order: Box<OrderRecord>) -> Self {
        self.0.order = Some(order);
        self
    }

    pub fn status(&self) -> StatusCode {
        StatusCode::from_u16(self.0.status).expect("it came from a status")
    }
}

pub async fn wrong_method(method: Method) -> HttpError {
    HttpError::new(StatusCode::METHOD_NOT_ALLOWED, "method_not_allowed", format!("this route takes no {method}"))
}

impl IntoResponse for HttpError {
    fn into_response(self) -> Response {
        let status = self.status();
        let mut response = (status, [(header::CONTENT_TYPE, MEDIA_TYPE)], Json(&self.0)).into_response();
        response.headers_mut().extend(match status {
            StatusCode::UNAUTHORIZED => Some((header::WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"))),
            StatusCode::TOO_MANY_REQUESTS | StatusCode::SERVICE_UNAVAILABLE => Some((header::RETRY_AFTER, 1.into())),
            _ => None,
        });
        // The console shows it as a page instead.
        response.extensions_mut().insert(self);
        response
    }
}

impl From<&Error> for HttpError {
    fn from(error: &Error) -> Self {
        /// SQLSTATE classes of lost connections, rollbacks, full disks, locks, shutdowns and standbys.
        const PASSING: [&str; 8] = ["08", "25", "28", "40", "53", "55", "57", "58"];
        let passing = match error {
            Error::FormatHeldBack { .. } => return Self::conflict("older_build_left", error.to_string()),
            Error::Timeout(_) => true,
            Error::Database(error) => error.code().is_none_or(|state| PASSING.contains(&&state.code()[..2])),
            _ => false,
        };
        if !passing {
            return Self::internal(error);
        }
        tracing::warn!(%error, "a request found PostgreSQL away");
        let detail = "PostgreSQL is not answering; a change may or may not have been stored";
        Self::new(StatusCode::SERVICE_UNAVAILABLE, "database_away", detail)
    }
}

impl From<Error> for HttpError {
    fn from(error: Error) -> Self {
        (&error).into()
    }
}

impl From<Refusal> for HttpError {
    fn from(refusal: Refusal) -> Self {
        match refusal {
            Refusal::Invalid { code, detail } => {
                let field = ["name", "symbol", "board"].into_iter().find(|field| detail.starts_with(field));
                field.into_iter().fold(Self::unprocessable(code, detail), Self::at)
            }
            Refusal::Conflict { code, detail } => Self::conflict(code, detail),
            Refusal::NotFound(detail) => Self::not_found(detail),
            Refusal::Behind(_) => Self::slow_down("fleet_behind", refusal.to_string()),
            Refusal::Platform(error) => error.into(),
        }
    }
}

impl From<DeskError> for HttpError {
    fn from(error: DeskError) -> Self {
        match error {
            DeskError::Busy => Self::slow_down("busy", error.to_string()),
            DeskError::Unknown(error) => (&*error).into(),
        }
    }
}

impl From<picket_runner::Error> for HttpError {
    fn from(error: picket_runner::Error) -> Self {
        match error {
            picket_runner::Error::Platform(error) => error.into(),
            picket_runner::Error::Sandbox(error) => Self::internal(error),
        }
    }
}

impl From<TermsError> for HttpError {
    fn from(error: TermsError) -> Self {
        Self::unprocessable("invalid_field", error.to_string()).at(error.field)
    }
}
