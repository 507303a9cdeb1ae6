//! A fake GitLab, built from GitLab's documentation. It has not been compared with a real server.

mod api;
mod hooks;
mod http;
mod notes;
mod pipelines;
mod repository;
mod server;
mod state;
mod statuses;
mod webhook;

pub use server::GitLab;
pub use state::GitLabLimits;
