#![cfg(test)]

use std::time::Duration;

use async_trait::async_trait;
use headsync_config::{Config, Secret};
use headsync_fakes::{Fault, GitHub};
use headsync_github::GitHubClient;
use headsync_model::{RunStatus, Sha};
use headsync_secrets::{ReadError, SecretSource, Secrets};
use headsync_source::{
    AppApi as _, Archive, Auth, Head, HeadQuery, HeadQueryResult, Source as _, SourceError, Tree, WorkflowApi as _,
    WriteRequest,
};
use jiff::Timestamp;
use secrecy::ExposeSecret;
use serde_json::{Value, json};

struct FakeTokenSource;

#[async_trait]
impl SecretSource for FakeTokenSource {
    async fn read_secret(&self, _: &Secret) -> Result<String, ReadError> {
        Ok(GitHub::TOKEN.into())
    }
}

async fn start_fake(prefix: &str) -> (GitHub, GitHubClient, Auth) {
    let github = GitHub::start().await.unwrap();
    github.create_repo("acme/docs");
    let config = Config::parse(&format!("[github]\napi_url = \"{}{prefix}\"", github.url)).unwrap();
    let config = config.sources.find_by_name("github").unwrap().clone();
    (github, GitHubClient::new(Secrets::new(FakeTokenSource)).unwrap(), Auth { config, encrypted_token: None })
}

fn parse_sha(text: &str) -> Sha {
    text.to_owned().try_into().unwrap()
}

fn create_query<'a>(repo: &'a str, branch: &'a str) -> HeadQuery<'a> {
    HeadQuery { repo, branch: Some(branch), include_pulls: true, ..HeadQuery::default() }
}

#[tokio::test]
async fn unchanged_head_and_an_unchanged_repo_cost_no_quota() {
    let (github, client, auth) = start_fake("").await;
    let first = parse_sha(&github.first_commit);
    client.get_repo_by_name(auth.clone(), "acme/docs").await.result.unwrap();
    assert!(client.get_repo_by_name(auth.clone(), "acme/docs").await.result.unwrap().is_some());
    let response = client.get_head(auth, "acme/docs", "main", Some(&first)).await;
    assert_eq!((response.result, response.quota.unwrap().remaining), (Ok(Some(Head::At(first))), 4999));
    assert_eq!(github.state().calls.iter().map(|call| call.status).collect::<Vec<_>>(), [200, 304, 304]);
}

#[tokio::test]
async fn special_characters_in_a_branch_name_are_escaped_on_both_servers() {
    for prefix in ["", "/api/v3/"] {
        let (github, client, auth) = start_fake(prefix).await;
        let branch = "fix/#1%2F\"}){ü&x=";
        let head = Head::At(parse_sha(github.push(1, branch, "Edit").unwrap().sha()));
        assert_eq!(client.get_head(auth.clone(), "acme/docs", branch, None).await.result, Ok(Some(head.clone())));
        let results = client.query_heads(auth, &[create_query("acme/docs", branch)]).await.result.unwrap();
        assert!(matches!(&results[..], [HeadQueryResult::Found { head: found, .. }] if *found == head));
    }
}

#[tokio::test]
async fn missing_branch_missing_repo_and_renamed_repo_are_distinguished() {
    let (github, client, auth) = start_fake("").await;
    github.state().rename_repo(1, "acme/manual");
    let get_head = async |repo, branch| client.get_head(auth.clone(), repo, branch, None).await.result.unwrap();
    assert_eq!(get_head("acme/docs", "main").await, Some(Head::At(parse_sha(&github.first_commit))));
    assert_eq!(get_head("acme/manual", "gone").await, Some(Head::NoBranch));
    assert_eq!(get_head("acme/nothing", "main").await, None);
    assert_eq!(client.get_repo_by_name(auth.clone(), "acme/docs").await.result.unwrap().unwrap().name, "acme/manual");
}

