//! A failed request is never lost: it is retried, dead-lettered, and recovered after an outage.

use std::time::Duration;

use headsync_model::{EventId, Failure, Task};
use headsync_router::EventState;
use headsync_simulator::simulation::{Faults, Simulation};
use headsync_targets::DeployOutcome;
use jiff::SignedDuration;

use crate::fixture::Fixture;
use crate::route::helpers::{
    ROUTER, create_router, list_events, list_queued_numbers, list_sent_urls, route_numbered_webhook,
};

const QUEUE_RULES: &str = "ENQUEUE q\nDROP\n\nQUEUE q {\n  POST http://q/${n}\n}";

async fn list_states(fixture: &Fixture, queue: &str) -> Vec<EventState> {
    list_events(fixture, queue).await.into_iter().map(|event| event.state).collect()
}

async fn get_oldest_event_task(fixture: &Fixture, queue: &str) -> Task {
    Task::RouteEvent(EventId::parse(&list_events(fixture, queue).await.pop().unwrap().id).unwrap())
}

#[tokio::test(start_paused = true)]
async fn outage_response_is_retried_despite_a_drop_or_a_json_body() {
    for rules in ["POST http://a/\n\notherwise DROP", "GET http://a/ INTO %response\nDROP"] {
        let fixture = create_router(rules).await;
        fixture.set_response("http://a/", 0, Err(Failure::unavailable("")));
        route_numbered_webhook(&fixture, 1).await;
        fixture.advance_clock(2).await;
        assert_eq!(list_states(&fixture, "default").await, [EventState::Retrying], "{rules}");
        fixture.set_response("http://a/", 0, Ok(DeployOutcome::Live));
        fixture.advance_clock(60).await;
        assert_eq!(list_states(&fixture, "default").await, [EventState::Consumed], "{rules}");
        assert_eq!(list_sent_urls(&fixture), ["http://a/"; 2]);
    }
}

#[tokio::test(start_paused = true)]
async fn event_shows_the_state_of_its_copy_in_a_named_queue() {
    let fixture = create_router(QUEUE_RULES).await;
    fixture.set_response("http://q/1", 0, Err(Failure::refused("")));
    for number in 0..3 {
        route_numbered_webhook(&fixture, number).await;
    }
    fixture.advance_clock(120).await;
    assert_eq!(list_states(&fixture, "default").await, [EventState::Consumed, EventState::Dead, EventState::Consumed]);

    let [letter] = fixture.list_dead_letters().await.try_into().unwrap();
    let details = fixture.app().events.get_event(&list_events(&fixture, "default").await[1].id).await.unwrap();
    assert_eq!(details.status.error, Some(format!("in queue q, as {}: {}", letter.id, letter.error)));
}

#[tokio::test(start_paused = true)]
async fn event_that_crashes_its_worker_is_dead_lettered_and_unblocks_its_queue() {
    let fixture = create_router(QUEUE_RULES).await;
    fixture.set_response("http://q/0", 50, Ok(DeployOutcome::Live));
    fixture.lock_state().faults.message_lost = 1.0;
    route_numbered_webhook(&fixture, 0).await;
    fixture.app().dispatcher.handle_message(&get_oldest_event_task(&fixture, "default").await.into()).await.unwrap();
    fixture.app().dispatcher.handle_message(&Task::AdvanceQueue { queue: "q".into() }.into()).await.unwrap();
    fixture.kill_worker_repeatedly(get_oldest_event_task(&fixture, "q").await).await;
    let [letter] = fixture.list_dead_letters().await.try_into().unwrap();
    assert!(letter.error.contains("the worker stopped"), "{}", letter.error);

    fixture.lock_state().faults = Faults::default();
    route_numbered_webhook(&fixture, 1).await;
    fixture.advance_clock(10).await;
    assert_eq!(list_states(&fixture, "q").await, [EventState::Consumed, EventState::Dead]);
}

