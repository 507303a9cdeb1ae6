//! `live` refers to the current configuration.

use headsync_app::{SiteCommand, SiteState, TriggerTiming};
use headsync_deployer::deployment::RolloutSelector;
use headsync_model::{CommandOrigin, DeployReason, Failure, Key, PayloadKind, RolloutId, Task};
use headsync_simulator::simulation::{ENTITIES, JENKINS_TARGET, TOKEN_CONFIG, format_site};
use headsync_storage::Item;
use headsync_targets::DeployOutcome;

use crate::fixture::{DOCS, Fixture};

fn format_target(host: &str, secret: &str) -> String {
    format!("target = {{ kind = 'http', url = 'http://{host}.invalid', secret.env = '{secret}' }}")
}

#[tokio::test(start_paused = true)]
async fn new_target_is_a_first_sight_and_is_not_live_before_its_deploy() {
    let fixture = Fixture::with_docs_site("").await;
    let changes = fixture.apply_sites(&format_site("docs", "acme/docs", &format_target("new", "UNUSED"))).await;
    let row = fixture.get_only_status().await;
    assert_eq!(changes.builds, 1);
    assert_eq!(row.state, SiteState::Waiting);
    assert_eq!(row.live, None);

    // No read of the source is needed.
    fixture.fail_all_source_reads();
    fixture.run_two_sweeps().await;
    let [call] = fixture.list_calls().try_into().unwrap();
    assert!(call.destination.contains("new.invalid"));
    assert_eq!(call.payload.reason, DeployReason::FirstSight);
    assert_eq!(call.payload.previous_sha, None);
    assert_eq!(fixture.get_only_status().await.live, Some(fixture.get_head(DOCS)));
}

#[tokio::test(start_paused = true)]
async fn new_target_of_an_adopting_site_is_adopted() {
    let fixture = Fixture::with_docs_site("first_sight = 'adopt'").await;
    fixture.push_and_deliver(DOCS).await;
    fixture.advance_clock(20).await;
    let keys = format!("first_sight = 'adopt'\n{}", format_target("new", "UNUSED"));
    let changes = fixture.reconfigure(&format_site("docs", "acme/docs", &keys)).await;
    assert_eq!(changes.builds, 0);
    assert_eq!(changes.adoptions, 1);
    assert_eq!(fixture.get_only_status().await.state, SiteState::Adopted);
    assert_eq!(fixture.list_calls().len(), 1);
}

#[tokio::test(start_paused = true)]
async fn changed_credential_retries_a_dead_letter_and_starts_nothing_else() {
    let get_site =
        |secret| format_site("docs", "acme/docs", &format!("retry.attempts = 1\n{}", format_target("builder", secret)));
    let fixture = Fixture::with_docs_site("retry.attempts = 1").await;
    assert_eq!(fixture.reconfigure(&get_site("ROTATED")).await.builds, 0);
    assert!(fixture.list_calls().is_empty());

    fixture.set_response("docs", 1, Err(Failure::refused("401")));
    let head = fixture.push_and_deliver(DOCS).await;
    fixture.advance_clock(20).await;
    assert_eq!(fixture.get_only_status().await.state, SiteState::Dead);
    fixture.set_response("docs", 1, Ok(DeployOutcome::Live));
    assert_eq!(fixture.reconfigure(&get_site("FIXED")).await.builds, 1);
    assert_eq!(fixture.get_only_status().await.live, Some(head));
}

#[tokio::test(start_paused = true)]
async fn target_change_during_a_call_waits_for_that_call() {
    let fixture = Fixture::with_docs_site("").await;
    fixture.set_response("docs", 25, Ok(DeployOutcome::Live));
    fixture.push_and_deliver(DOCS).await;
    fixture.advance_clock(4).await;
    fixture.reconfigure(&format_site("docs", "acme/docs", &format_target("new", "UNUSED"))).await;
    fixture.advance_clock(30).await;
    let [old, new] = fixture.list_calls().try_into().unwrap();
    assert!(old.ended_at <= new.started_at && new.destination.contains("new.invalid"));
    assert_eq!(fixture.get_only_status().await.state, SiteState::Live);
}

