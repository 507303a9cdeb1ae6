//! The server's side of supervision: it spawns a supervisor process, and reads its messages.

use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;

use tokio::net::UnixStream;
use tokio::process::Command;

use crate::protocol::{Launch, Report, receive_report, send_launch};
use crate::run_file::{RUN_FILE_VARIABLE, create_run_file, wait_for_runs};
use crate::supervisor::PROCESS_NAME;

/// The subcommand that must call [`crate::supervise_command`].
pub const SUPERVISOR_SUBCOMMAND: &str = "supervise";

/// How long to wait for the processes of a killed command to exit.
const KILL_TIMEOUT: Duration = Duration::from_secs(2);

pub(crate) struct Supervision {
    pub executable: PathBuf,
    /// Holds the run files. Only one server may use it at a time.
    pub run_directory: PathBuf,
}

impl Supervision {
    /// Waits briefly, and returns whether every run with this `run_prefix` has ended.
    pub async fn wait_for_previous_runs(&self, run_prefix: &str) -> io::Result<bool> {
        wait_for_runs(&self.run_directory, run_prefix, KILL_TIMEOUT).await
    }

    /// Dropping the future closes the socket, at which the supervisor kills the command.
    pub async fn run_supervised(
        &self,
        argv: &[String],
        working_directory: &Path,
        launch: &Launch,
        run_prefix: &str,
        on_output: impl FnMut(&[u8]),
    ) -> io::Result<Report> {
        let mut command = Command::new(&self.executable);
        command.arg0(PROCESS_NAME).args([SUPERVISOR_SUBCOMMAND, "--"]).args(argv);
        command.current_dir(working_directory).env_clear().stderr(Stdio::null());
        // In a group of its own, the supervisor gets no signal that is meant for the server's group. For another user
        // it starts a session instead, which a group leader cannot do.
        if launch.user.is_none() {
            command.process_group(0);
        }
        let (run_path, run_lock) = create_run_file(&self.run_directory, run_prefix)?;
        let (mut socket, supervisor_socket) = UnixStream::pair()?;
        command.env(RUN_FILE_VARIABLE, &run_path).stdin(OwnedFd::from(supervisor_socket.into_std()?)).stdout(run_lock);
        let spawned = command.spawn();
        // `command` holds the lock and the supervisor's end of the socket.
        drop(command);
        let mut supervisor = spawned.inspect_err(|_| _ = std::fs::remove_file(&run_path))?;

        if send_launch(&mut socket, launch).await.is_ok()
            && let Ok(report) = receive_report(&mut socket, on_output).await
        {
            return Ok(report);
        }
        drop(socket);
        let status = supervisor.wait().await?;
        self.wait_for_previous_runs(run_prefix).await?;
        Ok(Report::SupervisorDied { wait_status: status.into_raw() })
    }
}
