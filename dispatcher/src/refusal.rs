//! Why input was not accepted. A refused request changes nothing.

#[derive(Debug, thiserror::Error)]
pub enum Refusal {
    #[error("{detail}")]
    Invalid { code: &'static str, detail: String },
    /// It contradicts what is stored.
    #[error("{detail}")]
    Conflict { code: &'static str, detail: String },
    #[error("{0}")]
    NotFound(String),
    /// The same request will be taken later.
    #[error("{0} is waiting for the fleet to catch up")]
    Behind(String),
    #[error(transparent)]
    Platform(#[from] picket_platform::Error),
}

pub fn check_name(field: &str, code: &'static str, name: &str) -> Result<(), Refusal> {
    picket_api::check_name(field, name).map_err(|error| Refusal::Invalid { code, detail: error.to_string() })
}
