//! The real Gitea, started for a test.

mod process;
mod server;

pub use server::Gitea;
