//! The store's size is bounded.

use headsync_app::TriggerTiming;
use headsync_debouncer::CallRequest;
use headsync_simulator::simulation::{TOKEN_CONFIG, format_site};

use crate::fixture::Fixture;

#[tokio::test(start_paused = true)]
async fn permanent_storage_does_not_grow_under_steady_load() {
    let fixture = Fixture::new();
    fixture.create_repo("acme/docs");
    let docs = format_site(
        "docs",
        "acme/docs",
        "previews = true\npaths = ['docs']\nreport.as = 'deployment'\nlimit.concurrency = 2",
    );
    let config = format!("{TOKEN_CONFIG}[router]\nrules = 'r'\n[call]\ntoken.env = 'UNUSED'\n{docs}");
    fixture.apply_config_with_rules(&config, Some("POST http://a/\nENQUEUE q\n\nQUEUE q {\n  POST http://b/\n}")).await;
    fixture.start_schedule();
    fixture.advance_clock(60).await;

    let mut permanent_sizes = Vec::new();
    for iteration in 1..=60 {
        fixture.push_files_and_deliver(&[format!("docs/{iteration}")]).await;
        fixture.deliver_and_wait(fixture.push_to_pull(iteration, &["docs/draft"])).await;
        fixture.deliver_and_wait(fixture.edit_pull(iteration, |_, pull| pull.is_open = false)).await;
        fixture.route_webhook(&iteration.to_string(), "{}").await.unwrap();
        let destination = format!("https://ci.example/{iteration}");
        fixture.send_debounced_call(CallRequest { destination, ..Default::default() }).await.unwrap();
        fixture.send_trigger("docs", &iteration.to_string(), TriggerTiming::Debounced).await;
        fixture.advance_clock(300).await;
        permanent_sizes.push(fixture.store.measure_size().permanent);
    }
    assert!(fixture.list_calls().len() >= 180 && fixture.list_sent_requests().len() == 180);
    let [early, late] = [&permanent_sizes[..30], &permanent_sizes[30..]].map(|half| *half.iter().max().unwrap());
    assert!(late < early + 200, "{permanent_sizes:?}");
}
