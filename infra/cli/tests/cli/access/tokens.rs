//! The lifecycle of a named token, and its audit entries.

use std::time::Duration;

use rustix::process::Signal;
use serde_json::{Value, json};

use super::client::{BrowserSession, call_api, create_token, get_token_status};
use crate::harness::{ADMIN_TOKEN, Project};

/// Returns "ACTOR OPERATION OUTCOME" for each entry, oldest first.
async fn summarize_audit_log(project: &Project) -> Vec<String> {
    let entries = project.run_json("audit").await;
    let summarize = |entry: &Value| ["actor", "operation", "outcome"].map(|key| entry[key].as_str().unwrap()).join(" ");
    entries.as_array().unwrap().iter().rev().map(summarize).collect()
}

#[tokio::test]
async fn token_is_stored_as_hash_and_refused_after_revocation_or_expiry() {
    let project = Project::start_with_docs_site("").await;
    let expiring_token = create_token(&project, "expiring --role viewer --expires 1s").await;
    let token = project.run_command("token create ci --role operator --site docs --repo Acme/* --expires 90d").await;
    let token = token.trim();
    let expected = json!({ "name": "ci", "role": "operator", "scope": { "sites": ["docs"], "repos": ["acme/*"] } });
    assert_eq!(call_api(&project, token, "GET /api/whoami").await, (200, expected));
    assert_eq!(get_token_status(&project, &format!("hst_ci_{}", "0".repeat(64))).await, 401);

    for (arguments, cause) in [
        ("ci --role viewer", "the token `ci` exists"),
        ("headsync --role viewer", "reserved"),
        ("a/b --role viewer", "a token's name has"),
        ("x --role viewer --site doc*", "only `repos` can have patterns"),
        ("x --role viewer --repo https://github.com/a/b", "in `repos` is not"),
        ("x --role viewer --expires 0s", "`expires` is \"0s\""),
    ] {
        project.assert_fails(&format!("token create {arguments}"), cause).await;
    }
    project.assert_fails("token revoke missing", "no token has that name").await;
    project.assert_fails(&format!("token revoke {token}"), "a token's name has").await;

    let secret = token.rsplit_once('_').unwrap().1;
    let mut texts = vec![project.run_command("token list --json").await, project.read_file("log")];
    for file in project.directory.path().join("data").read_dir().unwrap() {
        texts.push(String::from_utf8_lossy(&std::fs::read(file.unwrap().path()).unwrap_or_default()).into());
    }
    assert!(texts.iter().all(|text| !text.contains(secret)));

    project.run_command("token revoke ci").await;
    assert_eq!(get_token_status(&project, token).await, 401);
    let new_token = create_token(&project, "ci --role viewer").await;
    assert_eq!([get_token_status(&project, token).await, get_token_status(&project, &new_token).await], [401, 200]);

    tokio::time::sleep(Duration::from_secs(1)).await;
    assert_eq!(get_token_status(&project, &expiring_token).await, 401);
    assert_eq!(project.run_json("token list").await[1]["state"], "expired");
}

