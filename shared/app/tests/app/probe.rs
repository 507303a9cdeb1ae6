//! What a probe's page confirms.

use std::time::Duration;

use headsync_app::{SiteCommand, SiteState};
use headsync_model::{Failure, Sha};
use headsync_simulator::simulation::{HOOK_TARGET, PageKind};
use headsync_source::StatusState;
use headsync_targets::{DeployOutcome, ProbePage};

use crate::fixture::{DOCS, Fixture};

const PROBE: &str = "confirm = { by = 'probe', url = 'http://docs.invalid', timeout = '5m' }";

fn set_page(fixture: &Fixture, kind: PageKind) {
    fixture.lock_state().targets.page = kind;
}

#[tokio::test(start_paused = true)]
async fn page_that_lists_the_pin_as_its_previous_commit_does_not_confirm_it() {
    let fixture = Fixture::with_docs_site(PROBE).await;
    let good = fixture.get_head(DOCS);
    let bad = fixture.push_and_deliver(DOCS).await;
    fixture.advance_clock(20).await;
    let set_commits = |commits: [&Sha; 2], digest| {
        set_page(
            &fixture,
            PageKind::Fixed(Ok(ProbePage { commits: commits.map(Sha::clone).into(), digest, ..Default::default() })),
        );
    };
    set_commits([&bad, &good], 1);
    fixture.send_command(SiteCommand::Pin(good.to_string())).await.unwrap();
    fixture.advance_clock(60).await;
    set_commits([&bad, &good], 2);
    fixture.advance_clock(60).await;
    assert_eq!(fixture.get_only_status().await.live, Some(bad.clone()));

    set_commits([&good, &bad], 3);
    fixture.advance_clock(60).await;
    assert_eq!(fixture.get_only_status().await.live, Some(good));
}

#[tokio::test(start_paused = true)]
async fn stale_page_confirms_no_rollback_after_a_failed_read_or_from_a_cache() {
    for is_cached in [false, true] {
        let fixture = Fixture::with_docs_site(PROBE).await;
        let good = fixture.get_head(DOCS);
        let bad = fixture.push_and_deliver(DOCS).await;
        fixture.advance_clock(20).await;
        let old_page = ProbePage { commits: vec![bad, good.clone()], digest: 1, age: Duration::ZERO };
        let cached_page = ProbePage { age: Duration::from_hours(1), ..old_page.clone() };
        set_page(&fixture, PageKind::Fixed(if is_cached { Ok(cached_page) } else { Err(Failure::refused("500")) }));
        fixture.send_command(SiteCommand::Pin(good.to_string())).await.unwrap();
        fixture.advance_clock(if is_cached { 400 } else { 10 }).await;
        set_page(&fixture, PageKind::Fixed(Ok(old_page)));
        fixture.start_schedule();
        fixture.advance_clock(900).await;
        assert_ne!(fixture.get_only_status().await.live, Some(good));
    }
}

