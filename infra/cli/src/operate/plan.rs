//! `headsync plan`

use anyhow::Result;
use headsync_app::{DeployPlan, PlannedChanges, PlannedRequest, describe_block};
use headsync_model::get_duration_between;
use headsync_source::Change;
use jiff::Timestamp;
use reqwest::Method;

use crate::arguments::SiteSelection;
use crate::output::{escape_text, format_count, format_table};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    selection: SiteSelection,
    /// The two commits or branches to compare. Defaults to the changes that the site has not deployed yet
    #[arg(value_name = "BASE..HEAD")]
    range: Option<String>,
}

pub async fn show_plan(Args { selection, range }: Args) -> Result<()> {
    let client = selection.admin_url.create_client().await?;
    let query = selection.to_query().with_optional("range", range);
    loop {
        match client.call_with_query(Method::GET, &["sites", &selection.site, "plan"], &query).await? {
            DeployPlan::Pending { until } => tokio::time::sleep(get_duration_between(Timestamp::now(), until)).await,
            plan => return selection.format.print(&plan, format_plan),
        }
    }
}

fn format_plan(plan: &DeployPlan) -> String {
    let (changes, effect, table) = match plan {
        DeployPlan::Pending { .. } => return String::new(),
        DeployPlan::Skip(changes) => (changes, "Nothing".into(), String::new()),
        DeployPlan::Blocked(changes) => (changes, "Nothing".into(), format_file_table(changes)),
        DeployPlan::Deploy(changes) => (changes, "One deploy".into(), format_file_table(changes)),
        DeployPlan::Sync(changes) => {
            (changes, format_count(changes.request_count, "request"), format_request_table(changes))
        }
    };
    let text = format!("{} {effect} would run.{}\n\n{table}", format_summary(changes), format_block(changes));
    text.trim_end().into()
}

/// A line that starts with a line feed, or nothing.
fn format_block(changes: &PlannedChanges) -> String {
    let Some(block) = &changes.blocked_by else { return String::new() };
    let command = changes.unblock_command.as_ref().map(|command| format!(" Run `{command}`.")).unwrap_or_default();
    format!("\n{}", escape_text(&format!("{}.{command}", describe_block(block))))
}

fn format_summary(changes: &PlannedChanges) -> String {
    let summary = if let Some(note) = &changes.note {
        escape_text(note)
    } else if let (Some(base), Some(file_count)) = (&changes.base, changes.file_count) {
        format!("{} changed since {}", format_count(file_count, "file"), base.as_short_str())
    } else {
        "there is no base, so everything counts as changed".into()
    };
    format!("At {}: {summary}.", changes.head.as_short_str())
}

fn format_file_table(changes: &PlannedChanges) -> String {
    if changes.files.is_empty() {
        return String::new();
    }
    let rows = changes.files.iter().map(|change| match change {
        Change::Written(path) => ["written".into(), path.clone()],
        Change::Removed(path) => ["removed".into(), path.clone()],
    });
    format_table(["FILE", "PATH"], rows) + &format_remainder(changes.file_count.unwrap_or(0), changes.files.len())
}

fn format_request_table(changes: &PlannedChanges) -> String {
    let rows = changes.requests.iter().enumerate().map(|(index, PlannedRequest { entity, after })| {
        let dependencies: Vec<_> = after.iter().map(|dependency| (dependency + 1).to_string()).collect();
        [(index + 1).to_string(), entity.action.to_string(), entity.to_string(), dependencies.join(" ")]
    });
    format_table(["#", "ACTION", "ENTITY", "AFTER"], rows)
        + &format_remainder(changes.request_count, changes.requests.len())
}

fn format_remainder(total_count: usize, shown_count: usize) -> String {
    match total_count.saturating_sub(shown_count) {
        0 => String::new(),
        omitted_count => format!("\n… and {omitted_count} more."),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn format_json_plan(outcome: &str, requests: Value) -> String {
        let plan = json!({
            "outcome": outcome,
            "base": "a".repeat(40),
            "head": "b".repeat(40),
            "files": [Change::Written("posts/new.md".into()), Change::Removed("posts/old.md".into())],
            "file_count": 5,
            "requests": requests,
            "request_count": 2,
        });
        format_plan(&serde_json::from_value(plan).unwrap())
    }

    #[test]
    fn deploy_plan_lists_files_and_counts_the_omitted_ones() {
        insta::assert_snapshot!(format_json_plan("deploy", json!([])), @r"
        At bbbbbbb: 5 files changed since aaaaaaa. One deploy would run.

        FILE     PATH
        written  posts/new.md
        removed  posts/old.md
        … and 3 more.
        ");
    }

    #[test]
    fn blocked_plan_names_the_block_and_lists_the_waiting_files() {
        let plan = json!({
            "outcome": "blocked", "base": "a".repeat(40), "head": "b".repeat(40),
            "files": [Change::Written("posts/new.md".into())], "file_count": 1, "requests": [], "request_count": 0,
            "blocked_by": { "sha": "b".repeat(40), "tag": "v2\u{202e}", "gate": "approval", "detail": "not approved" },
            "unblock_command": "headsync approve docs bbbbbbbbbbbb",
        });
        insta::assert_snapshot!(format_plan(&serde_json::from_value(plan).unwrap()), @r"
        At bbbbbbb: 1 file changed since aaaaaaa. Nothing would run.
        v2\u{202e} (bbbbbbb) is blocked: not approved. Run `headsync approve docs bbbbbbbbbbbb`.

        FILE     PATH
        written  posts/new.md
        ");
    }

    #[test]
    fn sync_plan_numbers_requests_from_one() {
        let requests = json!([
            { "kind": "author", "keys": { "name": "ada" }, "action": "upsert", "after": [] },
            { "kind": "post", "keys": { "slug": "old" }, "action": "delete", "after": [0] },
        ]);
        insta::assert_snapshot!(format_json_plan("sync", requests), @r"
        At bbbbbbb: 5 files changed since aaaaaaa. 2 requests would run.

        #  ACTION  ENTITY           AFTER
        1  upsert  author name=ada
        2  delete  post slug=old    1
        ");
    }
}
