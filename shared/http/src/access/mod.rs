//! Authenticates, authorizes and audits the requests of the admin API and of the page.

mod attempt;
mod description;
mod middleware;

pub(crate) use attempt::{Attempt, AuditDetails, authenticate_token};
pub(crate) use description::describe_access_rules;
pub(crate) use middleware::{ApiGuard, guard_request};
