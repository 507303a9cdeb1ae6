//! Requests that GitHub and the builders reject or ignore, through the built command.

use headsync_fakes::{Ci, Installation, JobStatus, wait_until};
use serde_json::{Value, json};

use crate::app;
use crate::harness::{Project, TIMEOUT};
use crate::stack::{apply_to_stack, lock_stack};

const PREVIEW_WORKFLOW: &str = "previews = true\ntarget = { kind = 'github-workflow', workflow = 'deploy.yml', \
                                inputs = { sha = '{{sha}}', type = '{{type}}', pr = '{{pull_request}}' } }";
const PER_REF_CONCURRENCY_GROUP: &str =
    "concurrency:\n  group: ${{ github.workflow }}-${{ github.ref }}\n  cancel-in-progress: true";

/// Returns the problem that `doctor` reports for `check`, or `None` if that check passes or is not run.
async fn find_problem(project: &Project, check: &str) -> Option<String> {
    let findings: Vec<Value> = serde_json::from_slice(&project.run_unchecked("doctor --json").await.stdout).unwrap();
    findings.iter().find(|finding| finding["check"] == check)?["problem"].as_str().map(String::from)
}

async fn wait_for_detail(project: &Project, site: &str, expected: &str) -> Value {
    project.wait_for_row(site, |row| row["detail"].as_str().is_some_and(|detail| detail.contains(expected))).await
}

async fn create_ci_project(target_keys: impl FnOnce(&str) -> String) -> (Project, Ci) {
    let project = Project::new().await;
    let ci = Ci::start().await.unwrap();
    project.github.create_repo("acme/docs");
    project.write_file("ci", Ci::TOKEN);
    project.write_config(&project.format_site(
        "docs",
        "acme/docs",
        &format!("target = {{ {} }}", target_keys(&ci.url)),
    ));
    (project, ci)
}

fn format_jenkins_keys(url: &str) -> String {
    format!("kind = 'jenkins', url = '{url}/jenkins', job = 'web/docs', user = 'deployer', token.file = 'ci'")
}

fn format_gitlab_keys(url: &str) -> String {
    format!("kind = 'gitlab', url = '{url}', project = 'web/docs', trigger_token.file = 'ci', api_token.file = 'ci'")
}

#[tokio::test]
async fn private_key_is_accepted_in_each_encoding_or_error_names_cause() {
    let project = Project::new().await;
    project.write_config(app::install_app(&project));
    let pem = project.read_file("app.pem");
    let public_key = project.github.state().app_public_key.clone().unwrap();
    let lf_pem = pem.replace("\r\n", "\n");
    for key in [&pem, &lf_pem, &lf_pem.replace('\n', r"\n"), &json!(pem).to_string(), &lf_pem.replace('\n', " ")] {
        project.write_file("app.pem", key);
        project.run_command("check").await;
    }
    let encrypted_header = "KEY-----\nProc-Type: 4,ENCRYPTED\nDEK-Info: AES-128-CBC,00\n\nAAAA";
    for (key, cause) in [
        (public_key, "is a public key"),
        (lf_pem.replace("RSA PRIVATE", "ENCRYPTED PRIVATE"), "is encrypted"),
        (lf_pem.replacen("KEY-----\n", encrypted_header, 1), "is encrypted"),
        (lf_pem.replace("RSA PRIVATE", "OPENSSH PRIVATE"), "is an SSH key"),
        (lf_pem[..200].to_owned(), "is truncated"),
        ("secrets/app.pem".into(), "no -----BEGIN line"),
    ] {
        project.write_file("app.pem", &key);
        project.assert_fails("check", cause).await;
    }
}

#[tokio::test]
async fn private_key_in_pkcs8_form_is_accepted() {
    use aws_lc_rs::encoding::AsDer;
    use base64::prelude::{BASE64_STANDARD, Engine as _};

    let project = Project::new().await;
    project.write_config(app::install_app(&project));
    let key = aws_lc_rs::rsa::KeyPair::generate(aws_lc_rs::rsa::KeySize::Rsa2048).unwrap();
    let text = BASE64_STANDARD.encode(key.as_der().unwrap().as_ref());
    project.write_file("app.pem", &format!(r"-----BEGIN PRIVATE KEY-----\n{text}\n-----END PRIVATE KEY-----"));
    project.run_command("check").await;
}

#[tokio::test]
async fn ip_allow_list_error_is_reported_and_blocks_no_other_owner() {
    let mut project = Project::new().await;
    let names = ["locked/a", "locked/b", "locked/c", "locked/d", "acme/docs"];
    let repo_ids = names.map(|name| project.github.create_repo(name));
    project.write_config(&names.map(|name| project.format_site(&name.replace('/', "-"), name, "")).concat());
    project.start_server().await;
    project.wait_for_requests(5).await;

    project.github.state().ip_restricted_accounts.insert("locked".into());
    let lost_push = project.github.push(repo_ids[4], "main", "Lost").unwrap();
    let output = project.run_unchecked("sweep").await;
    assert!(String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).contains("IP allow list"));
    project.wait_for_deploy(lost_push.sha()).await;
    wait_for_detail(&project, "locked-a", "IP allow list").await;
}

