//! GitLab's limits and pipelines, against the fake.

use std::time::Duration;

use headsync_fakes::{Forge, GitLab, GitLabLimits, format_file_change};
use headsync_forge_http::{HookOwner, OptionalEvents, Setup};
use headsync_source::CheckState::{Failure, Pending, Skipped, Success};
use headsync_source::SourceError;
use jiff::Timestamp;

use crate::adapter::{build_checks, create_secrets};
use crate::diffs::assert_diff_equals_git;
use crate::drivers::{Driver, ForgeDriver, REPO};

async fn start_gitlab(limits: GitLabLimits) -> ForgeDriver<GitLab> {
    let driver = ForgeDriver::<GitLab>::start_host().await;
    driver.0.set_limits(limits);
    driver
}

#[tokio::test]
async fn diff_is_exact_with_a_truncated_comparison_and_paged_trees() {
    let limits =
        GitLabLimits { max_diff_files: 2, max_page_size: 2, requires_pagination: true, ..GitLabLimits::default() };
    let driver = start_gitlab(limits).await;
    let base = driver.create_commit(None, "");
    let head =
        driver.create_commit(Some(&base), &["a", "b/c", "d", "e"].map(|path| format_file_change(path, path)).concat());
    assert_diff_equals_git(&driver, &driver.create_adapter(), &base, &head).await;
}

#[tokio::test]
async fn projects_in_subgroups_are_found_and_listed_by_page() {
    let driver = start_gitlab(GitLabLimits { max_page_size: 1, ..GitLabLimits::default() }).await;
    let adapter = driver.create_adapter();
    driver.0.create_repo("acme/web/Docs.site").await.unwrap();
    let repo = adapter.source.get_repo_by_name(adapter.get_auth(), "acme/web/docs.site").await.result.unwrap().unwrap();
    assert_eq!(repo.name, "acme/web/Docs.site");
    let page = adapter.source.list_repos(adapter.get_auth(), 2).await.result.unwrap();
    assert_eq!((page.items, page.page_count, page.total_count), (vec![repo], 2, Some(2)));
}

#[tokio::test]
async fn quota_is_reported_and_a_429_sets_the_retry_time() {
    let driver = start_gitlab(GitLabLimits { remaining_requests: 1, ..GitLabLimits::default() }).await;
    let adapter = driver.create_adapter();
    let quota = adapter.source.get_head(adapter.get_auth(), REPO, "main", None).await.quota.unwrap();
    assert_eq!((quota.limit, quota.remaining), (2000, 0));

    let earliest_retry = Timestamp::now() + Duration::from_mins(1);
    let result = adapter.get_head(REPO, "main").await;
    assert!(
        matches!(result, Err(SourceError::Throttled { until: Some(until) }) if until >= earliest_retry),
        "{result:?}"
    );
}

#[tokio::test]
async fn signing_token_that_an_old_server_ignores_is_an_error() {
    let driver = start_gitlab(GitLabLimits { has_signing_tokens: false, ..GitLabLimits::default() }).await;
    let setup = headsync_gitlab::Client::new(create_secrets(driver.0.get_token()));
    let url = "http://127.0.0.1:9/sources/forge".parse().unwrap();
    let result = setup
        .save_hook(
            &driver.create_adapter().get_auth(),
            HookOwner::Repo(REPO),
            &url,
            "whsec_a2V5",
            OptionalEvents::default(),
        )
        .await;
    assert!(matches!(&result, Err(SourceError::Rejected(message)) if message.contains("19.0")), "{result:?}");
}

#[tokio::test]
async fn retried_optional_and_manual_jobs_have_their_states() {
    let driver = start_gitlab(GitLabLimits { max_page_size: 2, ..GitLabLimits::default() }).await;
    let sha = driver.create_commit(None, "");
    for (name, state, allows_failure) in [
        ("build", "failed", false),
        ("build", "success", false),
        ("gate", "manual", false),
        ("lint", "failed", true),
        ("publish", "manual", true),
        ("test", "canceled", false),
    ] {
        driver.0.add_job(REPO, &sha, name, state, allows_failure).await.unwrap();
    }
    let expected = [("build", Success), ("gate", Pending), ("lint", Skipped), ("publish", Skipped), ("test", Failure)];
    assert_eq!(driver.create_adapter().list_checks(&sha).await, Ok(Some(build_checks(&expected))));
}

#[tokio::test]
async fn newer_pipeline_supersedes_a_job_but_a_child_or_triggered_pipeline_does_not() {
    let driver = start_gitlab(GitLabLimits::default()).await;
    let sha = driver.create_commit(None, "");
    for (source, state) in
        [("push", "running"), ("web", "failed"), ("parent_pipeline", "success"), ("trigger", "running")]
    {
        driver.0.add_pipeline(REPO, &sha, source).unwrap();
        driver.0.add_job(REPO, &sha, "build", state, false).await.unwrap();
    }
    // This joins the triggered pipeline.
    driver.0.set_status(REPO, &sha, "scan", "failure").await.unwrap();
    let expected = [("build", Success), ("build", Failure), ("scan", Failure)];
    assert_eq!(driver.create_adapter().list_checks(&sha).await, Ok(Some(build_checks(&expected))));
}
