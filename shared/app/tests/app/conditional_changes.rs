//! Conditional changes of the configuration, and the reads that give their ETags.

use futures::future::join_all;
use headsync_app::{ApplyResult, Error, Principal, Role, Scope};
use headsync_config_store::{ConfigFiles, EntityTags, Precondition};
use headsync_simulator::simulation::{TOKEN_CONFIG, format_site};
use serde_json::{Value, json};

use crate::fixture::Fixture;
use crate::purge::PermissiveHost;

fn require_etag(etag: &str) -> Precondition {
    Precondition { if_match: Some(EntityTags::List(vec![etag.into()])), if_none_match: None }
}

fn build_site(revision: usize) -> Value {
    json!({ "name": "shop", "repo": "acme/docs", "target": { "kind": "eventbridge" }, "metadata": { "revision": revision } })
}

async fn put_site(fixture: &Fixture, revision: usize, precondition: &Precondition) -> Result<ApplyResult, Error> {
    let keys = build_site(revision).as_object().unwrap().clone();
    fixture.app().configuration.put_site(&PermissiveHost, "shop", keys, [].into(), precondition).await
}

/// Asserts that every other result is a failed precondition.
fn get_only_success<T>(results: &[Result<T, Error>]) -> usize {
    let is_success = |index: &usize| !matches!(results[*index], Err(Error::PreconditionFailed(_)));
    let [index] = (0..results.len()).filter(is_success).collect::<Vec<_>>().try_into().unwrap();
    assert!(results[index].is_ok());
    index
}

#[tokio::test(start_paused = true)]
async fn one_of_concurrent_site_changes_succeeds_and_metadata_deploys_nothing() {
    let fixture = Fixture::with_docs_site("").await;
    let mut precondition = Precondition { if_match: None, if_none_match: Some(EntityTags::Any) };
    for revisions in [0..8, 8..16] {
        let results = join_all(revisions.clone().map(|revision| put_site(&fixture, revision, &precondition))).await;
        let site = fixture.app().config_queries.get_definition(&Principal::for_admin_token(), "shop").await.unwrap();
        assert_eq!(site.definition, build_site(revisions.start + get_only_success(&results)));
        precondition = require_etag(&site.etag);
        fixture.run_two_sweeps().await;
        assert_eq!(fixture.list_site_commits("shop").len(), 1);
    }
}

#[tokio::test(start_paused = true)]
async fn compare_and_set_checks_the_precondition_without_the_lock() {
    let fixture = Fixture::with_docs_site("").await;
    let store = &fixture.app().config_store;
    let precondition = require_etag(&put_site(&fixture, 0, &Precondition::default()).await.unwrap().etag.unwrap());
    let sites: Vec<_> = (1..8).map(|revision| build_site(revision).to_string()).collect();
    get_only_success(&join_all(sites.iter().map(|json| store.add_site_if(json, &precondition))).await);

    let precondition = require_etag(&store.get_current().await.unwrap().get_file_etag().unwrap());
    let files: Vec<_> = (0..8).map(|index| ConfigFiles::from(format!("# {index}\n{TOKEN_CONFIG}").as_str())).collect();
    let config = files[0].parse().unwrap();
    let index =
        get_only_success(&join_all(files.iter().map(|files| store.apply_parsed(files, &config, &precondition))).await);
    assert_eq!(store.get_current().await.unwrap().get_files(), &files[index]);
    assert_eq!(fixture.store.take_snapshot().iter().filter(|item| item.key.sort.starts_with("text#")).count(), 1);
}

#[tokio::test(start_paused = true)]
async fn pages_of_files_and_sites_are_bounded_in_bytes_and_complete() {
    let fixture = Fixture::new();
    let keys = format!(
        "skip_markers = ['x']\nmetadata.note = '{}'\npaths = ['{}']",
        "€".repeat(2700),
        vec!["p".repeat(200); 20].join("', '")
    );
    let sites: String = (0..150).map(|index| format_site(&format!("s{index:03}"), "acme/docs", &keys)).collect();
    let text = format!("{TOKEN_CONFIG}[router]\nrules = 'r'\n{sites}");
    fixture.apply_config_with_rules(&text, Some("POST http://q/")).await;
    let queries = &fixture.app().config_queries;

    let mut config = queries.get_config(None).await.unwrap();
    let first_cursor = config.next.clone();
    while let Some(cursor) = config.next {
        let page = queries.get_config(Some(&cursor)).await.unwrap();
        assert!(page.text.len() <= 512 << 10);
        config.text += &page.text;
        config.rules = Some(config.rules.unwrap() + &page.rules.unwrap());
        config.next = page.next;
    }
    assert!(config.text == text && config.rules.as_deref() == Some("POST http://q/"));

    let first = queries.list_definitions(&Principal::for_admin_token(), None).await.unwrap();
    let second = queries.list_definitions(&Principal::for_admin_token(), first.next.as_deref()).await.unwrap();
    assert!(first.items.len() < 100 && second.next.is_none());
    assert_eq!(first.items.len() + second.items.len(), 150);
    let scope = Scope { sites: vec!["s149".into()], repos: Vec::new() };
    assert_eq!(
        queries.list_definitions(&Principal { scope, ..Principal::for_admin_token() }, None).await.unwrap().items,
        second.items[second.items.len() - 1..]
    );

    fixture.apply_config(TOKEN_CONFIG).await;
    assert!(matches!(queries.get_config(first_cursor.as_deref()).await, Err(Error::InvalidState(_))));
}

#[tokio::test(start_paused = true)]
async fn inline_credentials_are_shown_only_to_an_admin() {
    let target = "target = { kind = 'http', url = 'https://builder.invalid/canary?token=canary', body = '[1]', \
                  headers = { authorization = 'Bearer canary', x-key = { env = 'KEY' } } }";
    let fixture = Fixture::with_docs_site(target).await;
    let queries = &fixture.app().config_queries;
    let admin = Principal::for_admin_token();
    assert_eq!(queries.get_definition(&admin, "docs").await.unwrap().definition["target"]["body"], "[1]");

    let operator = Principal { role: Role::Operator, ..admin };
    let site = queries.get_definition(&operator, "docs").await.unwrap();
    let headers = json!({ "authorization": "***", "x-key": { "env": "KEY" } });
    let expected = json!({ "kind": "http", "url": "https://builder.invalid/***", "body": "***", "headers": headers });
    assert_eq!(site.definition["target"], expected);
    assert_eq!(queries.list_definitions(&operator, None).await.unwrap().items, [site]);
}