#[tokio::test]
async fn ip_allow_list_error_is_reported_for_new_site_with_token_and_app() {
    for is_app in [false, true] {
        let mut project = Project::new().await;
        let credentials = if is_app { app::install_app(&project) } else { "" };
        project.github.state().installations.insert(6, Installation { account: "zeta".into(), suspended: false });
        project.github.state().ip_restricted_accounts.insert("acme".into());
        let sites = ["acme", "zeta"].map(|owner| {
            project.github.create_repo(&format!("{owner}/docs"));
            project.format_site(owner, &format!("{owner}/docs"), "")
        });
        project.write_config(&format!("{credentials}{}", sites.concat()));
        project.start_server().await;
        project.wait_for_state("zeta", "live").await;
        assert_eq!(wait_for_detail(&project, "acme", "IP allow list").await["state"], "unreachable");

        project.github.state().ip_restricted_accounts.clear();
        project.run_unchecked("sweep").await;
        project.wait_for_state("acme", "live").await;
    }
}

#[tokio::test]
async fn doctor_names_each_installation_that_has_not_accepted_a_permission() {
    let project = Project::new().await;
    let site = project.format_site("docs", "acme/docs", "report.as = 'status'");
    project.write_config(&format!("{}{site}", app::install_app(&project)));
    {
        let mut state = project.github.state();
        state.app["permissions"] = json!({ "contents": "read", "metadata": "read", "statuses": "write" });
        // `acme` is on the second page, and no site belongs to the other accounts.
        state.installations.clear();
        for id in 1..=101 {
            let account = if id == 101 { "Acme".into() } else { format!("other{id}") };
            state.installations.insert(id, Installation { account, suspended: false });
            state.accepted_permissions.insert(id, json!({ "contents": "read", "metadata": "read" }));
        }
    }
    let problem = find_problem(&project, "the permissions of the installation Acme").await;
    assert_eq!(problem.as_deref(), Some("it lacks access to statuses (write)"));
    assert_eq!(find_problem(&project, "the permissions of the installation other1").await, None);
}

#[tokio::test]
async fn doctor_checks_workflow_file_with_token_and_app() {
    for is_app in [false, true] {
        let project = Project::new().await;
        let credentials = if is_app { app::install_app(&project) } else { "" };
        project.github.create_repo("acme/docs");
        for (old, new, expected) in [
            ("", "", None),
            ("deploy.yml", "gone.yml", Some("acme/docs has no readable workflow gone.yml at main")),
            ("pr = ", "number = ", Some("it does not declare the input `number`")),
            ("sha = ", "callback = ", Some("it requires the input `sha`, which the target does not give")),
        ] {
            let site = project.format_site("docs", "acme/docs", &PREVIEW_WORKFLOW.replacen(old, new, 1));
            project.write_config(&format!("{credentials}{site}"));
            assert_eq!(find_problem(&project, "the workflow of `docs`").await.as_deref(), expected);
        }
        project.write_config(&format!("{credentials}{}", project.format_site("docs", "acme/docs", PREVIEW_WORKFLOW)));
        for (group, is_shared) in [(PER_REF_CONCURRENCY_GROUP, true), ("concurrency: deploy-${{ inputs.pr }}", false)] {
            project.github.state().workflow.extra_yaml = group.into();
            assert_eq!(find_problem(&project, "the concurrency group of `docs`").await.is_some(), is_shared);
        }
        assert!(project.github.state().writes.is_empty());
    }
}

/// `site` must have [`PREVIEW_WORKFLOW`] on `repo_id`, and its first deploy must be about to start.
async fn assert_preview_waits_for_production(project: &Project, site: &str, repo_id: u64) {
    project.github.state().workflow.cancels_in_progress = true;
    project.wait_for_state(site, "triggered").await;
    project.github.push(repo_id, "topic", "Edit").unwrap();
    project.github.deliver(&project.github.set_pull_request(repo_id, 7, "topic", true)).await;
    wait_for_detail(project, site, "concurrency group").await;
    assert_eq!(Vec::from_iter(project.github.state().writes.iter().map(|run| run.conclusion)), [None]);

    project.github.state().writes[0].conclusion = Some("success");
    let get_dispatch = async || project.github.state().writes.get(1).cloned();
    let dispatch = wait_until("the preview's dispatch", TIMEOUT, get_dispatch).await.unwrap().body;
    assert_eq!([&dispatch["ref"], &dispatch["inputs"]["pr"]], ["main", "7"]);
    project.github.state().writes[1].conclusion = Some("success");
    project.wait_for_row(site, |row| row["pull_request"] == 7 && row["state"] == "live").await;
}

