//! The state of a site that outlives its definition.
//!
//! It is in the configuration's partition, which no worker or receiver can write, because a former
//! definition names a target and its secrets.

use std::time::Duration;

use headsync_model::keys::config_sort;
use headsync_model::{CLOSED_PREVIEW_RETENTION, Hold, Key, KeyRange};
use headsync_storage::Record;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::fingerprint::Fingerprint;

/// A site that is added within this period after a removal may be the removed site under a new name.
pub(crate) const RENAME_PERIOD: Duration = Duration::from_hours(7 * 24);

/// The definitions of one site have to fit in one record.
const MAX_DEFINITIONS: usize = 4;

#[serde_with::skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct SiteState {
    updated_at: Timestamp,
    /// When the site was last removed, or moved to another repo.
    pub removed_at: Option<Timestamp>,
    /// Former definitions as JSON, newest first. They are needed to poll builds and tear down previews.
    pub definitions: Vec<String>,
    had_previews: bool,
    /// For a pattern site. It applies to every repo, including those that match later.
    pub pause: Option<Hold>,
    /// The `repo` and the pause that the site had when it was removed.
    pub former_pause: Option<(String, Hold)>,
    /// The configuration that format 1 rollouts, which have no fingerprint, were deployed with.
    pub initial_fingerprint: Option<Fingerprint>,
}

impl Record for SiteState {
    fn get_expiry(&self) -> Option<Timestamp> {
        let retention = if self.had_previews { CLOSED_PREVIEW_RETENTION } else { RENAME_PERIOD };
        let retained_since = match &self.pause {
            Some(pause) => pause.until?.max(self.updated_at),
            None => self.updated_at,
        };
        Some(retained_since + retention)
    }
}

/// What a new configuration records about one site.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct SiteChange {
    /// The `repo` of a site that is removed, or moved to another repo.
    pub removed_repo: Option<String>,
    pub had_previews: bool,
    pub definition: Option<String>,
    pub initial_fingerprint: Option<Fingerprint>,
    pub inherited_pause: Option<Hold>,
}

impl SiteState {
    pub fn build_key(site: &str) -> Key {
        KeyRange::for_config().build_key(format!("{}{site}", config_sort::SITE_STATE_PREFIX))
    }

    /// Keeps the current pause, with its time and its actor, if `pause` has the same end.
    pub fn set_pause(&mut self, pause: Option<Hold>, now: Timestamp) {
        if !have_same_end(self.pause.as_ref(), pause.as_ref()) {
            self.pause = pause;
            self.updated_at = now;
        }
    }

    pub fn apply_change(&mut self, change: &SiteChange, now: Timestamp) {
        self.updated_at = now;
        self.had_previews |= change.had_previews;
        if let Some(repo) = &change.removed_repo {
            self.removed_at = Some(now);
            self.former_pause = self.pause.take().map(|pause| (repo.clone(), pause));
        }
        if let Some(definition) = &change.definition {
            self.definitions.retain(|other| other != definition);
            self.definitions.insert(0, definition.clone());
            self.definitions.truncate(MAX_DEFINITIONS);
        }
        self.initial_fingerprint = self.initial_fingerprint.or(change.initial_fingerprint);
        if change.inherited_pause.is_some() {
            self.pause.clone_from(&change.inherited_pause);
        }
    }
}

/// Whether both are absent, last until `resume`, or expire at the same time.
pub(crate) fn have_same_end(pause: Option<&Hold>, other: Option<&Hold>) -> bool {
    pause.map(|pause| pause.until) == other.map(|pause| pause.until)
}

#[cfg(test)]
mod tests {
    use headsync_model::CommandOrigin;

    use super::*;

    #[test]
    fn removal_keeps_the_pause_for_a_renamed_site_until_the_record_expires() {
        let now = Timestamp::UNIX_EPOCH;
        let pause = Hold::new(None, &CommandOrigin::default(), now);
        let mut state = SiteState::default();
        state.set_pause(Some(pause.clone()), now);
        assert_eq!(state.get_expiry(), None);

        state.apply_change(&SiteChange { removed_repo: Some("acme/*".into()), ..SiteChange::default() }, now);
        assert_eq!(state.former_pause, Some(("acme/*".into(), pause)));
        assert_eq!(state.get_expiry(), Some(now + RENAME_PERIOD));
    }

    #[test]
    fn pause_is_replaced_only_by_a_pause_with_another_end() {
        let now = Timestamp::UNIX_EPOCH;
        let [end, later] = [1, 2].map(|hours| now + Duration::from_hours(hours));
        let create_pause = |since, until| Some(Hold::new(None, &CommandOrigin::default(), since).with_expiry(until));
        let mut state = SiteState::default();
        state.set_pause(create_pause(now, Some(end)), now);
        assert_eq!(state.get_expiry(), Some(end + RENAME_PERIOD));

        state.set_pause(create_pause(end, None), end);
        state.set_pause(create_pause(later, None), later);
        assert_eq!(state.pause, create_pause(end, None));
        assert_eq!(state.get_expiry(), None);
    }
}
