//! References to Secrets Manager, and the sender's address behind a function URL.

use headsync_aws_api::{AwsClient, AwsRequest, Protocol, Service};
use headsync_fakes::{Builder, GitHub, compute_signature};
use serde_json::json;

use super::{apply_to_stack, lock_stack};
use crate::harness::Project;

const SECRETS_MANAGER: Service = Service {
    id: "Secrets Manager",
    endpoint_prefix: "secretsmanager",
    signing_name: "secretsmanager",
    protocol: Protocol::Json { version: "1.1", target_prefix: "secretsmanager" },
};

fn write_site(project: &Project, secret: &str) {
    let target = format!("target = {{ kind = 'http', url = '{}/managed', secret = {secret} }}", project.builder.url);
    project.write_config(&project.format_site("managed", "acme/managed", &target));
}

#[tokio::test]
#[ignore = "needs the emulator"]
async fn secrets_manager_reference_works_on_stack_and_server() {
    let (_lock, stack) = lock_stack(4100).await;
    for name in ["headsync/headsync/worker/deploy", "headsync/headsync/receiver/deploy"] {
        let input = json!({ "Name": name, "SecretString": json!({ "signing": Builder::SECRET }).to_string() });
        AwsClient::default().send(AwsRequest::operation(&SECRETS_MANAGER, "CreateSecret", &input)).await.unwrap();
    }
    for (secret, cause) in [
        ("'headsync/headsync/receiver/deploy'", "must be under headsync/headsync/worker/"),
        ("'headsync/headsync/worker/absent'", "is not set"),
        ("'headsync/headsync/worker/deploy', key = 'absent'", "has no field \"absent\""),
    ] {
        write_site(&stack, &format!("{{ secrets_manager = {secret} }}"));
        stack.assert_fails("apply", cause).await;
    }

    for (mut project, is_stack) in [(stack, true), (Project::new().await, false)] {
        project.github.create_repo("acme/managed");
        write_site(&project, "{ secrets_manager = 'headsync/headsync/worker/deploy', key = 'signing' }");
        if is_stack {
            project.run_command("apply").await;
        } else {
            project.start_server().await;
        }
        // The builder refuses a request whose signature is invalid.
        project.wait_for_state("managed", "live").await;
        assert!(!project.export_store().await.contains(Builder::SECRET));
    }
}

/// The emulator's peer address is loopback, which is a trusted proxy.
#[tokio::test]
#[ignore = "needs the emulator"]
async fn stack_ignores_the_forwarded_header() {
    let (_lock, project) = lock_stack(4150).await;
    project.write_config("[inbound]\nonly_github = true\nproxies = ['198.51.100.0/24']");
    project.assert_fails("apply", "`proxies` needs `proxy_header").await;

    for (header_name, value, expected_status) in
        [("x-forwarded-for", "192.0.2.7", 403), ("cloudfront-viewer-address", "192.0.2.7:443", 200)]
    {
        project.write_config(&format!("[inbound]\nonly_github = true\nproxy_header = '{header_name}'"));
        apply_to_stack(&project, "apply").await;
        project.run_command("sweep").await;
        let request = reqwest::Client::new().post(project.get_inbound_url("/github")).header(header_name, value);
        let request = request.header("x-github-event", "ping").header("x-github-delivery", "1").body("{}");
        let request = request.header("x-hub-signature-256", compute_signature(GitHub::WEBHOOK_SECRET, b"{}"));
        assert_eq!(request.send().await.unwrap().status(), expected_status, "{header_name}");
    }
}
