//! The deploy list: each deploy's commit, cause, attempts and outcome.

use std::time::Duration;

use headsync_app::{DeployCommand, DeployDetails, DeployOutcome, Error, RolloutSelector, Scope, SiteCommand};
use headsync_model::{DeployReason, Failure, PayloadKind};
use headsync_simulator::simulation::{HOOK_TARGET, TOKEN_CONFIG, format_site};
use headsync_source::SourceError;
use headsync_storage::Store;
use serde_json::Value;

use crate::fixture::{DOCS, Fixture};

async fn list_deploys(fixture: &Fixture, pr: Option<u64>) -> Vec<DeployDetails> {
    let selector = RolloutSelector { repo: None, pr };
    fixture.app().deploys.list_deploys("docs", &selector, None, 100, &Scope::UNRESTRICTED).await.unwrap().items
}

async fn get_latest_deploy(fixture: &Fixture) -> DeployDetails {
    list_deploys(fixture, None).await.remove(0)
}

async fn list_outcomes(fixture: &Fixture) -> Vec<DeployOutcome> {
    list_deploys(fixture, None).await.iter().map(|deploy| deploy.outcome).collect()
}

async fn get_deploy(fixture: &Fixture, id: &str) -> Result<DeployDetails, Error> {
    fixture.app().deploys.get_deploy("docs", id, &Scope::UNRESTRICTED).await
}

fn count_commit_reads(fixture: &Fixture) -> usize {
    fixture.take_requests().iter().filter(|request| request.starts_with("commits ")).count()
}

#[tokio::test(start_paused = true)]
async fn summary_costs_no_request_with_a_webhook_and_one_without() {
    let fixture = Fixture::with_docs_site("").await;
    fixture.deliver_and_wait(fixture.push_with_message("Fix the footer\n\nDetails")).await;
    let deploy = get_latest_deploy(&fixture).await;
    assert_eq!(deploy.message.as_deref(), Some("Fix the footer"));
    assert_eq!([deploy.author.as_deref(), deploy.actor.as_deref()], [Some("Ada Lovelace"), Some("ada")]);
    assert_eq!(deploy.commit_url, Some(format!("https://github.com/acme/docs/commit/{}", deploy.sha)));
    assert_eq!((deploy.trigger, deploy.outcome), (Some(DeployReason::Webhook), DeployOutcome::Live));
    assert_eq!(deploy.id, fixture.list_payloads()[0].id);
    assert_eq!(count_commit_reads(&fixture), 0);

    fixture.push_with_message(&"é".repeat(500));
    fixture.run_two_sweeps().await;
    let deploy = get_latest_deploy(&fixture).await;
    assert_eq!(deploy.message, Some("é".repeat(98) + "…"));
    assert_eq!((deploy.trigger, deploy.actor), (Some(DeployReason::Reconciler), None));
    assert_eq!(count_commit_reads(&fixture), 1);
}

#[tokio::test(start_paused = true)]
async fn slow_and_failing_summary_read_does_not_delay_the_deploy() {
    let fixture = Fixture::with_docs_site("").await;
    fixture.set_call_duration(100);
    fixture.inject_github_error("commits", 12, SourceError::Unavailable("timed out".into()));
    fixture.push_with_message("Lost");
    fixture.run_two_sweeps().await;
    let deploy = get_latest_deploy(&fixture).await;
    assert_eq!((deploy.outcome, deploy.message), (DeployOutcome::Live, None));
    assert!(deploy.duration_seconds.unwrap() < 1.0 && deploy.commit_url.is_some());
}

#[tokio::test(start_paused = true)]
async fn summary_reads_stop_at_half_of_the_quota() {
    let fixture = Fixture::with_docs_site("previews = true").await;
    for installation in fixture.lock_state().github.installations.values_mut() {
        installation.quota.values_mut().for_each(|quota| quota.remaining = quota.limit / 2);
    }
    for number in 1..=3 {
        fixture.deliver_and_wait(fixture.push_to_pull(number, &["draft"])).await;
    }
    assert_eq!(fixture.list_calls().len(), 3);
    assert_eq!(count_commit_reads(&fixture), 1);
}

