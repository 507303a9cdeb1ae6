//! Listing, filtering and retrying dead letters.

use headsync_fakes::wait_until;
use serde_json::{Value, json};

use super::browser::{Browser, assert_contains, extract_text};
use crate::harness::{ADMIN_TOKEN, Project, TIMEOUT};

/// Starts a server on which the first deploy of each of `site_count` sites is a dead letter.
async fn start_with_dead_sites(site_count: usize) -> (Project, Vec<Value>) {
    let mut project = Project::new().await;
    project.github.create_repo("acme/docs");
    project.builder.set_response(410, &[]);
    let sites: String =
        (0..site_count).map(|index| project.format_site(&format!("s{index}"), "acme/docs", "")).collect();
    project.write_config(&sites);
    project.start_server().await;
    let letters = wait_for_letters(&project, site_count).await;
    project.builder.set_response(200, &[]);
    (project, letters)
}

pub async fn wait_for_letters(project: &Project, count: usize) -> Vec<Value> {
    let list_letters =
        async || project.run_json("dead list").await.as_array().filter(|all| all.len() == count).cloned();
    wait_until("the dead letters", TIMEOUT, list_letters).await.unwrap()
}

fn get_letter_id<'a>(letters: &'a [Value], site: &str) -> &'a str {
    letters.iter().find(|letter| letter["site"] == site).unwrap()["id"].as_str().unwrap()
}

#[tokio::test]
async fn letters_are_paged_filtered_and_retried_in_several_batches() {
    let (project, letters) = start_with_dead_sites(55).await;
    let letter = &letters[0];
    assert_eq!(
        [&letter["kind"], &letter["repo"], &letter["sha"]],
        [&json!("deploy"), &json!("acme/docs"), &letter["payload"]["sha"]]
    );
    for (filter, expected_count) in [("--site s1", 1), ("--repo ACME/docs", 55), ("--kind call", 0), ("--search S5", 6)]
    {
        assert_eq!(
            project.run_json(&format!("dead list {filter}")).await.as_array().unwrap().len(),
            expected_count,
            "{filter}"
        );
    }

    let browser = Browser::sign_in(&project, ADMIN_TOKEN).await;
    let first_page = browser.get_page("dead-letters").await;
    let last_page = browser.get_page(extract_text(&first_page, r#"id="next-page" href=""#, "\"")).await;
    assert_eq!([&first_page, &last_page].map(|html| html.matches(r#"type="checkbox""#).count()), [50, 5]);
    assert!(!last_page.contains("Next page"));
    assert_eq!(browser.get_status("dead-letters?kind=other").await, 400);

    project.assert_fails(&format!("dead retry unknown {}", get_letter_id(&letters, "s0")), "1 of 2 dead letters").await;
    let html = browser.execute_action("retry-matching", &[("site", "s1")]).await;
    assert_contains(&html, &["Retried 1 dead letter."]);
    let results = project.run_json("dead retry --all").await;
    assert_eq!(results.as_array().unwrap().iter().filter(|result| result["revived"] == true).count(), 53);
    wait_for_letters(&project, 0).await;
}

#[tokio::test]
async fn token_lists_and_retries_only_what_its_role_and_scope_permit() {
    let (project, letters) = start_with_dead_sites(3).await;
    let [own_id, other_id] = ["s0", "s2"].map(|site| get_letter_id(&letters, site));
    let admin = Browser::sign_in(&project, ADMIN_TOKEN).await;

    let viewer = admin.sign_in_as(&project, "viewer", "").await;
    let html = viewer.get_page("dead-letters").await;
    assert!(html.contains(">s2<") && !html.contains("Retry"), "{html}");
    assert_contains(&viewer.execute_action("retry-matching", &[]).await, &["not allowed"]);

    let operator = admin.sign_in_as(&project, "operator", "s0, s1").await;
    let html = operator.get_page("dead-letters").await;
    assert!(html.contains(own_id) && !html.contains(other_id), "{html}");
    assert_contains(&operator.execute_action("retry", &[("id", other_id)]).await, &["no dead letter has the id"]);
    let selection = [("id", own_id), ("id", other_id), ("reason", "the builder is back")];
    assert_contains(
        &operator.execute_action("retry-selected", &selection).await,
        &["Retried 1 dead letter. Failed: 1."],
    );
    assert_contains(&operator.execute_action("retry-matching", &[]).await, &["Retried 1 dead letter."]);
    assert_eq!(wait_for_letters(&project, 1).await[0]["id"], other_id);
    assert_contains(&admin.get_page("audit").await, &["retry dead letters", "the builder is back"]);
}
