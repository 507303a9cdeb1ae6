//! Selects status rows.

use headsync_storage::Error;
use serde::Deserialize;
use utoipa::IntoParams;

use crate::page::PAGE_SIZE;
use crate::site_status::{SiteState, SiteStatus};

/// A row is selected if it passes every field that is set.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct StatusFilter {
    /// Only the site with this name.
    pub site: Option<String>,
    /// Only this repo, as `owner/name`.
    pub repo: Option<String>,
    /// Only the previews of the pull request with this number.
    pub pr: Option<u64>,
    /// Only the rows in this state.
    pub state: Option<SiteState>,
    /// Only the rows that have a deploy pending, or are blocked, held, unreachable or stalled.
    #[serde(default)]
    pub behind: bool,
    /// Only the rows whose site name, `owner/name` or repo name starts with this text, ignoring case.
    pub search: Option<String>,
    /// Only the rows of the source with this name.
    pub source: Option<String>,
    /// Only previews if true, and no previews if false.
    pub previews: Option<bool>,
    /// The maximum number of rows on a page. It also bounds the reads, so a page that has a `next` may be short or empty.
    #[param(minimum = 1, maximum = 2000)]
    pub limit: Option<usize>,
}

impl StatusFilter {
    pub(super) fn check_limit(&self) -> Result<(), Error> {
        match self.limit {
            Some(limit) if !(1..=PAGE_SIZE).contains(&limit) => {
                Err(Error::InvalidRequest(format!("`limit` is {limit}, and must be from 1 to {PAGE_SIZE}")))
            }
            _ => Ok(()),
        }
    }

    /// `search` without surrounding whitespace. `None` if it is blank.
    pub(super) fn get_search(&self) -> Option<&str> {
        self.search.as_deref().map(str::trim).filter(|search| !search.is_empty())
    }

    /// Checks every field except `behind`, which depends on more than `row` holds.
    pub(super) fn matches(&self, row: &SiteStatus) -> bool {
        self.matches_names(&row.site, &row.source, &row.repo)
            && (self.pr.is_none() || row.pull_request == self.pr)
            && self.previews.is_none_or(|previews| row.pull_request.is_some() == previews)
            && self.state.is_none_or(|state| row.state == state)
    }

    /// Checks the fields that need no rollout.
    pub(super) fn matches_names(&self, site: &str, source: &str, repo: &str) -> bool {
        let names = [site, repo, repo.rsplit('/').next().unwrap_or_default()];
        self.site.as_ref().is_none_or(|expected| site == expected)
            && self.source.as_ref().is_none_or(|expected| source == expected)
            && self.repo.as_ref().is_none_or(|expected| repo.eq_ignore_ascii_case(expected))
            && self.get_search().is_none_or(|search| names.into_iter().any(|name| has_prefix(name, search)))
    }

    /// Whether every selected row is behind, so that the indexes can find them all.
    pub(super) fn selects_only_behind(&self) -> bool {
        use SiteState::{Blocked, Dead, Deploying, Paused, Pinned, Retrying};
        self.behind || matches!(self.state, Some(Deploying | Retrying | Dead | Blocked | Paused | Pinned))
    }

    /// Whether `state` is one that a row has without being behind only until its next read.
    pub(super) fn selects_mostly_behind(&self) -> bool {
        matches!(self.state, Some(SiteState::Waiting | SiteState::Unreachable | SiteState::Corrupt))
    }
}

/// Ignores ASCII case.
pub(super) fn has_prefix(name: &str, prefix: &str) -> bool {
    name.get(..prefix.len()).is_some_and(|start| start.eq_ignore_ascii_case(prefix))
}
