//! `qd_tokens`. A trader has at most one token, and only its hash is stored.

use std::collections::HashMap;

use picket_order_gateway::events::Feed;
use picket_platform::db::{Db, Session, column};
use picket_platform::{Result, row};
use picket_trading::AccountId;
use sha2::{Digest, Sha256};
use tokio::sync::{mpsc, oneshot};

use crate::http_error::{Answer, HttpError};

const QUEUED_LOOKUPS: usize = 16_384;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct TokenHash(pub [u8; 32]);

impl TokenHash {
    pub fn of(token: &str) -> Self {
        Self(Sha256::digest(token).into())
    }
}

/// The trader that a token belongs to.
#[derive(Clone, Copy)]
pub struct Holder {
    pub account: AccountId,
    pub token: TokenHash,
    last_event: u64,
    last_place: u64,
}

impl Holder {
    /// The number of the account's newest event.
    pub fn last(&self, feed: Feed) -> u64 {
        if feed == Feed::Orders { self.last_event } else { self.last_place }
    }
}

/// Makes the account's token, which replaces any earlier one.
pub async fn issue(session: &mut Session, account: AccountId) -> Result<String> {
    const ISSUE: &str = "
        INSERT INTO qd_tokens (hash, account_id) VALUES ($1, $2)
        ON CONFLICT (account_id) DO UPDATE SET hash = excluded.hash, issued_at = now()";
    let token = format!("picket_{}", hex::encode(rand::random::<[u8; 24]>()));
    session.execute(ISSUE, &[&TokenHash::of(&token).0.as_slice(), &account]).await?;
    Ok(token)
}

pub async fn revoke(db: &Db, account: AccountId) -> Result<()> {
    db.execute("DELETE FROM qd_tokens WHERE account_id = $1", &[&account]).await.map(drop)
}

type Lookup = (TokenHash, oneshot::Sender<Answer<Option<Holder>>>);

/// Looks tokens up. Nothing is cached, so a revocation holds at once in every process; instead,
/// all the requests that arrive during one query share the next.
pub struct Lookups(mpsc::Sender<Lookup>);

impl Lookups {
    pub fn start(db: Db) -> Self {
        let (sender, mut receiver) = mpsc::channel::<Lookup>(QUEUED_LOOKUPS);
        tokio::spawn(async move {
            let mut lookups = Vec::new();
            while receiver.recv_many(&mut lookups, QUEUED_LOOKUPS).await > 0 {
                let found =
                    holders(&db, lookups.iter().map(|lookup| lookup.0).collect()).await.map_err(HttpError::from);
                for (token, reply) in lookups.drain(..) {
                    _ = reply.send(found.as_ref().map(|found| found.get(&token).copied()).map_err(HttpError::clone));
                }
            }
        });
        Self(sender)
    }

    pub async fn holder(&self, token: TokenHash) -> Answer<Option<Holder>> {
        let (reply, answer) = oneshot::channel();
        self.0.try_send((token, reply)).map_err(|_| HttpError::slow_down("busy", "too many requests are waiting"))?;
        answer.await.map_err(HttpError::internal)?
    }
}

async fn holders(db: &Db, tokens: Vec<TokenHash>) -> Result<HashMap<TokenHash, Holder>> {
    const HOLDERS: &str = "
        SELECT hash, account_id AS account, b.last_event, b.last_place
        FROM qd_tokens t, LATERAL (SELECT last_event, last_place FROM qd_trader_books WHERE account_id = t.account_id LIMIT 1) b
        WHERE hash = ANY($1)";
    row! { struct Known { hash: Vec<u8>, account: AccountId, last_event: u64, last_place: u64 } }
    let rows = db.query(HOLDERS, &[&column(&tokens, |token| &token.0[..])]).await?;
    let holder = |Known { hash, account, last_event, last_place }| {
        let token = TokenHash(hash.try_into().ok()?);
        Some((token, Holder { account, token, last_event, last_place }))
    };
    Ok(rows.into_iter().filter_map(holder).collect())
}
