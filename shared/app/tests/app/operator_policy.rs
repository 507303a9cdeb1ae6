//! What an operator sees of a policy, and the commands `approve`, `rollback`, `pin TAG` and `pause --for`.

use std::time::Duration;

use headsync_app::{DeployPlan, HistoryEvent, RolloutSelector, Scope, SiteCommand, SiteState, StatusFilter};
use headsync_model::{CommandOrigin, Gate, Sha, StallKind};
use headsync_simulator::simulation::{HOOK_TARGET, TOKEN_CONFIG, format_site};
use headsync_source::{CheckState, SourceError};

use crate::fixture::{DOCS, Fixture};

const APPROVAL: &str = "require = { approval = true }";
const CHECKS: &str = "require = { checks = ['build'] }";
const DAILY_FREEZE: &str = "freeze = [{ cron = '0 0 * * *', duration = '24h', timezone = 'UTC' }]";
const ALARM_GAUGES: [&str; 3] = ["stalled_sites", "oldest_stale_seconds", "unreachable_sites"];

/// Adds `keys` to the site `docs` once it is live, so that it has a base.
async fn create_gated_fixture(keys: &str) -> Fixture {
    let fixture = Fixture::with_docs_site("").await;
    fixture.reconfigure(&format_site("docs", "acme/docs", keys)).await;
    fixture
}

async fn push_and_wait(fixture: &Fixture) -> Sha {
    fixture.deliver_and_wait(fixture.push_commit(DOCS, "main")).await;
    fixture.get_head(DOCS)
}

async fn assert_refused(fixture: &Fixture, command: SiteCommand, cause: &str) {
    let error = fixture.send_command(command).await.unwrap_err().to_string();
    assert!(error.contains(cause), "{error}");
}

async fn get_plan(fixture: &Fixture, range: Option<&str>) -> DeployPlan {
    fixture.app().planner.plan_deploy("docs", &RolloutSelector::default(), range).await.unwrap()
}

#[tokio::test(start_paused = true)]
async fn blocked_site_is_listed_and_raises_no_alarm() {
    let fixture = create_gated_fixture(APPROVAL).await;
    let head = push_and_wait(&fixture).await;
    fixture.start_schedule();
    assert_eq!(fixture.read_metrics_after(3600, ALARM_GAUGES).await, [0, 0, 0]);

    let [row] = fixture.list_behind().await.try_into().unwrap();
    assert_eq!((row.state, row.get_stale_since(), &row.stall), (SiteState::Blocked, None, &None));
    assert_eq!(row.blocked_by.map(|block| (block.sha, block.gate)), Some((head.clone(), Gate::Approval)));
    assert_eq!(row.unblock_command, Some(format!("headsync approve docs {}", &head.as_str()[..12])));
    let app = fixture.app();
    let filter = StatusFilter { state: Some(SiteState::Blocked), ..StatusFilter::default() };
    assert_eq!(app.status.list_sites(&filter, None).await.unwrap().items.len(), 1);
    assert_eq!(app.gauges.collect_site_counts().await.unwrap()[&SiteState::Blocked], 1);
    let overview = app.status.get_overview(&Scope::UNRESTRICTED).await.unwrap();
    assert_eq!(overview.headline.summary, "1 of 1 sites behind, held or blocked");

    // The alarm must not count the hour for which the commit was blocked.
    let row = fixture.send_command(SiteCommand::Approve(head.to_string())).await.unwrap();
    assert!(row.get_stale_since().is_none_or(|since| since + Duration::from_secs(5) > fixture.now()), "{row:?}");
    fixture.advance_clock(20).await;
    assert_eq!(fixture.list_behind().await, []);
}

#[tokio::test(start_paused = true)]
async fn failing_verification_is_a_source_stall() {
    let fixture = create_gated_fixture("require = { checks = ['build'], approval = true }").await;
    let head = push_and_wait(&fixture).await;
    fixture.report_check(&head, "build", CheckState::Success).await;
    fixture.advance_clock(300).await;
    fixture.inject_github_error("checks", 0, SourceError::Unavailable("502".into()));
    fixture.send_command(SiteCommand::Approve(head.to_string())).await.unwrap();
    fixture.start_schedule();
    assert_eq!(fixture.read_metrics_after(120, ["stalled_sites"]).await, [1]);
    let [row] = fixture.list_behind().await.try_into().unwrap();
    assert_eq!(row.stall.map(|stall| stall.kind), Some(StallKind::Source));
    fixture.assert_why_contains(None, &["until the policy is verified", "502"]).await;
    assert_eq!(fixture.list_deployed_commits(), []);
}

