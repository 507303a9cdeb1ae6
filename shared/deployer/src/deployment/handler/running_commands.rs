//! The `command` targets that this process is running, so that a cancellation can kill them.
//! Commands run only under `serve`, so the process that receives a cancellation also runs the command.

use std::collections::HashMap;
use std::sync::{Mutex, MutexGuard, PoisonError};

use futures::future::{AbortHandle, Abortable};

/// By the holder of each command's lease.
#[derive(Default)]
pub(super) struct RunningCommands(Mutex<HashMap<u64, AbortHandle>>);

/// Unregisters a lease holder when it is dropped.
struct Registration<'a> {
    commands: &'a RunningCommands,
    lease_holder: u64,
}

impl RunningCommands {
    /// Returns `None` if [`Self::abort_command`] dropped `future`, which kills its command.
    pub async fn run_abortable<T>(&self, lease_holder: u64, future: impl Future<Output = T>) -> Option<T> {
        let (handle, abort_registration) = AbortHandle::new_pair();
        self.lock_handles().insert(lease_holder, handle);
        let _registration = Registration { commands: self, lease_holder };
        Abortable::new(future, abort_registration).await.ok()
    }

    pub fn abort_command(&self, lease_holder: u64) {
        if let Some(handle) = self.lock_handles().get(&lease_holder) {
            handle.abort();
        }
    }

    fn lock_handles(&self) -> MutexGuard<'_, HashMap<u64, AbortHandle>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Drop for Registration<'_> {
    fn drop(&mut self) {
        self.commands.lock_handles().remove(&self.lease_holder);
    }
}
