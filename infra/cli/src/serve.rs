//! `headsync serve`

use std::path::PathBuf;

use anyhow::Result;
use headsync_server::{RecoveryOptions, ServerOptions, run_until_signal};

use crate::arguments::ConfigPath;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    path: ConfigPath,
    /// The directory for the database and its encryption key
    #[arg(long, value_name = "DIR", default_value = "data")]
    data: PathBuf,
    /// The address to listen on
    #[arg(long, value_name = "ADDRESS", default_value = "127.0.0.1:8080")]
    listen: String,
    /// Treat the data directory as restored from an older state, such as a disk snapshot: the targets may have newer
    /// deploys than it records
    #[arg(long)]
    restored: bool,
    /// Generate a new encryption key if the key file is lost. Pending callbacks and open debounce windows then fail
    #[arg(long)]
    replace_key: bool,
}

pub async fn run_server(args: Args) -> Result<()> {
    // By default mimalloc keeps freed pages for a second, which raises the peak of a large sweep by a third.
    mimalloc::option_set(mimalloc::sys::mi_option_purge_delay, 0);
    let options = ServerOptions {
        config_path: args.path.config,
        data_directory: args.data,
        listen_address: args.listen,
        recovery: RecoveryOptions { is_restored: args.restored, replace_key: args.replace_key },
    };
    run_until_signal(&options).await
}
