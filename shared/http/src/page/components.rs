//! The HTML elements that the screens share. `maud` escapes every interpolated value.

use headsync_model::{Sha, compute_stable_hash, format_relative_time};
use headsync_source::Quota;
use jiff::Timestamp;
use maud::{Markup, html};

use super::context::PageContext;
use super::links::{build_url, is_http_url};
pub(super) use super::message::render_message;

pub(super) fn render_heading(title: &str, subtitle: Markup, actions: Markup) -> Markup {
    html! {
        div.heading {
            div { h1 { (title) } div.subtitle { (subtitle) } }
            div.actions { (actions) }
        }
    }
}

/// On a narrow screen the style sheet shows each row as a card, and labels each cell with its `data-column`.
/// A live update matches rows by the result of `get_row_id`.
pub(super) fn render_table<T, const N: usize>(
    label: &str,
    columns: [&str; N],
    rows: &[T],
    get_row_id: impl Fn(&T) -> String,
    render_cells: impl Fn(&T) -> [Markup; N],
) -> Markup {
    html! {
        @if !rows.is_empty() {
            table aria-label=(label) {
                thead { tr { @for column in columns { th scope="col" data-column=(column) { span { (column) } } } } }
                tbody {
                    @for row in rows {
                        tr id=(format!("row-{:x}", compute_stable_hash(&format!("{label} {}", get_row_id(row))))) {
                            @for (column, cell) in columns.iter().zip(render_cells(row)) {
                                td data-column=(column) { @if !cell.0.is_empty() { div { (cell) } } }
                            }
                        }
                    }
                }
            }
        }
    }
}

pub(super) fn render_empty_state(title: &str, hint: &str) -> Markup {
    html! { div.card.empty { p { strong { (title) } } p.faint { (hint) } } }
}

/// Links to the current screen with `next` as `after`, and without `after`.
pub(super) fn render_pager(page: &PageContext, next: Option<&str>) -> Markup {
    let path = page.url.split('?').next().unwrap_or_default();
    let build_page_url = |after: Option<&str>| {
        let filters = page.query.iter().filter(|(name, _)| *name != "after").map(|(name, value)| (name, Some(value)));
        build_url(path, &filters.chain([("after", after)]).collect::<Vec<_>>())
    };
    let is_first_page = page.query.get("after").is_none();
    html! {
        @if next.is_some() || !is_first_page {
            nav.pager aria-label="Pages" {
                @if !is_first_page { a.button #first-page href=(build_page_url(None)) { "First page" } }
                @if next.is_some() { a.button #next-page href=(build_page_url(next)) rel="next" { "Next page" } }
            }
        }
    }
}

/// Omits each fact whose value is empty.
pub(super) fn render_facts(facts: &[(&str, Markup)]) -> Markup {
    html! {
        dl.card.facts {
            @for (name, value) in facts.iter().filter(|(_, value)| !value.0.is_empty()) {
                div { dt { (name) } dd { (value) } }
            }
        }
    }
}

/// Each tab is its text, its URL, and whether it is the current one.
pub(super) fn render_tabs(label: &str, tabs: &[(String, String, bool)]) -> Markup {
    html! {
        nav.tabs aria-label=(label) {
            @for (text, url, is_current) in tabs { a href=(url) aria-current=[is_current.then_some("page")] { (text) } }
        }
    }
}

pub(super) fn render_text(text: impl AsRef<str>) -> Markup {
    html! { (text.as_ref()) }
}

/// A link that leaves the console. Renders only `content` unless `url` is http or https.
pub(super) fn render_link(url: Option<&str>, content: Markup) -> Markup {
    match url {
        Some(url) if is_http_url(url) => html! { a href=(url) rel="noreferrer" { (content) } },
        _ => content,
    }
}

pub(super) fn render_preformatted(label: &str, text: &str) -> Markup {
    html! { pre tabindex="0" role="region" aria-label=(label) { (text) } }
}

pub(super) fn render_badge(state: impl ToString) -> Markup {
    let state = state.to_string();
    html! { span.state data-state=(state) { (state.replace('_', " ")) } }
}

pub(super) fn render_commit(sha: Option<&Sha>) -> Markup {
    html! { @if let Some(sha) = sha { code.commit title=(sha) { (sha.as_short_str()) } } }
}

pub(super) fn render_time(time: Option<Timestamp>) -> Markup {
    html! {
        @if let Some(time) = time {
            time datetime=(format!("{time:.0}")) title=(time.strftime("%Y-%m-%d %H:%M:%S UTC")) {
                (format_relative_time(time, Timestamp::now()))
            }
        }
    }
}

pub(super) fn render_quota(quota: Option<Quota>) -> Markup {
    html! {
        @if let Some(Quota { remaining, limit, .. }) = quota {
            meter aria-label="Remaining quota" value=(remaining) max=(limit) {} " " (remaining)
        }
    }
}
