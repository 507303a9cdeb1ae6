//! Routing rules, in the server and in `headsync route`.

mod service;

use headsync_fakes::{Fault, GitHub, Webhook, compute_signature, wait_until};
use serde_json::json;

use crate::harness::{Project, TIMEOUT};
use crate::stack::{apply_to_stack, lock_stack};

fn configure_router(project: &Project, tables: &str) {
    let url = &project.builder.url;
    let queue = format!("QUEUE slow {{\n  POST {url}/slow WITH {{\n    SET X-Token: ${{env.GITHUB_TOKEN}}\n  }}\n}}");
    project.write_file(
        "webhooks.rules",
        &format!("X-GitHub-Event: issues\nPOST {url}/${{action}}\nENQUEUE slow\n\n{queue}"),
    );
    project.write_config(&format!("[router]\nrules = 'webhooks.rules'\nsecret.env = 'DEPLOY_SECRET'\n{tables}"));
}

async fn verify_routing(project: &Project, padding_bytes: usize) {
    // Random data does not compress, so the body does not fit in one item.
    let padding: String = std::iter::repeat_with(fastrand::alphanumeric).take(padding_bytes).collect();
    let webhook = Webhook::new("issues", json!({ "action": "a b", "padding": padding }));
    assert_eq!([project.github.deliver(&webhook).await, project.github.deliver(&webhook).await], [202, 200]);
    let [forwarded, queued] = project.wait_for_requests(2).await.try_into().unwrap();
    assert_eq!(forwarded.get_header("x-hub-signature-256"), compute_signature(GitHub::WEBHOOK_SECRET, &forwarded.body));
    assert_eq!((forwarded.uri.path(), forwarded.status, queued.get_header("x-token")), ("/a%20b", 200, GitHub::TOKEN));

    let small_webhook = Webhook::new("star", json!({ "action": "\u{1b}[2J" }));
    assert_eq!(project.github.deliver(&small_webhook).await, 202);
    let find_unhandled_event =
        async || Some(project.run_json("event list").await[0].clone()).filter(|event| event["state"] == "unhandled");
    let id = wait_until("the event", TIMEOUT, find_unhandled_event).await.unwrap()["id"].as_str().unwrap().to_owned();
    assert!(
        project
            .run_command(&format!("event show {id}"))
            .await
            .contains(&format!("x-github-delivery: {}", small_webhook.guid))
    );

    project.write_file("webhooks.rules", "DROP now");
    project.assert_fails("apply", "webhooks.rules: line 1: expected the end of the line\n  DROP now\n       ^").await;
    project.write_file("webhooks.rules", &format!("LOG ${{action}}\nPOST {}/again", project.builder.url));
    project.run_command("apply").await;
    assert_eq!(
        project.run_command(&format!("event replay {id} --dry")).await,
        "   1 ran  \n   2 true \n\\u{1b}[2J\nIt would be consumed.\n"
    );
    project.run_command(&format!("event replay {id}")).await;
    assert_eq!(project.wait_for_requests(3).await[2].payload, small_webhook.payload);
}

#[tokio::test]
async fn server_routes_large_webhook() {
    let mut project = Project::new().await;
    configure_router(&project, "");
    project.start_server().await;
    verify_routing(&project, 1_500_000).await;
}

#[tokio::test]
#[ignore = "needs the emulator"]
async fn stack_routes_large_webhook() {
    let (_lock, project) = lock_stack(800).await;
    configure_router(&project, "");
    apply_to_stack(&project, "apply").await;
    verify_routing(&project, 600_000).await;
}

#[tokio::test]
async fn only_github_filters_addresses_and_keeps_ranges_after_failed_refresh() {
    let mut project = Project::new().await;
    configure_router(&project, "[inbound]\nonly_github = true");
    project.start_server().await;
    project.run_command("sweep").await;
    project.github.state().faults.push_back(Fault { status: 502, ..Fault::default() });
    project.assert_fails("sweep", "addresses were not refreshed").await;
    for (forwarded_for, status) in
        [("192.0.2.7", 200), ("203.0.113.1", 403), ("192.0.2.7, 203.0.113.1", 403), ("", 403)]
    {
        let request =
            reqwest::Client::new().post(project.get_inbound_url("/github")).header("x-forwarded-for", forwarded_for);
        let request = request.header("x-github-event", "ping").header("x-github-delivery", "1").body("{}");
        let response = request
            .header("x-hub-signature-256", compute_signature(GitHub::WEBHOOK_SECRET, b"{}"))
            .send()
            .await
            .unwrap();
        assert_eq!(response.status(), status, "{forwarded_for}");
    }
}

