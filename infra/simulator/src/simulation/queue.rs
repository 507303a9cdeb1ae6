//! The sending side of the three SQS queues.

use std::sync::{Arc, Weak};
use std::time::Duration;

use async_trait::async_trait;
use headsync_app::App;
use headsync_model::{QueueMessage, RepoId, Task};
use headsync_storage::{MAX_MESSAGE_DELAY, Queue, QueueError};
use tokio::time::sleep;

use crate::simulation::environment::Environment;
use crate::simulation::lambda::Function;
use crate::simulation::mapping::{Mapping, Message};
use crate::simulation::quotas::Resource;

pub struct SimulatedQueue {
    environment: Environment,
    observe: Arc<Mapping>,
    drive: Arc<Mapping>,
    route: Arc<Mapping>,
}

impl SimulatedQueue {
    pub(super) fn new(environment: &Environment, worker: &Weak<Function<App>>) -> Self {
        Self {
            environment: environment.clone(),
            observe: Mapping::new(environment, worker.clone(), |quotas| quotas.max_workers),
            drive: Mapping::new(environment, worker.clone(), |quotas| quotas.max_workers),
            route: Mapping::new(environment, worker.clone(), |quotas| quotas.max_route_workers),
        }
    }

    async fn send_message(
        &self,
        mapping: &Arc<Mapping>,
        message: QueueMessage,
        delay: Duration,
        group: Option<RepoId>,
    ) -> Result<(), QueueError> {
        let environment = &self.environment;
        environment.maybe_crash().await;
        sleep(environment.draw_millis(8..20)).await;
        if environment.draw_fault(|faults| faults.send_failed)
            || group.is_some() && environment.admit_request(Resource::FifoQueue).is_err()
        {
            return Err(QueueError("throttled".into()));
        }
        {
            let usage = &mut environment.lock_state().usage;
            if group.is_some() {
                usage.fifo_messages += 1;
            } else {
                usage.standard_messages += 1;
            }
            usage.repo_messages += u64::from(matches!(message.task, Task::PollRepo { .. } | Task::AdvanceRollout(_)));
        }
        let copy_count = usize::from(!environment.draw_fault(|faults| faults.message_lost))
            + usize::from(environment.draw_fault(|faults| faults.message_repeated));
        for _ in 0..copy_count {
            let latency = if environment.draw_fault(|faults| faults.message_delayed) {
                environment.draw_millis(0..45_000)
            } else {
                environment.draw_millis(10..60)
            };
            let group = group.filter(|_| !environment.draw_fault(|faults| faults.group_shared));
            let body = serde_json::to_string(&message).expect("a message has only string keys");
            let (environment, mapping) = (environment.clone(), mapping.clone());
            tokio::spawn(async move {
                sleep(delay + latency).await;
                while environment.lock_state().faults.workers_stopped {
                    sleep(Duration::from_secs(5)).await;
                }
                mapping.add_message(Message { body, group, receive_count: 0 });
            });
        }
        environment.maybe_crash().await;
        Ok(())
    }
}

#[async_trait]
impl Queue for SimulatedQueue {
    async fn send_repo_poll(&self, repo: RepoId) -> Result<(), QueueError> {
        self.send_message(&self.observe, Task::PollRepo { repo }.into(), Duration::ZERO, Some(repo)).await
    }

    async fn send(&self, message: QueueMessage, delay: Duration) -> Result<(), QueueError> {
        assert!(delay <= MAX_MESSAGE_DELAY, "SQS would refuse a delay of {delay:?}");
        let whole_seconds = delay.as_secs() + u64::from(delay.subsec_nanos() > 0);
        // As in `shared/aws/src/sqs.rs`.
        let mapping = match message.task {
            Task::RouteEvent(_) | Task::SendCall { .. } | Task::SendNotification(_) => &self.route,
            _ => &self.drive,
        };
        self.send_message(mapping, message, Duration::from_secs(whole_seconds), None).await
    }
}
