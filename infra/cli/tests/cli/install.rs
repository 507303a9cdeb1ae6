//! Installation: `init`, `doctor`, `apply`, and `deploy` on the emulator.

use std::path::Path;
use std::process::Stdio;

use headsync_fakes::{Fault, GitHub};
use serde_json::json;
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::process::Command;

use crate::app;
use crate::harness::{Project, get_env_var};
use crate::stack::lock_stack;

/// Runs `doctor`, asserts that each failed check names a fix, and returns the names of the failed checks.
async fn list_failed_checks(project: &Project) -> Vec<String> {
    let findings: Vec<serde_json::Value> =
        serde_json::from_slice(&project.run_unchecked("doctor --json").await.stdout).unwrap();
    let failed =
        findings.iter().filter(|finding| finding["ok"] == false).inspect(|finding| assert!(finding["fix"].is_string()));
    failed.map(|finding| finding["check"].as_str().unwrap().to_owned()).collect()
}

/// Creates the repo `acme/docs`, and returns the `init` command line for it.
fn prepare_init(project: &Project, flags: &str) -> String {
    project.github.create_repo("acme/docs");
    format!("init --repo acme/docs --target {}/open/ --api-url {}{flags}", project.builder.url, project.github.url)
}

async fn start_initialised_server(project: &mut Project) {
    project.admin_token = project.read_file("secrets/admin-token").trim().into();
    project.start_server().await;
    project.wait_for_state("docs", "live").await;
}

#[tokio::test]
async fn doctor_reports_each_missing_setup_step_and_starts_no_build() {
    let mut project = Project::new().await;
    project.run_command(&prepare_init(&project, "")).await;
    let foreign_hook = json!({ "active": true, "config": { "url": "https://builder.invalid/hooks/github" } });
    project.github.state().hooks.push(foreign_hook);
    assert_eq!(list_failed_checks(&project).await, ["the webhook of acme/docs", "the admin API"]);
    project.github.state().hooks.clear();
    assert!(project.builder.requests().is_empty());

    start_initialised_server(&mut project).await;
    for _ in 0..2 {
        project.run_command(&format!("init --webhook-url {}", project.get_inbound_url("/github"))).await;
    }
    let [hook] = project.github.state().hooks.clone().try_into().unwrap();
    assert_eq!(
        [&hook["config"]["secret"], &hook["events"]],
        [&json!(project.read_file("secrets/webhook").trim()), &json!(["push", "repository"])]
    );
    assert_eq!(list_failed_checks(&project).await, [""; 0]);

    project.github.fail_to_deliver(&project.github.push(1, "other", "Edit").unwrap());
    project.write_file("headsync.toml", &(project.read_file("headsync.toml") + "previews = true\nbranch = 'gone'"));
    assert_eq!(
        list_failed_checks(&project).await,
        ["the branch of `docs`, and the quota", "the events of acme/docs", "the latest delivery of acme/docs"]
    );
}

#[tokio::test]
async fn token_creates_no_webhook_for_pattern_over_all_owners() {
    let project = Project::new().await;
    project.write_config(&project.format_site("all", "*/*", ""));
    assert!(project.run_command("init --webhook-url https://headsync.invalid/github").await.contains("only an App"));
    assert!(project.github.state().hooks.is_empty());
}

#[tokio::test]
async fn doctor_reports_missing_command_program() {
    let project = Project::new().await;
    project.github.create_repo("acme/docs");
    std::os::unix::fs::symlink("/bin/sh", project.directory.path().join("deploy.sh")).unwrap();
    let site = |name: &str, program: &str| {
        project.format_site(name, "acme/docs", &format!("target = {{ kind = 'command', argv = ['{program}'] }}"))
    };
    project.write_config(&[site("a", "./deploy.sh"), site("b", "sh"), site("c", "./deplyo.sh")].concat());
    let failed = list_failed_checks(&project).await;
    assert_eq!(Vec::from_iter(failed.iter().filter(|check| check.contains("target"))), ["the target of `c`"]);
}

#[tokio::test]
async fn check_rejects_malformed_signing_secret() {
    let project = Project::new().await;
    project.write_file("rules", "DROP");
    project.write_file("signing", "whsec_not base64");
    for (table, keys) in [("[router]", "rules = 'rules'"), ("[call]", "token.env = 'DEPLOY_SECRET'")] {
        project.write_config(&format!("{table}\n{keys}\nsecret.file = 'signing'"));
        project.assert_fails("check", &format!("{table}: its secret starts with `whsec_`")).await;
    }
}

#[tokio::test]
async fn webhook_failure_for_one_owner_does_not_block_other_owners() {
    let project = Project::new().await;
    project.github.create_repo("acme/docs");
    project
        .write_config(&(project.format_site("docs", "acme/docs", "") + &project.format_site("theirs", "person/*", "")));
    project.github.state().faults.push_back(Fault { status: 404, ..Fault::default() });
    project
        .assert_fails("init --webhook-url https://headsync.invalid/github", "cannot add a webhook to orgs/person")
        .await;
    assert_eq!(project.github.state().hooks.len(), 1);
}

