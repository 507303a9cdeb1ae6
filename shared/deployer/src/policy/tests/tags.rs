use headsync_config::Config;
use headsync_model::Release;
use headsync_source::Tag;

use super::fixtures::{build_sha, get_site, parse_config};
use crate::policy::{CandidateList, build_tag_list, is_tag_list_outdated};

/// A site that follows `v*`, and has deployed `v2.0.0` at commit 2.
struct TagSite {
    config: Config,
    list: Option<CandidateList>,
}

fn build_tags(tags: &[(&str, u32)]) -> Vec<Tag> {
    tags.iter().map(|&(name, commit)| Tag { name: name.into(), commit: build_sha(commit) }).collect()
}

impl TagSite {
    fn new() -> Self {
        let mut site = Self { config: parse_config("tag = 'v*'"), list: None };
        assert!(site.read_tags(&[("v0.9.0", 9), ("v1.0.0", 1), ("v2.0.0", 2)]).is_empty());
        site
    }

    /// Returns the names of the candidates.
    fn read_tags(&mut self, tags: &[(&str, u32)]) -> Vec<String> {
        let site = get_site(&self.config);
        let base = Release { sha: build_sha(2), tag: Some("v2.0.0".into()) };
        let list =
            build_tag_list(site, site.get_tag_selector().unwrap(), Some(&base), &build_tags(tags), self.list.as_ref());
        let names = list.get_entries().iter().map(|entry| entry.release.tag.clone().unwrap()).collect();
        self.list = Some(list);
        assert!(!self.is_outdated(tags, true) && !self.is_outdated(tags, false) && !self.is_outdated(&[], false));
        names
    }

    fn is_outdated(&self, tags: &[(&str, u32)], is_complete: bool) -> bool {
        let site = get_site(&self.config);
        let list = self.list.as_ref().unwrap();
        is_tag_list_outdated(site, site.get_tag_selector().unwrap(), list, &build_tags(tags), is_complete)
    }
}

#[test]
fn higher_versions_are_candidates_in_descending_order() {
    let tags = [("v2.9.0", 4), ("v2.10.0", 3), ("v1.5.0", 5), ("v2.0.0", 2), ("other", 6), ("v3.0.0-rc.1", 7)];
    assert_eq!(TagSite::new().read_tags(&tags), ["v2.10.0", "v2.9.0"]);
}

#[test]
fn moved_tag_of_the_base_is_a_candidate() {
    assert_eq!(TagSite::new().read_tags(&[("v1.0.0", 1), ("v2.0.0", 3)]), ["v2.0.0"]);
}

#[test]
fn after_a_deletion_only_a_new_tag_is_a_candidate() {
    let mut site = TagSite::new();
    assert!(site.read_tags(&[("v0.9.0", 9), ("v1.0.0", 1)]).is_empty());
    assert!(site.read_tags(&[("v0.9.0", 9)]).is_empty());
    assert_eq!(site.read_tags(&[("v0.9.0", 9), ("v0.9.1", 3)]), ["v0.9.1"]);
}

#[test]
fn deletion_and_creation_in_one_read_select_the_new_tag() {
    assert_eq!(TagSite::new().read_tags(&[("v1.0.0", 1), ("v1.0.1", 3)]), ["v1.0.1"]);
}

#[test]
fn partial_read_shows_new_tags_and_no_deletions() {
    let site = TagSite::new();
    assert!(site.is_outdated(&[("v2.0.1", 3)], false));
    assert!(!site.is_outdated(&[("v0.9.0", 9)], false));
    assert!(site.is_outdated(&[("v0.9.0", 9)], true));
}
