//! `headsync doctor`. It only reads, so it starts no build.

mod app;
mod checks;
mod command;
mod patterns;
mod running;
mod source;
mod token;
mod webhook;
mod workflow;

pub use command::{Args, run_checks};
