//! Search, filters, paging, the overview and a site's page.

use std::collections::BTreeSet;
use std::time::Duration;

use headsync_app::{
    RolloutSelector, Scope, SiteCommand, SiteState, SiteStatus, Span, StatusFilter, StatusOverview, SuggestedAction,
    parse_spans,
};
use headsync_model::{CommandOrigin, Failure, RepoId};
use headsync_simulator::simulation::{TOKEN_CONFIG, format_site};
use headsync_storage::Error;

use crate::fixture::{DOCS, Fixture};

/// Creates the repos acme/r0, acme/r1 and so on, and applies `sites`.
pub async fn create_fleet(repo_count: usize, sites: &str) -> (Fixture, Vec<RepoId>) {
    let fixture = Fixture::new();
    let repos = (0..repo_count).map(|number| fixture.create_repo(&format!("acme/r{number}"))).collect();
    fixture.apply_and_converge(&format!("{TOKEN_CONFIG}[reconcile]\nbudget = 2000\n{sites}")).await;
    (fixture, repos)
}

pub fn build_scope(sites: &[&str], repos: &[&str]) -> Scope {
    let [sites, repos] = [sites, repos].map(|names| names.iter().map(ToString::to_string).collect());
    Scope { sites, repos }
}

pub fn build_search(text: &str, limit: usize) -> StatusFilter {
    StatusFilter { search: Some(text.into()), limit: Some(limit), ..StatusFilter::default() }
}

pub async fn list_all_pages(fixture: &Fixture, scope: &Scope, filter: &StatusFilter) -> Vec<SiteStatus> {
    let (mut rows, mut after) = (Vec::new(), None);
    loop {
        let page = fixture.app().status.list_rows(scope, filter, after.as_deref()).await.unwrap();
        assert!(page.items.len() <= filter.limit.unwrap_or(2000));
        rows.extend(page.items);
        after = page.next;
        if after.is_none() {
            return rows;
        }
    }
}

pub async fn get_overview(fixture: &Fixture, scope: &Scope) -> StatusOverview {
    let overview = fixture.app().status.get_overview(scope).await.unwrap();
    assert_eq!(overview.counts.states.values().sum::<u64>(), overview.counts.total);
    overview
}

pub async fn pause_repo(fixture: &Fixture, site: &str, repo: &str, origin: &CommandOrigin) {
    let selector = RolloutSelector { repo: Some(repo.into()), pr: None };
    fixture.app().site_commands.execute(site, &selector, &SiteCommand::Pause, origin).await.unwrap();
}

fn format_row(row: &SiteStatus) -> String {
    format!("{} {}{}", row.site, row.repo, row.pull_request.map(|number| format!("#{number}")).unwrap_or_default())
}

async fn list_names(fixture: &Fixture, scope: &Scope, filter: &StatusFilter) -> Vec<String> {
    list_all_pages(fixture, scope, filter).await.iter().map(format_row).collect()
}

async fn search_names(fixture: &Fixture, text: &str) -> Vec<String> {
    list_names(fixture, &Scope::UNRESTRICTED, &build_search(text, 1)).await
}

/// `docs` has four previews, and the repo of `lost` does not exist.
async fn create_mixed_sites() -> Fixture {
    let fixture = Fixture::new();
    for name in ["acme/docs", "acme/Shop", "docs/blog"] {
        fixture.create_repo(name);
    }
    let sites = [
        format_site("docs", "acme/docs", "previews = true"),
        format_site("fleet", "*/*", ""),
        format_site("lost", "acme/lost", ""),
    ];
    fixture.apply_and_converge(&format!("{TOKEN_CONFIG}{}", sites.concat())).await;
    for number in 1..=4 {
        fixture.deliver_and_wait(fixture.push_to_pull(number, &["a"])).await;
    }
    fixture
}

#[tokio::test(start_paused = true)]
async fn search_matches_a_prefix_of_each_name_and_lists_each_row_once() {
    let fixture = create_mixed_sites().await;
    let previews = (1..=4).map(|number| format!("docs acme/docs#{number}"));
    let expected: Vec<_> = ["docs acme/docs".into()]
        .into_iter()
        .chain(previews)
        .chain(["fleet docs/blog".into(), "fleet acme/docs".into()])
        .collect();
    assert_eq!(search_names(&fixture, " DOC ").await, expected);
    assert_eq!(search_names(&fixture, "shop").await, ["fleet acme/Shop"]);
    assert_eq!(search_names(&fixture, "acme/l").await, ["lost acme/lost"]);
    for text in ["hop", "docs#", "~", "é", "\0", &"a".repeat(5000)] {
        assert_eq!(search_names(&fixture, text).await, [""; 0], "{text}");
    }
}

