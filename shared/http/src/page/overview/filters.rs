//! The search form, and the links that filter by state.

use headsync_app::{SiteState, StatusFilter, StatusOverview};
use maud::{Markup, html};
use strum::VariantNames;

use crate::error::HttpError;
use crate::page::components::render_time;
use crate::page::context::PageContext;
use crate::page::links::{HOME_URL, build_url};
use crate::page::parameters::Parameters;
use crate::page::site_table::ROWS_PER_PAGE;

/// The parameters that a change of the state filter keeps.
const SEARCH_PARAMETERS: [&str; 6] = ["search", "source", "previews", "site", "repo", "pr"];

pub(super) fn parse_filter(query: &Parameters) -> Result<StatusFilter, HttpError> {
    let get_text = |name: &str| query.get(name).map(str::to_owned);
    let selector = query.parse_selector()?;
    Ok(StatusFilter {
        site: get_text("site"),
        repo: selector.repo,
        pr: selector.pr,
        state: query.parse("state", &format!("one of {}", SiteState::VARIANTS.join(", ")))?,
        behind: query.parse("behind", "true or false")?.unwrap_or(false),
        search: get_text("search"),
        source: get_text("source"),
        previews: query.parse("previews", "true or false")?,
        limit: Some(ROWS_PER_PAGE),
    })
}

pub(super) fn render_filters(page: &PageContext, filter: &StatusFilter, overview: &StatusOverview) -> Markup {
    let sources = overview.health.as_ref().map_or(&[][..], |health| &health.sources);
    html! {
        form.filters role="search" action=(HOME_URL) {
            input type="search" name="search" value=[&filter.search] placeholder="Search sites and repos"
                aria-label="Search sites and repos" autocomplete="off";
            @if sources.len() > 1 {
                select name="source" aria-label="Source" {
                    option value="" { "All sources" }
                    @for source in sources {
                        option selected[filter.source.as_ref() == Some(&source.name)] { (source.name) }
                    }
                }
            }
            select name="previews" aria-label="Production or previews" {
                option value="" { "All kinds" }
                option value="false" selected[filter.previews == Some(false)] { "Production" }
                option value="true" selected[filter.previews == Some(true)] { "Previews" }
            }
            @for name in ["state", "behind", "site", "repo", "pr"] {
                @if let Some(value) = page.query.get(name) { input type="hidden" name=(name) value=(value); }
            }
            button { "Search" }
        }
        (render_state_links(page, filter, overview))
    }
}

fn render_state_links(page: &PageContext, filter: &StatusFilter, overview: &StatusOverview) -> Markup {
    let counts = &overview.counts;
    let search_pairs = SEARCH_PARAMETERS.map(|name| (name, page.query.get(name)));
    // The counts are of all rows, so they would be wrong beside a search.
    let has_search = search_pairs.iter().any(|(_, value)| value.is_some());
    let render_state_link = |label: &str, pair: (&str, Option<&str>), count: u64, is_current: bool| {
        let url = build_url(HOME_URL, &[&search_pairs[..], &[pair]].concat());
        html! {
            a id={ "filter-" (label) } href=(url) aria-current=[is_current.then_some("true")] {
                (label)
                @if !has_search { " " span.count { (count) @if counts.is_partial { "+" } } }
            }
        }
    };
    let listed_states = counts.states.iter().filter(|&(state, count)| *count > 0 || filter.state == Some(*state));
    html! {
        nav.chips aria-label="Filter by state" {
            (render_state_link("all", ("state", None), counts.total, filter.state.is_none() && !filter.behind))
            (render_state_link("behind", ("behind", Some("true")), counts.behind, filter.behind))
            @for (state, count) in listed_states {
                @let name = state.to_string();
                (render_state_link(&name, ("state", Some(&name)), *count, filter.state == Some(*state)))
            }
            @if has_search {
                a #clear-filters href=(HOME_URL) { "Clear filters" }
            } @else if let Some(counted_at) = counts.counted_at.or(counts.behind_counted_at) {
                span.faint { "counted " (render_time(Some(counted_at))) }
            }
        }
    }
}
