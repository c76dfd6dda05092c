//! Lists are arrays, paged by a cursor. A page with fewer rows than asked for is the last.

use serde::{Deserialize, Serialize};
use utoipa::IntoParams;

/// The most that one page may have.
pub const PAGE_ROWS: u32 = 10_000;

#[derive(Serialize, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct Paging {
    /// The `id` of the last row of the page before, or its `number` if it has no id.
    #[param(pattern = "^([0-9]{1,15}-)?[0-9]{1,15}$", nullable = false)]
    pub after: Option<String>,
    #[param(minimum = 1, maximum = 10000, default = 100, nullable = false)]
    pub limit: Option<u32>,
    #[serde(default)]
    pub newest_first: bool,
}

#[derive(Serialize, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct Newest {
    #[param(minimum = 1, maximum = 10000, default = 100, nullable = false)]
    pub limit: Option<u32>,
}
