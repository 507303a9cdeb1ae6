//! The commits and tags that every source lists.

use headsync_fakes::format_file_change;
use headsync_source::{HeadQuery, HeadQueryResult, SourceError, Tag};

use crate::adapter::{Adapter, parse_sha};
use crate::drivers::{Driver, REPO};

pub async fn check_commit_listing(driver: &impl Driver, adapter: &Adapter) {
    let root = driver.create_commit(None, &format_file_change("a.md", "root"));
    let [first, side] =
        ["first", "side"].map(|text| driver.create_commit(Some(&root), &format_file_change("a.md", text)));
    let message = "Merge ü\n\n[skip deploy]";
    let identity = ["-c", "user.name=a", "-c", "user.email=a@example.com"];
    let arguments = ["commit-tree", &format!("{first}^{{tree}}"), "-p", &first, "-p", &side, "-m", message];
    let merge = driver.run_git(&[&identity[..], &arguments[..]].concat());
    driver.set_branch("main", Some(&merge)).await;

    let list_commits = async |repo, head: &str, limit| {
        adapter.source.list_commits(adapter.get_auth(), repo, &parse_sha(head), limit).await.result.unwrap()
    };
    let commits = list_commits(REPO, &merge, 100).await.unwrap();
    assert_eq!((commits[0].sha.as_str(), commits[0].message.trim_end()), (&*merge, message));
    assert_eq!(commits[0].author.as_deref(), Some("a"));
    for (sha, parents) in [(&merge, vec![&first, &side]), (&first, vec![&root]), (&root, vec![])] {
        let commit = commits.iter().find(|commit| commit.sha.as_str() == sha).unwrap();
        assert_eq!(commit.parents, Vec::from_iter(parents.into_iter().map(|parent| parse_sha(parent))));
    }
    assert_eq!(list_commits(REPO, &merge, 1).await.unwrap(), commits[..1]);
    assert_eq!(list_commits(REPO, &first, 100).await.unwrap().len(), 2);
    assert_eq!(list_commits(REPO, &"1".repeat(40), 100).await, None);
    assert_eq!(list_commits("acme/missing", &merge, 100).await, None);
}

pub async fn check_tags(driver: &impl Driver, adapter: &Adapter) {
    let first = driver.create_commit(None, &format_file_change("a.md", "first release"));
    let second = driver.create_commit(Some(&first), &format_file_change("a.md", "second release"));
    driver.set_branch("main", Some(&second)).await;
    driver.set_branch("tags/v9", Some(&second)).await;
    assert_tags(adapter, &[]).await;

    let odd_name = "web/v1.0.0+ü#%2F";
    driver.set_tag("v1", Some(&first)).await;
    driver.set_tag(odd_name, Some(&first)).await;
    let annotated = driver.set_annotated_tag("v1.1", &second).await;
    driver.set_annotated_tag("v1.2", &annotated).await;
    assert_tags(adapter, &[("v1", &first), ("v1.1", &second), ("v1.2", &second), (odd_name, &first)]).await;

    driver.set_tag("v1", None).await;
    driver.set_tag("v1.2", None).await;
    driver.set_annotated_tag("v1.1", &first).await;
    driver.set_tag(odd_name, Some(&second)).await;
    assert_tags(adapter, &[("v1.1", &first), (odd_name, &second)]).await;
    for name in ["v1", "v9", "web", "main", &first] {
        assert_eq!(adapter.source.resolve_tag(adapter.get_auth(), REPO, name).await.result, Ok(None), "{name}");
    }
    assert_eq!(adapter.source.resolve_tag(adapter.get_auth(), "acme/missing", "v1.1").await.result, Ok(None));
    assert!(adapter.source.list_tags(adapter.get_auth(), "acme/missing", 1).await.result.unwrap().is_none());
}

/// The fake GitHub has only tags of commits.
pub async fn check_tag_of_tree(driver: &impl Driver, adapter: &Adapter) {
    let commit = driver.create_commit(None, &format_file_change("a.md", "tagged tree"));
    driver.set_branch("main", Some(&commit)).await;
    let tree = driver.run_git(&["rev-parse", &format!("{commit}^{{tree}}")]);
    driver.set_annotated_tag("v2-tree", &tree).await;
    driver.set_tag("light-tree", Some(&tree)).await;
    assert_eq!(adapter.source.resolve_tag(adapter.get_auth(), REPO, "v2-tree").await.result, Ok(None));
    assert!(adapter.source.list_tags(adapter.get_auth(), REPO, 1).await.result.is_ok());
}

/// `expected` has each tag's name and commit, sorted by name.
async fn assert_tags(adapter: &Adapter, expected: &[(&str, &String)]) {
    let expected =
        Vec::from_iter(expected.iter().map(|(name, sha)| Tag { name: (*name).into(), commit: parse_sha(sha) }));
    let mut page = adapter.source.list_tags(adapter.get_auth(), REPO, 1).await.result.unwrap().unwrap();
    page.items.sort();
    assert_eq!((&page.items, page.page_count), (&expected, 1));
    for Tag { name, commit } in &expected {
        let resolved = adapter.source.resolve_tag(adapter.get_auth(), REPO, name).await.result;
        assert_eq!(resolved, Ok(Some(commit.clone())), "{name}");
    }

    let query = HeadQuery { repo: REPO, include_tags: true, ..HeadQuery::default() };
    match adapter.source.query_heads(adapter.get_auth(), &[query]).await.result.as_deref_mut() {
        Ok([HeadQueryResult::Found { tags: Some(list), .. }]) => {
            list.tags.sort();
            assert_eq!((&list.tags, list.is_complete), (&expected, true));
        }
        Err(SourceError::Unsupported(_)) => {}
        result => panic!("the batch has no tags: {result:?}"),
    }
}
