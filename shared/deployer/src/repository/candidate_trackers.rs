//! The candidates of each site whose policy needs more from the source than a branch's head.

use std::collections::{BTreeMap, BTreeSet};
use std::mem;
use std::time::Duration;

use headsync_model::{Release, Sha};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::policy::CandidateList;

/// Exists once the site's rollout has reported its base.
#[serde_with::skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct CandidateTracker {
    pub base: Option<Release>,
    /// `None` until the first read.
    pub list: Option<CandidateList>,
    /// When the newest commit of `list` last changed.
    pub changed_at: Timestamp,
}

/// The reads that events have requested.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct ReadRequests {
    /// The commits whose checks may have changed.
    pub commits: BTreeSet<Sha>,
    pub tags: bool,
    /// A webhook reported a change, which a lagging read may not show yet.
    pub is_reported: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct CandidateTrackers {
    by_site: BTreeMap<String, CandidateTracker>,
    /// Kept until the reads succeed.
    #[serde(skip_serializing_if = "Option::is_none")]
    requests: Option<Box<ReadRequests>>,
    /// Reads to repeat when the source's lag has passed.
    #[serde(skip_serializing_if = "Option::is_none")]
    repetition: Option<(Timestamp, Box<ReadRequests>)>,
}

impl CandidateTrackers {
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    pub fn get_list(&self, site_name: &str) -> Option<&CandidateList> {
        self.by_site.get(site_name)?.list.as_ref()
    }

    pub(super) fn get_tracker(&self, site_name: &str) -> Option<&CandidateTracker> {
        self.by_site.get(site_name)
    }

    pub(super) fn get_next_read_time(&self) -> Option<Timestamp> {
        self.repetition.as_ref().map(|(read_at, _)| *read_at)
    }

    pub(super) fn set_base(&mut self, site_name: String, base: Option<Release>) {
        self.by_site.entry(site_name).or_default().base = base;
    }

    /// Returns whether the list changed.
    pub(super) fn set_list(&mut self, site_name: &str, list: CandidateList, now: Timestamp) -> bool {
        let Some(tracker) = self.by_site.get_mut(site_name) else { return false };
        if tracker.list.as_ref().and_then(CandidateList::get_head) != list.get_head() {
            tracker.changed_at = now;
        }
        tracker.list.replace(list) != tracker.list
    }

    pub(super) fn retain_sites(&mut self, is_tracked: impl Fn(&str) -> bool) {
        self.by_site.retain(|site_name, _| is_tracked(site_name));
        if self.by_site.is_empty() {
            *self = Self::default();
        }
    }

    /// Requests nothing for a commit that is no candidate. If it becomes one, its checks are read then.
    pub(super) fn request_checks(&mut self, sha: Sha, is_reported: bool) {
        let requests = self.requests.get_or_insert_default();
        requests.is_reported |= is_reported;
        if self.by_site.values().filter_map(|tracker| tracker.list.as_ref()).any(|list| list.contains_commit(&sha)) {
            requests.commits.insert(sha);
        }
    }

    pub(super) fn request_tags(&mut self, is_reported: bool) {
        let requests = self.requests.get_or_insert_default();
        requests.is_reported |= is_reported;
        requests.tags = true;
    }

    /// Requests the tags, and the checks of each site's newest candidate. Sweeps cover the older ones.
    pub(super) fn request_recheck(&mut self) {
        self.request_tags(false);
        let lists = self.by_site.values().filter_map(|tracker| tracker.list.as_ref());
        let commits = lists.filter_map(|list| list.get_entries().first()).map(|entry| entry.release.sha.clone());
        self.requests.get_or_insert_default().commits.extend(commits);
    }

    /// Adds a repetition that is due to the requests, and returns them.
    pub(super) fn begin_reads(&mut self, now: Timestamp) -> ReadRequests {
        if let Some((_, repeated)) = self.repetition.take_if(|(read_at, _)| *read_at <= now) {
            self.requests.get_or_insert_default().add_requests(*repeated);
        }
        self.requests.as_deref().cloned().unwrap_or_default()
    }

    /// Ends the requests. If a webhook caused them, they are performed once more after `lag_window`.
    pub(super) fn complete_reads(&mut self, lag_window: Duration, now: Timestamp) {
        let requests = mem::take(&mut self.requests).unwrap_or_default();
        if requests.is_reported && !lag_window.is_zero() && (requests.tags || !requests.commits.is_empty()) {
            self.repetition.get_or_insert((now + lag_window, Box::default())).1.add_requests(*requests);
        }
    }
}

impl ReadRequests {
    fn add_requests(&mut self, other: Self) {
        self.commits.extend(other.commits);
        self.tags |= other.tags;
    }
}
