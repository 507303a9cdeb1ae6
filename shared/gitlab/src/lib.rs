//! GitLab as a [`Source`](headsync_source::Source): its REST API, and its [`webhook`]s.

mod api;
mod checks;
mod client;
mod commits;
mod comparison;
mod hooks;
mod merge_requests;
mod notes;
mod projects;
mod signature;
mod statuses;
mod tags;
mod trees;
pub mod webhook;

pub use client::Client;
