//! Runs `command` targets under `headsync serve`. Start at [`LocalCommandRunner`].
//!
//! Each command runs under a supervisor process, which sends its output to the server.

mod checkout;
mod environment;
mod failure;
mod log_store;
mod output;
mod privileges;
mod process_tree;
mod protocol;
mod run_file;
mod runner;
mod runtime;
mod supervision;
mod supervisor;
mod user;

pub use privileges::hide_process_environment;
pub use runner::LocalCommandRunner;
pub use runtime::CommandRuntime;
pub use supervision::SUPERVISOR_SUBCOMMAND;
pub use supervisor::supervise_command;
