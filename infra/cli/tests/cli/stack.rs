//! `template.yaml` on ministack, with IAM enforced and the real binaries as its functions.
//! The stack has one configuration, so these tests run one at a time.

mod admin;
mod lifecycle;
mod permissions;
mod secrets;

use std::time::Duration;

use headsync_aws_api::{AwsClient, AwsRequest, ParameterStore, Protocol, SQS, Service};
use headsync_fakes::{Builder, GitHub, wait_until};
use serde_json::{Value, json};
use tokio::sync::{Mutex, MutexGuard};

use crate::app;
use crate::aws_calls::call_operation;
use crate::harness::{Project, TIMEOUT, TWO_QUICK_ATTEMPTS, get_env_var, get_tool_path};

/// How long a receiver may use its cached configuration.
const RECEIVER_CONFIG_MAX_AGE: Duration = Duration::from_secs(10);

/// Held by each test that uses the stack, or that loads the machine enough to starve the emulator.
pub static MACHINE_LOCK: Mutex<()> = Mutex::const_new(());

/// Waits for exclusive use of the stack, and returns a project that addresses it. The stack keeps the repos of
/// earlier tests, so each test has its own `first_repo_id`.
pub async fn lock_stack(first_repo_id: u64) -> (MutexGuard<'static, ()>, Project) {
    let lock = MACHINE_LOCK.lock().await;
    let mut project = Project::new().await;
    project.url = get_env_var("HEADSYNC_URL");
    project.admin_token = get_env_var("HEADSYNC_ADMIN_TOKEN");
    project.github.state().hook_url = get_env_var("HEADSYNC_WEBHOOK_URL");
    project.github.state().next_repo_id = first_repo_id;
    (lock, project)
}

/// Runs the `apply` command `line`, and restarts the emulated receivers, which discards their cached configuration.
pub async fn apply_to_stack(project: &Project, line: &str) {
    project.run_command(line).await;
    let mut python = tokio::process::Command::new(get_tool_path("emulator/bin/python"));
    assert!(python.args(["-c", include_str!("restart_receivers.py")]).status().await.unwrap().success());
}

/// Runs the `apply` command `line`, and lets the receivers' cached configuration expire, as in production.
pub async fn apply_and_wait_for_cache_expiry(project: &Project, line: &str) {
    project.run_command(line).await;
    // The elapsed time is the subject: it bounds the cache's age in every receiver.
    tokio::time::sleep(RECEIVER_CONFIG_MAX_AGE).await;
}

/// An SQS queue that receives each event that headsync puts on an EventBridge bus.
pub struct EventQueue {
    client: AwsClient,
    url: Value,
}

