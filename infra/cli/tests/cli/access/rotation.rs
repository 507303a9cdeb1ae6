//! Rotation of the admin token and of a target's signing secret.

use std::collections::BTreeMap;

use headsync_fakes::{Builder, Request};
use tokio::process::Command;

use super::client::{BrowserSession, get_token_status};
use crate::harness::{ADMIN_TOKEN, Project};

const NEW_SECRET: &str = "whsec_bmV3LXNpZ25pbmctc2VjcmV0LW9mLTMyLWJ5dGVzISE=";

async fn is_verified_by_library(request: &Request, secret: &str) -> bool {
    let script = "import json, sys, standardwebhooks as s
try: s.Webhook(sys.argv[1]).verify(sys.argv[2], json.loads(sys.argv[3]))
except s.WebhookVerificationError: print('rejected')";
    let names = ["webhook-id", "webhook-timestamp", "webhook-signature"];
    let headers = serde_json::to_string(&BTreeMap::from(names.map(|name| (name, request.get_header(name))))).unwrap();
    let body = str::from_utf8(&request.body).unwrap();
    let output = Command::new("python3").args(["-c", script, secret, body, &headers]).output().await.unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    output.stdout.is_empty()
}

/// The builder accepts any signature under `/open/`.
fn write_target(project: &Project, keys: &str) {
    let target = format!("target = {{ kind = 'http', url = '{}/open/docs', {keys} }}", project.builder.url);
    project.write_config(&project.format_site("docs", "acme/docs", &target));
}

#[tokio::test]
async fn signing_secret_rotates_with_overlap_and_without_a_build() {
    let mut project = Project::new().await;
    project.github.create_repo("acme/docs");
    project.write_file("new-secret", NEW_SECRET);
    write_target(&project, "previous_secret = { env = 'DEPLOY_SECRET' }");
    project.assert_fails("check", "`previous_secret` needs the `secret`").await;
    write_target(&project, "secret = { env = 'DEPLOY_SECRET' }");
    project.start_server().await;
    project.wait_for_state("docs", "live").await;

    let overlap = "secret = { file = 'new-secret' }, previous_secret = { env = 'DEPLOY_SECRET' }";
    for (keys, is_old_secret_accepted) in [(overlap, true), ("secret = { file = 'new-secret' }", false)] {
        write_target(&project, keys);
        let request_count = project.builder.request_count();
        project.run_command("apply").await;
        project.run_command("sweep").await;
        let sha = project.push_and_deliver(1).await;
        let request = project.wait_for_deploy(&sha).await;
        assert!(is_verified_by_library(&request, NEW_SECRET).await);
        assert_eq!(is_verified_by_library(&request, Builder::SECRET).await, is_old_secret_accepted);
        assert!(project.builder.requests()[request_count..].iter().all(|request| request.sha() == sha));
        project.wait_until_live("docs", &sha).await;
    }
    assert!(!project.run_command("history docs").await.contains("the target changed"));
}

#[tokio::test]
async fn admin_token_rotates_with_overlap() {
    let mut project = Project::new().await;
    project.write_config("");
    let config = project.read_file("headsync.toml").replace("env = 'HEADSYNC_ADMIN_TOKEN'", "file = 'admin'");
    project.write_file("headsync.toml", &config);
    project.admin_token = format!("new-admin-token\r\n{ADMIN_TOKEN}\n");
    project.write_file("admin", &project.admin_token);
    project.start_server().await;
    project.run_command("token list").await;
    assert_eq!(get_token_status(&project, "").await, 401);
    let old_session = BrowserSession::sign_in(&project, ADMIN_TOKEN).await;
    let new_session = BrowserSession::sign_in(&project, "new-admin-token").await;

    // Another file, because the value of the first one is cached for 30 seconds.
    project.write_file("rotated", "new-admin-token\n");
    project.write_file("headsync.toml", &config.replace("file = 'admin'", "file = 'rotated'"));
    project.run_command("apply").await;
    assert_eq!(get_token_status(&project, ADMIN_TOKEN).await, 401);
    assert_eq!([old_session.get_status(&project).await, new_session.get_status(&project).await], [401, 200]);
}
