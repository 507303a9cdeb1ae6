//! The elements that several of these screens share.

use headsync_model::Sha;
use maud::{Markup, html};

use crate::page::components::{render_commit, render_heading, render_message, render_preformatted};
use crate::page::links::build_url;

/// The number of rows on one screen.
pub(super) const ROW_LIMIT: usize = 50;

pub(super) fn render_title(title: &str, subtitle: &str) -> Markup {
    render_heading(title, html! { (subtitle) }, html! {})
}

/// The URL of the screen `path` for the item `id`.
pub(super) fn build_item_url(path: &str, id: &str) -> String {
    build_url(path, &[("id", Some(id))])
}

pub(super) fn render_revision(repo: Option<&str>, pull_request: Option<u64>, sha: Option<&Sha>) -> Markup {
    html! {
        @if let Some(repo) = repo { bdi { (repo) } " " }
        @if let Some(number) = pull_request { "#" (number) " " }
        (render_commit(sha))
    }
}

pub(super) fn render_error(error: Option<&str>) -> Markup {
    error.map(render_message).unwrap_or_default()
}

pub(super) fn render_body(body: &str, is_truncated: bool) -> Markup {
    html! {
        h2 { "Body" }
        @if is_truncated { p.notice.warn { "Only the start of the body is shown." } }
        (render_preformatted("Body", body))
    }
}

/// As in "1 build" and "2 builds".
pub(super) fn format_count(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}