#[tokio::test(start_paused = true)]
async fn rebuild_is_live_only_if_the_page_distinguishes_builds() {
    let cases = [
        (PageKind::CommitOnly, SiteState::Triggered),
        (PageKind::CurrentTime, SiteState::Triggered),
        (PageKind::BuildNumber, SiteState::Live),
    ];
    for (kind, expected) in cases {
        let fixture = Fixture::with_docs_site(&format!("{HOOK_TARGET}\n{PROBE}")).await;
        fixture.push_and_deliver(DOCS).await;
        fixture.advance_clock(60).await;
        set_page(&fixture, kind.clone());
        fixture.set_response("docs", 30, Ok(DeployOutcome::Live));
        fixture.send_command(SiteCommand::Redeploy).await.unwrap();
        fixture.advance_clock(15).await;
        assert_eq!(fixture.get_only_status().await.state, SiteState::Triggered);

        fixture.start_schedule();
        fixture.advance_clock(3600).await;
        let row = fixture.get_only_status().await;
        assert_eq!(row.state, expected, "{kind:?}");
        assert_eq!(row.behind_since, None, "{kind:?}");
        assert_eq!(fixture.list_calls().len(), 2, "{kind:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn failing_page_is_reported_until_it_recovers() {
    let fixture = Fixture::with_docs_site(PROBE).await;
    fixture.push_and_deliver(DOCS).await;
    fixture.advance_clock(20).await;
    set_page(&fixture, PageKind::Fixed(Err(Failure::refused("the page answered 404"))));
    fixture.run_sweep().await;
    assert_eq!(fixture.get_only_status().await.state, SiteState::Live);
    fixture.run_sweep().await;
    let row = fixture.get_only_status().await;
    assert!(row.live.is_none() && row.stall.unwrap().cause.contains("404"));
    fixture.assert_why_contains(None, &["404"]).await;

    set_page(&fixture, PageKind::BuildNumber);
    fixture.run_sweep().await;
    assert_eq!(fixture.get_only_status().await.state, SiteState::Live);
    assert_eq!(fixture.list_calls().len(), 1);
}

#[tokio::test(start_paused = true)]
async fn cached_page_causes_no_second_build() {
    let fixture = Fixture::with_docs_site(PROBE).await;
    let age = Duration::from_hours(2);
    set_page(&fixture, PageKind::Fixed(Ok(ProbePage { age, ..Default::default() })));
    fixture.push_and_deliver(DOCS).await;
    fixture.start_schedule();
    fixture.advance_clock(3600).await;
    let row = fixture.get_only_status().await;
    assert_eq!(row.state, SiteState::Triggered);
    assert_eq!(row.drifted_since, None);
    assert_eq!(fixture.list_calls().len(), 1);

    set_page(&fixture, PageKind::BuildNumber);
    fixture.advance_clock(90).await;
    assert_eq!(fixture.get_only_status().await.state, SiteState::Live);
}

#[tokio::test(start_paused = true)]
async fn success_status_is_set_on_the_commit_that_the_hook_built() {
    let fixture = Fixture::with_docs_site(&format!("{HOOK_TARGET}\n{PROBE}\nreport.as = 'status'")).await;
    fixture.set_response("docs", 60, Ok(DeployOutcome::Live));
    let requested_commit = fixture.push_and_deliver(DOCS).await;
    fixture.advance_clock(1).await;
    let late_webhook = fixture.push_commit(DOCS, "main");
    fixture.advance_clock(10).await;
    fixture.deliver_webhook(&late_webhook).await;
    fixture.advance_clock(180).await;

    let statuses = fixture.list_commit_statuses();
    let get_outcome =
        |commit: &Sha| statuses.iter().rfind(|status| status.sha == *commit).map(|status| status.report.state);
    assert_eq!(
        [&requested_commit, &fixture.get_head(DOCS)].map(get_outcome),
        [Some(StatusState::Superseded), Some(StatusState::Success)]
    );
}

#[tokio::test(start_paused = true)]
async fn pin_or_push_does_not_wait_for_the_probe_of_a_command() {
    for is_pin in [true, false] {
        let fixture =
            Fixture::with_docs_site(&format!("target = {{ kind = 'command', argv = ['deploy'] }}\n{PROBE}")).await;
        let good = fixture.get_head(DOCS);
        set_page(&fixture, PageKind::Fixed(Ok(ProbePage::default())));
        fixture.push_and_deliver(DOCS).await;
        fixture.advance_clock(200).await;
        let expected = if is_pin {
            fixture.send_command(SiteCommand::Pin(good.to_string())).await.unwrap();
            good
        } else {
            fixture.push_and_deliver(DOCS).await
        };
        fixture.advance_clock(5).await;
        assert_eq!(fixture.list_deployed_commits().pop(), Some(expected));
    }
}

#[tokio::test(start_paused = true)]
async fn failed_rollback_is_retried_although_its_baseline_could_not_be_read() {
    let fixture = Fixture::with_docs_site(&format!("{HOOK_TARGET}\n{PROBE}")).await;
    let good = fixture.push_and_deliver(DOCS).await;
    fixture.advance_clock(60).await;
    fixture.push_and_deliver(DOCS).await;
    fixture.advance_clock(120).await;

    fixture.set_response("docs", 1, Err(Failure::refused("the build failed")));
    set_page(&fixture, PageKind::Fixed(Err(Failure::unavailable("503"))));
    fixture.deliver_and_wait(fixture.move_main(Some(&good))).await;
    set_page(&fixture, PageKind::BuildNumber);
    fixture.set_call_duration(1000);
    fixture.advance_clock(900).await;
    assert_eq!(fixture.get_only_status().await.live, Some(good));
}
