//! Executes the forms of the site commands.

use std::time::{Duration, Instant};

use headsync_app::{SiteCommand, SiteStatus};
use headsync_model::{CommandOrigin, Sha};
use jiff::Timestamp;
use strum::{EnumString, IntoStaticStr};

use super::subject::Subject;
use crate::error::HttpError;
use crate::page::context::PageContext;
use crate::page::outcome::ActionOutcome;
use crate::page::parameters::Parameters;

/// After this time, a command for every repo starts no further page, so that the request does not time out.
const BULK_TIME_BUDGET: Duration = Duration::from_secs(10);

#[derive(Clone, Copy, PartialEq, EnumString, IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub(in crate::page) enum CommandKind {
    Pause,
    Resume,
    Pin,
    Approve,
    Rollback,
    Redeploy,
    Cancel,
}

pub(in crate::page) async fn execute_command(
    page: &PageContext,
    kind: CommandKind,
    form: &Parameters,
) -> Result<ActionOutcome, HttpError> {
    let subject = Subject::parse(form)?;
    let origin = page.session.principal.build_origin(None, form.get("reason").map(str::to_owned));
    let parse_command = || SiteCommand::from_name(kind.into(), form.get("sha").map(str::to_owned), form.get("for"));
    if form.get("all").is_some() {
        let change = async { execute_for_all_repos(page, &subject, kind, &parse_command()?, &origin, form).await };
        return page.execute("execute_command_for_all_repos", subject.to_resource(), form, change).await;
    }
    let commands = &page.admin.app.site_commands;
    let change = async { commands.execute(&subject.name, &subject.selector, &parse_command()?, &origin).await };
    let row = page.execute("execute_command", subject.to_resource(), form, change).await?;
    Ok(ActionOutcome::success(describe_result(kind, &subject.format_title(), &row, form.get("sha"))))
}

fn describe_result(kind: CommandKind, title: &str, row: &SiteStatus, revision: Option<&str>) -> String {
    let pin = row.hold.as_ref().and_then(|hold| hold.pin.as_ref()).map_or("", Sha::as_short_str);
    match kind {
        CommandKind::Pause => match row.hold.as_ref().and_then(|hold| hold.until) {
            Some(until) => format!("Paused `{title}` until {}.", format_utc_time(until)),
            None => format!("Paused `{title}`."),
        },
        CommandKind::Resume => format!("Resumed `{title}`."),
        CommandKind::Pin => format!("Pinned `{title}` to `{pin}`. Pushes are not deployed until it is resumed."),
        CommandKind::Approve => format!("Approved `{:.12}` for `{title}`.", revision.unwrap_or_default()),
        CommandKind::Rollback => format!("Rolling `{title}` back to `{pin}`. It stays pinned until it is resumed."),
        CommandKind::Redeploy => format!("Requested a new deploy of `{title}`."),
        CommandKind::Cancel => format!("Cancelled the deploy of `{title}`."),
    }
}

fn format_utc_time(time: Timestamp) -> String {
    time.strftime("%Y-%m-%d %H:%M UTC").to_string()
}

/// If repos remain after `BULK_TIME_BUDGET`, redirects to a screen that offers to continue.
async fn execute_for_all_repos(
    page: &PageContext,
    subject: &Subject,
    kind: CommandKind,
    command: &SiteCommand,
    origin: &CommandOrigin,
    form: &Parameters,
) -> Result<ActionOutcome, HttpError> {
    let app = &page.admin.app;
    let started_at = Instant::now();
    let mut after = app.access.decode_cursor(&page.session.principal.scope, form.get("after")).await?;
    let mut success_count = 0;
    let mut failures = Vec::new();
    loop {
        let results = app.site_commands.execute_for_all_repos(&subject.name, command, origin, after.as_deref()).await?;
        success_count += results.items.iter().filter(|row| row.repo_id.is_some()).count();
        failures.extend(results.failures);
        after = results.next;
        if after.is_none() || started_at.elapsed() >= BULK_TIME_BUDGET {
            break;
        }
    }
    let name: &str = kind.into();
    let noun = if success_count == 1 { "repo" } else { "repos" };
    let summary = format!("The {name} succeeded for {success_count} {noun} of `{}`.", subject.name);
    let outcome = match failures.first() {
        Some(first) => ActionOutcome::failure(format!(
            "{summary} It was not applied to {}. The first cause: {}",
            failures.len(),
            first.error
        )),
        None => ActionOutcome::success(summary),
    };
    let cursor = page.encode_cursor(after).await?;
    let continuation = [("continue", cursor.as_ref().map(|_| name)), ("cursor", cursor.as_deref())];
    Ok(outcome.with_location(subject.build_url("site", &continuation)))
}
