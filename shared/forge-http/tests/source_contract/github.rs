//! GitHub's checks, tags and comments, against the fake. REST and the batch query must agree.

use headsync_fakes::{Fault, GitHub, Webhook};
use headsync_github::webhook::Webhook as ParsedWebhook;
use headsync_model::{Sha, WebhookEvent};
use headsync_source::CheckState::{Failure, Pending, Skipped, Success};
use headsync_source::{Check, CheckState, Comment, Head, HeadQuery, HeadQueryResult, SourceError, TagList};
use serde_json::json;

use crate::adapter::{Adapter, build_checks, parse_sha};
use crate::drivers::REPO;

const REPO_ID: u64 = 1;

struct Fixture {
    github: GitHub,
    adapter: Adapter,
    head: Sha,
}

impl Fixture {
    async fn start(enterprise_version: Option<(u32, u32)>) -> Self {
        let mut github = GitHub::start().await.unwrap();
        if let Some(version) = enterprise_version {
            github.enable_enterprise_server(version);
        }
        github.create_repo(REPO);
        Self {
            adapter: Adapter::new("github", &github.url, GitHub::TOKEN),
            head: parse_sha(&github.first_commit),
            github,
        }
    }

    async fn list_checks(&self) -> Result<Option<Vec<Check>>, SourceError> {
        self.adapter.list_checks(self.head.as_str()).await
    }

    /// Asserts that the batch query finds the head, and returns its tags and checks.
    async fn query_batch(&self) -> (Option<TagList>, Option<Vec<Check>>) {
        let check_commits = std::slice::from_ref(&self.head);
        let query = HeadQuery { repo: REPO, include_tags: true, check_commits, ..HeadQuery::default() };
        match self.adapter.source.query_heads(self.adapter.get_auth(), &[query]).await.result.unwrap().remove(0) {
            HeadQueryResult::Found { head: Head::At(head), tags, mut checks, .. } if head == self.head => {
                (tags, checks.remove(&head))
            }
            result => panic!("the head is missing: {result:?}"),
        }
    }

    async fn assert_checks(&self, expected: &[(&str, CheckState)]) {
        assert_eq!(self.list_checks().await, Ok(Some(build_checks(expected))));
        assert_eq!(self.query_batch().await.1, Some(build_checks(expected)));
    }
}

#[tokio::test]
async fn latest_run_of_each_workflow_counts_on_both_servers() {
    for enterprise_version in [None, Some(GitHub::ENTERPRISE_VERSIONS[0])] {
        let fixture = Fixture::start(enterprise_version).await;
        let (github, sha) = (&fixture.github, fixture.head.as_str());
        fixture.assert_checks(&[]).await;
        github.set_check_run(REPO_ID, sha, "build", "timed_out");
        github.set_status(REPO_ID, sha, "scan", "error");
        fixture.assert_checks(&[("build", Failure), ("scan", Failure)]).await;

        github.rerun_check(REPO_ID, sha, "build", "queued");
        github.set_status(REPO_ID, sha, "scan", "success");
        fixture.assert_checks(&[("build", Pending), ("scan", Success)]).await;

        github.set_check_run(REPO_ID, sha, "build", "success");
        github.add_check_run(REPO_ID, sha, "Docs", "build", "cancelled");
        fixture.assert_checks(&[("build", Success), ("build", Failure), ("scan", Success)]).await;

        github.start_workflow_run(REPO_ID, sha, "Docs", "push");
        github.add_check_run(REPO_ID, sha, "Docs", "build", "neutral");
        fixture.assert_checks(&[("build", Success), ("build", Skipped), ("scan", Success)]).await;
    }
}

#[tokio::test]
async fn dispatched_run_is_omitted_and_unstarted_jobs_are_pending() {
    let fixture = Fixture::start(None).await;
    let (github, sha) = (&fixture.github, fixture.head.as_str());
    github.set_check_run(REPO_ID, sha, "build", "success");
    github.start_workflow_run(REPO_ID, sha, "Deploy", "workflow_dispatch");
    github.add_check_run(REPO_ID, sha, "Deploy", "deploy", "in_progress");
    fixture.assert_checks(&[("build", Success)]).await;

    github.set_unstarted_jobs(REPO_ID, sha, "CI", true);
    fixture.assert_checks(&[("build", Success), ("unfinished workflow run", Pending)]).await;
}

#[tokio::test]
async fn unchanged_checks_and_tags_use_no_quota() {
    let fixture = Fixture::start(None).await;
    fixture.github.set_check_run(REPO_ID, fixture.head.as_str(), "build", "success");
    for _ in 0..2 {
        assert_eq!(fixture.list_checks().await, Ok(Some(build_checks(&[("build", Success)]))));
        fixture.adapter.source.list_tags(fixture.adapter.get_auth(), REPO, 1).await.result.unwrap();
    }
    let statuses = Vec::from_iter(fixture.github.state().calls.iter().map(|call| call.status));
    assert_eq!(statuses, [[200; 4], [304; 4]].concat());
}

