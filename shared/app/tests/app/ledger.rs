//! The ledger records which entities a site has sent to its target.

use headsync_app::{SiteCommand, SiteState, TriggerTiming};
use headsync_model::{GITHUB_SOURCE_NAME, Sha};
use headsync_simulator::checker::check_entities_match;
use headsync_simulator::simulation::{ENTITIES, TOKEN_CONFIG, format_site};

use crate::fixture::{DOCS, Fixture};

/// Moves `main` to a new child of `parent`, and garbage-collects the previous head.
async fn force_push(fixture: &Fixture, parent: &Sha, paths: &[&str]) {
    let old = fixture.get_head(DOCS);
    let sha = fixture.lock_state().github.commit_files(Some(parent), paths);
    fixture.lock_state().github.commits.garbage_collected.insert(old);
    fixture.deliver_webhook(&fixture.move_main(Some(&sha))).await;
    fixture.advance_clock(30).await;
}

#[tokio::test(start_paused = true)]
async fn entity_is_deleted_although_the_base_is_gone() {
    let fixture = Fixture::with_entity_site("").await;
    let first = fixture.push_files_and_deliver(&["c/ada/me.md"]).await;
    fixture.take_entity_requests().await;
    fixture.push_files_and_deliver(&["c/bob/me.md"]).await;
    fixture.take_entity_requests().await;
    force_push(&fixture, &first, &["README.md"]).await;
    assert_eq!(fixture.take_entity_requests().await, ["upsert ada", "delete bob"]);
}

#[tokio::test(start_paused = true)]
async fn adopted_entity_is_deleted_although_the_base_is_gone() {
    let fixture = Fixture::new();
    fixture.create_repo("acme/docs");
    let empty = fixture.get_head(DOCS);
    fixture.lock_state().github.push_files(DOCS, "main", &["c/ada/me.md"], fixture.now());
    fixture
        .apply_and_converge(&format!(
            "{TOKEN_CONFIG}{}",
            format_site("docs", "acme/docs", &format!("first_sight = 'adopt'\n{ENTITIES}"))
        ))
        .await;
    fixture.push_files_and_deliver(&["c/bob/me.md"]).await;
    assert_eq!(fixture.take_entity_requests().await, ["upsert bob"]);
    force_push(&fixture, &empty, &["c/bob/me.md"]).await;
    assert_eq!(fixture.take_entity_requests().await, ["upsert bob", "delete ada"]);
}

#[tokio::test(start_paused = true)]
async fn rollback_runs_while_the_source_is_down() {
    let fixture = Fixture::with_entity_site("").await;
    let good = fixture.push_files_and_deliver(&["c/ada/me.md", "c/bob/me.md", "c/eve/me.md"]).await;
    fixture.take_entity_requests().await;
    fixture.push_files_and_deliver(&["c/ada/me.md", "-c/bob/me.md"]).await;
    fixture.take_entity_requests().await;
    fixture.push_files_and_deliver(&["c/new/me.md"]).await;
    fixture.take_entity_requests().await;

    fixture.fail_all_source_reads();
    fixture.send_command(SiteCommand::Pin(good.to_string())).await.unwrap();
    assert_eq!(fixture.take_entity_requests().await, ["upsert ada", "upsert bob", "delete new"]);
    assert_eq!(fixture.get_only_status().await.live, Some(good));
}

#[tokio::test(start_paused = true)]
async fn pruned_ledger_retains_every_entity() {
    let fixture = Fixture::with_entity_site("").await;
    let first = fixture.push_files_and_deliver(&["c/ada/me.md"]).await;
    fixture.advance_clock(20).await;
    fixture.push_files_and_deliver(&["c/old/me.md"]).await;
    let mut revision_counts = Vec::new();
    for _ in 0..260 {
        fixture.advance_clock(24 * 3600).await;
        fixture.push_files_and_deliver(&["c/ada/me.md"]).await;
        let items = fixture.store.take_snapshot();
        revision_counts.push(items.iter().filter(|item| item.key.partition.starts_with("ledger#")).count());
    }
    assert!(revision_counts.iter().all(|count| (1..=130).contains(count)), "{revision_counts:?}");
    fixture.take_entity_requests().await;
    force_push(&fixture, &first, &["README.md"]).await;
    assert_eq!(fixture.take_entity_requests().await, ["upsert ada", "delete old"]);
}

#[tokio::test(start_paused = true)]
async fn running_sync_finishes_under_steady_triggers() {
    let fixture = Fixture::with_entity_site("width = 1").await;
    fixture.set_call_duration(200);
    let paths: Vec<_> = (0..300).map(|index| format!("c/u{index}/me.md")).collect();
    fixture.push_files_and_deliver(&paths).await;
    for _ in 0..9 {
        fixture.advance_clock(10).await;
        fixture.send_trigger("docs", "entry", TriggerTiming::Debounced).await;
    }
    assert_eq!(check_entities_match(&fixture, "docs", GITHUB_SOURCE_NAME, DOCS), None);
    fixture.advance_clock(200).await;
    assert_eq!(fixture.get_only_status().await.state, SiteState::Live);
}

#[tokio::test(start_paused = true)]
async fn shadow_mode_keeps_no_ledger() {
    let fixture = Fixture::new();
    fixture.create_repo("acme/docs");
    fixture
        .apply_and_converge(&format!("shadow = true\n{TOKEN_CONFIG}{}", format_site("docs", "acme/docs", ENTITIES)))
        .await;
    let head = fixture.push_files_and_deliver(&["c/ada/me.md"]).await;
    fixture.advance_clock(20).await;
    assert_eq!(fixture.get_only_status().await.live, Some(head));
    assert!(fixture.store.take_snapshot().iter().all(|item| !item.key.partition.starts_with("ledger#")));
}
