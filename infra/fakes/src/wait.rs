//! Waits for a condition.

use std::time::{Duration, Instant};

const MIN_POLL_INTERVAL: Duration = Duration::from_millis(25);
const MAX_POLL_INTERVAL: Duration = Duration::from_secs(1);

/// Calls `probe` until it returns a value. `description` names the condition in the timeout's error.
pub async fn wait_until<T>(
    description: &str,
    timeout: Duration,
    mut probe: impl AsyncFnMut() -> Option<T>,
) -> anyhow::Result<T> {
    let poll = async {
        loop {
            let started_at = Instant::now();
            if let Some(value) = probe().await {
                return value;
            }
            // A slow probe is repeated less often, because it competes with the code under test for CPU time.
            tokio::time::sleep(started_at.elapsed().clamp(MIN_POLL_INTERVAL, MAX_POLL_INTERVAL)).await;
        }
    };
    let result = tokio::time::timeout(timeout, poll).await;
    result.map_err(|_| anyhow::anyhow!("timed out after {timeout:?} waiting for {description}"))
}
