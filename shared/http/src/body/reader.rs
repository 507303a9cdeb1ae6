//! Buffers a request's body, or discards it.

use std::time::Duration;

use axum::body::{Body, Bytes, HttpBody};
use axum::http::StatusCode;
use http_body_util::BodyExt;
use serde::de::DeserializeOwned;
use tokio::time::{Instant, timeout};

use super::memory::{MIN_STALL_TIMEOUT, Reservation, UNRESERVED_BYTES, get_stall_timeout};
use crate::decode_error::decode_json;
use crate::error::HttpError;

const TIMEOUT: Duration = Duration::from_secs(15);

pub(crate) struct BufferedBody {
    pub bytes: Bytes,
    _reservation: Reservation,
}

impl BufferedBody {
    pub fn parse_json<T: DeserializeOwned>(&self) -> Result<T, HttpError> {
        decode_json(&self.bytes)
    }
}

pub(crate) async fn read_body(mut body: Body, limit: usize) -> Result<BufferedBody, HttpError> {
    let to_timeout_error =
        |_| HttpError::new(StatusCode::REQUEST_TIMEOUT, format!("the body did not arrive within {TIMEOUT:?}"));
    if body.size_hint().lower() > limit as u64 {
        discard_body(body);
        return Err(create_too_large_error(limit));
    }
    timeout(TIMEOUT, read_frames(&mut body, limit)).await.map_err(to_timeout_error)?
}

async fn read_frames(body: &mut Body, limit: usize) -> Result<BufferedBody, HttpError> {
    let announced_length = body.size_hint().exact().and_then(|length| usize::try_from(length).ok());
    let max_length = announced_length.unwrap_or(limit);
    let mut buffer = Vec::new();
    let mut reservation = Reservation::default();
    // Grows while the rate is below `buffer.len()` per `TIMEOUT`, at which the body cannot arrive in time.
    let mut stall_time = Duration::ZERO;
    loop {
        let wait_started_at = reservation.is_held().then(Instant::now);
        let frame =
            if reservation.is_held() { timeout(MIN_STALL_TIMEOUT, body.frame()).await } else { Ok(body.frame().await) };
        // Any longer wait means that the server was busy, which is not the client's fault.
        stall_time += wait_started_at.map(|at| at.elapsed().min(MIN_STALL_TIMEOUT)).unwrap_or_default();
        let data = match frame {
            Ok(None) => return Ok(BufferedBody { bytes: buffer.into(), _reservation: reservation }),
            Ok(Some(Ok(frame))) => frame.into_data().unwrap_or_default(),
            Ok(Some(Err(error))) => return Err(HttpError::bad_request(format!("the body could not be read: {error}"))),
            Err(_) => Bytes::new(),
        };
        let length = buffer.len() + data.len();
        if length > limit {
            return Err(create_too_large_error(limit));
        }
        if length > buffer.capacity() {
            let capacity = (2 * buffer.capacity()).max(UNRESERVED_BYTES).min(max_length).max(length);
            reservation.grow_to(capacity).await;
            buffer.reserve_exact(capacity - buffer.len());
        }
        buffer.extend_from_slice(&data);

        if !reservation.is_held() {
            continue;
        }
        stall_time = stall_time.saturating_sub(TIMEOUT.mul_f64(data.len() as f64 / length as f64));
        if get_stall_timeout().is_some_and(|stall_timeout| stall_timeout < stall_time) {
            let cause = format!("the body stalled after {length} bytes, while other requests waited for its memory");
            return Err(HttpError::new(StatusCode::REQUEST_TIMEOUT, cause));
        }
    }
}

fn create_too_large_error(limit: usize) -> HttpError {
    HttpError::new(StatusCode::PAYLOAD_TOO_LARGE, format!("the body is too large: the limit is {limit} bytes"))
}

/// Reads a rejected request's body to its end. Closing a socket with unread bytes resets the connection, and the
/// client would not receive the error response.
pub(crate) fn discard_body(mut body: Body) {
    tokio::spawn(timeout(TIMEOUT, async move { while let Some(Ok(_)) = body.frame().await {} }));
}

/// A body that is [discarded](discard_body) on drop if it has not been read.
pub(crate) struct LazyBody(Body);

impl LazyBody {
    pub fn new(body: Body) -> Self {
        Self(body)
    }

    pub async fn read(&mut self, limit: usize) -> Result<BufferedBody, HttpError> {
        read_body(std::mem::take(&mut self.0), limit).await
    }
}

impl Drop for LazyBody {
    fn drop(&mut self) {
        if !self.0.is_end_stream() {
            discard_body(std::mem::take(&mut self.0));
        }
    }
}
