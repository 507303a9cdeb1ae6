//! Subscribers get each event once, with a stable id, and never delay a deploy.

use std::collections::BTreeSet;

use headsync_app::{SiteCommand, SiteState};
use headsync_model::{Failure, NotificationId, RepoId, Task};
use headsync_simulator::checker::{NOTIFICATION_CONFIG, check_notifications};
use headsync_simulator::simulation::{APP_CONFIG, Faults, JENKINS_TARGET, Simulation, TOKEN_CONFIG, format_site};
use headsync_source::SourceError;
use headsync_storage::{Error, Store};
use headsync_targets::DeployOutcome;
use jiff::SignedDuration;
use serde_json::{Value, json};

use crate::fixture::{CALLBACK_CONFIRMATION, DOCS, Fixture};

const DEPLOY_EVENTS: &str = "events = ['deploy.started', 'deploy.succeeded', 'deploy.failed', 'site.recovered']";
const NO_EVENTS: [&str; 0] = [];

fn format_url(name: &str) -> String {
    format!("http://{name}.invalid/")
}

fn format_subscription(name: &str, keys: &str) -> String {
    format!("[[notification]]\nname = '{name}'\nurl = '{}'\n{keys}\n", format_url(name))
}

/// Applies `tables`, converges, and discards the notifications of the first deploys.
async fn apply_tables(fixture: &Fixture, tables: &str) {
    fixture.apply_and_converge(&format!("{TOKEN_CONFIG}{tables}")).await;
    fixture.advance_clock(10).await;
    fixture.lock_state().targets.requests.clear();
}

/// The site `docs` with `site_keys`, and the subscription `ops` with `keys`.
async fn create_docs_site(site_keys: &str, keys: &str) -> Fixture {
    let fixture = Fixture::new();
    fixture.create_repo("acme/docs");
    apply_tables(&fixture, &(format_site("docs", "acme/docs", site_keys) + &format_subscription("ops", keys))).await;
    fixture
}

/// The pattern `fleet` on `repo_count` repos, with the schedule running.
async fn create_fleet(repo_count: u64, other_tables: &str) -> (Fixture, Vec<RepoId>) {
    let fixture = Fixture::new();
    let repos = (0..repo_count).map(|number| fixture.create_repo(&format!("acme/r{number}"))).collect();
    apply_tables(&fixture, &(format_site("fleet", "acme/*", "") + other_tables)).await;
    fixture.start_schedule();
    (fixture, repos)
}

/// The body of every request to the subscription `name`, accepted or not.
fn list_bodies(fixture: &Fixture, name: &str) -> Vec<Value> {
    let requests = fixture.list_sent_requests().into_iter().filter(|sent| sent.url == format_url(name));
    requests.map(|sent| serde_json::from_slice(&sent.request.body).unwrap()).collect()
}

/// The type of each request to `name`, in the order of the events.
fn list_types(fixture: &Fixture, name: &str) -> Vec<String> {
    let mut bodies = list_bodies(fixture, name);
    bodies.sort_by_key(|body| {
        (body["timestamp"].as_str().unwrap().parse::<jiff::Timestamp>().unwrap(), body["type"].to_string())
    });
    bodies.iter().map(|body| body["type"].as_str().unwrap().to_owned()).collect()
}

fn get_only_data(fixture: &Fixture, name: &str, kind: &str) -> Value {
    let bodies: Vec<_> = list_bodies(fixture, name).into_iter().filter(|body| body["type"] == kind).collect();
    let [body] = bodies.try_into().unwrap();
    body["data"].clone()
}

fn clear_responses(fixture: &Fixture) {
    fixture.lock_state().targets.scripted_responses.clear();
}

#[tokio::test(start_paused = true)]
async fn deploy_with_a_retry_starts_once_and_succeeds_once() {
    let fixture = create_docs_site("", DEPLOY_EVENTS).await;
    let previous = fixture.get_head(DOCS);
    fixture.set_response("docs", 0, Err(Failure::refused("500")));
    let commit = fixture.push_and_deliver(DOCS).await;
    fixture.advance_clock(30).await;
    clear_responses(&fixture);
    fixture.advance_clock(90).await;

    let payload = fixture.list_payloads().pop().unwrap();
    assert!(fixture.list_calls().len() > 1);
    assert_eq!(list_types(&fixture, "ops"), ["deploy.started", "deploy.succeeded"]);
    let expected = json!({
        "site": "docs", "repo": "acme/docs", "sha": commit, "source": "github", "repo_id": DOCS,
        "ref": "refs/heads/main", "deploy_id": payload.id, "deploy_type": "deploy", "sequence": payload.sequence,
        "reason": "webhook", "previous_sha": previous, "confirmed": true,
    });
    assert_eq!(get_only_data(&fixture, "ops", "deploy.succeeded"), expected);
}

