//! Pipelines, with their jobs and external statuses.

use std::collections::BTreeMap;

/// The id of a pipeline or a status is its index plus one.
#[derive(Default)]
pub(super) struct Pipelines {
    pub pipelines: Vec<Pipeline>,
    statuses: Vec<Status>,
}

pub(super) struct Pipeline {
    pub sha: String,
    pub source: String,
}

pub(super) struct Status {
    pub pipeline_index: usize,
    pub name: String,
    pub state: String,
    pub allows_failure: bool,
    pub is_external: bool,
}

impl Pipelines {
    pub fn add_pipeline(&mut self, sha: &str, source: &str) -> usize {
        self.pipelines.push(Pipeline { sha: sha.into(), source: source.into() });
        self.pipelines.len() - 1
    }

    /// Adds a job to the newest pipeline of `sha`. An earlier job of that `name` counts as retried.
    pub fn add_job(&mut self, sha: &str, name: &str, state: &str, allows_failure: bool) {
        let pipeline_index = self.require_pipeline(sha, "push");
        let (name, state) = (name.into(), state.into());
        self.statuses.push(Status { pipeline_index, name, state, allows_failure, is_external: false });
    }

    pub fn add_external_status(&mut self, sha: &str, name: &str, state: &str) {
        let pipeline_index = self.require_pipeline(sha, "external");
        let (name, state) = (name.into(), state.into());
        self.statuses.push(Status { pipeline_index, name, state, allows_failure: false, is_external: true });
    }

    /// The latest state for each name.
    pub fn get_states(&self, sha: &str) -> BTreeMap<String, String> {
        self.iter_statuses(sha).map(|(_, status)| (status.name.clone(), status.state.clone())).collect()
    }

    fn require_pipeline(&mut self, sha: &str, source: &str) -> usize {
        let index = self.pipelines.iter().rposition(|pipeline| pipeline.sha == sha);
        index.unwrap_or_else(|| self.add_pipeline(sha, source))
    }

    pub fn iter_statuses(&self, sha: &str) -> impl Iterator<Item = (usize, &Status)> {
        self.statuses.iter().enumerate().filter(move |(_, status)| self.pipelines[status.pipeline_index].sha == sha)
    }
}
