//! The number of items that the console reads does not depend on the number of repos.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use async_trait::async_trait;
use headsync_app::{App, Ports, RolloutSelector, Scope, SiteState, StatusFilter};
use headsync_model::{CommandOrigin, Failure, Key, KeyRange, NoMetrics, RepoId, StoreError};
use headsync_simulator::simulation::format_site;
use headsync_source::SourceRegistry;
use headsync_storage::{AppendOutcome, AppendRequest, Item, Store, Version};
use jiff::Timestamp;

use crate::directory::{build_scope, build_search, create_fleet, get_overview, list_all_pages, pause_repo};
use crate::fixture::Fixture;

const PAGE_ROWS: usize = 50;

/// Each row of a page needs its directory entry, its rollout and its repo.
const MAX_ITEMS_FOR_A_PAGE: usize = 3 * (PAGE_ROWS + 1) + 15;

/// The number of candidates at which a request stops reading the indexes of rows that are behind.
const MAX_CANDIDATES: usize = 200;

const SITE_KEYS: &str = "first_sight = 'adopt'\nretry = { attempts = 1, recovery_interval = 'off' }";

/// A read-only store that counts the items that it returns.
struct CountingStore {
    inner: Arc<dyn Store>,
    item_count: AtomicUsize,
}

impl CountingStore {
    fn count_items<T>(&self, items: Vec<T>) -> Vec<T> {
        self.item_count.fetch_add(items.len(), Ordering::Relaxed);
        items
    }
}

#[async_trait]
impl Store for CountingStore {
    async fn get(&self, key: &Key) -> Result<Option<Item>, StoreError> {
        self.item_count.fetch_add(1, Ordering::Relaxed);
        self.inner.get(key).await
    }

    async fn list(&self, range: &KeyRange) -> Result<Vec<Item>, StoreError> {
        Ok(self.count_items(self.inner.list(range).await?))
    }

    async fn list_due(
        &self,
        times: RangeInclusive<Timestamp>,
        limit: usize,
    ) -> Result<Vec<(Timestamp, Key)>, StoreError> {
        Ok(self.count_items(self.inner.list_due(times, limit).await?))
    }

    async fn scan(&self, _: Option<&Key>) -> Result<Vec<Item>, StoreError> {
        panic!("a query scanned the store")
    }

    async fn put(&self, item: Item, _: Option<Version>) -> Result<(), StoreError> {
        panic!("a query wrote {}", item.key)
    }

    async fn delete(&self, key: &Key) -> Result<(), StoreError> {
        panic!("a query deleted {key}")
    }

    async fn append(&self, request: AppendRequest) -> Result<AppendOutcome, StoreError> {
        panic!("a query appended to {}", request.key)
    }
}

/// The number of items that each query reads, in a process that has cached the configuration. `site` follows acme/r7.
async fn measure_reads(fixture: &Fixture, site: &str) -> BTreeMap<&'static str, usize> {
    let store = Arc::new(CountingStore { inner: fixture.store.clone(), item_count: AtomicUsize::new(0) });
    let mut scheduler = fixture.app().scheduler.clone();
    scheduler.records.store = store.clone();
    let app = App::new(Ports {
        scheduler,
        metrics: Arc::new(NoMetrics),
        sources: SourceRegistry::default(),
        targets: fixture.targets.clone(),
        public_url: None,
        archive_url: None,
    });
    app.config_store.get_current().await.unwrap();
    let mut counts = BTreeMap::new();
    let mut record_count = |name| counts.insert(name, store.item_count.swap(0, Ordering::Relaxed));
    store.item_count.store(0, Ordering::Relaxed);

    app.status.get_overview(&Scope::UNRESTRICTED).await.unwrap();
    record_count("overview");
    app.gauges.collect_site_counts().await.unwrap();
    record_count("metrics");
    for (name, text) in [("first page", ""), ("search", "r1")] {
        let page = app.status.list_sites(&build_search(text, PAGE_ROWS), None).await.unwrap();
        assert_eq!(page.items.len(), PAGE_ROWS);
        record_count(name);
    }
    let dead = StatusFilter { state: Some(SiteState::Dead), limit: Some(PAGE_ROWS), ..StatusFilter::default() };
    app.status.list_sites(&dead, None).await.unwrap();
    record_count("dead");
    let selector = RolloutSelector { repo: Some("acme/r7".into()), pr: None };
    assert!(app.status.get_site_details(&Scope::UNRESTRICTED, site, &selector).await.unwrap().status.is_some());
    app.explainer.explain_site(site, &selector).await.unwrap();
    record_count("site");
    assert_eq!(app.status.get_overview(&build_scope(&[], &["acme/r7"])).await.unwrap().counts.total, 1);
    record_count("scoped overview");
    counts
}

/// Runs ticks until a fleet count has counted the fleet as it is now.
async fn wait_for_fleet_count(fixture: &Fixture, repo_count: usize) {
    for _ in 0..=repo_count / 1000 {
        fixture.read_metrics_after(60, []).await;
    }
}