#[tokio::test(start_paused = true)]
async fn every_filter_selects_the_same_rows_at_every_page_size() {
    let fixture = create_mixed_sites().await;
    pause_repo(&fixture, "fleet", "acme/shop", &CommandOrigin::default()).await;
    let all = StatusFilter::default;
    let cases = [
        (all(), 9),
        (StatusFilter { site: Some("docs".into()), ..all() }, 5),
        (StatusFilter { site: Some("fleet".into()), ..all() }, 3),
        (StatusFilter { site: Some("lost".into()), ..all() }, 1),
        (StatusFilter { repo: Some("ACME/docs".into()), ..all() }, 6),
        (StatusFilter { pr: Some(3), ..all() }, 1),
        (StatusFilter { previews: Some(true), ..all() }, 4),
        (StatusFilter { previews: Some(false), ..all() }, 5),
        (StatusFilter { source: Some("github".into()), ..all() }, 9),
        (StatusFilter { source: Some("forge".into()), ..all() }, 0),
        (StatusFilter { state: Some(SiteState::Paused), ..all() }, 1),
        (StatusFilter { state: Some(SiteState::Unreachable), ..all() }, 1),
        (StatusFilter { behind: true, ..all() }, 2),
        (StatusFilter { behind: true, search: Some("sh".into()), ..all() }, 1),
        (StatusFilter { site: Some("fleet".into()), search: Some("docs".into()), ..all() }, 2),
    ];
    for (filter, row_count) in cases {
        let mut expected = list_names(&fixture, &Scope::UNRESTRICTED, &filter).await;
        expected.sort();
        assert_eq!(expected.len(), row_count, "{filter:?}");
        for limit in [1, 2, 3, 50] {
            let filter = StatusFilter { limit: Some(limit), ..filter.clone() };
            let mut names = list_names(&fixture, &Scope::UNRESTRICTED, &filter).await;
            names.sort();
            assert_eq!(names, expected, "{filter:?}");
        }
    }
}

#[tokio::test(start_paused = true)]
async fn invalid_limit_or_cursor_is_refused_and_a_foreign_cursor_ends_the_list() {
    let fixture = create_mixed_sites().await;
    let status = &fixture.app().status;
    for (limit, after) in
        [(0, None), (2001, None), (1, Some("d")), (1, Some("dx!!")), (1, Some("d0!é!")), (1, Some("x"))]
    {
        let result = status.list_sites(&build_search("docs", limit), after).await;
        assert!(matches!(result, Err(Error::InvalidRequest(_))), "{limit} {after:?}");
    }
    for after in ["d0!zzz!", "d0!zzz!zzz", "d0!a!zzz", "d99!!", "99/x"] {
        status.list_sites(&build_search("docs", 1), Some(after)).await.unwrap();
    }
}

#[tokio::test(start_paused = true)]
async fn renamed_repo_is_listed_once_under_its_new_name() {
    let (fixture, repos) = create_fleet(1, &format_site("fleet", "acme/*", "")).await;
    fixture.deliver_and_wait(fixture.edit_repo(repos[0], |repo| repo.name = "acme/new".into())).await;
    assert_eq!(search_names(&fixture, "r0").await, [""; 0]);
    assert_eq!(search_names(&fixture, "new").await, ["fleet acme/new"]);
    assert_eq!(search_names(&fixture, "").await, ["fleet acme/new"]);
}

#[tokio::test(start_paused = true)]
async fn store_without_a_directory_is_searched_by_a_scan_until_a_tick_fills_it() {
    let fixture = create_mixed_sites().await;
    fixture
        .store
        .load_snapshot(&[], |item| ["directory#", "summary"].iter().any(|name| item.key.partition.starts_with(name)));
    assert_eq!(search_names(&fixture, "shop").await, ["fleet acme/Shop"]);
    assert!(get_overview(&fixture, &build_scope(&["docs"], &[])).await.counts.is_partial);
    fixture.run_sweep().await;
    assert_eq!(fixture.store.list_bodies("directory#").len(), 4 * 3);
    assert_eq!(search_names(&fixture, "shop").await, ["fleet acme/Shop"]);
}

