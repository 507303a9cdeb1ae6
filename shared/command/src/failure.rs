//! Failures of this machine, which precede the command.

use std::time::Duration;

use headsync_model::Failure;
use jiff::Timestamp;

/// The retry delay for a command that could not start. The deferral does not count as an attempt.
pub(crate) const DEFERRAL_DELAY: Duration = Duration::from_secs(3);

/// A transient failure of this machine uses no attempt.
pub(crate) fn create_local_failure(message: String, is_transient: bool) -> Failure {
    if is_transient { Failure::deferred(message, Timestamp::now() + DEFERRAL_DELAY) } else { Failure::refused(message) }
}
