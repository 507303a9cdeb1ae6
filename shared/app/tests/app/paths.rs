//! The `paths` filter.

use headsync_app::{SiteCommand, SiteState};
use headsync_model::Failure;
use headsync_simulator::simulation::{TOKEN_CONFIG, format_site};
use headsync_targets::DeployOutcome;

use crate::fixture::{DOCS, Fixture};

const PATHS: &str = "paths = ['docs/**', '!docs/drafts/**', '!**/*.tmp', 'docs/drafts/été.md']";

#[tokio::test(start_paused = true)]
async fn push_is_deployed_only_if_it_matches_paths_and_is_live_either_way() {
    let fixture = Fixture::with_docs_site(PATHS).await;
    for (paths, is_built) in [
        (&["src/main.rs", "docs/drafts/a.md", "docs/b.tmp", "Docs/c.md"][..], false),
        (&["docs/drafts/été.md"], true),
        (&["docs/a.md", "docs/b.md"], true),
        (&["-docs/a.md"], true),
        (&["-docs/b.md", "attic/b.md"], true),
    ] {
        let head = fixture.push_files_and_deliver(paths).await;
        fixture.advance_clock(10).await;
        let row = fixture.get_only_status().await;
        assert_eq!(fixture.list_deployed_commits().contains(&head), is_built, "{paths:?}");
        assert_eq!(row.state, SiteState::Live, "{paths:?}");
        assert_eq!(row.live, Some(head), "{paths:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn failed_or_missed_change_is_deployed_with_the_next_unrelated_push() {
    let fixture = Fixture::with_docs_site(&format!("{PATHS}\nretry.attempts = 1")).await;
    fixture.set_response("docs", 0, Err(Failure::refused("500")));
    fixture.push_files_and_deliver(&["docs/a.md"]).await;
    fixture.advance_clock(10).await;
    fixture.set_response("docs", 0, Ok(DeployOutcome::Live));
    let after_failure = fixture.push_files_and_deliver(&["src/a.rs"]).await;
    fixture.advance_clock(10).await;
    fixture.lock_state().github.push_files(DOCS, "main", &["docs/b.md"], fixture.now());
    let after_loss = fixture.push_files_and_deliver(&["src/b.rs"]).await;
    fixture.advance_clock(10).await;
    assert_eq!(fixture.list_deployed_commits()[1..], [after_failure, after_loss]);
}

#[tokio::test(start_paused = true)]
async fn fifty_sites_of_a_monorepo_share_one_head_read_and_one_diff() {
    let fixture = Fixture::new();
    fixture.create_repo("acme/mono");
    let sites: String = (0..50)
        .map(|index| format_site(&format!("s{index}"), "acme/mono", &format!("paths = ['apps/{index}']")))
        .collect();
    fixture.apply_and_converge(&format!("{TOKEN_CONFIG}{sites}")).await;
    fixture.advance_clock(60).await;
    assert_eq!(fixture.take_requests(), [""; 0], "converged sites make no request without a push");
    for changed_site in ["s7", "s9"] {
        fixture.push_files_and_deliver(&[format!("apps/{}/index.md", &changed_site[1..])]).await;
        fixture.advance_clock(10).await;
        assert_eq!(fixture.take_requests(), ["head acme/mono", "compare acme/mono"]);
        assert_eq!(fixture.list_payloads().last().unwrap().site, changed_site);
    }
    assert_eq!(fixture.list_calls().len(), 2);
}

#[tokio::test(start_paused = true)]
async fn failing_diff_is_retried_and_uses_no_attempt() {
    let fixture = Fixture::with_docs_site(&format!("{PATHS}\nretry.attempts = 1")).await;
    let head = fixture.push_files_and_deliver(&["docs/a.md"]).await;
    fixture.advance_clock(1).await;
    fixture.lock_state().faults.source_error = 1.0;
    fixture.advance_clock(100).await;
    assert_eq!(fixture.get_only_status().await.detail.unwrap(), "GitHub is unavailable: 502");
    fixture.lock_state().faults.source_error = 0.0;
    fixture.advance_clock(100).await;
    assert_eq!(fixture.list_deployed_commits(), [head]);
}

#[tokio::test(start_paused = true)]
async fn rollback_needs_no_diff() {
    let fixture = Fixture::with_docs_site(PATHS).await;
    let good = fixture.get_head(DOCS);
    let bad = fixture.push_files_and_deliver(&["docs/a.md"]).await;
    fixture.advance_clock(10).await;
    fixture.lock_state().faults.source_error = 1.0;
    fixture.send_command(SiteCommand::Pin(good.to_string())).await.unwrap();
    fixture.advance_clock(5).await;
    assert_eq!(fixture.list_deployed_commits(), [bad, good]);
}
