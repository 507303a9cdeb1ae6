//! The memory that request bodies share. Bodies are unauthenticated, because a signature can be
//! verified only after the whole body has been read.

use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;

use tokio::sync::{Semaphore, SemaphorePermit};

/// A body up to this size, which is nearly every webhook, needs no reservation.
pub(crate) const UNRESERVED_BYTES: usize = 64 << 10;

/// Reserved as bytes arrive, so a request that only announces a large body reserves nothing.
static SHARED_BYTES: Semaphore = Semaphore::const_new(64 << 20);

/// A slot covers a whole body of any size. Without slots, partial bodies could deadlock on `SHARED_BYTES`.
static SLOTS: Semaphore = Semaphore::const_new(SLOT_COUNT as usize);
const SLOT_COUNT: u32 = 6;

static WAITER_COUNT: AtomicU32 = AtomicU32::new(0);

/// How long a request should wait for memory, even if all requests before it have stalled.
const TARGET_WAIT: Duration = Duration::from_secs(3);
pub(crate) const MIN_STALL_TIMEOUT: Duration = Duration::from_millis(50);
const MAX_STALL_TIMEOUT: Duration = Duration::from_secs(1);

#[derive(Default)]
pub(crate) enum Reservation {
    #[default]
    Empty,
    Bytes(SemaphorePermit<'static>),
    Slot {
        _permit: SemaphorePermit<'static>,
    },
}

impl Reservation {
    /// Waits until the reservation covers a buffer of `capacity` bytes.
    pub async fn grow_to(&mut self, capacity: usize) {
        let reserved_bytes = match self {
            Self::Empty => 0,
            Self::Bytes(permit) => permit.num_permits(),
            Self::Slot { .. } => return,
        };
        let missing_bytes = capacity.saturating_sub(UNRESERVED_BYTES + reserved_bytes);
        if missing_bytes == 0 {
            return;
        }
        let _waiter = Waiter::register();
        *self = tokio::select! {
            biased;
            Ok(mut permit) = SHARED_BYTES.acquire_many(u32::try_from(missing_bytes).unwrap_or(u32::MAX)) => {
                if let Self::Bytes(earlier) = std::mem::take(self) {
                    permit.merge(earlier);
                }
                Self::Bytes(permit)
            }
            Ok(permit) = SLOTS.acquire() => Self::Slot { _permit: permit },
        };
    }

    pub fn is_held(&self) -> bool {
        !matches!(self, Self::Empty)
    }
}

/// How long a request that holds a reservation may stall. `None` while no other request waits.
pub(crate) fn get_stall_timeout() -> Option<Duration> {
    let timeout = (TARGET_WAIT * SLOT_COUNT).checked_div(WAITER_COUNT.load(Ordering::Relaxed))?;
    Some(timeout.clamp(MIN_STALL_TIMEOUT, MAX_STALL_TIMEOUT))
}

struct Waiter;

impl Waiter {
    fn register() -> Self {
        WAITER_COUNT.fetch_add(1, Ordering::Relaxed);
        Self
    }
}

impl Drop for Waiter {
    fn drop(&mut self) {
        WAITER_COUNT.fetch_sub(1, Ordering::Relaxed);
    }
}
