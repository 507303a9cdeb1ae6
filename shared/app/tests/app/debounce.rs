//! Debounced calls.

use std::time::Duration;

use headsync_debouncer::{CallBody, CallRequest};
use headsync_model::{Failure, Task, get_duration_between};
use headsync_targets::DeployOutcome;

use crate::fixture::{Fixture, generate_large_body};

const URL: &str = "https://ci.example/run?token=a%20b&x=1";

async fn create_debouncer(keys: &str) -> Fixture {
    let fixture = Fixture::new();
    fixture.apply_config(&format!("[call]\ntoken.env = 'UNUSED'\n{keys}")).await;
    fixture
}

async fn send_default_call(fixture: &Fixture) -> bool {
    fixture.send_debounced_call(build_call(URL)).await.unwrap()
}

fn build_call(destination: &str) -> CallRequest {
    CallRequest { destination: destination.into(), ..CallRequest::default() }
}

#[tokio::test(start_paused = true)]
async fn each_call_restarts_the_debounce_and_the_first_call_sets_timers_and_method() {
    let fixture = create_debouncer("").await;
    let start = fixture.now();
    assert_eq!(
        fixture
            .send_debounced_call(CallRequest {
                debounce: Some(Duration::from_secs(20)),
                is_get: true,
                ..build_call(URL)
            })
            .await,
        Some(true)
    );
    fixture.advance_clock(15).await;
    assert!(
        !send_default_call(&fixture).await
            && fixture.send_debounced_call(build_call(&format!("{URL}2"))).await.unwrap()
    );
    fixture.advance_clock(30).await;
    let [sent] = fixture.list_sent_requests().try_into().unwrap();
    assert_eq!(sent.url, URL);
    assert_eq!(sent.request.method.as_str(), "GET");
    assert_eq!(get_duration_between(start, sent.started_at).as_secs(), 35);
}

#[tokio::test(start_paused = true)]
async fn timeout_fires_under_steady_calls_with_a_bounded_message_count() {
    let fixture = create_debouncer("").await;
    let start = fixture.now();
    while fixture.list_sent_requests().is_empty() {
        send_default_call(&fixture).await;
        tokio::time::sleep(Duration::from_millis(100)).await;
    }
    assert!((420..422).contains(&get_duration_between(start, fixture.list_sent_requests()[0].started_at).as_secs()));
    assert!(fixture.lock_state().usage.standard_messages <= 14);
}

#[tokio::test(start_paused = true)]
async fn concurrent_calls_open_one_window() {
    let fixture = create_debouncer("").await;
    let opened = futures::future::join_all((0..500).map(|_| send_default_call(&fixture))).await;
    fixture.advance_clock(60).await;
    assert_eq!(opened.iter().filter(|is_new| **is_new).count(), 1);
    assert_eq!(fixture.list_sent_requests().len(), 1);
}

#[tokio::test(start_paused = true)]
async fn call_during_an_in_flight_request_opens_the_next_window() {
    let fixture = create_debouncer("debounce = '1s'").await;
    fixture.set_response(URL, 20, Ok(DeployOutcome::Live));
    send_default_call(&fixture).await;
    fixture.advance_clock(5).await;
    assert!(send_default_call(&fixture).await);
    fixture.advance_clock(60).await;
    let [first, next] = fixture.list_sent_requests().try_into().unwrap();
    assert!(first.responded_at <= next.started_at && first.request.idempotency_key != next.request.idempotency_key);
}

#[tokio::test(start_paused = true)]
async fn failed_call_is_retried_unchanged_and_its_dead_letter_shows_only_the_host() {
    let fixture = create_debouncer("retry.attempts = 2").await;
    fixture.set_response(URL, 0, Err(Failure::refused("")));
    for bytes in [b"first", b"\xfflast"] {
        fixture
            .send_debounced_call(CallRequest {
                body: Some(CallBody { content_type: None, bytes: bytes.into() }),
                ..build_call(URL)
            })
            .await;
    }
    fixture.advance_clock(100).await;
    let [letter] = fixture.list_dead_letters().await.try_into().unwrap();
    assert!(letter.subject == "https://ci.example" && !format!("{letter:?}").contains("token"));

    fixture.set_response(URL, 0, Ok(DeployOutcome::Live));
    fixture.app().dead_letters.retry_letter(&letter.id).await.unwrap();
    fixture.advance_clock(100).await;
    let sent: Vec<_> = fixture
        .list_sent_requests()
        .into_iter()
        .map(|sent| (sent.request.idempotency_key, sent.request.body))
        .collect();
    assert_eq!(sent, vec![(letter.id, b"\xfflast".to_vec()); 3]);
}

#[tokio::test(start_paused = true)]
async fn window_can_be_flushed_or_cancelled() {
    for is_flushed in [true, false] {
        let fixture = create_debouncer("").await;
        send_default_call(&fixture).await;
        let [window] = fixture.app().windows.list_windows(None, 10).await.unwrap().items.try_into().unwrap();
        if is_flushed {
            fixture.app().windows.flush_window(&window.id).await.unwrap();
        } else {
            fixture.app().windows.cancel_window(&window.id).await.unwrap();
        }
        fixture.advance_clock(3).await;
        assert_eq!(fixture.app().windows.list_windows(None, 10).await.unwrap().items, []);
        fixture.advance_clock(60).await;
        assert_eq!(fixture.list_sent_requests().len(), usize::from(is_flushed));
    }
}