#[tokio::test]
async fn missing_permission_is_named_and_keeps_the_head() {
    let fixture = Fixture::start(None).await;
    let (github, sha) = (&fixture.github, fixture.head.as_str());
    github.set_check_run(REPO_ID, sha, "build", "failure");
    github.start_workflow_run(REPO_ID, sha, "CI", "push");
    github.set_check_run(REPO_ID, sha, "build", "success");
    github.set_status(REPO_ID, sha, "scan", "success");
    for (permission, name) in [("checks", "Checks (read)"), ("statuses", "Commit statuses (read)")] {
        github.state().denied_permissions = [permission].into();
        let result = fixture.list_checks().await;
        assert!(matches!(&result, Err(SourceError::Rejected(cause)) if cause.contains(name)), "{result:?}");
        assert!(matches!(fixture.query_batch().await, (Some(_), None)));
    }

    // The earlier run is not known to be superseded.
    github.state().denied_permissions = ["actions"].into();
    let expected = build_checks(&[("build", Success), ("build", Failure), ("scan", Success)]);
    assert_eq!(fixture.list_checks().await, Ok(Some(expected)));
    assert_eq!(fixture.query_batch().await.1, None);
}

#[tokio::test]
async fn partial_graphql_error_discards_only_the_affected_field() {
    let fixture = Fixture::start(None).await;
    let tree_tag = json!({ "name": "v1", "target": { "__typename": "Tree", "oid": fixture.head } });
    let repository = json!({
        "fullDatabaseId": "1", "nameWithOwner": REPO, "isArchived": false,
        "defaultBranchRef": { "name": "main", "target": { "oid": fixture.head } },
        "tags": { "pageInfo": { "hasNextPage": false }, "nodes": [tree_tag] }, "checks0": { "statusCheckRollup": null },
    });
    let no_tags = Some(TagList { tags: Vec::new(), is_complete: true });
    for (path, expected) in [
        (json!(["r0", "checks0", "statusCheckRollup"]), (no_tags, None)),
        (json!(["r0", "tags"]), (None, Some(Vec::new()))),
        (json!(null), (None, None)),
    ] {
        let body = json!({ "data": { "r0": repository }, "errors": [{ "message": "Timeout", "path": path }] });
        fixture.github.state().faults.push_back(Fault { status: 200, body, ..Fault::default() });
        assert_eq!(fixture.query_batch().await, expected, "{path}");
    }
}

#[tokio::test]
async fn long_lists_are_paged_by_rest_and_are_incomplete_in_the_batch() {
    let fixture = Fixture::start(None).await;
    let (github, sha) = (&fixture.github, fixture.head.as_str());
    for index in 0..101 {
        github.set_check_run(REPO_ID, sha, &format!("test {index}"), "success");
        github.set_tag(REPO_ID, &format!("v{index}"), sha);
    }
    assert_eq!(fixture.list_checks().await.unwrap().unwrap().len(), 101);
    let page = fixture.adapter.source.list_tags(fixture.adapter.get_auth(), REPO, 1).await.result.unwrap().unwrap();
    assert_eq!((page.items.len(), page.page_count), (100, 2));
    let (Some(list), None) = fixture.query_batch().await else { panic!("expected tags and no checks") };
    assert_eq!((list.tags.len(), &*list.tags[0].name, list.is_complete), (50, "v100", false));

    let run = json!({ "id": 1, "name": "build", "status": "completed", "conclusion": "success" });
    let stale_page =
        Fault { status: 200, body: json!({ "total_count": 100, "check_runs": [run] }), ..Fault::default() };
    github.state().faults.push_back(stale_page);
    assert!(matches!(fixture.list_checks().await, Err(SourceError::Unavailable(_))));
}

#[tokio::test]
async fn only_an_own_comment_is_found_and_edited() {
    let Fixture { github, adapter, .. } = Fixture::start(None).await;
    github.set_pull_request(REPO_ID, 1, "main", true);
    for _ in 0..101 {
        github.add_comment(REPO_ID, 1, "stranger", "<!-- marker --> Copy");
    }
    let comment = adapter.check_comment_lifecycle(1).await;
    assert_eq!(github.list_comments(REPO_ID, 1).last(), Some(&comment.body));

    let update_comment =
        async |comment: &Comment| adapter.source.update_comment(adapter.get_auth(), REPO, 1, comment).await.result;
    github.state().denied_permissions.insert("pull_requests");
    let result = update_comment(&comment).await;
    assert!(matches!(&result, Err(SourceError::Rejected(cause)) if cause.contains("Pull requests")), "{result:?}");
}

#[tokio::test]
async fn webhooks_of_checks_tags_and_drafts_are_parsed() {
    let Fixture { github, head, .. } = Fixture::start(None).await;
    let sha = head.as_str();
    let parse = |webhook: Webhook| {
        ParsedWebhook::parse(webhook.event, "application/json", webhook.payload.to_string().as_bytes()).unwrap()
    };
    for webhook in [
        github.set_check_run(REPO_ID, sha, "build", "success"),
        github.set_unstarted_jobs(REPO_ID, sha, "CI", false),
        github.set_status(REPO_ID, sha, "scan", "success"),
    ] {
        assert!(matches!(parse(webhook), ParsedWebhook::Event(WebhookEvent::Checks { sha, .. }) if sha == head));
    }
    assert!(matches!(parse(github.set_status(REPO_ID, sha, "headsync/docs", "pending")), ParsedWebhook::Ignored(_)));
    for webhook in [github.set_annotated_tag(REPO_ID, "v1", sha).unwrap(), github.delete_tag(REPO_ID, "v1")] {
        assert!(matches!(parse(webhook), ParsedWebhook::Event(WebhookEvent::Tag(_))));
    }
    github.set_pull_request(REPO_ID, 1, "main", true);
    for is_draft in [true, false] {
        let webhook = parse(github.set_draft(REPO_ID, 1, is_draft));
        assert!(matches!(webhook, ParsedWebhook::Event(WebhookEvent::PullRequest { update: None, .. })));
    }
}
