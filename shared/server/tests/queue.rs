#![cfg(test)]

use std::sync::Arc;
use std::time::Duration;

use headsync_model::ROOT_INSTALLATION;
use headsync_server::LocalQueue;
use headsync_simulator::simulation::{ScriptedResponse, Simulation, TOKEN_CONFIG, format_site};
use headsync_storage::Queue;
use headsync_targets::DeployOutcome;
use jiff::SignedDuration;
use serde_json::json;
use tokio_util::sync::CancellationToken;

#[tokio::test(start_paused = true)]
async fn sweep_messages_that_arrive_during_a_sweep_coalesce_into_one_run() {
    let simulation = Simulation::new(1, &[SignedDuration::ZERO]);
    simulation.lock_state().github.create_repo("acme/docs", ROOT_INSTALLATION);
    simulation.apply_config(&format!("{TOKEN_CONFIG}{}", format_site("docs", "acme/docs", ""))).await;
    let schedule = simulation.start_schedule();
    simulation.advance_clock(90).await;
    schedule.abort();
    simulation.lock_state().github.requests = Some(Vec::new());

    let (queue, worker) = LocalQueue::new();
    let queue = Arc::new(queue);
    tokio::spawn(worker.run(Arc::new(simulation.create_app_with_queue(queue.clone())), CancellationToken::new()));
    for number in 1..=8 {
        let cycle = json!({ "number": number, "is_asked": false });
        let message = json!({ "task": "sweep", "shards": { "start": 0, "end": 1 }, "round": cycle });
        queue.send(serde_json::from_value(message).unwrap(), Duration::ZERO).await.unwrap();
    }
    simulation.advance_clock(30).await;
    assert_eq!(simulation.lock_state().github.requests.take().unwrap().len(), 2);
}

#[tokio::test(start_paused = true)]
async fn events_that_wait_for_memory_do_not_start_after_a_stop() {
    let simulation = Simulation::new(1, &[SignedDuration::ZERO]);
    simulation.apply_config_with_rules("[router]\nrules = 'rules'", Some("POST http://destination.invalid/")).await;
    let response = ScriptedResponse { duration: Duration::from_secs(20), result: Ok(DeployOutcome::Live) };
    simulation.lock_state().targets.scripted_responses.insert("http://destination.invalid/".into(), response);
    simulation.lock_state().faults.workers_stopped = true;
    // Three bodies of this size fit in the payload budget.
    let body = json!({ "padding": "x".repeat(10 << 20) }).to_string();
    for index in 0..5 {
        simulation.route_webhook(&index.to_string(), &body).await.unwrap();
    }

    let (queue, worker) = LocalQueue::new();
    let queue = Arc::new(queue);
    let app = Arc::new(simulation.create_app_with_queue(queue.clone()));
    for message in app.recovery.list_timers().await.unwrap() {
        queue.send(message, Duration::ZERO).await.unwrap();
    }
    let stop = CancellationToken::new();
    let worker_task = tokio::spawn(worker.run(Arc::clone(&app), stop.clone()));
    simulation.advance_clock(10).await;
    stop.cancel();
    worker_task.await.unwrap();
    assert_eq!(simulation.lock_state().targets.requests.len(), 3);

    // The other two events hold no lease, so the next server sends them immediately.
    let restarted_app = simulation.create_app_with_queue(queue);
    for message in restarted_app.recovery.list_timers().await.unwrap() {
        restarted_app.dispatcher.handle_message(&message).await.unwrap();
    }
    assert_eq!(simulation.lock_state().targets.requests.len(), 5);
}
