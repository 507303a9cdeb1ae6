//! The `headsync` command: its arguments and its output. It is a library so that tests can parse a command line
//! without running it.

mod admin_token;
mod arguments;
mod check;
mod cli;
mod client;
mod demo;
mod install;
mod operate;
mod output;
mod route;
mod serve;
mod sigv4;
mod simulate;

pub use cli::Cli;
