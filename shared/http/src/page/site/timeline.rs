//! A rollout's history, newest first.

use headsync_app::{HistoryEntry, HistoryEvent};
use maud::{Markup, html};

use super::subject::Subject;
use crate::page::components::{
    render_badge, render_commit, render_empty_state, render_message, render_pager, render_table, render_text,
    render_time,
};
use crate::page::context::PageContext;
use crate::page::error::PageResult;
use crate::page::layout::Refresh;
use crate::page::message::collapse_long_text;

const ENTRIES_PER_PAGE: usize = 100;

pub(in crate::page) async fn show_timeline(page: PageContext) -> PageResult {
    let subject = Subject::authorize(&page, "list_timeline").await?;
    let (after, scope) = (page.query.get("after"), &page.session.principal.scope);
    let deploys = &page.admin.app.deploys;
    let entries = deploys.list_timeline(&subject.name, &subject.selector, after, ENTRIES_PER_PAGE, scope).await?;
    let content = html! {
        (render_timeline_table(&entries.items))
        @if entries.items.is_empty() { (render_empty_state("No entries", "Each push, deploy and command adds one.")) }
        (render_pager(&page, entries.next.as_deref()))
        @if entries.next.is_none() && !entries.items.is_empty() { p.faint { "This is the oldest stored entry." } }
    };
    Ok(subject.render_tab(&page, "timeline", Refresh::Normal, content))
}

pub(super) fn render_timeline_table(entries: &[HistoryEntry]) -> Markup {
    let get_row_id = |entry: &HistoryEntry| format!("{} {} {:?} {:?}", entry.at, entry.event, entry.sha, entry.detail);
    let table = render_table("Timeline", ["Event", "Commit", "Detail", "When"], entries, get_row_id, |entry| {
        [
            render_badge(entry.event),
            render_commit(entry.sha.as_ref()),
            render_detail(entry),
            render_time(Some(entry.at)),
        ]
    });
    html! { div.timeline-table { (table) } }
}

/// The detail of a command is its actor and reason, which a user wrote.
fn render_detail(entry: &HistoryEntry) -> Markup {
    use HistoryEvent::{Approved, Cancelled, Paused, Pinned, Redeployed, Resumed, RolledBack};
    let detail = entry.detail.as_deref().unwrap_or_default();
    match entry.event {
        Approved | Cancelled | Paused | Pinned | Redeployed | Resumed | RolledBack => {
            collapse_long_text(render_text(detail), detail.len())
        }
        HistoryEvent::Pushed if !detail.is_empty() => html! { span.faint { "delivery " (detail) } },
        _ => render_message(detail),
    }
}
