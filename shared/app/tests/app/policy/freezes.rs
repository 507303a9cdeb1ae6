//! `freeze` and `pause --for`. The simulated clock starts on Tuesday 2030-01-01 at 00:00 UTC.
//!
//! A time that is further away than a queue message's longest delay takes effect at the next tick.

use std::time::Duration;

use headsync_app::{SiteCommand, SiteState, TriggerTiming};
use headsync_model::{Gate, get_duration_between};
use jiff::Timestamp;

use crate::fixture::{DOCS, Fixture};

/// From 01:00 to 02:00 UTC on the first day.
const NIGHTLY_FREEZE: &str = "freeze = [{ cron = '0 2 * * *', duration = '1h', timezone = 'Europe/Berlin' }]";

fn parse_time(text: &str) -> Timestamp {
    text.parse().unwrap()
}

async fn advance_clock_to(fixture: &Fixture, time: &str) {
    tokio::time::sleep(get_duration_between(fixture.now(), parse_time(time))).await;
}

#[tokio::test(start_paused = true)]
async fn site_catches_up_with_one_deploy_when_its_freeze_ends() {
    let fixture = Fixture::with_docs_site(NIGHTLY_FREEZE).await;
    advance_clock_to(&fixture, "2030-01-01T00:59:30Z").await;
    let before_freeze = fixture.push_and_wait().await;
    fixture.start_schedule();
    fixture.advance_clock(60).await;
    fixture.push_and_wait().await;
    let newest = fixture.push_and_wait().await;
    let end = parse_time("2030-01-01T02:00:00Z");
    assert_eq!(fixture.assert_blocked("docs", &newest, Gate::Freeze).await.until, Some(end));

    advance_clock_to(&fixture, "2030-01-01T02:01:10Z").await;
    assert_eq!(fixture.list_deployed_commits(), [before_freeze, newest]);
    assert!(end <= fixture.list_calls()[1].started_at);
}

#[tokio::test(start_paused = true)]
async fn freeze_starts_at_the_same_local_time_across_a_daylight_saving_change() {
    let freeze = "freeze = [{ cron = '0 16 * * FRI', duration = '6h', timezone = 'Europe/Berlin' }]";
    let fixture = Fixture::with_docs_site(freeze).await;
    // Berlin changes from UTC+1 to UTC+2 on 31 March.
    for (day, start_hour) in [("2030-03-29", 15), ("2030-04-05", 14)] {
        advance_clock_to(&fixture, &format!("{day}T{}:59:40Z", start_hour - 1)).await;
        let before_freeze = fixture.push_and_wait().await;
        fixture.assert_live("docs", &before_freeze).await;
        let frozen = fixture.push_and_wait().await;
        let end = format!("{day}T{}:00:00Z", start_hour + 6);
        assert_eq!(fixture.assert_blocked("docs", &frozen, Gate::Freeze).await.until, Some(parse_time(&end)));
        advance_clock_to(&fixture, &end).await;
        fixture.run_schedule(90).await;
        fixture.assert_live("docs", &frozen).await;
    }
}

#[tokio::test(start_paused = true)]
async fn push_whose_debounce_ends_within_a_freeze_waits() {
    let fixture = Fixture::with_docs_site(&format!("{NIGHTLY_FREEZE}\ndebounce = '1m'")).await;
    advance_clock_to(&fixture, "2030-01-01T00:59:30Z").await;
    let commit = fixture.push_and_deliver(DOCS).await;
    fixture.advance_clock(300).await;
    fixture.assert_blocked("docs", &commit, Gate::Freeze).await;
    assert!(!fixture.list_deployed_commits().contains(&commit));
}

#[tokio::test(start_paused = true)]
async fn trigger_on_a_frozen_site_rebuilds_the_live_commit() {
    let fixture = Fixture::with_docs_site(NIGHTLY_FREEZE).await;
    let live = fixture.get_head(DOCS);
    advance_clock_to(&fixture, "2030-01-01T01:10:00Z").await;
    let frozen = fixture.push_and_wait().await;
    assert!(fixture.send_trigger("docs", "entry", TriggerTiming::Immediate).await);
    fixture.advance_clock(20).await;
    assert_eq!(fixture.list_deployed_commits(), [live]);
    fixture.assert_blocked("docs", &frozen, Gate::Freeze).await;
}

#[tokio::test(start_paused = true)]
async fn rollback_goes_through_during_a_freeze() {
    let fixture = Fixture::with_docs_site(NIGHTLY_FREEZE).await;
    let good = fixture.get_head(DOCS);
    let bad = fixture.push_and_wait().await;
    advance_clock_to(&fixture, "2030-01-01T01:10:00Z").await;
    fixture.send_command_and_wait("docs", SiteCommand::Rollback).await;
    assert_eq!(fixture.list_deployed_commits(), [bad, good]);
}

#[tokio::test(start_paused = true)]
async fn timed_pause_expires_and_the_site_catches_up() {
    let fixture = Fixture::with_docs_site("").await;
    fixture.start_schedule();
    let row = fixture.send_command(SiteCommand::PauseFor(Duration::from_hours(2))).await.unwrap();
    let hold = row.hold.unwrap();
    assert_eq!(hold.until, Some(hold.since + Duration::from_hours(2)));
    let commit = fixture.push_and_deliver(DOCS).await;
    fixture.advance_clock(7190).await;
    assert_eq!(fixture.get_only_status().await.state, SiteState::Paused);
    assert_eq!(fixture.list_deployed_commits(), []);

    fixture.advance_clock(80).await;
    fixture.assert_live("docs", &commit).await;
    assert_eq!(fixture.get_only_status().await.hold, None);
}
