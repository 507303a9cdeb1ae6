//! Anything that keeps a site from converging is reported with its cause, until it is resolved.

use std::time::Duration;

use headsync_app::{Scope, SiteCommand, SiteState, SiteStatus, StatusFilter};
use headsync_deployer::reconciler::SweepTrigger;
use headsync_model::{Failure, Key, StallKind};
use headsync_simulator::simulation::{APP_CONFIG, TOKEN_CONFIG, format_site};
use headsync_source::SourceError;
use headsync_storage::Store;
use headsync_targets::DeployOutcome;

use crate::fixture::{DOCS, Fixture};

/// The site `docs` with `keys`, and `other_sites`.
async fn create_sites(keys: &str, other_sites: &str) -> Fixture {
    let fixture = Fixture::new();
    fixture.create_repo("acme/docs");
    fixture.apply_and_converge(&format!("{TOKEN_CONFIG}{}{other_sites}", format_site("docs", "acme/docs", keys))).await;
    fixture
}

/// An App with one repo in each installation.
async fn create_installations(count: u64) -> Fixture {
    let fixture = Fixture::new();
    for id in 1..=count {
        let github = &mut fixture.lock_state().github;
        github.install_app(id, &format!("c{id}"));
        github.create_repo(&format!("c{id}/site"), id);
    }
    fixture.apply_config(&format!("{APP_CONFIG}{}", format_site("fleet", "*/*", ""))).await;
    fixture.start_schedule();
    fixture.advance_clock(330).await;
    assert_eq!(fixture.list_statuses().await.len() as u64, count);
    assert_eq!(fixture.list_behind().await, []);
    fixture
}

fn get_cause(row: &SiteStatus) -> &str {
    &row.stall.as_ref().unwrap().cause
}

#[tokio::test(start_paused = true)]
async fn unreadable_push_is_reported_as_stale_until_a_sweep_succeeds() {
    for (error, cause) in
        [(SourceError::Unavailable("502".into()), "502"), (SourceError::Unauthorized("401".into()), "401")]
    {
        let fixture = Fixture::with_docs_site("").await;
        fixture.inject_github_error("head", 0, error);
        let head = fixture.push_and_deliver(DOCS).await;
        let names = ["sweeps", "stalled_sites", "unreachable_sites", "oldest_stale_seconds"];
        let [sweeps, stalled, unreachable, stale_seconds] = fixture.read_metrics_after(600, names).await;
        assert_eq!([sweeps, stalled, unreachable, stale_seconds / 100], [0, 1, 1, 6]);
        let [row] = fixture.list_behind().await.try_into().unwrap();
        assert!(row.state == SiteState::Unreachable && row.detail.as_ref().unwrap().contains(cause), "{row:?}");
        assert_eq!(fixture.get_only_status().await, row);
        assert!(!fixture.assert_why_contains(None, &[cause, "headsync doctor"]).await.contains("webhook"));

        fixture.lock_state().github.injected_errors.clear();
        fixture.read_metrics_after(0, []).await;
        assert_eq!(fixture.read_metrics_after(20, names).await, [1, 0, 0, 0]);
        assert_eq!(fixture.list_deployed_commits(), [head]);
        assert_eq!(fixture.list_behind().await, []);
    }
}

#[tokio::test(start_paused = true)]
async fn one_failed_sweep_is_listed_but_raises_no_alarm() {
    let fixture = Fixture::with_docs_site("").await;
    fixture.inject_github_error("head", 0, SourceError::Unavailable("502".into()));
    assert_eq!(fixture.read_metrics_after(60, ["stalled_sites", "unreachable_sites"]).await, [0, 0]);
    assert_eq!(fixture.list_behind().await.len(), 1);
    fixture.lock_state().github.injected_errors.clear();
    assert_eq!(fixture.read_metrics_after(60, ["stalled_sites", "unreachable_sites"]).await, [0, 0]);
}