#[tokio::test(start_paused = true)]
async fn callback_decides_the_result_and_a_failed_build_starts_no_second_deploy() {
    let fixture = create_docs_site(CALLBACK_CONFIRMATION, DEPLOY_EVENTS).await;
    fixture.lock_state().faults.callback_lost = 1.0;
    fixture.push_and_deliver(DOCS).await;
    fixture.advance_clock(20).await;
    assert!(fixture.send_build_result(0, "failure").await);
    fixture.advance_clock(20).await;
    assert_eq!(list_types(&fixture, "ops"), ["deploy.started"]);
    assert!(fixture.send_build_result(1, "success").await);
    fixture.advance_clock(5).await;
    assert_eq!(list_types(&fixture, "ops"), ["deploy.started", "deploy.succeeded"]);
    assert_eq!(get_only_data(&fixture, "ops", "deploy.succeeded")["url"], "https://docs.example/");
}

#[tokio::test(start_paused = true)]
async fn unconfirmed_deploy_succeeds_with_confirmed_false() {
    let fixture = create_docs_site("", DEPLOY_EVENTS).await;
    fixture.set_response("docs", 1, Ok(DeployOutcome::Triggered));
    fixture.push_and_deliver(DOCS).await;
    fixture.advance_clock(20).await;
    assert_eq!(get_only_data(&fixture, "ops", "deploy.succeeded")["confirmed"], false);
}

#[tokio::test(start_paused = true)]
async fn dead_letter_fails_once_across_recovery_attempts_and_recovers_once() {
    let fixture = create_docs_site("", "").await;
    fixture.start_schedule();
    fixture.set_response("docs", 0, Err(Failure::unavailable("503")));
    let commit = fixture.push_and_deliver(DOCS).await;
    fixture.advance_clock(3 * 3600).await;
    assert!(fixture.list_calls().len() >= 7);
    assert_eq!(list_types(&fixture, "ops"), ["site.stale", "deploy.failed"]);
    assert_eq!(get_only_data(&fixture, "ops", "deploy.failed")["error"], "503");

    clear_responses(&fixture);
    fixture.advance_clock(3900).await;
    assert_eq!(list_types(&fixture, "ops"), ["site.stale", "deploy.failed", "site.recovered"]);
    let data = get_only_data(&fixture, "ops", "site.recovered");
    assert_eq!((&data["sha"], &data["recovered_from"]), (&json!(commit), &json!("deploy.failed")));
}

#[tokio::test(start_paused = true)]
async fn approval_request_and_rollback_are_sent_and_a_blocked_or_held_site_is_not_stale() {
    let events = "events = ['approval.requested', 'deploy.rolled_back', 'site.stale', 'site.recovered']";
    let fixture = create_docs_site("", events).await;
    let first_commit = fixture.get_head(DOCS);
    let site = format_site("docs", "acme/docs", "require.approval = true");
    fixture.reconfigure(&(site + &format_subscription("ops", events))).await;
    fixture.start_schedule();
    let commit = fixture.push_and_deliver(DOCS).await;
    fixture.advance_clock(4000).await;
    assert_eq!(get_only_data(&fixture, "ops", "approval.requested")["sha"], json!(commit));

    fixture.send_command(SiteCommand::Approve(commit.to_string())).await.unwrap();
    fixture.advance_clock(30).await;
    fixture.send_command(SiteCommand::Rollback).await.unwrap();
    fixture.advance_clock(4000).await;
    assert_eq!(list_types(&fixture, "ops"), ["approval.requested", "deploy.rolled_back"]);
    assert_eq!(get_only_data(&fixture, "ops", "deploy.rolled_back")["sha"], json!(first_commit));
}

