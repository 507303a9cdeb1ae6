//! The webhook route: encodings, signatures and malformed requests.

use headsync_fakes::{GitHub, compute_signature};
use serde_json::Value;

use crate::harness::{Project, get_tool_path};

const JSON: &str = "application/json";
const FORM: &str = "application/x-www-form-urlencoded";

struct WebhookSender {
    client: reqwest::Client,
    url: String,
}

impl WebhookSender {
    fn new(project: &Project) -> Self {
        Self { client: reqwest::Client::new(), url: format!("{}/github", project.url) }
    }

    /// Sends a delivery with valid headers, replaced by `overrides`. A header with an empty value is omitted.
    async fn send(&self, body: impl Into<Vec<u8>>, overrides: &[(&str, &str)]) -> (u16, String) {
        let body = body.into();
        let signature = compute_signature(GitHub::WEBHOOK_SECRET, &body);
        let guid = headsync_fakes::Webhook::new("", Value::Null).guid;
        let defaults = [
            ("content-type", JSON),
            ("x-github-event", "push"),
            ("x-github-delivery", &guid),
            ("x-hub-signature-256", &signature),
        ];
        let headers: std::collections::BTreeMap<_, _> = defaults.into_iter().chain(overrides.iter().copied()).collect();
        let present = headers.into_iter().filter(|(_, value)| !value.is_empty());
        let response = present
            .fold(self.client.post(&self.url), |request, (name, value)| request.header(name, value))
            .body(body)
            .send()
            .await
            .unwrap();
        (response.status().as_u16(), response.text().await.unwrap())
    }
}

fn encode_form(json: &str) -> String {
    form_urlencoded::Serializer::new(String::new()).append_pair("payload", json).finish()
}

#[tokio::test]
async fn push_is_deployed_in_every_encoding() {
    let project = Project::start_with_docs_site("").await;
    let sender = WebhookSender::new(&project);
    for variant in ["emoji", "escaped", "form", "no commits", "retiring secret", "large"] {
        let mut push = project.github.push(1, "main", "Ship it 🚀 + 100% & more").unwrap();
        if variant == "no commits" {
            push.payload["head_commit"] = Value::Null;
            push.payload.as_object_mut().unwrap().remove("commits");
        }
        let json = format!("{:#}", push.payload);
        let (status, _) = match variant {
            // Includes an unpaired surrogate, which a Rust string cannot represent.
            "escaped" => sender.send(json.replace('🚀', r"\ud83d\ude80 \ud83d"), &[]).await,
            "form" => {
                sender
                    .send(encode_form(&json), &[("content-type", "Application/X-WWW-Form-Urlencoded; charset=utf-8")])
                    .await
            }
            "retiring secret" => {
                sender
                    .send(&*json, &[("x-hub-signature-256", &compute_signature("retiring-secret", json.as_bytes()))])
                    .await
            }
            "large" => sender.send(json.replace("more", &"x".repeat(24 << 20)), &[]).await,
            _ => sender.send(json, &[]).await,
        };
        assert_eq!(
            (status, &project.wait_for_deploy(push.sha()).await.payload["reason"]),
            (202, &"webhook".into()),
            "{variant}"
        );
    }
}

#[tokio::test]
async fn invalid_request_gets_its_cause_and_changes_nothing() {
    let project = Project::start_with_docs_site("").await;
    let sender = WebhookSender::new(&project);
    let push = project.github.push(1, "main", "Edit").unwrap();
    let valid_body = push.payload.to_string();
    let wrong_signature = compute_signature("wrong", b"");
    let guid = ("x-github-delivery", "the-same");
    let call_count = project.github.state().calls.len();
    for (body, header, status, cause) in [
        (valid_body.clone(), ("x-hub-signature-256", ""), 401, "is missing"),
        (valid_body.clone(), ("x-hub-signature-256", "sha256=abc"), 401, "64 hex digits"),
        (valid_body.clone(), ("x-hub-signature-256", &*wrong_signature), 401, "does not match"),
        (valid_body.clone(), ("x-github-event", ""), 400, "X-GitHub-Event"),
        (valid_body.clone(), ("x-github-delivery", ""), 400, "X-GitHub-Delivery"),
        (valid_body.clone(), ("x-github-delivery", &"a".repeat(129)), 400, "not a GUID"),
        (valid_body.clone(), ("content-type", FORM), 400, "no `payload` field"),
        (valid_body[..50].into(), guid, 400, "malformed"),
        ("[]".into(), guid, 400, "not a JSON object"),
        ("{}".into(), guid, 400, "missing field `ref`"),
        (valid_body.replace(push.sha(), "../../x"), guid, 400, "hex digits"),
        (valid_body.replace("heads/main", &format!("heads/{}", "x".repeat(2000))), guid, 400, "over 1024 bytes"),
        (" ".repeat((25 << 20) + 1), guid, 413, "too large"),
        (valid_body.replace("heads/main", "tags/main"), guid, 200, "no site follows the tags"),
        (valid_body.replace("heads/main", "heads/other"), guid, 200, "no site follows"),
        ("{}".into(), ("x-github-event", "ping"), 200, "ping"),
    ] {
        let response = sender.send(body, &[guid, header]).await;
        assert!(response.0 == status && response.1.contains(cause), "expected {status} {cause:?}, got {response:?}");
    }
    assert_eq!(project.github.state().calls.len(), call_count);
    assert_eq!(sender.send(valid_body, &[guid]).await.0, 202, "a rejected request stored a delivery receipt");
}

#[tokio::test]
async fn routes_are_disabled_without_their_secrets() {
    let mut project = Project::new().await;
    project.write_file("headsync.toml", &format!("[github]\napi_url = '{}'", project.github.url));
    project.start_server().await;
    assert_eq!(WebhookSender::new(&project).send("{}", &[]).await.0, 404);
    project.assert_fails("status", "the admin API is disabled").await;
}

#[tokio::test]
#[ignore = "needs the pinned tools"]
async fn every_octokit_example_payload_returns_2xx() {
    let mut project = Project::new().await;
    project.write_config(&project.format_site("all", "*/*", ""));
    project.start_server().await;
    let index =
        std::fs::read(get_tool_path("npm/node_modules/@octokit/webhooks-examples/api.github.com/index.json")).unwrap();
    let sender = WebhookSender::new(&project);
    let mut statuses = Vec::new();
    for event in serde_json::from_slice::<Vec<Value>>(&index).unwrap() {
        for example in event["examples"].as_array().unwrap() {
            for (content_type, body) in [(JSON, example.to_string()), (FORM, encode_form(&example.to_string()))] {
                let response = sender
                    .send(body, &[("x-github-event", event["name"].as_str().unwrap()), ("content-type", content_type)])
                    .await;
                assert!(matches!(response.0, 200 | 202), "{}: {response:?}", event["name"]);
                statuses.push(response.0);
            }
        }
    }
    assert!(statuses.len() > 600 && statuses.contains(&202));
}
