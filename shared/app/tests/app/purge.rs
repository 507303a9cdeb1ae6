//! A purge leaves nothing of a removed site in the store, and nothing else changes.

use std::sync::Arc;

use async_trait::async_trait;
use headsync_app::{ConfigCandidate, Error, Host, PurgeResult, ReceiveOutcome, SiteState};
use headsync_model::keys::RecordKind;
use headsync_model::{Failure, Key, Task};
use headsync_simulator::simulation::{TOKEN_CONFIG, format_site};
use headsync_storage::{Corruption, Item};
use secrecy::SecretString;
use serde_json::json;

use crate::fixture::{DOCS, Fixture, generate_large_body};

pub struct PermissiveHost;

#[async_trait]
impl Host for PermissiveHost {
    async fn get_admin_token(&self) -> Result<Option<Arc<SecretString>>, String> {
        Ok(None)
    }

    fn accepts_secret_values(&self) -> bool {
        false
    }

    async fn admit_candidate(&self, _: ConfigCandidate<'_>) -> Result<(), String> {
        Ok(())
    }
}

async fn purge_site(fixture: &Fixture, site: &str, is_forced: bool) -> Result<PurgeResult, Error> {
    for _ in 0..100 {
        let result = fixture.app().purger.purge_site(&PermissiveHost, site, is_forced).await?;
        if result.is_done {
            return Ok(result);
        }
        fixture.advance_clock(1).await;
    }
    panic!("the purge of {site} did not finish");
}

async fn export_items(fixture: &Fixture) -> Vec<Item> {
    let mut items = Vec::new();
    let mut after = None;
    loop {
        let batch = fixture.app().transfer.export_batch(after.as_ref()).await.unwrap();
        items.extend(batch.items);
        after = batch.next;
        if after.is_none() {
            return items;
        }
    }
}

async fn assert_export_lacks(fixture: &Fixture, texts: &[&str]) {
    for item in export_items(fixture).await {
        let json = serde_json::to_string(&item).unwrap();
        assert!(!texts.iter().any(|text| json.contains(text)), "{json} has one of {texts:?}");
    }
}

async fn count_items(fixture: &Fixture, predicate: impl Fn(RecordKind) -> bool) -> usize {
    export_items(fixture).await.iter().filter(|item| item.key.decode_kind().is_some_and(&predicate)).count()
}

#[tokio::test(start_paused = true)]
async fn purge_deletes_previews_dead_letters_and_notifications_and_late_messages_restore_nothing() {
    let fixture = Fixture::new();
    fixture.create_repo("customer/shop");
    fixture.create_repo("acme/blog");
    let notification = "[[notification]]\nname = 'ops'\nurl = 'http://ops.invalid/'\nretry.attempts = 1\n";
    let other_tables = format_site("blog", "acme/blog", "") + notification;
    let keys = "previews = true\nreport.as = 'status'\nretry.attempts = 1\nlimit.concurrency = 1";
    let site = format_site("tenant", "customer/shop", keys);
    fixture.apply_and_converge(&format!("{TOKEN_CONFIG}{site}{other_tables}")).await;
    fixture.start_schedule();
    for _ in 0..8 {
        fixture.push_and_deliver(DOCS).await;
        fixture.advance_clock(20).await;
    }
    fixture.deliver_and_wait(fixture.push_to_pull(1, &[])).await;
    fixture.set_response("http://ops.invalid/", 0, Err(Failure::refused("no")));
    fixture.set_response("tenant", 0, Err(Failure::refused("no")));
    let commit = fixture.push_and_deliver(DOCS).await;
    fixture.advance_clock(200).await;
    assert_eq!(fixture.list_dead_letters().await.len(), 2);
    fixture.lock_state().targets.scripted_responses.remove("tenant");
    let tasks: Vec<_> = export_items(&fixture).await.iter().filter_map(|item| item.key.decode_task()).collect();

    let error = purge_site(&fixture, "tenant", true).await.unwrap_err();
    assert_eq!(error.to_string(), "site `tenant` is still configured: remove it before the purge");
    fixture.reconfigure(&other_tables).await;
    assert!(purge_site(&fixture, "tenant", false).await.unwrap().deleted_count > 5);
    let texts = ["tenant", "customer", commit.as_str(), "watch#1", "pull#1"];
    assert_export_lacks(&fixture, &texts).await;

    for task in tasks.into_iter().chain([Task::BindSite { site: "tenant".into() }]) {
        fixture.app().dispatcher.handle_message(&task.into()).await.unwrap();
    }
    let outcome = fixture.deliver_webhook(&fixture.push_commit(DOCS, "main")).await;
    assert!(matches!(outcome, Some(ReceiveOutcome::Ignored(_))), "{outcome:?}");
    fixture.advance_clock(600).await;
    assert_export_lacks(&fixture, &texts).await;
    assert!(fixture.list_dead_letters().await.is_empty());
    assert_eq!(fixture.get_only_status().await.state, SiteState::Live);
    assert_eq!(purge_site(&fixture, "tenant", false).await.unwrap().deleted_count, 0);
}