#[tokio::test(start_paused = true)]
async fn deploy_without_a_matching_subscription_costs_no_write_and_no_message() {
    let mut costs = Vec::new();
    let other_site = format_subscription("other", &format!("{DEPLOY_EVENTS}\nsites = ['shop']"));
    for subscriptions in [String::new(), format_subscription("ops", "") + &other_site] {
        let fixture = Fixture::new();
        fixture.create_repo("acme/docs");
        apply_tables(&fixture, &(format_site("docs", "acme/docs", "") + &subscriptions)).await;
        fixture.set_call_duration(500);
        let before = fixture.lock_state().usage.clone();
        fixture.push_and_deliver(DOCS).await;
        fixture.advance_clock(30).await;
        fixture.read_metrics_after(30, []).await;
        let after = fixture.lock_state().usage.clone();
        costs.push((after.write_units - before.write_units, after.standard_messages - before.standard_messages));
        assert_eq!((fixture.list_calls().len(), fixture.count_records(&["notification#", "incidents#"]).await), (1, 0));
    }
    assert_eq!(costs[0], costs[1]);
}

#[tokio::test(start_paused = true)]
async fn shadow_mode_sends_nothing() {
    let fixture = Fixture::new();
    fixture.create_repo("acme/docs");
    let tables = format_site("docs", "acme/docs", "") + &format_subscription("ops", "");
    fixture.apply_and_converge(&format!("shadow = true\n{TOKEN_CONFIG}{tables}")).await;
    fixture.start_schedule();
    fixture.fail_all_source_reads();
    fixture.advance_clock(300).await;
    assert!(matches!(fixture.app().notification_tester.send_sample("ops").await, Err(Error::InvalidRequest(_))));
    assert!(fixture.list_sent_requests().is_empty());
}

#[tokio::test(start_paused = true)]
async fn hanging_subscriber_delays_no_deploy_and_no_other_subscriber() {
    let subscriptions = format_subscription("hanging", DEPLOY_EVENTS) + &format_subscription("ops", DEPLOY_EVENTS);
    let (fixture, repos) = create_fleet(20, &subscriptions).await;
    fixture.set_response(&format_url("hanging"), 10, Err(Failure::unknown("timed out")));
    fixture.set_response(&format_url("ops"), 0, Ok(DeployOutcome::Live));
    fixture.set_response("fleet", 0, Ok(DeployOutcome::Live));
    for repo in repos {
        fixture.push_and_deliver(repo).await;
    }
    fixture.advance_clock(8).await;
    assert_eq!(fixture.list_behind().await, []);
    assert_eq!(list_bodies(&fixture, "ops").len(), 40);
    let hanging_requests = fixture.list_sent_requests().into_iter().filter(|sent| sent.url == format_url("hanging"));
    assert_eq!(hanging_requests.filter(|sent| fixture.now() < sent.responded_at).count(), 40);
}

#[tokio::test(start_paused = true)]
async fn failing_subscriber_gets_a_dead_letter_whose_retry_repeats_the_same_request() {
    let fixture = create_docs_site("", "events = ['deploy.succeeded']\nretry.attempts = 2").await;
    fixture.set_response(&format_url("ops"), 0, Err(Failure::refused("500")));
    fixture.push_and_deliver(DOCS).await;
    fixture.advance_clock(60).await;
    let [letter] = fixture.list_dead_letters().await.try_into().unwrap();
    assert_eq!((&*letter.subject, letter.attempts), ("notification ops", 2));

    // The letter survives an export and an import.
    let imported = Fixture::new();
    let batch = fixture.app().transfer.export_batch(None).await.unwrap();
    imported.app().transfer.import_batch(batch).await.unwrap();
    imported.apply_config(&format_subscription("ops", "")).await;
    assert_eq!(imported.list_dead_letters().await, std::slice::from_ref(&letter));
    assert!(imported.app().dead_letters.retry_letter(&letter.id).await.unwrap().is_retried);
    imported.advance_clock(10).await;
    assert_eq!(list_bodies(&imported, "ops"), list_bodies(&fixture, "ops")[..1]);
    assert_eq!(imported.list_dead_letters().await, []);
    assert!(!imported.app().dead_letters.retry_letter(&letter.id).await.unwrap().is_retried);

    fixture.advance_clock(15 * 24 * 3600).await;
    assert_eq!(fixture.count_records(&["notification#"]).await, 0);
}

