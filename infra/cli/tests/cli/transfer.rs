//! Moving state between stores, and opening what an earlier release stored.

use std::path::Path;

use headsync_aws_api::{AwsClient, DYNAMODB};
use headsync_fakes::GitHub;
use rustix::process::Signal;
use serde_json::{Value, json};

use crate::aws_calls::{call_operation, scan_table};
use crate::harness::{Project, get_env_var};
use crate::operate::{configure_populated_server, start_populated_server};
use crate::stack::lock_stack;

/// Starts a server on `export`, and asserts that its status equals `status` and that nothing is deployed again.
async fn assert_resumes_from(project: &mut Project, export: &str, status: &Value) {
    std::fs::remove_dir_all(project.directory.path().join("data")).unwrap();
    project.run_command(&format!("import {export} --data data")).await;
    let request_count = project.builder.request_count();
    project.start_server().await;
    project.run_command("sweep").await;
    assert_eq!(project.run_json("status").await, *status);

    let call = format!("/call?token={}&webhook={}/open/a", GitHub::WEBHOOK_SECRET, project.builder.url);
    let response: Value = reqwest::get(project.get_inbound_url(&call)).await.unwrap().json().await.unwrap();
    assert_eq!(response["status"], 251, "the call did not join the imported window");

    project
        .run_command(&format!("window flush {}", project.run_json("window list").await[0]["id"].as_str().unwrap()))
        .await;
    let [call] = project.wait_for_requests(request_count + 1).await.split_off(request_count).try_into().unwrap();
    assert!(call.uri.path().starts_with("/open/"), "the imported URL was not decrypted under the new key");
}

#[tokio::test]
async fn export_round_trips_and_import_requires_complete_file_and_empty_store() {
    let mut project = start_populated_server().await;
    let status = project.run_json("status").await;
    project.run_command("export all.jsonl").await;
    project.assert_fails("import all.jsonl", "this store is in use").await;
    project.stop_server(Signal::TERM).await;
    project.assert_fails("export none.jsonl --data .", "is not a data directory").await;

    let export = project.read_file("all.jsonl");
    for (text, cause) in [
        (export.lines().next().unwrap().into(), "is truncated: its last batch is missing"),
        (export.replacen("{\"format\":", "{\"format\":9", 1), "newer headsync"),
    ] {
        project.write_file("bad.jsonl", &text);
        project.assert_fails("import bad.jsonl --data other", cause).await;
    }
    assert_resumes_from(&mut project, "all.jsonl", &status).await;
}

#[tokio::test]
#[ignore = "needs the emulator"]
async fn state_round_trips_through_stack_without_deploy() {
    let (_lock, stack) = lock_stack(1).await;
    let mut project = start_populated_server().await;
    let status = project.run_json("status").await;
    let request_count = project.builder.request_count();
    project.stop_server(Signal::TERM).await;
    project.run_command("export server.jsonl --data data").await;

    // An import requires an empty table.
    let client = AwsClient::default();
    for item in scan_table(&client).await {
        let input =
            json!({ "TableName": get_env_var("HEADSYNC_TABLE"), "Key": { "pk": item["pk"], "sk": item["sk"] } });
        call_operation(&client, &DYNAMODB, "DeleteItem", input).await;
    }
    let server_url = std::mem::replace(&mut project.url, stack.url);
    let server_admin_token = std::mem::replace(&mut project.admin_token, stack.admin_token);
    project.run_command("import server.jsonl").await;
    project.run_command("apply").await;
    project.run_command("sweep").await;
    assert_eq!((project.run_json("status").await, project.builder.request_count()), (status.clone(), request_count));
    project.run_command("export stack.jsonl").await;

    project.url = server_url;
    project.admin_token = server_admin_token;
    assert_resumes_from(&mut project, "stack.jsonl", &status).await;
}

#[tokio::test]
async fn format_1_database_and_export_open() {
    let fixtures = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/format-1");
    for is_export in [false, true] {
        let mut project = Project::new().await;
        if is_export {
            project.run_command(&format!("import {} --data data", fixtures.join("all.jsonl").display())).await;
        } else {
            std::fs::create_dir(project.directory.path().join("data")).unwrap();
            std::fs::copy(fixtures.join("headsync.db"), project.directory.path().join("data/headsync.db")).unwrap();
            // The fixture has no key, and this test decrypts nothing.
            project.write_file("data/headsync.key", "any-key");
        }
        // GitHub is unreachable, so every commit and sequence below comes from the store.
        configure_populated_server(&project);
        let offline_config = project.read_file("headsync.toml").replace(&project.github.url, "http://127.0.0.1:9");
        project.write_file("headsync.toml", &format!("shadow = true\n{offline_config}"));
        project.start_server().await;
        project.wait_for_state("docs", "unreachable").await;
        let rows = project.run_json("status").await;
        assert_eq!(
            rows.as_array().unwrap().iter().map(|row| &row["state"]).collect::<Vec<_>>(),
            ["paused", "unreachable", "unreachable", "dead"]
        );
        assert!(rows[1]["live"].is_string() && rows[1]["live"] == rows[1]["head"]);
        assert_eq!([&rows[1]["sequence"], &project.run_json("dead list").await[0]["payload"]["sequence"]], [3, 1]);
    }
}
