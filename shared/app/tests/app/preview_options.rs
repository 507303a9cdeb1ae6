//! Previews with their own target, previews-only sites, drafts, skip markers and excluded repos.

use headsync_app::{SiteCommand, SiteState, SiteStatus, TriggerTiming};
use headsync_deployer::deployment::RolloutSelector;
use headsync_model::{CommandOrigin, Failure, Gate, PayloadKind, Sha, Task};
use headsync_simulator::simulation::{HOOK_TARGET, TOKEN_CONFIG, Webhook, format_site};
use headsync_storage::Store;
use headsync_targets::DeployOutcome;

use crate::fixture::{DOCS, Fixture};

use PayloadKind::{Deploy, Teardown};

const PULL_SELECTOR: RolloutSelector = RolloutSelector { repo: None, pr: Some(7) };

fn format_target(host: &str) -> String {
    format!("target = {{ kind = 'http', url = 'http://{host}.invalid', secret.env = 'UNUSED' }}")
}

fn format_targets(production_host: &str, preview_host: &str) -> String {
    format!("previews = true\n{}\npreview.{}", format_target(production_host), format_target(preview_host))
}

/// Returns and clears the calls, each as its host, its type, and `#N` for a preview.
fn take_call_hosts(fixture: &Fixture) -> Vec<String> {
    let calls = std::mem::take(&mut fixture.lock_state().targets.calls).into_iter();
    calls
        .map(|call| {
            let host = call.destination.split("http://").nth(1).unwrap().split('.').next().unwrap();
            let suffix = call.payload.pull_request.map(|number| format!(" #{number}")).unwrap_or_default();
            format!("{host} {}{suffix}", call.payload.kind)
        })
        .collect()
}

fn take_calls(fixture: &Fixture) -> Vec<(PayloadKind, Option<u64>)> {
    let calls = std::mem::take(&mut fixture.lock_state().targets.calls);
    calls.into_iter().map(|call| (call.payload.kind, call.payload.pull_request)).collect()
}

async fn reconfigure_docs(fixture: &Fixture, keys: &str) -> usize {
    fixture.reconfigure(&format_site("docs", "acme/docs", keys)).await.builds
}

async fn get_preview_row(fixture: &Fixture) -> SiteStatus {
    fixture.list_statuses().await.into_iter().find(|row| row.pull_request == Some(7)).unwrap()
}

fn push_to_pull_with_message(fixture: &Fixture, paths: &[&str], message: &str) -> (Webhook, Sha) {
    let mut head = None;
    let webhook = fixture.edit_pull(7, |host, pull| {
        pull.head = host.commit_files(Some(&pull.head), paths);
        host.commits.set_message(&pull.head, message);
        head = Some(pull.head.clone());
    });
    (webhook, head.unwrap())
}

/// Asserts that sweeps change no record of a repo, a pull request or a rollout.
async fn assert_sweeps_are_quiet(fixture: &Fixture) {
    let list_versions = async || {
        let items = fixture.store.scan(None).await.unwrap().into_iter();
        let items = items.filter(|item| item.key.decode_task().is_some_and(|task| task != Task::Reconcile));
        items.map(|item| (item.key, item.version)).collect::<Vec<_>>()
    };
    fixture.run_two_sweeps().await;
    let expected = list_versions().await;
    assert!(expected.len() >= 3);
    assert_eq!(fixture.run_sweep().await.changed, 0);
    fixture.advance_clock(60).await;
    assert_eq!(list_versions().await, expected);
}

#[tokio::test(start_paused = true)]
async fn changing_one_target_redeploys_only_what_uses_it() {
    let fixture = Fixture::with_docs_site(&format_targets("main", "previews")).await;
    fixture.deliver_and_wait(fixture.push_to_pull(7, &[])).await;
    fixture.deliver_and_wait(fixture.push_commit(DOCS, "main")).await;
    assert_eq!(take_call_hosts(&fixture), ["previews deploy #7", "main deploy"]);
    assert_sweeps_are_quiet(&fixture).await;

    assert_eq!(reconfigure_docs(&fixture, &format_targets("main", "previews-2")).await, 1);
    assert_eq!(take_call_hosts(&fixture), ["previews-2 deploy #7"]);
    assert_eq!(reconfigure_docs(&fixture, &format_targets("main-2", "previews-2")).await, 1);
    assert_eq!(take_call_hosts(&fixture), ["main-2 deploy"]);
    assert_sweeps_are_quiet(&fixture).await;

    fixture.deliver_and_wait(fixture.edit_pull(7, |_, pull| pull.is_open = false)).await;
    assert_eq!(take_call_hosts(&fixture), ["previews-2 teardown #7"]);
}

