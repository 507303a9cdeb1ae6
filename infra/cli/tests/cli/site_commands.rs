//! Site commands through the admin API, without the `headsync` command.

use std::collections::BTreeSet;

use headsync_fakes::wait_until;
use reqwest::Method;
use serde_json::Value;

use crate::harness::{ADMIN_TOKEN, Project, TIMEOUT};

/// A page of a command ends with the store query that reaches 200 repos, so this takes two pages.
const REPO_COUNT: u64 = 300;

/// Sends a request to `path`, repeats it with each response's `next` cursor, and returns the responses.
async fn collect_pages(project: &Project, method: Method, path: &str) -> Vec<Value> {
    let client = reqwest::Client::new();
    let mut pages = Vec::new();
    let mut url = url::Url::parse(&format!("{}{path}", project.url)).unwrap();
    loop {
        let response = client.request(method.clone(), url.clone()).bearer_auth(ADMIN_TOKEN).send().await.unwrap();
        let page: Value = response.error_for_status().unwrap().json().await.unwrap();
        pages.push(page.clone());
        let Some(next) = page["next"].as_str() else { return pages };
        url.query_pairs_mut().clear().append_pair("after", next);
    }
}

/// Returns the `repo_id` of each entry in the array `field` of `pages`, in ascending order.
fn list_repo_ids(pages: &[Value], field: &str) -> Vec<u64> {
    let entries = pages.iter().flat_map(|page| page[field].as_array().unwrap());
    let mut repo_ids: Vec<_> = entries.map(|entry| entry["repo_id"].as_u64().unwrap()).collect();
    repo_ids.sort_unstable();
    repo_ids
}

async fn count_rows(project: &Project, state: &str) -> u64 {
    let pages = collect_pages(project, Method::GET, "/api/status").await;
    let rows = pages.iter().flat_map(|page| page["items"].as_array().unwrap());
    rows.filter(|row| row["state"] == state).count() as u64
}

async fn wait_for_row_count(project: &Project, state: &str, expected: u64) {
    let has_count = async || (count_rows(project, state).await == expected).then_some(());
    wait_until(&format!("{expected} rows in state {state}"), TIMEOUT, has_count).await.unwrap();
}

#[tokio::test]
async fn api_command_reaches_every_repo_of_a_pattern() {
    let mut project = Project::new().await;
    let repo_ids: Vec<_> = (0..REPO_COUNT).map(|index| project.github.create_repo(&format!("acme/r{index}"))).collect();
    project.write_config(&project.format_site("all", "acme/*", ""));
    project.start_server().await;
    wait_for_row_count(&project, "adopted", REPO_COUNT).await;

    let pages = collect_pages(&project, Method::POST, "/api/sites/all/repos/pause").await;
    assert!(pages.len() > 1, "{REPO_COUNT} repos fit in one page");
    assert_eq!(list_repo_ids(&pages, "items"), repo_ids);
    assert_eq!(count_rows(&project, "paused").await, REPO_COUNT);

    let pages = collect_pages(&project, Method::POST, "/api/sites/all/repos/resume").await;
    assert_eq!(list_repo_ids(&pages, "items"), repo_ids);
    assert_eq!(count_rows(&project, "paused").await, 0);

    // The paused repo rejects `redeploy`, which must not stop the other repos.
    collect_pages(&project, Method::POST, "/api/sites/all/pause?repo=acme/r0").await;
    let pages = collect_pages(&project, Method::POST, "/api/sites/all/repos/redeploy").await;
    assert_eq!(list_repo_ids(&pages, "failures"), repo_ids[..1]);
    assert_eq!(list_repo_ids(&pages, "items"), repo_ids[1..]);
    wait_for_row_count(&project, "live", REPO_COUNT - 1).await;
    let requests = project.builder.requests();
    let deployed_ids: BTreeSet<_> =
        requests.iter().map(|request| request.payload["repo_id"].as_u64().unwrap()).collect();
    assert_eq!(Vec::from_iter(deployed_ids), repo_ids[1..]);
}
