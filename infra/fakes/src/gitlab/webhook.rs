//! Builds and delivers webhooks.

use std::time::Duration;

use anyhow::Result;
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use hmac::{Hmac, KeyInit, Mac};
use jiff::Timestamp;
use serde_json::{Value, json};

use crate::github::Git;
use crate::gitlab::state::{MergeRequest, Project};

const DELIVERY_TIMEOUT: Duration = Duration::from_secs(10);

pub(super) struct Event {
    name: &'static str,
    payload: Value,
    /// The settings of each hook that subscribes to the event.
    hooks: Vec<Value>,
}

impl Event {
    /// `git_ref` is the full name of a branch or a tag.
    pub fn for_push(project: &Project, git_ref: &str, before: Option<&str>, after: Option<&str>) -> Self {
        let zero_sha = "0".repeat(40);
        let (kind, name, subscription) = if git_ref.starts_with("refs/tags/") {
            ("tag_push", "Tag Push Hook", "tag_push_events")
        } else {
            ("push", "Push Hook", "push_events")
        };
        let payload = json!({
            "object_kind": kind, "ref": git_ref, "before": before.unwrap_or(&zero_sha),
            "after": after.unwrap_or(&zero_sha), "checkout_sha": after, "commits": [],
        });
        Self::new(project, name, subscription, payload)
    }

    /// Adds the description of the pushed commit to a push event.
    pub fn with_commit(mut self, git: &Git, sha: Option<&str>) -> Self {
        let commits = sha.and_then(|sha| git.list_commits(sha, 1)).into_iter().flatten();
        self.payload["commits"] = commits
            .map(|commit| json!({ "id": commit.sha, "message": commit.message, "author": { "name": commit.author } }))
            .collect();
        self.payload["user_username"] = "developer".into();
        self
    }

    pub fn for_job(project: &Project, sha: &str, name: &str, state: &str) -> Self {
        let payload = json!({ "object_kind": "build", "sha": sha, "build_name": name, "build_status": state });
        Self::new(project, "Job Hook", "job_events", payload)
    }

    pub fn for_pipeline(project: &Project, sha: &str) -> Self {
        let payload = json!({ "object_kind": "pipeline", "object_attributes": { "sha": sha } });
        Self::new(project, "Pipeline Hook", "pipeline_events", payload)
    }

    /// `old_head` is set if the update changed the code.
    pub fn for_merge_request(project: &Project, request: &MergeRequest, action: &str, old_head: Option<&str>) -> Self {
        let mut attributes = json!({
            "iid": request.number, "action": action, "source_branch": request.branch, "target_branch": "main",
            "source_project_id": project.id, "target_project_id": project.id, "last_commit": { "id": request.head },
        });
        if let Some(sha) = old_head {
            attributes["oldrev"] = sha.into();
        }
        let payload = json!({ "object_kind": "merge_request", "object_attributes": attributes });
        Self::new(project, "Merge Request Hook", "merge_requests_events", payload)
    }

    /// `subscription` is the key of the hook's setting for this kind of event.
    fn new(project: &Project, name: &'static str, subscription: &str, mut payload: Value) -> Self {
        payload["project"] = json!({ "id": project.id, "path_with_namespace": project.path, "default_branch": "main" });
        Self {
            name,
            payload,
            hooks: project.hooks.values().filter(|hook| hook[subscription] == true).cloned().collect(),
        }
    }

    pub async fn deliver(&self, client: &reqwest::Client) -> Result<()> {
        let body = self.payload.to_string();
        for hook in &self.hooks {
            let id = format!("{:032x}", fastrand::u128(..));
            let mut request = client
                .post(hook["url"].as_str().unwrap_or_default())
                .header("content-type", "application/json")
                .header("x-gitlab-event", self.name)
                .header("idempotency-key", &id);
            if let Some(token) = hook["token"].as_str() {
                request = request.header("x-gitlab-token", token);
            }
            if let Some(token) = hook["signing_token"].as_str() {
                let timestamp = Timestamp::now().as_second();
                request = request
                    .header("webhook-id", &id)
                    .header("webhook-timestamp", timestamp)
                    .header("webhook-signature", sign_message(token, &format!("{id}.{timestamp}.{body}"))?);
            }
            // GitLab does not retry a failed delivery.
            _ = request.body(body.clone()).timeout(DELIVERY_TIMEOUT).send().await;
        }
        Ok(())
    }
}

fn sign_message(signing_token: &str, message: &str) -> Result<String> {
    let key = BASE64_STANDARD.decode(signing_token.trim_start_matches("whsec_"))?;
    let mac = Hmac::<sha2::Sha256>::new_from_slice(&key).expect("HMAC takes a key of any length");
    Ok(format!("v1,{}", BASE64_STANDARD.encode(mac.chain_update(message).finalize().into_bytes())))
}
