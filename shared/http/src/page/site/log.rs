//! The output of a deploy's command. A long log shows its end, and is paged from its start.

use headsync_app::{DeployLog, Error, LogQuery};
use maud::{Markup, html};

use super::subject::Subject;
use crate::error::HttpError;
use crate::page::components::{render_empty_state, render_preformatted, render_tabs};
use crate::page::context::PageContext;

const MAX_TAIL_BYTES: usize = 256 << 10;

/// Bounds the reads of a log that grows as fast as it is read.
const MAX_CHUNK_COUNT: usize = 64;

pub(super) async fn load_log(page: &PageContext, subject: &Subject, deploy_id: &str) -> Result<Markup, HttpError> {
    page.authorize("get_deploy_log", subject.to_resource()).await?;
    let requested_attempt = page.query.parse::<u64>("attempt", "a number")?;
    let requested_offset = page.query.parse::<u64>("offset", "a number")?;
    let logs = page.admin.host.get_command_logs();
    let read_chunk = |attempt: Option<u64>, offset: Option<u64>| {
        let (query, scope) = (LogQuery { attempt, offset }, &page.session.principal.scope);
        page.admin.app.deploys.get_deploy_log(&subject.name, deploy_id, query, logs.as_deref(), scope)
    };
    let DeployLog { attempts, log: first_chunk, .. } = match read_chunk(None, None).await {
        Err(Error::NotFound(_)) => return Ok(render_missing_log(true)),
        result => result?,
    };
    let Some(attempt) = requested_attempt.or(attempts.last().copied()) else {
        return Ok(render_missing_log(first_chunk.target == "command"));
    };

    let mut chunk = read_chunk(Some(attempt), requested_offset).await?.log;
    let mut output = std::mem::take(&mut chunk.output);
    let mut is_start_omitted = requested_offset.is_some_and(|offset| offset > 0);
    for _ in 1..MAX_CHUNK_COUNT {
        if !chunk.has_more || requested_offset.is_some() {
            break;
        }
        chunk = read_chunk(Some(attempt), Some(chunk.next_offset)).await?.log;
        output += &chunk.output;
        let excess_bytes = output.ceil_char_boundary(output.len().saturating_sub(MAX_TAIL_BYTES));
        output.drain(..excess_bytes);
        is_start_omitted |= excess_bytes > 0;
    }

    let build_log_url = |attempt: u64, offset: Option<u64>| {
        let (attempt, offset) = (attempt.to_string(), offset.map(|offset| offset.to_string()));
        let pairs = [("id", Some(deploy_id)), ("attempt", Some(attempt.as_str())), ("offset", offset.as_deref())];
        subject.build_url("deploy", &pairs)
    };
    let tabs =
        (1..).zip(&attempts).map(|(number, &id)| (format!("Run {number}"), build_log_url(id, None), id == attempt));
    let tabs: Vec<_> = tabs.collect();
    Ok(html! {
        section #log {
            div.section-title {
                h2 { "Log " @if chunk.running { span.state data-state="in_progress" { "running" } } }
                @if is_start_omitted { a href=(build_log_url(attempt, Some(0))) { "Show the start" } }
            }
            @if tabs.len() > 1 { (render_tabs("Runs of the command", &tabs)) }
            div.log { (render_preformatted("Output of the command", &remove_control_sequences(&output))) }
            @if chunk.has_more {
                div.pager { a.button href=(build_log_url(attempt, Some(chunk.next_offset))) { "Next part of the log" } }
            }
        }
    })
}

fn render_missing_log(is_command: bool) -> Markup {
    let hint = if is_command {
        "The command has not started, or newer logs have replaced its output."
    } else {
        "This target builds elsewhere, so its output is at the builder."
    };
    html! { section #log { h2 { "Log" } (render_empty_state("No log here", hint)) } }
}

/// Removes a terminal's color and cursor sequences, and other control characters that a browser would show as boxes.
fn remove_control_sequences(output: &str) -> String {
    let mut parts = output.split("\x1b[");
    let mut text = parts.next().unwrap_or_default().to_owned();
    for part in parts {
        let rest = part.trim_start_matches(|character| matches!(character, ' '..='?'));
        text += rest.strip_prefix(|character| matches!(character, '@'..='~')).unwrap_or(rest);
    }
    text.retain(|character| !character.is_control() || matches!(character, '\n' | '\r' | '\t'));
    text
}
