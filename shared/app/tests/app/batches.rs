//! The worker's handling of a batch of messages.

use std::sync::Mutex;
use std::time::Duration;

use headsync_app::{Batch, MessageHandler, handle_batch};
use headsync_model::{QueueMessage, StoreError, SweepCycle, Task};
use headsync_storage::{Error, QueueError};
use tokio::time::{Instant, sleep};

const FUNCTION_TIMEOUT: Duration = Duration::from_secs(330);

/// Runs each task for the seconds that `get_outcome` returns, and logs what happens to the messages.
struct ScriptedBatch {
    bodies: Vec<String>,
    get_outcome: fn(&Task) -> (u64, Result<(), StoreError>),
    started_at: Instant,
    log: Mutex<Vec<String>>,
}

impl ScriptedBatch {
    fn new(tasks: impl IntoIterator<Item = Task>, get_outcome: fn(&Task) -> (u64, Result<(), StoreError>)) -> Self {
        let bodies = tasks.into_iter().map(|task| serde_json::to_string(&QueueMessage::from(task)).unwrap()).collect();
        Self { bodies, get_outcome, started_at: Instant::now(), log: Mutex::default() }
    }

    fn log_event(&self, event: &str) {
        self.log.lock().unwrap().push(format!("{}s {event}", self.started_at.elapsed().as_secs()));
    }

    /// Returns the failed indexes and the log.
    async fn run_batch(self) -> (Vec<usize>, Vec<String>) {
        let failures = handle_batch(&self, &self, FUNCTION_TIMEOUT).await;
        self.log_event("end");
        (failures, self.log.into_inner().unwrap())
    }
}

impl MessageHandler for ScriptedBatch {
    async fn handle_message(&self, message: &QueueMessage) -> Result<(), Error> {
        let (seconds, result) = (self.get_outcome)(&message.task);
        sleep(Duration::from_secs(seconds)).await;
        Ok(result?)
    }

    async fn get_sync_width(&self, _: &Task) -> Option<u32> {
        None
    }

    async fn requeue_message(&self, _: QueueMessage, _: Duration) -> Result<(), QueueError> {
        self.log_event("requeue");
        Ok(())
    }
}

impl Batch for ScriptedBatch {
    fn list_bodies(&self) -> Vec<&str> {
        self.bodies.iter().map(String::as_str).collect()
    }

    async fn delete_message(&self, index: usize) {
        self.log_event(&format!("delete {index}"));
    }

    async fn release_message(&self, index: usize) {
        self.log_event(&format!("release {index}"));
    }
}

/// Each repo's poll takes as many seconds as its id.
async fn poll_repos<const COUNT: usize>(repos: [u64; COUNT]) -> (Vec<usize>, Vec<String>) {
    let get_outcome = |task: &Task| (if let Task::PollRepo { repo } = task { *repo } else { 0 }, Ok(()));
    ScriptedBatch::new(repos.map(|repo| Task::PollRepo { repo }), get_outcome).run_batch().await
}

#[tokio::test(start_paused = true)]
async fn fast_batch_leaves_its_deletions_to_lambda() {
    assert_eq!(poll_repos([0, 1, 1]).await.1, ["1s end"]);
}

#[tokio::test(start_paused = true)]
async fn slow_repo_does_not_block_the_other_groups_of_its_batch() {
    let (failures, log) = poll_repos([1, 60, 1, 5]).await;
    assert!(failures.is_empty());
    assert_eq!(log, ["2s delete 0", "2s delete 2", "5s delete 3", "60s end"]);
}

#[tokio::test(start_paused = true)]
async fn only_the_unfinished_task_fails_at_the_function_timeout() {
    let (failures, log) = poll_repos([1, 400]).await;
    assert_eq!(failures, [1]);
    assert_eq!(log, ["2s delete 0", "320s release 1", "320s end"]);
}

#[tokio::test(start_paused = true)]
async fn ten_slow_sweeps_do_not_exceed_the_function_timeout() {
    let sweeps = (0..10).map(|shard| Task::SweepShards { shards: shard..shard + 1, cycle: SweepCycle::default() });
    let (failures, log) = ScriptedBatch::new(sweeps, |_| (100, Ok(()))).run_batch().await;
    assert!(failures.is_empty());
    assert_eq!(log.iter().filter(|event| *event == "10s requeue").count(), 8);
    assert_eq!(log.last().unwrap(), "100s end");
}

#[tokio::test(start_paused = true)]
async fn throttled_task_is_enqueued_again_and_any_other_error_fails_its_message() {
    let get_outcome = |task: &Task| match task {
        Task::Reconcile => (0, Err(StoreError::Throttled("Read config".into()))),
        _ => (1, Err(StoreError::Unavailable("500".into()))),
    };
    let mut batch = ScriptedBatch::new([Task::Reconcile, Task::PollRepo { repo: 1 }], get_outcome);
    batch.bodies.push("not JSON".into());
    let (mut failures, mut log) = batch.run_batch().await;
    failures.sort_unstable();
    log.sort();
    assert_eq!(failures, [1, 2]);
    assert_eq!(log, ["0s release 2", "0s requeue", "1s end", "1s release 1"]);
}
