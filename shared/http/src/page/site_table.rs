//! The table of status rows.

use headsync_app::{SiteStatus, describe_block};
use headsync_model::{GITHUB_SOURCE_NAME, Hold};
use maud::{Markup, html};

use super::components::{render_badge, render_commit, render_message, render_table, render_time};
use super::links::{build_row_selector, build_site_url};

/// The number of rows on a screen, which also bounds the reads of the store.
pub(super) const ROWS_PER_PAGE: usize = 50;

pub(super) fn render_site_table(label: &str, rows: &[SiteStatus]) -> Markup {
    let get_row_id = |row: &SiteStatus| format!("{} {} {:?}", row.site, row.repo, row.pull_request);
    let table = render_table(label, ["Site", "State", "Commit", "Detail"], rows, get_row_id, |row| {
        [
            html! {
                a.title href=(build_site_url(&row.site, &build_row_selector(row))) {
                    (format_site_title(&row.site, row.pull_request))
                }
                div.faint { (render_repo(row)) }
            },
            html! {
                (render_badge(row.state))
                @if row.behind_since.is_some() { div.faint { "since " (render_time(row.behind_since)) } }
            },
            render_commit_change(row),
            render_detail(row),
        ]
    });
    html! { div.site-table { (table) } }
}

pub(super) fn format_site_title(name: &str, pull_request: Option<u64>) -> String {
    pull_request.map_or_else(|| name.into(), |number| format!("{name} #{number}"))
}

pub(super) fn render_repo(row: &SiteStatus) -> Markup {
    html! {
        @if row.source != GITHUB_SOURCE_NAME { (row.source) ":" }
        bdi { (row.repo) }
        @if row.pull_request.is_none() {
            @if let Some(git_ref) = row.format_ref() { " · " bdi { (git_ref) } }
        }
    }
}

pub(super) fn render_hold(hold: &Hold) -> Markup {
    html! {
        @if hold.pin.is_some() { "Pinned to " (render_commit(hold.pin.as_ref())) } @else { "Paused" }
        @if let Some(actor) = &hold.actor { " by " bdi { (actor) } }
        @if let Some(reason) = &hold.reason { ": " bdi { (reason) } }
        @if hold.until.is_some() { " (resumes " (render_time(hold.until)) ")" }
    }
}

fn render_commit_change(row: &SiteStatus) -> Markup {
    let next_commit = row.desired.as_ref().filter(|_| row.desired != row.live);
    html! {
        (render_commit(row.live.as_ref()))
        @if row.live.is_none() && next_commit.is_some() { span.faint { "none" } }
        @if next_commit.is_some() { span.next-commit { " → " (render_commit(next_commit)) } }
    }
}

fn render_detail(row: &SiteStatus) -> Markup {
    html! {
        @if let Some(problems) = row.describe_problems() { div { (render_message(&problems)) } }
        @if let Some(hold) = &row.hold { div { (render_hold(hold)) } }
        @if let Some(block) = &row.blocked_by { div { (render_message(&describe_block(block))) } }
    }
}
