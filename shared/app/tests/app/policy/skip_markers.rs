//! `skip_markers`. The tests of previews cover drafts.

use headsync_config::SourceKind;
use headsync_model::{Gate, ROOT_INSTALLATION, Sha};
use headsync_simulator::simulation::{format_site, format_source};

use crate::fixture::{DOCS, Fixture};

const SKIP_MARKERS: &str = "skip_markers = ['[skip deploy]']";

async fn push_skipped_files(fixture: &Fixture, paths: &[&str]) -> Sha {
    let webhook = fixture.lock_state().github.push_files(DOCS, "main", paths, fixture.now());
    let commit = fixture.get_head(DOCS);
    fixture.lock_state().github.commits.set_message(&commit, "Fix a typo\n\n[Skip Deploy]");
    fixture.deliver_and_wait(webhook).await;
    commit
}

#[tokio::test(start_paused = true)]
async fn skipped_changes_ship_with_a_next_commit_that_is_outside_the_paths() {
    let fixture = Fixture::with_docs_site(&format!("{SKIP_MARKERS}\npaths = ['docs/']")).await;
    let live = fixture.get_head(DOCS);
    let skipped = push_skipped_files(&fixture, &["docs/index.md"]).await;
    fixture.run_schedule(300).await;
    fixture.assert_blocked("docs", &skipped, Gate::SkipMarker).await;

    let next = fixture.push_files_and_deliver(&["README.md"]).await;
    fixture.advance_clock(20).await;
    let [payload] = fixture.list_payloads().try_into().unwrap();
    assert_eq!((payload.sha, payload.previous_sha), (next, Some(live)));
}

#[tokio::test(start_paused = true)]
async fn skipped_entities_are_synced_with_the_next_commit() {
    let fixture = Fixture::with_entity_site(SKIP_MARKERS).await;
    push_skipped_files(&fixture, &["c/ann/me.md"]).await;
    assert_eq!(fixture.take_entity_requests().await, [""; 0]);
    fixture.push_files_and_deliver(&["c/bob/me.md"]).await;
    let mut requests = fixture.take_entity_requests().await;
    requests.sort();
    assert_eq!(requests, ["upsert ann", "upsert bob"]);
}

#[tokio::test(start_paused = true)]
async fn commit_below_a_skipped_head_is_deployed_although_its_webhook_was_lost() {
    let fixture = Fixture::with_docs_site(SKIP_MARKERS).await;
    fixture.push_commit(DOCS, "main");
    let unmarked = fixture.get_head(DOCS);
    fixture.deliver_and_wait(fixture.push_with_message("Bump [skip deploy]")).await;
    assert_eq!(fixture.list_deployed_commits(), [unmarked]);
}

#[tokio::test(start_paused = true)]
async fn no_marker_is_skipped_by_default() {
    let fixture = Fixture::with_docs_site("").await;
    fixture.deliver_and_wait(fixture.push_with_message("[skip deploy] [skip ci]")).await;
    assert_eq!(fixture.list_deployed_commits(), [fixture.get_head(DOCS)]);
}

#[tokio::test(start_paused = true)]
async fn older_commit_of_a_rewritten_branch_is_a_candidate_on_a_source_without_comparisons() {
    let fixture = Fixture::new();
    fixture.add_host("remote", SourceKind::Git);
    let repo = fixture.lock_state().get_host_mut("remote").create_repo("acme/docs", ROOT_INSTALLATION);
    let merge_base = fixture.lock_state().get_host("remote").repos[&repo].get_head("main").cloned();
    fixture.lock_state().get_host_mut("remote").push_commit(repo, "main", fixture.now());
    let site = format_site("docs", "acme/docs", &format!("source = 'remote'\n{SKIP_MARKERS}"));
    fixture.apply_and_converge(&(format_source("remote", SourceKind::Git) + &site)).await;

    let older = {
        let mut state = fixture.lock_state();
        let host = state.get_host_mut("remote");
        let older = host.create_commit(merge_base.as_ref());
        let head = host.create_commit(Some(&older));
        host.commits.set_message(&head, "[skip deploy]");
        host.move_branch(repo, "main", Some(head), fixture.now());
        older
    };
    fixture.run_schedule(180).await;
    assert_eq!(fixture.list_deployed_commits(), [older]);
}
