//! The stored sessions of the page. A session is valid only while its token is.

use std::time::Duration;

use headsync_model::{Key, KeyRange, boxed_future};
use headsync_storage::{Error, Record, RecordStore};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::credential::{AdminTokens, Authentication, Credential, compute_hash, generate_secret, is_same_hash};
use super::principal::Principal;
use super::tokens::Tokens;

pub const SESSION_LIFETIME: Duration = Duration::from_hours(12);

/// Its key is the hash of the session's secret, which only the browser has.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
struct SessionRecord {
    token_name: String,
    /// See [`compute_token_binding`].
    token_binding: String,
    expires_at: Timestamp,
}

impl Record for SessionRecord {
    /// A corrupt record reads as an expired session.
    const IS_DERIVED: bool = true;

    fn get_expiry(&self) -> Option<Timestamp> {
        Some(self.expires_at)
    }
}

pub struct Sessions {
    records: RecordStore,
    tokens: Tokens,
}

impl Sessions {
    pub fn new(records: RecordStore) -> Self {
        Self { tokens: Tokens::new(records.clone()), records }
    }

    /// Returns the session's secret.
    #[boxed_future]
    pub async fn create_session(&self, credential: &Credential) -> Result<String, Error> {
        let secret = generate_secret();
        let record = SessionRecord {
            token_name: credential.principal.name.clone(),
            token_binding: compute_token_binding(&secret, &credential.token_hash),
            expires_at: self.records.now() + SESSION_LIFETIME,
        };
        self.records.insert(build_key(&secret), &record).await?;
        Ok(secret)
    }

    /// Returns `None` if the session has ended, or if its token has expired, was revoked or was replaced.
    #[boxed_future]
    pub async fn find_principal<'a>(
        &'a self,
        secret: &str,
        admin_tokens: AdminTokens<'a>,
    ) -> Result<Option<Principal>, Error> {
        let session = self.records.load::<SessionRecord>(build_key(secret)).await?.record;
        if session.expires_at <= self.records.now() {
            return Ok(None);
        }
        let is_bound = |hash: &str| is_same_hash(&compute_token_binding(secret, hash), &session.token_binding);
        Ok(match self.tokens.find_credential(Some(&session.token_name), admin_tokens, is_bound).await? {
            Authentication::Valid(credential) => Some(credential.principal),
            Authentication::Inactive { .. } | Authentication::Unknown => None,
        })
    }

    #[boxed_future]
    pub async fn delete_session(&self, secret: &str) -> Result<(), Error> {
        Ok(self.records.store.delete(&build_key(secret)).await?)
    }

    /// Browsers send a cookie to every port of a host, so the name depends on the server's key and on `authority`.
    #[boxed_future]
    pub async fn compute_cookie_name(&self, authority: &str) -> Result<String, Error> {
        let mac = self.records.keyring.compute_mac(&format!("cookie {authority}")).await?;
        Ok(format!("headsync_{mac:.12}"))
    }
}

fn build_key(secret: &str) -> Key {
    KeyRange::for_sessions().build_key(compute_hash(secret))
}

/// Includes the session's secret, so that a reader of the store cannot test guesses of a weak admin token.
fn compute_token_binding(secret: &str, token_hash: &str) -> String {
    compute_hash(&format!("token {secret} {token_hash}"))
}
