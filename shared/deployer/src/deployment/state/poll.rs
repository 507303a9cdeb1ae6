//! The requests that read a build's progress, and their responses.

use std::time::Duration;

use headsync_model::{Payload, RunStatus, Sha, get_duration_between};
use headsync_targets::{ProbePage, RunQuery};
use jiff::Timestamp;

pub(super) const MIN_POLL_DELAY: Duration = Duration::from_secs(1);
const MAX_POLL_DELAY: Duration = Duration::from_secs(30);

/// A build is polled at 20% of its age, within the bounds above.
pub(super) fn get_poll_delay(started_at: Timestamp, now: Timestamp) -> Duration {
    (get_duration_between(started_at, now) / 5).clamp(MIN_POLL_DELAY, MAX_POLL_DELAY)
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct ProbeRequest {
    pub payload: Box<Payload>,
    /// The commits to search the page for.
    pub commits: Vec<Sha>,
}

#[derive(Debug, PartialEq)]
pub(crate) enum PollRequest {
    Run {
        deploy_sequence: u64,
        query: RunQuery,
        should_cancel: bool,
    },
    /// A probe for the deploy that awaits confirmation.
    Probe(ProbeRequest),
    /// A probe after a rebuild, when no deploy is open.
    Rebuild(ProbeRequest),
}

pub(crate) enum PollResponse {
    Run(RunStatus),
    Page(ProbePage),
    /// The site's configuration no longer has a probe, so nothing was read.
    Empty,
}
