//! Pause, pin, resume and redeploy.

use std::collections::BTreeSet;

use headsync_app::{CommandResults, SiteCommand, SiteState};
use headsync_deployer::deployment::{HistoryEvent, RolloutSelector};
use headsync_model::{CommandOrigin, DeployReason, Failure};
use headsync_simulator::simulation::{HOOK_TARGET, TOKEN_CONFIG, format_site};
use headsync_storage::Error;
use headsync_targets::DeployOutcome;

use crate::fixture::{DOCS, Fixture};

#[tokio::test(start_paused = true)]
async fn pause_blocks_retries_webhooks_sweeps_and_redeploys() {
    let fixture = Fixture::with_docs_site("").await;
    fixture.set_response("docs", 0, Err(Failure::refused("500")));
    fixture.push_and_deliver(DOCS).await;
    fixture.advance_clock(5).await;
    fixture.send_command(SiteCommand::Pause).await.unwrap();
    fixture.set_response("docs", 0, Ok(DeployOutcome::Live));
    fixture.start_schedule();
    fixture.advance_clock(120).await;
    fixture.push_and_deliver(DOCS).await;
    fixture.push_commit(DOCS, "main");
    fixture.advance_clock(600).await;
    assert!(fixture.send_command(SiteCommand::Redeploy).await.unwrap_err().to_string().contains("resume it first"));
    let row = fixture.get_only_status().await;
    assert_eq!(row.state, SiteState::Paused);
    assert_eq!(row.hold.unwrap().actor.as_deref(), Some("the operator"));
    assert_eq!(fixture.list_calls().len(), 1);

    fixture.send_command(SiteCommand::Resume).await.unwrap();
    fixture.advance_clock(5).await;
    assert_eq!(fixture.list_deployed_commits()[1..], [fixture.get_head(DOCS)]);
}

#[tokio::test(start_paused = true)]
async fn pin_rolls_back_while_github_is_down_and_lasts_until_resume() {
    let fixture = Fixture::with_docs_site("").await;
    let good = fixture.get_head(DOCS);
    let bad = fixture.push_and_deliver(DOCS).await;
    fixture.advance_clock(10).await;
    fixture.lock_state().faults.source_error = 1.0;
    fixture.send_command(SiteCommand::Pin(good.to_string().to_uppercase())).await.unwrap();
    fixture.advance_clock(5).await;
    fixture.lock_state().faults.source_error = 0.0;
    fixture.start_schedule();
    let fix = fixture.push_and_deliver(DOCS).await;
    fixture.advance_clock(600).await;
    let row = fixture.get_only_status().await;
    assert_eq!(row.state, SiteState::Pinned);
    assert_eq!(row.live, Some(good.clone()));
    assert_eq!(row.head, Some(fix.clone()));

    fixture.send_command(SiteCommand::Resume).await.unwrap();
    fixture.advance_clock(5).await;
    assert_eq!(fixture.list_deployed_commits(), [bad, good, fix]);
    use HistoryEvent::*;
    assert_eq!(
        fixture.list_history_events().await,
        [Seen, Calling, Live, Pushed, Calling, Live, Pinned, Calling, Live, Pushed, Resumed, Calling, Live]
    );
}

#[tokio::test(start_paused = true)]
async fn late_callback_does_not_undo_a_pin() {
    let fixture = Fixture::with_manual_callbacks("").await;
    let good = fixture.get_head(DOCS);
    let bad = fixture.push_and_deliver(DOCS).await;
    fixture.advance_clock(10).await;
    fixture.send_command(SiteCommand::Pin(good.to_string())).await.unwrap();
    fixture.advance_clock(160).await;
    fixture.send_build_result(1, "success").await;
    fixture.send_build_result(0, "success").await;
    fixture.advance_clock(5).await;
    assert_eq!(fixture.list_deployed_commits(), [bad, good.clone(), good]);
}