impl EventQueue {
    /// Creates the bus and the queue, both with the name `name`.
    pub async fn create(name: &str) -> Self {
        const EVENTBRIDGE: Service = Service {
            id: "EventBridge",
            endpoint_prefix: "events",
            signing_name: "events",
            protocol: Protocol::Json { version: "1.1", target_prefix: "AWSEvents" },
        };
        let client = AwsClient::default();
        let policy = json!({ "Statement": [{ "Effect": "Allow", "Principal": "*", "Action": "sqs:SendMessage", "Resource": "*" }] });
        let input = json!({ "QueueName": name, "Attributes": { "Policy": policy.to_string() } });
        let url = call_operation(&client, &SQS, "CreateQueue", input).await["QueueUrl"].take();
        let targets = json!([{ "Id": "queue", "Arn": format!("arn:aws:sqs:us-east-1:000000000000:{name}") }]);
        for (operation, input) in [
            ("CreateEventBus", json!({ "Name": name })),
            ("PutRule", json!({ "Name": "all", "EventBusName": name, "EventPattern": r#"{"source":["headsync"]}"# })),
            ("PutTargets", json!({ "Rule": "all", "EventBusName": name, "Targets": targets })),
        ] {
            client.send(AwsRequest::operation(&EVENTBRIDGE, operation, &input)).await.unwrap();
        }
        Self { client, url }
    }

    /// Returns the next event of `detail_type`, and discards the events before it.
    pub async fn wait_for_event(&self, detail_type: &str) -> Value {
        let receive_event = async || {
            let input = json!({ "QueueUrl": self.url, "VisibilityTimeout": 900 });
            let output = call_operation(&self.client, &SQS, "ReceiveMessage", input).await;
            let event: Value = serde_json::from_str(output["Messages"][0]["Body"].as_str()?).unwrap();
            (event["detail-type"] == detail_type).then_some(event)
        };
        wait_until(detail_type, TIMEOUT, receive_event).await.unwrap()
    }
}

#[tokio::test]
#[ignore = "needs the emulator"]
async fn stack_completes_deploy_lifecycle() {
    let (_lock, project) = lock_stack(100).await;
    let repo_id = project.github.create_repo("acme/lifecycle");
    project.write_config(&project.format_site("lifecycle", "acme/lifecycle", TWO_QUICK_ATTEMPTS));
    apply_and_wait_for_cache_expiry(&project, "apply").await;
    project.wait_for_state("lifecycle", "live").await;
    project.verify_deploy_lifecycle("lifecycle", repo_id).await;

    let export = project.export_store().await;
    assert!(
        export.contains("lifecycle")
            && [GitHub::TOKEN, GitHub::WEBHOOK_SECRET, Builder::SECRET].iter().all(|secret| !export.contains(secret))
    );
}

#[tokio::test]
#[ignore = "needs the emulator"]
async fn stack_site_add_changes_no_secret_of_another_site() {
    let (_lock, project) = lock_stack(250).await;
    let target = "target = { kind = 'hook', url.file = 'hook' }";
    let prepare_site_add = |name: &str, hook: &str| {
        project.write_file("hook", &format!("{}/open/{hook}", project.builder.url));
        project.write_file("site.toml", &format!("name = '{name}'\nrepo = 'acme/{name}'\n{target}"));
        "site add site.toml"
    };
    prepare_site_add("shop", "shop");
    project.write_config(&project.format_site("shop", "acme/shop", target));
    project.run_command("apply").await;
    project.assert_fails(prepare_site_add("blog", "blog"), "is in use with another value").await;
    project.assert_fails(prepare_site_add("shop", "blog"), "comes from the configuration file").await;
    project.run_command(prepare_site_add("blog", "shop")).await;
    project.run_command("site remove blog").await;
}

#[tokio::test]
#[ignore = "needs the emulator"]
async fn stack_rejects_unsupported_config() {
    let (_lock, mut project) = lock_stack(200).await;
    ParameterStore::new(AwsClient::default()).put_parameter("/not-granted", "x", None).await.unwrap();
    let format_small_site = |n| format!("[[site]]\nname = 's{n}'\nrepo = 'a/{n}'\ntarget.kind = 'eventbridge'\n");
    for (tables, cause) in [
        (
            project.format_site("a", "acme/a", "target = { kind = 'command', argv = ['true'] }"),
            "only under `headsync serve`",
        ),
        (
            project.format_site("a", "acme/a", "target = { kind = 'eventbridge', bus = 'missing' }"),
            "\"missing\" does not exist",
        ),
        (
            project.format_site("a", "acme/a", "target = { kind = 'eventbridge', timeout = '6m' }"),
            "at most five minutes",
        ),
        ("[reconcile]\ninterval = '5s'".into(), "at least a minute"),
        (
            format!("#{}", " ".repeat(1_000_000)),
            "1000000 bytes of configuration: use a pattern, or deploy it with `--set Size=large`",
        ),
        ((0..=10_000).map(format_small_site).collect(), "memory for 10000 sites"),
        ("token = { env = 'NOWHERE' }".into(), "is not set"),
        ("token = { ssm = '/not-granted' }".into(), "belongs under /headsync/headsync/worker/"),
        ("token = { ssm = '/headsync/headsync/receiver/token' }".into(), "must be under /headsync/headsync/worker/"),
    ] {
        project.write_config(&tables);
        project.assert_fails("apply", cause).await;
    }
    project.admin_token = "wrong".into();
    project.assert_fails("status", "missing or wrong").await;
}

#[tokio::test]
#[ignore = "needs the emulator"]
async fn eventbridge_target_works_on_stack_and_server() {
    let (_lock, stack) = lock_stack(300).await;
    let event_queue = EventQueue::create("deploys").await;

    for (mut project, is_stack) in [(stack, true), (Project::new().await, false)] {
        let repo_id = project.github.create_repo("acme/events");
        project.write_config(&project.format_site(
            "events",
            "acme/events",
            "target = { kind = 'eventbridge', bus = 'deploys' }",
        ));
        if is_stack {
            _ = project.run_command("apply").await
        } else {
            project.start_server().await
        }
        project.wait_for_state("events", "triggered").await;
        assert_eq!(event_queue.wait_for_event("deploy").await["detail"]["repo_id"], repo_id);
    }
}

/// The emulator takes about ten minutes for 1,000 repos, so that size needs `HEADSYNC_TEST_REPOS`.
#[tokio::test]
#[ignore = "needs the emulator"]
async fn stack_sweeps_a_fleet() {
    let repo_count = std::env::var("HEADSYNC_TEST_REPOS").map_or(150, |count| count.parse().unwrap());
    let (_lock, project) = lock_stack(1000).await;
    project.write_config(&format!("{}{}", app::install_app(&project), project.format_site("fleet", "acme/r*", "")));
    for number in 0..repo_count {
        project.github.create_repo(&format!("acme/r{number}"));
    }
    project.run_command("apply").await;
    app::verify_fleet_sweep(&project, repo_count).await;
}
