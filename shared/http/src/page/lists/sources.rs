//! Each installation's quota.

use std::time::Duration;

use headsync_app::{InstallationStatus, Resource};
use maud::{Markup, html};

use super::cells::{render_error, render_title};
use crate::page::components::{render_empty_state, render_pager, render_quota, render_table, render_text, render_time};
use crate::page::context::PageContext;
use crate::page::error::PageResult;
use crate::page::layout::Section;

const TITLE: &str = "Sources";

pub(super) async fn show_sources(page: PageContext) -> PageResult {
    page.authorize("list_installations", Resource::None).await?;
    let installations = page.admin.app.installations.list_installations(page.query.get("after")).await?;
    let columns = ["Source", "Account", "Repos", "REST quota left", "GraphQL quota left", "Detail"];
    let get_row_id = |row: &InstallationStatus| format!("{} {:?}", row.source, row.installation);
    let render_cells = |row: &InstallationStatus| {
        [
            render_text(&row.source),
            render_text(row.account.as_deref().unwrap_or("The configured credential")),
            html! { (row.repos) },
            render_quota(row.rest),
            render_quota(row.graphql),
            render_detail(row),
        ]
    };
    let content = html! {
        (render_title(TITLE, "Each installation or token, with its quota as of the last sweep."))
        (render_table(TITLE, columns, &installations.items, get_row_id, render_cells))
        @if installations.items.is_empty() {
            (render_empty_state("No sources", "A source appears here after its first sweep."))
        }
        (render_pager(&page, installations.next.as_deref()))
    };
    // A page reads every repo of its installations.
    Ok(page.render_static(Section::Sources, TITLE, content))
}

fn render_detail(row: &InstallationStatus) -> Markup {
    html! {
        (render_error(row.error.as_deref()))
        @if row.limited_until.is_some() { div { "The rate limit ends " (render_time(row.limited_until)) "." } }
        @if let Some(seconds) = row.staleness_bound_s {
            div { "A lost push is found within " (humantime::format_duration(Duration::from_secs(seconds))) "." }
        }
    }
}