#[tokio::test]
async fn preview_waits_for_production_in_shared_concurrency_group() {
    let mut project = Project::new().await;
    let repo_id = project.github.create_repo("acme/docs");
    project.github.state().workflow.extra_yaml = PER_REF_CONCURRENCY_GROUP.into();
    project.write_config(&project.format_site("docs", "acme/docs", PREVIEW_WORKFLOW));
    project.start_server().await;
    assert_preview_waits_for_production(&project, "docs", repo_id).await;
}

#[tokio::test]
#[ignore = "needs the emulator"]
async fn stack_serialises_concurrency_group_on_enterprise_server() {
    let (_lock, mut project) = lock_stack(560).await;
    project.github.enable_enterprise_server((3, 19));
    let repo_id = project.github.create_repo("acme/grouped");
    project.github.state().workflow.extra_yaml = PER_REF_CONCURRENCY_GROUP.into();
    project.write_config(&project.format_site("grouped", "acme/grouped", PREVIEW_WORKFLOW));
    apply_to_stack(&project, "apply").await;
    assert_preview_waits_for_production(&project, "grouped", repo_id).await;

    // A preview that is left open would be torn down during a later test.
    project.github.deliver(&project.github.set_pull_request(repo_id, 7, "topic", false)).await;
    let finish_teardown = async || project.github.state().writes.get_mut(2).map(|run| run.conclusion = Some("success"));
    wait_until("the teardown's dispatch", TIMEOUT, finish_teardown).await.unwrap();
    let is_torn_down = async || project.run_json("status grouped").await.get(1).is_none().then_some(());
    wait_until("the end of the teardown", TIMEOUT, is_torn_down).await.unwrap();
}

#[tokio::test]
async fn jenkins_job_that_lacks_the_parameter_is_never_built() {
    for declared in [vec!["OTHER"], vec![]] {
        let (mut project, ci) = create_ci_project(format_jenkins_keys).await;
        assert_eq!(find_problem(&project, "the target of `docs`").await, None);
        ci.state().jenkins_parameters = declared;
        assert!(find_problem(&project, "the target of `docs`").await.unwrap().contains("HEADSYNC_SHA"));
        project.start_server().await;
        wait_for_detail(&project, "docs", "does not declare the parameter HEADSYNC_SHA").await;
        assert!(ci.state().jobs.is_empty());
    }
}

#[tokio::test]
async fn jenkins_build_with_a_reused_queue_id_confirms_nothing() {
    let (mut project, ci) = create_ci_project(format_jenkins_keys).await;
    project.start_server().await;
    project.wait_for_state("docs", "triggered").await;
    ci.state().jobs[0].status = JobStatus::Succeeded;
    project.wait_until_live("docs", &project.github.first_commit).await;

    ci.state().jobs[0].has_queue_item = false;
    ci.state().next_queue_id = 0;
    let initial_request_count = ci.state().request_count;
    let head = project.push_and_deliver(1).await;
    // The trigger takes two requests. The second poll shows that the result of the first has been stored.
    let wait_for_polls = async || {
        let row = &project.run_json("status docs").await[0];
        assert_ne!(row["live"], head);
        (ci.state().request_count >= initial_request_count + 4).then_some(())
    };
    wait_until("two polls of the queue item", TIMEOUT, wait_for_polls).await.unwrap();
    ci.state().jobs[1].status = JobStatus::Succeeded;
    project.wait_until_live("docs", &head).await;
}

#[tokio::test]
async fn gitlab_project_that_forbids_variables_is_reported_with_fix() {
    let (mut project, ci) = create_ci_project(format_gitlab_keys).await;
    assert_eq!(find_problem(&project, "the target of `docs`").await, None);
    ci.state().forbids_pipeline_variables = true;
    assert!(find_problem(&project, "the target of `docs`").await.unwrap().contains("spec:inputs"));
    project.start_server().await;
    wait_for_detail(&project, "docs", "spec:inputs").await;
}

#[tokio::test]
async fn error_response_body_is_in_status_with_secret_url_masked() {
    let mut project = Project::new().await;
    project.github.create_repo("acme/docs");
    project.write_file("hook", &format!("{}/open/canary-hook-token", project.builder.url));
    project.builder.set_response(402, &[]);
    project.builder.set_response_body("No build minutes left\r\nfor /open/canary-hook-token");
    project.write_config(&project.format_site("docs", "acme/docs", "target = { kind = 'hook', url.file = 'hook' }"));
    project.start_server().await;
    let row = project.wait_for_state("docs", "retrying").await;
    assert_eq!(row["detail"], "the target answered 402 Payment Required: No build minutes left for ***");
    assert!(!(project.export_store().await + &project.read_file("log")).contains("canary-hook-token"));
}
