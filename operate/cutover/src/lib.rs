//! Upgrading the evaluators: the evidence that a shadow fleet leaves, the gates that judge it, and
//! the one transaction that moves shards between fleets.

mod differences;
mod drills;
mod gates;
mod history;
mod moves;
mod plan;
mod shares;

use picket_api::Gates;
use picket_platform::db::{Db, Session};
use picket_platform::worker::Fleet;

pub use self::differences::differences;
pub use self::drills::record_drill;
pub use self::gates::{DEFAULT_WINDOW, check, gates};
pub use self::history::history;
pub use self::moves::{Conditions, MoveRequest, carry_out, retire};
pub use self::shares::shares;

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("there is no fleet named `{name}`; the fleets are {known}")]
    UnknownFleet { name: String, known: String },
    /// The request is wrong whatever the state of the fleets.
    #[error("{0}")]
    Invalid(String),
    /// The request does not fit the state of the fleets.
    #[error("{0}")]
    Refused(String),
    #[error("{}", gates::refusal(.0))]
    GatesFailed(Gates),
    #[error(transparent)]
    Platform(#[from] picket_platform::Error),
}

/// The fleet of this name, if one has joined.
pub async fn fleet(db: &Db, name: &str) -> Result<Fleet> {
    known_fleet(&mut db.session().await?, name).await
}

async fn known_fleet(session: &mut Session, name: &str) -> Result<Fleet> {
    let known: Vec<String> = session.query("SELECT name FROM qd_fleets ORDER BY name", &[]).await?;
    let fleet = known.iter().find(|known| *known == name).and_then(|name| name.parse().ok());
    fleet.ok_or_else(|| Error::UnknownFleet { name: name.into(), known: known.join(", ") })
}
