//! The console in Chromium. This module prepares the servers, and the scripts in `page/` drive the browser.

use headsync_fakes::{GitHub, Webhook};
use serde_json::{Value, json};
use tokio::process::Command;

use crate::harness::{Project, get_tool_path};

/// One more than a page of rows.
const CUSTOMER_REPO_COUNT: usize = 51;

/// While the file `hold` exists, the build waits after its first line.
const BUILD_SCRIPT: &str = r#"printf '\033[32mBuilding\033[0m <b>the handbook</b>\n'
while [ -e hold ]; do sleep 0.1; done
echo 'Uploaded 42 files'"#;

/// Runs `page/NAME.mjs`. The browser requests nothing but `project.url` and the URLs in `parameters`.
pub async fn run_browser_script(name: &str, project: &Project, mut parameters: Value) {
    parameters["url"] = project.url.clone().into();
    parameters["token"] = project.admin_token.clone().into();
    let mut node = Command::new("node");
    node.arg(format!("{}/tests/cli/page/{name}.mjs", env!("CARGO_MANIFEST_DIR")));
    node.env("PAGE_TEST_PARAMETERS", parameters.to_string()).current_dir(get_tool_path("npm"));
    assert!(node.kill_on_drop(true).status().await.unwrap().success(), "page/{name}.mjs failed");
}

async fn push_commit(project: &Project, repo_id: u64, message: &str) -> String {
    let push = project.github.push(repo_id, "main", message).unwrap();
    project.github.deliver(&push).await;
    push.sha().to_owned()
}

/// Starts a server on which nothing is broken, and one commit waits for an approval.
async fn start_healthy_server() -> Project {
    let mut project = Project::new().await;
    let [docs, shop, ..] =
        ["docs", "shop", "blog", "handbook"].map(|name| project.github.create_repo(&format!("acme/{name}")));
    let sites = [
        ("docs", "docs", "previews = true"),
        ("blog", "blog", ""),
        ("shop-staging", "shop", ""),
        ("shop", "shop", "require = { site = 'shop-staging', approval = true }"),
        ("handbook", "handbook", "target = { kind = 'command', argv = ['sh', 'build.sh'] }"),
    ];
    let sites = sites.map(|(name, repo, keys)| project.format_site(name, &format!("acme/{repo}"), keys));
    project.write_file("build.sh", BUILD_SCRIPT);
    project.write_file("rules", "X-GitHub-Event: release\nDROP");
    project.write_config(&format!(
        "[call]\ntoken.env = 'WEBHOOK_SECRET'\n[outbound]\nallow = ['127.0.0.1']\n[router]\nrules = 'rules'\n{}",
        sites.concat()
    ));
    project.start_server().await;
    for site in ["docs", "blog", "shop-staging", "handbook"] {
        project.wait_for_state(site, "live").await;
    }
    project.wait_for_state("shop", "blocked").await;
    project.run_command(&format!("approve shop {}", project.github.first_commit)).await;
    project.wait_for_state("shop", "live").await;
    for message in ["Add the installation guide", "Fix the links in the sidebar", "Document the search API"] {
        project.wait_until_live("docs", &push_commit(&project, docs, message).await).await;
    }
    project.wait_until_live("shop-staging", &push_commit(&project, shop, "Show shipping costs").await).await;
    project.wait_for_state("shop", "blocked").await;
    project.github.push(docs, "dark-mode", "Add a dark theme").unwrap();
    project.github.deliver(&project.github.set_pull_request(docs, 12, "dark-mode", true)).await;
    project
}

/// Adds failing sites, long names, markup in users' text, a pattern, a window and an event.
async fn add_faults(project: &Project) {
    let unreachable_target =
        "target = { kind = 'http', url = 'http://127.0.0.1:9', secret.env = 'DEPLOY_SECRET' }\nretry.attempts = 1";
    let long_name = "w".repeat(35);
    project.github.create_repo(&format!("acme/{long_name}"));
    for index in 0..CUSTOMER_REPO_COUNT {
        project.github.create_repo(&format!("customers/site-{index:02}"));
    }
    let sites = [
        project.format_site(&long_name, &format!("acme/{long_name}"), unreachable_target),
        project.format_site("broken", "acme/blog", unreachable_target),
        project.format_site("odd", "acme/blog", &format!("branch = '<script>alert(1)</script>{}'", "x".repeat(200))),
        project.format_site("customers", "customers/*", ""),
    ];
    let notification = format!("[[notification]]\nname = 'ops'\nurl = '{}/open/ops'", project.builder.url);
    project.write_file("headsync.toml", &(project.read_file("headsync.toml") + &sites.concat() + &notification));
    project.run_command("apply").await;
    project.run_command("sweep").await;
    for (site, state) in [(&*long_name, "dead"), ("broken", "dead"), ("odd", "unreachable")] {
        project.wait_for_state(site, state).await;
    }
    let message = format!("<img src=x onerror=alert(1)> {}", "y".repeat(150));
    project.wait_until_live("blog", &push_commit(project, 3, &message).await).await;
    project.github.deliver(&Webhook::new("release", json!({}))).await;
    let query =
        format!("token={}&debounce=900&timeout=900&webhook={}/open/a", GitHub::WEBHOOK_SECRET, project.builder.url);
    reqwest::get(project.get_inbound_url(&format!("/call?{query}"))).await.unwrap().error_for_status().unwrap();
}

#[tokio::test]
#[ignore = "needs the pinned tools"]
async fn console_works_in_chromium() {
    let project = start_healthy_server().await;
    if std::env::var_os("SCREENSHOTS").is_some() {
        run_browser_script("screenshot", &project, json!({})).await;
    }
    add_faults(&project).await;
    let mut empty_project = Project::new().await;
    empty_project.write_config("");
    empty_project.start_server().await;
    let parameters = json!({
        "site": "blog",
        "emptyServerUrl": empty_project.url,
        "holdFile": project.directory.path().join("hold"),
        "firstCommit": project.github.first_commit,
    });
    run_browser_script("serve", &project, parameters).await;
}
