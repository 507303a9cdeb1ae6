//! Lists the repos that a pattern site follows. No index has them, so it scans the rollouts.

use headsync_config::Site;
use headsync_config_store::ActiveConfig;
use headsync_deployer::deployment::Rollout;
use headsync_model::keys::ROLLOUT_PARTITION_COUNT;
use headsync_model::{KeyRange, RepoId, RolloutId};
use headsync_storage::{Error, Item, RecordStore};

use crate::page::{Cursor, Page};

/// The number of rollouts in one query.
const QUERY_SIZE: usize = 500;

/// A scan stops after the query that reaches either limit.
#[derive(Clone, Copy)]
pub(super) struct ScanLimits {
    pub repo_count: usize,
    pub rollout_count: usize,
}

/// Starts a cursor if an earlier page had a repo.
const FOUND_REPO_PREFIX: &str = "found/";

#[derive(Default)]
pub(super) struct ScanCursor {
    position: Cursor,
    has_found_repo: bool,
}

impl ScanCursor {
    pub fn parse(after: Option<&str>) -> Result<Self, Error> {
        let unprefixed = after.and_then(|after| after.strip_prefix(FOUND_REPO_PREFIX));
        Ok(Self { position: Cursor::parse(unprefixed.or(after))?, has_found_repo: unprefixed.is_some() })
    }

    fn encode(&self) -> String {
        format!("{}{}", if self.has_found_repo { FOUND_REPO_PREFIX } else { "" }, self.position.encode())
    }
}

pub(super) struct RepoScan {
    pub page: Page<RepoId>,
    /// Whether `page` or an earlier page has a repo.
    pub has_found_repo: bool,
}

/// Returns the page of `site`'s repos that starts at `cursor`. A page can be empty and still have a `next`.
pub(super) async fn scan_site_repos(
    records: &RecordStore,
    config: &ActiveConfig,
    site: &Site,
    mut cursor: ScanCursor,
    limits: ScanLimits,
) -> Result<RepoScan, Error> {
    let mut repos = Vec::new();
    let mut rollout_count = 0;
    let mut next = None;
    while cursor.position.partition < ROLLOUT_PARTITION_COUNT {
        if repos.len() >= limits.repo_count || rollout_count >= limits.rollout_count {
            next = Some(cursor.encode());
            break;
        }
        let range =
            KeyRange::for_rollout_partition(cursor.position.partition).with_start_after(&cursor.position.sort_key);
        let items = records.store.list(&range.with_limit(QUERY_SIZE)).await?;
        rollout_count += items.len();
        cursor.position = match items.get(QUERY_SIZE - 1) {
            Some(last) => Cursor::new(cursor.position.partition, &last.key.sort),
            None => Cursor::new(cursor.position.partition + 1, ""),
        };
        for item in items {
            repos.extend(decode_followed_repo(records, config, site, item).await?);
        }
        cursor.has_found_repo |= !repos.is_empty();
    }
    Ok(RepoScan { page: Page { items: repos, next }, has_found_repo: cursor.has_found_repo })
}

/// The repo of `item`, if that is a current rollout of `site` and not a preview. A corrupt rollout counts,
/// so that the command reports a failure for its repo.
async fn decode_followed_repo(
    records: &RecordStore,
    config: &ActiveConfig,
    site: &Site,
    item: Item,
) -> Result<Option<RepoId>, Error> {
    let Some(id) = RolloutId::parse(&item.key.sort) else { return Ok(None) };
    if id.site != site.name || id.pull_request.is_some() {
        return Ok(None);
    }
    let stored = records.decode_or_skip::<Rollout>(item).await?;
    Ok(stored.is_none_or(|stored| stored.record.get_site(config).is_some()).then_some(id.repo))
}
