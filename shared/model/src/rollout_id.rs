//! Identifies a rollout in keys, in messages, and within the id of each of its deploys.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::ids::RepoId;

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct RolloutId {
    pub site: String,
    pub repo: RepoId,
    /// A preview is identified by its pull request's number, because its branch may have any name.
    #[serde(rename = "pull", default, skip_serializing_if = "Option::is_none")]
    pub pull_request: Option<u64>,
}

impl fmt::Display for RolloutId {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}#{}", self.repo, self.site)?;
        if let Some(number) = self.pull_request {
            write!(f, "#{number}")?;
        }
        Ok(())
    }
}

impl RolloutId {
    pub fn parse(text: &str) -> Option<Self> {
        let mut parts = text.split('#');
        Some(Self {
            repo: parts.next()?.parse().ok()?,
            site: parts.next()?.into(),
            pull_request: parts.next().and_then(|number| number.parse().ok()),
        })
    }

    pub fn format_deploy_id(&self, sequence: u64, nonce: u64) -> String {
        let pull_request = self.pull_request.map(|number| format!("p{number}")).unwrap_or_default();
        format!("{}{pull_request}-{sequence}-{nonce:016x}", self.repo)
    }

    /// Each request of a sync has the id of its deploy, with a step number appended. Returns the deploy's id.
    pub fn strip_sync_step(payload_id: &str) -> &str {
        payload_id.match_indices('-').nth(2).map_or(payload_id, |(index, _)| &payload_id[..index])
    }

    /// Returns the rollout of `site` that the deploy belongs to, and the deploy's sequence.
    pub fn parse_deploy_id(site: &str, deploy_id: &str) -> Option<(Self, u64)> {
        let mut parts = deploy_id.split('-');
        let mut numbers = parts.next()?.split('p').map(|number| number.parse().ok());
        let id = Self { site: site.to_owned(), repo: numbers.next()??, pull_request: numbers.next().flatten() };
        Some((id, parts.next()?.parse().ok()?))
    }
}
