//! A commit's checks in the batch query.

use headsync_source::Check;
use serde::Deserialize;
use serde_json::Value;

use super::connection::Connection;
use crate::checks::{CommitChecks, WorkflowRun};

const ALIAS_PREFIX: &str = "checks";

pub(super) const FRAGMENT: &str = " fragment Checks on Commit { statusCheckRollup { contexts(first: 100) { \
    pageInfo { hasNextPage } nodes { __typename ... on StatusContext { context state } ... on CheckRun { \
    databaseId name status conclusion checkSuite { databaseId status workflowRun { event workflow { databaseId } } } \
    } } } } }";

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Commit {
    /// Null for a commit without checks. It is absent, which is an error, for an object that is not a commit.
    #[serde(deserialize_with = "Option::deserialize")]
    status_check_rollup: Option<Rollup>,
}

#[derive(Deserialize)]
struct Rollup {
    contexts: Connection<Context>,
}

#[derive(Deserialize)]
#[serde(tag = "__typename", rename_all_fields = "camelCase")]
enum Context {
    StatusContext { context: String, state: String },
    CheckRun { database_id: u64, name: String, status: String, conclusion: Option<String>, check_suite: CheckSuite },
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct CheckSuite {
    database_id: u64,
    status: String,
    workflow_run: Option<SuiteRun>,
}

#[derive(Deserialize)]
struct SuiteRun {
    event: String,
    workflow: Workflow,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Workflow {
    database_id: u64,
}

/// The alias of the commit at `index` in a query's `check_commits`.
pub(super) fn format_alias(index: usize) -> String {
    format!("{ALIAS_PREFIX}{index}")
}

pub(super) fn is_alias(field: &str) -> bool {
    field.starts_with(ALIAS_PREFIX)
}

/// `None` unless `commit` has the complete list.
pub(super) fn parse_checks(commit: Value) -> Option<Vec<Check>> {
    let Some(rollup) = serde_json::from_value::<Commit>(commit).ok()?.status_check_rollup else {
        return Some(Vec::new());
    };
    let mut checks = CommitChecks::default();
    for context in rollup.contexts.into_complete_list()? {
        match context {
            Context::StatusContext { context, state } => checks.add_status(context, &state),
            Context::CheckRun { database_id, name, status, conclusion, check_suite } => {
                let CheckSuite { database_id: check_suite_id, status: suite_status, workflow_run } = check_suite;
                checks.add_check_run(database_id, check_suite_id, name, &status, conclusion.as_deref());
                if let Some(SuiteRun { event, workflow }) = workflow_run {
                    let workflow_id = workflow.database_id;
                    checks.add_workflow_run(WorkflowRun {
                        check_suite_id,
                        workflow_id,
                        event,
                        status: Some(suite_status),
                    });
                }
            }
        }
    }
    Some(checks.into_latest_checks())
}
