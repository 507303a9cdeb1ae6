//! Several sources in one deployment. Each has a repo acme/docs with the same id, and a site named after the source.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use headsync_app::{ReceiveOutcome, SiteCommand, SiteState, SiteStatus};
use headsync_config::SourceKind;
use headsync_deployer::deployment::RolloutSelector;
use headsync_model::{CommandOrigin, ROOT_INSTALLATION, RepoId, Sha, compute_repo_path_id};
use headsync_simulator::checker::{check_no_repo_activity, check_source_outage_reported};
use headsync_simulator::simulation::{InjectedError, TOKEN_CONFIG, Webhook, format_site, format_source};
use headsync_source::{REQUEST_TIMEOUT, SourceError};

use crate::fixture::Fixture;

const REPO: &str = "acme/docs";
const SOURCES: [&str; 4] = ["github", "gitea", "gitlab", "git"];
const OTHER_SOURCES: [(&str, SourceKind); 3] =
    [("gitea", SourceKind::Gitea), ("gitlab", SourceKind::GitLab), ("git", SourceKind::Git)];

/// One sweep interval, and the time that a deploy takes.
const SWEEP_SECONDS: u64 = 80;

/// A plain git repo's id follows from its path, so the other hosts use that id too.
fn get_repo_id() -> RepoId {
    compute_repo_path_id(REPO)
}

fn create_hosts() -> Fixture {
    let fixture = Fixture::new();
    for (source, kind) in OTHER_SOURCES {
        fixture.add_host(source, kind);
    }
    for source in SOURCES {
        fixture.lock_state().get_host_mut(source).create_repo_with_id(get_repo_id(), REPO, ROOT_INSTALLATION);
    }
    fixture
}

/// `sites` holds the name and the source of each site. Only those sources are configured.
fn format_config(sites: &[(&str, &str)]) -> String {
    let is_used = |name: &str| sites.iter().any(|(_, source)| *source == name);
    let mut config = String::from(if is_used("github") { TOKEN_CONFIG } else { "" });
    for (source, kind) in OTHER_SOURCES.into_iter().filter(|(source, _)| is_used(source)) {
        config += &format_source(source, kind);
    }
    for (name, source) in sites {
        config += &format_site(name, REPO, &format!("source = '{source}'"));
    }
    config
}

fn list_default_sites() -> Vec<(&'static str, &'static str)> {
    SOURCES.map(|source| (source, source)).into()
}

async fn create_live_sites() -> Fixture {
    let fixture = create_hosts();
    fixture.apply_and_converge(&format_config(&list_default_sites())).await;
    fixture
}

fn push_commit(fixture: &Fixture, source: &str) -> Webhook {
    fixture.lock_state().get_host_mut(source).push_commit(get_repo_id(), "main", fixture.now())
}

fn get_head(fixture: &Fixture, source: &str) -> Sha {
    fixture.lock_state().get_host(source).repos[&get_repo_id()].get_head("main").unwrap().clone()
}

/// Returns and clears the recorded deploys, as their commits by site.
fn take_deploys(fixture: &Fixture) -> BTreeMap<String, Vec<Sha>> {
    let mut deploys = BTreeMap::<_, Vec<_>>::new();
    for call in std::mem::take(&mut fixture.lock_state().targets.calls) {
        deploys.entry(call.payload.site).or_default().push(call.payload.sha);
    }
    deploys
}

/// Since the last call, each of `sites` deployed its source's head once, and no other site deployed.
#[track_caller]
fn assert_heads_deployed(fixture: &Fixture, sites: &[(&str, &str)]) {
    let expected = sites.iter().map(|(name, source)| (name.to_string(), vec![get_head(fixture, source)]));
    assert_eq!(take_deploys(fixture), expected.collect());
}

async fn get_status(fixture: &Fixture, site: &str) -> SiteStatus {
    let mut rows = fixture.list_statuses().await;
    rows.retain(|row| row.site == site);
    let [row] = rows.try_into().unwrap();
    row
}

async fn assert_live_at_head(fixture: &Fixture, sites: &[(&str, &str)]) {
    for (name, source) in sites {
        let row = get_status(fixture, name).await;
        assert_eq!((row.state, row.source.as_str(), &row.stall), (SiteState::Live, *source, &None), "{row:?}");
        assert_eq!(row.live, Some(get_head(fixture, source)));
    }
}

#[tokio::test(start_paused = true)]
async fn equal_delivery_ids_are_duplicates_only_within_one_source() {
    let fixture = create_live_sites().await;
    let sites = &list_default_sites()[..3];
    for (_, source) in sites {
        let webhook = Webhook { guid: "same-id".into(), ..push_commit(&fixture, source) };
        assert_eq!(fixture.deliver_webhook(&webhook).await, Some(ReceiveOutcome::Stored), "{source}");
        assert_eq!(fixture.deliver_webhook(&webhook).await, Some(ReceiveOutcome::Duplicate), "{source}");
    }
    fixture.advance_clock(20).await;
    assert_heads_deployed(&fixture, sites);
}