#[tokio::test(start_paused = true)]
async fn large_events_wait_for_memory_and_do_not_block_small_events() {
    // A single process, because each process has its own memory budget.
    let fixture = Fixture(Simulation::new(1, &[SignedDuration::ZERO]));
    fixture.apply_config_with_rules(ROUTER, Some("POST http://a/${n}")).await;
    fixture.set_response("http://a/0", 50, Ok(DeployOutcome::Live));
    let large_body = format!(r#"{{"n": 0, "padding": "{}"}}"#, "x".repeat(10 << 20));
    for index in 0..7 {
        fixture.route_webhook(&format!("large-{index}"), &large_body).await;
    }
    route_numbered_webhook(&fixture, 1).await;
    fixture.advance_clock(10).await;
    assert_eq!(list_sent_urls(&fixture), ["http://a/0", "http://a/0", "http://a/0", "http://a/1"]);
    fixture.advance_clock(200).await;
    assert_eq!(list_states(&fixture, "default").await, [EventState::Consumed; 8]);
    assert_eq!(fixture.list_sent_requests().len(), 8);
}

#[tokio::test(start_paused = true)]
async fn event_recovers_from_an_outage_but_not_from_a_rejection() {
    let fixture = create_router("POST http://first/${n}\nPOST http://second/${n}").await;
    fixture.set_response("http://second/0", 0, Err(Failure::unavailable("")));
    fixture.set_response("http://second/1", 0, Err(Failure::refused("")));
    fixture.start_schedule();
    route_numbered_webhook(&fixture, 0).await;
    route_numbered_webhook(&fixture, 1).await;
    fixture.advance_clock(5400).await;
    assert_eq!(list_states(&fixture, "default").await, [EventState::Dead; 2]);

    for number in 0..2 {
        fixture.set_response(&format!("http://second/{number}"), 0, Ok(DeployOutcome::Live));
    }
    fixture.advance_clock(3600).await;
    assert_eq!(list_states(&fixture, "default").await, [EventState::Dead, EventState::Consumed]);
    let count_requests = |url| list_sent_urls(&fixture).iter().filter(|sent| *sent == url).count();
    assert_eq!(["http://first/0", "http://second/0", "http://second/1"].map(count_requests), [1, 4, 2]);
}

#[tokio::test(start_paused = true)]
async fn recovery_in_a_queue_runs_one_event_at_a_time_and_yields_to_new_events() {
    let fixture = create_router(QUEUE_RULES).await;
    fixture.start_schedule();
    for number in 0..5 {
        fixture.set_response(&format!("http://q/{number}"), 0, Err(Failure::unavailable("")));
        route_numbered_webhook(&fixture, number).await;
    }
    fixture.advance_clock(600).await;
    let failed_count = fixture.list_sent_requests().len();
    for number in 0..5 {
        fixture.set_response(&format!("http://q/{number}"), 55, Ok(DeployOutcome::Live));
    }
    let deadline = fixture.now() + Duration::from_hours(2);
    while fixture.list_sent_requests().len() < failed_count + 3 {
        assert!(fixture.now() < deadline, "no recovery attempt was made");
        fixture.advance_clock(1).await;
    }
    route_numbered_webhook(&fixture, 5).await;
    fixture.advance_clock(600).await;
    assert_eq!(list_queued_numbers(&fixture)[failed_count..], [0, 1, 2, 5, 3, 4]);
    assert!(fixture.list_sent_requests().windows(2).all(|pair| pair[0].responded_at <= pair[1].started_at));
    assert_eq!(list_states(&fixture, "q").await, [EventState::Consumed; 6]);
}

#[tokio::test(start_paused = true)]
async fn expired_dead_event_is_not_retried() {
    for (rules, lifetime_days) in [("POST http://q/1", 37), (QUEUE_RULES, 396)] {
        let fixture = create_router(rules).await;
        fixture.set_response("http://q/1", 0, Err(Failure::unavailable("")));
        route_numbered_webhook(&fixture, 1).await;
        // No sweep runs, as if the server were stopped, and the store has not dropped the record.
        fixture.advance_clock(lifetime_days * 24 * 3600 + 600).await;
        let schedule = fixture.start_schedule();
        fixture.advance_clock(600).await;
        // Otherwise the schedule would sweep through every minute of the next case.
        schedule.abort();
        assert_eq!(fixture.list_sent_requests().len(), 2, "{rules}");
        assert_eq!(fixture.list_dead_letters().await, []);
    }
}