#[tokio::test(start_paused = true)]
async fn new_repo_and_new_pull_request_are_listed_while_workers_are_stopped() {
    let fixture = create_sites("previews = true", &format_site("blogs", "blog/*", "")).await;
    fixture.start_schedule();
    fixture.lock_state().faults.workers_stopped = true;
    fixture.deliver_webhook(&fixture.push_to_pull(7, &[])).await;
    fixture.push_and_deliver(fixture.create_repo("blog/new")).await;
    assert_eq!(fixture.read_metrics_after(90, ["stalled_sites"]).await, [2]);
    let rows = fixture.list_behind().await;
    let listed: Vec<_> = rows.iter().map(|row| (&*row.site, &*row.repo, row.pull_request, row.state)).collect();
    assert_eq!(
        listed,
        [("blogs", "blog/new", None, SiteState::Waiting), ("docs", "acme/docs", Some(7), SiteState::Waiting)]
    );
    fixture.assert_why_contains(Some(7), &["no worker"]).await;

    fixture.lock_state().faults.workers_stopped = false;
    assert_eq!(fixture.read_metrics_after(30, ["stalled_sites"]).await, [0]);
    assert_eq!(fixture.list_deployed_commits().len(), 2);
}

#[tokio::test(start_paused = true)]
async fn overdue_deploy_is_a_worker_stall_but_debounce_and_build_are_not() {
    let fixture = Fixture::with_docs_site("debounce = '2m'\nmax_wait = '2m'").await;
    fixture.advance_clock(120).await;
    fixture.push_and_deliver(DOCS).await;
    assert_eq!(fixture.read_metrics_after(100, ["stalled_sites"]).await, [0]);
    fixture.lock_state().faults.workers_stopped = true;
    assert_eq!(fixture.read_metrics_after(60, ["stalled_sites"]).await, [1]);
    fixture.assert_why_contains(None, &["no worker"]).await;
    fixture.set_response("docs", 20, Ok(DeployOutcome::Live));
    fixture.lock_state().faults.workers_stopped = false;
    assert_eq!(fixture.read_metrics_after(10, ["stalled_sites"]).await, [0]);
    assert_eq!(fixture.get_only_status().await.state, SiteState::Deploying);
}

#[tokio::test(start_paused = true)]
async fn sharded_sweeps_count_only_when_workers_finish_them() {
    let fixture = create_installations(310).await;
    fixture.lock_state().faults.workers_stopped = true;
    assert_eq!(fixture.read_metrics_after(120, ["sweeps", "stalled_sites"]).await, [0, 310]);
    let rows = fixture.list_behind().await;
    assert_eq!(rows.len(), 310);
    assert!(rows.iter().all(|row| get_cause(row).contains("workers")));
    fixture.lock_state().faults.workers_stopped = false;
    assert_eq!(fixture.read_metrics_after(60, ["stalled_sites"]).await, [0]);
}

#[tokio::test(start_paused = true)]
async fn one_failing_installation_among_many_lists_only_its_own_site() {
    let fixture = create_installations(310).await;
    fixture.lock_state().github.installations.get_mut(&77).unwrap().down_until = jiff::Timestamp::MAX;
    assert_eq!(fixture.read_metrics_after(120, ["stalled_sites"]).await, [1]);
    let rows = fixture.list_behind().await;
    assert!(rows.iter().map(|row| &row.repo).eq(["c77/site"]) && get_cause(&rows[0]).contains("502"), "{rows:?}");
}

#[tokio::test(start_paused = true)]
async fn sweep_does_not_count_a_failing_repo_as_checked() {
    let fixture = Fixture::with_docs_site("").await;
    fixture.inject_github_error("head", 0, SourceError::Unavailable("502".into()));
    let report = fixture.run_sweep().await;
    assert_eq!(report.checked, 0);
    assert_eq!(report.errors.len(), 1);
}

#[tokio::test(start_paused = true)]
async fn revoked_app_key_is_reported_before_and_after_the_tokens_expire() {
    let fixture = create_installations(310).await;
    for kind in ["accounts", "installation", "create_token", "log"] {
        fixture.inject_github_error(kind, 0, SourceError::Unauthorized("401".into()));
    }
    assert_eq!(fixture.read_metrics_after(180, ["stalled_sites"]).await, [1]);
    let [row] = fixture.list_behind().await.try_into().unwrap();
    assert!(row.repo == "*/*" && get_cause(&row).contains("new repos cannot be found"), "{row:?}");
    assert_eq!(fixture.read_metrics_after(3600, ["stalled_sites"]).await, [311]);
    let rows = fixture.list_behind().await;
    assert_eq!(rows.len(), 311);
    assert!(rows.iter().all(|row| get_cause(row).contains("401")));
}

