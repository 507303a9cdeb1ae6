//! Resolves the argument of `pin` and `approve`, a commit id or a tag, to a commit.

use headsync_config::{Config, Site, is_valid_ref_name};
use headsync_deployer::deployment::{Rollout, RolloutStore};
use headsync_deployer::repository::RepoClients;
use headsync_model::Sha;
use headsync_source::{ApiCallError, SourceError};
use headsync_storage::Error;

use crate::commit_resolver::{resolve_commit, resolve_tag};
use crate::status::MAX_HISTORY_LIMIT;

/// The number of hex digits in a SHA-256 commit id.
const MAX_COMMIT_ID_LENGTH: usize = 64;

const TAG_PREFIX: &str = "refs/tags/";

pub(crate) struct RevisionResolver {
    pub rollouts: RolloutStore,
    pub clients: RepoClients,
}

impl RevisionResolver {
    /// A `revision` of hex digits is a commit id if the repo has such a commit, and otherwise a tag.
    /// `refs/tags/NAME` is always a tag, and a branch's name is never accepted.
    ///
    /// A commit id that the rollout has seen needs no request, so a rollback works while the source is down.
    pub(super) async fn resolve_revision(
        &self,
        config: &Config,
        site: &Site,
        rollout: &Rollout,
        revision: &str,
    ) -> Result<Sha, Error> {
        let repo_name = rollout.get_repo_name();
        if !is_commit_id(revision) {
            return self.find_tag(config, rollout, revision).await?.ok_or_else(|| {
                Error::InvalidRequest(format!(
                    "{revision:?} is not a commit id of at least {} hex digits, or a tag of {repo_name}",
                    Sha::SHORT_LENGTH
                ))
            });
        }
        if let Some(sha) = self.find_commit(config, site, rollout, revision).await? {
            return Ok(sha);
        }
        // As in git, a full commit id is never the name of a tag.
        if Sha::try_from(revision.to_owned()).is_err()
            && let Some(sha) = self.find_tag(config, rollout, revision).await?
        {
            return Ok(sha);
        }
        Err(Error::InvalidRequest(format!("{repo_name} has no commit {revision}")))
    }

    async fn find_commit(
        &self,
        config: &Config,
        site: &Site,
        rollout: &Rollout,
        commit_id: &str,
    ) -> Result<Option<Sha>, Error> {
        let history = self.rollouts.list_history(rollout, MAX_HISTORY_LIMIT).await?;
        let candidates = rollout.iter_candidates().map(|release| &release.sha);
        let known_commits = history.iter().filter_map(|entry| entry.sha.as_ref()).chain(candidates);
        if let Some(sha) = find_unique_commit(known_commits, commit_id) {
            return Ok(Some(sha.clone()));
        }
        match resolve_commit(&self.clients, config, rollout.get_id().repo, commit_id).await {
            // A branch's name can look like a commit id, and resolve to another commit.
            Ok(Some(sha)) => Ok(sha.matches_abbreviation(commit_id.as_bytes()).then_some(sha)),
            Err(ApiCallError::Source { error: SourceError::Rejected(_), .. }) => Ok(None),
            result => {
                if let Ok(sha) = Sha::try_from(commit_id.to_owned()) {
                    return Ok(Some(sha));
                }
                // A source that cannot expand an abbreviation may still have a tag of that name.
                if result.is_ok()
                    && let Ok(Some(sha)) = self.find_tag(config, rollout, commit_id).await
                {
                    return Ok(Some(sha));
                }
                Err(Error::InvalidRequest(format!(
                    "{} did not resolve the commit id {commit_id}: give its full id",
                    site.get_source_label()
                )))
            }
        }
    }

    /// Always asks the source, because a tag can move.
    async fn find_tag(&self, config: &Config, rollout: &Rollout, revision: &str) -> Result<Option<Sha>, Error> {
        let name = remove_tag_prefix(revision);
        if !is_valid_ref_name(name) {
            return Ok(None);
        }
        resolve_tag(&self.clients, config, rollout.get_id().repo, name).await.map_err(|error| match error {
            ApiCallError::Internal(error) => error,
            error => Error::InvalidRequest(format!("the tag {name:?} cannot be read, so give a commit id: {error}")),
        })
    }
}

/// The commit of the candidate whose tag is `revision`, or else of the only one whose id starts with `revision`.
pub(super) fn find_candidate_commit<'a>(rollout: &'a Rollout, revision: &str) -> Option<&'a Sha> {
    let tag = remove_tag_prefix(revision);
    if let Some(release) = rollout.iter_candidates().find(|release| release.tag.as_deref() == Some(tag)) {
        return Some(&release.sha);
    }
    let commits = rollout.iter_candidates().map(|release| &release.sha);
    if is_commit_id(revision) { find_unique_commit(commits, revision) } else { None }
}

/// Whether `revision` has the form of a commit id, which may be abbreviated.
fn is_commit_id(revision: &str) -> bool {
    (Sha::SHORT_LENGTH..=MAX_COMMIT_ID_LENGTH).contains(&revision.len())
        && revision.bytes().all(|digit| digit.is_ascii_hexdigit())
}

fn remove_tag_prefix(revision: &str) -> &str {
    revision.strip_prefix(TAG_PREFIX).unwrap_or(revision)
}

/// Returns `None` unless exactly one distinct commit among `commits` starts with `commit_id`.
fn find_unique_commit<'a>(commits: impl Iterator<Item = &'a Sha>, commit_id: &str) -> Option<&'a Sha> {
    let mut matches = commits.filter(|sha| sha.matches_abbreviation(commit_id.as_bytes()));
    let first = matches.next()?;
    matches.all(|other| other == first).then_some(first)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn abbreviation_resolves_only_if_it_is_unambiguous() {
        let [first, second] = ["aaaaaaa1", "aaaaaaa2"].map(|prefix| Sha::try_from(prefix.repeat(5)).unwrap());
        let commits = [&first, &second, &first];
        assert_eq!(find_unique_commit(commits.into_iter(), "aaaaaaa1"), Some(&first));
        assert_eq!(find_unique_commit(commits.into_iter(), "aaaaaaa"), None);
        assert_eq!(find_unique_commit(commits.into_iter(), "bbbbbbb"), None);
    }
}
