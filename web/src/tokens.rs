//! `qd_tokens`. A trader has at most one token, and only its hash is stored.

use std::collections::HashMap;

use picket_order_gateway::events::Feed;
use picket_platform::db::{Db, Session, column};
use picket_platform::{Result, row};
use picket_trading::{AccountId, Time};
use sha2::{Digest, Sha256};
use tokio::sync::{mpsc, oneshot};

use crate::http_error::{Answer, HttpError};

/// Tells an account's token from the operator's.
pub const ACCOUNT_TOKEN_PREFIX: &str = "picket_";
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
    let token = format!("{ACCOUNT_TOKEN_PREFIX}{}", hex::encode(rand::random::<[u8; 24]>()));
    session.execute(ISSUE, &[&TokenHash::of(&token).0.as_slice(), &account]).await?;
    Ok(token)
}

pub async fn revoke(session: &mut Session, account: AccountId) -> Result<()> {
    session.execute("DELETE FROM qd_tokens WHERE account_id = $1", &[&account]).await.map(drop)
}

row! {
    struct Grant {
        installation: String,
        account: AccountId,
        name: String,
        hash: Vec<u8>,
        issued_at: Time,
    }
}

/// The tokens that work in one database. By default there are none.
#[derive(Default)]
pub struct Grants(HashMap<AccountId, Grant>);

impl Grants {
    pub async fn read(db: &Db) -> Result<Self> {
        const GRANTS: &str = "
            SELECT i.id AS installation, t.account_id AS account, a.name, t.hash, t.issued_at
            FROM qd_tokens t JOIN qd_accounts a ON a.id = t.account_id, qd_installation i";
        Ok(Self(db.query::<Grant>(GRANTS, &[]).await?.into_iter().map(|grant| (grant.account, grant)).collect()))
    }

    /// What a token from a backup has become: itself, or the one that it was rotated to.
    fn successor(&self, old: &Grant) -> Option<&Grant> {
        let is_same = |new: &&Grant| (&new.installation, &new.name) == (&old.installation, &old.name);
        self.0.get(&old.account).filter(is_same).filter(|new| new.issued_at >= old.issued_at)
    }

    /// The accounts whose token in `restored` is not among these.
    pub fn unconfirmed(&self, restored: &Self) -> Vec<String> {
        restored.names(|old| self.successor(old).is_none_or(|new| new.hash != old.hash))
    }

    /// Lets no token work in a restored database that is not among these. Names the accounts that are left without one.
    pub async fn impose_on(&self, db: &Db) -> Result<Vec<String>> {
        const CARRY: &str = "INSERT INTO qd_tokens (account_id, hash, issued_at) SELECT * FROM unnest($1, $2, $3)";
        let restored = Self::read(db).await?;
        let kept: Vec<_> = restored.0.values().filter_map(|old| self.successor(old)).collect();
        let (accounts, hashes) = (column(&kept, |new| new.account), column(&kept, |new| &new.hash[..]));
        let mut tx = db.begin().await?;
        tx.script("DELETE FROM qd_tokens").await?;
        tx.execute(CARRY, &[&accounts, &hashes, &column(&kept, |new| new.issued_at)]).await?;
        tx.commit().await?;
        Ok(restored.names(|old| self.successor(old).is_none()))
    }

    fn names(&self, is_wanted: impl Fn(&Grant) -> bool) -> Vec<String> {
        let mut names: Vec<_> =
            self.0.values().filter(|grant| is_wanted(grant)).map(|grant| grant.name.clone()).collect();
        names.sort();
        names
    }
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
