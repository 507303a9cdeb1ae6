//! GitHub and the real Gitea in one configuration, with the same repo name, repo id and delivery id.

use headsync_fakes::{Gitea, format_file_change};
use serde_json::json;

use crate::harness::Project;
use crate::sources::remote::{ForgeRemote, REPO, Remote};
use crate::sources::scenario::{Scenario, list_deployed_shas, wait_for_forwarded_push, write_config};

#[tokio::test]
#[ignore = "needs the pinned tools"]
async fn sources_with_equal_repo_and_delivery_ids_are_independent() {
    let mut project = Project::new().await;
    let mut gitea = Scenario::new(ForgeRemote::<Gitea>::start().await).await;
    let repo_id = project.github.create_repo(REPO);
    assert_eq!(repo_id, gitea.remote.repo_id);
    write_config(&project, &(project.format_site("hub", REPO, "") + &gitea.prepare_tables(&project, "")));
    project.start_server().await;
    project.wait_until_live("hub", &project.github.first_commit).await;
    gitea.wait_for_first_sight(&project).await;

    let gitea_sha = gitea.remote.push_changes(&format_file_change("index.md", "Gitea")).await;
    gitea.wait_for_sites(&project, &gitea_sha).await;
    let gitea_webhook = wait_for_forwarded_push(&project, &gitea_sha).await;
    let mut push = project.github.push(repo_id, "main", "GitHub").unwrap();
    gitea_webhook.get_header("x-gitea-delivery").clone_into(&mut push.guid);
    assert_eq!([project.github.deliver(&push).await, project.github.deliver(&push).await], [202, 200]);
    project.wait_until_live("hub", push.sha()).await;

    // Gitea also sends GitHub's headers, so only the secret distinguishes its webhooks.
    let request = reqwest::Client::new().post(project.get_inbound_url("/github")).headers(gitea_webhook.headers);
    assert_eq!(request.body(gitea_webhook.body).send().await.unwrap().status(), 401);

    project.run_command("pause hub").await;
    project.github.state().rename_repo(repo_id, "acme/renamed");
    let held_sha = project.push_and_deliver(repo_id).await;
    project.wait_for_row("hub", |row| row["repo"] == "acme/renamed" && row["head"] == held_sha).await;
    let last_sha = gitea.remote.push_changes(&format_file_change("index.md", "Unaffected")).await;
    gitea.wait_for_sites(&project, &last_sha).await;

    for (site, expected) in [
        ("hub", json!(["github", "acme/renamed", repo_id, "paused", push.sha()])),
        (&gitea.site, json!([gitea.source, REPO, repo_id, "live", last_sha])),
    ] {
        let row = project.run_json(&format!("status {site}")).await[0].take();
        assert_eq!(json!([row["source"], row["repo"], row["repo_id"], row["state"], row["live"]]), expected);
        assert!(project.get_site_requests(site).iter().all(|request| request.payload["source"] == row["source"]));
    }
    assert_eq!(list_deployed_shas(&project, "hub"), [&project.github.first_commit, push.sha()]);
    assert_eq!(list_deployed_shas(&project, &gitea.site)[1..], [gitea_sha, last_sha]);
}
