//! A site command that goes to every repo of a site.

use std::collections::BTreeSet;

use headsync_app::{CommandResults, Error, RolloutSelector, SiteCommand, SiteState};
use headsync_deployer::deployment::Rollout;
use headsync_model::keys::ROLLOUT_PARTITION_COUNT;
use headsync_model::{CommandOrigin, Key, RolloutId};
use headsync_simulator::simulation::{TOKEN_CONFIG, format_site};
use headsync_storage::{Item, Store};

use crate::fixture::{DOCS, Fixture};

/// Creates the site `fleet` on `repo_count` repos, and the site `docs` on the first of them.
async fn create_fleet(repo_count: usize) -> Fixture {
    let fixture = Fixture::new();
    for index in 0..repo_count {
        fixture.create_repo(&format!("acme/repo-{index}"));
    }
    let sites = format_site("fleet", "acme/*", "") + &format_site("docs", "acme/repo-0", "");
    fixture.apply_and_converge(&format!("{TOKEN_CONFIG}{sites}")).await;
    fixture
}

async fn execute_page(
    fixture: &Fixture,
    site: &str,
    command: SiteCommand,
    after: Option<&str>,
) -> Result<CommandResults, Error> {
    fixture.app().site_commands.execute_for_all_repos(site, &command, &CommandOrigin::default(), after).await
}

async fn execute_all_pages(fixture: &Fixture, command: SiteCommand) -> Result<Vec<CommandResults>, Error> {
    let mut pages = vec![execute_page(fixture, "fleet", command.clone(), None).await?];
    while let Some(after) = pages.last().unwrap().next.clone() {
        pages.push(execute_page(fixture, "fleet", command.clone(), Some(&after)).await?);
    }
    Ok(pages)
}

/// Stores more rollouts of a removed site than one request scans, all in the partition of the repo `DOCS`.
async fn store_unrelated_rollouts(fixture: &Fixture) {
    for index in 0..20_500 {
        let id = RolloutId { site: "removed".into(), repo: DOCS + index * ROLLOUT_PARTITION_COUNT, pull_request: None };
        let item = fixture.app().scheduler.records.build_item(&Key::for_rollout(&id), &Rollout::default());
        fixture.store.put(item, None).await.unwrap();
    }
}

async fn count_paused_rows(fixture: &Fixture) -> usize {
    fixture.list_statuses().await.iter().filter(|row| row.state == SiteState::Paused).count()
}

async fn pause_one_repo(fixture: &Fixture, name: &str) {
    let selector = RolloutSelector { repo: Some(name.into()), pr: None };
    let origin = CommandOrigin::default();
    fixture.app().site_commands.execute("fleet", &selector, &SiteCommand::Pause, &origin).await.unwrap();
}

#[tokio::test(start_paused = true)]
async fn pages_redeploy_every_repo_of_the_pattern_once() {
    let fixture = create_fleet(450).await;
    let pages = execute_all_pages(&fixture, SiteCommand::Redeploy).await.unwrap();
    assert!(pages.iter().all(|page| page.failures.is_empty()));
    fixture.advance_clock(60).await;
    let payloads = fixture.list_payloads();
    assert!(pages.len() > 1);
    assert!(payloads.iter().all(|payload| payload.site == "fleet"));
    assert_eq!(payloads.len(), 450);
    assert_eq!(BTreeSet::from_iter(payloads.iter().map(|payload| payload.repo_id)).len(), 450);
}

#[tokio::test(start_paused = true)]
async fn failure_on_one_repo_does_not_stop_the_others() {
    let fixture = create_fleet(3).await;
    pause_one_repo(&fixture, "acme/repo-0").await;
    let results = execute_page(&fixture, "fleet", SiteCommand::Redeploy, None).await.unwrap();
    assert_eq!(results.items.len(), 2);
    assert_eq!(Vec::from_iter(results.failures.iter().map(|failure| failure.repo_id)), [DOCS]);
    assert!(results.failures[0].error.contains("paused"), "{results:?}");
}

