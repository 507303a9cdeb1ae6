//! What a scenario's operators configured and commanded.

use std::collections::BTreeMap;
use std::time::Duration;

use jiff::Timestamp;

use crate::checker::safety::AcceptedCommand;

/// The site that [`PolicySpec::has_promotion`] requires.
pub const UPSTREAM_SITE: &str = "staging";

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum CheckRule {
    #[default]
    None,
    All,
    Named(&'static [&'static str]),
}

/// The policy keys of one site. Every branch site follows `main`.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct PolicySpec {
    /// The site follows the tags `v1.N.0`.
    pub follows_tags: bool,
    pub checks: CheckRule,
    pub has_promotion: bool,
    pub has_approval: bool,
    pub has_freeze: bool,
    pub has_skip_marker: bool,
    pub has_auto_rollback: bool,
}

impl PolicySpec {
    pub const SKIP_MARKER: &str = "[skip deploy]";
    pub const SOAK: Duration = Duration::from_secs(45);
    /// A freeze starts at each multiple of this many minutes.
    pub const FREEZE_PERIOD_MINUTES: i64 = 10;
    pub const FREEZE_MINUTES: i64 = 3;

    pub fn format_keys(&self) -> String {
        let checks = match self.checks {
            CheckRule::None => None,
            CheckRule::All => Some("require.checks = true".into()),
            CheckRule::Named(names) => Some(format!("require.checks = {names:?}")),
        };
        let promotion = format!("require.site = '{UPSTREAM_SITE}'\nrequire.soak = '{}s'", Self::SOAK.as_secs());
        let freeze = format!(
            "freeze = [{{ cron = '*/{} * * * *', duration = '{}m', timezone = 'UTC' }}]",
            Self::FREEZE_PERIOD_MINUTES,
            Self::FREEZE_MINUTES
        );
        let keys = [
            self.follows_tags.then(|| "tag = 'v*'\nversion = '^1'".into()),
            checks,
            self.has_promotion.then_some(promotion),
            self.has_approval.then(|| "require.approval = true".into()),
            self.has_freeze.then_some(freeze),
            self.has_skip_marker.then(|| format!("skip_markers = ['{}']", Self::SKIP_MARKER)),
            self.has_auto_rollback.then(|| "auto_rollback = true".into()),
        ];
        keys.into_iter().flatten().collect::<Vec<_>>().join("\n")
    }
}

pub struct PolicyLog {
    /// The source of every site.
    pub source: &'static str,
    /// Every policy of each site, oldest first, with the time just before it was applied.
    pub policies: BTreeMap<&'static str, Vec<(Timestamp, PolicySpec)>>,
    /// Each commit is a full id. A `rollback` is recorded as the pin that it set.
    pub commands: Vec<AcceptedCommand>,
    /// The indexes in `commands` of the pins that `rollback` set.
    pub rollback_indexes: Vec<usize>,
}