async fn create_spool_project(rules: &str) -> Project {
    let project = Project::new().await;
    project.write_file("rules", &rules.replace("URL", &format!("{}/open", project.builder.url)));
    std::fs::create_dir(project.directory.path().join("in")).unwrap();
    for (name, body) in [("a", r#"{"n": 1}"#), ("b", r#"{"n": 2}"#), ("c", "{"), ("d.part", "{")] {
        write_spool_file(&project, name, body);
    }
    project
}

fn write_spool_file(project: &Project, name: &str, body: &str) {
    // The rename is atomic, so a watcher never reads a partial file.
    project.write_file("draft", &format!("/\n\nContent-Type: application/json\n\n{body}"));
    std::fs::rename(project.directory.path().join("draft"), project.directory.path().join("in").join(name)).unwrap();
}

fn check_files_exist(project: &Project, names: &str) -> Vec<bool> {
    names.split(' ').map(|name| project.directory.path().join("in").join(name).exists()).collect()
}

#[tokio::test]
async fn route_deletes_only_consumed_files() {
    let project = create_spool_project("$n: 1\nLOG one\nPOST URL/${n}").await;
    assert!(
        project.run_command("route").await.contains("--explain")
            && project.run_command("route --config rules").await.starts_with("$n: 1\n")
    );
    let explained = project.run_unchecked("route --config rules --hook in/a --dry --explain").await;
    assert!(
        explained.stdout == b"one\n" && String::from_utf8(explained.stderr).unwrap().starts_with("   1 true  $n: 1\n")
    );
    assert!(project.builder.requests().is_empty());

    project.assert_fails("route --config rules --hook in", "in/c: its payload is malformed").await;
    assert_eq!(
        (check_files_exist(&project, "a b c d.part"), project.builder.request_count()),
        (vec![false, true, true, true], 1)
    );
    let _watcher = project
        .build_command("route --config rules --hook in --watch")
        .stdout(std::process::Stdio::null())
        .stderr(std::process::Stdio::null())
        .spawn()
        .unwrap();
    write_spool_file(&project, "e", r#"{"n": 1}"#);
    project.wait_for_requests(2).await;
}

#[tokio::test]
async fn spool_has_directories_for_each_queue_and_prunes_them() {
    let project =
        create_spool_project("ENQUEUE q\n$n: 1\nDROP\n\nQUEUE q RETENTION LAST 1 {\n  POST URL/${n}\n}").await;
    project.assert_fails("route --config rules --spool in", "1 file could not be routed").await;
    project.run_command("route --config rules --spool in").await;
    assert_eq!(
        check_files_exist(
            &project,
            "default/processed/a default/pending/b default/failed/c q/processed/b q/processed/a"
        ),
        [true, true, true, true, false]
    );
    assert_eq!(
        project.builder.requests().iter().map(|request| request.uri.path()).collect::<Vec<_>>(),
        ["/open/1", "/open/2"]
    );
}

#[tokio::test]
async fn spool_file_is_enqueued_when_its_name_was_used_before() {
    let project = create_spool_project("ENQUEUE q\nDROP\n\nQUEUE q {\n  POST URL/${n}\n}").await;
    project.run_unchecked("route --config rules --spool in").await;
    write_spool_file(&project, "a", r#"{"n": 3}"#);
    project.run_command("route --config rules --spool in").await;
    assert_eq!(project.builder.requests().last().unwrap().uri.path(), "/open/3");
}

#[tokio::test]
async fn renamed_spool_file_is_enqueued_once_in_each_queue() {
    let queues = "QUEUE q {\n  ENQUEUE q\n  ENQUEUE r\n  DROP\n}\n\nQUEUE r {\n  POST URL/${n}\n}";
    let project = create_spool_project(&format!("ENQUEUE q\nENQUEUE q\nDROP\n\n{queues}")).await;
    project.run_unchecked("route --config rules --spool in").await;
    write_spool_file(&project, "a", r#"{"n": 3}"#);
    project.run_command("route --config rules --spool in").await;
    project.run_command("route --config rules --spool in").await;
    let paths: Vec<_> = project.builder.requests().iter().map(|request| request.uri.path().to_owned()).collect();
    assert_eq!(paths, ["/open/1", "/open/2", "/open/3"]);
}

#[tokio::test]
async fn route_masks_variables_that_rules_read() {
    let project = create_spool_project("").await;
    let url = &project.builder.url;
    project.write_file("rules", &format!("LOG ${{env.API_KEY}} in ${{env.REGION}}\nGET {url}/version"));
    project.builder.set_version_page("rejected ?key=canary%2Fkey%2B1");
    let mut command = project.build_command("route --config rules --hook in/a");
    let output = command.envs([("API_KEY", "canary/key+1"), ("REGION", "north")]).output().await.unwrap();
    assert_eq!(String::from_utf8(output.stdout).unwrap(), "*** in north\n[GET] rejected ?key=***\n");
}

#[tokio::test]
async fn for_loop_over_large_array_uses_bounded_memory() {
    let project = Project::new().await;
    project.write_file("rules", "FOR item IN $list {\n  LOG first\n  EXIT\n}");
    project.write_file(
        "hook",
        &format!("/\n\nContent-Type: application/json\n\n{{\"list\": [{}0]}}", "0,".repeat(2_000_000)),
    );
    let mut command = project.build_command("route --config rules --hook hook --watch");
    let mut watcher = command.stdout(std::process::Stdio::piped()).spawn().unwrap();
    let mut stdout = watcher.stdout.take().unwrap();
    tokio::io::AsyncReadExt::read_exact(&mut stdout, &mut [0; 6]).await.unwrap();
    let peak_megabytes = crate::harness::read_peak_megabytes(watcher.id().unwrap());
    assert!(peak_megabytes < 150.0, "peak: {peak_megabytes} MB");
}

#[tokio::test]
async fn check_rejects_oversized_array_before_parsing() {
    let project = Project::new().await;
    project.write_file("headsync.toml", &format!("[outbound]\nallow = [\n{}]", "[1],\n".repeat(210_000)));
    project.assert_fails("check", "this table has more than 1000000 TOML tokens").await;
}
