//! A cold start reads a large configuration from many partitions, and gets what the records contain.

use std::sync::Arc;

use fastrand::Rng;
use futures::future::{join, join_all};
use headsync_config_store::{ActiveConfig, ConfigStore};
use headsync_model::KeyRange;
use headsync_simulator::simulation::{Faults, LambdaFunction, Quotas, TOKEN_CONFIG, format_site};
use headsync_storage::{Inbox, Item, Store};
use serde_json::json;

use crate::fixture::Fixture;

/// The most records that need no snapshot.
const MAX_SMALL_SITE_COUNT: usize = 512;

fn format_site_json(name: &str, hook_id: &str) -> String {
    let url = format!("https://builder.invalid/hooks/{hook_id}");
    let target = json!({ "kind": "http", "url": url, "secret": { "env": "UNUSED" } });
    json!({ "name": name, "repo": format!("acme/{name}"), "target": target }).to_string()
}

/// Stores added sites as release 0.1.0 did, without a snapshot.
fn create_fixture(site_count: usize) -> Fixture {
    let fixture = Fixture::new();
    fixture.lock_state().counts_compressed_size = true;
    fixture.lock_state().faults.workers_stopped = true;
    let mut rng = Rng::with_seed(1);
    let build_item = |key: String, record: serde_json::Value| Item {
        key: KeyRange::for_config().build_key(key),
        version: 1,
        body: json!({ "format": 1, "record": record }).to_string(),
        inbox: Inbox::default(),
        due_at: None,
        group_key: None,
        expires_at: None,
    };
    let pointer = json!({ "version": 1, "text": 7, "chunks": 1, "rules_at": null, "changes": [] });
    let mut items =
        vec![build_item("current".into(), pointer), build_item("text#7#000000".into(), json!(TOKEN_CONFIG))];
    for index in 0..site_count {
        let json = format_site_json(&format!("site-{index}"), &format!("{:016x}", rng.u64(..)));
        items.push(build_item(format!("site#site-{index}"), json!(json)));
    }
    fixture.store.load_snapshot(&items, |_| true);
    fixture
}

fn create_cold_store(fixture: &Fixture) -> ConfigStore {
    ConfigStore::new(fixture.app().scheduler.clone())
}

async fn load_cold_config(fixture: &Fixture) -> Arc<ActiveConfig> {
    create_cold_store(fixture).get_current().await.unwrap()
}

fn has_snapshot(fixture: &Fixture) -> bool {
    fixture.store.count_items("config-snapshot#") > 0
}

/// The most read units that a cold start with ten concurrent tasks takes from one partition, and from all.
async fn measure_cold_start(fixture: &Fixture, site_count: usize) -> (f64, f64) {
    // One second's reads then include the whole start.
    fixture.enable_quotas(Quotas { partition_read_units: f64::MAX, ..Quotas::DEFAULT_ACCOUNT });
    fixture.lock_state().usage.read_units = 0.0;
    let store = create_cold_store(fixture);
    let tasks = join_all((0..10).map(|_| store.get_current()));
    for config in fixture.environment.invoke(LambdaFunction::Worker, tasks).await.unwrap() {
        assert_eq!(config.unwrap().sites.iter().len(), site_count);
    }
    let total_units = fixture.lock_state().usage.read_units;
    // A request in a later second records the peak.
    fixture.advance_clock(2).await;
    fixture.environment.invoke(LambdaFunction::Worker, store.get_current()).await.unwrap().unwrap();
    let state = fixture.lock_state();
    let peaks = state.limiter.as_ref().unwrap().peak_units.iter().filter(|(class, _)| class.contains("config"));
    (peaks.map(|(_, units)| *units).fold(0.0, f64::max), total_units)
}

