//! The stored configuration: added sites, large files and shadow mode.

use headsync_app::{SiteCommand, StatusFilter};
use headsync_config_store::ConfigFiles;
use headsync_debouncer::CallRequest;
use headsync_deployer::deployment::HistoryEvent;
use headsync_model::{Failure, Key};
use headsync_simulator::simulation::{LambdaFunction, TOKEN_CONFIG, format_site};
use headsync_storage::{Item, Store};
use serde_json::json;

use crate::fixture::{DOCS, Fixture};

fn format_site_json(name: &str, repo: &str) -> String {
    json!({ "name": name, "repo": repo, "target": { "kind": "eventbridge" } }).to_string()
}

#[tokio::test(start_paused = true)]
async fn added_site_deploys_immediately_and_survives_an_apply() {
    let fixture = Fixture::with_docs_site("").await;
    let shop = fixture.create_repo("acme/shop");
    let config_store = &fixture.app().config_store;
    config_store.add_site(&format_site_json("shop", "acme/shop")).await.unwrap();
    fixture.advance_clock(5).await;
    assert_eq!(fixture.list_deployed_commits(), [fixture.get_head(shop)]);

    fixture.apply_and_converge(TOKEN_CONFIG).await;
    assert_eq!(fixture.get_only_status().await.site, "shop");
    let running = config_store.get_current().await.unwrap();
    let count_retained_sites = |file: &str| running.list_added_sites(&ConfigFiles::from(file).parse().unwrap()).count();
    assert_eq!(
        [
            count_retained_sites(TOKEN_CONFIG),
            count_retained_sites(&format!("{TOKEN_CONFIG}{}", format_site("shop", "acme/other", "")))
        ],
        [1, 0]
    );
    config_store.remove_site("shop").await.unwrap();
    fixture.deliver_webhook(&fixture.push_commit(shop, "main")).await;
    fixture.advance_clock(60).await;
    assert_eq!(fixture.list_deployed_commits(), []);
    assert_eq!(fixture.list_statuses().await, []);
}

#[tokio::test(start_paused = true)]
async fn sites_from_the_file_cannot_be_changed_individually() {
    let fixture = Fixture::with_docs_site("").await;
    let config_store = &fixture.app().config_store;
    for refused in
        [config_store.add_site(&format_site_json("docs", "acme/other")).await, config_store.remove_site("docs").await]
    {
        assert!(refused.unwrap_err().to_string().contains("comes from the configuration file"));
    }
}

#[tokio::test(start_paused = true)]
async fn configuration_may_be_larger_than_one_item() {
    let fixture = Fixture::new();
    let text = format!("{TOKEN_CONFIG}# {}\n{}", "é".repeat(500_000), format_site("docs", "acme/docs", ""));
    let config_store = &fixture.app().config_store;
    assert_eq!(config_store.apply(&text.as_str().into()).await.unwrap(), 1);
    assert_eq!(config_store.apply(&text.as_str().into()).await.unwrap(), 1);
    assert_eq!(config_store.get_current().await.unwrap().get_files().text, text);
    config_store.apply(&TOKEN_CONFIG.into()).await.unwrap();
    assert!(fixture.store.measure_size().permanent < 1000, "the old text is deleted");
}

#[tokio::test(start_paused = true)]
async fn removed_site_stops_and_its_sequence_continues_when_it_is_added_again() {
    let fixture = Fixture::with_docs_site("debounce = '10s'").await;
    let head = fixture.push_and_deliver(DOCS).await;
    fixture.advance_clock(2).await;
    fixture.apply_config(TOKEN_CONFIG).await;
    fixture.advance_clock(60).await;
    assert_eq!(fixture.list_deployed_commits(), []);

    fixture.apply_config(&format!("{TOKEN_CONFIG}{}", format_site("docs", "acme/docs", ""))).await;
    fixture.run_sweep().await;
    fixture.advance_clock(10).await;
    let [payload] = fixture.list_payloads().try_into().unwrap();
    assert_eq!(payload.sha, head);
    assert_eq!(payload.sequence, 2);
}

#[tokio::test(start_paused = true)]
async fn site_moved_to_another_repo_unsubscribes_from_the_first() {
    let fixture = Fixture::with_docs_site("").await;
    let shop = fixture.create_repo("acme/shop");
    fixture.apply_and_converge(&format!("{TOKEN_CONFIG}{}", format_site("docs", "acme/shop", ""))).await;
    fixture.deliver_webhook(&fixture.push_commit(DOCS, "main")).await;
    let head = fixture.push_and_deliver(shop).await;
    fixture.advance_clock(10).await;
    assert_eq!(fixture.list_deployed_commits(), [head]);
    assert_eq!(fixture.get_only_status().await.repo_id, Some(shop));
}