#[tokio::test(start_paused = true)]
async fn preview_that_alone_applied_a_reverted_target_is_deployed_again() {
    let fixture = Fixture::with_docs_site(&format_targets("main", "previews")).await;
    fixture.apply_sites(&format_site("docs", "acme/docs", &format_targets("main", "previews-2"))).await;
    fixture.deliver_and_wait(fixture.push_to_pull(7, &[])).await;
    reconfigure_docs(&fixture, &format_targets("main", "previews")).await;
    assert_eq!(take_call_hosts(&fixture), ["previews-2 deploy #7", "previews deploy #7"]);
}

#[tokio::test(start_paused = true)]
async fn teardown_uses_the_former_preview_target_once_previews_or_the_site_are_removed() {
    let without_previews = format_site("docs", "acme/docs", &format_target("main"));
    for sites in [without_previews.as_str(), ""] {
        let fixture = Fixture::with_docs_site(&format_targets("main", "previews")).await;
        fixture.deliver_and_wait(fixture.push_to_pull(7, &[])).await;
        assert_eq!(fixture.reconfigure(sites).await.teardowns, 1);
        assert_eq!(take_call_hosts(&fixture), ["previews deploy #7", "previews teardown #7"]);
    }
}

#[tokio::test(start_paused = true)]
async fn preview_is_confirmed_and_pinned_by_its_own_settings() {
    let keys = format!(
        "previews = true\n{HOOK_TARGET}\npreview.{}\n\
         preview.confirm = {{ by = 'probe', url = 'http://pr-{{{{pull_request}}}}.invalid', timeout = '5m' }}",
        format_target("previews")
    );
    let fixture = Fixture::with_docs_site(&keys).await;
    let (webhook, first) = push_to_pull_with_message(&fixture, &[], "First");
    fixture.deliver_and_wait(webhook).await;
    fixture.deliver_and_wait(fixture.push_to_pull(7, &[])).await;
    assert_eq!(fixture.get_site_status("docs").await.state, SiteState::Triggered);

    let pin = SiteCommand::Pin(first.to_string());
    assert!(fixture.send_command(pin.clone()).await.is_err());
    fixture.app().site_commands.execute("docs", &PULL_SELECTOR, &pin, &CommandOrigin::default()).await.unwrap();
    fixture.advance_clock(60).await;
    assert_eq!(get_preview_row(&fixture).await.live, Some(first));
}

#[tokio::test(start_paused = true)]
async fn previews_only_site_has_no_production_deploy_row_or_command() {
    for repo in ["acme/docs", "acme/*"] {
        let fixture = Fixture::new();
        fixture.create_repo("acme/docs");
        let site = format_site("docs", repo, "previews = 'only'\nfirst_sight = 'deploy'");
        fixture.apply_config(&format!("{TOKEN_CONFIG}{site}")).await;
        fixture.start_schedule();
        fixture.advance_clock(120).await;
        fixture.push_and_deliver(DOCS).await;
        assert_eq!(fixture.list_statuses().await, []);
        fixture.deliver_and_wait(fixture.push_to_pull(7, &[])).await;
        fixture.advance_clock(1800).await;
        assert_eq!(take_calls(&fixture), [(Deploy, Some(7))]);
        assert_eq!(fixture.get_only_status().await.state, SiteState::Live);
        assert_eq!(fixture.list_behind().await, []);

        for command in [SiteCommand::Redeploy, SiteCommand::Pause] {
            let error = fixture.send_command(command).await.unwrap_err().to_string();
            assert!(error.contains("`previews = \"only\"` and no production"), "{error}");
        }
        assert!(!fixture.send_trigger("docs", "a", TriggerTiming::Immediate).await);
    }
}

#[tokio::test(start_paused = true)]
async fn previews_only_site_shows_a_repo_that_cannot_be_found() {
    let fixture = Fixture::new();
    fixture.reconfigure(&format_site("docs", "acme/typo", "previews = 'only'")).await;
    assert_eq!(fixture.get_only_status().await.state, SiteState::Unreachable);
}

