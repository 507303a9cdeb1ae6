//! Creates, lists, revokes and verifies named tokens.

use headsync_model::{Key, KeyRange, boxed_future};
use headsync_storage::{Error, RecordStore};

use super::credential::{AdminTokens, Authentication, compute_hash, generate_token, is_same_hash, parse_token_name};
use super::principal::Principal;
use super::token_record::{CreatedToken, TokenInfo, TokenRecord, TokenRequest, check_token_name};
use crate::page::Page;
use crate::record_page::read_page;

const TOKEN_PAGE_SIZE: usize = 100;

pub struct Tokens {
    records: RecordStore,
}

impl Tokens {
    pub fn new(records: RecordStore) -> Self {
        Self { records }
    }

    /// Replaces a revoked or expired token of the same name.
    #[boxed_future]
    pub async fn create_token(&self, request: &TokenRequest, creator: &Principal) -> Result<CreatedToken, Error> {
        let name = &request.name;
        let key = build_key(name)?;
        let token = generate_token(name);
        let now = self.records.now();
        let created = TokenRecord::new(request, &token, &creator.name, now).map_err(Error::InvalidRequest)?;
        let store_if_vacant = |record: &mut TokenRecord, now| {
            if !record.is_active(now) {
                record.clone_from(&created);
            }
            *record == created
        };
        if !self.records.load_and_update(key, store_if_vacant).await? {
            return Err(Error::InvalidRequest(format!("the token `{name}` exists: revoke it, or use another name")));
        }
        Ok(CreatedToken { token, info: created.into_info(name, now) })
    }

    /// Sorted by name.
    #[boxed_future]
    pub async fn list_tokens(&self, after: Option<&str>) -> Result<Page<TokenInfo>, Error> {
        let Page { items, next } =
            read_page::<TokenRecord>(&self.records, KeyRange::for_tokens(), after, TOKEN_PAGE_SIZE).await?;
        let now = self.records.now();
        let tokens = items.into_iter().filter(|stored| stored.record.exists());
        Ok(Page { items: tokens.map(|stored| stored.record.into_info(&stored.key.sort, now)).collect(), next })
    }

    /// It is idempotent.
    #[boxed_future]
    pub async fn revoke_token(&self, name: &str) -> Result<TokenInfo, Error> {
        let mut stored = self.records.load::<TokenRecord>(build_key(name)?).await?;
        if !stored.record.exists() {
            return Err(Error::NotFound("no token has that name".into()));
        }
        self.records.update(&mut stored, TokenRecord::revoke).await?;
        Ok(stored.record.into_info(name, self.records.now()))
    }

    #[boxed_future]
    pub async fn authenticate<'a>(
        &'a self,
        token: &str,
        admin_tokens: AdminTokens<'a>,
    ) -> Result<Authentication, Error> {
        let received_hash = compute_hash(token);
        self.find_credential(parse_token_name(token), admin_tokens, |hash| is_same_hash(hash, &received_hash)).await
    }

    /// Finds the admin token, or the token `name`, whose hash passes `matches_hash`. Nothing is cached, so a revocation
    /// applies to the next request in every process.
    pub(super) async fn find_credential(
        &self,
        name: Option<&str>,
        admin_tokens: AdminTokens<'_>,
        matches_hash: impl Fn(&str) -> bool,
    ) -> Result<Authentication, Error> {
        if let Some(credential) = admin_tokens.find_credential(&matches_hash) {
            return Ok(Authentication::Valid(credential));
        }
        let Some(Ok(key)) = name.map(build_key) else { return Ok(Authentication::Unknown) };
        let stored = self.records.load::<TokenRecord>(key).await?;
        Ok(if !stored.record.exists() || !matches_hash(&stored.record.hash) {
            Authentication::Unknown
        } else if stored.record.is_active(self.records.now()) {
            Authentication::Valid(stored.record.into_credential(&stored.key.sort))
        } else {
            Authentication::Inactive { name: stored.key.sort }
        })
    }
}

fn build_key(name: &str) -> Result<Key, Error> {
    check_token_name(name).map_err(Error::InvalidRequest)?;
    Ok(KeyRange::for_tokens().build_key(name))
}
