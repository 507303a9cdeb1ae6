//! The commands that set headsync up, and that check the result.

mod aws;
pub mod deploy;
pub mod doctor;
mod findings;
mod github;
mod github_app;
pub mod init;
mod init_template;
mod source;
mod webhook;