#[tokio::test(start_paused = true)]
async fn delivery_for_a_removed_subscription_is_discarded() {
    let fixture = create_docs_site("", "events = ['deploy.started']").await;
    fixture.set_response(&format_url("ops"), 0, Err(Failure::refused("500")));
    fixture.push_and_deliver(DOCS).await;
    fixture.advance_clock(30).await;
    let request_count = list_bodies(&fixture, "ops").len();
    fixture.reconfigure(&format_site("docs", "acme/docs", "")).await;
    fixture.advance_clock(120).await;
    assert!(request_count > 0 && list_bodies(&fixture, "ops").len() == request_count);
    assert_eq!(fixture.app().recovery.list_timers().await.unwrap(), []);
}

#[tokio::test(start_paused = true)]
async fn outbox_that_is_flushed_again_after_a_crash_sends_no_second_notification() {
    let fixture = create_docs_site(CALLBACK_CONFIRMATION, "events = ['deploy.succeeded']").await;
    fixture.lock_state().faults.callback_lost = 1.0;
    fixture.push_and_deliver(DOCS).await;
    fixture.advance_clock(20).await;
    // The receiver stores the result with its event, and its message is lost.
    fixture.lock_state().faults.message_lost = 1.0;
    assert!(fixture.send_build_result(0, "success").await);
    fixture.lock_state().faults.message_lost = 0.0;
    let snapshot = fixture.store.take_snapshot();
    assert_eq!(list_types(&fixture, "ops"), NO_EVENTS);

    for _ in 0..2 {
        fixture.run_two_sweeps().await;
        assert_eq!(list_types(&fixture, "ops"), ["deploy.succeeded"]);
        // The write that empties the outbox is undone, as by a crash before it.
        let rollout = snapshot.iter().find(|item| item.key.partition.starts_with("rollouts#")).unwrap();
        let version = fixture.store.get(&rollout.key).await.unwrap().unwrap().version;
        fixture.store.put(rollout.clone(), Some(version)).await.unwrap();
    }
}

#[tokio::test(start_paused = true)]
async fn restart_repeats_an_interrupted_delivery_without_waiting_for_its_lease() {
    let fixture = create_docs_site("", "events = ['deploy.started']").await;
    fixture.set_response(&format_url("ops"), 3600, Ok(DeployOutcome::Live));
    fixture.push_and_deliver(DOCS).await;
    fixture.advance_clock(8).await;
    let [body] = list_bodies(&fixture, "ops").try_into().unwrap();
    clear_responses(&fixture);

    let id = NotificationId { subscription: "ops".into(), event: body["id"].as_str().unwrap().into() };
    let messages = fixture.app().recovery.recover().await.unwrap();
    let message = messages.iter().find(|message| message.task == Task::SendNotification(id.clone())).unwrap();
    fixture.app().dispatcher.handle_message(message).await.unwrap();
    assert_eq!(list_bodies(&fixture, "ops"), [body.clone(), body]);
}

#[tokio::test(start_paused = true)]
async fn random_faults_lose_no_notification_and_create_no_second_id() {
    for seed in 0..12 {
        let fixture = Fixture(Simulation::new(seed, &[SignedDuration::ZERO, SignedDuration::from_millis(700)]));
        fixture.create_repo("acme/docs");
        let sites = [("http", ""), ("callback", CALLBACK_CONFIRMATION), ("run", JENKINS_TARGET)];
        let sites = sites.map(|(name, keys)| format_site(name, "acme/docs", &format!("{keys}\nretry.attempts = 2")));
        fixture.apply_config(&format!("{TOKEN_CONFIG}{NOTIFICATION_CONFIG}{}", sites.concat())).await;
        let faults = Faults::generate_random(&mut fastrand::Rng::with_seed(seed));
        fixture.lock_state().faults = Faults { crash: 0.02, write_misreported: 0.08, ..faults };
        let schedule = fixture.start_schedule();
        for _ in 0..12 {
            fixture.deliver_webhook(&fixture.push_commit(DOCS, "main")).await;
            fixture.advance_clock(150).await;
        }
        fixture.lock_state().faults = Faults::default();
        fixture.advance_clock(1500).await;
        schedule.abort();

        let rows = fixture.list_statuses().await;
        assert_eq!(check_notifications(&fixture, &rows), None, "seed {seed}");
        fixture.lock_state().targets.requests.clear();
        assert!(check_notifications(&fixture, &rows).is_some(), "seed {seed}: the checker accepts lost events");
    }
}

