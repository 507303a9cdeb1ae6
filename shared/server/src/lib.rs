//! The runtime of `headsync serve`: the receiver, the workers, the reconciler and the admin API in one process.
//!
//! Start at [`Server::start`]. The configuration file, the data directory and the local adapters are public, because
//! other commands use them without a server.

mod config_file;
mod connection;
mod data_directory;
mod host;
mod listener;
mod local_adapters;
mod offline_check;
mod permissions;
mod process;
mod queue;
mod secret_file;
mod server;
mod signals;
mod site_secrets;
mod startup_config;

pub use config_file::{ConfigFile, TextFile};
pub use data_directory::{DataDirectory, RecoveryOptions, write_snapshot};
pub use local_adapters::LocalAdapters;
pub use offline_check::{CheckCoverage, check_config_offline};
pub use process::run_until_signal;
pub use queue::{LocalQueue, QueueWorker};
pub use secret_file::{create_secret_file, generate_secret_bytes};
pub use server::{Server, ServerOptions};
