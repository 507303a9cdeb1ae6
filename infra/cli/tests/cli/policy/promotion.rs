//! Commits pass CI, staging, a soak and an approval on their way to production, under `serve` and on the stack.

use std::time::Duration;

use headsync_fakes::{Builder, Forge, Gitea, Request, wait_until};
use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use crate::harness::{Project, TIMEOUT};
use crate::policy::gates::{assert_commands_name_block, wait_for_block};
use crate::sources::remote::{ForgeRemote, REPO, Remote};
use crate::sources::scenario::list_deployed_shas;

/// Has no policy, and so reports a successful status on every commit.
const NIGHTLY: &str = "nightly";
const STAGING: &str = "staging";
pub const PRODUCTION: &str = "production";

const NIGHTLY_CONTEXT: &str = "deploy/nightly";
const APPROVER: &str = "dana";

/// Outlasts the test, so that the `soak` gate can be observed on a slow machine.
pub const LONG_SOAK: Duration = Duration::from_hours(1);
pub const SHORT_SOAK: Duration = Duration::from_secs(2);

pub const NOTIFICATION_KEYS: &str = "events = ['approval.requested', 'deploy.rolled_back']\nsites = ['production']";

/// Returns the tables of the three sites on `source`, and of a notification to `subscriber`.
pub fn format_tables(project: &Project, source: &str, subscriber: &Builder, soak: Duration) -> String {
    let soak = humantime::format_duration(soak);
    let sites = [
        (NIGHTLY, format!("report = {{ as = 'status', name = '{NIGHTLY_CONTEXT}' }}")),
        (STAGING, "require.checks = true\nreport.as = 'status'".into()),
        (
            PRODUCTION,
            format!("require = {{ checks = ['build'], site = '{STAGING}', soak = '{soak}', approval = true }}"),
        ),
    ];
    format!(
        "{}[[notification]]\nname = 'ops'\nurl = '{}/ops'\nsecret.env = 'DEPLOY_SECRET'\n{NOTIFICATION_KEYS}\n",
        sites.map(|(site, keys)| project.format_site(site, REPO, &format!("source = '{source}'\n{keys}"))).concat(),
        subscriber.url
    )
}

pub struct Promotion<'a> {
    pub project: &'a Project,
    pub remote: &'a mut ForgeRemote<Gitea>,
    pub subscriber: &'a Builder,
    pub webhook_url: String,
}

