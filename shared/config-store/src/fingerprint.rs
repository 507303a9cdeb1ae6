//! Hashes of the configuration that a rollout's state refers to.

use std::time::Duration;

use headsync_config::Site;
use headsync_model::compute_stable_hash;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

#[serde_with::skip_serializing_none]
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Fingerprint {
    /// The destination and the content of deploy requests.
    pub target: u32,
    /// The service whose runs the target starts, if it has runs.
    pub run_source: Option<u32>,
    /// The site's paths and entity rules.
    pub selection: u32,
    /// Settings that can make a deploy fail without changing its destination, such as a credential.
    pub settings: u32,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub has_previews: bool,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_previews_only: bool,
    /// The `target` and the `settings` of previews, if they differ from production's.
    pub preview: Option<u32>,
    /// The link in a preview's pull request comment. `None` if the site posts no comments.
    pub comment: Option<u32>,
    /// The site's policy, and what the sites that require it need to know. `None` if there is neither.
    pub policy: Option<u32>,
    /// When a site of this name was last removed, or moved to another repo.
    pub removed_at: Option<Timestamp>,
    /// When the store was last restored from a backup.
    pub restored_at: Option<Timestamp>,
}

impl Fingerprint {
    pub fn new(site: &Site) -> Self {
        let fingerprint = Self::for_variant(site);
        let preview = site.iter_variants().nth(1).map(|variant| Self::for_variant(variant).hash_delivery());
        Self { preview: preview.filter(|hash| *hash != fingerprint.hash_delivery()), ..fingerprint }
    }

    fn for_variant(site: &Site) -> Self {
        Self {
            target: hash_text(&site.target.describe_destination()),
            run_source: site.target.describe_run_source().map(|source| hash_text(&source)),
            selection: truncate_hash(hash_selection(site)),
            settings: hash_text(&site.describe_delivery_settings()),
            has_previews: site.previews,
            is_previews_only: !site.has_production(),
            preview: None,
            comment: site.describe_preview_comment().map(|link| hash_text(&link)),
            policy: site.describe_policy().map(|policy| hash_text(&policy)),
            removed_at: None,
            restored_at: None,
        }
    }

    /// A site with dependents keeps its confirmed commits for `longest_soak`, so that is part of its policy.
    pub(crate) fn with_dependents(self, longest_soak: Option<Duration>) -> Self {
        let Some(soak) = longest_soak else { return self };
        let policy = hash_text(&format!("{} {}", self.policy.unwrap_or_default(), soak.as_millis()));
        Self { policy: Some(policy), ..self }
    }

    /// Whether `preview`, a preview's fingerprint, is from the same configuration as this one of production.
    pub fn matches_preview(&self, preview: &Self) -> bool {
        let get_shared_parts = |fingerprint: &Self| {
            let Self { selection, has_previews, comment, removed_at, restored_at, .. } = *fingerprint;
            (selection, has_previews, comment, removed_at, restored_at)
        };
        self.preview.unwrap_or_else(|| self.hash_delivery()) == preview.hash_delivery()
            && get_shared_parts(self) == get_shared_parts(preview)
    }

    fn hash_delivery(&self) -> u32 {
        hash_text(&format!("{} {}", self.target, self.settings))
    }

    /// Whether a rollout with this fingerprint needs no change for `current`. The record of a
    /// removal expires, so only a later time counts as a difference.
    pub fn satisfies(&self, current: &Self) -> bool {
        let clear_times = |fingerprint: &Self| Self { removed_at: None, restored_at: None, ..*fingerprint };
        clear_times(self) == clear_times(current)
            && self.removed_at >= current.removed_at
            && self.restored_at >= current.restored_at
    }

    /// A number that changes with the fingerprint, and with the time of a site-wide pause.
    pub fn compute_revision(&self, paused_at: Option<Timestamp>) -> u32 {
        let Self { target, selection, settings, has_previews, removed_at, restored_at, .. } = *self;
        let times = [removed_at, restored_at, paused_at].map(|time| time.unwrap_or_default().as_millisecond());
        let mut text = format!("{target} {selection} {settings} {has_previews} {times:?}");
        // An absent part adds nothing, so that stored revisions remain valid when a part is introduced.
        let optional_parts = [self.is_previews_only.then_some(0), self.preview, self.comment, self.policy];
        for (index, part) in optional_parts.into_iter().enumerate() {
            text.extend(part.map(|hash| format!(" {index}:{hash}")));
        }
        hash_text(&text)
    }
}

/// Changes when the same files would map to different entities.
pub fn hash_selection(site: &Site) -> u64 {
    let rules =
        site.entities.iter().flat_map(|rule| rule.paths.iter().map(|glob| format!("{} {}", rule.kind, glob.text)));
    compute_stable_hash(&rules.chain(site.paths.iter_pattern_texts()).collect::<Vec<_>>().join("\n"))
}

fn hash_text(text: &str) -> u32 {
    truncate_hash(compute_stable_hash(text))
}

/// 32 bits are enough to detect a change, and DynamoDB bills a write by its size.
fn truncate_hash(hash: u64) -> u32 {
    (hash ^ (hash >> 32)) as u32
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn expired_removal_record_requires_no_reconfiguration() {
        let never_removed = Fingerprint::default();
        let removed = Fingerprint { removed_at: Some(Timestamp::UNIX_EPOCH), ..never_removed };
        assert!(removed.satisfies(&never_removed));
        assert!(!never_removed.satisfies(&removed));
    }
}
