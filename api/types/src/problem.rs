//! Refusals, as RFC 9457 problem documents.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::OrderRecord;

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema, thiserror::Error)]
#[error("{detail}")]
pub struct Problem {
    pub status: u16,
    /// The cause, for programs.
    pub code: String,
    pub title: String,
    /// The cause, for people.
    pub detail: String,
    /// The field, query parameter or header at fault.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub field: Option<String>,
    /// The order that was rejected, or that can no longer be cancelled.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub order: Option<Box<OrderRecord>>,
}
