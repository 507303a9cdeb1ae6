//! After one lost webhook, the next lost push is found with no sweep.

use headsync_fakes::{Gitea, format_file_change};

use crate::harness::Project;
use crate::sources::remote::{ForgeRemote, REPO, Remote, prepare_source_table};
use crate::stack::lock_stack;

const NO_SWEEPS: &str = "[reconcile]\ninterval = '1h'\n";

async fn verify_github_polling(project: &Project, repo_id: u64) {
    project.wait_for_state("polled", "live").await;
    let first_push = project.github.push(repo_id, "main", "Lost").unwrap();
    project.run_command("sweep").await;
    project.wait_until_live("polled", first_push.sha()).await;

    let second_push = project.github.push(repo_id, "main", "Also lost").unwrap();
    assert_eq!(project.wait_for_deploy(second_push.sha()).await.payload["reason"], "reconciler");
}

fn prepare_github_site(project: &Project) -> u64 {
    project.write_config(&format!("{NO_SWEEPS}{}", project.format_site("polled", "acme/polled", "")));
    project.github.create_repo("acme/polled")
}

#[tokio::test]
async fn server_polls_github() {
    let mut project = Project::new().await;
    let repo_id = prepare_github_site(&project);
    project.start_server().await;
    verify_github_polling(&project, repo_id).await;
}

#[tokio::test]
#[ignore = "needs the emulator"]
async fn stack_polls_github() {
    let (_lock, project) = lock_stack(4200).await;
    let repo_id = prepare_github_site(&project);
    project.run_command("apply").await;
    verify_github_polling(&project, repo_id).await;
}

#[tokio::test]
#[ignore = "needs the pinned tools"]
async fn server_polls_real_gitea() {
    let mut project = Project::new().await;
    let remote = ForgeRemote::<Gitea>::start().await;
    let push_file = async |content| remote.push_changes(&format_file_change("index.md", content)).await;
    let first_sha = push_file("First").await;
    let source = prepare_source_table(&project, "forge", &remote);
    project.write_config(&format!("{NO_SWEEPS}{source}{}", project.format_site("polled", REPO, "source = 'forge'")));
    project.start_server().await;
    project.wait_until_live("polled", &first_sha).await;

    let lost_sha = push_file("Lost").await;
    project.run_command("sweep").await;
    project.wait_until_live("polled", &lost_sha).await;
    project.wait_until_live("polled", &push_file("Also lost").await).await;
}
