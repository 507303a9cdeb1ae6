//! `POST /sources/NAME`

use aws_lc_rs::hmac;
use futures::future::join_all;
use headsync_fakes::{GitServer, format_file_change};
use serde_json::json;

use crate::harness::Project;

const SECRET: &str = "canary-source-secret";

fn compute_signature(secret: &str, body: &str) -> String {
    hex::encode(hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, secret.as_bytes()), body.as_bytes()))
}

fn format_source(name: &str, kind: &str, url: &str) -> String {
    format!(
        "[[source]]\nname = '{name}'\nkind = '{kind}'\nurl = '{url}'\ntoken.file = 'token'\nwebhook_secret.file = 'secret'\n"
    )
}

/// Writes a configuration with no `[github]`, whose schedule never sweeps during a test.
async fn start_server(project: &mut Project, tables: &str) {
    project.write_file("token", GitServer::TOKEN);
    project.write_file("secret", SECRET);
    let head = "[admin]\ntoken.env = 'HEADSYNC_ADMIN_TOKEN'\n[reconcile]\ninterval = '1h'";
    project.write_file("headsync.toml", &format!("{head}\n{tables}"));
    project.start_server().await;
}

async fn start_git_project() -> (GitServer, Project) {
    let server = GitServer::start().await.unwrap();
    let mut project = Project::new().await;
    let mut tables = format_source("forge", "git", &server.url);
    for name in ["docs", "blog"] {
        server.create_repo(&format!("acme/{name}")).unwrap();
        push_commit(&server, name, "First");
        tables += &project.format_site(name, &format!("acme/{name}"), "source = 'forge'");
    }
    start_server(&mut project, &tables).await;
    project.wait_for_requests(2).await;
    (server, project)
}

fn push_commit(server: &GitServer, name: &str, text: &str) -> String {
    server.push(&format!("acme/{name}"), "main", &format_file_change("index.md", text)).unwrap()
}

async fn post_request(client: &reqwest::Client, url: &str, headers: &[(&str, &str)], body: &str) -> u16 {
    let mut request = client.post(url).body(body.to_owned());
    for (name, value) in headers {
        request = request.header(*name, *value);
    }
    request.send().await.unwrap().status().as_u16()
}

#[tokio::test]
async fn git_source_is_read_after_a_request_with_its_secret_in_any_supported_form() {
    let (server, project) = start_git_project().await;
    let client = reqwest::Client::new();
    let payload = json!({ "repository": { "full_name": "acme/docs" } }).to_string();
    let gitlab_payload = json!({ "project": { "path_with_namespace": "acme/docs" }, "repository": {} }).to_string();
    let list_requests = |secret: &str| {
        let signature = compute_signature(secret, &payload);
        [
            ("?repo=acme/docs".to_owned(), "authorization", format!("Bearer {secret}"), ""),
            (format!("?token={secret}"), "accept", "*/*".into(), "not JSON"),
            (String::new(), "x-gitlab-token", secret.into(), &gitlab_payload),
            (String::new(), "x-hub-signature", format!("sha256={signature}"), &payload),
            (String::new(), "x-hub-signature-256", format!("sha256={signature}"), &payload),
            (String::new(), "x-gitea-signature", signature, &payload),
        ]
    };
    let url = project.get_inbound_url("/sources/forge");
    for (query, header, value, body) in list_requests("wrong") {
        assert_eq!(post_request(&client, &format!("{url}{query}"), &[(header, &value)], body).await, 401, "{header}");
    }
    for (query, header, value, body) in list_requests(SECRET) {
        let sha = push_commit(&server, "docs", header);
        assert_eq!(post_request(&client, &format!("{url}{query}"), &[(header, &value)], body).await, 202, "{header}");
        assert_eq!(project.wait_for_deploy(&sha).await.payload["reason"], "webhook", "{header}");
    }

    assert_eq!(post_request(&client, &format!("{url}?token={SECRET}&repo=acme/other"), &[], "").await, 200);
    for route in ["/sources/other", "/sources/github", "/github"] {
        let url = format!("{}?token={SECRET}", project.get_inbound_url(route));
        assert_eq!(post_request(&client, &url, &[], "").await, 404, "{route}");
    }
    assert!(project.run_command("status").await.contains("forge:acme/docs"));
    assert!(!project.read_file("log").contains(SECRET));
}

#[tokio::test]
async fn burst_of_requests_to_a_git_source_causes_few_reads_and_loses_no_push() {
    let (server, project) = start_git_project().await;
    let client = reqwest::Client::new();
    let url = format!("{}?token={SECRET}", project.get_inbound_url("/sources/forge"));
    server.take_traffic();
    let statuses = join_all((0..200).map(|_| post_request(&client, &url, &[], ""))).await;
    assert_eq!(statuses, [202; 200]);

    let shas = ["docs", "blog"].map(|name| push_commit(&server, name, name));
    assert_eq!(post_request(&client, &url, &[], "").await, 202);
    for sha in &shas {
        project.wait_for_deploy(sha).await;
    }
    let request_count = server.take_traffic().request_count;
    assert!(request_count <= 30, "201 requests caused {request_count} reads");
}

#[tokio::test]
async fn rules_get_each_delivery_once_with_its_source_and_without_the_secret() {
    let mut project = Project::new().await;
    project.write_file("rules", &format!("POST {}/open/", project.builder.url));
    let kinds = ["gitea", "gitlab", "git"];
    let sources = kinds.map(|kind| format_source(kind, kind, "http://127.0.0.1:9")).concat();
    start_server(&mut project, &format!("[router]\nrules = 'rules'\n{sources}")).await;

    let client = reqwest::Client::new();
    let (signature, bearer) = (compute_signature(SECRET, "{}"), format!("Bearer {SECRET}"));
    // Every source gets the same delivery id.
    let headers_by_kind = [
        [("x-gitea-signature", &*signature), ("x-gitea-event", "wiki"), ("x-gitea-delivery", "1")],
        [("x-gitlab-token", SECRET), ("x-gitlab-event", "Wiki Page Hook"), ("idempotency-key", "1")],
        [("authorization", &bearer), ("x-event-key", "repo:fork"), ("x-request-uuid", "1")],
    ];
    for (kind, headers) in kinds.iter().zip(headers_by_kind) {
        let url = project.get_inbound_url(&format!("/sources/{kind}"));
        assert_eq!(post_request(&client, &url, &headers[1..], "{}").await, 401, "{kind}");
        let headers = [&headers[..], &[("x-headsync-source", "github")]].concat();
        assert_eq!(post_request(&client, &url, &headers, "{}").await, 202, "{kind}");
        // A `git` source is read again for a repeated delivery. Only the rules' copy is deduplicated.
        let expected_status = if *kind == "git" { 202 } else { 200 };
        assert_eq!(post_request(&client, &url, &headers, "{}").await, expected_status, "{kind}");
    }

    let requests = project.wait_for_requests(3).await;
    assert_eq!(project.run_json("event list").await.as_array().unwrap().len(), 3);
    let mut source_names: Vec<_> = requests.iter().map(|request| request.get_header("x-headsync-source")).collect();
    source_names.sort_unstable();
    assert_eq!(source_names, ["git", "gitea", "gitlab"]);
    let mut header_values = requests.iter().flat_map(|request| request.headers.values());
    assert!(header_values.all(|value| !value.to_str().unwrap().contains(SECRET)));
}
