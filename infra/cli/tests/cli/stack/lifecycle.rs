//! Stacks beside the shared one: an update from the released template, a restore, and the optional parameters.

use std::collections::BTreeMap;
use std::process::{Command, Output};

use headsync_aws_api::{AwsClient, AwsRequest, Protocol, Service};
use headsync_fakes::{Forge, GitLab};
use serde_json::{Value, json};

use super::MACHINE_LOCK;
use crate::archives::download_index_file;
use crate::harness::{Project, get_env_var, get_tool_path};

/// Deleted when it is dropped, because other tests expect the emulator to have one function of each kind.
struct ExtraStack {
    name: &'static str,
    variables: BTreeMap<String, String>,
}

impl ExtraStack {
    fn create(name: &'static str, operation: &str, parameters: &[String]) -> Self {
        let mut stack = Self { name, variables: BTreeMap::new() };
        stack.submit_operation(operation, parameters);
        stack
    }

    fn submit_operation(&mut self, operation: &str, parameters: &[String]) {
        let output = self.run_control_script(operation, parameters);
        assert!(output.status.success(), "{operation}: {}", String::from_utf8_lossy(&output.stderr));
        self.variables = serde_json::from_slice(&output.stdout).unwrap();
    }

    fn run_control_script(&self, operation: &str, parameters: &[String]) -> Output {
        let mut python = Command::new(get_tool_path("emulator/bin/python"));
        python.args(["-c", include_str!("stack_control.py"), operation, self.name]).args(parameters);
        python.env("PYTHONPATH", concat!(env!("CARGO_MANIFEST_DIR"), "/../tools")).output().unwrap()
    }

    fn connect_project(&self, project: &mut Project) {
        project.url.clone_from(&self.variables["HEADSYNC_URL"]);
        project.admin_token.clone_from(&self.variables["HEADSYNC_ADMIN_TOKEN"]);
        project.github.state().hook_url.clone_from(&self.variables["HEADSYNC_WEBHOOK_URL"]);
    }

    fn format_adoption_parameters(&self) -> [String; 2] {
        [
            format!("ExistingTableName={}", self.variables["HEADSYNC_TABLE"]),
            format!("ExistingKeyArn={}", self.variables["HEADSYNC_KEY_ARN"]),
        ]
    }
}

impl Drop for ExtraStack {
    fn drop(&mut self) {
        let output = self.run_control_script("delete", &[]);
        assert!(output.status.success() || std::thread::panicking(), "{}", String::from_utf8_lossy(&output.stderr));
    }
}

/// Returns a project whose site `relocated` has deployed two commits, and is pinned to the first.
async fn create_pinned_project(stack: &ExtraStack) -> Project {
    let mut project = Project::new().await;
    stack.connect_project(&mut project);
    let repo_id = project.github.create_repo("acme/relocated");
    project.write_config(&project.format_site("relocated", "acme/relocated", ""));
    project.run_command("apply").await;
    project.wait_for_state("relocated", "live").await;
    project.wait_until_live("relocated", &project.push_and_deliver(repo_id).await).await;
    project.run_command(&format!("pin relocated {}", project.github.first_commit)).await;
    project.wait_for_row("relocated", |row| row["live"] == project.github.first_commit).await;
    project
}

async fn read_site_state(project: &Project) -> Value {
    let row = project.run_json("status relocated").await[0].take();
    assert_eq!(row["state"], "pinned");
    json!({ "live": row["live"], "sequence": row["sequence"], "history": project.run_json("history relocated").await })
}

