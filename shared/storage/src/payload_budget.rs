//! Bounds the total size of the stored bodies that one process holds in memory.

use tokio::sync::{Semaphore, SemaphorePermit};

/// Nearly every webhook is smaller. Small bodies have their own pool, so they never wait for a large one.
const MAX_SMALL_BODY_BYTES: usize = 256 << 10;

/// A body in flight takes about three times its size: as stored, as parsed and as sent.
const SMALL_POOL_BYTES: usize = 16 << 20;
const LARGE_POOL_BYTES: usize = 32 << 20;

/// Assumed for a record that was stored without the size of its body.
const UNKNOWN_BODY_BYTES: usize = 1 << 20;

pub struct PayloadBudget {
    small_pool: Semaphore,
    large_pool: Semaphore,
}

impl Default for PayloadBudget {
    fn default() -> Self {
        Self { small_pool: Semaphore::new(SMALL_POOL_BYTES), large_pool: Semaphore::new(LARGE_POOL_BYTES) }
    }
}

impl PayloadBudget {
    /// Waits in FIFO order until `body_bytes` are available. Call it before acquiring a lease, which
    /// would expire during the wait. Returns `None` once the budget is closed.
    pub async fn reserve_bytes(&self, body_bytes: Option<usize>) -> Option<SemaphorePermit<'_>> {
        let body_bytes = body_bytes.unwrap_or(UNKNOWN_BODY_BYTES).min(LARGE_POOL_BYTES);
        let pool = if body_bytes <= MAX_SMALL_BODY_BYTES { &self.small_pool } else { &self.large_pool };
        pool.acquire_many(body_bytes as u32).await.ok()
    }

    pub fn close(&self) {
        self.small_pool.close();
        self.large_pool.close();
    }
}
