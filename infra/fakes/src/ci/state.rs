//! The state of the fake CI server.

use std::collections::BTreeMap;

use jiff::Timestamp;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum JobStatus {
    Queued,
    Running,
    Succeeded,
    Failed,
    Cancelled,
    Skipped,
    /// Deleted, or lost in a restart.
    Deleted,
}

/// A job's id is its index in [`CiState::jobs`]. Tests change its status directly.
#[derive(Clone, Debug)]
pub struct Job {
    pub variables: BTreeMap<String, String>,
    pub status: JobStatus,
    /// The id of the job's Jenkins queue item. It equals the index until a test lowers `next_queue_id`.
    pub queue_id: usize,
    /// Whether Jenkins still has the job's queue item.
    pub has_queue_item: bool,
    pub created_at: Timestamp,
}

#[derive(Default)]
pub struct CiState {
    pub jobs: Vec<Job>,
    pub next_queue_id: usize,
    pub request_count: usize,
    /// The parameters that the Jenkins job declares.
    pub jenkins_parameters: Vec<&'static str>,
    pub forbids_pipeline_variables: bool,
    /// GitLab refuses new pipelines with this status, as its rate limit does.
    pub rate_limit_status: Option<u16>,
}

impl CiState {
    /// Returns the job's index.
    pub(crate) fn start_job(&mut self, variables: BTreeMap<String, String>) -> usize {
        let queue_id = self.next_queue_id;
        let created_at = Timestamp::now();
        self.jobs.push(Job { variables, status: JobStatus::Queued, queue_id, has_queue_item: true, created_at });
        self.next_queue_id += 1;
        self.jobs.len() - 1
    }
}