impl Promotion<'_> {
    /// Takes the repo's head as far as the soak, and returns that commit. The sites must have [`LONG_SOAK`].
    pub async fn verify_soak_gate(&mut self) -> String {
        let project = self.project;
        let sha = self.remote.forge.get_branch(REPO, "main").await.unwrap().unwrap();
        wait_for_block(project, STAGING, &sha, "checks", "no check").await;
        self.remote.set_webhook_url(Some(&self.webhook_url)).await;
        self.set_build_status(&sha, "success").await;
        project.wait_until_live(STAGING, &sha).await;

        let block = wait_for_block(project, PRODUCTION, &sha, "soak", STAGING).await;
        let until: Timestamp = block["until"].as_str().unwrap().parse().unwrap();
        let remaining = until.duration_since(Timestamp::now());
        assert!((SignedDuration::from_mins(55)..=SignedDuration::from_hours(1)).contains(&remaining), "{block}");
        assert_commands_name_block(project, PRODUCTION, &block).await;
        sha
    }

    /// Continues after [`Self::verify_soak_gate`], with [`SHORT_SOAK`]. Returns the notification of the rollback.
    pub async fn verify_promotion_and_rollback(&mut self, first_sha: &str) -> Value {
        let project = self.project;
        self.approve_commit(first_sha).await;

        let second_sha = self.push_through_ci().await;
        self.approve_commit(&second_sha).await;
        let staged_at = project.get_site_requests(STAGING).last().unwrap().arrived_at;
        let request = self.wait_for_notification("approval.requested", &second_sha).await;
        assert!(request.arrived_at - staged_at >= SHORT_SOAK, "the approval was requested before the soak ended");

        let third_sha = self.push_and_lose_status_webhook().await;
        wait_for_block(project, PRODUCTION, &third_sha, "approval", "").await;
        self.wait_for_notification("approval.requested", &third_sha).await;

        project.run_command(&format!("rollback {PRODUCTION}")).await;
        project.wait_for_row(PRODUCTION, |row| row["state"] == "pinned" && row["live"] == first_sha).await;
        let rollback = self.wait_for_notification("deploy.rolled_back", first_sha).await;

        assert_eq!(list_deployed_shas(project, STAGING), [first_sha, &second_sha, &third_sha]);
        assert_eq!(list_deployed_shas(project, PRODUCTION), [first_sha, &second_sha, first_sha]);
        assert_eq!(project.get_site_requests(PRODUCTION)[2].payload["reason"], "manual");
        // A hold would otherwise be carried over to a site of the stack's next test.
        project.run_command(&format!("resume {PRODUCTION}")).await;
        rollback.payload
    }

    /// Pushes a commit whose build fails and then succeeds in a rerun, and waits until staging has it.
    async fn push_through_ci(&self) -> String {
        let project = self.project;
        let sha = self.remote.forge.push(REPO, "main", "Second").await.unwrap();

        // `checks = true` would admit the commit if it counted this status, which is the commit's only one.
        let find_own_status = async || {
            let mut statuses = self.remote.forge.get_statuses(REPO, &sha).await.unwrap();
            statuses.remove(NIGHTLY_CONTEXT).filter(|state| state == "success")
        };
        wait_until("the status of the nightly site", TIMEOUT, find_own_status).await.unwrap();
        project.run_command("sweep").await;
        wait_for_block(project, STAGING, &sha, "checks", "no check").await;

        for (state, cause) in [("pending", "pending"), ("failure", "failed"), ("pending", "pending")] {
            self.set_build_status(&sha, state).await;
            for site in [STAGING, PRODUCTION] {
                let block = wait_for_block(project, site, &sha, "checks", cause).await;
                assert!(block["detail"].as_str().unwrap().contains("build"), "{block}");
                if state == "failure" {
                    assert_commands_name_block(project, site, &block).await;
                }
            }
        }
        assert!(!list_deployed_shas(project, STAGING).contains(&sha));
        self.set_build_status(&sha, "success").await;
        project.wait_until_live(STAGING, &sha).await;
        sha
    }

    /// Pushes a commit whose successful build only a sweep can find, and waits until staging has it.
    async fn push_and_lose_status_webhook(&mut self) -> String {
        let project = self.project;
        let sha = self.remote.forge.push(REPO, "main", "Third").await.unwrap();
        project.wait_until_live(NIGHTLY, &sha).await;
        self.set_build_status(&sha, "pending").await;
        wait_for_block(project, STAGING, &sha, "checks", "pending").await;

        self.remote.set_webhook_url(None).await;
        self.set_build_status(&sha, "success").await;
        project.run_command("sweep").await;
        project.wait_until_live(STAGING, &sha).await;
        sha
    }

    /// Waits until only the approval blocks `sha`, approves it, and waits until production has it.
    async fn approve_commit(&self, sha: &str) {
        let project = self.project;
        let block = wait_for_block(project, PRODUCTION, sha, "approval", "").await;
        assert_commands_name_block(project, PRODUCTION, &block).await;
        assert!(list_deployed_shas(project, PRODUCTION).iter().all(|deployed_sha| deployed_sha != sha));

        let mut command = project.build_command(&format!("approve {PRODUCTION} {}", &sha[..10]));
        let output = command.env("USER", APPROVER).output().await.unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        project.wait_until_live(PRODUCTION, sha).await;

        let history = project.run_json(&format!("history {PRODUCTION}")).await;
        let is_approval = |entry: &&Value| entry["event"] == "approved" && entry["sha"] == sha;
        let entry = history.as_array().unwrap().iter().find(is_approval);
        assert!(entry.is_some_and(|entry| entry.to_string().contains(APPROVER)), "{history}");
    }

    async fn set_build_status(&self, sha: &str, state: &str) {
        self.remote.forge.set_status(REPO, sha, "build", state).await.unwrap();
    }

    async fn wait_for_notification(&self, event_type: &str, sha: &str) -> Request {
        let is_expected =
            |request: &Request| request.payload["type"] == event_type && request.payload["data"]["sha"] == sha;
        let find_request = async || self.subscriber.requests().into_iter().find(is_expected);
        let result = wait_until(event_type, TIMEOUT, find_request).await;
        let request = result.unwrap_or_else(|error| panic!("{error}: {:?}", self.subscriber.requests()));
        assert_eq!(request.status, 200, "the subscriber rejected the signature");
        let data = &request.payload["data"];
        assert_eq!([&data["site"], &data["repo"]], [&json!(PRODUCTION), &json!(REPO)]);
        request
    }
}