#[tokio::test(start_paused = true)]
async fn why_names_every_gate_of_a_bounded_number_of_commits() {
    let fixture = create_gated_fixture("require = { checks = ['build'], approval = true }").await;
    let live = fixture.get_head(DOCS);
    for _ in 0..8 {
        push_and_wait(&fixture).await;
    }
    let head = fixture.get_head(DOCS);
    fixture.report_check(&head, "build", CheckState::Failure).await;
    let expected = [
        &format!("Commit {} is live.", live.as_short_str()),
        &format!("Commit {} is blocked: check \"build\" failed; it needs an approval.", head.as_short_str()),
        "3 older commits are also blocked.",
        &format!("headsync approve docs {}", head.as_short_str()),
    ];
    fixture.assert_why_contains(None, &expected).await;
}

#[tokio::test(start_paused = true)]
async fn plan_predicts_no_deploy_of_a_blocked_commit() {
    let fixture = create_gated_fixture(CHECKS).await;
    let live = fixture.get_head(DOCS);
    let older = push_and_wait(&fixture).await;
    let head = push_and_wait(&fixture).await;
    for (range, expected) in [(None, &head), (Some(format!("{live}..{older}")), &older)] {
        let plan = get_plan(&fixture, range.as_deref()).await;
        let DeployPlan::Blocked(changes) = plan else { panic!("{plan:?}") };
        assert_eq!((changes.base.as_ref(), &changes.head), (Some(&live), expected));
        assert_eq!(changes.blocked_by.map(|block| block.gate), Some(Gate::Checks));
    }

    fixture.send_command(SiteCommand::Pause).await.unwrap();
    fixture.report_check(&older, "build", CheckState::Success).await;
    let plan = get_plan(&fixture, None).await;
    let DeployPlan::Deploy(changes) = plan else { panic!("{plan:?}") };
    assert_eq!((changes.head, changes.blocked_by.map(|block| block.sha)), (older, Some(head.clone())));

    fixture.send_command(SiteCommand::Pin(head.to_string())).await.unwrap();
    let plan = get_plan(&fixture, None).await;
    assert!(matches!(&plan, DeployPlan::Deploy(changes) if changes.blocked_by.is_none()), "{plan:?}");
}

#[tokio::test(start_paused = true)]
async fn approval_of_a_candidate_needs_no_source_and_records_the_actor() {
    let fixture = create_gated_fixture(APPROVAL).await;
    let older = push_and_wait(&fixture).await;
    let head = push_and_wait(&fixture).await;
    fixture.fail_all_source_reads();
    fixture.send_command(SiteCommand::Approve(older.as_short_str().into())).await.unwrap();
    fixture.advance_clock(20).await;
    assert_eq!(fixture.list_deployed_commits(), std::slice::from_ref(&older));
    assert_eq!(fixture.get_only_status().await.blocked_by.map(|block| block.sha), Some(head));
    let history = fixture.app().status.get_history("docs", &RolloutSelector::default(), 100).await.unwrap();
    let entry = history.into_iter().find(|entry| entry.event == HistoryEvent::Approved).unwrap();
    assert_eq!((entry.sha, entry.detail.as_deref()), (Some(older), Some("the operator")));
}

#[tokio::test(start_paused = true)]
async fn approval_may_precede_the_webhook() {
    let fixture = create_gated_fixture(APPROVAL).await;
    let webhook = fixture.push_commit(DOCS, "main");
    let head = fixture.get_head(DOCS);
    fixture.send_command(SiteCommand::Approve(head.as_short_str().into())).await.unwrap();
    fixture.deliver_and_wait(webhook).await;
    assert_eq!(fixture.list_deployed_commits(), [head]);
}

