//! Fake servers for the demo and the tests: a [`GitHub`] and a [`GitLab`] whose commits are real git commits, and a
//! [`Builder`] and a [`Ci`] to deploy to. [`Gitea`] and [`GitServer`] start the real programs. All listen on loopback,
//! and share no code with the code under test.

mod aws_mock;
mod builder;
mod ci;
mod forge;
mod git_server;
mod gitea;
mod github;
mod gitlab;
mod listener;
mod signature;
mod wait;

pub use aws_mock::AwsMock;
pub use builder::{Builder, Request};
pub use ci::{Ci, CiState, Job, JobStatus};
pub use forge::Forge;
pub use git_server::{GitFault, GitServer, GitTraffic};
pub use gitea::Gitea;
pub use github::{
    Fault, Git, GitHub, Installation, PullRequest, RecordedCall, RecordedWrite, Repo, State, Webhook, Workflow,
    format_file_change,
};
pub use gitlab::{GitLab, GitLabLimits};
pub use signature::compute_signature;
pub use wait::wait_until;