#[tokio::test]
async fn init_creates_app_with_minimal_permissions() {
    let mut project = Project::new().await;
    app::install_app(&project);
    project.github.state().app_private_key = project.read_file("app.pem");
    let mut init = project
        .build_command(&prepare_init(&project, " --app --org acme"))
        .stdout(Stdio::null())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    let line = BufReader::new(init.stderr.as_mut().unwrap()).lines().next_line().await.unwrap().unwrap();

    let browser = reqwest::Client::builder().user_agent("a browser").build().unwrap();
    let form = browser.get(line.rsplit(' ').next().unwrap()).send().await.unwrap().text().await.unwrap();
    let get_attribute = |name: &str| {
        form.split_once(&format!("{name}=\"")).unwrap().1.split('"').next().unwrap().replace("&quot;", "\"")
    };
    let body =
        form_urlencoded::Serializer::new(String::new()).append_pair("manifest", &get_attribute("value")).finish();
    assert!(get_attribute("action").contains("/organizations/acme/settings/apps/new?state="));
    _ = browser.post(get_attribute("action")).body(body).send().await;
    assert!(init.wait().await.unwrap().success());
    assert_eq!(project.github.state().app["permissions"], json!({ "contents": "read", "metadata": "read" }));
    assert_eq!(project.read_file("secrets/webhook").trim(), GitHub::WEBHOOK_SECRET);

    start_initialised_server(&mut project).await;
    assert_eq!(list_failed_checks(&project).await, ["the webhook of the App"]);
    project.run_command(&format!("init --webhook-url {}", project.get_inbound_url("/github"))).await;
    project.write_file("headsync.toml", &(project.read_file("headsync.toml") + "report.as = 'status'"));
    assert_eq!(list_failed_checks(&project).await, ["the App's permissions"]);

    project.write_file("headsync.toml", &project.read_file("headsync.toml").replace("acme/docs", "acme/dosc"));
    project.run_command("apply").await;
    project.wait_for_state("docs", "unreachable").await;
    assert_eq!(list_failed_checks(&project).await, ["the App's permissions", "the site `docs`"]);
}

#[tokio::test]
async fn apply_prints_changes_and_build_count() {
    let project = Project::start_with_docs_site("").await;
    let sites = [("copy", "acme/docs", ""), ("calm", "acme/docs", "first_sight = 'adopt'"), ("all", "acme/*", "")];
    project.write_config(&format!(
        "lag_window = '3s'\n{}",
        sites.map(|(name, repo, keys)| project.format_site(name, repo, keys)).concat()
    ));
    let changes = "Added: all, calm, copy\nChanged: [github]\nRemoved: docs\nThat starts 1 build.\n";
    assert_eq!(project.run_command("apply --dry").await, format!("{changes}Nothing was applied: still version 1.\n"));
    assert_eq!(project.run_command("apply").await, format!("{changes}Applied version 2.\n"));
    project.wait_for_state("all", "adopted").await;
    project.wait_for_state("copy", "live").await;
    assert_eq!(project.builder.request_count(), 2);
}

/// Packages the debug binaries, and returns the archive's path.
pub async fn create_release_archive() -> String {
    let binary_directory = Path::new(env!("CARGO_BIN_EXE_headsync")).parent().unwrap();
    let mut release = Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/../release"));
    let output = release.arg(binary_directory).output().await.unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap().trim().into()
}

/// Updates the emulator's stack, and returns the command's output. SAM and cargo need the inherited environment.
async fn run_deploy(project: &Project, program: &Path, options: &[&str]) -> String {
    let base_command = project.build_command("");
    let mut deploy = Command::new(program);
    deploy.envs(base_command.as_std().get_envs().filter_map(|(name, value)| Some((name, value?))));
    deploy.env("SAM_CLI_POLL_DELAY", "0.2").current_dir(project.directory.path());
    deploy.args(["deploy", "--s3-bucket", "headsync", "--admin-url", &get_env_var("HEADSYNC_URL")]).args(options);
    let output = deploy.output().await.unwrap();
    let output_text = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    assert!(output.status.success() && output_text.contains("on.aws/github"), "{output_text}");
    output_text
}

#[tokio::test]
#[ignore = "needs the emulator"]
async fn release_archive_deploys_outside_checkout_and_is_idempotent() {
    let (_lock, project) = lock_stack(900).await;
    let mut tar = Command::new("tar");
    tar.args(["-xzf", &create_release_archive().await, "--strip-components", "1"]);
    assert!(tar.current_dir(project.directory.path()).status().await.unwrap().success());
    assert!(project.read_file("completions/headsync.bash").contains("redeploy"));

    project.github.create_repo("acme/archived");
    project.write_config(&project.format_site("archived", "acme/archived", ""));
    let program = project.directory.path().join("headsync");
    run_deploy(&project, &program, &["--no-apply", "--set", "MaxRouteWorkers=3"]).await;
    for expected in ["That starts 1 build", "The file is unchanged"] {
        let output = run_deploy(&project, &program, &[]).await;
        assert!(output.contains(expected) && output.contains("and MaxRouteWorkers=3,"), "{output}");
    }
    project.wait_for_state("archived", "live").await;
}

#[tokio::test]
#[ignore = "needs the emulator, and runs only with HEADSYNC_TEST_CHECKOUT=1, because it makes a release build"]
async fn checkout_builds_with_cargo_lambda_and_deploys() {
    if std::env::var_os("HEADSYNC_TEST_CHECKOUT").is_none() {
        return;
    }
    let (_lock, project) = lock_stack(910).await;
    project.github.create_repo("acme/built");
    project.write_config(&project.format_site("built", "acme/built", ""));
    let template_path = concat!(env!("CARGO_MANIFEST_DIR"), "/../../template.yaml");
    let output = run_deploy(&project, env!("CARGO_BIN_EXE_headsync").as_ref(), &["--template", template_path]).await;
    assert!(output.contains("RustCargoLambdaBuilder") && output.contains("That starts 1 build"), "{output}");
    project.wait_for_state("built", "live").await;

    let push = project.github.push(910, "main", "Edit").unwrap();
    assert_eq!(project.github.deliver(&push).await, 202);
    project.wait_until_live("built", push.sha()).await;
}
