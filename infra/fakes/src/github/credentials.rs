//! The credentials of the fake GitHub.

pub(crate) const TOKEN: &str = "fake-github-token";
pub(crate) const WEBHOOK_SECRET: &str = "fake-webhook-secret";

/// The id of the user who owns [`TOKEN`].
pub(crate) const USER_ID: u64 = 100;