#[tokio::test(start_paused = true)]
async fn invalid_pin_is_rejected_with_its_cause() {
    let get_pin_error = async |fixture: &Fixture, id: &str| {
        fixture.send_command(SiteCommand::Pin(id.into())).await.unwrap_err().to_string()
    };
    let hook = Fixture::with_docs_site(HOOK_TARGET).await;
    let http = Fixture::with_docs_site("").await;
    assert!(get_pin_error(&hook, hook.get_head(DOCS).as_str()).await.contains("headsync pause docs"));
    assert!(get_pin_error(&http, "main").await.contains("not a commit id"));
    assert!(get_pin_error(&http, &"f".repeat(40)).await.contains("has no commit"));
    assert_eq!(http.get_only_status().await.state, SiteState::Live);
}

#[tokio::test(start_paused = true)]
async fn redeploy_builds_the_same_commit_under_a_new_key() {
    let fixture = Fixture::with_docs_site("").await;
    fixture.push_and_deliver(DOCS).await;
    fixture.advance_clock(10).await;
    fixture.send_command(SiteCommand::Redeploy).await.unwrap();
    fixture.advance_clock(5).await;
    let [first, redeploy] = fixture.list_payloads().try_into().unwrap();
    assert_eq!(redeploy.sha, first.sha);
    assert_eq!(redeploy.sequence, first.sequence + 1);
    assert_eq!(redeploy.reason, DeployReason::Manual);
    assert_ne!(redeploy.id, first.id);
}

#[tokio::test(start_paused = true)]
async fn command_with_a_repo_selector_affects_only_that_repo() {
    let fixture = Fixture::new();
    let [paused_repo, other_repo] = ["acme/one", "acme/two"].map(|name| fixture.create_repo(name));
    fixture.apply_and_converge(&format!("{TOKEN_CONFIG}{}", format_site("docs", "acme/*", ""))).await;
    assert!(fixture.send_command(SiteCommand::Redeploy).await.unwrap_err().to_string().contains("say which repo"));
    let selector = RolloutSelector { repo: Some("Acme/One".into()), pr: None };
    fixture
        .app()
        .site_commands
        .execute("docs", &selector, &SiteCommand::Pause, &CommandOrigin::default())
        .await
        .unwrap();
    fixture.push_and_deliver(paused_repo).await;
    let head = fixture.push_and_deliver(other_repo).await;
    fixture.advance_clock(10).await;
    assert_eq!(fixture.list_deployed_commits(), [head]);
}

#[tokio::test(start_paused = true)]
async fn command_for_all_repos_reaches_every_repo_of_a_pattern() {
    let fixture = Fixture::new();
    let repos = ["acme/one", "acme/two", "acme/three"].map(|name| fixture.create_repo(name));
    fixture.create_repo("other/docs");
    let sites = format_site("docs", "acme/*", "") + &format_site("unrelated", "other/docs", "");
    fixture.apply_and_converge(&format!("{TOKEN_CONFIG}{sites}")).await;

    let results = send_command_to_all_repos(&fixture, SiteCommand::Redeploy).await.unwrap();
    assert_eq!(Vec::from_iter(results.items.iter().filter_map(|row| row.repo_id)), repos);
    assert!(results.failures.is_empty() && results.next.is_none());
    fixture.advance_clock(10).await;
    assert_eq!(BTreeSet::from_iter(fixture.list_deployed_commits()), repos.map(|repo| fixture.get_head(repo)).into());
    assert_eq!(fixture.list_calls().len(), 3);

    let results = send_command_to_all_repos(&fixture, SiteCommand::Pause).await.unwrap();
    assert_eq!(Vec::from_iter(results.items.iter().map(|row| row.state)), [SiteState::Paused; 3]);
    for repo in repos {
        fixture.push_and_deliver(repo).await;
    }
    fixture.advance_clock(60).await;
    assert_eq!(fixture.list_calls().len(), 3);

    send_command_to_all_repos(&fixture, SiteCommand::Resume).await.unwrap();
    fixture.advance_clock(10).await;
    assert_eq!(
        BTreeSet::from_iter(fixture.list_deployed_commits().split_off(3)),
        repos.map(|repo| fixture.get_head(repo)).into()
    );
}

async fn send_command_to_all_repos(fixture: &Fixture, command: SiteCommand) -> Result<CommandResults, Error> {
    fixture.app().site_commands.execute_for_all_repos("docs", &command, &CommandOrigin::default(), None).await
}
