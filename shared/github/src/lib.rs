//! GitHub as a [`Source`](headsync_source::Source): its REST and GraphQL APIs, and its [`webhook`]s.

mod access;
mod actions;
mod api_types;
mod app_api;
mod checks;
mod client;
mod comments;
mod comparison;
mod content;
mod credentials;
mod etag_cache;
mod graphql;
mod history;
mod response;
mod session;
mod setup;
mod source_api;
mod transport;
pub mod webhook;
mod workflow_api;
mod write;

pub use access::RequiredAccess;
pub use client::GitHubClient;
pub use credentials::check_private_key;
