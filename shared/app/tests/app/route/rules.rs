//! Execution of routing rules: retries, slices, replays and retention.

use headsync_app::ReceiveOutcome;
use headsync_model::Failure;
use headsync_router::{EventState, ReplayResult};
use headsync_simulator::simulation::{Faults, Simulation, TOKEN_CONFIG, format_site, run_with_virtual_clock};
use headsync_targets::{DeployOutcome, Destination};
use jiff::SignedDuration;

use crate::fixture::Fixture;
use crate::route::helpers::{
    ROUTER, create_router, list_events, list_queued_numbers, list_sent_urls, route_numbered_webhook,
};

#[tokio::test(start_paused = true)]
async fn events_are_not_coalesced_duplicates_are_dropped_and_unhandled_events_are_kept() {
    let fixture = create_router("NOT $n: 0\nPOST http://a/").await;
    for number in 0..10 {
        assert_eq!(
            [route_numbered_webhook(&fixture, number).await, route_numbered_webhook(&fixture, number).await],
            [ReceiveOutcome::Stored, ReceiveOutcome::Duplicate]
        );
    }
    fixture.start_schedule();
    fixture.advance_clock(600).await;
    let states: Vec<_> = list_events(&fixture, "default").await.iter().map(|event| event.state).collect();
    assert_eq!(&states[..9], &[EventState::Consumed; 9][..]);
    assert_eq!(states[9], EventState::Unhandled);
    assert_eq!(fixture.list_sent_requests().len(), 9);
}

#[tokio::test(start_paused = true)]
async fn retry_repeats_only_failed_requests_and_reuses_stored_responses() {
    let fixture = create_router("GET http://token/ INTO %t\nPOST http://b/${t.number}\n\nPOST http://c/").await;
    fixture.set_response("http://b/0", 0, Err(Failure::refused("")));
    route_numbered_webhook(&fixture, 1).await;
    fixture.advance_clock(60).await;
    let [letter] = fixture.list_dead_letters().await.try_into().unwrap();
    assert_eq!(letter.error, "line 2: POST b: the target answered 500 Internal Server Error");

    fixture.set_response("http://b/0", 0, Ok(DeployOutcome::Live));
    fixture.app().dead_letters.retry_letter(&letter.id).await.unwrap();
    fixture.advance_clock(5).await;
    assert_eq!(list_sent_urls(&fixture), ["http://token/", "http://b/0", "http://c/", "http://b/0", "http://b/0"]);
    assert_eq!(
        &fixture.list_sent_requests()[1].request.idempotency_key,
        &fixture.list_sent_requests()[4].request.idempotency_key
    );
    assert_eq!(list_events(&fixture, "default").await[0].state, EventState::Consumed);
}

#[tokio::test(start_paused = true)]
async fn slow_requests_span_slices_and_none_is_repeated() {
    let fixture = create_router(&"POST http://slow/\n".repeat(10)).await;
    fixture.set_response("http://slow/", 50, Ok(DeployOutcome::Live));
    fixture.start_schedule();
    route_numbered_webhook(&fixture, 1).await;
    fixture.advance_clock(600).await;
    assert_eq!(fixture.list_sent_requests().len(), 10);
    assert_eq!(list_events(&fixture, "default").await[0].state, EventState::Consumed);
}

#[tokio::test(start_paused = true)]
async fn queue_keeps_arrival_order_through_a_retry_and_prunes_by_count_and_age() {
    let fixture =
        create_router("POST http://check/\nENQUEUE q\n\nQUEUE q RETENTION 5 AND 1 DAYS {\n  POST http://q/${n}\n}")
            .await;
    fixture.set_response("http://q/3", 0, Err(Failure::refused("")));
    fixture.start_schedule();
    for number in 0..20 {
        route_numbered_webhook(&fixture, number).await;
    }
    fixture.advance_clock(120).await;
    assert_eq!(list_queued_numbers(&fixture), (0..=3).chain(3..20).collect::<Vec<_>>());
    let list_kept_deliveries =
        async || list_events(&fixture, "q").await.into_iter().map(|event| event.delivery).collect::<Vec<_>>();
    assert_eq!(
        list_kept_deliveries().await,
        ["19", "18", "17", "16", "15", "3"],
        "retention does not count a dead letter"
    );
    fixture.advance_clock(26 * 3600).await;
    assert_eq!(list_kept_deliveries().await, ["3"]);
}

#[tokio::test(start_paused = true)]
async fn event_is_replayed_through_the_current_rules_with_or_without_dry_run() {
    let fixture = create_router("LOG old").await;
    route_numbered_webhook(&fixture, 1).await;
    fixture.advance_clock(5).await;
    fixture.apply_config_with_rules(ROUTER, Some("LOG ${env.TOKEN} && POST ${url}")).await;
    let id = list_events(&fixture, "default").await.remove(0).id;
    let ReplayResult::DryRun { is_consumed: true, output, .. } = fixture.app().events.dry_run_event(&id).await.unwrap()
    else {
        panic!("expected a dry run that consumes the event")
    };
    assert_eq!(output[0], "*** POST http://theirs.example/");
    assert_eq!(fixture.list_sent_requests().len(), 0);
    fixture.app().events.replay_event(&id).await.unwrap();
    fixture.advance_clock(5).await;
    assert!(matches!(fixture.list_sent_requests()[0].request.destination, Destination::Untrusted(..)));
}

