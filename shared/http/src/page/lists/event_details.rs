//! One event, and its replay and dry run.

use headsync_app::{EventDetails, EventState, ReplayResult, Resource};
use maud::{Markup, html};

use super::cells::{build_item_url, render_body, render_error, render_revision, render_title};
use super::events::{build_queue_url, format_event_name, render_event_table};
use crate::error::HttpError;
use crate::page::action_form::ActionForm;
use crate::page::components::{
    render_badge, render_facts, render_heading, render_message, render_preformatted, render_table, render_text,
    render_time,
};
use crate::page::context::PageContext;
use crate::page::error::PageResult;
use crate::page::layout::Section;
use crate::page::outcome::ActionOutcome;
use crate::page::parameters::Parameters;

/// The label of a button does not wrap.
const MAX_LABEL_QUEUE_LENGTH: usize = 20;

pub(super) async fn show_event(page: PageContext) -> PageResult {
    page.authorize("get_event", Resource::None).await?;
    let details = page.admin.app.events.get_event(page.query.get_required("id")?).await?;
    let EventDetails { status, webhook, is_truncated, copies } = &details;
    let title = format!("{} in the queue {}", format_event_name(status), status.queue);
    let headers: String = webhook.headers.iter().map(|(name, value)| format!("{name}: {value}\n")).collect();
    let content = html! {
        (render_heading(&title, render_badge(status.state), render_actions(&page, &details)))
        (render_facts(&[
            ("Queue", html! { a href=(build_queue_url(&status.queue)) { (status.queue) } }),
            ("Repo and commit", render_revision(status.repo.as_deref(), status.pull_request, status.sha.as_ref())),
            ("Arrived", render_time(Some(status.arrived_at))),
            ("Delivery", render_text(&status.delivery)),
            ("Id", html! { code { (status.id) } }),
            ("Last error", render_error(status.error.as_deref())),
        ]))
        @if !copies.is_empty() { h2 { "In other queues" } (render_event_table("In other queues", copies)) }
        @if !status.output.is_empty() { h2 { "Output" } (render_preformatted("Output", &status.output)) }
        h2 { "Headers" }
        (render_preformatted("Headers", &headers))
        (render_body(&webhook.body, *is_truncated))
    };
    // Each poll reads the whole body, so only an event that is about to change is polled.
    Ok(match status.state {
        EventState::Pending | EventState::Retrying => page.render(Section::Events, &title, content),
        _ => page.render_static(Section::Events, &title, content),
    })
}

fn render_actions(page: &PageContext, details: &EventDetails) -> Markup {
    let id = &details.status.id;
    let replay_form = ActionForm::new("replay-event", "Replay")
        .with_field("id", id)
        .with_confirmation(
            "Replay this event?",
            "A copy runs through the current rules, and sends their requests again, including those that succeeded.",
        )
        .with_reason();
    let dead_events = details.copies.iter().chain([&details.status]).filter(|event| event.is_dead_letter);
    html! {
        @for event in dead_events.filter(|_| page.is_permitted("retry_dead_letter")) {
            @let label = if event.id == *id { "Retry".into() } else { format!("Retry in {:.MAX_LABEL_QUEUE_LENGTH$}", event.queue) };
            (ActionForm::new("retry", &label).with_field("id", &event.id).mark_primary().render(page))
        }
        @if page.is_permitted("replay_event") {
            (ActionForm::new("dry-run-event", "Dry run").with_field("id", id).render(page))
            (replay_form.render(page))
        }
    }
}

pub(super) async fn replay_event(
    page: &PageContext,
    form: &Parameters,
    is_dry: bool,
) -> Result<ActionOutcome, HttpError> {
    let (events, id) = (&page.admin.app.events, form.get_required("id")?);
    let replay = async { if is_dry { events.dry_run_event(id).await } else { events.replay_event(id).await } };
    Ok(match page.execute("replay_event", Resource::None, form, replay).await? {
        ReplayResult::Stored { id } => ActionOutcome::success("The webhook was stored again as this event.")
            .with_location(build_item_url("event", &id)),
        ReplayResult::DryRun { is_consumed, limit, output, trace } => {
            let outcome = if is_consumed { "The event would be consumed." } else { "The event would not be consumed." };
            let content = html! {
                (render_title("Dry run", "The current rules were evaluated, and nothing was sent."))
                div.notice role="status" { (render_message(limit.as_deref().unwrap_or(outcome))) }
                @if !output.is_empty() { h2 { "Output" } (render_preformatted("Output", &output.join("\n"))) }
                @if !trace.is_empty() { h2 { "Trace" } (render_trace(&trace)) }
                p { a.button href=(build_item_url("event", id)) { "Back to the event" } }
            };
            ActionOutcome::page(page.render_static(Section::Events, "Dry run", content))
        }
    })
}

fn render_trace(trace: &[(usize, Option<bool>)]) -> Markup {
    let steps: Vec<_> = trace.iter().copied().enumerate().collect();
    let render_cells = |(_, (line, result)): &(usize, (usize, Option<bool>))| {
        [html! { (line) }, render_text(result.map_or("no result".into(), |result| result.to_string()))]
    };
    render_table("Trace", ["Line of the rules", "Result"], &steps, |(index, _)| index.to_string(), render_cells)
}
