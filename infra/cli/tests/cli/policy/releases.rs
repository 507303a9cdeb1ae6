//! A site that follows annotated tags while they are created, moved and deleted, under `serve` and on the stack.

use headsync_fakes::{format_file_change, wait_until};

use crate::harness::{Project, TIMEOUT};
use crate::sources::remote::{REPO, Remote};
use crate::sources::scenario::list_deployed_shas;

pub struct Releases {
    tag_site: String,
    /// Follows `main`. Its deploy shows that the repo's worker has processed the events before a push.
    branch_site: String,
    /// The commit of `v1.9.0`.
    first_sha: String,
}

impl Releases {
    pub async fn new<R: Remote>(remote: &R) -> Self {
        let first_sha = remote.push_changes(&format_file_change("release.md", "First")).await;
        remote.move_tag("v1.9.0", Some(&first_sha)).await;
        let [tag_site, branch_site] = ["release", "main"].map(|suffix| format!("{}-{suffix}", R::KIND));
        Self { tag_site, branch_site, first_sha }
    }

    pub fn format_tables(&self, project: &Project, source: &str) -> String {
        project.format_site(&self.tag_site, REPO, &format!("source = '{source}'\ntag = 'v*'\nversion = '^1'"))
            + &project.format_site(&self.branch_site, REPO, &format!("source = '{source}'"))
    }

    pub async fn verify_tags(&self, project: &Project, remote: &mut impl Remote, webhook_url: &str) {
        let site = &self.tag_site;
        let wait_for_release = async |tag: &str, sha: &str| {
            project.wait_for_row(site, |row| row["state"] == "live" && row["tag"] == tag && row["live"] == sha).await;
        };
        wait_for_release("v1.9.0", &self.first_sha).await;
        remote.set_webhook_url(Some(webhook_url)).await;

        // As text, v1.10.0 sorts before v1.9.0.
        let second_sha = self.push_commit(project, remote, "Second").await;
        remote.move_tag("v1.10.0", Some(&second_sha)).await;
        wait_for_release("v1.10.0", &second_sha).await;

        let third_sha = self.push_commit(project, remote, "Third").await;
        for ignored_tag in ["v1.2.0", "v1.12.0-rc.1", "v2.0.0"] {
            remote.move_tag(ignored_tag, Some(&third_sha)).await;
        }
        let fourth_sha = self.push_commit(project, remote, "Fourth").await;
        remote.move_tag("v1.10.0", Some(&fourth_sha)).await;
        wait_for_release("v1.10.0", &fourth_sha).await;

        remote.move_tag("v1.10.0", None).await;
        project.run_command("sweep").await;
        let fifth_sha = self.push_commit(project, remote, "Fifth").await;
        project.run_command(&format!("redeploy {site}")).await;
        let find_redeploy = async || list_deployed_shas(project, site).get(3).cloned();
        assert_eq!(wait_until("the redeploy", TIMEOUT, find_redeploy).await.unwrap(), fourth_sha);

        remote.set_webhook_url(None).await;
        remote.move_tag("v1.11.0", Some(&fifth_sha)).await;
        project.run_command("sweep").await;
        wait_for_release("v1.11.0", &fifth_sha).await;

        project.assert_fails(&format!("pin {site} v1.10.0"), "v1.10.0").await;
        project.run_command(&format!("pin {site} v1.9.0")).await;
        project.wait_for_row(site, |row| row["state"] == "pinned" && row["live"] == self.first_sha).await;
        project.run_command(&format!("resume {site}")).await;
        wait_for_release("v1.11.0", &fifth_sha).await;

        let first_sha = &self.first_sha;
        let shas = [first_sha, &second_sha, &fourth_sha, &fourth_sha, &fifth_sha, first_sha, &fifth_sha];
        assert_eq!(list_deployed_shas(project, site), shas.map(String::as_str));
    }

    async fn push_commit(&self, project: &Project, remote: &impl Remote, content: &str) -> String {
        let sha = remote.push_changes(&format_file_change("release.md", content)).await;
        project.wait_until_live(&self.branch_site, &sha).await;
        sha
    }
}
