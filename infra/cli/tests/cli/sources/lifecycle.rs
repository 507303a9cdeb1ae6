//! Runs the scenario on each host.

use headsync_fakes::{Forge, GitLab, Gitea};

use crate::harness::Project;
use crate::sources::remote::{ForgeRemote, GitRemote};
use crate::sources::scenario::{Scenario, format_forge_keys, write_config};
use crate::stack::{apply_to_stack, lock_stack};

async fn verify_forge_under_server<F: Forge>() {
    let mut project = Project::new().await;
    let mut scenario = Scenario::new(ForgeRemote::<F>::start().await).await;
    write_config(&project, &scenario.prepare_tables(&project, &format_forge_keys(&project)));
    project.start_server().await;
    scenario.verify_pushes(&project).await;
    scenario.verify_forge_features(&project).await;
    scenario.assert_no_secret_is_stored(&project).await;
}

#[tokio::test]
#[ignore = "needs the pinned tools"]
async fn server_deploys_from_real_gitea() {
    verify_forge_under_server::<Gitea>().await;
}

#[tokio::test]
async fn server_deploys_from_fake_gitlab() {
    verify_forge_under_server::<GitLab>().await;
}

#[tokio::test]
async fn server_deploys_from_real_git_http_backend() {
    let mut project = Project::new().await;
    let mut scenario = Scenario::new(GitRemote::start().await).await;
    write_config(&project, &scenario.prepare_tables(&project, ""));
    project.start_server().await;
    scenario.verify_pushes(&project).await;
    scenario.assert_no_secret_is_stored(&project).await;
}

#[tokio::test]
#[ignore = "needs the emulator"]
async fn stack_deploys_from_real_gitea_and_git_http_backend() {
    // Gitea starts before the stack is locked, so that its startup delays no other test.
    let mut gitea = Scenario::new(ForgeRemote::<Gitea>::start().await).await;
    let mut git = Scenario::new(GitRemote::start().await).await;
    let (_lock, project) = lock_stack(8500).await;
    write_config(
        &project,
        &(gitea.prepare_tables(&project, &format_forge_keys(&project)) + &git.prepare_tables(&project, "")),
    );
    apply_to_stack(&project, "apply").await;
    git.verify_pushes(&project).await;
    gitea.verify_pushes(&project).await;
    gitea.verify_forge_features(&project).await;
    git.assert_no_secret_is_stored(&project).await;
    gitea.assert_no_secret_is_stored(&project).await;
}