#[tokio::test(start_paused = true)]
async fn target_that_changes_back_before_any_sweep_is_deployed_again() {
    let fixture = Fixture::with_docs_site("").await;
    fixture.apply_sites(&format_site("docs", "acme/docs", &format_target("new", "UNUSED"))).await;
    fixture.send_trigger("docs", "entry", TriggerTiming::Immediate).await;
    fixture.advance_clock(20).await;
    fixture.reconfigure(&format_site("docs", "acme/docs", "")).await;
    assert!(fixture.list_calls().last().unwrap().destination.contains("builder.invalid"));
    assert_eq!(fixture.get_only_status().await.state, SiteState::Live);
}

#[tokio::test(start_paused = true)]
async fn changed_filter_is_compared_from_the_last_real_deploy() {
    let fixture = Fixture::with_docs_site("paths = ['docs/**']").await;
    let deployed = fixture.get_head(DOCS);
    let skipped = fixture.push_files_and_deliver(&["theme/a.css"]).await;
    fixture.advance_clock(20).await;
    fixture.assert_why_contains(None, &[skipped.as_short_str(), deployed.as_short_str(), "needed no deploy"]).await;

    fixture.reconfigure(&format_site("docs", "acme/docs", "paths = ['docs/**', 'other/**']")).await;
    assert_eq!(fixture.get_only_status().await.state, SiteState::Live);
    assert_eq!(fixture.list_calls().len(), 0);
    fixture.reconfigure(&format_site("docs", "acme/docs", "paths = ['docs/**', 'theme/**']")).await;
    assert_eq!(fixture.get_only_status().await.state, SiteState::Live);
    assert_eq!(fixture.list_deployed_commits(), [skipped]);
}

#[tokio::test(start_paused = true)]
async fn changed_entity_rules_are_synced_without_a_push() {
    let fixture = Fixture::with_docs_site("entity = [{ kind = 'author', paths = ['c/{user}/*'] }]").await;
    fixture.push_files_and_deliver(&["c/ada/me.md", "c/ada/posts/a/index.md"]).await;
    assert_eq!(fixture.take_entity_requests().await, ["upsert ada"]);
    fixture.reconfigure(&format_site("docs", "acme/docs", ENTITIES)).await;
    assert_eq!(fixture.take_entity_requests().await, ["upsert ada", "upsert ada/a"]);
}

#[tokio::test(start_paused = true)]
async fn site_that_returns_to_its_repo_is_deployed() {
    let fixture = Fixture::with_docs_site("").await;
    let other = fixture.create_repo("acme/other");
    fixture.reconfigure(&format_site("docs", "acme/other", "")).await;
    fixture.reconfigure(&format_site("docs", "acme/docs", "")).await;
    let repos: Vec<_> = fixture.list_payloads().iter().map(|payload| payload.repo_id).collect();
    assert_eq!(repos, [other, DOCS]);
    assert_eq!(fixture.get_only_status().await.state, SiteState::Live);
}

#[tokio::test(start_paused = true)]
async fn site_that_is_removed_and_added_is_deployed_even_without_a_sweep_in_between() {
    for has_sweep in [true, false] {
        let fixture = Fixture::with_docs_site("").await;
        fixture.apply_sites("").await;
        if has_sweep {
            fixture.run_two_sweeps().await;
        }
        fixture.reconfigure(&format_site("docs", "acme/docs", "")).await;
        assert_eq!(fixture.list_deployed_commits(), [fixture.get_head(DOCS)]);
        assert_eq!(fixture.get_only_status().await.state, SiteState::Live);
    }
}

#[tokio::test(start_paused = true)]
async fn new_repo_waits_for_the_call_of_the_old_one() {
    let fixture = Fixture::with_docs_site("").await;
    let other = fixture.create_repo("acme/other");
    fixture.set_response("docs", 25, Ok(DeployOutcome::Live));
    fixture.push_and_deliver(DOCS).await;
    fixture.advance_clock(4).await;
    fixture.set_response("docs", 1, Ok(DeployOutcome::Live));
    fixture.reconfigure(&format_site("docs", "acme/other", "")).await;
    let calls = fixture.list_calls();
    assert!(calls[0].ended_at <= calls[1].started_at, "{calls:?}");
    assert_eq!(calls.len(), 2);
    assert_eq!(calls[1].payload.repo_id, other);
}