#[tokio::test(start_paused = true)]
async fn approval_of_a_tag_is_for_the_commit_that_was_shown() {
    let fixture = create_gated_fixture(&format!("tag = 'v*'\n{APPROVAL}")).await;
    let shown = push_and_wait(&fixture).await;
    fixture.deliver_and_wait(fixture.move_tag("v1.0.0", Some(&shown))).await;
    fixture.assert_why_contains(None, &["among the tags v*", "Tag v1.0.0 ("]).await;
    fixture.send_command(SiteCommand::Approve("v1.0.0".into())).await.unwrap();
    fixture.advance_clock(20).await;
    let row = fixture.get_only_status().await;
    assert_eq!((row.live, row.tag.as_deref()), (Some(shown.clone()), Some("v1.0.0")));

    let second = push_and_wait(&fixture).await;
    fixture.deliver_and_wait(fixture.move_tag("v2.0.0", Some(&second))).await;
    let unseen = push_and_wait(&fixture).await;
    let webhook = fixture.move_tag("v2.0.0", Some(&unseen));
    fixture.send_command(SiteCommand::Approve("v2.0.0".into())).await.unwrap();
    fixture.deliver_and_wait(webhook).await;
    assert_eq!(fixture.list_deployed_commits(), [shown]);
}

#[tokio::test(start_paused = true)]
async fn invalid_approval_is_refused_with_its_cause() {
    let ungated = Fixture::with_docs_site("").await;
    assert_refused(&ungated, SiteCommand::Approve(ungated.get_head(DOCS).to_string()), "`require.approval`").await;

    let fixture = create_gated_fixture(&format!("previews = true\n{APPROVAL}")).await;
    assert_refused(&fixture, SiteCommand::Approve("f".repeat(40)), "has no commit").await;
    for revision in ["main", "", "../../x", "abc"] {
        assert_refused(&fixture, SiteCommand::Approve(revision.into()), "is not a commit id").await;
    }
    fixture.deliver_and_wait(fixture.push_to_pull(7, &["a.md"])).await;
    let selector = RolloutSelector { repo: None, pr: Some(7) };
    let command = SiteCommand::Approve(fixture.get_head(DOCS).to_string());
    let result = fixture.app().site_commands.execute("docs", &selector, &command, &CommandOrigin::default()).await;
    assert!(result.unwrap_err().to_string().contains("a preview needs no approval"));
}

#[tokio::test(start_paused = true)]
async fn approve_and_rollback_need_one_repo_of_a_pattern() {
    let fixture = Fixture::new();
    let [repo, _] = ["acme/one", "acme/two"].map(|name| fixture.create_repo(name));
    fixture.apply_and_converge(&format!("{TOKEN_CONFIG}{}", format_site("docs", "acme/*", APPROVAL))).await;
    for command in [SiteCommand::Approve(fixture.get_head(repo).to_string()), SiteCommand::Rollback] {
        let result =
            fixture.app().site_commands.execute_for_all_repos("docs", &command, &CommandOrigin::default(), None).await;
        assert!(result.unwrap_err().to_string().contains("say which with --repo"));
    }
}

#[tokio::test(start_paused = true)]
async fn rollback_repeats_during_a_freeze_while_the_source_is_down() {
    let fixture = Fixture::with_docs_site("").await;
    let mut commits = vec![fixture.get_head(DOCS)];
    for _ in 0..12 {
        commits.push(push_and_wait(&fixture).await);
    }
    fixture.reconfigure(&format_site("docs", "acme/docs", DAILY_FREEZE)).await;
    fixture.fail_all_source_reads();
    for expected in commits.iter().rev().skip(1) {
        let row = fixture.send_command(SiteCommand::Rollback).await.unwrap();
        assert_eq!((row.state, row.desired.as_ref()), (SiteState::Pinned, Some(expected)));
        fixture.advance_clock(10).await;
        assert_eq!(fixture.get_only_status().await.live.as_ref(), Some(expected));
    }
    assert!(fixture.send_command(SiteCommand::Rollback).await.is_err());
    assert_eq!(fixture.get_only_status().await.desired.as_ref(), commits.first());
}

#[tokio::test(start_paused = true)]
async fn repeated_rollback_from_a_commit_changes_nothing() {
    let fixture = Fixture::with_docs_site("").await;
    let good = push_and_wait(&fixture).await;
    let command = SiteCommand::RollbackFrom(push_and_wait(&fixture).await.to_string());
    fixture.send_command(command.clone()).await.unwrap();
    assert_refused(&fixture, command, "nothing was rolled back").await;
    assert_refused(&fixture, SiteCommand::RollbackFrom(String::new()), "nothing was rolled back").await;
    assert_eq!(fixture.get_only_status().await.desired, Some(good));
}

