use std::error::Error as _;
use std::time::Duration;

use picket_trading::Format;

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// No variant holds a connection string, so none can put a secret in a log.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("PostgreSQL: {0}{cause}", cause = .0.source().map(|cause| format!(": {cause}")).unwrap_or_default())]
    Database(tokio_postgres::Error),
    #[error("PostgreSQL did not answer within {0:?}")]
    Timeout(Duration),
    #[error("Kafka: {0}")]
    Kafka(String),
    #[error("{0}")]
    Setting(String),
    #[error("the database has schema version {found} and this build knows only {known}; run a newer build")]
    SchemaNewer { found: i32, known: i32 },
    #[error("the database has schema version {found} and this build needs {known}; run `picket migrate`")]
    SchemaOlder { found: i32, known: i32 },
    #[error("the installation writes format {0} and this build reads only up to {newest}; run a newer build", newest = Format::NEWEST)]
    FormatNewer(Format),
    #[error("{feature} needs format {needed}, which is written once no older build is left: {}", .by.join(", "))]
    FormatHeldBack { feature: &'static str, needed: Format, by: Vec<String> },
    #[error("a migration could not get its locks")]
    MigrationBlocked,
    #[error("{0}")]
    Migration(String),
    #[error("stored data cannot be read: {0}")]
    Decode(String),
    /// Stored data breaks a rule of the protocol. The work is retried, never skipped.
    #[error("{0}")]
    Inconsistent(String),
    #[error("another receiver has moved a cursor on the {0} hop")]
    Overtaken(&'static str),
}

impl Error {
    /// Whether only a newer build can go on.
    pub fn outdates_this_build(&self) -> bool {
        matches!(self, Self::SchemaNewer { .. } | Self::FormatNewer(_))
    }

    /// Whether the same work will fail again until what is stored has been mended.
    pub fn is_about_data(&self) -> bool {
        // PostgreSQL's classes for bad values, broken constraints and corruption.
        const CLASSES: [&str; 3] = ["22", "23", "XX"];
        match self {
            Self::Database(error) => error.code().is_some_and(|code| CLASSES.contains(&&code.code()[..2])),
            other => matches!(other, Self::Decode(_) | Self::Inconsistent(_)),
        }
    }
}

impl From<tokio_postgres::Error> for Error {
    fn from(error: tokio_postgres::Error) -> Self {
        Self::Database(error)
    }
}

impl From<rdkafka::error::KafkaError> for Error {
    fn from(error: rdkafka::error::KafkaError) -> Self {
        match error {
            // Its own message quotes the value, which may be a password.
            rdkafka::error::KafkaError::ClientConfig(_, _, key, _) => Self::Setting(format!(
                "librdkafka does not accept KAFKA_{} or its value",
                key.to_uppercase().replace('.', "_")
            )),
            other => Self::Kafka(other.to_string()),
        }
    }
}

impl From<picket_proto::DecodeError> for Error {
    fn from(error: picket_proto::DecodeError) -> Self {
        Self::Decode(error.to_string())
    }
}