#[tokio::test(start_paused = true)]
async fn missing_repo_or_branch_counts_as_unreachable_and_not_as_stalled() {
    let others = format_site("next", "acme/docs", "branch = 'next'") + &format_site("gone", "acme/gone", "");
    let fixture = create_sites("", &others).await;
    assert_eq!(fixture.read_metrics_after(60, ["unreachable_sites", "stalled_sites"]).await, [2, 0]);
}

#[tokio::test(start_paused = true)]
async fn drifted_site_and_failing_rollback_are_stalled() {
    let fixture = Fixture::with_docs_site("confirm = { by = 'probe', url = 'http://site.invalid' }").await;
    let first_commit = fixture.get_head(DOCS);
    fixture.push_and_deliver(DOCS).await;
    fixture.start_schedule();
    fixture.advance_clock(120).await;
    fixture.lock_state().targets.external_deploy_times.insert("docs".into(), fixture.now());
    assert_eq!(fixture.read_metrics_after(180, ["stalled_sites"]).await, [1]);
    assert_eq!(fixture.get_only_status().await.stall.unwrap().kind, StallKind::Drift);

    fixture.set_response("docs", 0, Err(Failure::refused("500")));
    fixture.send_command(SiteCommand::Pin(first_commit.to_string())).await.unwrap();
    assert_eq!(fixture.read_metrics_after(60, ["stalled_sites"]).await, [1]);
    fixture.lock_state().targets.scripted_responses.clear();
    assert_eq!(fixture.read_metrics_after(600, ["stalled_sites", "oldest_stale_seconds"]).await, [0, 0]);
    assert_eq!(fixture.get_only_status().await.live, Some(first_commit));
}

#[tokio::test(start_paused = true)]
async fn ticks_that_read_no_source_count_no_sweep_and_report_healthy_gauges() {
    let without_github = Fixture::new();
    without_github.apply_config("[call]\ntoken.env = 'UNUSED'").await;
    for fixture in [&without_github, &Fixture::with_docs_site("[reconcile]\ninterval = '1h'").await] {
        fixture.advance_clock(600).await;
        fixture.metrics.take_values();
        fixture.app().reconciliation.reconcile(SweepTrigger::Scheduled).await.unwrap();
        let metrics = fixture.metrics.take_values();
        assert!(!metrics.contains_key("sweeps") && metrics["stalled_sites"] == 0, "{metrics:?}");
    }
    let overview = without_github.app().status.get_overview(&Scope::UNRESTRICTED).await.unwrap();
    assert_eq!(overview.headline.summary, "No sites yet");
}

#[tokio::test(start_paused = true)]
async fn paging_misses_no_site_that_changes_index_and_the_gauge_counts_every_dead_letter() {
    let fixture = Fixture::new();
    let repos: Vec<_> = (0..2100).map(|number| fixture.create_repo(&format!("acme/r{number}"))).collect();
    let fleet = format_site("docs", "acme/*", "debounce = '1h'\nmax_wait = '1h'\nretry.attempts = 1");
    fixture.apply_and_converge(&format!("{TOKEN_CONFIG}{fleet}")).await;
    fixture.set_response("docs", 0, Err(Failure::refused("500")));
    for repo in &repos {
        fixture.push_and_deliver(*repo).await;
    }
    fixture.advance_clock(5).await;

    let filter = StatusFilter { behind: true, ..StatusFilter::default() };
    let first_page = fixture.app().status.list_sites(&filter, None).await.unwrap();
    fixture.read_metrics_after(3700, []).await;
    assert_eq!(fixture.read_metrics_after(30, ["dead_letters"]).await, [2100]);
    let second_page = fixture.app().status.list_sites(&filter, first_page.next.as_deref()).await.unwrap();
    let mut listed: Vec<_> = first_page.items.iter().chain(&second_page.items).filter_map(|row| row.repo_id).collect();
    listed.sort_unstable();
    assert_eq!(listed, repos);
}

#[tokio::test(start_paused = true)]
async fn healthy_tick_and_empty_behind_list_read_no_rollout() {
    let mut read_units = Vec::new();
    for repo_count in [10, 1000] {
        let fixture = Fixture::new();
        for number in 0..repo_count {
            fixture.create_repo(&format!("acme/r{number}"));
        }
        fixture
            .apply_and_converge(&format!(
                "{TOKEN_CONFIG}[reconcile]\ninterval = '1h'\n{}",
                format_site("fleet", "acme/*", "")
            ))
            .await;
        let before = fixture.lock_state().usage.clone();
        fixture.read_metrics_after(60, []).await;
        assert_eq!(fixture.list_behind().await, []);
        let after = fixture.lock_state().usage.clone();
        assert_eq!(after.write_units, before.write_units);
        read_units.push(after.read_units - before.read_units);
    }
    assert_eq!(read_units[0], read_units[1]);
}

