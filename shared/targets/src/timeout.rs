//! Time limits for calls to a target.

use std::time::Duration;

use headsync_model::Failure;

/// For every call other than a deploy: a probe, a check, and the status or cancellation of a run.
pub const QUERY_TIMEOUT: Duration = Duration::from_secs(10);

/// After `timeout` the outcome is unknown, because the target may still be handling `call`.
pub async fn run_with_timeout<T>(
    timeout: Duration,
    call: impl Future<Output = Result<T, Failure>>,
) -> Result<T, Failure> {
    let result = tokio::time::timeout(timeout, call).await;
    result.unwrap_or_else(|_| Err(Failure::unknown(format!("timed out: no answer within {timeout:?}"))))
}
