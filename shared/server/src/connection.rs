//! Tracks each inbound connection's progress, so that a server at its connection limit can evict the most idle.

use std::io::{self, IoSlice};
use std::pin::Pin;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::task::{Context, Poll, ready};
use std::time::Duration;

use hyper::body::{Body, Bytes, Frame, Incoming, SizeHint};
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::TcpStream;
use tokio::time::{Instant, Sleep, sleep};

/// A client that accepts no byte of a response for this long is disconnected.
const WRITE_TIMEOUT: Duration = Duration::from_secs(10);

/// Each received byte counts as activity for 1/65,536 s, so a very slow sender is almost idle.
const ACTIVE_BYTES_PER_SECOND: u32 = 64 << 10;

/// The maximum time by which `active_until` can be in the future. It covers a pause in a legitimate upload.
const MAX_ACTIVITY_CREDIT: Duration = Duration::from_secs(2);

#[derive(Clone)]
pub struct Activity(Arc<Mutex<ActivityState>>);

struct ActivityState {
    active_until: Instant,
    /// Counts requests and responses, so the body of an answered request cannot set `is_handling`.
    generation: u64,
    /// The request is complete, and the client waits for the response.
    is_handling: bool,
}

impl Activity {
    pub fn new() -> Self {
        Self(Arc::new(Mutex::new(ActivityState { active_until: Instant::now(), generation: 0, is_handling: false })))
    }

    /// `None` while the server handles a complete request.
    pub fn get_idle_since(&self) -> Option<Instant> {
        let state = self.lock_state();
        (!state.is_handling).then_some(state.active_until)
    }

    pub fn start_request(&self, body: Incoming) -> TrackedBody {
        let mut state = self.lock_state();
        state.generation += 1;
        state.is_handling = body.is_end_stream();
        state.active_until = state.active_until.max(Instant::now());
        TrackedBody { body, activity: self.clone(), generation: state.generation }
    }

    pub fn start_response(&self) {
        let mut state = self.lock_state();
        state.generation += 1;
        state.is_handling = false;
        state.active_until = Instant::now();
    }

    fn record_read(&self, byte_count: usize) {
        let credit = Duration::from_secs(byte_count as u64) / ACTIVE_BYTES_PER_SECOND;
        let mut state = self.lock_state();
        state.active_until = (state.active_until + credit).min(Instant::now() + MAX_ACTIVITY_CREDIT);
    }

    fn lock_state(&self) -> MutexGuard<'_, ActivityState> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

pub struct TrackedBody {
    body: Incoming,
    activity: Activity,
    generation: u64,
}

impl Body for TrackedBody {
    type Data = Bytes;
    type Error = hyper::Error;

    fn poll_frame(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<Option<hyper::Result<Frame<Bytes>>>> {
        let frame = ready!(Pin::new(&mut self.body).poll_frame(context));
        if frame.is_none() {
            let mut state = self.activity.lock_state();
            state.is_handling |= state.generation == self.generation;
        }
        Poll::Ready(frame)
    }

    fn is_end_stream(&self) -> bool {
        self.body.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.body.size_hint()
    }
}

pub struct TrackedStream {
    stream: TcpStream,
    activity: Activity,
    /// Set while a write is blocked.
    write_timer: Option<Pin<Box<Sleep>>>,
}

impl TrackedStream {
    pub fn new(stream: TcpStream, activity: Activity) -> Self {
        Self { stream, activity, write_timer: None }
    }
}

impl AsyncRead for TrackedStream {
    fn poll_read(mut self: Pin<&mut Self>, context: &mut Context, buffer: &mut ReadBuf) -> Poll<io::Result<()>> {
        let filled_before = buffer.filled().len();
        ready!(Pin::new(&mut self.stream).poll_read(context, buffer))?;
        self.activity.record_read(buffer.filled().len() - filled_before);
        Poll::Ready(Ok(()))
    }
}

impl AsyncWrite for TrackedStream {
    fn poll_write(self: Pin<&mut Self>, context: &mut Context, buffer: &[u8]) -> Poll<io::Result<usize>> {
        self.poll_write_vectored(context, &[IoSlice::new(buffer)])
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        context: &mut Context,
        buffers: &[IoSlice],
    ) -> Poll<io::Result<usize>> {
        let written = Pin::new(&mut self.stream).poll_write_vectored(context, buffers);
        if written.is_ready() {
            self.write_timer = None;
            return written;
        }
        ready!(self.write_timer.get_or_insert_with(|| Box::pin(sleep(WRITE_TIMEOUT))).as_mut().poll(context));
        // A reset frees the unsent bytes, which the kernel would otherwise keep after the close.
        _ = self.stream.set_zero_linger();
        Poll::Ready(Err(io::ErrorKind::TimedOut.into()))
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(context)
    }
}
