//! Runs the promotion and the releases on each host.

use headsync_fakes::{Builder, Gitea};

use crate::harness::Project;
use crate::policy::promotion::{self, LONG_SOAK, Promotion, SHORT_SOAK};
use crate::policy::releases::Releases;
use crate::sources::remote::{ForgeRemote, GitRemote, Remote, prepare_source_table};
use crate::stack::{EventQueue, apply_to_stack, lock_stack};

/// The stack keeps the repos of earlier tests, so these names differ from those of their sources.
const GITEA_SOURCE: &str = "policy-gitea";
const GIT_SOURCE: &str = "policy-git";

/// No sweep is scheduled, so only a webhook or `headsync sweep` finds a change.
const NO_SWEEPS: &str = "[reconcile]\ninterval = '1h'\n";

/// Applies `tables` to the stack, or to the project's server, which is started if necessary.
async fn apply_tables(project: &mut Project, is_stack: bool, tables: &str) {
    project.write_config(&format!("{NO_SWEEPS}{tables}"));
    if is_stack {
        apply_to_stack(project, "apply").await;
    } else if project.has_server() {
        project.run_command("apply").await;
    } else {
        project.start_server().await;
    }
}

async fn verify_releases(project: &mut Project, is_stack: bool, remote: &mut impl Remote, source: &str) {
    let releases = Releases::new(remote).await;
    let tables = prepare_source_table(project, source, remote) + &releases.format_tables(project, source);
    apply_tables(project, is_stack, &tables).await;
    releases.verify_tags(project, remote, &project.get_inbound_url(&format!("/sources/{source}"))).await;
}

/// `extra_tables` is added to the configuration. Returns the notification of the rollback.
async fn verify_promotion(
    project: &mut Project,
    is_stack: bool,
    remote: &mut ForgeRemote<Gitea>,
    extra_tables: &str,
) -> serde_json::Value {
    let subscriber = &Builder::start().await.unwrap();
    let [long_soak_tables, short_soak_tables] = [LONG_SOAK, SHORT_SOAK].map(|soak| {
        prepare_source_table(project, GITEA_SOURCE, remote)
            + &promotion::format_tables(project, GITEA_SOURCE, subscriber, soak)
            + extra_tables
    });
    apply_tables(project, is_stack, &long_soak_tables).await;
    let webhook_url = project.get_inbound_url(&format!("/sources/{GITEA_SOURCE}"));
    let mut promotion = Promotion { project, remote, subscriber, webhook_url };
    let first_sha = promotion.verify_soak_gate().await;

    project.write_config(&format!("{NO_SWEEPS}{short_soak_tables}"));
    project.run_command("apply").await;
    promotion.verify_promotion_and_rollback(&first_sha).await
}

#[tokio::test]
#[ignore = "needs the pinned tools"]
async fn server_promotes_commits_and_follows_tags_on_real_gitea() {
    let mut project = Project::new().await;
    let mut gitea = ForgeRemote::<Gitea>::start().await;
    verify_promotion(&mut project, false, &mut gitea, "").await;
    verify_releases(&mut project, false, &mut gitea, GITEA_SOURCE).await;
}

#[tokio::test]
async fn server_follows_tags_on_real_git_http_backend() {
    verify_releases(&mut Project::new().await, false, &mut GitRemote::start().await, GIT_SOURCE).await;
}

#[tokio::test]
#[ignore = "needs the emulator"]
async fn stack_promotes_commits_and_follows_tags_on_real_hosts() {
    // Gitea starts before the stack is locked, so that its startup delays no other test.
    let mut gitea = ForgeRemote::<Gitea>::start().await;
    let (_lock, mut project) = lock_stack(8600).await;
    let event_queue = EventQueue::create("notifications").await;
    let bus_table = format!(
        "[[notification]]\nname = 'bus'\neventbridge.bus = 'notifications'\n{}\n",
        promotion::NOTIFICATION_KEYS
    );
    let rollback = verify_promotion(&mut project, true, &mut gitea, &bus_table).await;
    let event = event_queue.wait_for_event("deploy.rolled_back").await;
    assert_eq!(event["detail"]["data"], rollback["data"]);

    verify_releases(&mut project, true, &mut gitea, GITEA_SOURCE).await;
    verify_releases(&mut project, true, &mut GitRemote::start().await, GIT_SOURCE).await;
}