#[tokio::test(start_paused = true)]
async fn renamed_site_keeps_its_pin_and_its_sequence() {
    let fixture = Fixture::with_docs_site("").await;
    let good = fixture.get_head(DOCS);
    fixture.push_and_deliver(DOCS).await;
    fixture.advance_clock(20).await;
    fixture.send_command(SiteCommand::Pin(good.to_string())).await.unwrap();
    fixture.advance_clock(20).await;

    let changes = fixture.reconfigure(&format_site("manual", "acme/docs", "")).await;
    assert_eq!(changes.carried_holds, ["docs -> manual".to_owned()]);
    assert_eq!(changes.released_holds, [""; 0]);
    let payload = fixture.list_payloads().pop().unwrap();
    assert_eq!(payload.site, "manual");
    assert_eq!(payload.sha, good);
    assert_eq!(payload.sequence, 4);
    assert_eq!(fixture.get_only_status().await.state, SiteState::Pinned);

    assert_eq!(fixture.reconfigure("").await.released_holds, ["manual"]);
}

#[tokio::test(start_paused = true)]
async fn each_rename_carries_the_current_hold_and_no_earlier_one() {
    let fixture = Fixture::with_docs_site("").await;
    let good = fixture.get_head(DOCS);
    let head = fixture.push_and_deliver(DOCS).await;
    fixture.advance_clock(20).await;
    let mut name = "docs";
    let steps =
        [(SiteCommand::Resume, "manual"), (SiteCommand::Pin(good.to_string()), "docs"), (SiteCommand::Resume, "guide")];
    for (order, new_name) in steps.into_iter().chain([(SiteCommand::Resume, "manual")]) {
        fixture
            .app()
            .site_commands
            .execute(name, &RolloutSelector::default(), &order, &CommandOrigin::default())
            .await
            .unwrap();
        fixture.advance_clock(20).await;
        let call_count = fixture.list_calls().len();
        fixture.reconfigure(&format_site(new_name, "acme/docs", "")).await;
        let expected = if order == SiteCommand::Resume { &head } else { &good };
        assert_eq!(fixture.list_deployed_commits()[call_count..], *std::slice::from_ref(expected), "{new_name}");
        name = new_name;
    }
    assert!(fixture.list_payloads().is_sorted_by(|earlier, later| earlier.sequence < later.sequence));
}

#[tokio::test(start_paused = true)]
async fn renamed_site_does_not_adopt_what_its_predecessor_had_yet_to_deploy() {
    let fixture = Fixture::with_docs_site("first_sight = 'adopt'").await;
    fixture.send_command(SiteCommand::Pause).await.unwrap();
    let head = fixture.push_and_deliver(DOCS).await;
    fixture.reconfigure(&format_site("manual", "acme/docs", "first_sight = 'adopt'")).await;
    fixture
        .app()
        .site_commands
        .execute("manual", &RolloutSelector::default(), &SiteCommand::Resume, &CommandOrigin::default())
        .await
        .unwrap();
    fixture.advance_clock(20).await;
    assert_eq!(fixture.list_deployed_commits(), [head]);
}

#[tokio::test(start_paused = true)]
async fn new_repo_waits_for_the_run_of_the_old_one() {
    let fixture = Fixture::with_docs_site(JENKINS_TARGET).await;
    fixture.create_repo("acme/other");
    fixture.set_response("docs", 300, Ok(DeployOutcome::Live));
    fixture.push_and_deliver(DOCS).await;
    fixture.advance_clock(10).await;
    fixture.set_response("docs", 1, Ok(DeployOutcome::Live));
    fixture.reconfigure(&format_site("docs", "acme/other", JENKINS_TARGET)).await;
    fixture.assert_why_contains(None, &["former name or repo"]).await;
    fixture.advance_clock(330).await;
    let [old, new] = fixture.list_calls().try_into().unwrap();
    assert!(old.ended_at <= new.started_at);
    assert_eq!(fixture.get_only_status().await.state, SiteState::Live);
}