#[tokio::test(start_paused = true)]
async fn source_outage_over_many_sites_is_one_failure_and_one_recovery() {
    let (fixture, repos) = create_fleet(300, &format_subscription("ops", "")).await;
    fixture.advance_clock(90).await;
    fixture.fail_all_source_reads();
    for &repo in &repos[..40] {
        fixture.push_and_deliver(repo).await;
    }
    fixture.advance_clock(300).await;
    assert_eq!(list_types(&fixture, "ops"), ["source.failing"]);
    let data = get_only_data(&fixture, "ops", "source.failing");
    assert_eq!((&data["source"], &data["site"], &data["sites"]), (&json!("github"), &Value::Null, &json!(["fleet"])));
    assert!(data["site_count"].as_u64().unwrap() >= 300, "{data}");

    // An unchanged outage writes nothing.
    let list_incidents = || fixture.store.list_bodies("incidents#");
    let incidents = list_incidents();
    fixture.advance_clock(300).await;
    assert_eq!((incidents.len(), list_incidents()), (1, incidents));

    fixture.lock_state().github.injected_errors.clear();
    fixture.advance_clock(900).await;
    assert_eq!(fixture.list_behind().await, []);
    assert_eq!(list_types(&fixture, "ops"), ["source.failing", "source.recovered"]);
}

#[tokio::test(start_paused = true)]
async fn source_that_hangs_for_over_an_hour_is_one_failure_and_one_recovery() {
    let (fixture, repos) = create_fleet(15, &format_subscription("ops", "")).await;
    for kind in ["repo", "repos", "head", "batch"] {
        fixture.inject_github_error(kind, 10, SourceError::Unavailable("timed out".into()));
    }
    for repo in repos {
        fixture.push_and_deliver(repo).await;
        fixture.advance_clock(300).await;
    }
    fixture.lock_state().github.injected_errors.clear();
    fixture.advance_clock(1200).await;
    assert_eq!(fixture.list_behind().await, []);
    assert_eq!(list_types(&fixture, "ops"), ["source.failing", "source.recovered"]);
}

#[tokio::test(start_paused = true)]
async fn outage_of_the_only_site_is_a_source_failure_but_one_failed_sweep_is_not() {
    let fixture = create_docs_site("", "").await;
    for tick_count in [1, 3] {
        assert_eq!(list_types(&fixture, "ops"), NO_EVENTS);
        fixture.inject_github_error("head", 0, SourceError::Unavailable("502".into()));
        for tick in 0..tick_count + 3 {
            if tick == tick_count {
                fixture.lock_state().github.injected_errors.clear();
            }
            fixture.read_metrics_after(60, []).await;
        }
    }
    assert_eq!(list_types(&fixture, "ops"), ["source.failing", "source.recovered"]);
}

#[tokio::test(start_paused = true)]
async fn refused_credential_before_the_first_sweep_is_one_source_failure() {
    let fixture = Fixture::new();
    let mut tables = format_subscription("ops", "");
    for number in 0..5 {
        fixture.create_repo(&format!("acme/r{number}"));
        tables += &format_site(&format!("s{number}"), &format!("acme/r{number}"), "");
    }
    for kind in ["repo", "repos", "head", "batch"] {
        fixture.inject_github_error(kind, 0, SourceError::Unauthorized("401".into()));
    }
    fixture.apply_config(&format!("{TOKEN_CONFIG}{tables}")).await;
    fixture.start_schedule();
    fixture.advance_clock(300).await;
    fixture.lock_state().github.injected_errors.clear();
    fixture.advance_clock(900).await;
    assert_eq!(list_types(&fixture, "ops"), ["source.failing", "source.recovered"]);
}

