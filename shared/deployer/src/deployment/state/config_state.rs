//! The configuration that the rest of a rollout's state refers to.

use headsync_config_store::Fingerprint;
use jiff::Timestamp;

use crate::deployment::state::stored::StoredRollout;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct ConfigState {
    /// `None` in records of format 1.
    fingerprint: Option<Fingerprint>,
    /// The time of the site-wide pause that has been applied to the rollout's hold.
    site_paused_at: Option<Timestamp>,
    /// Nonzero while the next step has to reconfigure the rollout. It is a count, so that a worker
    /// can detect a request that is newer than the configuration which it has read.
    reconfiguration_request_count: u32,
}

impl ConfigState {
    pub fn get_fingerprint(&self) -> Option<Fingerprint> {
        self.fingerprint
    }

    pub fn get_site_pause_time(&self) -> Option<Timestamp> {
        self.site_paused_at
    }

    pub fn compute_revision(&self) -> Option<u32> {
        self.fingerprint.map(|fingerprint| fingerprint.compute_revision(self.site_paused_at))
    }

    pub fn may_have_previews(&self) -> bool {
        self.fingerprint.is_none_or(|fingerprint| fingerprint.has_previews)
    }

    pub fn is_reconfiguration_requested(&self) -> bool {
        self.reconfiguration_request_count > 0
    }

    pub fn set_fingerprint(&mut self, fingerprint: Option<Fingerprint>) {
        self.fingerprint = fingerprint;
    }

    pub fn set_site_pause_time(&mut self, paused_at: Option<Timestamp>) {
        self.site_paused_at = paused_at;
    }

    /// Makes the next step reconfigure the rollout, with a configuration that is read after this call.
    pub fn request_reconfiguration(&mut self) {
        self.reconfiguration_request_count += 1;
    }

    /// Like [`Self::request_reconfiguration`], but changes nothing if a request is pending.
    pub fn ensure_reconfiguration_requested(&mut self) {
        self.reconfiguration_request_count = self.reconfiguration_request_count.max(1);
    }

    pub fn clear_reconfiguration_requests(&mut self) {
        self.reconfiguration_request_count = 0;
    }

    pub(super) fn take_from(stored: &mut StoredRollout) -> Self {
        Self {
            fingerprint: stored.fingerprint,
            site_paused_at: stored.site_paused_at,
            reconfiguration_request_count: stored.reconfiguration_request_count,
        }
    }

    pub(super) fn write_to(self, stored: &mut StoredRollout) {
        let Self { fingerprint, site_paused_at, reconfiguration_request_count } = self;
        stored.fingerprint = fingerprint;
        stored.site_paused_at = site_paused_at;
        stored.reconfiguration_request_count = reconfiguration_request_count;
    }
}
