//! `headsync event`

use anyhow::Result;
use headsync_app::{EventDetails, EventStatus, QueueStatus, ReplayResult};
use reqwest::Method;

use super::dead_letters::format_repo;
use crate::arguments::{AdminUrl, OutputFormat};
use crate::client::Query;
use crate::output::{escape_multiline_text, format_table, format_time, format_trace_step};

pub(super) const TRUNCATION_NOTE: &str = "Only the start of the body is shown.";

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    action: Action,
    #[command(flatten)]
    admin_url: AdminUrl,
    #[command(flatten)]
    format: OutputFormat,
}

#[derive(clap::Subcommand)]
enum Action {
    /// List the queues, with the number of dead events in each
    Queues,
    /// List a queue's events, newest first
    List {
        /// The queue's name
        #[arg(long, default_value = headsync_rules::DEFAULT_QUEUE)]
        queue: String,
        /// The maximum number of events to show
        #[arg(long, short = 'n', default_value_t = 50)]
        limit: usize,
    },
    /// Show an event with its headers and body
    Show {
        /// The event's id, from `headsync event list`
        id: String,
    },
    /// Run a copy of an event through the current rules
    Replay {
        /// The event's id, from `headsync event list`
        id: String,
        /// Send no requests, and show the result of each line of the rules
        #[arg(long)]
        dry: bool,
    },
}

pub async fn run_action(Args { action, admin_url, format }: Args) -> Result<()> {
    let client = admin_url.create_client().await?;
    match action {
        Action::Queues => format.print(&client.list_all("queues").await?[..], format_queue_table),
        Action::List { queue, limit } => {
            let mut events =
                client.list_matching("events", &Query::new("queue", queue), limit.saturating_add(1)).await?;
            if events.len() > limit {
                events.truncate(limit);
                eprintln!("Only the newest {limit} events are shown. Raise --limit for more.");
            }
            format.print(&events[..], format_event_table)
        }
        Action::Show { id } => format.print(&client.call(Method::GET, &["events", &id]).await?, format_event_details),
        Action::Replay { id, dry } => {
            let path = ["events", &id, "replay"];
            let result = client.call_with_query(Method::POST, &path, &Query::new("dry", dry)).await?;
            format.print(&result, format_replay_result)
        }
    }
}

fn format_queue_table(queues: &[QueueStatus]) -> String {
    let rows = queues.iter().map(|queue| {
        let note = if queue.is_declared { "" } else { "no longer in the rules" };
        [queue.name.clone(), queue.dead_count.to_string(), note.into()]
    });
    format_table(["QUEUE", "DEAD", "NOTE"], rows)
}

fn format_event_table(events: &[EventStatus]) -> String {
    if events.is_empty() {
        return "No events.".into();
    }
    let rows = events.iter().map(|event| {
        [
            event.id.clone(),
            format_time(Some(event.arrived_at)),
            event.kind.clone(),
            format_repo(event.repo.as_deref(), event.pull_request),
            event.state.to_string(),
            event.error.clone().unwrap_or_default(),
        ]
    });
    format_table(["ID", "ARRIVED", "EVENT", "REPO", "STATE", "ERROR"], rows)
}

fn format_event_details(EventDetails { status, webhook, is_truncated, copies }: &EventDetails) -> String {
    let mut sections = vec![format_event_table(&[std::slice::from_ref(status), &copies[..]].concat())];
    if !status.output.is_empty() {
        sections.push(status.output.clone());
    }
    let headers: String = webhook.headers.iter().map(|(name, value)| format!("{name}: {value}\n")).collect();
    sections.push(format!("{headers}\n{}", webhook.body));
    if *is_truncated {
        sections.push(TRUNCATION_NOTE.into());
    }
    escape_multiline_text(&sections.join("\n\n"))
}

fn format_replay_result(result: &ReplayResult) -> String {
    match result {
        ReplayResult::Stored { id } => format!("The event was stored again as {id}."),
        ReplayResult::DryRun { is_consumed, limit: exceeded_limit, output, trace } => {
            let mut lines: Vec<_> =
                trace.iter().map(|(line, condition)| format_trace_step(*line, *condition)).collect();
            lines.extend_from_slice(output);
            let outcome = if *is_consumed { "It would be consumed." } else { "It would not be consumed." };
            lines.push(exceeded_limit.as_deref().unwrap_or(outcome).into());
            escape_multiline_text(&lines.join("\n"))
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn dry_run_shows_the_trace_the_output_and_the_outcome() {
        let result = ReplayResult::DryRun {
            is_consumed: true,
            limit: None,
            output: vec!["POST https://ci.example/".into()],
            trace: vec![(1, Some(false)), (4, Some(true)), (5, None)],
        };
        insta::assert_snapshot!(format_replay_result(&result));
    }
}