/// Removes the site `docs` first.
async fn assert_purge_needs_force(fixture: &Fixture, cause: &str) {
    fixture.reconfigure("").await;
    let error = purge_site(fixture, "docs", false).await.unwrap_err();
    assert!(matches!(&error, Error::InvalidState(message) if message.contains(cause)), "{error}");
    purge_site(fixture, "docs", true).await.unwrap();
    fixture.advance_clock(3600).await;
    assert_export_lacks(fixture, &["docs"]).await;
}

#[tokio::test(start_paused = true)]
async fn pending_teardown_refuses_a_purge_unless_it_is_forced() {
    let fixture = Fixture::with_docs_site("previews = true").await;
    fixture.deliver_and_wait(fixture.push_to_pull(7, &[])).await;
    fixture.set_response("docs", 0, Err(Failure::refused("no")));
    assert_purge_needs_force(&fixture, "preview of acme/docs#7 is pending").await;
}

#[tokio::test(start_paused = true)]
async fn open_build_refuses_a_purge_unless_it_is_forced() {
    let fixture = Fixture::with_manual_callbacks("").await;
    fixture.push_and_deliver(DOCS).await;
    fixture.advance_clock(10).await;
    assert_purge_needs_force(&fixture, "deploy of acme/docs has not ended").await;
}

#[tokio::test(start_paused = true)]
async fn shared_repo_keeps_its_records_until_its_last_site_is_purged() {
    let fixture = Fixture::new();
    fixture.create_repo("acme/docs");
    let [first, second] = ["tenant", "other"].map(|name| format_site(name, "acme/docs", "previews = true"));
    fixture.apply_and_converge(&format!("{TOKEN_CONFIG}{first}{second}")).await;
    fixture.deliver_and_wait(fixture.push_to_pull(1, &[])).await;
    fixture.reconfigure(&second).await;
    purge_site(&fixture, "tenant", false).await.unwrap();

    fixture.deliver_and_wait(fixture.push_to_pull(1, &[])).await;
    let commit = fixture.push_and_deliver(DOCS).await;
    fixture.advance_clock(20).await;
    assert_eq!(fixture.list_site_commits("other").last(), Some(&commit));
    assert_export_lacks(&fixture, &["tenant"]).await;

    fixture.reconfigure("").await;
    purge_site(&fixture, "other", false).await.unwrap();
    assert_export_lacks(&fixture, &["other", "acme/docs", commit.as_str()]).await;
}

#[tokio::test(start_paused = true)]
async fn purge_deletes_ledgers_diffs_and_their_blobs() {
    let fixture = Fixture::with_entity_site("").await;
    let mut random = fastrand::Rng::with_seed(1);
    let paths: Vec<_> = (0..500).map(|_| format!("c/ada/posts/{:x}/index.md", random.u128(..))).collect();
    fixture.push_files_and_deliver(&paths).await;
    fixture.advance_clock(100).await;
    assert!(count_items(&fixture, |kind| kind == RecordKind::Blob).await > 0);

    fixture.reconfigure("").await;
    purge_site(&fixture, "docs", false).await.unwrap();
    assert_export_lacks(&fixture, &["docs", "blob#", "diff#", "ledger#"]).await;
}