#[tokio::test]
async fn only_a_descendant_is_ahead() {
    let (github, client, auth) = start_fake("").await;
    let [first, next, diverged] = [
        github.first_commit.as_str(),
        github.push(1, "main", "A").unwrap().sha(),
        github.push(1, "b", "B").unwrap().sha(),
    ]
    .map(parse_sha);
    let missing = parse_sha(&"f".repeat(40));
    for (base, head, expected) in
        [(&first, &next, true), (&next, &first, false), (&next, &diverged, false), (&missing, &next, false)]
    {
        let comparison = client.compare_commits(auth.clone(), "acme/docs", base, head).await.result.unwrap();
        assert_eq!(comparison.is_some_and(|comparison| comparison.is_ahead), expected);
    }
}

#[tokio::test]
async fn each_repo_of_a_batch_fails_independently() {
    let (github, client, auth) = start_fake("").await;
    let broken = github.create_repo("acme/broken");
    let empty = github.create_repo("acme/empty");
    github.state().get_repo_mut(broken).breaks_graphql = true;
    github.state().get_repo_mut(empty).branches.clear();
    let queries = [
        create_query("acme/broken", "main"),
        create_query("acme/nothing", "main"),
        create_query("acme/empty", "main"),
        create_query("acme/docs", "gone"),
    ];
    let results = client.query_heads(auth, &queries).await.result.unwrap();
    assert_eq!(
        results[..3],
        [HeadQueryResult::Unknown, HeadQueryResult::NotFound, HeadQueryResult::Empty { id: empty }]
    );
    assert!(matches!(results[3], HeadQueryResult::Found { head: Head::NoBranch, .. }));
}

#[tokio::test]
async fn every_form_of_rate_limit_is_recognised() {
    let (github, client, auth) = start_fake("").await;
    let until = Timestamp::constant(4_000_000_000, 0);
    let build_quota_headers = |remaining: u32| {
        vec![("x-ratelimit-remaining", remaining.to_string()), ("x-ratelimit-reset", until.as_second().to_string())]
    };
    let get_error = async |status, headers, body: Value| {
        github.state().faults.push_back(Fault { status, headers, body });
        client.query_heads(auth.clone(), &[create_query("acme/docs", "main")]).await.result.unwrap_err()
    };
    let exhausted = SourceError::QuotaExhausted { until };
    let secondary = "You have exceeded a secondary rate limit.";
    assert_eq!(get_error(403, build_quota_headers(0), json!({})).await, exhausted);
    assert_eq!(get_error(429, build_quota_headers(0), json!({})).await, exhausted);
    assert_eq!(
        get_error(200, build_quota_headers(0), json!({ "errors": [{ "type": "RATE_LIMITED" }] })).await,
        exhausted
    );
    assert_eq!(
        get_error(200, build_quota_headers(9), json!({ "errors": [{ "type": "RATE_LIMIT" }] })).await,
        exhausted
    );
    assert_eq!(
        get_error(403, build_quota_headers(9), json!({ "message": secondary })).await,
        SourceError::Throttled { until: None }
    );
    assert_eq!(
        get_error(200, build_quota_headers(9), json!({ "errors": [{ "message": secondary }] })).await,
        SourceError::Throttled { until: None }
    );
    let error = get_error(403, vec![("retry-after", "90".into())], json!({})).await;
    assert!(
        matches!(error, SourceError::Throttled { until: Some(until) } if until > Timestamp::now() + Duration::from_secs(80))
    );
    assert!(matches!(get_error(502, build_quota_headers(9), json!({})).await, SourceError::Unavailable(_)));
}

#[tokio::test]
async fn page_count_is_read_from_the_link_header() {
    let (github, client, auth) = start_fake("").await;
    for index in 0..249 {
        github.create_repo(&format!("acme/r{index}"));
    }
    for (number, length) in [(1, 100), (3, 50)] {
        let page = client.list_repos(auth.clone(), number).await.result.unwrap();
        assert_eq!((page.page_count, page.items.len()), (3, length));
    }
}