#[tokio::test(start_paused = true)]
async fn scope_limits_rows_counts_and_the_headline() {
    let fixture = create_mixed_sites().await;
    pause_repo(&fixture, "fleet", "acme/shop", &CommandOrigin::default()).await;
    let cases = [
        (build_scope(&["docs"], &[]), 5, "Every site is up to date"),
        (build_scope(&["lost", "fleet"], &[]), 4, "2 of 4 sites behind or held"),
        (build_scope(&[], &["acme/shop"]), 1, "1 of 1 sites behind or held"),
        (build_scope(&["fleet"], &["docs/*", "*/blog"]), 1, "Every site is up to date"),
        (build_scope(&["absent"], &[]), 0, "No sites yet"),
    ];
    let filters = [
        build_search("acme", 1),
        StatusFilter { behind: true, ..StatusFilter::default() },
        StatusFilter { site: Some("docs".into()), ..StatusFilter::default() },
        StatusFilter { repo: Some("acme/shop".into()), ..StatusFilter::default() },
    ];
    for (scope, row_count, summary) in cases {
        let overview = get_overview(&fixture, &scope).await;
        assert_eq!((overview.counts.total, overview.headline.summary.as_str()), (row_count, summary), "{scope:?}");
        assert_eq!(overview.health, None);
        for filter in &filters {
            let mut expected = list_all_pages(&fixture, &Scope::UNRESTRICTED, filter).await;
            expected.retain(|row| scope.contains(&row.site, &row.repo));
            let mut rows = list_all_pages(&fixture, &scope, filter).await;
            rows.sort_by_key(format_row);
            expected.sort_by_key(format_row);
            assert_eq!(rows, expected, "{scope:?} {filter:?}");
        }
    }
}

#[tokio::test(start_paused = true)]
async fn site_that_changes_state_during_a_load_is_listed_and_counted_once() {
    let (fixture, _) = create_fleet(300, &format_site("fleet", "acme/*", "")).await;
    for number in 0..12 {
        let pause = async {
            tokio::time::sleep(Duration::from_millis(number * 15)).await;
            pause_repo(&fixture, "fleet", &format!("acme/r{number}"), &CommandOrigin::default()).await;
        };
        let (overview, ()) = futures::future::join(get_overview(&fixture, &Scope::UNRESTRICTED), pause).await;
        let urgent: BTreeSet<_> = overview.urgent.iter().map(format_row).collect();
        assert_eq!((overview.counts.total, overview.counts.counted_at), (300, None));
        assert_eq!([urgent.len(), overview.urgent.len()], [overview.counts.behind as usize; 2]);
    }
    assert_eq!(get_overview(&fixture, &Scope::UNRESTRICTED).await.headline.summary, "12 of 300 sites behind or held");
}

#[tokio::test(start_paused = true)]
async fn headline_without_rows_does_not_claim_that_sites_are_up_to_date() {
    let fixture = Fixture::new();
    assert_eq!(get_overview(&fixture, &Scope::UNRESTRICTED).await.headline.summary, "No sites yet");
    for sites in [String::new(), format_site("fleet", "acme/*", "")] {
        fixture.apply_and_converge(&format!("{TOKEN_CONFIG}{sites}")).await;
        assert_eq!(get_overview(&fixture, &Scope::UNRESTRICTED).await.headline.summary, "No sites yet");
    }
}

#[tokio::test(start_paused = true)]
async fn overview_reports_failing_sources_stopped_workers_and_stopped_sweeps() {
    let fixture = Fixture::with_docs_site("").await;
    let get_health = async || get_overview(&fixture, &Scope::UNRESTRICTED).await.health.unwrap();
    let health = get_health().await;
    assert_eq!((health.sources[0].name.as_str(), health.sources[0].repos), ("github", 1));
    assert_eq!([&health.sources[0].stall, &health.workers.stall, &health.sweeps.stall], [&None; 3]);

    fixture.fail_all_source_reads();
    fixture.run_sweep().await;
    assert!(get_health().await.sources[0].stall.as_ref().unwrap().cause.contains("502"));

    fixture.lock_state().faults.workers_stopped = true;
    fixture.push_and_deliver(DOCS).await;
    fixture.advance_clock(300).await;
    let health = get_health().await;
    assert_eq!(health.workers.stalled, 1);
    assert!(health.sweeps.stall.unwrap().cause.contains("sweeps have stopped"));
}

