//! A gated site under `serve`, operated with the `headsync` command and the status page.

use headsync_fakes::Request;
use reqwest::StatusCode;
use reqwest::redirect::Policy;

use crate::harness::Project;

/// A browser session on the status page.
struct PageSession {
    client: reqwest::Client,
    url: String,
    cookie: String,
}

impl PageSession {
    async fn sign_in(project: &Project) -> Self {
        let client = reqwest::Client::builder().redirect(Policy::none()).no_proxy().build().unwrap();
        let request = client.post(format!("{}/sign-in", project.url)).body(format!("token={}", project.admin_token));
        let response = request.send().await.unwrap();
        let cookie = response.headers()["set-cookie"].to_str().unwrap().split(';').next().unwrap().to_owned();
        Self { client, url: project.url.clone(), cookie }
    }

    async fn get_page(&self, path: &str) -> String {
        let request = self.client.get(format!("{}/{path}", self.url)).header("cookie", &self.cookie);
        request.send().await.unwrap().text().await.unwrap()
    }

    /// Submits the first form of `page` whose button has the value `action`. Returns whether it succeeded.
    async fn submit_form(&self, page: &str, action: &str) -> bool {
        let form = page.split("<form").find(|form| form.contains(&format!("value=\"{action}\""))).unwrap();
        let fields = form.split("</form>").next().unwrap().split(" name=\"").skip(1).filter_map(|tail| {
            let (name, rest) = tail.split_once('"')?;
            Some(format!("{name}={}", rest.strip_prefix(" value=\"")?.split_once('"')?.0))
        });
        let request = self.client.post(format!("{}/act", self.url)).header("cookie", &self.cookie);
        let response = request.body(fields.collect::<Vec<_>>().join("&")).send().await.unwrap();
        assert_eq!(response.status(), StatusCode::SEE_OTHER);
        response.headers()["set-cookie"].to_str().unwrap().starts_with("headsync-result=true.")
    }
}

async fn wait_for_block(project: &Project, sha: &str, detail: &str) {
    let is_blocked = |row: &serde_json::Value| {
        let block = &row["blocked_by"];
        row["state"] == "blocked" && block["sha"] == sha && block["detail"].as_str().unwrap().contains(detail)
    };
    project.wait_for_row("docs", is_blocked).await;
}

async fn assert_output_contains(project: &Project, line: &str, expected: &[&str]) {
    let output = project.run_command(line).await;
    assert!(expected.iter().all(|part| output.contains(part)), "`{line}`: {output}");
    assert!(!output.contains(['\x1b', '\u{202e}']), "`{line}`: {output:?}");
}

#[tokio::test]
async fn operator_approves_rolls_back_pins_a_tag_and_pauses() {
    const CHECK_NAME: &str = "<i>lint</i>\x1b[2J\u{202e}";
    let mut project = Project::new().await;
    let repo_id = project.github.create_repo("acme/docs");
    let first = project.github.first_commit.clone();
    project.github.set_check_run(repo_id, &first, "build", "success");
    project.write_config(&project.format_site("docs", "acme/docs", "require = { checks = true, approval = true }"));
    project.start_server().await;
    wait_for_block(&project, &first, "approval").await;
    let approval = project.build_command(&format!("approve docs {}", &first[..7])).env("USER", "ada\x1b[2J").output();
    assert!(approval.await.unwrap().status.success());
    project.wait_until_live("docs", &first).await;

    let second = project.push_and_deliver(repo_id).await;
    project.github.deliver(&project.github.set_check_run(repo_id, &second, CHECK_NAME, "failure")).await;
    wait_for_block(&project, &second, "failed").await;
    let approve_command = format!("headsync approve docs {}", &second[..12]);
    assert_output_contains(&project, "status --behind", &["blocked", &second[..7], "<i>lint</i>"]).await;
    assert_output_contains(&project, "why docs", &["<i>lint</i>", "it needs an approval", &approve_command]).await;
    assert_output_contains(&project, "plan docs", &["Nothing would run.", "<i>lint</i>"]).await;
    let session = PageSession::sign_in(&project).await;
    let overview = session.get_page("").await;
    assert!(overview.contains("1 of 1 sites behind, held or blocked"), "{overview}");
    let page = session.get_page("site?name=docs").await;
    for html in [&overview, &page] {
        assert!(html.contains("&lt;i&gt;lint") && !html.contains("<i>"), "{html}");
    }

    project.github.deliver(&project.github.rerun_check(repo_id, &second, CHECK_NAME, "success")).await;
    wait_for_block(&project, &second, "approval").await;
    assert_output_contains(&project, "status docs --state blocked", &[&approve_command]).await;
    assert!(session.submit_form(&page, "approve").await);
    project.wait_until_live("docs", &second).await;

    let pinned = format!("Pinned to {}.", &first[..7]);
    assert_output_contains(&project, "rollback docs", &[&pinned, "`headsync resume docs`"]).await;
    project.wait_for_row("docs", |row| row["live"] == first).await;
    project.github.set_annotated_tag(repo_id, "v2.0.0", &second).unwrap();
    project.run_command("pin docs v2.0.0").await;
    project.wait_for_row("docs", |row| row["live"] == second).await;
    project.assert_fails("pin docs main", "or a tag of acme/docs").await;

    let page = session.get_page("site?name=docs").await;
    assert!(session.submit_form(&page, "rollback").await);
    assert!(!session.submit_form(&page, "rollback").await);
    project.wait_for_row("docs", |row| row["live"] == first).await;
    project.run_command("resume docs").await;
    // A commit that was rolled back needs a new approval.
    wait_for_block(&project, &second, "approval").await;
    project.run_command("approve docs v2.0.0").await;
    project.wait_until_live("docs", &second).await;
    let requests = project.builder.requests();
    assert_eq!(Vec::from_iter(requests.iter().map(Request::sha)), [&first, &second].repeat(3));

    project.assert_fails("pause docs --for soon", "is not a duration").await;
    assert_output_contains(&project, "pause docs --for 1s", &["paused", "resumes at"]).await;
    project.wait_until_live("docs", &second).await;
    let events = ["blocked", "approval_requested", "approved", "ada", "admin token", "rolled_back", "resumed"];
    assert_output_contains(&project, "history docs", &events).await;
}