#[tokio::test]
#[ignore = "needs the pinned tools"]
async fn examples_from_githubs_openapi_description_are_parsed() {
    let tools = std::env::var("HEADSYNC_TOOLS").unwrap();
    let text = std::fs::read(format!("{tools}/npm/node_modules/@octokit/openapi/generated/api.github.com.json"));
    let api: Value = serde_json::from_slice(&text.unwrap()).unwrap();
    let (github, client, auth) = start_fake("").await;
    let enqueue_example = |path: &str| {
        let examples = &api["paths"][path]["get"]["responses"]["200"]["content"]["application/json"]["examples"];
        let example = examples.as_object().unwrap().values().next().unwrap();
        let example = example["$ref"].as_str().map_or(example, |reference| api.pointer(&reference[1..]).unwrap());
        github.state().faults.push_back(Fault { status: 200, body: example["value"].clone(), ..Fault::default() });
        auth.clone()
    };
    let repo = "acme/docs";
    let commit = parse_sha(&github.first_commit);
    client.get_repo_by_name(enqueue_example("/repos/{owner}/{repo}"), repo).await.result.unwrap().unwrap();
    client
        .compare_commits(enqueue_example("/repos/{owner}/{repo}/compare/{basehead}"), repo, &commit, &commit)
        .await
        .result
        .unwrap()
        .unwrap();
    client
        .get_tree(enqueue_example("/repos/{owner}/{repo}/git/trees/{tree_sha}"), repo, &commit, true)
        .await
        .result
        .unwrap()
        .unwrap();
    client
        .get_pull(enqueue_example("/repos/{owner}/{repo}/pulls/{pull_number}"), repo, 1_296_269, 1)
        .await
        .result
        .unwrap()
        .unwrap();
    client.list_pulls(enqueue_example("/repos/{owner}/{repo}/pulls"), repo, "main", 1).await.result.unwrap().unwrap();
    client
        .get_run_status(enqueue_example("/repos/{owner}/{repo}/actions/runs/{run_id}"), repo, 1)
        .await
        .result
        .unwrap();
    let runs = enqueue_example("/repos/{owner}/{repo}/actions/workflows/{workflow_id}/runs");
    assert!(!client.list_runs(runs, repo, "deploy.yml", None, 1).await.result.unwrap().unwrap().items.is_empty());
    client
        .find_deployment(enqueue_example("/repos/{owner}/{repo}/deployments"), repo, &commit, "")
        .await
        .result
        .unwrap();
    client
        .find_installation(enqueue_example("/repos/{owner}/{repo}/installation"), repo)
        .await
        .result
        .unwrap()
        .unwrap();
    assert!(!client.list_repos(enqueue_example("/user/repos"), 1).await.result.unwrap().items.is_empty());
    assert!(!client.list_accounts(enqueue_example("/app/installations"), 1).await.result.unwrap().items.is_empty());
    assert!(
        !client.list_deliveries(enqueue_example("/app/hook/deliveries"), None).await.result.unwrap().entries.is_empty()
    );
}

#[tokio::test]
#[ignore = "needs the pinned tools"]
async fn fake_covers_every_described_enterprise_version() {
    let tools = std::env::var("HEADSYNC_TOOLS").unwrap();
    let files = std::fs::read_dir(format!("{tools}/npm/node_modules/@octokit/openapi/generated")).unwrap();
    let names = files.map(|file| file.unwrap().file_name().into_string().unwrap());
    let described: Vec<_> = names.filter(|name| name.starts_with("ghes-") && name.ends_with(".deref.json")).collect();
    let covered = GitHub::ENTERPRISE_VERSIONS.map(|(major, minor)| format!("ghes-{major}.{minor}.deref.json"));
    assert!(!described.is_empty() && described.iter().all(|name| covered.contains(name)), "{described:?}");
}

#[tokio::test]
async fn branch_named_like_a_commit_route_is_read() {
    let (github, client, auth) = start_fake("").await;
    for branch in ["status", "statuses", "pulls", "comments", "check-runs", "feature/status"] {
        let head = Head::At(parse_sha(github.push(1, branch, "Edit").unwrap().sha()));
        assert_eq!(client.get_head(auth.clone(), "acme/docs", branch, None).await.result, Ok(Some(head)), "{branch}");
    }
}

