//! The messages on the socket between the server and a supervisor.
//!
//! The server sends a [`Launch`] as one line of JSON. The supervisor sends the command's output in frames that start
//! with a big-endian 16-bit length, then an empty frame, then a [`Report`] as JSON.

use std::ffi::OsString;
use std::io;

use rustix::io::Errno;
use serde::{Deserialize, Serialize};
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader};

use crate::user::User;

pub(crate) const MAX_FRAME_BYTES: usize = 32 << 10;

#[derive(Serialize, Deserialize)]
pub(crate) struct Launch {
    /// The command's whole environment. It has secrets, and the supervisor's own is readable just after `exec`.
    pub environment: Vec<(OsString, OsString)>,
    pub user: Option<User>,
}

/// How a run ended.
#[derive(Serialize, Deserialize)]
pub(crate) enum Report {
    SpawnFailed {
        message: String,
        is_transient: bool,
    },
    Exited {
        wait_status: i32,
        has_live_descendants: bool,
    },
    /// Created by the server if the supervisor exits without a report.
    SupervisorDied {
        wait_status: i32,
    },
}

impl From<io::Error> for Report {
    fn from(error: io::Error) -> Self {
        Self::SpawnFailed { message: error.to_string(), is_transient: is_resource_exhaustion(&error) }
    }
}

pub(crate) fn is_resource_exhaustion(error: &io::Error) -> bool {
    let exhaustion_errors =
        [Errno::MFILE, Errno::NFILE, Errno::AGAIN, Errno::NOMEM, Errno::NOSPC, Errno::DQUOT, Errno::NOBUFS];
    Errno::from_io_error(error).is_some_and(|errno| exhaustion_errors.contains(&errno))
}

pub(crate) async fn send_launch(socket: &mut (impl AsyncWrite + Unpin), launch: &Launch) -> io::Result<()> {
    let mut line = serde_json::to_vec(launch)?;
    line.push(b'\n');
    socket.write_all(&line).await
}

pub(crate) async fn receive_launch(socket: &mut (impl AsyncRead + Unpin)) -> io::Result<Launch> {
    let mut line = Vec::new();
    BufReader::new(socket).read_until(b'\n', &mut line).await?;
    Ok(serde_json::from_slice(&line)?)
}

/// `output` has from 1 to [`MAX_FRAME_BYTES`] bytes.
pub(crate) async fn send_output(socket: &mut (impl AsyncWrite + Unpin), output: &[u8]) -> io::Result<()> {
    socket.write_all(&[&(output.len() as u16).to_be_bytes(), output].concat()).await
}

pub(crate) async fn send_report(socket: &mut (impl AsyncWrite + Unpin), report: Report) -> io::Result<()> {
    socket.write_u16(0).await?;
    socket.write_all(&serde_json::to_vec(&report)?).await?;
    socket.shutdown().await
}

/// Passes each frame to `on_output` until the report arrives.
pub(crate) async fn receive_report(
    socket: &mut (impl AsyncRead + Unpin),
    mut on_output: impl FnMut(&[u8]),
) -> io::Result<Report> {
    let mut buffer = Vec::new();
    while let length @ 1.. = socket.read_u16().await? {
        buffer.resize(length.into(), 0);
        socket.read_exact(&mut buffer).await?;
        on_output(&buffer);
    }
    buffer.clear();
    // A supervisor that exits with unread input resets the connection, after its report.
    _ = socket.read_to_end(&mut buffer).await;
    Ok(serde_json::from_slice(&buffer)?)
}
