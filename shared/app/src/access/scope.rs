//! The sites and repos that a token is limited to.

use headsync_config::Site;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;
use wildmatch::WildMatch;

/// These limits keep a page of tokens within Lambda's 6 MB.
const MAX_ENTRY_COUNT: usize = 100;
const MAX_SITE_BYTES: usize = 100;
const MAX_REPO_BYTES: usize = 255;

/// Limits a token to some sites and repos. An empty list sets no limit. If neither is empty, both must match.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Scope {
    /// The names of sites.
    pub sites: Vec<String>,
    /// Repos as `owner/name`, in lower case. `*` matches any sequence of characters.
    pub repos: Vec<String>,
}

impl Scope {
    pub const UNRESTRICTED: Self = Self { sites: Vec::new(), repos: Vec::new() };

    /// Validates and normalizes the lists of a request.
    pub(super) fn parse(sites: &[String], repos: &[String]) -> Result<Self, String> {
        if sites.len().max(repos.len()) > MAX_ENTRY_COUNT {
            return Err(format!("`sites` and `repos` can each have up to {MAX_ENTRY_COUNT} entries"));
        }
        if let Some(site) = sites.iter().find(|site| !is_valid_entry(site, MAX_SITE_BYTES, "-_.")) {
            return Err(format!("{site:?} in `sites` is not a site name: only `repos` can have patterns"));
        }
        if let Some(repo) = repos.iter().find(|repo| !is_valid_entry(repo, MAX_REPO_BYTES, "-_.~+@*/")) {
            return Err(format!(r#"{repo:?} in `repos` is not "owner/name" or a pattern such as "owner/*""#));
        }
        Ok(Self { sites: sites.to_vec(), repos: repos.iter().map(|repo| repo.to_ascii_lowercase()).collect() })
    }

    pub fn is_unrestricted(&self) -> bool {
        self.sites.is_empty() && self.repos.is_empty()
    }

    /// Checks only `sites`.
    pub fn may_contain_site(&self, site: &str) -> bool {
        self.sites.is_empty() || self.sites.iter().any(|name| name == site)
    }

    /// `repo_name` may be the text of a pattern, which is contained if one entry of `repos` matches all of it.
    pub fn contains(&self, site: &str, repo_name: &str) -> bool {
        self.may_contain_site(site) && self.contains_repo(repo_name)
    }

    /// Whether every repo of `site` is contained. No list of `repos` contains a whole pattern, because a repo that is
    /// renamed out of the pattern keeps its rollout.
    pub fn contains_site(&self, site: &Site) -> bool {
        self.contains(&site.name, site.repo.as_str()) && (self.repos.is_empty() || !site.repo.is_pattern())
    }

    fn contains_repo(&self, repo_name: &str) -> bool {
        self.repos.is_empty() || {
            let repo_name = repo_name.to_ascii_lowercase();
            self.repos.iter().any(|pattern| WildMatch::new(pattern).matches(&repo_name))
        }
    }
}

pub(super) fn is_valid_entry(text: &str, max_bytes: usize, punctuation: &str) -> bool {
    (1..=max_bytes).contains(&text.len())
        && text.chars().all(|character| character.is_ascii_alphanumeric() || punctuation.contains(character))
}
