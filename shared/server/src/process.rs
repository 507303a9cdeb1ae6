//! Runs a server as the main task of a process.

use anyhow::{Result, bail};
use rustix::process::{Resource, Rlimit, Signal, getrlimit, setrlimit};
use tokio::signal::unix::{SignalKind, signal};

use crate::server::{Server, ServerOptions};
use crate::signals::StopSignals;

/// Changes the process's resource limits and signal handlers, and returns after a graceful stop.
pub async fn run_until_signal(options: &ServerOptions) -> Result<()> {
    headsync_command::hide_process_environment()?;

    // Each slow target holds a connection, and the default soft limit is often 1,024 files.
    let file_limit = getrlimit(Resource::Nofile);
    _ = setrlimit(Resource::Nofile, Rlimit { current: file_limit.maximum, ..file_limit });

    // With a handler, a write above the file size limit fails like one to a full disk, and does not kill the process.
    let _file_size_signal = signal(SignalKind::from_raw(Signal::XFSZ.as_raw()))?;

    let mut signals = StopSignals::install()?;
    let mut server = Server::start(options).await?;
    tracing::info!("listening on http://{}", server.address);
    tokio::select! {
        () = signals.wait_for_graceful_stop() => {}
        // Exit, so that a service manager restarts the server. It must not accept requests without workers.
        error = server.wait_for_failure() => return Err(error),
    }

    tracing::info!("stopping when the running deploys have finished; signal again to stop now");
    tokio::select! {
        () = server.stop() => Ok(()),
        () = signals.wait_for_immediate_stop() => {
            bail!("stopped early; the next start repeats the deploys that were running")
        }
    }
}