/// Asserts that a cold start has the same sites as the records.
async fn assert_snapshot_matches_records(fixture: &Fixture) {
    let config = load_cold_config(fixture).await;
    let items = fixture.store.take_snapshot().into_iter();
    let copy = Fixture::new();
    let remove_snapshot = |item: Item| Item { body: item.body.replace(r#","snapshot":"complete""#, ""), ..item };
    copy.store.load_snapshot(&items.map(remove_snapshot).collect::<Vec<_>>(), |item| item.key.partition == "config");
    let expected = load_cold_config(&copy).await;
    assert_eq!(config.sites.iter().len(), expected.sites.iter().len());
    for site in expected.sites.iter() {
        assert_eq!(config.sites.get(&site.name), Some(site));
        assert_eq!(config.get_fingerprint(site), expected.get_fingerprint(site));
    }
    assert_eq!(config.get_files(), expected.get_files());
}

/// `ADDED_SITE_COUNT=150000` measures the largest configuration that a stack accepts.
#[tokio::test(start_paused = true)]
async fn format_1_sites_get_a_snapshot_that_serves_sixty_cold_starts_a_second() {
    let site_count = std::env::var("ADDED_SITE_COUNT").map_or(2000, |count| count.parse().unwrap());
    let fixture = create_fixture(site_count);
    let max_units = Quotas::DEFAULT_ACCOUNT.partition_read_units / 60.0;
    let before = measure_cold_start(&fixture, site_count).await;
    assert!(before.0 > max_units, "{before:?}");
    assert!(before.1 < site_count as f64 / 10.0, "each task read the sites: {before:?}");

    fixture.apply_config(TOKEN_CONFIG).await;
    let after = measure_cold_start(&fixture, site_count).await;
    println!("read units of the busiest partition and of all: {before:?} before, {after:?} after");
    assert!(after.0 <= max_units, "{after:?}");
}

#[tokio::test(start_paused = true)]
async fn snapshot_follows_every_kind_of_change() {
    let fixture = create_fixture(MAX_SMALL_SITE_COUNT - 1);
    let store = &fixture.app().config_store;
    store.add_site(&format_site_json("last-small", "a")).await.unwrap();
    assert!(!has_snapshot(&fixture));
    store.add_site(&format_site_json("first-large", "a")).await.unwrap();
    assert!(has_snapshot(&fixture));

    store.add_site(&format_site_json("site-1", "replaced")).await.unwrap();
    store.remove_site("first-large").await.unwrap();
    store.record_restore().await.unwrap();
    assert_snapshot_matches_records(&fixture).await;
    assert!(load_cold_config(&fixture).await.get_removal_time("first-large").is_some());

    // The file overrides an added site, and then drops it.
    fixture.apply_config(&format!("{TOKEN_CONFIG}{}", format_site("site-2", "acme/other", ""))).await;
    assert_snapshot_matches_records(&fixture).await;
    fixture.apply_config(TOKEN_CONFIG).await;
    assert!(load_cold_config(&fixture).await.sites.get("site-2").is_none());

    store.delete_site_state("first-large").await.unwrap();
    assert!(!fixture.store.list_bodies("config").concat().contains("first-large"));
    let export = fixture.app().transfer.export_batch(None).await.unwrap();
    assert!(!export.items.iter().any(|item| item.key.is_config_snapshot()));
}

#[tokio::test(start_paused = true)]
async fn changes_during_the_first_build_and_after_crashes_reach_the_snapshot() {
    let fixture = create_fixture(MAX_SMALL_SITE_COUNT + 1);
    fixture.lock_state().faults =
        Faults { crash: 0.002, write_misreported: 0.002, workers_stopped: true, ..Faults::default() };
    let replace_sites = async |writer: usize| {
        let store = create_cold_store(&fixture);
        for index in 0..12 {
            let json = format_site_json(&format!("site-{}", index % 4), &format!("{writer}-{index}"));
            let add_site = || fixture.environment.invoke(LambdaFunction::Receiver, store.add_site(&json));
            while !matches!(add_site().await, Some(Ok(_))) {}
        }
    };
    join(replace_sites(0), replace_sites(1)).await;
    assert!(fixture.store.list_bodies("config").concat().contains(r#""snapshot":"complete""#));
    assert_snapshot_matches_records(&fixture).await;
}

#[tokio::test(start_paused = true)]
async fn corrupt_bucket_is_bypassed_until_apply_repairs_it() {
    let fixture = create_fixture(MAX_SMALL_SITE_COUNT + 1);
    fixture.apply_config(TOKEN_CONFIG).await;
    let keys = fixture.corrupt_records("config-snapshot#").await;
    fixture.app().config_store.add_site(&format_site_json("site-1", "replaced")).await.unwrap();
    assert_snapshot_matches_records(&fixture).await;

    fixture.apply_config(TOKEN_CONFIG).await;
    for key in keys {
        assert!(fixture.store.get(&key).await.unwrap().unwrap().body.ends_with(r#""is_incomplete":false}}"#));
    }
}

#[tokio::test(start_paused = true)]
async fn record_that_exceeds_a_bucket_is_read_from_its_own_item() {
    let fixture = Fixture::new();
    // Each backslash takes four bytes in a bucket.
    let text = format!("{TOKEN_CONFIG}# {}\n# {}\n", "\\".repeat(1 << 17), "x".repeat(1 << 20));
    fixture.apply_config(&text).await;
    let buckets = fixture.store.list_bodies("config-snapshot#");
    assert!(buckets.iter().any(|body| body.contains("[null,null]")));
    assert!(buckets.iter().all(|body| body.len() < 400_000));
    assert!(load_cold_config(&fixture).await.get_files().text == text);
}
