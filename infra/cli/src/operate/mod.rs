//! The commands that act on a running server or stack through its admin API.

mod apply;
mod audit;
mod command;
mod config;
mod dead_letters;
mod deploys;
mod events;
mod history;
mod logs;
mod notifications;
mod plan;
mod site;
mod site_command;
mod status;
mod sweep;
mod tokens;
mod transfer;
mod why;
mod windows;

pub use apply::apply_file;
pub use command::{Command, run_command};
