//! `require.approval` and the `approve` command.

use headsync_app::SiteCommand;
use headsync_deployer::deployment::{HistoryEvent, RolloutSelector};
use headsync_model::Gate;
use headsync_source::CheckState;

use crate::fixture::{DOCS, Fixture};
use crate::policy::helpers::BUILD_CHECK;

const APPROVAL: &str = "require.approval = true";

#[tokio::test(start_paused = true)]
async fn approved_commit_is_deployed_and_the_history_names_the_approver() {
    let fixture = Fixture::with_docs_site(APPROVAL).await;
    let commit = fixture.push_and_wait().await;
    fixture.run_schedule(600).await;
    fixture.assert_blocked("docs", &commit, Gate::Approval).await;
    assert_eq!(fixture.list_deployed_commits(), []);

    fixture.send_command_and_wait("docs", SiteCommand::Approve(commit.as_short_str().into())).await;
    fixture.assert_live("docs", &commit).await;
    let history = fixture.app().status.get_history("docs", &RolloutSelector::default(), 100).await.unwrap();
    let approval = history.into_iter().find(|entry| entry.event == HistoryEvent::Approved).unwrap();
    assert_eq!(approval.sha, Some(commit));
    assert!(approval.detail.unwrap().contains("the operator"));
}

#[tokio::test(start_paused = true)]
async fn approval_does_not_pass_to_a_later_push() {
    let fixture = Fixture::with_docs_site(APPROVAL).await;
    let reviewed = fixture.push_and_wait().await;
    let pushed_before_approval = fixture.push_and_wait().await;
    fixture.send_command_and_wait("docs", SiteCommand::Approve(reviewed.to_string())).await;
    fixture.assert_blocked("docs", &pushed_before_approval, Gate::Approval).await;

    let pushed_after_approval = fixture.push_and_wait().await;
    fixture.run_schedule(300).await;
    fixture.assert_blocked("docs", &pushed_after_approval, Gate::Approval).await;
    assert_eq!(fixture.list_deployed_commits(), [reviewed]);
}

#[tokio::test(start_paused = true)]
async fn approval_does_not_pass_to_an_amended_commit() {
    let fixture = Fixture::with_docs_site(&format!("{APPROVAL}\ndebounce = '1m'")).await;
    let parent = fixture.get_head(DOCS);
    let reviewed = fixture.push_and_wait().await;
    fixture.send_command(SiteCommand::Pause).await.unwrap();
    fixture.send_command(SiteCommand::Approve(reviewed.to_string())).await.unwrap();
    let amended = fixture.lock_state().github.create_commit(Some(&parent));
    fixture.deliver_and_wait(fixture.move_main(Some(&amended))).await;
    fixture.send_command(SiteCommand::Resume).await.unwrap();
    fixture.run_schedule(300).await;
    fixture.assert_blocked("docs", &amended, Gate::Approval).await;
    assert_eq!(fixture.list_deployed_commits(), []);
}

#[tokio::test(start_paused = true)]
async fn approval_does_not_override_a_failed_check() {
    let fixture = Fixture::with_docs_site(&format!("{APPROVAL}\n{BUILD_CHECK}")).await;
    let commit = fixture.push_and_wait().await;
    fixture.report_check(&commit, "build", CheckState::Failure).await;
    fixture.send_command_and_wait("docs", SiteCommand::Approve(commit.to_string())).await;
    fixture.assert_blocked("docs", &commit, Gate::Checks).await;

    fixture.report_check(&commit, "build", CheckState::Success).await;
    assert_eq!(fixture.list_deployed_commits(), [commit]);
}
