//! Keeps each site at the head of its branch.
//!
//! The modules are listed here from the top layer down, and each imports only those after it:
//!
//! - [`reconciler`] finds the pushes that no webhook reported.
//! - [`deployment`] brings one site to its desired commit.
//! - [`changeset`], [`limiter`] and [`commit_status`] serve a deploy: what changed, when it may start, and
//!   what the source displays.
//! - [`repository`] reads heads, and publishes them through the `UpdateSubscriber` trait.
//! - [`policy`] decides which commit a site may deploy.

pub mod changeset;
pub mod commit_status;
pub mod deployment;
pub mod limiter;
mod link;
pub mod policy;
pub mod reconciler;
pub mod repository;
