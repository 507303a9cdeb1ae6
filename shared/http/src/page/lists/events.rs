//! The router's queues and their events.

use headsync_app::{DEFAULT_QUEUE, EventStatus, QueueStatus, Resource};
use maud::{Markup, html};

use super::cells::{ROW_LIMIT, build_item_url, render_error, render_revision, render_title};
use crate::page::components::{
    render_badge, render_empty_state, render_pager, render_table, render_tabs, render_text, render_time,
};
use crate::page::context::PageContext;
use crate::page::error::PageResult;
use crate::page::layout::Section;
use crate::page::links::build_url;

const TITLE: &str = "Events";

pub(super) async fn show_events(page: PageContext) -> PageResult {
    page.authorize("list_queues", Resource::None).await?;
    page.authorize("list_events", Resource::None).await?;
    let current_queue = page.query.get("queue").unwrap_or(DEFAULT_QUEUE);
    let queues = page.admin.app.events.list_queues().await?.items;
    let events = page.admin.app.events.list_events(current_queue, page.query.get("after"), ROW_LIMIT).await?;
    let build_tab =
        |queue: &QueueStatus| (format_tab_text(queue), build_queue_url(&queue.name), queue.name == current_queue);
    let content = html! {
        (render_title(TITLE, "The webhooks that were stored for the routing rules, newest first."))
        (render_tabs("Queues", &queues.iter().map(build_tab).collect::<Vec<_>>()))
        (render_event_table(TITLE, &events.items))
        @if events.items.is_empty() {
            (render_empty_state(
                &format!("No events in the queue {current_queue}"),
                "Webhooks are stored only while the configuration has routing rules.",
            ))
        }
        (render_pager(&page, events.next.as_deref()))
    };
    Ok(page.render(Section::Events, TITLE, content))
}

fn format_tab_text(queue: &QueueStatus) -> String {
    let QueueStatus { name, is_declared, dead_count } = queue;
    match (is_declared, dead_count) {
        (true, 0) => name.clone(),
        (true, _) => format!("{name} ({dead_count} dead)"),
        (false, _) => format!("{name} (removed, {dead_count} dead)"),
    }
}

pub(super) fn build_queue_url(queue: &str) -> String {
    build_url("events", &[("queue", Some(queue))])
}

pub(super) fn format_event_name(event: &EventStatus) -> String {
    if event.kind.is_empty() { "Webhook".into() } else { event.kind.clone() }
}

pub(super) fn render_event_table(label: &str, events: &[EventStatus]) -> Markup {
    let columns = ["Event", "State", "Queue", "Repo and commit", "Arrived", "Error"];
    let render_cells = |event: &EventStatus| {
        [
            html! { a href=(build_item_url("event", &event.id)) { (format_event_name(event)) } },
            render_badge(event.state),
            render_text(&event.queue),
            render_revision(event.repo.as_deref(), event.pull_request, event.sha.as_ref()),
            render_time(Some(event.arrived_at)),
            render_error(event.error.as_deref()),
        ]
    };
    render_table(label, columns, events, |event| event.id.clone(), render_cells)
}
