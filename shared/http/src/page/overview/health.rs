//! The health of the sources, the workers and the sweeps.

use headsync_app::{SourceHealth, SystemHealth};
use headsync_model::Stall;
use maud::{Markup, html};

use crate::page::action_form::ActionForm;
use crate::page::components::{render_message, render_time};
use crate::page::context::PageContext;

const MAX_LISTED_SOURCES: usize = 4;

pub(in crate::page) fn render_sweep_button(page: &PageContext) -> Markup {
    html! { @if page.is_permitted("run_sweep") { (ActionForm::new("sweep", "Sweep now").render(page)) } }
}

pub(super) fn render_health(health: &SystemHealth) -> Markup {
    let mut sources: Vec<_> = health.sources.iter().collect();
    sources.sort_by_key(|source| (source.stall.is_none(), source.limited_until.is_none()));
    let sweep_detail = html! {
        @if health.sweeps.finished_at.is_some() {
            "Last one " (render_time(health.sweeps.finished_at))
        } @else {
            "None yet"
        }
    };
    html! {
        ul #health aria-label="Health" {
            @for source in sources.iter().take(MAX_LISTED_SOURCES) { (render_source(source)) }
            @if sources.len() > MAX_LISTED_SOURCES {
                li { a href="sources" { "All " (sources.len()) " sources" } }
            }
            (render_component("Workers", "stalled", health.workers.stall.as_ref(), html! { "No overdue work" }))
            (render_component("Sweeps", "stalled", health.sweeps.stall.as_ref(), sweep_detail))
        }
    }
}

fn render_source(source: &SourceHealth) -> Markup {
    if source.stall.is_none() && source.limited_until.is_some() {
        let detail = html! { "Reads resume " (render_time(source.limited_until)) };
        return render_item(&source.name, "limited", detail);
    }
    let detail = html! {
        (source.repos) @if source.repos == 1 { " repo" } @else { " repos" }
        @if let Some(quota) = source.rest { ", " (quota.remaining) " requests left" }
    };
    render_component(&source.name, "failing", source.stall.as_ref(), detail)
}

fn render_component(name: &str, stalled_state: &str, stall: Option<&Stall>, healthy_detail: Markup) -> Markup {
    let Some(stall) = stall else { return render_item(name, "healthy", healthy_detail) };
    render_item(
        name,
        stalled_state,
        html! { "Since " (render_time(Some(stall.since))) ": " (render_message(&stall.cause)) },
    )
}

fn render_item(name: &str, state: &str, detail: Markup) -> Markup {
    html! {
        li data-health=(state) {
            strong { (name) } " " span.state data-state=(state) { (state) }
            div.faint { (detail) }
        }
    }
}