#[tokio::test(start_paused = true)]
async fn retry_after_a_failed_build_is_the_same_deploy_and_each_id_resolves() {
    let fixture = Fixture::with_manual_callbacks("").await;
    fixture.push_and_deliver(DOCS).await;
    fixture.advance_clock(20).await;
    assert_eq!(get_latest_deploy(&fixture).await.outcome, DeployOutcome::InProgress);
    fixture.send_build_result(0, "failure").await;
    fixture.advance_clock(20).await;
    fixture.send_build_result(1, "success").await;

    let deploy = get_latest_deploy(&fixture).await;
    let ids: Vec<_> = fixture.list_payloads().into_iter().map(|payload| payload.id).collect();
    assert!(deploy.payload_ids == ids && ids.len() == 2 && deploy.id == ids[0], "{deploy:?}");
    let errors: Vec<_> = deploy.attempts.iter().map(|attempt| attempt.error.as_deref()).collect();
    assert_eq!(errors, [Some("the build failed: its run ended as failure"), None]);
    assert_eq!((deploy.outcome, deploy.build_url.as_deref()), (DeployOutcome::Live, Some("https://docs.example/")));
    for id in &ids {
        assert_eq!(get_deploy(&fixture, id).await.unwrap(), deploy);
    }
    for id in ["", "x", "1-2-0", "9-1-0", "1p4-1-0"] {
        assert!(matches!(get_deploy(&fixture, id).await, Err(Error::NotFound(_))), "{id:?}");
    }
    let scope = Scope { sites: Vec::new(), repos: vec!["acme/other".into()] };
    assert!(matches!(fixture.app().deploys.get_deploy("docs", &deploy.id, &scope).await, Err(Error::NotFound(_))));
}

#[tokio::test(start_paused = true)]
async fn unsuccessful_deploys_have_their_outcomes_and_cannot_be_restored() {
    use DeployOutcome::{Cancelled, Failed, Live, Superseded};
    let fixture = Fixture::with_docs_site("retry = { attempts = 2, first_delay = '5m' }").await;
    fixture.set_response("docs", 1, Err(Failure::refused("400")));
    for message in ["Superseded", "Cancelled"] {
        fixture.deliver_and_wait(fixture.push_with_message(message)).await;
    }
    fixture.send_command(SiteCommand::Cancel).await.unwrap();
    fixture.deliver_and_wait(fixture.push_with_message("Failed")).await;
    fixture.advance_clock(600).await;
    fixture.set_call_duration(100);
    fixture.deliver_and_wait(fixture.push_with_message("Live")).await;
    assert_eq!(list_outcomes(&fixture).await, [Live, Failed, Cancelled, Superseded, Live]);
    let flags: Vec<_> =
        list_deploys(&fixture, None).await.iter().map(|row| (row.can_restore, row.is_current)).collect();
    assert_eq!(flags, [(true, true), (false, false), (false, false), (false, false), (true, false)]);

    let fixture = Fixture::with_docs_site(HOOK_TARGET).await;
    let deploy = get_latest_deploy(&fixture).await;
    assert!(deploy.is_current && !deploy.can_restore, "{deploy:?}");
}

#[tokio::test(start_paused = true)]
async fn rollback_marks_the_deploy_that_it_left_and_names_its_actor() {
    use DeployOutcome::{Live, RolledBack};
    let fixture = Fixture::with_docs_site("").await;
    for message in ["Good", "Bad"] {
        fixture.deliver_and_wait(fixture.push_with_message(message)).await;
    }
    fixture.send_command(SiteCommand::from_name("rollback", None, None).unwrap()).await.unwrap();
    fixture.advance_clock(20).await;
    assert_eq!(list_outcomes(&fixture).await, [Live, RolledBack, Live, Live]);
    let deploy = get_latest_deploy(&fixture).await;
    assert_eq!((deploy.command, deploy.actor.as_deref()), (Some(DeployCommand::Rollback), Some("the operator")));
    assert_eq!(deploy.message.as_deref(), Some("Good"));
}

#[tokio::test(start_paused = true)]
async fn approved_commit_and_tag_have_a_summary() {
    let fixture = Fixture::with_docs_site("require.approval = true").await;
    fixture.deliver_and_wait(fixture.push_with_message("Approved")).await;
    let approved = fixture.get_head(DOCS);
    fixture.deliver_and_wait(fixture.push_with_message("Newer")).await;
    fixture.send_command(SiteCommand::Approve(approved.to_string())).await.unwrap();
    fixture.advance_clock(20).await;
    let deploy = get_latest_deploy(&fixture).await;
    assert_eq!((deploy.command, deploy.actor.as_deref()), (Some(DeployCommand::Approve), Some("the operator")));
    assert_eq!(deploy.message.as_deref(), Some("Approved"));

    let fixture = Fixture::new();
    fixture.create_repo("acme/docs");
    fixture.push_with_message("Release");
    fixture.move_tag("v1.0.0", Some(&fixture.get_head(DOCS)));
    fixture.apply_and_converge(&format!("{TOKEN_CONFIG}{}", format_site("docs", "acme/docs", "tag = 'v*'"))).await;
    let deploy = get_latest_deploy(&fixture).await;
    assert_eq!([deploy.tag.as_deref(), deploy.message.as_deref()], [Some("v1.0.0"), Some("Release")]);
}

