//! The checks that `infra/smoke` runs on real GitHub and AWS accounts, and the tests of that command on the emulator.

use std::collections::BTreeSet;
use std::process::Stdio;

use futures::future::join_all;
use headsync_aws::DynamoStore;
use headsync_aws_api::AwsClient;
use headsync_config::Config;
use headsync_fakes::{GitHub, Webhook};
use headsync_github::GitHubClient;
use headsync_model::SourceId;
use headsync_secrets::{LocalSecrets, Secrets};
use headsync_source::{AppApi as _, Auth, Head, HeadQuery, HeadQueryResult, Source as _, StatusReport, StatusState};
use rustix::process::{Pid, Signal, kill_process};
use serde_json::json;
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::process::Command;

use crate::harness::{Project, get_env_var, get_tool_path};
use crate::install::create_release_archive;
use crate::stack::{apply_and_wait_for_cache_expiry, lock_stack};

#[tokio::test]
#[ignore = "infra/smoke runs it"]
async fn on_real_accounts() {
    let (_lock, project) = lock_stack(0).await;
    project.write_file("token", &get_env_var("GITHUB_TOKEN"));
    run_smoke_test(&project, &get_env_var("SMOKE_API_URL"), &get_env_var("SMOKE_REPO")).await;
}

#[tokio::test]
#[ignore = "needs the emulator"]
async fn smoke_test_passes_on_emulator_and_fakes() {
    let (_lock, project) = lock_stack(980).await;
    project.github.create_repo("acme/smoke");
    project.write_file("token", GitHub::TOKEN);
    run_smoke_test(&project, &project.github.url, "acme/smoke").await;
}

#[tokio::test]
#[ignore = "needs the emulator, and runs only with HEADSYNC_TEST_SMOKE=1"]
async fn smoke_command_leaves_no_resource_after_success_failure_or_interrupt() {
    if std::env::var_os("HEADSYNC_TEST_SMOKE").is_none() {
        return;
    }
    let (_lock, project) = lock_stack(990).await;
    project.github.create_repo("acme/smoke");
    let archive_path = create_release_archive().await;
    let initial_resources = list_aws_resources().await;
    let test_binary = std::env::current_exe().unwrap();
    let build_command = || {
        let mut command = Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/../smoke"));
        command.args(["--region", "us-east-1", "--repo", "acme/smoke", "--api-url", &project.github.url]);
        command.args(["--archive", &archive_path]).arg("--test-binary").arg(&test_binary);
        command.envs([("GITHUB_TOKEN", GitHub::TOKEN), ("SAM_CLI_POLL_DELAY", "0.2")]);
        command
    };
    let assert_no_new_resource = async || {
        let resources = list_aws_resources().await;
        // The emulator creates a log group of the shared stack's function at its first invocation.
        let is_shared_log = |line: &&String| line.starts_with("describe_log_groups") && !line.contains("smoke");
        let changes = resources.symmetric_difference(&initial_resources).filter(|line| !is_shared_log(line));
        assert_eq!(Vec::from_iter(changes), Vec::<&String>::new());
    };

    assert!(build_command().status().await.unwrap().success());
    assert_no_new_resource().await;

    let status = build_command().args(["--check", "contracts", "--test-binary", "/bin/false"]).status().await;
    assert_eq!(status.unwrap().code(), Some(1));
    assert_no_new_resource().await;

    // At the first signal, the table, the key and the parameters have no stack. The second is during the cleanup.
    let mut child = build_command().args(["--check", "restore"]).stdout(Stdio::piped()).spawn().unwrap();
    let pid = Pid::from_raw(child.id().unwrap().cast_signed()).unwrap();
    let mut lines = BufReader::new(child.stdout.take().unwrap()).lines();
    while let Some(line) = lines.next_line().await.unwrap() {
        if line.contains("restoring") || line.starts_with("Deleting the table") {
            kill_process(pid, Signal::INT).unwrap();
        }
    }
    assert_eq!(child.wait().await.unwrap().code(), Some(130));
    assert_no_new_resource().await;
}

async fn list_aws_resources() -> BTreeSet<String> {
    let mut python = Command::new(get_tool_path("emulator/bin/python"));
    let output = python.args(["-c", include_str!("list_aws_resources.py")]).output().await.unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap().lines().map(String::from).collect()
}

