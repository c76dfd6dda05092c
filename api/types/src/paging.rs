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

/// A curve is worked out from its start for each page, so its pages are long.
pub const CURVE_POINTS: u32 = 1_000_000;

#[derive(Serialize, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct CurvePaging {
    /// The `number` of the last point of the page before.
    #[param(nullable = false)]
    pub after: Option<u64>,
    /// Without it, all points, unless there are more than the most.
    #[param(minimum = 1, maximum = 1000000, nullable = false)]
    pub limit: Option<u32>,
    #[serde(default)]
    pub newest_first: bool,
}