#[tokio::test(start_paused = true)]
async fn pause_holds_later_repos_and_resume_lifts_every_hold() {
    let fixture = create_fleet(2).await;
    pause_one_repo(&fixture, "acme/repo-1").await;
    assert_eq!(execute_page(&fixture, "fleet", SiteCommand::Pause, None).await.unwrap().items.len(), 2);
    fixture.create_repo("acme/later");
    fixture.run_sweep().await;
    fixture.advance_clock(60).await;
    assert_eq!(count_paused_rows(&fixture).await, 3);

    execute_page(&fixture, "fleet", SiteCommand::Resume, None).await.unwrap();
    assert_eq!(count_paused_rows(&fixture).await, 0);
}

#[tokio::test(start_paused = true)]
async fn pin_is_refused_for_a_pattern_with_several_repos() {
    let fixture = create_fleet(2).await;
    let pin = SiteCommand::Pin(fixture.get_head(DOCS).to_string());
    let error = execute_page(&fixture, "fleet", pin.clone(), None).await.unwrap_err();
    assert!(error.to_string().contains("follows 2 repos"), "{error}");
    assert_eq!(execute_page(&fixture, "docs", pin, None).await.unwrap().items[0].state, SiteState::Pinned);
}

#[tokio::test(start_paused = true)]
async fn pattern_without_repos_can_be_paused_but_not_redeployed() {
    let fixture = create_fleet(0).await;
    let results = execute_page(&fixture, "fleet", SiteCommand::Pause, None).await.unwrap();
    assert_eq!(
        Vec::from_iter(results.items.iter().map(|row| (&*row.repo, row.state))),
        [("acme/*", SiteState::Paused)]
    );
    assert!(matches!(
        execute_page(&fixture, "fleet", SiteCommand::Redeploy, None).await,
        Err(Error::InvalidRequest(_))
    ));
}

#[tokio::test(start_paused = true)]
async fn pattern_without_repos_is_reported_after_several_empty_pages() {
    let fixture = create_fleet(0).await;
    store_unrelated_rollouts(&fixture).await;
    let error = execute_all_pages(&fixture, SiteCommand::Redeploy).await.unwrap_err();
    assert!(error.to_string().contains("has no repo yet"), "{error}");
    let pages = execute_all_pages(&fixture, SiteCommand::Pause).await.unwrap();
    assert_eq!(Vec::from_iter(pages.iter().map(|page| page.items.len())), [0, 1]);
    assert_eq!(pages[1].items[0].state, SiteState::Paused);
}

#[tokio::test(start_paused = true)]
async fn empty_last_page_is_no_error_if_an_earlier_page_had_a_repo() {
    let fixture = create_fleet(1).await;
    store_unrelated_rollouts(&fixture).await;
    let pages = execute_all_pages(&fixture, SiteCommand::Redeploy).await.unwrap();
    assert_eq!(Vec::from_iter(pages.iter().map(|page| page.items.len())), [1, 0]);
}

#[tokio::test(start_paused = true)]
async fn internal_error_on_one_repo_is_logged_and_a_refusal_is_not() {
    let fixture = create_fleet(2).await;
    pause_one_repo(&fixture, "acme/repo-1").await;
    let key = Key::for_rollout(&RolloutId { site: "fleet".into(), repo: DOCS, pull_request: None });
    let item = fixture.store.get(&key).await.unwrap().unwrap();
    fixture.store.put(Item { body: "corrupt".into(), ..item.clone() }, Some(item.version)).await.unwrap();

    let log_file = tempfile::NamedTempFile::new().unwrap();
    let subscriber = tracing_subscriber::fmt().with_writer(log_file.reopen().unwrap()).finish();
    let guard = tracing::subscriber::set_default(subscriber);
    let results = execute_page(&fixture, "fleet", SiteCommand::Redeploy, None).await.unwrap();
    drop(guard);
    assert_eq!(results.failures.len(), 2);
    let log = std::fs::read_to_string(log_file.path()).unwrap();
    assert_eq!(log.matches("a site command failed").count(), 1, "{log}");
}
