//! The fake GitHub.

mod actions;
mod api;
mod app;
mod checks;
mod comments;
mod commit_checks;
mod control;
mod credentials;
mod git;
mod graphql;
mod http;
mod recorder;
mod server;
mod setup;
mod shared;
mod state;
mod tags;
mod webhook;
mod workflow;
mod writes;

pub use git::{Git, format_file_change};
pub use server::GitHub;
pub use state::{Fault, Installation, PullRequest, RecordedCall, RecordedWrite, Repo, State};
pub use webhook::Webhook;
pub use workflow::Workflow;