#[tokio::test(start_paused = true)]
async fn rollback_is_refused_for_a_target_that_builds_a_branch() {
    let fixture = Fixture::with_docs_site(HOOK_TARGET).await;
    push_and_wait(&fixture).await;
    assert_refused(&fixture, SiteCommand::Rollback, "roll back at the builder").await;
}

#[tokio::test(start_paused = true)]
async fn pin_takes_a_tag_and_refuses_a_branch() {
    let fixture = Fixture::with_docs_site("").await;
    let tagged = push_and_wait(&fixture).await;
    let head = push_and_wait(&fixture).await;
    for name in ["release/1.0", "20270108", head.as_short_str()] {
        fixture.move_tag(name, Some(&tagged));
    }
    let qualified_name = format!("refs/tags/{}", head.as_short_str());
    for (revision, expected) in
        [("release/1.0", &tagged), (head.as_short_str(), &head), ("20270108", &tagged), (&qualified_name, &tagged)]
    {
        let row = fixture.send_command(SiteCommand::Pin(revision.into())).await.unwrap();
        assert_eq!(row.desired.as_ref(), Some(expected), "{revision}");
    }
    for revision in ["main", "refs/heads/main"] {
        assert_refused(&fixture, SiteCommand::Pin(revision.into()), "or a tag of acme/docs").await;
    }
    fixture.inject_github_error("tag", 0, SourceError::Unavailable("502".into()));
    assert_refused(&fixture, SiteCommand::Pin("release/1.0".into()), "cannot be read, so give a commit id").await;
}

#[tokio::test(start_paused = true)]
async fn pause_shows_its_expiry_and_ends_by_itself() {
    let fixture = Fixture::with_docs_site("").await;
    for duration in [Duration::ZERO, Duration::MAX] {
        assert_refused(&fixture, SiteCommand::PauseFor(duration), "from 1 second to 366 days").await;
    }
    fixture.send_command(SiteCommand::Pause).await.unwrap();
    let hold = fixture.send_command(SiteCommand::PauseFor(Duration::from_mins(10))).await.unwrap().hold.unwrap();
    assert!(hold.until.is_some_and(|until| until > fixture.now() + Duration::from_mins(9)), "{hold:?}");
    let head = push_and_wait(&fixture).await;
    fixture.assert_why_contains(None, &["The pause expires at", "Wait, or run `headsync resume docs`"]).await;
    fixture.advance_clock(560).await;
    assert_eq!(fixture.list_deployed_commits(), []);
    fixture.advance_clock(40).await;
    assert_eq!(fixture.list_deployed_commits(), [head]);
    assert_eq!(fixture.get_only_status().await.hold, None);
}

#[tokio::test(start_paused = true)]
async fn expired_pattern_pause_is_not_shown_and_can_be_replaced() {
    let fixture = Fixture::new();
    let repo = fixture.create_repo("acme/one");
    fixture.apply_and_converge(&format!("{TOKEN_CONFIG}{}", format_site("docs", "acme/*", ""))).await;
    fixture.start_schedule();
    let row = fixture.send_command(SiteCommand::PauseFor(Duration::from_mins(10))).await.unwrap();
    assert!(row.hold.is_some_and(|hold| hold.until.is_some()));
    let head = fixture.push_and_deliver(repo).await;
    fixture.advance_clock(500).await;
    assert_eq!(fixture.get_only_status().await.state, SiteState::Paused);
    fixture.advance_clock(200).await;
    assert_eq!(fixture.list_deployed_commits(), [head]);

    fixture.create_repo("acme/later");
    fixture.run_two_sweeps().await;
    assert_eq!(Vec::from_iter(fixture.list_statuses().await.into_iter().map(|row| row.hold)), [None, None]);

    let row = fixture.send_command(SiteCommand::Pause).await.unwrap();
    assert_eq!(row.hold.map(|hold| hold.until), Some(None));
    fixture.advance_clock(120).await;
    assert_eq!(Vec::from_iter(fixture.list_statuses().await.into_iter().map(|row| row.state)), [SiteState::Paused; 2]);
}
