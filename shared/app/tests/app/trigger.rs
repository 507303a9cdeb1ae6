//! Triggers, and the `changed_ids` that they add to a deploy.

use headsync_app::{SiteCommand, TriggerTiming};
use headsync_model::{ChangedIds, DeployReason, Failure};
use headsync_targets::DeployOutcome;

use crate::fixture::{DOCS, Fixture};

fn build_changed_ids<const N: usize>(ids: [&str; N]) -> Option<ChangedIds> {
    Some(ChangedIds::Only(ids.map(String::from).into()))
}

/// Returns after the first deploy, whose `changed_ids` is `everything`, is live.
async fn create_site_with_long_debounce() -> Fixture {
    let fixture = Fixture::with_docs_site("debounce = '5m'").await;
    fixture.advance_clock(300).await;
    fixture.lock_state().targets.calls.clear();
    fixture
}

fn list_changed_ids(fixture: &Fixture) -> Vec<Option<ChangedIds>> {
    fixture.list_payloads().into_iter().map(|payload| payload.changed_ids).collect()
}

#[tokio::test(start_paused = true)]
async fn forty_triggers_and_a_push_cause_one_build_with_every_id() {
    let fixture = Fixture::with_docs_site("debounce = '10s'\npaths = ['docs']").await;
    let all_ids: [_; 40] = std::array::from_fn(|index| format!("entry-{index}"));
    assert!(
        !futures::future::join_all(all_ids.iter().map(|id| fixture.send_trigger("docs", id, TriggerTiming::Debounced)))
            .await
            .contains(&false)
    );
    let head = fixture.push_and_deliver(DOCS).await;
    fixture.advance_clock(60).await;
    assert_eq!(fixture.list_deployed_commits(), [head]);
    assert_eq!(list_changed_ids(&fixture), [Some(ChangedIds::Only(all_ids.into()))]);
}

#[tokio::test(start_paused = true)]
async fn urgent_trigger_skips_the_debounce_but_not_a_running_build_and_failed_ids_carry_over() {
    let fixture = create_site_with_long_debounce().await;
    fixture.set_response("docs", 20, Err(Failure::refused("500")));
    fixture.send_trigger("docs", "a", TriggerTiming::Immediate).await;
    fixture.advance_clock(5).await;
    fixture.send_trigger("docs", "b", TriggerTiming::Immediate).await;
    fixture.advance_clock(20).await;
    assert_eq!(list_changed_ids(&fixture), [build_changed_ids(["a"]), build_changed_ids(["a", "b"])]);
    assert_eq!(fixture.list_payloads()[0].reason, DeployReason::Trigger);
    assert!(fixture.list_calls()[0].ended_at <= fixture.list_calls()[1].started_at);
}

#[tokio::test(start_paused = true)]
async fn changed_ids_are_everything_above_a_thousand_ids_or_48_kib() {
    for (count, width) in [(1001, 1), (48, 1024)] {
        let fixture = Fixture::with_docs_site("debounce = '10s'").await;
        for index in 0..count {
            fixture.send_trigger("docs", &format!("{index:0width$}"), TriggerTiming::Debounced).await;
        }
        fixture.advance_clock(60).await;
        assert!(fixture.list_payloads()[0].to_json().contains(r#""changed_ids":"everything""#));
    }
}

#[tokio::test(start_paused = true)]
async fn hold_defers_triggers_until_resume() {
    for is_pinned in [false, true] {
        let fixture = Fixture::with_docs_site("").await;
        fixture
            .send_command(if is_pinned {
                SiteCommand::Pin(fixture.get_head(DOCS).to_string())
            } else {
                SiteCommand::Pause
            })
            .await
            .unwrap();
        fixture.send_trigger("docs", "a", TriggerTiming::Immediate).await;
        fixture.advance_clock(60).await;
        assert_eq!(list_changed_ids(&fixture), []);
        fixture.send_command(SiteCommand::Resume).await.unwrap();
        fixture.advance_clock(10).await;
        assert_eq!(list_changed_ids(&fixture), [build_changed_ids(["a"])]);
    }
}

#[tokio::test(start_paused = true)]
async fn site_is_rebuilt_at_max_age() {
    let fixture = Fixture::with_docs_site("max_age = '1h'").await;
    fixture.start_schedule();
    fixture.advance_clock(3000).await;
    assert_eq!(list_changed_ids(&fixture), []);
    fixture.advance_clock(4500).await;
    assert_eq!(list_changed_ids(&fixture), vec![Some(ChangedIds::Everything); 2]);
}

#[tokio::test(start_paused = true)]
async fn later_trigger_does_not_delay_an_urgent_trigger() {
    let fixture = create_site_with_long_debounce().await;
    fixture.set_response("docs", 20, Ok(DeployOutcome::Live));
    for (id, timing) in
        [("a", TriggerTiming::Immediate), ("b", TriggerTiming::Immediate), ("c", TriggerTiming::Debounced)]
    {
        fixture.send_trigger("docs", id, timing).await;
        fixture.advance_clock(5).await;
    }
    fixture.advance_clock(20).await;
    assert_eq!(list_changed_ids(&fixture), [build_changed_ids(["a"]), build_changed_ids(["b", "c"])]);
}
