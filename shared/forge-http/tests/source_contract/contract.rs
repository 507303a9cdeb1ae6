//! What the deployer expects of every source. The checks share one host, since Gitea is slow to start.

use headsync_fakes::{GitLab, Gitea, format_file_change};
use headsync_source::{Change, Head, SourceError};

use crate::adapter::{Adapter, build_head, parse_sha};
use crate::diffs::{assert_diff_equals_git, read_diff};
use crate::drivers::{Driver, ForgeDriver, GitDriver, GitHubDriver, REPO};
use crate::faults::check_damaged_responses;
use crate::history::{check_long_branch, check_random_histories};
use crate::releases::{check_commit_listing, check_tag_of_tree, check_tags};

#[tokio::test]
#[ignore = "needs Gitea, which infra/test installs"]
async fn real_gitea_meets_the_contract() {
    check_contract::<ForgeDriver<Gitea>>().await;
}

#[tokio::test]
async fn fake_gitlab_meets_the_contract() {
    check_contract::<ForgeDriver<GitLab>>().await;
}

#[tokio::test]
async fn fake_github_meets_the_contract() {
    check_contract::<GitHubDriver>().await;
}

#[tokio::test]
async fn git_http_backend_meets_the_contract() {
    check_contract::<GitDriver>().await;
}

#[tokio::test]
async fn git_server_without_filters_lists_commits_and_tags() {
    let driver = GitDriver::start_host().await;
    driver.0.set_filter_allowed(false);
    check_commit_listing(&driver, &driver.create_adapter()).await;
    check_tags(&driver, &driver.create_adapter()).await;
}

async fn check_contract<D: Driver>() {
    let driver = D::start_host().await;
    let adapter = driver.create_adapter();
    check_repo_lookup(&adapter).await;
    check_wrong_token(&driver).await;
    check_branch_names(&driver, &adapter).await;
    check_rewind(&driver, &adapter).await;
    check_commit_listing(&driver, &adapter).await;
    check_tags(&driver, &adapter).await;
    if D::KIND != "github" {
        check_tag_of_tree(&driver, &adapter).await;
    }
    check_random_histories(&driver, &adapter).await;
    check_long_branch(&driver, &adapter).await;
    check_large_tree(&driver, &adapter).await;
    check_damaged_responses(&driver).await;
    check_rename(&driver, &adapter).await;
}

async fn check_repo_lookup(adapter: &Adapter) {
    let repo = adapter.source.get_repo_by_name(adapter.get_auth(), REPO).await.result.unwrap().unwrap();
    assert_eq!((&*repo.name, &*repo.default_branch, repo.archived), (REPO, "main", false));
    for name in ["acme/missing", "missing/docs"] {
        assert_eq!(adapter.source.get_repo_by_name(adapter.get_auth(), name).await.result, Ok(None), "{name}");
        assert_eq!(adapter.get_head(name, "main").await, Ok(None), "{name}");
    }
    assert_eq!(adapter.source.get_repo_by_id(adapter.get_auth(), 987_654).await.result, Ok(None));
}

async fn check_wrong_token<D: Driver>(driver: &D) {
    let result = Adapter::new(D::KIND, driver.get_url_and_token().0, "wrong-token").get_head(REPO, "main").await;
    assert!(matches!(result, Err(SourceError::Unauthorized(_))), "{result:?}");
}

async fn check_branch_names(driver: &impl Driver, adapter: &Adapter) {
    let main_head = adapter.get_head(REPO, "main").await;
    for branch in ["main2", "fix/#1%2F+\"ü&x=/v1.json"] {
        let sha = driver.create_commit(None, &format_file_change("index.md", branch));
        driver.set_branch(branch, Some(&sha)).await;
        assert_eq!(adapter.get_head(REPO, branch).await, build_head(&sha), "{branch}");
    }
    assert_eq!(adapter.get_head(REPO, "main").await, main_head);

    driver.set_branch("main2", None).await;
    for branch in ["missing", "mai", "fix", "main2"] {
        assert_eq!(adapter.get_head(REPO, branch).await, Ok(Some(Head::NoBranch)), "{branch}");
    }
}

async fn check_rewind(driver: &impl Driver, adapter: &Adapter) {
    let first = driver.create_commit(None, &format_file_change("a.md", "first"));
    let second = driver.create_commit(Some(&first), &format_file_change("b.md", "second"));
    for sha in [&second, &first] {
        driver.set_branch("main", Some(sha)).await;
        assert_eq!(adapter.get_head(REPO, "main").await, build_head(sha));
    }
    assert_eq!(read_diff(adapter, &second, &first).await, [Change::Removed("b.md".into())]);

    let resolved = adapter.source.resolve_commit(adapter.get_auth(), REPO, &first).await.result;
    assert_eq!(resolved, Ok(Some(parse_sha(&first))));
    let unknown_id = "1".repeat(40);
    let resolved = adapter.source.resolve_commit(adapter.get_auth(), REPO, &unknown_id).await.result;
    assert!(matches!(resolved, Err(SourceError::Rejected(_))), "{resolved:?}");
    let tree = adapter.source.get_tree(adapter.get_auth(), REPO, &parse_sha(&unknown_id), true).await.result;
    assert_eq!(tree, Ok(None));
}

/// The directory is longer than a page of Gitea's, and the difference is longer than GitHub or GitLab lists.
async fn check_large_tree(driver: &impl Driver, adapter: &Adapter) {
    let empty = driver.create_commit(None, "");
    let files: String = (0..1100).map(|index| format_file_change(&format!("site/pages/{index}.md"), "text")).collect();
    let large = driver.create_commit(Some(&empty), &files);
    let edited = driver.create_commit(Some(&large), &format_file_change("site/pages/999.md", "edited"));
    driver.set_branch("main", Some(&edited)).await;
    for (base, head) in [(&empty, &large), (&edited, &large), (&edited, &empty)] {
        assert_diff_equals_git(driver, adapter, base, head).await;
    }
}

async fn check_rename(driver: &impl Driver, adapter: &Adapter) {
    let mut expected = adapter.source.get_repo_by_name(adapter.get_auth(), REPO).await.result.unwrap().unwrap();
    let head = adapter.get_head(REPO, "main").await;
    expected.name = "acme/manual".into();
    if !driver.rename_to(&expected.name).await {
        return;
    }
    assert_eq!(adapter.get_head(REPO, "main").await, head);
    assert_eq!(adapter.get_head(REPO, "missing").await, Ok(Some(Head::NoBranch)));
    assert!(adapter.source.resolve_tag(adapter.get_auth(), REPO, "v1.1").await.result.unwrap().is_some());
    assert_eq!(adapter.source.get_repo_by_name(adapter.get_auth(), REPO).await.result, Ok(Some(expected.clone())));
    assert_eq!(adapter.source.get_repo_by_id(adapter.get_auth(), expected.id).await.result, Ok(Some(expected.clone())));
    assert_eq!(adapter.source.list_repos(adapter.get_auth(), 1).await.result.unwrap().items, [expected]);
}