#[tokio::test(start_paused = true)]
async fn latest_body_wins_when_a_call_races_the_end_of_a_request() {
    let build_call_with_body =
        |text: &str| CallRequest { body: Some(CallBody { content_type: None, bytes: text.into() }), ..build_call(URL) };
    for millis in 0..80 {
        let fixture = create_debouncer("").await;
        fixture.set_response(URL, 2, Ok(DeployOutcome::Live));
        fixture
            .send_debounced_call(CallRequest {
                debounce: Some(Duration::from_secs(1)),
                ..build_call_with_body("first")
            })
            .await;
        while fixture.list_sent_requests().is_empty() {
            tokio::time::sleep(Duration::from_millis(1)).await;
        }
        let response_time = tokio::time::Instant::now() + Duration::from_secs(2);
        fixture.send_debounced_call(build_call_with_body("second")).await;
        tokio::time::sleep_until(response_time + Duration::from_millis(millis) - Duration::from_millis(40)).await;
        fixture.send_debounced_call(build_call_with_body("third")).await;
        fixture.advance_clock(600).await;
        assert_eq!(fixture.list_sent_requests()[1].request.body, b"third", "at {millis} ms");
    }
}

fn build_large_call() -> CallRequest {
    CallRequest { body: Some(CallBody { content_type: None, bytes: generate_large_body().into() }), ..build_call(URL) }
}

#[tokio::test(start_paused = true)]
async fn superseded_delivered_and_cancelled_bodies_are_erased() {
    let fixture = create_debouncer("").await;
    fixture.send_debounced_call(build_large_call()).await;
    let chunk_count = fixture.count_records(&["blob#"]).await;
    assert!(chunk_count > 0);
    futures::future::join_all((0..3).map(|_| fixture.send_debounced_call(build_large_call()))).await;
    let last_call = build_large_call();
    fixture.send_debounced_call(last_call.clone()).await;
    assert_eq!(fixture.count_records(&["blob#"]).await, chunk_count);

    fixture.advance_clock(60).await;
    assert!(fixture.list_sent_requests()[0].request.body == last_call.body.unwrap().bytes);
    assert_eq!(fixture.count_records(&["blob#"]).await, 0);

    fixture.send_debounced_call(build_large_call()).await;
    let [window] = fixture.app().windows.list_windows(None, 10).await.unwrap().items.try_into().unwrap();
    fixture.app().windows.cancel_window(&window.id).await.unwrap();
    assert_eq!(fixture.count_records(&["blob#"]).await, 0);
}

#[tokio::test(start_paused = true)]
async fn call_that_crashes_its_worker_is_dead_lettered_and_the_next_window_fires() {
    for has_next_window in [false, true] {
        let fixture = create_debouncer("debounce = '0s'\nretry.recovery_interval = 'off'").await;
        fixture.set_response(URL, 20, Ok(DeployOutcome::Live));
        fixture.lock_state().faults.message_lost = 1.0;
        send_default_call(&fixture).await;
        let [window] = fixture.app().windows.list_windows(None, 10).await.unwrap().items.try_into().unwrap();
        let task = Task::SendCall { window: window.id };
        if has_next_window {
            _ = tokio::time::timeout(
                Duration::from_secs(5),
                fixture.app().dispatcher.handle_message(&task.clone().into()),
            )
            .await;
            let delay = Some(Duration::from_mins(20));
            fixture.send_debounced_call(CallRequest { debounce: delay, timeout: delay, ..build_call(URL) }).await;
        }
        fixture.kill_worker_repeatedly(task).await;
        fixture.lock_state().faults.message_lost = 0.0;
        fixture.start_schedule();
        fixture.advance_clock(900).await;
        let letter_count = fixture.list_dead_letters().await.len();
        assert_eq!((fixture.list_sent_requests().len(), letter_count), if has_next_window { (9, 0) } else { (8, 1) });
    }
}

#[tokio::test(start_paused = true)]
async fn call_recovers_from_an_outage_with_the_same_key() {
    let fixture = create_debouncer("retry.attempts = 2").await;
    fixture.set_response(URL, 0, Err(Failure::unavailable("")));
    fixture.start_schedule();
    send_default_call(&fixture).await;
    fixture.advance_clock(5400).await;
    let [letter] = fixture.list_dead_letters().await.try_into().unwrap();

    fixture.set_response(URL, 0, Ok(DeployOutcome::Live));
    fixture.advance_clock(3600).await;
    assert_eq!(
        fixture.list_sent_requests().into_iter().map(|sent| sent.request.idempotency_key).collect::<Vec<_>>(),
        vec![letter.id; 4]
    );
    assert_eq!(fixture.list_dead_letters().await, []);
}

#[tokio::test(start_paused = true)]
async fn recovery_attempts_end_when_the_dead_call_and_its_body_expire() {
    let fixture = create_debouncer("retry = { attempts = 1 }").await;
    fixture.set_response(URL, 0, Err(Failure::unavailable("")));
    fixture.send_debounced_call(build_large_call()).await;
    // The first sweep makes one recovery attempt. By the second, the dead letter has expired.
    for days in [59, 2] {
        fixture.advance_clock(days * 24 * 3600).await;
        fixture.run_sweep().await;
        fixture.advance_clock(60).await;
        assert_eq!(fixture.list_sent_requests().len(), 2);
    }
    assert_eq!(fixture.count_records(&["call#", "blob#"]).await, 0);
    assert_eq!(fixture.list_dead_letters().await, []);
}