#[tokio::test(start_paused = true)]
async fn switching_to_previews_only_ends_production_retries_and_switching_back_deploys_the_head() {
    let fixture = Fixture::with_docs_site("previews = true").await;
    fixture.deliver_and_wait(fixture.push_to_pull(7, &[])).await;
    fixture.set_response("docs", 0, Err(Failure::refused("500")));
    fixture.push_and_deliver(DOCS).await;
    fixture.advance_clock(5).await;
    take_calls(&fixture);

    assert_eq!(reconfigure_docs(&fixture, "previews = 'only'").await, 0);
    fixture.set_response("docs", 0, Ok(DeployOutcome::Live));
    let head = fixture.push_and_deliver(DOCS).await;
    fixture.advance_clock(3600).await;
    assert_eq!(take_calls(&fixture), []);
    assert_eq!(fixture.get_only_status().await.pull_request, Some(7));
    assert_sweeps_are_quiet(&fixture).await;

    assert_eq!(reconfigure_docs(&fixture, "previews = true").await, 1);
    assert_eq!(take_calls(&fixture), [(Deploy, None)]);
    assert_eq!(fixture.get_site_status("docs").await.live, Some(head));
}

#[tokio::test(start_paused = true)]
async fn previews_of_a_previews_only_site_follow_its_target_and_its_removal() {
    let format_keys = |host| format!("previews = 'only'\n{}", format_target(host));
    let fixture = Fixture::with_docs_site(&format_keys("old")).await;
    fixture.deliver_and_wait(fixture.push_to_pull(7, &[])).await;
    reconfigure_docs(&fixture, &format_keys("new")).await;
    fixture.reconfigure("").await;
    assert_eq!(take_call_hosts(&fixture), ["old deploy #7", "new deploy #7", "new teardown #7"]);
}

#[tokio::test(start_paused = true)]
async fn draft_has_no_preview_even_if_every_webhook_is_lost() {
    for (strategy, is_delivered) in [("etag", true), ("etag", false), ("batch", false)] {
        let keys = format!("previews = true\ndraft_previews = false\n[reconcile]\nstrategy = '{strategy}'");
        let fixture = Fixture::with_docs_site(&keys).await;
        fixture.push_to_pull(7, &[]);
        for (is_draft, expected) in [(true, None), (false, Some(Deploy)), (true, Some(Teardown)), (false, Some(Deploy))]
        {
            let webhook = fixture.edit_pull(7, |_, pull| pull.is_draft = is_draft);
            if is_delivered {
                fixture.deliver_and_wait(webhook).await;
            } else {
                fixture.run_two_sweeps().await;
            }
            assert_eq!(take_calls(&fixture), Vec::from_iter(expected.map(|kind| (kind, Some(7)))));
            assert_sweeps_are_quiet(&fixture).await;
        }
    }
}

#[tokio::test(start_paused = true)]
async fn drafts_are_previewed_by_default_and_follow_a_change_of_draft_previews() {
    let fixture = Fixture::with_docs_site("previews = true").await;
    fixture.deliver_and_wait(fixture.push_to_pull(7, &[])).await;
    fixture.edit_pull(7, |_, pull| pull.is_draft = true);
    assert_eq!(fixture.run_sweep().await.changed, 0);
    reconfigure_docs(&fixture, "previews = true\ndraft_previews = false").await;
    fixture.assert_why_contains(Some(7), &["draft"]).await;
    reconfigure_docs(&fixture, "previews = true").await;
    assert_eq!(take_calls(&fixture), [Deploy, Teardown, Deploy].map(|kind| (kind, Some(7))));
}

#[tokio::test(start_paused = true)]
async fn draft_that_predates_an_adopting_site_is_built_when_a_sweep_finds_it_ready() {
    let fixture = Fixture::new();
    fixture.create_repo("acme/docs");
    fixture.push_to_pull(7, &[]);
    fixture.edit_pull(7, |_, pull| pull.is_draft = true);
    fixture.advance_clock(10).await;
    let site = format_site("docs", "acme/*", "previews = true\ndraft_previews = false");
    fixture.apply_and_converge(&format!("{TOKEN_CONFIG}{site}")).await;
    fixture.edit_pull(7, |_, pull| pull.is_draft = false);
    fixture.run_two_sweeps().await;
    assert_eq!(take_calls(&fixture), [(Deploy, Some(7))]);
}