async fn retry_dead_letters(fixture: &Fixture) {
    for letter in fixture.list_dead_letters().await {
        fixture.app().dead_letters.retry_letter(&letter.id).await.unwrap();
    }
    fixture.advance_clock(30).await;
}

async fn list_site_states(fixture: &Fixture) -> Vec<SiteState> {
    fixture.list_statuses().await.iter().map(|row| row.state).collect()
}

#[tokio::test(start_paused = true)]
async fn corrupt_rollout_affects_only_its_row_and_is_paused_after_its_reset() {
    let fixture = create_sites("", &format_site("shop", "acme/docs", "")).await;
    let sequence = fixture.list_statuses().await[0].sequence;
    fixture.corrupt_records("rollouts#1/1#docs").await;
    let head = fixture.push_and_deliver(DOCS).await;
    assert_eq!(fixture.read_metrics_after(60, ["dead_letters", "stalled_sites", "sweeps"]).await, [1, 0, 1]);
    assert_eq!(list_site_states(&fixture).await, [SiteState::Corrupt, SiteState::Live]);
    assert_eq!(fixture.list_deployed_commits(), std::slice::from_ref(&head));
    let [row] = fixture.list_behind().await.try_into().unwrap();
    let [letter] = fixture.list_dead_letters().await.try_into().unwrap();
    let command = format!("headsync dead retry {}", letter.id);
    assert!(row.detail.unwrap().contains(&command));
    fixture.assert_why_contains(None, &[&command]).await;

    retry_dead_letters(&fixture).await;
    assert_eq!(list_site_states(&fixture).await, [SiteState::Paused, SiteState::Live]);
    assert_eq!(fixture.list_deployed_commits().len(), 1);
    fixture.send_command(SiteCommand::Resume).await.unwrap();
    assert_eq!(fixture.read_metrics_after(30, ["dead_letters"]).await, [0]);
    let payload = fixture.list_payloads().pop().unwrap();
    assert!(payload.site == "docs" && payload.sha == head && payload.sequence > sequence, "{payload:?}");
}

#[tokio::test(start_paused = true)]
async fn manually_restored_rollout_receives_the_missed_push() {
    let fixture = Fixture::with_docs_site("").await;
    let key = Key::new("rollouts#1", "1#docs");
    let original = fixture.store.get(&key).await.unwrap().unwrap();
    fixture.corrupt_records("rollouts#").await;
    let head = fixture.push_and_deliver(DOCS).await;
    fixture.advance_clock(30).await;
    fixture.store.put(original.clone(), Some(original.version)).await.unwrap();
    fixture.read_metrics_after(0, []).await;
    assert_eq!(fixture.read_metrics_after(30, ["dead_letters"]).await, [0]);
    assert_eq!(fixture.list_deployed_commits(), [head]);
}

#[tokio::test(start_paused = true)]
async fn corrupt_record_of_any_type_blocks_no_other_site_and_can_be_reset() {
    for (prefix, letter_count) in [
        ("watch#1/", 1),
        ("pull#1/", 1),
        ("bindings/docs", 1),
        ("installation#", 0),
        ("reconciler/", 0),
        ("sweeps/", 0),
    ] {
        let fixture = Fixture::new();
        let shop = [fixture.create_repo("acme/docs"), fixture.create_repo("acme/shop")][1];
        let sites = format_site("docs", "acme/docs", "previews = true") + &format_site("shop", "acme/shop", "");
        fixture.apply_and_converge(&format!("{TOKEN_CONFIG}{sites}")).await;
        fixture.deliver_and_wait(fixture.push_to_pull(7, &[])).await;
        fixture.corrupt_records(prefix).await;
        fixture.push_commit(shop, "main");
        fixture.push_commit(DOCS, "main");
        fixture.push_to_pull(7, &[]);
        fixture.run_sweep().await;
        assert_eq!(fixture.read_metrics_after(60, ["dead_letters", "sweeps"]).await, [letter_count, 1], "{prefix}");
        assert!(fixture.list_deployed_commits().contains(&fixture.get_head(shop)), "{prefix}");
        assert_eq!(fixture.list_statuses().await.len(), 3, "{prefix}");
        fixture.app().installations.list_installations(None).await.unwrap();

        retry_dead_letters(&fixture).await;
        fixture.run_sweep().await;
        assert_eq!(fixture.read_metrics_after(60, ["dead_letters", "stalled_sites"]).await, [0, 0], "{prefix}");
        assert_eq!(list_site_states(&fixture).await, vec![SiteState::Live; 3], "{prefix}");
        assert_eq!(fixture.list_deployed_commits().len(), 4, "{prefix}");
        fixture.assert_why_contains(None, &["is live"]).await;
    }
}

