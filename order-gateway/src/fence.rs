//! The gateway's check of fencing tokens, and the probe that shows it at work.

use picket_platform::Result;
use picket_platform::db::{Db, Session, column};
use picket_platform::hop::Message;
use picket_platform::lease::{self, FencingToken};
use picket_platform::probe::{Lookout, Probes};
use picket_trading::Shard;

use crate::work::Work;

#[derive(Default)]
pub(crate) struct Admission {
    /// May be written in the transaction.
    pub admitted: Vec<Work>,
    pub stale: Vec<Message>,
}

/// Locks the shards' leases until the transaction ends, and admits the work whose every message has
/// its shard's current token. Work on a shard whose authority moved during the wait is dropped.
pub(crate) async fn admit(tx: &mut Session, offered: Vec<Work>) -> Result<Admission> {
    let tokens = lease::lock_authority(tx, &column(&offered, |work| work.shard)).await?;
    let mut admission = Admission::default();
    for mut work in offered {
        let Some(&current) = tokens.get(&work.shard) else { continue };
        let is_stale = |message: &mut Message| message.token != current && !broken_on_purpose();
        let stale: Vec<_> = work.messages.extract_if(.., is_stale).collect();
        if stale.is_empty() {
            admission.admitted.push(work);
        }
        admission.stale.extend(stale);
    }
    Ok(admission)
}

/// In a debug build this variable lets any token pass, so that a test can see the gate notice.
fn broken_on_purpose() -> bool {
    cfg!(debug_assertions) && std::env::var_os("PICKET_BROKEN_FENCE").is_some()
}

/// Offers [`admit`] an old token of `shard`: alone, and on either side of the current one. Nothing is written.
pub(crate) async fn answer_probes(db: &Db, lookout: &mut Lookout, shard: Shard) -> Result<()> {
    let Some(probes) = lookout.look(db).await? else { return Ok(()) };
    let mut tx = db.begin().await?;
    let Some(&current) = lease::lock_authority(&mut tx, &[shard]).await?.get(&shard) else { return Ok(()) };
    let old = Probes::older_than(current);
    let work = |tokens: &[FencingToken]| {
        let messages = tokens.iter().map(|token| Message::probe(shard, *token)).collect();
        Work { shard, messages, ..Work::default() }
    };
    let admission = admit(&mut tx, vec![work(&[old]), work(&[old, current]), work(&[current, old])]).await?;
    drop(tx);
    probes.answer(db, admission.admitted.is_empty()).await
}
