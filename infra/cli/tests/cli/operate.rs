//! Observability: `explanation`, `status`, the status page, the OpenAPI description and the metrics.

mod health;
mod stack;

use headsync_fakes::{GitHub, Webhook};
use reqwest::redirect::Policy;
use serde_json::json;
use tokio::process::Command;

use crate::harness::{ADMIN_TOKEN, Project, get_tool_path};

/// Starts a server with live, dead, paused and unreachable sites, two debounce windows and a routed event.
pub async fn start_populated_server() -> Project {
    let mut project = Project::new().await;
    let [docs, ..] = ["acme/docs", "acme/shop", "acme/blog"].map(|name| project.github.create_repo(name));
    configure_populated_server(&project);
    project.start_server().await;
    for (site, state) in [("docs", "live"), ("blog", "live"), ("shop", "dead"), ("odd", "unreachable")] {
        project.wait_for_state(site, state).await;
    }
    project.wait_until_live("docs", &project.push_and_deliver(docs).await).await;
    let lost_push = project.github.push(docs, "main", "Lost").unwrap();
    project.run_command("sweep").await;
    project.wait_until_live("docs", lost_push.sha()).await;
    project.run_command("pause blog -m launch-freeze").await;
    project.github.deliver(&Webhook::new("release", json!({}))).await;
    for name in ["a", "b"] {
        let query = format!(
            "token={}&debounce=600&timeout=600&webhook={}/open/{name}",
            GitHub::WEBHOOK_SECRET,
            project.builder.url
        );
        reqwest::get(project.get_inbound_url(&format!("/call?{query}"))).await.unwrap().error_for_status().unwrap();
    }
    project
}

pub fn configure_populated_server(project: &Project) {
    let unreachable_target =
        "target = { kind = 'http', url = 'http://127.0.0.1:9', secret.env = 'DEPLOY_SECRET' }\nretry.attempts = 1";
    let sites = [
        ("docs", "docs", ""),
        ("shop", "shop", unreachable_target),
        ("blog", "blog", ""),
        ("odd", "docs", "branch = '<script>alert(1)</script>'"),
    ];
    let sites = sites.map(|(name, repo, keys)| project.format_site(name, &format!("acme/{repo}"), keys));
    project.write_file("rules", "X-GitHub-Event: release\nDROP");
    project.write_config(&format!(
        "[call]\ntoken.env = 'WEBHOOK_SECRET'\n[outbound]\nallow = ['127.0.0.1']\n[router]\nrules = 'rules'\n{}",
        sites.concat()
    ));
}

#[tokio::test]
async fn why_status_and_metrics_report_each_problem() {
    let project = start_populated_server().await;
    for (site, expected_texts) in [
        ("docs", &["is live.", "headsync sweep"][..]),
        ("shop", &["could not connect", "retried in 59m", "headsync dead retry 2-1-"]),
        ("blog", &["paused", "(launch-freeze)", "headsync resume blog"]),
        ("odd", &["has no branch"]),
    ] {
        let explanation = project.run_command(&format!("why {site}")).await;
        assert!(expected_texts.iter().all(|text| explanation.contains(text)), "{explanation}");
    }
    for (flags, expected) in [
        ("--behind", &["shop", "odd", "blog"][..]),
        ("--state dead", &["shop"]),
        ("--repo Acme/Docs", &["docs", "odd"]),
        ("-n 3 --page 2", &["shop"]),
    ] {
        let rows = project.run_json(&format!("status {flags}")).await;
        assert_eq!(rows.as_array().unwrap().iter().map(|row| &row["site"]).collect::<Vec<_>>(), expected, "{flags}");
    }
    let metrics = reqwest::Client::new()
        .get(format!("{}/metrics", project.url))
        .bearer_auth(ADMIN_TOKEN)
        .send()
        .await
        .unwrap()
        .text()
        .await
        .unwrap();
    assert!(
        ["pushes_total 2", "pushes_found_total 1", "dead_letters 1"].iter().all(|line| metrics.contains(line)),
        "{metrics}"
    );
}

#[tokio::test]
async fn session_cookie_does_not_authorize_cross_site_requests() {
    let project = Project::start_with_docs_site("").await;
    let client = reqwest::Client::builder().redirect(Policy::none()).build().unwrap();
    let get_url = |path: &str| format!("{}/{path}", project.url);
    let sign_in_response = client.post(get_url("sign-in")).body(format!("token={ADMIN_TOKEN}")).send().await.unwrap();
    let cookie = sign_in_response.headers()["set-cookie"].to_str().unwrap();
    assert!(cookie.contains("HttpOnly; SameSite=Strict") && !cookie.contains(ADMIN_TOKEN));
    let cookie = cookie.split(';').next().unwrap();
    for (request, status) in [
        (client.get(get_url("")), 401),
        (client.get(get_url("")).header("cookie", cookie), 200),
        (client.get(get_url("")).header("cookie", format!("{cookie}0")), 401),
        (client.get(get_url("")).bearer_auth(ADMIN_TOKEN), 200),
        (client.post(get_url("act")).header("cookie", cookie).body("action=pause&name=docs"), 403),
        (client.post(get_url("api/sites/docs/pause")).header("cookie", cookie), 401),
    ] {
        assert_eq!(request.send().await.unwrap().status(), status);
    }
    assert_eq!(project.run_json("status").await[0]["state"], "live");
}

#[tokio::test]
#[ignore = "needs the pinned tools"]
async fn openapi_description_matches_every_response() {
    let project = start_populated_server().await;
    // The script uses one name for the site and for the notification.
    let notification = format!("[[notification]]\nname = 'docs'\nurl = '{}/open/'", project.builder.url);
    project.write_file("headsync.toml", &format!("{}\n{notification}", project.read_file("headsync.toml")));
    project.run_command("apply").await;
    let mut python = Command::new(get_tool_path("sam/bin/python"));
    let output =
        python.args(["-c", include_str!("openapi.py"), &project.url, ADMIN_TOKEN, "docs"]).output().await.unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
}
