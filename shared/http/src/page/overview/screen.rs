//! Loads and lays out the overview.

use headsync_app::{Page, Resource, SiteStatus, StatusFilter, StatusOverview};
use maud::{Markup, html};

use super::chart::render_bar_chart;
use super::filters::{parse_filter, render_filters};
use super::health::{render_health, render_sweep_button};
use crate::error::HttpError;
use crate::page::components::{render_empty_state, render_heading, render_message, render_pager};
use crate::page::context::PageContext;
use crate::page::error::PageResult;
use crate::page::layout::Section;
use crate::page::site_table::render_site_table;

pub(in crate::page) async fn show_overview(page: PageContext) -> PageResult {
    page.authorize("get_overview", Resource::None).await?;
    page.authorize("list_sites", Resource::None).await?;
    let filter = parse_filter(&page.query)?;
    let (app, scope) = (&page.admin.app, &page.session.principal.scope);
    let overview = app.status.get_overview(scope).await?;
    let rows = load_rows(&page, &filter, &overview).await?;
    let samples = if scope.is_unrestricted() { app.gauges.list_health_samples().await? } else { Vec::new() };
    let is_shadow = app.config_store.get_current().await?.shadow;

    let subtitle = html! { @if let Some(cause) = &overview.headline.cause { div.error { (render_message(cause)) } } };
    let content = html! {
        (render_heading(&overview.headline.summary, subtitle, render_sweep_button(&page)))
        @if is_shadow { div.notice.warn { "Shadow mode: deploys are recorded, and no target is called." } }
        @if let Some(health) = &overview.health { (render_health(health)) }
        (render_filters(&page, &filter, &overview))
        (render_site_table("Sites", &rows.items))
        @if rows.items.is_empty() { (render_no_rows(&page, &filter, rows.next.is_some())) }
        (render_pager(&page, rows.next.as_deref()))
        @if !samples.is_empty() {
            div.charts {
                (render_bar_chart("Stalest site", " s", &samples, |sample| sample.stale_s))
                (render_bar_chart("Pushes that only a sweep found", "", &samples, |sample| sample.found))
            }
        }
    };
    Ok(page.render(Section::Sites, "Sites", content))
}

/// Without a filter, the urgent rows start the first page and are omitted everywhere else.
async fn load_rows(
    page: &PageContext,
    filter: &StatusFilter,
    overview: &StatusOverview,
) -> Result<Page<SiteStatus>, HttpError> {
    let after = page.decode_cursor().await?;
    let Page { mut items, next } =
        page.admin.app.status.list_rows(&page.session.principal.scope, filter, after.as_deref()).await?;
    if !is_filtered(filter) {
        items.retain(|row| !overview.urgent.iter().any(|urgent_row| is_same_row(row, urgent_row)));
        if after.is_none() {
            items.splice(..0, overview.urgent.iter().cloned());
        }
    } else if filter.behind || filter.state.is_some() {
        items.sort_by_key(SiteStatus::get_urgency);
    }
    Ok(Page { items, next: page.encode_cursor(next).await? })
}

fn is_filtered(filter: &StatusFilter) -> bool {
    let StatusFilter { site, repo, pr, state, behind, search, source, previews, limit: _ } = filter;
    let has_text = [site, repo, search, source].iter().any(|text| text.is_some());
    has_text || *behind || pr.is_some() || state.is_some() || previews.is_some()
}

/// The rows come from two reads, between which the repo can be found or renamed.
fn is_same_row(first: &SiteStatus, second: &SiteStatus) -> bool {
    let is_same_repo = match (first.repo_id, second.repo_id) {
        (Some(first_id), Some(second_id)) => first_id == second_id,
        _ => first.repo.eq_ignore_ascii_case(&second.repo),
    };
    is_same_repo && first.site == second.site && first.pull_request == second.pull_request
}

fn render_no_rows(page: &PageContext, filter: &StatusFilter, has_next_page: bool) -> Markup {
    if has_next_page {
        render_empty_state("No match so far", "The next page continues the search.")
    } else if page.query.get("after").is_some() {
        render_empty_state("No more sites", "This is the end of the list.")
    } else if is_filtered(filter) {
        render_empty_state(
            "No site matches",
            "A search matches the start of a site's name, a repo's name or its owner.",
        )
    } else {
        render_empty_state("Nothing to show", "A site appears here when it is added to the configuration.")
    }
}
