//! Gitea and Forgejo as a [`Source`](headsync_source::Source): their REST API, and their [`webhook`]s.

mod api;
mod client;
mod comments;
mod commits;
mod comparison;
mod hooks;
mod pulls;
mod repos;
mod statuses;
mod trees;
pub mod webhook;

pub use client::Client;