#[tokio::test]
async fn changes_and_refusals_are_audited_under_the_token_name() {
    let project = Project::start_with_docs_site("").await;
    let token = create_token(&project, "ci --role operator --site docs").await;
    let pause = "POST /api/sites/docs/pause?by=alice&reason=incident&password=canary";
    assert_eq!(call_api(&project, &token, pause).await.1["hold"]["by"], "ci");
    assert_eq!(call_api(&project, &token, "POST /api/sites/docs/pin?sha=x:y").await.0, 400);
    assert_eq!(call_api(&project, &token, "POST /api/sites/docs/resume").await.0, 200);
    assert_eq!(call_api(&project, ADMIN_TOKEN, pause).await.1["hold"]["by"], "alice");
    assert_eq!(call_api(&project, &token, "POST /api/sites/other/pause").await.0, 403);
    assert_eq!(call_api(&project, &token, "GET /api/tokens").await.0, 403);
    project.run_command("token revoke ci").await;
    assert_eq!(call_api(&project, &token, pause).await.0, 401);
    assert_eq!(call_api(&project, "unknown", pause).await.0, 401);

    assert_eq!(
        summarize_audit_log(&project).await,
        [
            "admin token create_token succeeded",
            "ci execute_command succeeded",
            "ci execute_command failed",
            "ci execute_command succeeded",
            "admin token execute_command succeeded",
            "ci execute_command refused",
            "ci list_tokens refused",
            "admin token revoke_token succeeded",
            "ci execute_command refused",
        ]
    );
    let entries = project.run_json("audit").await;
    assert_eq!(
        entries[7]["parameters"],
        json!({ "site": "docs", "command": "pause", "by": "alice", "reason": "incident" })
    );
    assert_eq!(entries[8]["parameters"], json!({ "name": "ci", "role": "operator", "sites": "docs" }));
    assert!(project.run_command("history docs").await.contains("ci: incident"));

    let first_page = call_api(&project, ADMIN_TOKEN, "GET /api/audit?limit=8").await.1;
    let line = format!("GET /api/audit?limit=8&after={}", first_page["next"].as_str().unwrap());
    assert_eq!(call_api(&project, ADMIN_TOKEN, &line).await.1, json!({ "items": [entries[8]], "next": null }));
}

#[tokio::test]
async fn restore_revives_no_token_or_session() {
    let mut project = Project::start_with_docs_site("").await;
    let token = create_token(&project, "contractor --role admin").await;
    BrowserSession::sign_in(&project, ADMIN_TOKEN).await;
    assert!(!project.export_store().await.contains("contractor"));
    project.run_command("backup backup --data data").await;

    project.stop_server(Signal::TERM).await;
    project.start_server().await;
    assert_eq!(get_token_status(&project, &token).await, 200, "a restart is not a restore");
    project.run_command("token revoke contractor").await;
    project.stop_server(Signal::TERM).await;

    let data_directory = project.directory.path().join("data");
    std::fs::remove_dir_all(&data_directory).unwrap();
    std::fs::rename(project.directory.path().join("backup"), data_directory).unwrap();
    project.start_server().await;
    assert_eq!(get_token_status(&project, &token).await, 401);
    assert!(project.read_file("log").contains("every named token was revoked"));
    assert_eq!(summarize_audit_log(&project).await.last().unwrap(), "headsync revoke_token succeeded");
}

#[tokio::test]
async fn repo_scope_excludes_repo_after_its_transfer() {
    let mut project = Project::new().await;
    let repo_id = project.github.create_repo("acme/first");
    project.write_config(&project.format_site("fleet", "acme/*", "first_sight = 'deploy'"));
    project.start_server().await;
    project.wait_for_state("fleet", "live").await;
    let token = create_token(&project, "first --role operator --repo acme/first").await;
    let selectors = ["acme/first".into(), "ACME/First".into(), repo_id.to_string()];
    for repo in &selectors {
        assert_eq!(call_api(&project, &token, &format!("GET /api/sites/fleet/history?repo={repo}")).await.0, 200);
    }
    assert_eq!(call_api(&project, &token, "POST /api/sites/fleet/pause?repo=acme/first&repo=acme/x").await.0, 400);

    project.github.state().rename_repo(repo_id, "acme/second");
    project.push_and_deliver(repo_id).await;
    project.wait_for_row("fleet", |row| row["repo"] == "acme/second").await;
    for repo in &selectors {
        let (status, body) = call_api(&project, &token, &format!("GET /api/sites/fleet/history?repo={repo}")).await;
        assert!(status == 403 && !body.to_string().contains("second"), "{repo}: {status} {body}");
    }
}

#[tokio::test]
async fn purge_narrows_or_revokes_the_tokens_of_a_site() {
    let project = Project::start_with_docs_site("").await;
    let customer_token = create_token(&project, "customer --role viewer --site docs").await;
    let agency_token = create_token(&project, "agency --role viewer --site docs --site shop").await;
    project.write_config("");
    project.run_command("apply").await;
    project.run_command("site purge docs").await;
    assert_eq!(get_token_status(&project, &customer_token).await, 401);
    assert_eq!(call_api(&project, &agency_token, "GET /api/whoami").await.1["scope"]["sites"], json!(["shop"]));
}
