//! An event's body and stored responses expire with the event.

use headsync_app::ReceiveOutcome;
use headsync_model::Failure;

use crate::fixture::{Fixture, generate_large_body};
use crate::route::helpers::{create_router, list_events, list_sent_urls, route_numbered_webhook};

const DAY_SECONDS: u64 = 24 * 3600;

async fn count_event_records(fixture: &Fixture) -> usize {
    fixture.count_records(&["events#", "blob#", "answers#", "arrivals#pending"]).await
}

#[tokio::test(start_paused = true)]
async fn handled_event_leaves_no_record_after_keep() {
    for rules in ["POST http://a/", "GET http://a/ INTO %token", "ENQUEUE q\n\nQUEUE q {\n  POST http://a/\n}"] {
        let fixture = create_router(rules).await;
        let body = generate_large_body();
        for expected in [ReceiveOutcome::Stored, ReceiveOutcome::Duplicate] {
            assert_eq!(fixture.route_webhook("1", &body).await, Some(expected));
        }
        fixture.advance_clock(7 * DAY_SECONDS - 60).await;
        let id = list_events(&fixture, "default").await.remove(0).id;
        assert!(fixture.app().events.get_event(&id).await.unwrap().webhook.body == body, "{rules}");

        fixture.advance_clock(120).await;
        fixture.run_sweep().await;
        fixture.advance_clock(60).await;
        assert_eq!(count_event_records(&fixture).await, 0, "{rules}");
        assert_eq!(list_events(&fixture, "default").await, [], "{rules}");
    }
}

#[tokio::test(start_paused = true)]
async fn dead_event_keeps_its_body_and_responses_until_it_expires() {
    let fixture = create_router("POST http://a/\nPOST http://b/").await;
    let body = generate_large_body();
    fixture.set_response("http://b/", 0, Err(Failure::refused("")));
    fixture.route_webhook("1", &body).await;
    fixture.advance_clock(37 * DAY_SECONDS - 600).await;
    fixture.delete_expired_items().await;
    let [letter] = fixture.list_dead_letters().await.try_into().unwrap();
    fixture.app().dead_letters.retry_letter(&letter.id).await.unwrap();
    fixture.advance_clock(100).await;
    assert_eq!(list_sent_urls(&fixture), ["http://a/", "http://b/", "http://b/", "http://b/", "http://b/"]);
    assert!(fixture.list_sent_requests()[4].request.body == body.as_bytes());

    fixture.advance_clock(600).await;
    assert_eq!(count_event_records(&fixture).await, 0);
    assert!(fixture.app().dead_letters.retry_letter(&letter.id).await.is_err());
}

#[tokio::test(start_paused = true)]
async fn retention_days_of_the_default_queue_replace_keep() {
    let fixture = create_router("QUEUE default RETENTION 30 DAYS {\n  DROP\n}").await;
    route_numbered_webhook(&fixture, 1).await;
    fixture.advance_clock(29 * DAY_SECONDS).await;
    assert_eq!(count_event_records(&fixture).await, 1);
    fixture.advance_clock(2 * DAY_SECONDS).await;
    assert_eq!(count_event_records(&fixture).await, 0);
}
