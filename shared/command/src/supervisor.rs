//! The supervisor: a process between the server and one command, which survives the server.
//!
//! Its standard input is a socket to the server. The kernel closes the server's end however the
//! server dies, and the server closes it to abandon the attempt. The supervisor then kills the
//! command. Its standard output is the locked [run file](crate::run_file), and is never written.

use std::ffi::OsString;
use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::Path;
use std::process::{Command, ExitStatus, Stdio};
use std::time::Duration;

use rustix::io::Errno;
use rustix::process::{Pid, Signal, WaitOptions, getpid, kill_process_group, setsid, wait};
use tokio::io::AsyncReadExt;
use tokio::net::UnixStream;
use tokio::net::unix::{OwnedWriteHalf, pipe};
use tokio::signal::unix::{SignalKind, signal};
use tokio::time::timeout;

use crate::environment::CHECKOUT_VARIABLE;
use crate::privileges::{hide_process_environment, spawn_unprivileged};
use crate::process_tree::{POLL_INTERVAL, kill_trees};
use crate::protocol::{Launch, MAX_FRAME_BYTES, Report, receive_launch, send_output, send_report};
use crate::run_file::RUN_FILE_VARIABLE;

/// The largest capacity that an unprivileged process can give a pipe.
const MAX_PIPE_BYTES: usize = 1 << 20;

/// How long the report of a failure waits for the command's processes to die.
const REPORT_TIMEOUT: Duration = Duration::from_secs(1);

/// How long after that a surviving process, such as one of another user, blocks the site's next command.
const SURVIVOR_TIMEOUT: Duration = Duration::from_secs(30);

/// The supervisor's name in `ps`. It lacks "headsync", so `pkill headsync` stops only the server.
pub(crate) const PROCESS_NAME: &str = "deploy-monitor";

/// The entry point of a supervisor process. Use a current-thread runtime: threads count against
/// the limit on processes.
pub async fn supervise_command(program: OsString, arguments: Vec<OsString>) -> io::Result<()> {
    _ = std::fs::write("/proc/self/comm", PROCESS_NAME);
    hide_process_environment()?;
    let socket = std::os::unix::net::UnixStream::from(io::stdin().as_fd().try_clone_to_owned()?);
    socket.set_nonblocking(true)?;
    let (mut server_input, mut server) = UnixStream::from_std(socket)?.into_split();

    let launch = receive_launch(&mut server_input).await;
    let mut child = match launch.and_then(|launch| SupervisedChild::spawn(program, arguments, launch)) {
        Ok(child) => child,
        Err(error) => {
            remove_run_file();
            return send_report(&mut server, error.into()).await;
        }
    };
    let status = tokio::select! {
        status = child.wait_for_exit(&mut server) => Some(status),
        _ = server_input.read_u8() => None,
    };
    let has_failed = !status.is_some_and(|status| status.success());
    let has_survivors = has_failed && timeout(REPORT_TIMEOUT, child.kill_descendants()).await.is_err();
    if !has_survivors {
        remove_run_file();
    }
    if let Some(status) = status {
        let report = Report::Exited { wait_status: status.into_raw(), has_live_descendants: child.reap_children() };
        _ = child.send_remaining_output(&mut server).await;
        _ = send_report(&mut server, report).await;
    }
    if has_survivors {
        _ = timeout(SURVIVOR_TIMEOUT, child.kill_descendants()).await;
        remove_run_file();
    }

    // A background process would get SIGPIPE if its output had no reader.
    while child.is_output_open {
        child.handle_next_event().await;
    }
    Ok(())
}

fn remove_run_file() {
    if let Some(run_file) = std::env::var_os(RUN_FILE_VARIABLE) {
        _ = std::fs::remove_file(run_file);
    }
}

struct SupervisedChild {
    /// Also the id of its process group.
    id: Pid,
    status: Option<ExitStatus>,
    child_signals: tokio::signal::unix::Signal,
    output: pipe::Receiver,
    is_output_open: bool,
}

impl SupervisedChild {
    fn spawn(program: OsString, arguments: Vec<OsString>, launch: Launch) -> io::Result<Self> {
        if launch.user.is_some() {
            // Another user must not share the server's controlling terminal.
            setsid()?;
        }
        // An orphaned descendant, such as a daemon, becomes this process's child and not init's.
        #[cfg(target_os = "linux")]
        rustix::process::set_child_subreaper(Some(getpid()))?;
        let child_signals = signal(SignalKind::child())?;
        let (reader, writer) = io::pipe()?;
        let output = pipe::Receiver::from_owned_fd(OwnedFd::from(reader))?;
        let mut command = Command::new(program);
        command.args(arguments).stdin(Stdio::null()).stdout(writer.try_clone()?).stderr(writer).process_group(0);
        command.env_clear().envs(launch.environment.iter().cloned());
        command.envs(std::env::var_os(RUN_FILE_VARIABLE).map(|path| (RUN_FILE_VARIABLE, path)));
        let checkout = launch.environment.iter().find(|(name, _)| name == CHECKOUT_VARIABLE);
        let child = spawn_unprivileged(&mut command, launch.user.as_ref(), checkout.map(|(_, path)| Path::new(path)))?;
        Ok(Self { id: Pid::from_child(&child), status: None, child_signals, output, is_output_open: true })
    }

    async fn wait_for_exit(&mut self, server: &mut OwnedWriteHalf) -> ExitStatus {
        loop {
            if let Some(status) = self.status {
                return status;
            }
            if let Some(output) = self.handle_next_event().await {
                _ = send_output(server, &output).await;
            }
        }
    }

    /// Returns the output that it has read, if any.
    async fn handle_next_event(&mut self) -> Option<Vec<u8>> {
        let mut chunk = [0; MAX_FRAME_BYTES];
        tokio::select! {
            _ = self.child_signals.recv() => { self.reap_children(); }
            length = self.output.read(&mut chunk), if self.is_output_open => match length {
                Ok(length @ 1..) => return Some(chunk[..length].to_vec()),
                _ => self.is_output_open = false,
            },
        }
        None
    }

    /// Returns whether a child is still alive.
    fn reap_children(&mut self) -> bool {
        loop {
            match wait(WaitOptions::NOHANG) {
                Ok(Some((id, status))) if id == self.id => self.status = Some(ExitStatus::from_raw(status.as_raw())),
                Ok(Some(_)) => {}
                result => return !matches!(result, Err(Errno::CHILD)),
            }
        }
    }

    /// Returns when no child is left. The caller needs a timeout: SIGKILL to another user's process gives EPERM.
    async fn kill_descendants(&mut self) {
        _ = kill_process_group(self.id, Signal::KILL);
        let mut poll_interval = POLL_INTERVAL;
        loop {
            _ = kill_trees(|process| process.parent_id == Some(getpid()));
            tokio::time::sleep(poll_interval).await;
            if !self.reap_children() {
                return;
            }
            poll_interval = (poll_interval * 2).min(50 * POLL_INTERVAL);
        }
    }

    /// Sends what is still in the pipe. A background process may keep filling it.
    async fn send_remaining_output(&mut self, server: &mut OwnedWriteHalf) -> io::Result<()> {
        let mut chunk = [0; MAX_FRAME_BYTES];
        for _ in 0..MAX_PIPE_BYTES / MAX_FRAME_BYTES {
            let Ok(length @ 1..) = rustix::io::read(&self.output, &mut chunk) else { break };
            send_output(server, &chunk[..length]).await?;
        }
        Ok(())
    }
}