#[tokio::test(start_paused = true)]
async fn rules_can_debounce_a_call_and_trigger_a_site() {
    let fixture = Fixture::with_docs_site("debounce = '30s'").await;
    let config = format!("{ROUTER}{TOKEN_CONFIG}{}", format_site("docs", "acme/docs", "debounce = '30s'"));
    fixture.apply_config_with_rules(&config, Some("DEBOUNCE http://10.0.0.1/build\nTRIGGER docs entry-${n}")).await;
    for number in 0..3 {
        route_numbered_webhook(&fixture, number).await;
    }
    fixture.advance_clock(60).await;
    assert!(
        matches!(&fixture.list_sent_requests()[..], [sent] if matches!(sent.request.destination, Destination::Trusted(_)))
    );
    assert!(
        matches!(&fixture.list_payloads()[..], [only] if only.to_json().contains(r#"["entry-0","entry-1","entry-2"]"#))
    );
}

#[tokio::test(start_paused = true)]
async fn retried_events_of_a_queue_run_one_at_a_time() {
    let fixture = create_router("ENQUEUE q\n\nQUEUE q {\n  POST http://q/\n}").await;
    fixture.set_response("http://q/", 0, Err(Failure::refused("")));
    for number in 0..3 {
        route_numbered_webhook(&fixture, number).await;
    }
    fixture.advance_clock(300).await;
    fixture.set_response("http://q/", 20, Ok(DeployOutcome::Live));
    for letter in fixture.list_dead_letters().await {
        fixture.app().dead_letters.retry_letter(&letter.id).await.unwrap();
    }
    for consumed_count in 1..=3 {
        fixture.advance_clock(if consumed_count == 1 { 30 } else { 20 }).await;
        assert_eq!(
            list_events(&fixture, "q").await.iter().filter(|event| event.state == EventState::Consumed).count(),
            consumed_count
        );
    }
}

#[tokio::test(start_paused = true)]
async fn dead_letter_of_a_queue_keeps_its_stored_responses() {
    let fixture = create_router("ENQUEUE q\n\nQUEUE q {\n  POST http://a/\n  POST http://b/\n}").await;
    fixture.set_response("http://b/", 0, Err(Failure::refused("")));
    route_numbered_webhook(&fixture, 1).await;
    fixture.advance_clock(90 * 24 * 3600).await;
    fixture.delete_expired_items().await;
    fixture.set_response("http://b/", 0, Ok(DeployOutcome::Live));
    let [letter] = fixture.list_dead_letters().await.try_into().unwrap();
    fixture.app().dead_letters.retry_letter(&letter.id).await.unwrap();
    fixture.advance_clock(5).await;
    assert_eq!(list_sent_urls(&fixture), ["http://a/", "http://b/", "http://b/", "http://b/"]);
}

#[tokio::test(start_paused = true)]
async fn event_that_died_between_slices_keeps_its_stored_responses() {
    let rules =
        "ENQUEUE q\n\nQUEUE q {\n  POST http://slow/1\n  POST http://slow/2\n  POST http://slow/3\n  POST http://b/\n}";
    let fixture = create_router(rules).await;
    (1..=3).for_each(|number| fixture.set_response(&format!("http://slow/{number}"), 50, Ok(DeployOutcome::Live)));
    route_numbered_webhook(&fixture, 1).await;
    fixture.advance_clock(60).await;
    // The slice ends with the third request, and the next finds no rules.
    fixture.apply_config_with_rules("", None).await;
    fixture.advance_clock(90 * 24 * 3600).await;
    fixture.delete_expired_items().await;
    fixture.apply_config_with_rules(ROUTER, Some(rules)).await;
    let [letter] = fixture.list_dead_letters().await.try_into().unwrap();
    fixture.app().dead_letters.retry_letter(&letter.id).await.unwrap();
    fixture.advance_clock(600).await;
    assert_eq!(list_sent_urls(&fixture), ["http://slow/1", "http://slow/2", "http://slow/3", "http://b/"]);
}

/// Targets one race, which the chaos scenario reaches in one of tens of thousands of seeds.
#[test]
fn no_retried_event_is_stuck_after_workers_stall_and_crash() {
    let simulate = async |seed| {
        let fixture = Fixture(Simulation::new(seed, &[SignedDuration::ZERO; 2]));
        let rules = "ENQUEUE q\n\nQUEUE q {\n  POST http://q/\n}";
        fixture.apply_config_with_rules("[router]\nrules = 'r'\nretry.attempts = 1", Some(rules)).await;
        fixture.set_response("http://q/", 2, Err(Failure::refused("")));
        fixture.start_schedule();
        for number in 0..3 {
            route_numbered_webhook(&fixture, number).await;
        }
        let retry_dead_letters = async || {
            for letter in fixture.list_dead_letters().await {
                fixture.app().dead_letters.retry_letter(&letter.id).await.unwrap();
            }
        };
        fixture.lock_state().faults = Faults { stall: 0.02, crash: 0.03, message_repeated: 0.9, ..Faults::default() };
        for _ in 0..300 {
            fixture.advance_clock(3).await;
            retry_dead_letters().await;
        }
        fixture.lock_state().faults = Faults::default();
        fixture.set_response("http://q/", 0, Ok(DeployOutcome::Live));
        for _ in 0..3 {
            fixture.advance_clock(600).await;
            retry_dead_letters().await;
        }
        list_events(&fixture, "q").await.into_iter().map(|event| event.state).collect::<Vec<_>>()
    };
    for seed in 0..40 {
        assert_eq!(run_with_virtual_clock(simulate(seed)), [EventState::Consumed; 3], "seed {seed}");
    }
}
