//! Decides whether a principal may execute an operation on a resource.

use std::sync::Arc;

use headsync_config_store::ConfigStore;
use headsync_deployer::deployment::{RolloutSelector, RolloutStore};
use headsync_model::boxed_future;
use headsync_storage::{Error, RecordStore};

use super::operations::{ScopeRule, find_access_rule};
use super::principal::Principal;
use super::role::Role;
use super::scope::Scope;

/// Prevents a client from passing another ciphertext of the keyring as a cursor.
const CURSOR_PREFIX: &str = "cursor ";

/// What a request refers to, as the client named it.
#[derive(Clone, Copy, Debug)]
pub enum Resource<'a> {
    None,
    /// `repo` is a name or a numeric id.
    Site {
        name: &'a str,
        repo: Option<&'a str>,
    },
    Id(&'a str),
}

/// Why an operation is refused. No message depends on whether the resource exists.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum Denial {
    #[error("the operation has no access rule")]
    UnknownOperation,
    #[error("this operation requires the role {required}, and the token has the role {actual}")]
    Role { required: Role, actual: Role },
    #[error("this operation requires a token that is not limited to sites or repos")]
    RestrictedScope,
    #[error("the site or repo is outside the token's scope; for a site that follows a pattern, select one repo")]
    OutsideScope,
}

pub struct AccessControl {
    pub(crate) records: RecordStore,
    pub(crate) config_store: Arc<ConfigStore>,
    pub(crate) rollouts: RolloutStore,
}

impl AccessControl {
    /// Returns `None` if the operation is permitted.
    #[boxed_future]
    pub async fn find_denial<'a>(
        &'a self,
        principal: &Principal,
        operation: &str,
        resource: Resource<'a>,
    ) -> Result<Option<Denial>, Error> {
        let Some(rule) = find_access_rule(operation) else { return Ok(Some(Denial::UnknownOperation)) };
        if principal.role < rule.role {
            return Ok(Some(Denial::Role { required: rule.role, actual: principal.role }));
        }
        let scope = &principal.scope;
        if scope.is_unrestricted() {
            return Ok(None);
        }
        let is_in_scope = match (rule.scope, resource) {
            (ScopeRule::Unrestricted, _) => return Ok(Some(Denial::RestrictedScope)),
            (ScopeRule::Any | ScopeRule::Filtered, _) => true,
            (ScopeRule::Rollout, Resource::Site { name, repo }) => {
                self.is_selection_in_scope(scope, name, repo).await?
            }
            (ScopeRule::WholeSite, Resource::Site { name, .. }) => {
                self.is_selection_in_scope(scope, name, None).await?
            }
            (ScopeRule::Rollout | ScopeRule::WholeSite, _) => false,
        };
        Ok((!is_in_scope).then_some(Denial::OutsideScope))
    }

    /// Checks the current name of the repo that the selector resolves to, because an id or a former name can select
    /// a repo that has another owner now.
    async fn is_selection_in_scope(&self, scope: &Scope, site_name: &str, repo: Option<&str>) -> Result<bool, Error> {
        if scope.repos.is_empty() || !scope.may_contain_site(site_name) {
            return Ok(scope.may_contain_site(site_name));
        }
        let config = self.config_store.get_current().await?;
        let Some(site) = config.sites.get(site_name) else { return Ok(false) };
        let selector = RolloutSelector { repo: repo.map(String::from), pr: None };
        match self.rollouts.find_rollout_record(&config, site_name, &selector).await {
            Ok((_, stored)) => Ok(scope.contains(site_name, stored.record.get_repo_name())),
            // Only a configured name can be checked. A former name would still select the repo's previews.
            Err(Error::NotFound(_) | Error::InvalidRequest(_) | Error::CorruptRecord { .. }) => {
                Ok(scope.contains_site(site) && repo.is_none_or(|repo| site.repo.matches(repo)))
            }
            Err(error) => Err(error),
        }
    }

    /// Encrypts `next` if `scope` is restricted: a cursor is the last key that was read, which may be outside the scope.
    #[boxed_future]
    pub async fn encode_cursor(&self, scope: &Scope, next: Option<String>) -> Result<Option<String>, Error> {
        match next {
            Some(next) if !scope.is_unrestricted() => {
                Ok(Some(hex::encode(self.records.keyring.encrypt(&format!("{CURSOR_PREFIX}{next}")).await?)))
            }
            next => Ok(next),
        }
    }

    /// The inverse of [`Self::encode_cursor`].
    #[boxed_future]
    pub async fn decode_cursor(&self, scope: &Scope, after: Option<&str>) -> Result<Option<String>, Error> {
        let Some(after) = after.filter(|_| !scope.is_unrestricted()) else { return Ok(after.map(String::from)) };
        if let Some(ciphertext) = hex::decode(after).ok().and_then(|bytes| String::from_utf8(bytes).ok())
            && let Some(plaintext) = self.records.keyring.decrypt(&ciphertext, None).await?
            && let Some(cursor) = plaintext.strip_prefix(CURSOR_PREFIX)
        {
            return Ok(Some(cursor.into()));
        }
        Err(Error::InvalidRequest("`after` is not a cursor from this API".into()))
    }
}