/// Ends the pin, and returns the `sequence` of the resulting deploy.
async fn resume_site(project: &Project) -> u64 {
    let request_count = project.builder.request_count();
    project.run_command("resume relocated").await;
    project.wait_for_requests(request_count + 1).await[request_count].payload["sequence"].as_u64().unwrap()
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs the emulator"]
async fn stack_keeps_its_state_through_an_update_from_the_release_and_an_adoption_of_its_own_table() {
    let _lock = MACHINE_LOCK.lock().await;
    let mut stack = ExtraStack::create("updated", "create-released", &[]);
    let released_variables = stack.variables.clone();
    stack.submit_operation("update", &[]);
    for (name, expected) in &released_variables {
        assert_eq!(&stack.variables[name], expected, "{name}");
    }

    let project = create_pinned_project(&stack).await;
    let (expected_state, expected_variables) = (read_site_state(&project).await, stack.variables.clone());
    stack.submit_operation("update", &stack.format_adoption_parameters());
    assert_eq!(stack.variables, expected_variables);
    assert_eq!(read_site_state(&project).await, expected_state);
    assert_eq!(resume_site(&project).await, expected_state["sequence"].as_u64().unwrap() + 1);
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs the emulator"]
async fn stack_on_a_restored_table_deploys_its_pin_again_and_repeats_no_sequence() {
    let _lock = MACHINE_LOCK.lock().await;
    let mut stack = ExtraStack::create("rewound", "create", &[]);
    let project = create_pinned_project(&stack).await;
    stack.submit_operation("copy-table", &["name=earlier-state".into()]);
    let lost_sequence = resume_site(&project).await;

    let request_count = project.builder.request_count();
    let [_, key_parameter] = stack.format_adoption_parameters();
    stack.submit_operation("update", &["ExistingTableName=earlier-state".into(), key_parameter]);
    project.run_command("sweep").await;
    let payload = project.wait_for_requests(request_count + 1).await.remove(request_count).payload;
    assert_eq!(payload["sha"], project.github.first_commit);
    assert!(payload["sequence"].as_u64().unwrap() > lost_sequence + 1, "{payload}");
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs the emulator"]
async fn stack_beside_another_is_restored_by_adoption_after_its_deletion() {
    let _lock = MACHINE_LOCK.lock().await;
    let deleted_stack = ExtraStack::create("restored", "create", &[]);
    let mut project = create_pinned_project(&deleted_stack).await;
    let expected_state = read_site_state(&project).await;
    project.run_command("backup backup").await;

    project.url = get_env_var("HEADSYNC_URL");
    project.admin_token = get_env_var("HEADSYNC_ADMIN_TOKEN");
    assert!(!project.run_command("status").await.contains("relocated"));

    let parameters = deleted_stack.format_adoption_parameters();
    drop(deleted_stack);
    let stack = ExtraStack::create("restored", "create", &parameters);
    stack.connect_project(&mut project);
    assert_eq!(read_site_state(&project).await, expected_state);
    let last_sequence = resume_site(&project).await;
    assert_eq!(last_sequence, expected_state["sequence"].as_u64().unwrap() + 1);
    project.wait_until_live("relocated", &project.push_and_deliver(1).await).await;

    // Without the table, the backup restores the pin and the history, and `sequence` skips the later deploys.
    drop(stack);
    let stack = ExtraStack::create("restored", "create", &[]);
    stack.connect_project(&mut project);
    let request_count = project.builder.request_count();
    project.run_command("import backup/export.jsonl").await;
    project.run_command("apply").await;
    let payload = project.wait_for_requests(request_count + 1).await.remove(request_count).payload;
    assert_eq!(payload["sha"], project.github.first_commit);
    assert!(payload["sequence"].as_u64().unwrap() > last_sequence + 1, "{payload}");
    let history = read_site_state(&project).await["history"].take();
    for entry in expected_state["history"].as_array().unwrap() {
        assert!(history.as_array().unwrap().contains(entry), "{entry} is not in {history}");
    }
}

async fn create_kms_key() -> String {
    const KMS: Service = Service {
        id: "KMS",
        endpoint_prefix: "kms",
        signing_name: "kms",
        protocol: Protocol::Json { version: "1.1", target_prefix: "TrentService" },
    };
    let request = AwsRequest::operation(&KMS, "CreateKey", &json!({}));
    let response: Value = AwsClient::default().call(request).await.unwrap();
    response["KeyMetadata"]["Arn"].as_str().unwrap().to_owned()
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs the emulator"]
async fn stack_with_iam_authentication_and_a_kms_key_serves_archives_without_a_signature() {
    let _lock = MACHINE_LOCK.lock().await;
    let parameters = ["AdminAuth=iam".into(), format!("KmsKeyArn={}", create_kms_key().await)];
    let stack = ExtraStack::create("hardened", "create", &parameters);
    let mut project = Project::new().await;
    stack.connect_project(&mut project);
    let client = reqwest::Client::new();
    let get_status_code = async |base_url: &str| {
        let request = client.get(format!("{base_url}api/status")).bearer_auth(&stack.variables["HEADSYNC_ADMIN_TOKEN"]);
        request.send().await.unwrap().status()
    };
    assert_eq!(get_status_code(&project.url).await, 403);

    let forge = GitLab::start().await.unwrap();
    forge.create_repo("acme/docs").await.unwrap();
    let sha = forge.push("acme/docs", "main", "Archived").await.unwrap();
    project.write_file("token", forge.get_token());
    let source = format!("name = 'forge'\nkind = 'gitlab'\nurl = '{}'\ntoken.file = 'token'", forge.get_url());
    let target =
        format!("kind = 'http', url = '{}', secret.env = 'DEPLOY_SECRET', archive = true", project.builder.url);
    let site = project.format_site("docs", "acme/docs", &format!("source = 'forge'\ntarget = {{ {target} }}"));
    project.write_config(&format!("[[source]]\n{source}\n{site}"));
    project.extra_variables.insert("HEADSYNC_SIGV4_URL", project.url.clone());
    project.run_command("apply").await;

    let archive_url = project.wait_for_deploy(&sha).await.payload["archive_url"].take();
    let archive_url: url::Url = archive_url.as_str().unwrap().parse().unwrap();
    let url_id = archive_url.host_str().unwrap().split('.').next().unwrap();
    let base_url = format!("{}/_aws/lambda-url/{url_id}", get_env_var("AWS_ENDPOINT_URL"));
    assert_eq!(download_index_file(&format!("{base_url}{}", archive_url.path())).await, "Archived");
    assert_eq!(get_status_code(&format!("{base_url}/")).await, 404);
}
