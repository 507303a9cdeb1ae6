//! A named queue runs events in the order in which they were acknowledged.

use headsync_model::Failure;
use headsync_simulator::simulation::{Faults, Simulation};
use headsync_targets::DeployOutcome;
use jiff::SignedDuration;

use crate::fixture::Fixture;
use crate::route::helpers::{ROUTER, create_router, list_events, list_queued_numbers, route_numbered_webhook};

const QUEUE_DEFINITION: &str = "\n\nQUEUE q {\n  POST http://q/${n}\n}";

/// With the default five attempts, which take about 40 minutes.
async fn create_retrying_router(rules: &str) -> Fixture {
    let fixture = Fixture::new();
    fixture.apply_config_with_rules("[router]\nrules = 'r'", Some(&format!("{rules}{QUEUE_DEFINITION}"))).await;
    fixture.start_schedule();
    fixture
}

#[tokio::test(start_paused = true)]
async fn order_holds_when_receiver_clocks_differ() {
    let fixture = Fixture(Simulation::new(1, &[-900, 0, 900].map(SignedDuration::from_millis)));
    fixture.apply_config_with_rules(ROUTER, Some(&format!("ENQUEUE q{QUEUE_DEFINITION}"))).await;
    for n in 0..1000 {
        route_numbered_webhook(&fixture, n).await;
    }
    fixture.advance_clock(3000).await;
    assert_eq!(list_queued_numbers(&fixture), (0..1000).collect::<Vec<_>>());
    let listed: Vec<_> = list_events(&fixture, "q").await.into_iter().map(|event| event.delivery).collect();
    assert_eq!(listed, (800..1000).rev().map(|n| n.to_string()).collect::<Vec<_>>());
}

#[tokio::test(start_paused = true)]
async fn concurrent_webhooks_are_all_stored_and_queued_once() {
    let fixture = create_router(&format!("ENQUEUE q{QUEUE_DEFINITION}")).await;
    futures::future::join_all((0..200).map(|n| route_numbered_webhook(&fixture, n))).await;
    fixture.start_schedule();
    fixture.advance_clock(1000).await;
    let mut queued = list_queued_numbers(&fixture);
    queued.sort_unstable();
    assert_eq!(queued, (0..200).collect::<Vec<_>>());
}

#[tokio::test(start_paused = true)]
async fn event_that_joins_on_a_late_retry_keeps_its_position() {
    for request in ["POST http://gate/${n}", "GET http://gate/${n} INTO %response"] {
        let fixture = create_retrying_router(&format!("{request}\nENQUEUE q")).await;
        fixture.set_response("http://gate/0", 0, Err(Failure::refused("")));
        for n in 0..3 {
            route_numbered_webhook(&fixture, n).await;
        }
        fixture.advance_clock(300).await;
        fixture.set_response("http://gate/0", 0, Ok(DeployOutcome::Live));
        fixture.advance_clock(3000).await;
        assert_eq!(list_queued_numbers(&fixture), [0, 1, 2], "{request}");
    }
}

#[tokio::test(start_paused = true)]
async fn event_that_no_worker_has_read_keeps_its_position() {
    let fixture = create_router(&format!("ENQUEUE q{QUEUE_DEFINITION}")).await;
    fixture.lock_state().faults.message_lost = 1.0;
    route_numbered_webhook(&fixture, 0).await;
    fixture.lock_state().faults = Faults::default();
    route_numbered_webhook(&fixture, 1).await;
    fixture.advance_clock(600).await;
    fixture.start_schedule();
    fixture.advance_clock(300).await;
    assert_eq!(list_queued_numbers(&fixture), [0, 1]);
}

#[tokio::test(start_paused = true)]
async fn retrying_event_does_not_block_a_queue_that_it_cannot_join() {
    for (rules, expected) in [
        ("$n: 0\nPOST http://down/\n\nNOT $n: 0\nENQUEUE q", &[1][..]),
        ("ENQUEUE q\n$n: 0\nGET http://down/ INTO %response", &[0, 1]),
    ] {
        let fixture = create_retrying_router(rules).await;
        fixture.set_response("http://down/", 0, Err(Failure::refused("")));
        route_numbered_webhook(&fixture, 0).await;
        route_numbered_webhook(&fixture, 1).await;
        fixture.advance_clock(10).await;
        assert_eq!(list_queued_numbers(&fixture), expected, "{rules}");
    }
}

#[tokio::test(start_paused = true)]
async fn event_that_dies_before_it_joins_releases_the_queue() {
    let fixture = create_router(&format!("POST http://gate/${{n}}\nENQUEUE q{QUEUE_DEFINITION}")).await;
    fixture.set_response("http://gate/0", 0, Err(Failure::refused("")));
    route_numbered_webhook(&fixture, 0).await;
    route_numbered_webhook(&fixture, 1).await;
    fixture.advance_clock(120).await;
    assert_eq!(list_queued_numbers(&fixture), [1]);
}
