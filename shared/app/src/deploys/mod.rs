//! A site's deploys, their logs, and its history in pages.

mod details;
mod queries;

pub use details::{DeployDetails, DeployLog};
pub use queries::{DEFAULT_DEPLOY_LIMIT, DeployQueries};