#[tokio::test(start_paused = true)]
async fn pause_of_a_pattern_ends_with_that_pattern_and_leaves_the_pause_of_one_repo() {
    let fixture = Fixture::new();
    fixture.create_repo("acme/docs");
    fixture.create_repo("other/docs");
    fixture.apply_and_converge(&format!("{TOKEN_CONFIG}{}", format_site("docs", "acme/*", ""))).await;
    fixture.send_command(SiteCommand::Pause).await.unwrap();
    let selector = RolloutSelector { repo: Some("acme/docs".into()), pr: None };
    fixture.advance_clock(1).await;
    fixture
        .app()
        .site_commands
        .execute("docs", &selector, &SiteCommand::Pause, &CommandOrigin::default())
        .await
        .unwrap();
    fixture.send_command(SiteCommand::Resume).await.unwrap();
    fixture.run_two_sweeps().await;
    assert_eq!(fixture.get_only_status().await.state, SiteState::Paused);

    fixture.send_command(SiteCommand::Pause).await.unwrap();
    fixture.reconfigure(&format_site("docs", "other/docs", "")).await;
    assert_eq!(fixture.get_only_status().await.state, SiteState::Live);
}

#[tokio::test(start_paused = true)]
async fn entity_that_is_no_longer_selected_is_not_deleted() {
    let fixture = Fixture::with_entity_site("").await;
    fixture.set_response("author user=bob", 1, Err(Failure::refused("500")));
    fixture.push_files_and_deliver(&["c/ada/me.md", "c/bob/me.md"]).await;
    fixture.take_entity_requests().await;
    fixture.apply_sites(&format_site("docs", "acme/docs", &format!("paths = ['!c/bob/']\n{ENTITIES}"))).await;
    fixture.run_sweep().await;
    assert_eq!(fixture.take_entity_requests().await, ["upsert ada"]);
}