#[tokio::test]
async fn commit_without_files_has_an_empty_tree_and_a_missing_commit_has_none() {
    let (github, client, auth) = start_fake("").await;
    let emptied = parse_sha(github.push_changes(1, "main", "Remove all", "deleteall\n").unwrap().sha());
    let empty_tree = parse_sha("4b825dc642cb6eb9a060e54bf8d69288fbee4904");
    for (id, expected) in
        [(emptied, Some(Tree::default())), (empty_tree, Some(Tree::default())), (parse_sha(&"f".repeat(40)), None)]
    {
        assert_eq!(client.get_tree(auth.clone(), "acme/docs", &id, true).await.result, Ok(expected));
    }
}

#[tokio::test]
async fn policy_403_keeps_its_reason_and_a_missing_permission_hides_the_repo() {
    let (github, client, auth) = start_fake("").await;
    for (message, is_policy) in [
        ("The `acme` organization has an IP allow list enabled", true),
        ("Resource protected by organization SAML enforcement.", true),
        ("The 'acme' organization forbids access via a fine-grained personal access token", true),
        ("Resource not accessible by personal access token", false),
        ("Repository access blocked", false),
    ] {
        let fault = Fault { status: 403, body: json!({ "message": message }), ..Fault::default() };
        github.state().faults.extend([fault.clone(), fault]);
        let expected = if is_policy { Err(SourceError::Forbidden(format!("403 {message}"))) } else { Ok(None) };
        assert_eq!(client.get_head(auth.clone(), "acme/docs", "main", None).await.result, expected);
        assert_ne!(client.create_access_token(auth.clone(), 5).await.result, Err(SourceError::Suspended));
    }
}

#[tokio::test]
async fn run_conclusions_map_to_retryable_and_permanent_failures() {
    let (github, client, auth) = start_fake("").await;
    let write = WriteRequest::DispatchWorkflow {
        workflow: "deploy.yml".into(),
        git_ref: "main".into(),
        inputs: [].into(),
        returns_run: true,
    };
    let run = client.send_write(auth.clone(), "acme/docs", &write).await.result.unwrap().unwrap();
    for (conclusion, is_permanent) in
        [("failure", false), ("cancelled", false), ("skipped", true), ("action_required", true)]
    {
        github.state().writes[0].conclusion = Some(conclusion);
        let status = client.get_run_status(auth.clone(), "acme/docs", run.id).await.result.unwrap();
        assert!(matches!(status, RunStatus::Finished(result) if result.is_permanent == is_permanent), "{conclusion}");
    }
    assert_eq!(client.get_run_status(auth, "acme/docs", run.id + 1).await.result, Ok(RunStatus::Missing));
}

#[tokio::test]
async fn workflow_file_is_found_by_name_or_id() {
    let (github, client, auth) = start_fake("").await;
    github.state().workflow.extra_yaml = "concurrency: pages".into();
    for (workflow, expected) in [("deploy.yml", true), ("42", true), ("gone.yml", false), ("43", false)] {
        let file = client.get_workflow_file(auth.clone(), "acme/docs", workflow, "main").await.result.unwrap();
        assert_eq!(file.map(|file| file.concurrency_groups), expected.then(|| vec!["pages".into()]), "{workflow}");
    }
}

#[tokio::test]
async fn archive_location_is_returned_and_not_followed() {
    let (github, client, auth) = start_fake("").await;
    let location = format!("{}/download/acme/docs?token=short-lived", github.url);
    github.state().faults.push_back(Fault {
        status: 302,
        headers: vec![("location", location.clone())],
        body: json!({}),
    });
    let sha = Sha::try_from("a".repeat(40)).unwrap();
    let archive = client.get_archive(auth, "acme/docs", &sha, 1024).await.result;
    assert_eq!(archive, Ok(Some(Archive::Redirect(location.parse().unwrap()))));
}

#[tokio::test]
async fn clone_url_of_enterprise_server_has_no_api_path_and_no_token() {
    let (github, client, auth) = start_fake("/api/v3").await;
    let access = client.get_clone_access(auth, "acme/docs").await.result.unwrap();
    assert_eq!(access.url.as_str(), format!("{}/acme/docs.git", github.url));
    assert!(access.authorization.unwrap().expose_secret().starts_with("Basic "));
}
