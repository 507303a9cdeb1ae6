//! What the adapters for Gitea, GitLab and plain git share.
//!
//! [`HttpClient`] and [`HttpResponse`] serve any protocol over HTTP. [`RestClient`] adds a JSON API with a bearer
//! token. [`Setup`] and [`webhook::WebhookFormat`] are the interfaces that the CLI and the webhook route call.

mod comment;
mod response;
mod rest;
mod setup;
mod transport;
pub mod webhook;

pub use comment::{ListedComment, parse_created_comment, select_own_comment};
pub use response::HttpResponse;
pub use rest::{RestClient, RestSession, check_commit_id};
pub use setup::{Hook, HookOwner, OptionalEvents, Setup};
pub use transport::{
    HttpClient, MAX_BODY_BYTES, convert_transport_error, fetch_bounded_response, fetch_response, read_token,
};