async fn fail_deploys(fixture: &Fixture, sites_and_repos: impl Iterator<Item = (String, RepoId)>) {
    for (site, repo) in sites_and_repos {
        fixture.set_response(&site, 0, Err(Failure::refused("500")));
        fixture.push_and_deliver(repo).await;
    }
    fixture.advance_clock(30).await;
}

/// `HEADSYNC_TEST_REPOS` sets the size of the larger fleet.
async fn assert_constant_reads(get_site_name: fn(usize) -> String, format_sites: fn(usize) -> String) {
    let large_count = std::env::var("HEADSYNC_TEST_REPOS").map_or(2000, |count| count.parse().unwrap());
    let mut measurements = Vec::new();
    for repo_count in [1000, large_count] {
        let (fixture, repos) = create_fleet(repo_count, &format_sites(repo_count)).await;
        wait_for_fleet_count(&fixture, repo_count).await;
        let idle = measure_reads(&fixture, &get_site_name(7)).await;
        assert!(idle.values().all(|count| *count <= MAX_ITEMS_FOR_A_PAGE), "{idle:?}");

        let dead_count = repo_count.min(20_000) / 4;
        fail_deploys(&fixture, (0..dead_count).map(|index| (get_site_name(index), repos[index]))).await;
        wait_for_fleet_count(&fixture, repo_count).await;
        let backlog = measure_reads(&fixture, &get_site_name(7)).await;
        assert!(backlog.values().all(|count| *count <= MAX_ITEMS_FOR_A_PAGE + MAX_CANDIDATES), "{backlog:?}");
        let summary = get_overview(&fixture, &Scope::UNRESTRICTED).await.headline.summary;
        assert_eq!(summary, format!("{dead_count} of {repo_count} sites behind or held"));
        println!("{repo_count} repos: {idle:?}; with {dead_count} dead: {backlog:?}");
        measurements.push((idle, backlog));
    }
    assert_eq!(measurements[0], measurements[1]);
}

#[tokio::test(start_paused = true)]
async fn reads_do_not_grow_with_the_repos_of_a_pattern() {
    assert_constant_reads(|_| "fleet".into(), |_| format_site("fleet", "acme/*", SITE_KEYS)).await;
}

#[tokio::test(start_paused = true)]
async fn reads_do_not_grow_with_the_number_of_named_sites() {
    let format_sites = |count| {
        (0..count).map(|index| format_site(&format!("s{index}"), &format!("acme/r{index}"), SITE_KEYS)).collect()
    };
    assert_constant_reads(|index| format!("s{index}"), format_sites).await;
}

#[tokio::test(start_paused = true)]
async fn counts_of_a_large_fleet_are_dated_and_never_hide_rows_that_are_behind() {
    let (fixture, repos) = create_fleet(600, &format_site("fleet", "acme/*", SITE_KEYS)).await;
    pause_repo(&fixture, "fleet", "acme/r599", &CommandOrigin::default()).await;
    let overview = get_overview(&fixture, &Scope::UNRESTRICTED).await;
    assert_eq!(overview.headline.summary, "1 of 600 sites behind or held");
    assert!(overview.counts.counted_at.is_some() && overview.counts.behind_counted_at.is_none());
    let scoped = get_overview(&fixture, &build_scope(&["fleet"], &[])).await;
    assert!(scoped.counts.is_partial && scoped.counts.behind == 1, "{:?}", scoped.counts);
    let scoped = get_overview(&fixture, &build_scope(&["fleet"], &["acme/r9*"])).await;
    assert_eq!((scoped.counts.total, scoped.counts.is_partial), (11, false));

    // Until the next tick, the backlog is only sampled.
    fail_deploys(&fixture, repos[..250].iter().map(|repo| ("fleet".into(), *repo))).await;
    let overview = get_overview(&fixture, &Scope::UNRESTRICTED).await;
    assert!(overview.counts.is_partial && overview.counts.behind > 0, "{:?}", overview.counts);

    fixture.run_sweep().await;
    let overview = get_overview(&fixture, &Scope::UNRESTRICTED).await;
    assert_eq!(overview.headline.summary, "251 of 600 sites behind or held");
    assert!(overview.counts.behind_counted_at.is_some());
    assert_eq!(Vec::from_iter(overview.urgent.iter().map(|row| row.state)), [SiteState::Dead; 20]);
    let dead = StatusFilter { state: Some(SiteState::Dead), limit: Some(PAGE_ROWS), ..StatusFilter::default() };
    let rows = list_all_pages(&fixture, &Scope::UNRESTRICTED, &dead).await;
    let mut listed: Vec<_> = rows.iter().filter_map(|row| row.repo_id).collect();
    listed.sort_unstable();
    assert_eq!(listed, repos[..250]);

    let summaries = fixture.store.list_bodies("summary");
    fixture.read_metrics_after(60, []).await;
    assert_eq!(fixture.store.list_bodies("summary"), summaries);

    fixture.advance_clock(300).await;
    let overview = get_overview(&fixture, &Scope::UNRESTRICTED).await;
    assert!(overview.headline.cause.unwrap().contains("sweeps have stopped"));
}