#[tokio::test(start_paused = true)]
async fn corrupt_dead_letter_does_not_hide_other_dead_letters() {
    let keys = "retry.attempts = 1";
    let fixture = create_sites(keys, &format_site("shop", "acme/docs", keys)).await;
    for site in ["docs", "shop"] {
        fixture.set_response(site, 0, Err(Failure::refused("500")));
    }
    fixture.push_and_deliver(DOCS).await;
    fixture.advance_clock(30).await;
    let [key] = fixture.corrupt_records("rollouts#1/1#docs").await.try_into().unwrap();
    assert_eq!(fixture.read_metrics_after(0, ["dead_letters"]).await, [2]);
    let letters = fixture.list_dead_letters().await;
    assert_eq!(Vec::from_iter(letters.iter().map(|letter| &letter.subject)), ["shop", &format!("record {key}")]);
}

#[tokio::test(start_paused = true)]
async fn one_failure_after_a_long_debounce_raises_no_alarm_and_its_retry_is_not_a_stall() {
    let fixture = Fixture::with_docs_site("debounce = '2m'\nmax_wait = '2m'\nretry.first_delay = '25s'").await;
    fixture.advance_clock(120).await;
    fixture.set_response("docs", 0, Err(Failure::refused("502")));
    fixture.push_and_deliver(DOCS).await;
    assert_eq!(fixture.read_metrics_after(125, ["stalled_sites"]).await, [0]);
    assert_eq!(fixture.get_only_status().await.stall.unwrap().kind, StallKind::Target);

    fixture.set_response("docs", 20, Ok(DeployOutcome::Live));
    assert_eq!(fixture.read_metrics_after(30, ["stalled_sites"]).await, [0]);
    let row = fixture.get_only_status().await;
    assert_eq!(row.state, SiteState::Deploying);
    assert_eq!(row.attempts, 1);
    assert_eq!(row.stall, None);
}

#[tokio::test(start_paused = true)]
async fn deferral_caused_by_a_fault_is_a_stall() {
    let fixture = Fixture::with_docs_site("").await;
    let until = fixture.now() + Duration::from_hours(1);
    fixture.set_response("docs", 0, Err(Failure::deferred("Too many open files", until)));
    fixture.push_and_deliver(DOCS).await;
    assert_eq!(fixture.read_metrics_after(120, ["stalled_sites"]).await, [1]);
    assert_eq!(get_cause(&fixture.get_only_status().await), "Too many open files");
}

#[tokio::test(start_paused = true)]
async fn failing_target_is_reported_although_pushes_keep_superseding_its_deploys() {
    let fixture = Fixture::with_docs_site("").await;
    fixture.start_schedule();
    fixture.set_response("docs", 0, Err(Failure::refused("503")));
    let started_at = fixture.now();
    for push_index in 0..12 {
        fixture.push_and_deliver(DOCS).await;
        fixture.advance_clock(20).await;
        if push_index >= 3 {
            let stall = fixture.get_only_status().await.stall.unwrap();
            assert_eq!((stall.kind, &*stall.cause), (StallKind::Target, "503"));
            assert!(stall.since < started_at + Duration::from_mins(1), "{stall:?}");
        }
    }

    fixture.set_response("docs", 0, Ok(DeployOutcome::Live));
    fixture.push_and_deliver(DOCS).await;
    fixture.advance_clock(60).await;
    assert_eq!(fixture.list_behind().await, []);
    fixture.push_and_deliver(DOCS).await;
    assert_eq!(fixture.get_only_status().await.stall, None);
}
