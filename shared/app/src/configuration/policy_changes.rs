//! Describes how a site's policy differs between two configurations.

use headsync_config::Site;

/// Whether a site sets one key, and whether two sites have the same value for it.
struct PolicyKey {
    name: &'static str,
    is_set: fn(&Site) -> bool,
    is_equal: fn(&Site, &Site) -> bool,
}

const POLICY_KEYS: [PolicyKey; 7] = [
    PolicyKey {
        name: "the tag selection",
        is_set: |site| site.get_tag_selector().is_some(),
        is_equal: |a, b| a.get_tag_selector() == b.get_tag_selector(),
    },
    PolicyKey {
        name: "required checks",
        is_set: |site| site.require.checks.is_some(),
        is_equal: |a, b| a.require.checks == b.require.checks,
    },
    PolicyKey {
        name: "promotion",
        is_set: |site| site.require.site.is_some(),
        is_equal: |a, b| a.require.site == b.require.site && a.require.soak == b.require.soak,
    },
    PolicyKey {
        name: "approval",
        is_set: |site| site.require.approval,
        is_equal: |a, b| a.require.approval == b.require.approval,
    },
    PolicyKey { name: "freeze windows", is_set: |site| !site.freeze.is_empty(), is_equal: |a, b| a.freeze == b.freeze },
    PolicyKey {
        name: "skip markers",
        is_set: |site| !site.skip_markers.is_empty(),
        is_equal: |a, b| a.skip_markers == b.skip_markers,
    },
    PolicyKey {
        name: "automatic rollback",
        is_set: |site| site.auto_rollback,
        is_equal: |a, b| a.auto_rollback == b.auto_rollback,
    },
];

/// Returns a text such as `prod: adds approval, removes freeze windows`, or `None` if the policies are equal.
pub(super) fn describe_policy_change(old_site: &Site, new_site: &Site) -> Option<String> {
    let describe_key = |key: &PolicyKey| match ((key.is_set)(old_site), (key.is_set)(new_site)) {
        (false, _) => format!("adds {}", key.name),
        (true, false) => format!("removes {}", key.name),
        (true, true) => format!("changes {}", key.name),
    };
    let changed_keys = POLICY_KEYS.iter().filter(|key| !(key.is_equal)(old_site, new_site));
    let clauses: Vec<_> = changed_keys.map(describe_key).collect();
    (!clauses.is_empty()).then(|| format!("{}: {}", new_site.name, clauses.join(", ")))
}
