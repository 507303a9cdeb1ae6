//! The identity of an authenticated client.

use headsync_config::Site;
use headsync_model::CommandOrigin;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::operations::{ScopeRule, find_access_rule};
use super::role::Role;
use super::scope::Scope;

/// No named token can have this name, because it contains a space.
const ADMIN_TOKEN_NAME: &str = "admin token";

/// The identity and the permissions of a token.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Principal {
    /// The token's name, or `admin token`.
    pub name: String,
    pub role: Role,
    pub scope: Scope,
}

impl Principal {
    pub fn for_admin_token() -> Self {
        Self { name: ADMIN_TOKEN_NAME.into(), role: Role::Admin, scope: Scope::UNRESTRICTED }
    }

    /// The actor is the token's name. The client's `by` replaces it only for the admin token, which several people
    /// may share.
    pub fn build_origin(&self, by: Option<String>, reason: Option<String>) -> CommandOrigin {
        let actor = by.filter(|_| self.name == ADMIN_TOKEN_NAME).unwrap_or_else(|| self.name.clone());
        CommandOrigin { actor: Some(actor), reason }
    }

    /// Whether `operation` is permitted on resources that are in the scope.
    pub fn is_permitted(&self, operation: &str) -> bool {
        find_access_rule(operation).is_some_and(|rule| {
            self.role >= rule.role && (rule.scope != ScopeRule::Unrestricted || self.scope.is_unrestricted())
        })
    }

    /// Whether `operation` is permitted on every repo of `site`.
    pub fn is_permitted_for_site(&self, operation: &str, site: &Site) -> bool {
        self.is_permitted(operation) && self.scope.contains_site(site)
    }
}
