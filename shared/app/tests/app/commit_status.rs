//! Commit statuses and deployments on GitHub.

use std::time::Duration;

use headsync_app::SiteState;
use headsync_model::Sha;
use headsync_simulator::checker::check_no_pending_statuses;
use headsync_simulator::simulation::{TOKEN_CONFIG, format_site};
use headsync_source::{StatusState, WriteRequest};

use crate::fixture::{DOCS, Fixture};

fn list_commit_statuses(fixture: &Fixture) -> Vec<(Sha, StatusState)> {
    let other_writes = fixture.lock_state().github.writes.clone();
    assert!(other_writes.is_empty(), "{other_writes:?}");
    fixture.list_commit_statuses().into_iter().map(|status| (status.sha, status.report.state)).collect()
}

#[tokio::test(start_paused = true)]
async fn only_the_newest_push_during_a_build_is_reported_and_no_status_stays_pending() {
    let fixture = Fixture::with_manual_callbacks("report.as = 'status'").await;
    let first = fixture.push_and_deliver(DOCS).await;
    for _ in 0..3 {
        fixture.advance_clock(10).await;
        fixture.push_and_deliver(DOCS).await;
    }
    fixture.advance_clock(10).await;
    fixture.send_build_result(0, "failure").await;
    fixture.advance_clock(20).await;
    fixture.send_build_result(1, "success").await;
    fixture.advance_clock(20).await;
    let newest = fixture.get_head(DOCS);
    assert_eq!(
        list_commit_statuses(&fixture),
        [
            (first.clone(), StatusState::Pending),
            (first, StatusState::Superseded),
            (newest.clone(), StatusState::Pending),
            (newest, StatusState::Success)
        ]
    );
}

#[tokio::test(start_paused = true)]
async fn failing_status_writes_fail_no_deploy_and_create_no_second_deployment() {
    let fixture = Fixture::with_docs_site("report.as = 'deployment'").await;
    fixture.lock_state().faults.source_misreported = 1.0;
    let head = fixture.push_and_deliver(DOCS).await;
    fixture.advance_clock(6).await;
    let row = fixture.get_only_status().await;
    assert_eq!(row.state, SiteState::Live);
    assert_eq!(row.live, Some(head));

    fixture.lock_state().faults.source_misreported = 0.0;
    fixture.advance_clock(60).await;
    let writes = fixture.lock_state().github.writes.clone();
    assert!(
        matches!(
            &writes[..],
            [(_, WriteRequest::Deployment { .. }), (_, WriteRequest::DeploymentStatus { deployment: 0, .. })]
        ),
        "{writes:?}"
    );
    assert!(fixture.list_commit_statuses().is_empty());
    assert_eq!(check_no_pending_statuses(&fixture), None);
}

#[tokio::test(start_paused = true)]
async fn status_writes_stay_within_the_github_rate_limits() {
    let fixture = Fixture::new();
    let repos: Vec<_> = (0..600).map(|index| fixture.create_repo(&format!("acme/r{index}"))).collect();
    fixture
        .apply_and_converge(&format!("{TOKEN_CONFIG}{}", format_site("docs", "acme/*", "report.as = 'status'")))
        .await;
    for repo in repos {
        fixture.push_commit(repo, "main");
    }
    fixture.start_schedule();
    fixture.advance_clock(60).await;
    assert_eq!(fixture.list_calls().len(), 600, "no deploy waits for its report");

    fixture.advance_clock(4 * 3600).await;
    let times: Vec<_> = fixture.list_commit_statuses().iter().map(|status| status.at).collect();
    for (max_writes, seconds) in [(80, 60), (500, 3600)] {
        assert!(
            times.windows(max_writes + 1).all(|writes| writes[0] + Duration::from_secs(seconds) < writes[max_writes])
        );
    }
    assert_eq!(
        list_commit_statuses(&fixture).iter().filter(|(_, outcome)| *outcome == StatusState::Success).count(),
        600
    );
}
