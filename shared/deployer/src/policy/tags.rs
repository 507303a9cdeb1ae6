//! The candidates of a site that follows tags.

use std::collections::BTreeMap;

use headsync_config::{Site, TagSelector, TagVersion};
use headsync_model::Release;
use headsync_source::Tag;

use super::candidates::{Candidate, CandidateList, MAX_INITIAL_CANDIDATES, TagCutoff};

pub(crate) const TAG_PREFIX: &str = "refs/tags/";

type ReleasesByVersion = BTreeMap<TagVersion, Release>;

/// `tags` is every tag of the repo, and `previous` is the site's last list under the same policy.
pub(crate) fn build_tag_list(
    site: &Site,
    selector: &TagSelector,
    base: Option<&Release>,
    tags: &[Tag],
    previous: Option<&CandidateList>,
) -> CandidateList {
    build_list(site, selector, base, index_releases(selector, tags.iter().map(convert_tag)), previous)
}

/// Whether a read that returned `tags` would change `list`. Unless it `is_complete`, no tag counts as deleted.
pub(crate) fn is_tag_list_outdated(
    site: &Site,
    selector: &TagSelector,
    list: &CandidateList,
    tags: &[Tag],
    is_complete: bool,
) -> bool {
    let mut releases = Vec::new();
    if !is_complete {
        let cutoff = list.tag_cutoff.clone().unwrap_or_default();
        releases.extend(cutoff.tag);
        releases.extend(list.get_base().filter(|_| !cutoff.is_base_deleted).cloned());
        releases.extend(list.get_entries().iter().map(|entry| entry.release.clone()));
    }
    releases.extend(tags.iter().map(convert_tag));
    build_list(site, selector, list.get_base(), index_releases(selector, releases), Some(list)) != *list
}

fn convert_tag(tag: &Tag) -> Release {
    Release { sha: tag.commit.clone(), tag: Some(tag.name.clone()) }
}

fn parse_version(selector: &TagSelector, release: &Release) -> Option<TagVersion> {
    selector.parse_version(release.tag.as_deref()?)
}

/// Of two releases with the same tag, the later one is kept.
fn index_releases(selector: &TagSelector, releases: impl IntoIterator<Item = Release>) -> ReleasesByVersion {
    releases.into_iter().filter_map(|release| Some((parse_version(selector, &release)?, release))).collect()
}

fn build_list(
    site: &Site,
    selector: &TagSelector,
    base: Option<&Release>,
    releases: ReleasesByVersion,
    previous: Option<&CandidateList>,
) -> CandidateList {
    let build_candidate = |release: &Release| Candidate {
        checks: previous.and_then(|list| list.get_verdict(&release.sha)).cloned(),
        ..release.clone().into()
    };
    let Some(base_version) = base.and_then(|base| parse_version(selector, base)) else {
        let entries = releases.values().rev().take(MAX_INITIAL_CANDIDATES).map(build_candidate).collect();
        return CandidateList::new(site, base.cloned(), entries);
    };

    let is_base_deleted = !releases.contains_key(&base_version);
    let previous_cutoff = previous.filter(|list| list.get_base() == base).and_then(|list| list.tag_cutoff.as_ref());
    let cutoff = match previous_cutoff {
        Some(cutoff) if is_base_deleted => find_remaining_cutoff(selector, cutoff.tag.as_ref(), &releases),
        _ => releases.range(..&base_version).next_back().map(|(_, release)| release.clone()),
    };

    // The lower bound itself is a candidate only if it has been moved to another commit.
    let lower_bound = if is_base_deleted { cutoff.as_ref() } else { base };
    let min_version = lower_bound.and_then(|release| parse_version(selector, release));
    let entries = releases
        .iter()
        .rev()
        .take_while(|(version, release)| Some(*version) >= min_version.as_ref() && Some(*release) != lower_bound)
        .map(|(_, release)| build_candidate(release))
        .collect();
    let mut list = CandidateList::new(site, base.cloned(), entries);
    list.tag_cutoff = Some(TagCutoff { tag: cutoff, is_base_deleted });
    list
}

/// Keeps the tags that existed when the base's tag was deleted from becoming candidates.
fn find_remaining_cutoff(
    selector: &TagSelector,
    cutoff: Option<&Release>,
    releases: &ReleasesByVersion,
) -> Option<Release> {
    let version = parse_version(selector, cutoff?)?;
    if releases.contains_key(&version) {
        return cutoff.cloned();
    }
    releases.range(..version).next_back().map(|(_, release)| release.clone())
}