#[tokio::test(start_paused = true)]
async fn few_unreadable_repos_are_unreachable_and_do_not_conceal_an_outage_of_their_source() {
    let fixture = Fixture::new();
    for id in 1..=5 {
        let github = &mut fixture.lock_state().github;
        github.install_app(id, &format!("c{id}"));
        github.create_repo(&format!("c{id}/site"), id);
    }
    let tables = format_site("fleet", "*/*", "") + &format_subscription("ops", "");
    fixture.apply_config(&format!("{APP_CONFIG}{tables}")).await;
    fixture.start_schedule();
    fixture.advance_clock(330).await;
    let expected = ["site.unreachable", "site.unreachable", "source.failing"];
    for id in 1..=3 {
        fixture.lock_state().github.installations.get_mut(&id).unwrap().down_until = jiff::Timestamp::MAX;
        fixture.advance_clock(300).await;
        assert_eq!(list_types(&fixture, "ops"), expected[..id as usize]);
    }
}

#[tokio::test(start_paused = true)]
async fn stopped_workers_are_one_stale_event_and_one_recovery() {
    let (fixture, repos) = create_fleet(30, &format_subscription("ops", "")).await;
    fixture.lock_state().faults.workers_stopped = true;
    for repo in repos {
        fixture.push_and_deliver(repo).await;
        fixture.advance_clock(10).await;
    }
    fixture.lock_state().faults.workers_stopped = false;
    fixture.advance_clock(300).await;
    assert_eq!(list_types(&fixture, "ops"), ["site.stale", "site.recovered"]);
    assert!(get_only_data(&fixture, "ops", "site.stale")["error"].as_str().unwrap().contains("no worker"));
}

#[tokio::test(start_paused = true)]
async fn failing_target_of_many_sites_is_one_summary() {
    for repo_count in [30, 230] {
        let (fixture, repos) = create_fleet(repo_count, &format_subscription("ops", "")).await;
        fixture.advance_clock(1).await;
        fixture.set_response("fleet", 0, Err(Failure::refused("500")));
        for repo in repos {
            fixture.push_and_deliver(repo).await;
        }
        fixture.advance_clock(240).await;
        assert_eq!(get_only_data(&fixture, "ops", "site.stale")["site_count"], repo_count);
        clear_responses(&fixture);
        fixture.advance_clock(600).await;
        let recoveries = &list_bodies(&fixture, "ops")[1..];
        let counts = recoveries.iter().map(|body| body["data"]["site_count"].as_u64().unwrap_or(1));
        assert!(recoveries.iter().all(|body| body["type"] == "site.recovered"));
        assert_eq!(counts.sum::<u64>(), repo_count);
    }
}

#[tokio::test(start_paused = true)]
async fn unreachable_and_drifted_sites_are_reported_to_their_own_subscribers_until_they_recover() {
    let fixture = Fixture::new();
    fixture.create_repo("acme/docs");
    let shop = fixture.create_repo("acme/shop");
    let tables = [
        format_site("docs", "acme/docs", ""),
        format_site("shop", "acme/shop", "confirm = { by = 'probe', url = 'http://site.invalid' }"),
        format_subscription("docs", "sites = ['docs']"),
        format_subscription("shop", "sites = ['shop']"),
    ];
    apply_tables(&fixture, &tables.concat()).await;
    fixture.push_and_deliver(shop).await;
    fixture.start_schedule();
    fixture.advance_clock(120).await;
    let commit = fixture.get_head(DOCS);
    fixture.deliver_webhook(&fixture.move_main(None)).await;
    fixture.lock_state().targets.external_deploy_times.insert("shop".into(), fixture.now());
    fixture.advance_clock(600).await;
    assert_eq!(fixture.get_site_status("docs").await.state, SiteState::Unreachable);

    fixture.deliver_webhook(&fixture.move_main(Some(&commit))).await;
    let shop_commit = fixture.push_and_deliver(shop).await;
    fixture.advance_clock(300).await;
    assert_eq!(list_types(&fixture, "docs"), ["site.unreachable", "site.recovered"]);
    assert_eq!(list_types(&fixture, "shop"), ["site.drifted", "site.recovered"]);
    assert_eq!(get_only_data(&fixture, "shop", "site.recovered")["sha"], json!(shop_commit));
    let ids: BTreeSet<_> = fixture.list_sent_requests().into_iter().map(|sent| sent.request.idempotency_key).collect();
    assert_eq!(ids.len(), 4);
}
