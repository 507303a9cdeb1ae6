//! The check runs, workflow runs and statuses of a commit.

use std::collections::BTreeMap;

use serde_json::{Value, json};

/// The checks of one commit. The id of a suite or a run is its index plus one.
#[derive(Clone, Debug, Default)]
pub(crate) struct CommitChecks {
    pub suites: Vec<Suite>,
    pub runs: Vec<CheckRun>,
    /// The latest state of each context.
    pub statuses: BTreeMap<String, String>,
}

/// One run of a workflow.
#[derive(Clone, Debug)]
pub(crate) struct Suite {
    pub workflow: String,
    pub event: String,
    pub has_unstarted_jobs: bool,
}

#[derive(Clone, Debug)]
pub(crate) struct CheckRun {
    pub suite_index: usize,
    pub name: String,
    /// `queued`, `in_progress`, or a conclusion.
    pub state: String,
}

impl CheckRun {
    pub fn get_conclusion(&self) -> Option<&str> {
        Some(self.state.as_str()).filter(|state| !matches!(*state, "queued" | "in_progress"))
    }

    pub fn get_status(&self) -> &str {
        if self.get_conclusion().is_some() { "completed" } else { &self.state }
    }

    pub fn to_json(&self, index: usize, sha: &str) -> Value {
        json!({
            "id": index + 1, "name": self.name, "head_sha": sha, "status": self.get_status(),
            "conclusion": self.get_conclusion(), "check_suite": { "id": self.suite_index + 1 },
            "app": { "slug": "github-actions" },
        })
    }
}

impl CommitChecks {
    pub fn add_suite(&mut self, workflow: &str, event: &str) -> usize {
        self.suites.push(Suite { workflow: workflow.into(), event: event.into(), has_unstarted_jobs: false });
        self.suites.len() - 1
    }

    /// The index of the latest suite of `workflow`, which is created if there is none.
    pub fn require_suite(&mut self, workflow: &str) -> usize {
        let index = self.suites.iter().rposition(|suite| suite.workflow == workflow);
        index.unwrap_or_else(|| self.add_suite(workflow, "push"))
    }

    pub fn get_workflow_id(&self, suite: &Suite) -> usize {
        self.suites.iter().take_while(|other| other.workflow != suite.workflow).count() + 1
    }

    pub fn get_suite_status(&self, suite_index: usize) -> &'static str {
        let runs = self.runs.iter().filter(|run| run.suite_index == suite_index);
        let latest_runs: BTreeMap<_, _> = runs.map(|run| (&run.name, run)).collect();
        let is_running = latest_runs.values().any(|run| run.get_conclusion().is_none());
        if is_running || self.suites[suite_index].has_unstarted_jobs { "in_progress" } else { "completed" }
    }

    /// The nodes of GraphQL's `statusCheckRollup.contexts`, each with the permission that it needs.
    pub fn list_graphql_contexts(&self) -> Vec<(&'static str, Value)> {
        let runs = self.runs.iter().enumerate().map(|(index, run)| {
            let suite = &self.suites[run.suite_index];
            let node = json!({
                "__typename": "CheckRun", "databaseId": index + 1, "name": run.name,
                "status": run.get_status().to_uppercase(), "conclusion": run.get_conclusion().map(str::to_uppercase),
                "checkSuite": {
                    "databaseId": run.suite_index + 1, "status": self.get_suite_status(run.suite_index).to_uppercase(),
                    "workflowRun": { "event": suite.event, "workflow": { "databaseId": self.get_workflow_id(suite) } },
                },
            });
            ("checks", node)
        });
        let statuses = self.statuses.iter().map(|(context, state)| {
            ("statuses", json!({ "__typename": "StatusContext", "context": context, "state": state.to_uppercase() }))
        });
        runs.chain(statuses).collect()
    }
}
