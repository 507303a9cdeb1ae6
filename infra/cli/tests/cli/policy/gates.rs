//! Assertions on the gate that blocks a commit.

use serde_json::Value;

use crate::harness::Project;

/// Waits until `gate` blocks `sha` at `site` with a detail that contains `cause`, and returns `blocked_by`.
pub async fn wait_for_block(project: &Project, site: &str, sha: &str, gate: &str, cause: &str) -> Value {
    let is_blocked = |row: &Value| {
        let block = &row["blocked_by"];
        let has_cause = block["detail"].as_str().is_some_and(|detail| detail.contains(cause));
        row["state"] == "blocked" && block["sha"] == sha && block["gate"] == gate && has_cause
    };
    project.wait_for_row(site, is_blocked).await["blocked_by"].take()
}

/// Asserts that `status`, `why` and `plan` print the commit and the detail of `block`.
pub async fn assert_commands_name_block(project: &Project, site: &str, block: &Value) {
    let [sha, detail] = ["sha", "detail"].map(|field| block[field].as_str().unwrap());
    for command in ["status", "why", "plan"] {
        let output = project.run_command(&format!("{command} {site}")).await;
        assert!(output.contains(&sha[..7]) && output.contains(detail), "`{command}` does not name {block}:\n{output}");
    }
}
