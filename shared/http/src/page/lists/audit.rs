//! The audit log.

use headsync_app::{AuditEntry, Resource};
use maud::{Markup, html};

use super::cells::{ROW_LIMIT, render_title};
use crate::page::components::{render_badge, render_empty_state, render_pager, render_table, render_text, render_time};
use crate::page::context::PageContext;
use crate::page::error::PageResult;
use crate::page::layout::Section;

const TITLE: &str = "Audit log";

pub(super) async fn show_audit_log(page: PageContext) -> PageResult {
    page.authorize("list_audit_entries", Resource::None).await?;
    let entries = page.admin.app.audit.list_entries(page.query.get("after"), Some(ROW_LIMIT)).await?;
    let columns = ["Operation", "Outcome", "Actor", "When", "Parameters"];
    let get_row_id =
        |entry: &AuditEntry| format!("{} {} {} {:?}", entry.at, entry.actor, entry.operation, entry.parameters);
    let render_cells = |entry: &AuditEntry| {
        [
            render_text(entry.operation.replace('_', " ")),
            render_badge(entry.outcome),
            html! { bdi { (entry.actor) } " " span.tag { (entry.via) } },
            render_time(Some(entry.at)),
            render_parameters(entry),
        ]
    };
    let content = html! {
        (render_title(TITLE, "Every change and every refused request, newest first."))
        (render_table(TITLE, columns, &entries.items, get_row_id, render_cells))
        @if entries.items.is_empty() { (render_empty_state("No entries", "Each change is recorded here with its actor.")) }
        (render_pager(&page, entries.next.as_deref()))
    };
    Ok(page.render(Section::Audit, TITLE, content))
}

fn render_parameters(entry: &AuditEntry) -> Markup {
    html! { @for (name, value) in &entry.parameters { div { span.faint { (name) } " " bdi { (value) } } } }
}
