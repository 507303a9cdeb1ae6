//! What each mode of `apply_config` asks of the host, and what it stores.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use async_trait::async_trait;
use headsync_app::{ApplyMode, ApplyRequest, ApplyResult, CapacityLimits, ConfigCandidate, Error, Host};
use headsync_config_store::Precondition;
use headsync_simulator::simulation::{TOKEN_CONFIG, format_site};
use secrecy::SecretString;
use serde_json::json;

use crate::fixture::Fixture;

/// Has capacity for three sites, and refuses a site named `refused`.
#[derive(Default)]
struct TestHost {
    change_count: AtomicUsize,
}

#[async_trait]
impl Host for TestHost {
    async fn get_admin_token(&self) -> Result<Option<Arc<SecretString>>, String> {
        Ok(None)
    }

    fn accepts_secret_values(&self) -> bool {
        false
    }

    fn get_capacity_limits(&self) -> CapacityLimits {
        CapacityLimits { max_sites: 3 }
    }

    async fn admit_candidate(&self, candidate: ConfigCandidate<'_>) -> Result<(), String> {
        if candidate.sites.iter().any(|site| site.name == "refused") { Err("the host refuses".into()) } else { Ok(()) }
    }

    async fn on_config_changed(&self) {
        self.change_count.fetch_add(1, Ordering::Relaxed);
    }
}

async fn apply_site(fixture: &Fixture, host: &TestHost, name: &str, mode: ApplyMode) -> Result<ApplyResult, Error> {
    let files = format!("{TOKEN_CONFIG}{}", format_site(name, "acme/docs", "")).as_str().into();
    let request = ApplyRequest {
        files: &files,
        parsed: None,
        secret_values: BTreeMap::new(),
        mode,
        precondition: &Precondition::default(),
    };
    fixture.app().configuration.apply_config(host, request).await
}

async fn put_site(fixture: &Fixture, host: &TestHost, name: &str) -> Result<ApplyResult, Error> {
    let keys = json!({ "repo": "acme/docs", "target": { "kind": "eventbridge" } });
    fixture
        .app()
        .configuration
        .put_site(host, name, serde_json::from_value(keys).unwrap(), BTreeMap::new(), &Precondition::default())
        .await
}

async fn get_config_version(fixture: &Fixture) -> u64 {
    fixture.app().config_store.get_current().await.unwrap().version
}

#[tokio::test(start_paused = true)]
async fn dry_run_and_refused_change_store_nothing() {
    let fixture = Fixture::new();
    let host = TestHost::default();
    let result = apply_site(&fixture, &host, "docs", ApplyMode::DryRun).await.unwrap();
    assert_eq!(result.changes.unwrap().added, ["docs"]);
    for mode in [ApplyMode::Apply, ApplyMode::Startup] {
        assert!(matches!(apply_site(&fixture, &host, "refused", mode).await, Err(Error::InvalidRequest(_))));
    }
    assert_eq!(get_config_version(&fixture).await, 0);
    assert_eq!(host.change_count.into_inner(), 0);
}

#[tokio::test(start_paused = true)]
async fn only_apply_requests_a_sweep_and_only_a_new_file_notifies_the_host() {
    let fixture = Fixture::new();
    let host = TestHost::default();
    let has_swept = async || {
        fixture.advance_clock(5).await;
        fixture.app().reconciliation.get_last_sweep_time().await.unwrap().is_some()
    };
    let result = apply_site(&fixture, &host, "docs", ApplyMode::Startup).await.unwrap();
    assert_eq!(result, ApplyResult { config_version: 1, changes: None, etag: result.etag.clone() });
    assert!(!has_swept().await);

    assert_eq!(apply_site(&fixture, &host, "docs", ApplyMode::Apply).await.unwrap().config_version, 1);
    assert!(has_swept().await);
    assert_eq!(host.change_count.load(Ordering::Relaxed), 0);

    assert_eq!(apply_site(&fixture, &host, "manual", ApplyMode::Apply).await.unwrap().config_version, 2);
    assert_eq!(host.change_count.load(Ordering::Relaxed), 1);
}

#[tokio::test(start_paused = true)]
async fn added_sites_count_towards_the_capacity_limit() {
    let fixture = Fixture::new();
    let host = TestHost::default();
    apply_site(&fixture, &host, "docs", ApplyMode::Apply).await.unwrap();
    assert!(put_site(&fixture, &host, "refused").await.unwrap_err().to_string().contains("the host refuses"));
    // Replacing a site needs no more capacity.
    for name in ["second", "third", "third"] {
        put_site(&fixture, &host, name).await.unwrap();
    }
    assert!(put_site(&fixture, &host, "fourth").await.unwrap_err().to_string().contains("memory for 3 sites"));
}