async fn run_smoke_test(project: &Project, api_url: &str, repo_name: &str) {
    let github_table =
        format!("[github]\napi_url = '{api_url}'\ntoken.file = 'token'\nwebhook_secret.env = 'WEBHOOK_SECRET'\n");
    let repo_id = verify_github_client(project, &github_table, repo_name).await;

    // The target is a 404 route of the receiver. Twenty consecutive timers must not trip Lambda's loop detection.
    let target = format!(
        "target = {{ kind = 'http', url = '{}', secret.env = 'DEPLOY_SECRET' }}",
        project.get_inbound_url("/none")
    );
    let retry = "retry = { attempts = 20, first_delay = '1s', max_delay = '1s' }";
    project.write_file(
        "headsync.toml",
        &(github_table + &project.format_site("smoke", repo_name, &format!("{target}\n{retry}"))),
    );
    apply_and_wait_for_cache_expiry(project, "apply").await;
    assert_eq!(project.wait_for_state("smoke", "dead").await["attempts"], 20);

    // These concurrent transactions conflict, and depend on the permissions of the receiver's role.
    let payload = json!({ "action": "edited", "repository": { "id": repo_id, "full_name": repo_name } });
    let webhooks: Vec<_> = (0..8).map(|_| Webhook::new("repository", payload.clone())).collect();
    assert_eq!(join_all(webhooks.iter().map(|webhook| project.github.deliver(webhook))).await, [202; 8]);
    assert_eq!(project.github.deliver(&webhooks[0]).await, 200);

    let table = DynamoStore::new(AwsClient::default(), get_env_var("HEADSYNC_TABLE"));
    headsync_simulator::contract::verify_store(&table, &format!("smoke-{}-", fastrand::u32(..))).await;
}

/// Returns the repo's id.
async fn verify_github_client(project: &Project, config: &str, name: &str) -> u64 {
    let client =
        GitHubClient::new(Secrets::new(LocalSecrets { base_directory: project.directory.path().into() })).unwrap();
    let source = Config::parse(config).unwrap().sources.get(SourceId::GITHUB).unwrap().clone();
    let build_auth = || Auth { config: source.clone(), encrypted_token: None };
    let repo = client.get_repo_by_name(build_auth(), name).await.result.unwrap().unwrap();
    assert_eq!(client.get_repo_by_id(build_auth(), repo.id).await.result, Ok(Some(repo.clone())));

    let branch = repo.default_branch.as_str();
    let first_read = client.get_head(build_auth(), name, branch, None).await;
    let Ok(Some(Head::At(sha))) = first_read.result else { panic!("{:?}", first_read.result) };
    let second_read = client.get_head(build_auth(), name, branch, Some(&sha)).await;
    assert_eq!(
        second_read.quota.unwrap().remaining,
        first_read.quota.unwrap().remaining,
        "a read with the commit id as its ETag used quota"
    );
    assert_eq!(client.get_head(build_auth(), name, "no/such#branch", None).await.result, Ok(Some(Head::NoBranch)));

    let missing = format!("{name}-does-not-exist");
    let queries = [name, &missing].map(|repo| HeadQuery {
        repo,
        branch: Some(branch),
        include_pulls: true,
        ..HeadQuery::default()
    });
    let results = client.query_heads(build_auth(), &queries).await.result.unwrap();
    assert!(
        matches!(&results[..], [HeadQueryResult::Found { head: Head::At(found), .. }, HeadQueryResult::NotFound] if *found == sha)
    );

    assert!(client.compare_commits(build_auth(), name, &sha, &sha).await.result.unwrap().is_some());
    assert!(!client.get_tree(build_auth(), name, &sha, true).await.result.unwrap().unwrap().entries.is_empty());
    assert!(client.list_pulls(build_auth(), name, branch, 1).await.result.unwrap().is_some());
    assert!(!client.list_repos(build_auth(), 1).await.result.unwrap().items.is_empty());
    assert!(!client.list_webhook_ranges(build_auth()).await.result.unwrap().is_empty());
    let status =
        StatusReport { state: StatusState::Success, description: "Smoke test".into(), build_url: None, site_url: None };
    client.set_commit_status(build_auth(), name, &sha, "headsync/smoke", &status).await.result.unwrap();
    repo.id
}
