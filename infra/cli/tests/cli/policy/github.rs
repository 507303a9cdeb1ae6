//! Check runs, commit statuses and tags on the fake GitHub. `infra/test` checks these exchanges against GitHub's
//! descriptions, so each strategy of a sweep runs on github.com and on Enterprise Server.

use crate::harness::Project;
use crate::policy::gates::{assert_commands_name_block, wait_for_block};
use crate::sources::scenario::list_deployed_shas;

/// Starts a server for each strategy and each kind of GitHub, whose repo 1 has the site `docs` with `keys`.
async fn verify_on_each_server(keys: &str, verify: impl AsyncFn(&Project)) {
    for enterprise_version in [None, Some((3, 19))] {
        for strategy in ["batch", "etag"] {
            let mut project = Project::new().await;
            if let Some(version) = enterprise_version {
                project.github.enable_enterprise_server(version);
            }
            project.github.create_repo("acme/docs");
            project.github.set_tag(1, "v1.0.0", &project.github.first_commit);
            let site = project.format_site("docs", "acme/docs", keys);
            project.write_config(&format!("[reconcile]\ninterval = '1h'\nstrategy = '{strategy}'\n{site}"));
            project.start_server().await;
            verify(&project).await;
        }
    }
}

#[tokio::test]
async fn check_runs_and_statuses_gate_a_site_with_and_without_webhooks() {
    verify_on_each_server("require.checks = ['build', 'scan']", async |project| {
        let github = &project.github;
        wait_for_block(project, "docs", &github.first_commit, "checks", "build").await;

        let sha = project.push_and_deliver(1).await;
        assert_eq!(github.deliver(&github.set_status(1, &sha, "scan", "success")).await, 202);
        assert_eq!(github.deliver(&github.set_check_run(1, &sha, "build", "failure")).await, 202);
        let block = wait_for_block(project, "docs", &sha, "checks", "failed").await;
        assert_commands_name_block(project, "docs", &block).await;
        assert_eq!(github.deliver(&github.rerun_check(1, &sha, "build", "success")).await, 202);
        project.wait_until_live("docs", &sha).await;

        // Every webhook of these checks is lost, and the head has no checks.
        let older_sha = project.push_and_deliver(1).await;
        let head_sha = project.push_and_deliver(1).await;
        wait_for_block(project, "docs", &head_sha, "checks", "build").await;
        github.set_status(1, &older_sha, "scan", "success");
        github.set_check_run(1, &older_sha, "build", "success");
        project.run_command("sweep").await;
        let row = project.wait_for_row("docs", |row| row["state"] == "blocked" && row["live"] == older_sha).await;
        assert_eq!(row["blocked_by"]["sha"], head_sha);
        assert_eq!(list_deployed_shas(project, "docs"), [sha, older_sha]);
    })
    .await;
}

#[tokio::test]
async fn annotated_tag_is_deployed_with_and_without_its_webhook_and_can_be_pinned() {
    verify_on_each_server("tag = 'v*'", async |project| {
        let github = &project.github;
        project.wait_until_live("docs", &github.first_commit).await;

        let second_sha = project.push_and_deliver(1).await;
        assert_eq!(github.deliver(&github.set_annotated_tag(1, "v1.1.0", &second_sha).unwrap()).await, 202);
        project.wait_until_live("docs", &second_sha).await;

        let third_sha = github.push(1, "main", "Lost").unwrap().sha().to_owned();
        github.set_annotated_tag(1, "v1.2.0", &third_sha).unwrap();
        project.run_command("sweep").await;
        project.wait_until_live("docs", &third_sha).await;

        project.run_command("pin docs v1.1.0").await;
        project.wait_for_row("docs", |row| row["state"] == "pinned" && row["live"] == second_sha).await;
        assert_eq!(list_deployed_shas(project, "docs"), [&*github.first_commit, &second_sha, &third_sha, &second_sha]);
    })
    .await;
}
