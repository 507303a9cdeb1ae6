//! Behaviour at AWS's limits on throughput and on the size of a response.

use std::collections::BTreeSet;

use headsync_app::{Scope, SiteState};
use headsync_model::Failure;
use headsync_simulator::simulation::{Quotas, TOKEN_CONFIG, format_site};
use headsync_targets::DeployOutcome;

use crate::fixture::{DOCS, Fixture};

const NO_WRITES: Quotas = Quotas { table_write_units: 0.0, ..Quotas::DEFAULT_ACCOUNT };

#[tokio::test(start_paused = true)]
async fn outcome_of_a_call_waits_for_a_throttled_store() {
    let fixture = Fixture::with_docs_site("debounce = '0s'\nretry = { attempts = 1 }").await;
    fixture.enable_quotas(Quotas::DEFAULT_ACCOUNT);
    fixture.set_response("docs", 5, Ok(DeployOutcome::Live));
    fixture.push_and_deliver(DOCS).await;
    fixture.advance_clock(3).await;
    assert_eq!(fixture.list_calls().len(), 1);

    fixture.enable_quotas(NO_WRITES);
    fixture.advance_clock(50).await;
    fixture.enable_quotas(Quotas::DEFAULT_ACCOUNT);
    fixture.advance_clock(5).await;
    assert_eq!(fixture.get_only_status().await.state, SiteState::Live);
    assert_eq!(fixture.list_calls().len(), 1);
}

/// No schedule runs, so only the message can complete the deploy.
#[tokio::test(start_paused = true)]
async fn message_outlasts_an_hour_of_throttling() {
    let fixture = Fixture::with_docs_site("retry = { attempts = 1 }").await;
    fixture.enable_quotas(Quotas::DEFAULT_ACCOUNT);
    let head = fixture.push_and_deliver(DOCS).await;
    fixture.enable_quotas(NO_WRITES);
    fixture.advance_clock(3600).await;
    fixture.enable_quotas(Quotas::DEFAULT_ACCOUNT);
    fixture.advance_clock(120).await;
    assert_eq!(fixture.list_deployed_commits(), [head]);
    assert_eq!(fixture.lock_state().usage.dead_lettered_messages, 0);
}

#[tokio::test(start_paused = true)]
async fn page_of_dead_letters_is_bounded_in_bytes() {
    const REPO_COUNT: usize = 200;
    let fixture = Fixture::new();
    for index in 0..REPO_COUNT {
        fixture.create_repo(&format!("acme/site-{index}"));
    }
    // JSON escapes each of these characters as six bytes.
    fixture.set_response("fleet", 1, Err(Failure::permanent("\u{1}".repeat(1000))));
    fixture
        .apply_and_converge(&format!("{TOKEN_CONFIG}{}", format_site("fleet", "acme/*", "first_sight = 'deploy'")))
        .await;

    let mut ids = BTreeSet::new();
    let mut page_count = 0;
    let mut cursor: Option<String> = None;
    while page_count == 0 || cursor.is_some() {
        let letters = &fixture.app().dead_letters;
        let page = letters
            .list_letters(&Scope::UNRESTRICTED, &Default::default(), cursor.as_deref(), usize::MAX)
            .await
            .unwrap();
        assert!(serde_json::to_vec(&page).unwrap().len() < 1_100_000);
        ids.extend(page.items.into_iter().map(|letter| letter.id));
        cursor = page.next;
        page_count += 1;
    }
    assert_eq!((ids.len(), page_count), (REPO_COUNT, 2));
}
