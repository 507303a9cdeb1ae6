//! The routes for check runs, workflow runs and commit statuses.

use axum::response::Response;
use serde_json::json;

use crate::github::commit_checks::Suite;
use crate::github::http::{Request, deny_permission, respond_with_conditional_page};
use crate::github::state::State;

/// `resource` is `check-runs`, `status`, or else `runs` for the workflow runs.
pub(crate) fn handle_request(state: &State, request: &Request, id: u64, sha: &str, resource: &str) -> Response {
    let checks = state.repos[&id].checks.get(sha).cloned().unwrap_or_default();
    let describe_suite = |(index, suite): (usize, &Suite)| {
        json!({
            "check_suite_id": index + 1, "workflow_id": checks.get_workflow_id(suite), "event": suite.event,
            "status": checks.get_suite_status(index),
        })
    };
    let (permission, key, items): (_, _, Vec<_>) = match resource {
        "check-runs" => {
            let runs = checks.runs.iter().enumerate().rev();
            ("checks", "check_runs", runs.map(|(index, run)| run.to_json(index, sha)).collect())
        }
        "status" => {
            let statuses = checks.statuses.iter().map(|(context, state)| json!({ "context": context, "state": state }));
            ("statuses", "statuses", statuses.collect())
        }
        _ => ("actions", "workflow_runs", checks.suites.iter().enumerate().rev().map(describe_suite).collect()),
    };
    deny_permission(state, permission).unwrap_or_else(|| {
        respond_with_conditional_page(state, request, &items, |page| json!({ "total_count": items.len(), key: page }))
    })
}