#[tokio::test(start_paused = true)]
async fn push_deploys_only_the_site_of_its_own_source() {
    let fixture = create_live_sites().await;
    for source in SOURCES {
        fixture.deliver_and_wait(push_commit(&fixture, source)).await;
        assert_heads_deployed(&fixture, &[(source, source)]);
    }
    fixture.run_two_sweeps().await;
    assert_heads_deployed(&fixture, &[]);
    assert_live_at_head(&fixture, &list_default_sites()).await;
}

#[tokio::test(start_paused = true)]
async fn rename_on_one_source_does_not_rename_the_repos_of_the_others() {
    let fixture = create_live_sites().await;
    let rename =
        fixture.lock_state().get_host_mut("gitea").edit_repo(get_repo_id(), |repo| repo.name = "acme/new".into());
    fixture.deliver_and_wait(rename).await;
    for source in SOURCES {
        fixture.deliver_and_wait(push_commit(&fixture, source)).await;
    }
    let repo_names: Vec<_> = fixture.list_payloads().into_iter().map(|payload| payload.repo).collect();
    assert_eq!(repo_names, [REPO, "acme/new", REPO, REPO]);
}

#[tokio::test(start_paused = true)]
async fn sweep_finds_a_lost_webhook_on_every_kind_of_source() {
    let fixture = create_live_sites().await;
    fixture.start_schedule();
    for source in SOURCES {
        fixture.drop_webhook(&push_commit(&fixture, source));
        fixture.advance_clock(SWEEP_SECONDS).await;
        assert_heads_deployed(&fixture, &[(source, source)]);
    }
}

#[tokio::test(start_paused = true)]
async fn idle_sources_cause_no_repo_writes_and_one_git_request_per_sweep() {
    let fixture = create_live_sites().await;
    fixture.start_schedule();
    fixture.advance_clock(690).await;
    fixture.lock_state().get_host_mut("git").requests = Some(Vec::new());
    let before = fixture.lock_state().usage.clone();
    fixture.advance_clock(1200).await;
    let state = fixture.lock_state();
    assert_eq!(check_no_repo_activity(&before, &state.usage), None);
    let requests = state.get_host("git").requests.iter().flatten().map(|(_, description)| description.as_str());
    assert_eq!(requests.collect::<Vec<_>>(), ["batch 1"; 20]);
}

#[tokio::test(start_paused = true)]
async fn outage_of_one_source_neither_delays_nor_marks_the_sites_of_the_others() {
    for (down_source, delay) in
        SOURCES.into_iter().flat_map(|source| [(source, Duration::ZERO), (source, REQUEST_TIMEOUT)])
    {
        let fixture = create_live_sites().await;
        fixture.start_schedule();
        let error = SourceError::Unavailable("502".into());
        fixture.lock_state().get_host_mut(down_source).outage_error = Some(InjectedError { delay, error });
        let mut other_sites = list_default_sites();
        other_sites.retain(|(_, source)| *source != down_source);
        for _ in 0..4 {
            for source in SOURCES {
                push_commit(&fixture, source);
            }
            fixture.advance_clock(SWEEP_SECONDS).await;
            assert_heads_deployed(&fixture, &other_sites);
            assert_live_at_head(&fixture, &other_sites).await;
        }
        assert_eq!(check_source_outage_reported(&fixture.list_statuses().await, down_source, "502"), None);
        let [row] = fixture.list_behind().await.try_into().unwrap();
        let label = if down_source == "github" { "GitHub".into() } else { format!("source `{down_source}`") };
        assert!(row.describe_problems().unwrap().contains(&format!("{label} is unavailable: 502")), "{row:?}");

        fixture.lock_state().get_host_mut(down_source).outage_error = None;
        fixture.advance_clock(360).await;
        assert_heads_deployed(&fixture, &[(down_source, down_source)]);
        assert_eq!(fixture.list_behind().await, []);
    }
}

#[tokio::test(start_paused = true)]
async fn moved_site_deploys_the_new_source_and_ignores_the_old_one() {
    let fixture = create_live_sites().await;
    let mut old_source = None;
    for source in ["github", "gitea", "git", "gitlab", "github"] {
        let moved = [("moved", source)];
        fixture.apply_config(&format_config(&[&list_default_sites()[..], &moved].concat())).await;
        fixture.run_two_sweeps().await;
        assert_heads_deployed(&fixture, &moved);
        assert_live_at_head(&fixture, &moved).await;

        fixture.deliver_and_wait(push_commit(&fixture, source)).await;
        assert_heads_deployed(&fixture, &[("moved", source), (source, source)]);
        if let Some(old_source) = old_source.replace(source) {
            fixture.deliver_and_wait(push_commit(&fixture, old_source)).await;
            fixture.run_two_sweeps().await;
            assert_heads_deployed(&fixture, &[(old_source, old_source)]);
        }
    }
}

