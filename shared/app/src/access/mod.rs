//! Authentication and authorization of the admin API and the page.

mod authorization;
mod credential;
mod operations;
mod principal;
mod purge;
mod role;
mod scope;
mod sessions;
mod token_record;
mod tokens;

pub use authorization::{AccessControl, Denial, Resource};
pub(crate) use credential::redact_tokens;
pub use credential::{AdminTokens, Authentication, Credential, compute_csrf_token};
pub use operations::{AccessRule, ScopeRule, find_access_rule};
pub use principal::Principal;
pub(crate) use purge::purge_access_item;
pub use role::Role;
pub use scope::Scope;
pub use sessions::{SESSION_LIFETIME, Sessions};
pub use token_record::{CreatedToken, TokenInfo, TokenRequest, TokenState};
pub(crate) use token_record::{SYSTEM_ACTOR, TokenRecord};
pub use tokens::Tokens;
