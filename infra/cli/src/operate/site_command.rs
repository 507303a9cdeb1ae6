//! `headsync pause`, `pin`, `approve`, `rollback`, `resume`, `redeploy` and `cancel`

use anyhow::{Result, bail};
use headsync_app::{CommandFailure, CommandResults, SiteStatus};
use reqwest::Method;

use super::status::format_site_table;
use crate::arguments::SiteSelection;
use crate::client::{AdminClient, Query};
use crate::output::format_commit;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    selection: SiteSelection,
    /// The reason, which is recorded in the site's history
    #[arg(long, short, value_name = "TEXT")]
    message: Option<String>,
}

/// `parameters` are those that only the command `name` takes.
pub async fn send_site_command(name: &str, args: Args, parameters: Query) -> Result<()> {
    send_and_print(name, args, parameters, format_site_table).await
}

pub async fn roll_back_site(args: Args) -> Result<()> {
    let cli_arguments = args.selection.format_cli_arguments();
    send_and_print("rollback", args, Query::default(), |rows| format_rollback(rows, &cli_arguments)).await
}

fn format_rollback(rows: &[SiteStatus], cli_arguments: &str) -> String {
    let commit = format_commit(rows.first().and_then(|row| row.desired.as_ref()));
    format!(
        "{}\n\nPinned to {commit}. No push is deployed until you run `headsync resume {cli_arguments}`.\n\
         Another `headsync rollback {cli_arguments}` goes further back.",
        format_site_table(rows)
    )
}

/// Without `--repo` or `--pr`, the command applies to every repo of the site.
async fn send_and_print(
    name: &str,
    Args { selection, message }: Args,
    parameters: Query,
    format_rows: impl FnOnce(&[SiteStatus]) -> String,
) -> Result<()> {
    let client = selection.admin_url.create_client().await?;
    let query = selection
        .to_query()
        .with_all(parameters)
        .with_optional("by", std::env::var("USER").ok())
        .with_optional("reason", message);
    if !selection.is_whole_site() {
        let status = client.call_with_query(Method::POST, &["sites", &selection.site, name], &query).await?;
        return selection.format.print(&[status][..], format_rows);
    }

    let mut statuses = Vec::new();
    let mut failures = Vec::new();
    let result = send_to_all_repos(&client, &selection.site, name, &query, &mut statuses, &mut failures).await;
    // If a later page failed, the earlier pages have still taken effect.
    if !statuses.is_empty() {
        selection.format.print(&statuses[..], format_rows)?;
    }
    result?;
    check_failures(statuses.len(), &failures)
}

async fn send_to_all_repos(
    client: &AdminClient,
    site: &str,
    command_name: &str,
    query: &Query,
    statuses: &mut Vec<SiteStatus>,
    failures: &mut Vec<CommandFailure>,
) -> Result<()> {
    let path = ["sites", site, "repos", command_name];
    let mut cursor = None;
    loop {
        let page_query = query.clone().with_optional("after", cursor);
        let page: CommandResults = client.call_with_query(Method::POST, &path, &page_query).await?;
        statuses.extend(page.items);
        failures.extend(page.failures);
        cursor = page.next;
        if cursor.is_none() {
            return Ok(());
        }
    }
}

fn check_failures(success_count: usize, failures: &[CommandFailure]) -> Result<()> {
    let mut errors: Vec<_> = failures.iter().map(|failure| failure.error.as_str()).collect();
    errors.dedup();
    match failures {
        [] => Ok(()),
        [failure] if success_count == 0 => bail!("{}", failure.error),
        _ => bail!("{} of {} repos failed: {}", failures.len(), failures.len() + success_count, errors.join("; ")),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn create_failures(errors: &[&str]) -> Vec<CommandFailure> {
        let values = errors.iter().map(|error| serde_json::json!({ "repo_id": 1, "error": error }));
        serde_json::from_value(values.collect()).unwrap()
    }

    #[test]
    fn error_counts_the_repos_only_if_there_are_several() {
        assert!(check_failures(2, &[]).is_ok());
        assert_eq!(check_failures(0, &create_failures(&["paused"])).unwrap_err().to_string(), "paused");
        let error = check_failures(1, &create_failures(&["paused", "paused", "corrupt"])).unwrap_err();
        assert_eq!(error.to_string(), "3 of 4 repos failed: paused; corrupt");
    }
}
