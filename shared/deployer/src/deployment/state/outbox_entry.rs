//! What a change to a rollout requires of other records. An entry is stored with the change and
//! delivered after it, so a crash between the two loses nothing. Delivery is idempotent.

use headsync_model::Release;
use headsync_notifier::Event;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::commit_status::{PreviewSummary, StatusUpdate};
use crate::limiter::Permit;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum OutboxEntry {
    #[serde(rename = "report")]
    ReportStatus(Box<StatusUpdate>),
    /// Reports that the preview was torn down. The value is the history's end index at that time.
    #[serde(rename = "retire")]
    ReportTeardown(u64),
    /// Saves a preview's sequence: its record will expire, and the pull request may be reopened after that.
    #[serde(rename = "keep_sequence")]
    SaveSequence(u64),
    #[serde(rename = "leave")]
    ReleasePermit {
        #[serde(rename = "place")]
        permit: Permit,
        /// When an unknown outcome has settled. `None` releases the permit immediately.
        #[serde(rename = "at")]
        release_at: Option<Timestamp>,
    },
    /// The rollout has applied a revision of its site. Its repo's state, or its production rollout,
    /// has to know that revision in order to detect a later change back to the previous one.
    ReportRevision,
    ReconfigurePreviews,
    /// The comment on the preview's pull request has to show this.
    UpdateComment(Box<PreviewSummary>),
    /// Has the pull request published again, in case its site still has a preview of it.
    RecheckPull,
    /// A request of a site that is no longer configured has reached the target.
    RedeploySuccessors,
    /// Policy has selected another base, above which the repo's worker lists the candidates.
    ReportBase(Option<Release>),
    /// The sites that require this one have to evaluate their policy again. The value makes the entry unique.
    NotifyDependents(u64),
    /// `subscriptions` are the names of the `[[notification]]` tables that selected the event when it occurred.
    Notify {
        subscriptions: Vec<String>,
        event: Box<Event>,
    },
}
