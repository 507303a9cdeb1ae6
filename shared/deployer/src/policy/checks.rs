//! Reduces a commit's check runs and statuses to one verdict.

use headsync_config::{Config, OWN_STATUS_PREFIX, RequiredChecks, Site};
use headsync_source::{Check, CheckState};
use serde::{Deserialize, Serialize};

/// A verdict is stored for each candidate, so the name in it is bounded.
const MAX_NAME_CHARS: usize = 100;

/// Each name is that of the first check with the most severe result.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum CheckVerdict {
    Passed,
    /// Every check is required, and the commit has none that ran.
    Absent,
    Missing(String),
    Pending(String),
    Skipped(String),
    Failed(String),
}

impl CheckVerdict {
    /// Why the commit is blocked. `None` if its checks have passed.
    pub fn describe_block(&self) -> Option<String> {
        Some(match self {
            Self::Passed => return None,
            Self::Absent => "no check has run on it".into(),
            Self::Missing(name) => format!("check {name:?} has not started"),
            Self::Pending(name) => format!("check {name:?} is pending"),
            Self::Skipped(name) => format!("check {name:?} was skipped"),
            Self::Failed(name) => format!("check {name:?} failed"),
        })
    }
}

/// One site's `require.checks` on one repo.
pub(crate) struct CheckRule<'a> {
    required: &'a RequiredChecks,
    /// The sites that may publish statuses on the repo.
    reporters: Vec<&'a Site>,
}

impl<'a> CheckRule<'a> {
    /// `None` if `site` requires no checks.
    pub fn new(config: &'a Config, site: &'a Site, repo_name: &'a str) -> Option<Self> {
        let required = site.require.checks.as_ref()?;
        let source = site.repo.get_source();
        // A site keeps its `repo` when the repo is renamed.
        let sites =
            [repo_name, site.repo.as_str()].into_iter().flat_map(|name| config.sites.find_by_repo(source, name));
        Some(Self { required, reporters: sites.chain([site]).collect() })
    }

    pub fn evaluate_checks(&self, checks: &[Check]) -> CheckVerdict {
        let checks: Vec<_> = checks.iter().filter(|check| !self.is_own_status(&check.name)).collect();
        let RequiredChecks::Named(names) = self.required else {
            return find_blocking_check(&checks)
                .unwrap_or_else(|| if has_success(&checks) { CheckVerdict::Passed } else { CheckVerdict::Absent });
        };

        let is_required = |check: &&Check| names.iter().any(|name| name.eq_ignore_ascii_case(&check.name));
        let required: Vec<_> = checks.into_iter().filter(is_required).collect();
        let find_absent_success = |name: &String| {
            let results: Vec<_> =
                required.iter().copied().filter(|check| name.eq_ignore_ascii_case(&check.name)).collect();
            if results.is_empty() {
                return Some(CheckVerdict::Missing(truncate_name(name)));
            }
            // A job is also skipped when a job that it depends on has failed.
            (!has_success(&results)).then(|| CheckVerdict::Skipped(truncate_name(name)))
        };
        find_blocking_check(&required)
            .or_else(|| names.iter().find_map(find_absent_success))
            .unwrap_or(CheckVerdict::Passed)
    }

    fn is_own_status(&self, name: &str) -> bool {
        name.get(..OWN_STATUS_PREFIX.len()).is_some_and(|prefix| prefix.eq_ignore_ascii_case(OWN_STATUS_PREFIX))
            || self.reporters.iter().any(|site| site.report_name_matches(name))
    }
}

fn has_success(checks: &[&Check]) -> bool {
    checks.iter().any(|check| check.state == CheckState::Success)
}

/// Chooses by name, so that two APIs which list the checks in different orders give the same verdict.
fn find_blocking_check(checks: &[&Check]) -> Option<CheckVerdict> {
    let find_name = |state| {
        let names = checks.iter().filter(|check| check.state == state).map(|check| check.name.as_str());
        names.min().map(truncate_name)
    };
    find_name(CheckState::Failure)
        .map(CheckVerdict::Failed)
        .or_else(|| find_name(CheckState::Pending).map(CheckVerdict::Pending))
}

fn truncate_name(name: &str) -> String {
    name.chars().take(MAX_NAME_CHARS).collect()
}
