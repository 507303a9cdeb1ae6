//! The pure functions that change several parts of a rollout together.
//!
//! The modules form layers, and each imports only from the layers above it in this list:
//!
//! 1. `events`, `permit`, `promotion`: history entries, commit statuses, permits and confirmations.
//! 2. `redeploy`: making a deploy pending, and superseding the previous one.
//! 3. `preview`, `preview_summary`, `invariants`, `rollback`, `verification`.
//! 4. `outcome`: the success or failure of an attempt.
//! 5. `probe`, `reset`, `sync`, `planning`.
//! 6. `confirmation`: polling.
//! 7. `policy`: which commit is desired.
//! 8. `call`, `hold`, `trigger`.
//! 9. `command`, `reconfigure`, `succession`.
//! 10. `head_update` and `step`, where a push enters and where a worker chooses its next action.

pub(super) mod call;
pub(super) mod command;
mod confirmation;
mod events;
pub(super) mod head_update;
mod hold;
pub(super) mod invariants;
pub(super) mod notification;
pub(super) mod outcome;
mod permit;
mod planning;
mod policy;
mod preview;
mod preview_summary;
pub(super) mod probe;
mod promotion;
pub(super) mod reconfigure;
mod redeploy;
mod reset;
pub(super) mod rollback;
pub(super) mod step;
pub(super) mod succession;
pub(super) mod sync;
#[cfg(test)]
mod tests;
pub(super) mod trigger;
pub(super) mod verification;