#[tokio::test(start_paused = true)]
async fn purge_deletes_only_the_routed_events_of_its_repo() {
    let fixture = Fixture::new();
    fixture.create_repo("acme/docs");
    let router = format!("{TOKEN_CONFIG}[router]\nrules = 'r'\n");
    let rules = Some("ENQUEUE q\n\nQUEUE q {\n  POST http://q/\n}");
    fixture.apply_config_with_rules(&(router.clone() + &format_site("docs", "acme/docs", "")), rules).await;
    fixture.run_two_sweeps().await;
    // The queue is blocked, so its events are pending.
    fixture.set_response("http://q/", 0, Err(Failure::unavailable("unavailable")));
    for (guid, id, padding) in [("a", DOCS, generate_large_body()), ("b", 2, String::new())] {
        let body = json!({ "repository": { "id": id, "full_name": "any/name" }, "padding": padding });
        fixture.route_webhook(guid, &body.to_string()).await.unwrap();
    }
    fixture.advance_clock(5).await;
    assert_eq!(count_items(&fixture, |kind| kind == RecordKind::Event).await, 4);

    fixture.apply_config_with_rules(&router, rules).await;
    fixture.lock_state().targets.scripted_responses.clear();
    purge_site(&fixture, "docs", false).await.unwrap();
    fixture.start_schedule();
    fixture.advance_clock(300).await;
    assert_eq!(count_items(&fixture, |kind| kind == RecordKind::Event).await, 2);
    assert_export_lacks(&fixture, &["docs", "blob#", "line#queue#"]).await;
}

#[tokio::test(start_paused = true)]
async fn purge_of_a_pattern_spans_requests_and_blocks_its_name_until_it_is_done() {
    let fixture = Fixture::new();
    for number in 0..40 {
        fixture.create_repo(&format!("customer/r{number}"));
    }
    fixture.apply_and_converge(&format!("{TOKEN_CONFIG}{}", format_site("tenant", "customer/*", ""))).await;
    fixture.reconfigure("").await;
    // Each of these records fills one page of a scan.
    let records = &fixture.app().scheduler.records;
    for index in 0..40 {
        let key = Key::new("padding", index.to_string());
        let item = Item { body: " ".repeat(1 << 20), ..records.build_item(&key, &None::<Corruption>) };
        records.store.put(item, None).await.unwrap();
    }
    assert!(!fixture.app().purger.purge_site(&PermissiveHost, "tenant", false).await.unwrap().is_done);

    let keys = json!({ "repo": "a/b", "target": { "kind": "eventbridge" } }).as_object().unwrap().clone();
    let precondition = Default::default();
    let addition = fixture.app().configuration.put_site(&PermissiveHost, "tenant", keys, [].into(), &precondition);
    assert!(addition.await.unwrap_err().to_string().contains("is partly purged"));
    purge_site(&fixture, "tenant", false).await.unwrap();
    assert_export_lacks(&fixture, &["tenant", "customer", "watch#"]).await;
}

#[tokio::test(start_paused = true)]
async fn concurrent_purges_of_all_sites_of_a_repo_delete_the_repo() {
    let fixture = Fixture::new();
    fixture.create_repo("customer/shop");
    let sites = ["staging", "production"].map(|name| format_site(name, "customer/shop", "")).concat();
    fixture.apply_and_converge(&format!("{TOKEN_CONFIG}{sites}")).await;
    fixture.reconfigure("").await;
    tokio::try_join!(purge_site(&fixture, "staging", false), purge_site(&fixture, "production", false)).unwrap();
    assert_export_lacks(&fixture, &["staging", "production", "customer"]).await;
}