#[tokio::test(start_paused = true)]
async fn site_details_have_the_stages_of_the_repo_and_its_previews() {
    let sites = [
        format_site("test", "acme/*", ""),
        format_site("staging", "acme/r0", "previews = true\nrequire.site = 'test'"),
        format_site("europe", "acme/r0", "require.site = 'staging'"),
        format_site("canary", "acme/r0", "require.site = 'europe'"),
        format_site("other", "acme/r1", "require.site = 'test'"),
    ];
    let (fixture, _) = create_fleet(2, &sites.concat()).await;
    fixture.deliver_and_wait(fixture.push_to_pull(7, &["a"])).await;
    let get_details = async |scope: &Scope, site: &str, repo: Option<&str>| {
        fixture
            .app()
            .status
            .get_site_details(scope, site, &RolloutSelector { repo: repo.map(Into::into), pr: None })
            .await
    };
    let list_stages = async |scope: &Scope, site: &str, repo: Option<&str>| {
        let stages = get_details(scope, site, repo).await.unwrap().stages;
        Vec::from_iter(
            stages.iter().map(|stage| format!("{} {}", stage.depth, format_row(stage.status.as_ref().unwrap()))),
        )
    };

    let details = get_details(&Scope::UNRESTRICTED, "staging", None).await.unwrap();
    assert_eq!(details.status.as_ref().map(format_row).unwrap(), "staging acme/r0");
    assert_eq!(Vec::from_iter(details.previews.items.iter().map(format_row)), ["staging acme/r0#7"]);
    let expected = ["0 test acme/r0", "1 staging acme/r0", "2 europe acme/r0", "3 canary acme/r0"];
    assert_eq!(list_stages(&Scope::UNRESTRICTED, "staging", None).await, expected);
    assert_eq!(list_stages(&Scope::UNRESTRICTED, "test", Some("acme/r1")).await, ["0 test acme/r1", "1 other acme/r1"]);

    let scope = build_scope(&["staging", "europe"], &[]);
    assert_eq!(list_stages(&scope, "europe", None).await, ["0 staging acme/r0", "1 europe acme/r0"]);
    assert_eq!(get_details(&scope, "europe", None).await.unwrap().stages[0].requires, None);
    for scope in [scope, build_scope(&[], &["acme/r1"])] {
        assert!(matches!(get_details(&scope, "test", Some("acme/r0")).await, Err(Error::NotFound(_))));
    }
}

#[tokio::test(start_paused = true)]
async fn page_of_rows_with_long_escaped_text_fits_in_a_lambda_response() {
    let (fixture, repos) = create_fleet(20, &format_site("fleet", "acme/*", "")).await;
    for number in 0..repos.len() {
        pause_repo(&fixture, "fleet", &format!("acme/r{number}"), &CommandOrigin::from_actor("PLACEHOLDER")).await;
    }
    // Commands limit their text, but the size of a page must not depend on that.
    let mut items = fixture.store.take_snapshot();
    for item in &mut items {
        item.body = item.body.replacen("PLACEHOLDER", &r#"\""#.repeat(100_000), 1);
    }
    fixture.store.load_snapshot(&items, |item| item.key.partition.starts_with("rollouts#"));

    let all = StatusFilter::default;
    for filter in [all(), StatusFilter { behind: true, ..all() }, build_search("acme", 2000)] {
        let page = fixture.app().status.list_sites(&filter, None).await.unwrap();
        let response = serde_json::to_string(&serde_json::to_string(&page).unwrap()).unwrap();
        assert!(page.next.is_some() && response.len() < 6_000_000, "{} bytes for {filter:?}", response.len());
        assert_eq!(list_names(&fixture, &Scope::UNRESTRICTED, &filter).await.len(), repos.len());
    }
}

#[tokio::test(start_paused = true)]
async fn structured_explanation_has_an_action_and_no_command() {
    let fixture = Fixture::with_docs_site("retry.attempts = 1").await;
    let explain = async || {
        let explanation = fixture.app().explainer.explain_site("docs", &RolloutSelector::default()).await.unwrap();
        let structured = explanation.to_structured();
        let text = format!("{:?} {:?}", structured.sentences, structured.next_step);
        assert!(!text.contains('`') && !text.contains("Code(\"headsync"), "{text}");
        structured
    };
    fixture.set_response("docs", 0, Err(Failure::refused("run `headsync resume docs`")));
    fixture.push_and_deliver(DOCS).await;
    fixture.advance_clock(30).await;
    let dead = explain().await;
    assert!(dead.sentences[0].contains(&Span::Code("docs".into())));
    assert!(!dead.sentences.concat().iter().any(|span| matches!(span, Span::Action(_))));
    let id = fixture.list_dead_letters().await[0].id.clone();
    assert_eq!(dead.action, Some(SuggestedAction::RetryDeadLetter { id }));

    fixture.send_command(SiteCommand::Pause).await.unwrap();
    let expected = [Span::Text("Use ".into()), Span::Action(SuggestedAction::Resume), Span::Text(".".into())];
    assert_eq!(explain().await.next_step, expected);
    assert_eq!(parse_spans("an unpaired ` stays"), [Span::Text("an unpaired ` stays".into())]);
}

#[tokio::test(start_paused = true)]
async fn suggested_approval_has_the_whole_commit() {
    let fixture = Fixture::with_docs_site("require.approval = true").await;
    let commit = fixture.push_and_deliver(DOCS).await;
    fixture.advance_clock(30).await;
    let explanation = fixture.app().explainer.explain_site("docs", &RolloutSelector::default()).await.unwrap();
    assert_eq!(explanation.to_structured().action, Some(SuggestedAction::Approve { commit }));
}