#[tokio::test(start_paused = true)]
async fn removed_source_is_not_read_and_breaks_neither_sweeps_nor_status() {
    for removed_source in SOURCES {
        let fixture = create_live_sites().await;
        fixture.start_schedule();
        // This push is still in its repo's inbox when the source is removed.
        fixture.lock_state().faults.workers_stopped = true;
        fixture.deliver_webhook(&push_commit(&fixture, removed_source)).await;
        let mut sites = list_default_sites();
        sites.retain(|(_, source)| *source != removed_source);
        fixture.apply_config(&format_config(&sites)).await;
        fixture.advance_clock(20).await;
        fixture.lock_state().faults.workers_stopped = false;
        fixture.lock_state().get_host_mut(removed_source).requests = Some(Vec::new());

        for source in SOURCES {
            push_commit(&fixture, source);
        }
        // Long enough for the fast polling that these pushes start to stop.
        fixture.advance_clock(1500).await;
        fixture.run_sweep().await;
        assert_heads_deployed(&fixture, &sites);
        assert_live_at_head(&fixture, &sites).await;
        assert_eq!(fixture.list_statuses().await.len(), sites.len());
        assert_eq!(fixture.list_behind().await, []);
        assert!(fixture.list_dead_letters().await.is_empty(), "{removed_source}");
        assert_eq!(fixture.read_metrics_after(60, ["stalled_sites", "unreachable_sites"]).await, [0, 0]);
        assert_eq!(fixture.lock_state().get_host(removed_source).requests, Some(Vec::new()));

        let due_entry_count = fixture.lock_state().usage.due_entries;
        fixture.advance_clock(600).await;
        assert_eq!(fixture.lock_state().usage.due_entries, due_entry_count, "{removed_source} left overdue work");

        fixture.apply_config(&format_config(&list_default_sites())).await;
        fixture.advance_clock(2 * SWEEP_SECONDS).await;
        assert_live_at_head(&fixture, &list_default_sites()).await;
    }
}

#[tokio::test(start_paused = true)]
async fn payloads_and_status_rows_have_the_source_and_the_native_repo_id() {
    let fixture = create_live_sites().await;
    for source in SOURCES {
        fixture.deliver_and_wait(push_commit(&fixture, source)).await;
        let payload = serde_json::to_value(fixture.list_payloads().pop().unwrap()).unwrap();
        let row = serde_json::to_value(get_status(&fixture, source).await).unwrap();
        for value in [payload, row] {
            assert_eq!(value["source"], source);
            assert_eq!(value["repo"], REPO);
            assert_eq!(value["repo_id"], get_repo_id());
        }
    }
    let deploy_ids: BTreeSet<_> = fixture.list_payloads().into_iter().map(|payload| payload.id).collect();
    assert_eq!(deploy_ids.len(), SOURCES.len());
}

#[tokio::test(start_paused = true)]
async fn import_keeps_the_sites_holds_and_receipts_of_every_source() {
    let original = create_live_sites().await;
    let imported = create_hosts();
    let mut webhooks = Vec::new();
    for source in SOURCES {
        original.deliver_and_wait(push_commit(&original, source)).await;
        // Both simulations generate the same commit and the same delivery id.
        webhooks.push(push_commit(&imported, source));
    }
    let selector = RolloutSelector { repo: Some(get_repo_id().to_string()), pr: None };
    let origin = CommandOrigin::default();
    original.app().site_commands.execute("gitea", &selector, &SiteCommand::Pause, &origin).await.unwrap();
    original.run_sweep().await;
    let exported_rows = original.list_statuses().await;
    imported.advance_clock(original.now().duration_since(imported.now()).unsigned_abs().as_secs() + 60).await;

    let mut cursor = None;
    loop {
        let batch = original.app().transfer.export_batch(cursor.as_ref()).await.unwrap();
        cursor.clone_from(&batch.next);
        let line = serde_json::to_string(&batch).unwrap();
        imported.app().transfer.import_batch(serde_json::from_str(&line).unwrap()).await.unwrap();
        if cursor.is_none() {
            break;
        }
    }
    imported.apply_config(&format_config(&list_default_sites())).await;
    imported.run_two_sweeps().await;
    assert_heads_deployed(&imported, &[]);
    assert_eq!(imported.list_statuses().await, exported_rows);
    assert_eq!(imported.deliver_webhook(&webhooks[2]).await, Some(ReceiveOutcome::Duplicate));

    for source in SOURCES {
        push_commit(&imported, source);
    }
    imported.run_two_sweeps().await;
    assert_heads_deployed(&imported, &[("github", "github"), ("gitlab", "gitlab"), ("git", "git")]);
    assert_eq!(get_status(&imported, "gitea").await.state, SiteState::Paused);
}
