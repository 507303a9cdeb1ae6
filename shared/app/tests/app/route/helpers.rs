//! Helpers for the routing tests.

use headsync_app::ReceiveOutcome;
use headsync_router::EventStatus;

use crate::fixture::Fixture;

pub const ROUTER: &str = "[router]\nrules = 'r'\nretry.attempts = 2\n";

pub async fn create_router(rules: &str) -> Fixture {
    let fixture = Fixture::new();
    fixture.apply_config_with_rules(ROUTER, Some(rules)).await;
    fixture
}

pub async fn route_numbered_webhook(fixture: &Fixture, number: usize) -> ReceiveOutcome {
    fixture
        .route_webhook(&number.to_string(), &format!(r#"{{"n": {number}, "url": "http://theirs.example/"}}"#))
        .await
        .unwrap()
}

pub async fn list_events(fixture: &Fixture, queue: &str) -> Vec<EventStatus> {
    fixture.app().events.list_events(queue, None, usize::MAX).await.unwrap().items
}

pub fn list_sent_urls(fixture: &Fixture) -> Vec<String> {
    fixture.list_sent_requests().into_iter().map(|sent| sent.url).collect()
}

/// The `n` of each request that the queue `q` has sent.
pub fn list_queued_numbers(fixture: &Fixture) -> Vec<usize> {
    list_sent_urls(fixture).iter().filter_map(|url| url.strip_prefix("http://q/")?.parse().ok()).collect()
}