#[tokio::test(start_paused = true)]
async fn previews_are_torn_down_when_their_site_no_longer_has_previews() {
    let replacements = [
        format_site("docs", "acme/docs", &format_target("new", "UNUSED")),
        format_site("docs", "acme/other", "previews = true"),
        String::new(),
    ];
    for replacement in replacements {
        let fixture = Fixture::with_docs_site("previews = true").await;
        fixture.create_repo("acme/other");
        for number in [1, 2] {
            fixture.deliver_and_wait(fixture.push_to_pull(number, &[])).await;
        }
        let selector = RolloutSelector { repo: None, pr: Some(2) };
        fixture
            .app()
            .site_commands
            .execute("docs", &selector, &SiteCommand::Pause, &CommandOrigin::default())
            .await
            .unwrap();

        let changes = fixture.reconfigure(&replacement).await;
        assert_eq!(changes.teardowns, 2);
        assert_eq!(changes.released_holds, ["docs --pr 2".to_owned()]);
        let teardowns: Vec<_> =
            fixture.list_calls().into_iter().filter(|call| call.payload.kind == PayloadKind::Teardown).collect();
        assert_eq!(teardowns.len(), 2, "{replacement}");
        assert!(teardowns.iter().all(|call| call.destination.contains("builder.invalid")));
        assert!(fixture.list_statuses().await.iter().all(|row| row.pull_request.is_none()));

        fixture.reconfigure(&format_site("docs", "acme/docs", "previews = true")).await;
        fixture.run_two_sweeps().await;
        let rows = fixture.list_statuses().await;
        assert_eq!(rows.iter().filter(|row| row.state == SiteState::Live).count(), 3, "{rows:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn renamed_site_builds_a_preview_only_after_the_old_one_is_torn_down() {
    let fixture = Fixture::with_docs_site("previews = true").await;
    fixture.deliver_and_wait(fixture.push_to_pull(1, &[])).await;
    fixture.set_response("docs", 25, Ok(DeployOutcome::Live));
    fixture.reconfigure(&format_site("manual", "acme/docs", "previews = true")).await;
    fixture.run_two_sweeps().await;
    let calls: Vec<_> = fixture.list_calls().into_iter().filter(|call| call.payload.pull_request.is_some()).collect();
    let [_, teardown, deploy] = calls.try_into().unwrap();
    assert_eq!(teardown.payload.kind, PayloadKind::Teardown);
    assert_eq!(deploy.payload.site, "manual");
    assert!(teardown.ended_at <= deploy.started_at);
}

#[tokio::test(start_paused = true)]
async fn removing_an_added_site_tears_down_its_previews() {
    let fixture = Fixture::new();
    fixture.create_repo("acme/docs");
    fixture.apply_config(TOKEN_CONFIG).await;
    let json = r#"{"name": "docs", "repo": "acme/docs", "previews": true, "target": {"kind": "eventbridge"}}"#;
    fixture.app().config_store.add_site(json).await.unwrap();
    fixture.run_two_sweeps().await;
    fixture.deliver_and_wait(fixture.push_to_pull(1, &[])).await;
    assert_eq!(fixture.app().configuration.preview_site_changes("docs", "").await.unwrap().teardowns, 1);
    fixture.app().config_store.remove_site("docs").await.unwrap();
    fixture.advance_clock(20).await;
    assert_eq!(fixture.list_payloads().pop().unwrap().kind, PayloadKind::Teardown);
}

#[tokio::test(start_paused = true)]
async fn paused_pattern_holds_a_repo_that_is_added_later_also_after_a_rename() {
    let fixture = Fixture::new();
    fixture.create_repo("acme/docs");
    fixture
        .apply_and_converge(&format!("{TOKEN_CONFIG}{}", format_site("docs", "acme/*", "first_sight = 'deploy'")))
        .await;
    fixture.send_command(SiteCommand::Pause).await.unwrap();
    fixture.push_and_deliver(DOCS).await;
    fixture.create_repo("acme/second");
    fixture.run_two_sweeps().await;
    fixture.reconfigure(&format_site("all", "acme/*", "first_sight = 'deploy'")).await;
    fixture.create_repo("acme/third");
    fixture.run_two_sweeps().await;
    let states: Vec<_> = fixture.list_statuses().await.into_iter().map(|row| row.state).collect();
    assert_eq!(states, vec![SiteState::Paused; 3]);
    assert_eq!(fixture.list_calls().len(), 0);

    let resume = async |selector| {
        fixture
            .app()
            .site_commands
            .execute("all", &selector, &SiteCommand::Resume, &CommandOrigin::default())
            .await
            .unwrap()
    };
    resume(RolloutSelector { repo: Some("acme/third".into()), pr: None }).await;
    fixture.run_two_sweeps().await;
    assert_eq!(fixture.list_calls().len(), 1);
    resume(RolloutSelector::default()).await;
    fixture.run_two_sweeps().await;
    assert!(fixture.list_statuses().await.iter().all(|row| row.state == SiteState::Live));
}

#[tokio::test(start_paused = true)]
async fn restored_site_is_not_live_and_its_sequence_still_increases() {
    let fixture = Fixture::with_docs_site("paths = ['docs/**']").await;
    let backup = fixture.store.take_snapshot();
    fixture.push_files_and_deliver(&["docs/a.md"]).await;
    fixture.advance_clock(20).await;
    fixture.push_files_and_deliver(&["-docs/a.md"]).await;
    fixture.advance_clock(20).await;
    let highest = fixture.list_payloads().pop().unwrap().sequence;

    fixture.restore_backup(&backup).await;
    assert_eq!(fixture.get_only_status().await.live, None);
    fixture.assert_why_contains(None, &["restored from a backup"]).await;
    // The diff from the backup's commit is empty, but says nothing about what the target has.
    fixture.run_two_sweeps().await;
    let payload = fixture.list_payloads().pop().unwrap();
    assert!(payload.sequence > highest && payload.sha == fixture.get_head(DOCS), "{payload:?}");
    assert_eq!(fixture.get_only_status().await.state, SiteState::Live);
}

#[tokio::test(start_paused = true)]
async fn interrupted_call_of_a_removed_site_is_not_repeated() {
    let fixture = Fixture::with_docs_site("previews = true").await;
    fixture.lock_state().targets.crashes_workers = true;
    fixture.push_and_deliver(DOCS).await;
    fixture.advance_clock(5).await;
    fixture.lock_state().targets.crashes_workers = false;
    fixture.apply_sites("").await;
    fixture.advance_clock(60).await;
    let id = RolloutId { site: "docs".into(), repo: DOCS, pull_request: None };
    fixture.app().dispatcher.handle_message(&Task::AdvanceRollout(id).into()).await.unwrap();
    assert!(fixture.list_calls().is_empty());
}

#[tokio::test(start_paused = true)]
async fn preview_is_torn_down_when_its_site_is_removed_twice_within_one_sweep() {
    let fixture = Fixture::with_docs_site("previews = true").await;
    fixture.deliver_and_wait(fixture.push_to_pull(1, &[])).await;
    fixture.lock_state().faults.message_lost = 1.0;
    fixture.apply_sites("").await;
    fixture.run_sweep().await;
    fixture.app().dispatcher.handle_message(&Task::PollRepo { repo: DOCS }.into()).await.unwrap();
    fixture.lock_state().faults.message_lost = 0.0;

    // The retired production rollout reconfigures its previews only once the site is back.
    fixture.apply_sites(&format_site("docs", "acme/docs", "previews = true")).await;
    let id = RolloutId { site: "docs".into(), repo: DOCS, pull_request: None };
    fixture.app().dispatcher.handle_message(&Task::AdvanceRollout(id).into()).await.unwrap();
    fixture.advance_clock(20).await;
    fixture.reconfigure("").await;
    assert_eq!(fixture.list_payloads().pop().unwrap().kind, PayloadKind::Teardown);
    assert_eq!(fixture.list_statuses().await, []);
}

#[tokio::test(start_paused = true)]
async fn restored_teardown_of_a_removed_site_has_a_higher_sequence() {
    let fixture = Fixture::with_docs_site("previews = true\nretry.first_delay = '5m'").await;
    fixture.deliver_and_wait(fixture.push_to_pull(1, &[])).await;
    fixture.set_response("docs", 1, Err(Failure::refused("500")));
    fixture.reconfigure("").await;
    let failed_teardown = fixture.list_payloads().pop().unwrap();
    fixture.set_call_duration(50);

    fixture.restore_backup(&fixture.store.take_snapshot()).await;
    fixture.run_schedule(600).await;
    let teardown = fixture.list_payloads().pop().unwrap();
    assert_eq!([failed_teardown.kind, teardown.kind], [PayloadKind::Teardown; 2]);
    assert!(teardown.sequence > failed_teardown.sequence, "{teardown:?}");
}

#[tokio::test(start_paused = true)]
async fn redeploy_verifies_a_restored_site_that_has_no_entities() {
    let fixture = Fixture::with_entity_site("").await;
    fixture.restore_backup(&fixture.store.take_snapshot()).await;
    fixture.run_two_sweeps().await;
    assert_eq!(fixture.get_only_status().await.live, None);

    fixture.send_command(SiteCommand::Redeploy).await.unwrap();
    fixture.advance_clock(20).await;
    let row = fixture.get_only_status().await;
    assert_eq!((row.live, row.detail), (Some(fixture.get_head(DOCS)), None));
}

#[tokio::test(start_paused = true)]
async fn site_is_deployed_if_its_repo_is_renamed_after_an_observation_stored_only_its_binding() {
    let fixture = Fixture::with_docs_site("").await;
    let records = &fixture.app().scheduler.records;
    let binding = records.store.get(&Key::for_binding("docs")).await.unwrap().unwrap();
    records.store.put(Item { key: Key::for_binding("mirror"), ..binding }, None).await.unwrap();
    let rename = fixture.edit_repo(DOCS, |repo| repo.name = "acme/manual".into());
    fixture.apply_sites(&["docs", "mirror"].map(|name| format_site(name, "acme/docs", "")).concat()).await;
    fixture.deliver_and_wait(rename).await;
    fixture.run_two_sweeps().await;

    assert_eq!(fixture.list_site_commits("mirror"), [fixture.get_head(DOCS)]);
}