#[tokio::test(start_paused = true)]
async fn record_from_a_newer_release_is_rejected_and_not_modified() {
    let fixture = Fixture::with_docs_site("").await;
    let item = fixture.store.get(&Key::new("rollouts#1", "1#docs")).await.unwrap().unwrap();
    let newer = Item { body: r#"{"format":99,"record":[]}"#.into(), ..item.clone() };
    fixture.store.put(newer.clone(), Some(item.version)).await.unwrap();
    fixture.push_and_deliver(DOCS).await;
    fixture.advance_clock(30).await;
    assert!(
        fixture
            .app()
            .status
            .list_sites(&StatusFilter::default(), None)
            .await
            .unwrap_err()
            .to_string()
            .contains("a newer headsync")
    );
    assert_eq!(fixture.store.get(&item.key).await.unwrap(), Some(newer));
}

#[tokio::test(start_paused = true)]
async fn shadow_mode_calls_nothing_and_leaving_it_starts_no_build() {
    let fixture = Fixture::new();
    fixture.create_repo("acme/docs");
    let config = format!(
        "[call]\ntoken.env = 'UNUSED'\n[router]\nrules = 'r'\n{TOKEN_CONFIG}{}",
        format_site("docs", "acme/docs", "report.as = 'status'")
    );
    fixture.apply_config_with_rules(&format!("shadow = true\n{config}"), Some("POST http://a/")).await;
    fixture.start_schedule();
    fixture.advance_clock(30).await;
    let head = fixture.push_and_deliver(DOCS).await;
    fixture.route_webhook("1", "{}").await;
    fixture
        .send_debounced_call(CallRequest { destination: "https://a.example".into(), ..Default::default() })
        .await
        .unwrap();
    fixture.advance_clock(120).await;
    assert_eq!(fixture.get_only_status().await.live, Some(head));
    assert_eq!(fixture.list_history_events().await.pop(), Some(HistoryEvent::Shadowed));

    fixture.apply_config_with_rules(&config, Some("POST http://a/")).await;
    fixture.advance_clock(120).await;
    assert!(
        fixture.list_calls().is_empty()
            && fixture.list_sent_requests().is_empty()
            && fixture.lock_state().github.writes.is_empty()
            && fixture.list_commit_statuses().is_empty()
    );
    let next = fixture.push_and_deliver(DOCS).await;
    fixture.advance_clock(10).await;
    assert_eq!(fixture.list_deployed_commits(), [next]);
}

#[tokio::test(start_paused = true)]
async fn interrupted_apply_is_completed_by_the_next_apply() {
    let fixture = Fixture::with_docs_site("").await;
    let config_store = &fixture.app().config_store;
    let with_shop = format!("{TOKEN_CONFIG}{}", format_site("shop", "acme/other", ""));
    for _ in 0..40 {
        config_store.add_site(&format_site_json("shop", "acme/shop")).await.unwrap();
        fixture.lock_state().faults.store_throttled = 0.15;
        fixture.environment.invoke(LambdaFunction::Worker, config_store.apply(&with_shop.as_str().into())).await;
        fixture.lock_state().faults.store_throttled = 0.0;
        fixture.apply_config(&with_shop).await;
        fixture.apply_config(TOKEN_CONFIG).await;
        assert!(
            config_store.get_current().await.unwrap().sites.get("shop").is_none(),
            "the file's site replaced the added site"
        );
    }
}

#[tokio::test(start_paused = true)]
async fn gauges_count_dead_letters_and_exclude_a_held_site() {
    let fixture = Fixture::with_docs_site("retry.attempts = 1").await;
    let read_gauges = async || {
        fixture.advance_clock(600).await;
        fixture.run_sweep().await;
        let metrics = fixture.metrics.take_values();
        (metrics["dead_letters"], metrics["oldest_stale_seconds"] / 60)
    };
    assert_eq!(read_gauges().await, (0, 0));
    fixture.set_response("docs", 0, Err(Failure::refused("500")));
    fixture.push_and_deliver(DOCS).await;
    fixture.advance_clock(30).await;
    assert_eq!(read_gauges().await, (1, 10));
    fixture.send_command(SiteCommand::Pause).await.unwrap();
    assert_eq!(read_gauges().await.1, 0);
}
