//! The queue's messages. The serialized names are part of format 1.

use std::ops::Range;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::event_id::EventId;
use crate::ids::{InstallationId, RepoId};
use crate::notification_id::NotificationId;
use crate::rollout_id::RolloutId;
use crate::sweep_cycle::SweepCycle;

/// Identifies work, and carries no state: the handler reads that from the store.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(tag = "task")]
pub enum Task {
    #[serde(rename = "observe")]
    PollRepo { repo: RepoId },
    #[serde(rename = "pull")]
    PollPullRequest { repo: RepoId, number: u64 },
    #[serde(rename = "drive")]
    AdvanceRollout(RolloutId),
    #[serde(rename = "admit")]
    GrantPermits {
        #[serde(rename = "gate")]
        limiter: u64,
    },
    #[serde(rename = "report")]
    PublishStatus(RolloutId),
    #[serde(rename = "fire")]
    SendCall { window: String },
    #[serde(rename = "notify")]
    SendNotification(NotificationId),
    #[serde(rename = "route")]
    RouteEvent(EventId),
    #[serde(rename = "drain")]
    AdvanceQueue { queue: String },
    #[serde(rename = "bind")]
    BindSite { site: String },
    #[serde(rename = "inventory")]
    RefreshInstallation { installation: InstallationId },
    #[serde(rename = "poll_recent_pushes")]
    PollRecentPushes { installation: InstallationId },
    #[serde(rename = "sweep")]
    SweepShards {
        shards: Range<u64>,
        #[serde(rename = "round")]
        cycle: SweepCycle,
    },
    #[serde(rename = "reconcile")]
    Reconcile,
}

impl Task {
    /// Of the tasks with equal keys, only the latest has to run.
    pub fn get_coalescing_key(&self) -> Self {
        match self {
            Self::SweepShards { shards, .. } => {
                Self::SweepShards { shards: shards.clone(), cycle: SweepCycle::default() }
            }
            task => task.clone(),
        }
    }
}

/// The body of every queue message.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct QueueMessage {
    #[serde(flatten)]
    pub task: Task,
    /// If the message is a timer, the deadline that it was set for.
    #[serde(rename = "at", default, skip_serializing_if = "Option::is_none")]
    pub timer: Option<Timestamp>,
}

impl From<Task> for QueueMessage {
    fn from(task: Task) -> Self {
        Self { task, timer: None }
    }
}