#[tokio::test(start_paused = true)]
async fn skipped_head_is_shown_as_blocked_and_its_changes_ship_with_the_next_commit() {
    let fixture = Fixture::with_entity_site("previews = true\nskip_markers = ['[skip deploy]']").await;
    let mut live = None;
    for (skipped_path, next_path, expected) in [
        ("c/ada/me.md", "c/bob/me.md", ["upsert ada", "upsert bob"]),
        ("c/cy/me.md", "c/di/me.md", ["upsert cy", "upsert di"]),
    ] {
        let (webhook, skipped) = push_to_pull_with_message(&fixture, &[skipped_path], "Fix a typo [Skip Deploy]");
        fixture.deliver_and_wait(webhook).await;
        let row = get_preview_row(&fixture).await;
        assert_eq!((row.state, &row.live), (SiteState::Blocked, &live));
        assert_eq!(row.blocked_by.map(|block| (block.sha, block.gate)), Some((skipped, Gate::SkipMarker)));
        fixture.assert_why_contains(Some(7), &["[skip deploy]"]).await;
        assert_sweeps_are_quiet(&fixture).await;
        assert!(fixture.take_entity_requests().await.is_empty());

        let (webhook, next) = push_to_pull_with_message(&fixture, &[next_path], "Add an author");
        fixture.deliver_and_wait(webhook).await;
        assert_eq!(fixture.take_entity_requests().await, expected);
        live = Some(next);
        let row = get_preview_row(&fixture).await;
        assert_eq!((row.state, &row.live, row.blocked_by), (SiteState::Live, &live, None));
    }
}

#[tokio::test(start_paused = true)]
async fn skipped_head_is_built_once_its_marker_is_removed_from_the_configuration() {
    let fixture = Fixture::with_docs_site("previews = true\nskip_markers = ['[skip deploy]']").await;
    let (webhook, head) = push_to_pull_with_message(&fixture, &[], "[skip deploy]");
    fixture.deliver_and_wait(webhook).await;
    reconfigure_docs(&fixture, "previews = true").await;
    assert_eq!(fixture.list_deployed_commits(), [head]);
}

#[tokio::test(start_paused = true)]
async fn excluded_repo_is_never_deployed_and_follows_changes_of_exclude() {
    let format_pattern =
        |keys| format_site("docs", "acme/*", &format!("previews = true\nfirst_sight = 'deploy'\n{keys}"));
    let excluding_site = format_pattern("exclude = ['acme/do*']");
    let fixture = Fixture::new();
    fixture.create_repo("acme/docs");
    fixture.reconfigure(&excluding_site).await;
    fixture.deliver_and_wait(fixture.push_commit(DOCS, "main")).await;
    fixture.deliver_and_wait(fixture.push_to_pull(7, &[])).await;
    fixture.run_two_sweeps().await;
    assert_eq!(take_calls(&fixture), []);
    assert_eq!(fixture.list_statuses().await, []);

    for _ in 0..2 {
        fixture.reconfigure(&format_pattern("")).await;
        fixture.run_two_sweeps().await;
        assert_eq!(take_calls(&fixture), [(Deploy, None), (Deploy, Some(7))]);

        // The push is still in its debounce window when the repo is excluded.
        fixture.push_and_deliver(DOCS).await;
        fixture.advance_clock(1).await;
        assert_eq!(fixture.reconfigure(&excluding_site).await.teardowns, 1);
        fixture.deliver_and_wait(fixture.push_to_pull(7, &[])).await;
        assert_eq!(take_calls(&fixture), [(Teardown, Some(7))]);
        assert_eq!(fixture.list_statuses().await, []);
    }
}

#[tokio::test(start_paused = true)]
async fn repo_that_is_renamed_to_an_excluded_name_loses_its_previews() {
    let fixture = Fixture::new();
    fixture.create_repo("acme/docs");
    let site = format_site("docs", "acme/*", "previews = true\nexclude = ['acme/legacy-*']");
    fixture.apply_and_converge(&format!("{TOKEN_CONFIG}{site}")).await;
    fixture.deliver_and_wait(fixture.push_to_pull(7, &[])).await;
    fixture.deliver_and_wait(fixture.edit_repo(DOCS, |repo| repo.name = "acme/legacy-docs".into())).await;
    fixture.deliver_and_wait(fixture.push_commit(DOCS, "main")).await;
    fixture.run_two_sweeps().await;
    assert_eq!(take_calls(&fixture), [(Deploy, Some(7)), (Teardown, Some(7))]);
    assert_eq!(fixture.list_statuses().await, []);
}
