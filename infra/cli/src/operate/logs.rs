//! `headsync logs`

use std::io::{Write, stdout};
use std::time::Duration;

use anyhow::{Result, bail};
use headsync_app::{AttemptLog, DeployLog};
use reqwest::Method;

use crate::arguments::SiteSelection;
use crate::client::Query;
use crate::output::{escape_text, print_line};

const POLL_INTERVAL: Duration = Duration::from_millis(250);

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    selection: SiteSelection,
    /// Print the output of every attempt of this deploy, instead of the site's latest attempt
    #[arg(long, value_name = "ID")]
    deploy: Option<String>,
    /// Print the output as it arrives, until the attempt ends, or with --deploy until the deploy ends
    #[arg(long, short)]
    follow: bool,
}

pub async fn show_log(Args { selection, deploy, follow }: Args) -> Result<()> {
    match deploy {
        Some(id) => show_deploy_log(&selection, &id, follow).await,
        None => show_latest_log(&selection, follow).await,
    }
}

async fn show_latest_log(selection: &SiteSelection, follow: bool) -> Result<()> {
    let client = selection.admin_url.create_client().await?;
    let path = ["sites", &selection.site, "logs"];
    let mut query = selection.to_query();
    let mut json_output = String::new();
    let log = loop {
        let log: AttemptLog = client.call_with_query(Method::GET, &path, &query).await?;
        write_output(selection, &log.output, &mut json_output)?;
        if let Some(attempt) = log.attempt {
            query = selection.to_query().with("attempt", attempt).with("offset", log.next_offset);
        }
        if log.has_more {
            continue;
        }
        let is_first_attempt_pending = log.attempt.is_none() && log.target == "command";
        if !(follow && (log.running || is_first_attempt_pending)) {
            break log;
        }
        tokio::time::sleep(POLL_INTERVAL).await;
    };

    if selection.format.json {
        return selection.format.print(&AttemptLog { output: json_output, ..log }, |_| String::new());
    }
    print_fallback(&format!("`{}`", selection.site), log)
}

async fn show_deploy_log(selection: &SiteSelection, id: &str, follow: bool) -> Result<()> {
    let client = selection.admin_url.create_client().await?;
    let path = ["sites", &selection.site, "deploys", id, "logs"];
    let mut query = Query::default();
    let mut json_output = String::new();
    let mut previous_attempt = None;
    let mut response = loop {
        let response: DeployLog = client.call_with_query(Method::GET, &path, &query).await?;
        let DeployLog { log, attempts, .. } = &response;
        if log.attempt != previous_attempt && attempts.len() > 1 && !selection.format.json {
            let number = attempts.iter().filter(|attempt| Some(**attempt) <= log.attempt).count();
            eprintln!("--- log {number} of {}", attempts.len());
        }
        previous_attempt = log.attempt;
        write_output(selection, &log.output, &mut json_output)?;
        if let Some(attempt) = log.attempt {
            query = Query::new("attempt", attempt).with("offset", log.next_offset);
        }
        if log.has_more {
            continue;
        }
        // The entities of a sync run concurrently, so a log that is not the last one may still be open.
        let next_attempt = attempts.iter().find(|attempt| Some(**attempt) > log.attempt);
        if let Some(attempt) = next_attempt.filter(|_| !(follow && log.running)) {
            query = Query::new("attempt", attempt);
        } else if follow && (log.running || response.is_deploy_in_progress && log.target == "command") {
            tokio::time::sleep(POLL_INTERVAL).await;
        } else {
            break response;
        }
    };

    if selection.format.json {
        response.log.output = json_output;
        return selection.format.print(&response, |_| String::new());
    }
    print_fallback(&format!("deploy {id}"), response.log)
}

/// Prints `output`, or with `--json` appends it to `json_output`.
fn write_output(selection: &SiteSelection, output: &str, json_output: &mut String) -> Result<()> {
    if selection.format.json {
        json_output.push_str(output);
        return Ok(());
    }
    let mut stdout = stdout().lock();
    stdout.write_all(escape_output(output).as_bytes())?;
    Ok(stdout.flush()?)
}

/// If `subject` had no output to print, prints the link to its builder's run, or fails.
fn print_fallback(subject: &str, log: AttemptLog) -> Result<()> {
    match (log.attempt, log.url) {
        (Some(_), _) => Ok(()),
        (None, Some(url)) => print_line(escape_text(&url)),
        (None, None) if log.target == "command" => bail!("{subject} has no log of an attempt"),
        (None, None) => bail!(
            "{subject} has no log: only a `command` target has one, and its `{}` target has reported no link to a run",
            log.target
        ),
    }
}

/// Keeps line ends and tabs, and escapes every other control character.
fn escape_output(text: &str) -> String {
    let escape_line = |line: &str| line.split('\t').map(escape_text).collect::<Vec<_>>().join("\t");
    text.replace("\r\n", "\n").split('\n').map(escape_line).collect::<Vec<_>>().join("\n")
}
