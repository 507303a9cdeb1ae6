//! `headsync dead`

use anyhow::{Result, ensure};
use clap::builder::PossibleValuesParser;
use headsync_app::{DeadLetter, DeadLetterKind, MAX_SELECTED_LETTERS, Page, RetryResult};
use reqwest::Method;

use crate::arguments::{AdminUrl, OutputFormat};
use crate::client::{AdminClient, Query};
use crate::output::{abbreviate_sha, escape_text, format_table, format_time};

const NO_DEAD_LETTERS: &str = "No dead letters.";

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    action: Action,
    #[command(flatten)]
    admin_url: AdminUrl,
}

#[derive(clap::Subcommand)]
enum Action {
    /// List the dead letters, oldest first
    List {
        #[command(flatten)]
        filter: Filter,
        #[command(flatten)]
        format: OutputFormat,
    },
    /// Retry dead letters with a reset attempt count. A retried deploy uses the current HEAD of its branch
    #[command(group = clap::ArgGroup::new("selection").required(true))]
    Retry {
        /// The ids of the dead letters, from `headsync dead list`
        #[arg(group = "selection", value_name = "ID", conflicts_with_all = ["site", "repo", "kind", "search"])]
        ids: Vec<String>,
        /// Retry every dead letter that matches the filters
        #[arg(long, group = "selection")]
        all: bool,
        #[command(flatten)]
        filter: Filter,
        #[command(flatten)]
        format: OutputFormat,
    },
}

#[derive(clap::Args)]
struct Filter {
    /// Only the dead letters of this site
    #[arg(long)]
    site: Option<String>,
    /// Only the dead letters of this repo, as owner/name
    #[arg(long)]
    repo: Option<String>,
    /// Only the dead letters of this kind
    #[arg(long, value_parser = PossibleValuesParser::new(DeadLetterKind::NAMES))]
    kind: Option<String>,
    /// Only the dead letters whose id, subject, site, repo, commit or error contains this text
    #[arg(long, value_name = "TEXT")]
    search: Option<String>,
}

pub async fn run_action(args: Args) -> Result<()> {
    let client = &args.admin_url.create_client().await?;
    match args.action {
        Action::List { filter, format } => {
            format.print(&list_oldest_first(client, filter).await?[..], format_letter_table)
        }
        Action::Retry { mut ids, all, filter, format } => {
            if let [id] = &ids[..] {
                let result = client.call(Method::POST, &["dead", id, "retry"]).await?;
                return format.print(&[result][..], format_retry_results);
            }
            // The server pages by id, but a named queue has to get its events in order of arrival.
            if all {
                ids = list_oldest_first(client, filter).await?.into_iter().map(|letter| letter.id).collect();
            }
            let results = retry_in_batches(client, &ids).await?;
            format.print(&results[..], format_retry_results)?;
            let failure_count = results.iter().filter(|result| result.error.is_some()).count();
            ensure!(failure_count == 0, "{failure_count} of {} dead letters were not retried", results.len());
            Ok(())
        }
    }
}

async fn list_oldest_first(client: &AdminClient, filter: Filter) -> Result<Vec<DeadLetter>> {
    let query = Query::default()
        .with_optional("site", filter.site)
        .with_optional("repo", filter.repo)
        .with_optional("kind", filter.kind)
        .with_optional("search", filter.search);
    let mut letters = client.list_matching::<DeadLetter>("dead", &query, usize::MAX).await?;
    letters.sort_by_key(|letter| letter.last_attempt_at);
    Ok(letters)
}

async fn retry_in_batches(client: &AdminClient, ids: &[String]) -> Result<Vec<RetryResult>> {
    let mut results = Vec::new();
    for batch in ids.chunks(MAX_SELECTED_LETTERS) {
        let query = Query::new("ids", batch.join(","));
        let page: Page<RetryResult> = client.call_with_query(Method::POST, &["dead", "retry"], &query).await?;
        results.extend(page.items);
    }
    Ok(results)
}

fn format_letter_table(letters: &[DeadLetter]) -> String {
    if letters.is_empty() {
        return NO_DEAD_LETTERS.into();
    }
    let rows = letters.iter().map(|letter| {
        [
            letter.id.clone(),
            letter.subject.clone(),
            format_repo(letter.repo.as_deref(), letter.pull_request),
            letter.sha.as_ref().map_or("-", |sha| abbreviate_sha(sha.as_str())).into(),
            letter.attempts.to_string(),
            format_time(Some(letter.last_attempt_at)),
            letter.error.clone(),
        ]
    });
    format_table(["ID", "FOR", "REPO", "COMMIT", "ATTEMPTS", "LAST ATTEMPT", "ERROR"], rows)
}

/// As in `acme/docs#7`.
pub(super) fn format_repo(repo: Option<&str>, pull_request: Option<u64>) -> String {
    let suffix = pull_request.map(|number| format!("#{number}")).unwrap_or_default();
    format!("{}{suffix}", repo.unwrap_or("-"))
}

fn format_retry_results(results: &[RetryResult]) -> String {
    if results.is_empty() {
        return NO_DEAD_LETTERS.into();
    }
    let lines = results.iter().map(|result| {
        if let Some(error) = &result.error {
            return escape_text(&format!("{} was not retried: {error}.", result.id));
        }
        let outcome = if !result.is_retried {
            "has been replaced by newer work"
        } else if result.is_held {
            "waits for `headsync resume`, as the site is held"
        } else {
            "will be retried"
        };
        escape_text(&format!("{}: {} {outcome}.", result.subject, result.id))
    });
    lines.collect::<Vec<_>>().join("\n")
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn letter_table_abbreviates_the_commit_and_escapes_the_error() {
        let letter = json!({
            "id": "2-1-9f", "subject": "docs", "repo": "acme/docs", "sha": "a".repeat(40), "payload": {},
            "error": "503\nbusy", "attempts": 5,
            "first_attempt_at": "2027-01-01T00:00:00Z", "last_attempt_at": "2027-01-01T00:03:00Z",
        });
        insta::assert_snapshot!(format_letter_table(&[serde_json::from_value(letter).unwrap()]), @r"
        ID      FOR   REPO       COMMIT   ATTEMPTS  LAST ATTEMPT          ERROR
        2-1-9f  docs  acme/docs  aaaaaaa  5         2027-01-01T00:03:00Z  503\nbusy
        ");
    }

    #[test]
    fn retry_results_distinguish_retried_held_and_replaced_work() {
        let create_result = |is_retried, is_held| RetryResult {
            id: "2-1-9f".into(),
            subject: "docs".into(),
            is_retried,
            is_held,
            error: None,
        };
        let results = [create_result(true, false), create_result(true, true), create_result(false, true)];
        insta::assert_snapshot!(format_retry_results(&results), @r"
        docs: 2-1-9f will be retried.
        docs: 2-1-9f waits for `headsync resume`, as the site is held.
        docs: 2-1-9f has been replaced by newer work.
        ");
    }
}
