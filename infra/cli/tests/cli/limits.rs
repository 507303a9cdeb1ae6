//! The size limits of the routes and the command, which `docs/guarantees.md` lists.

use reqwest::Method;
use serde_json::json;

use crate::harness::{ADMIN_TOKEN, Project};

#[tokio::test]
async fn each_route_rejects_input_over_its_limit() {
    let call = "[call]\ntoken.env = 'HEADSYNC_ADMIN_TOKEN'\nlast_body = true";
    let project = Project::start_with_docs_site(&format!("trigger_token.env = 'HEADSYNC_ADMIN_TOKEN'\n{call}")).await;
    let create_body_over = |bytes: usize| " ".repeat(bytes + 1);
    let long_url = format!("/call?webhook=http://127.0.0.1:9/{}", "x".repeat(8 << 10));
    for (method, path, body, status, cause) in [
        (Method::POST, "/callbacks/docs/1-1-1/token", create_body_over(64 << 10), 413, "65536 bytes"),
        (Method::POST, "/sites/docs/trigger", create_body_over(5 << 20), 413, "5242880 bytes"),
        (Method::POST, "/call?webhook=a", create_body_over(1 << 20), 413, "1048576 bytes"),
        (Method::POST, "/call?webhook=a&debounce=604801", create_body_over(0), 400, "from 0 to 604800"),
        (Method::POST, &long_url, create_body_over(0), 400, "over 8192 bytes"),
        (Method::POST, "/sign-in", create_body_over(16 << 10), 413, "16384 bytes"),
        (Method::PUT, "/api/config", create_body_over(64 << 20), 413, "67108864 bytes"),
        (
            Method::PUT,
            "/api/sites/new",
            json!({ "repo": create_body_over(64 << 10) }).to_string(),
            400,
            "at most 64 KiB",
        ),
    ] {
        let request = reqwest::Client::new().request(method, format!("{}{path}", project.url));
        let response = request.bearer_auth(ADMIN_TOKEN).body(body).send().await.unwrap();
        let actual_status = response.status();
        let text = response.text().await.unwrap();
        assert!(actual_status == status && text.contains(cause), "{path}: {actual_status} {text}");
    }
}

#[tokio::test]
async fn route_rejects_spool_file_over_its_limit() {
    let project = Project::new().await;
    project.write_file("rules", "DROP");
    project.write_file("large", &" ".repeat((26 << 20) + 1));
    project.assert_fails("route --config rules --hook large", "larger than 26 MiB").await;
}