#[tokio::test(start_paused = true)]
async fn preview_lists_its_deploy_and_its_teardown() {
    let fixture = Fixture::with_docs_site("previews = true").await;
    fixture.deliver_and_wait(fixture.push_to_pull(7, &["draft"])).await;
    fixture.deliver_and_wait(fixture.edit_pull(7, |_, pull| pull.is_open = false)).await;
    let [teardown, deploy] = list_deploys(&fixture, Some(7)).await.try_into().unwrap();
    assert_eq!((teardown.kind, teardown.outcome), (PayloadKind::Teardown, DeployOutcome::TornDown));
    assert!(deploy.message.is_some() && !deploy.can_restore && !deploy.is_current, "{deploy:?}");
    assert_eq!(get_deploy(&fixture, &deploy.id).await.unwrap(), deploy);
}

#[tokio::test(start_paused = true)]
async fn pages_are_stable_during_new_deploys_and_the_latest_deploy_never_expires() {
    let fixture = Fixture::with_docs_site("").await;
    let (queries, selector, scope) = (&fixture.app().deploys, RolloutSelector::default(), Scope::UNRESTRICTED);
    for _ in 0..30 {
        fixture.deliver_and_wait(fixture.push_commit(DOCS, "main")).await;
    }
    let mut history = fixture.app().status.get_history("docs", &selector, 1000).await.unwrap();
    history.reverse();
    assert_eq!(history.len(), 31 * 3);
    let mut page = queries.list_timeline("docs", &selector, None, 10, &scope).await.unwrap();
    let mut entries = page.items;
    while let Some(after) = page.next {
        fixture.deliver_and_wait(fixture.push_commit(DOCS, "main")).await;
        page = queries.list_timeline("docs", &selector, Some(&after), 10, &scope).await.unwrap();
        entries.extend(page.items);
    }
    assert_eq!(entries, history);
    let malformed = queries.list_deploys("docs", &selector, Some("x"), 10, &scope).await;
    assert!(matches!(malformed, Err(Error::InvalidRequest(_))));

    for _ in 0..3 {
        fixture.deliver_and_wait(fixture.push_commit(DOCS, "main")).await;
        let latest = get_latest_deploy(&fixture).await;
        for item in fixture.store.scan(None).await.unwrap().iter().filter(|item| item.expires_at.is_some()) {
            fixture.store.delete(&item.key).await.unwrap();
        }
        assert_eq!(get_latest_deploy(&fixture).await, latest);
    }
}

/// Removes the fields that format 1 lacks from each history entry in the store.
async fn remove_annotations(fixture: &Fixture) {
    for mut item in fixture.store.scan(None).await.unwrap() {
        let mut body: Value = serde_json::from_str(&item.body).unwrap();
        let pointer =
            if item.key.partition.starts_with("history#") { "/record/entries" } else { "/record/journal/entries" };
        let Some(Value::Array(entries)) = body.pointer_mut(pointer) else { continue };
        for entry in entries {
            entry.as_object_mut().unwrap().retain(|name, _| ["at", "event", "sha", "detail"].contains(&name.as_str()));
        }
        item.body = body.to_string();
        fixture.store.put(item.clone(), Some(item.version)).await.unwrap();
    }
}

#[tokio::test(start_paused = true)]
async fn history_without_annotations_lists_the_same_deploys() {
    let fixture = Fixture::with_docs_site("retry = { attempts = 2, first_delay = '1s' }").await;
    fixture.set_response("docs", 1, Err(Failure::refused("400")));
    fixture.deliver_and_wait(fixture.push_commit(DOCS, "main")).await;
    fixture.set_call_duration(100);
    for _ in 0..2 {
        fixture.send_command(SiteCommand::Redeploy).await.unwrap();
        fixture.advance_clock(20).await;
    }
    let summarize = |deploys: &[DeployDetails]| {
        Vec::from_iter(deploys.iter().map(|row| (row.sha.clone(), row.outcome, row.attempt_count, row.ended_at)))
    };
    let expected = summarize(&list_deploys(&fixture, None).await);
    assert_eq!(expected.len(), 4);
    remove_annotations(&fixture).await;
    let deploys = list_deploys(&fixture, None).await;
    assert_eq!(summarize(&deploys), expected);
    for deploy in deploys {
        assert!(deploy.trigger.is_none() && deploy.commit_url.is_some());
        assert_eq!(get_deploy(&fixture, &deploy.id).await.unwrap(), deploy);
    }
}

#[tokio::test(start_paused = true)]
async fn call_after_a_crash_is_another_attempt_also_if_the_attempt_was_deferred() {
    let fixture = Fixture::with_docs_site("").await;
    let deferral = Failure::deferred("Too many open files", fixture.now() + Duration::from_secs(30));
    fixture.set_response("docs", 0, Err(deferral));
    fixture.push_and_deliver(DOCS).await;
    fixture.advance_clock(10).await;
    fixture.set_call_duration(50);
    fixture.lock_state().targets.crashes_workers = true;
    fixture.advance_clock(30).await;
    fixture.lock_state().targets.crashes_workers = false;
    fixture.run_schedule(300).await;

    let deploy = get_latest_deploy(&fixture).await;
    assert_eq!((deploy.outcome, deploy.attempt_count), (DeployOutcome::Live, 2));
}
