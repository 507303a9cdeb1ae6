//! The stages through which a commit is promoted.

use headsync_app::{PipelineStage, RolloutSelector};
use maud::{Markup, html};

use crate::page::components::{render_badge, render_commit};
use crate::page::links::{build_row_selector, build_site_url};

pub(super) fn render_pipeline(stages: &[PipelineStage]) -> Markup {
    html! {
        @if !stages.is_empty() {
            section #pipeline {
                h2 { "Pipeline" }
                ol.stages {
                    @for (index, stage) in stages.iter().enumerate() { (render_stage(stage, stages[..index].last())) }
                }
            }
        }
    }
}

/// Two stages can require the same site, so `previous` need not be the one that `stage` requires.
fn render_stage(stage: &PipelineStage, previous: Option<&PipelineStage>) -> Markup {
    let follows_previous = previous.is_some_and(|previous| stage.requires.as_ref() == Some(&previous.site));
    let selector = stage.status.as_ref().map_or_else(RolloutSelector::default, build_row_selector);
    html! {
        li.card.follows-previous[follows_previous] aria-current=[stage.is_current.then_some("step")] {
            a.title href=(build_site_url(&stage.site, &selector)) { (stage.site) }
            @if let Some(status) = &stage.status {
                div { (render_badge(status.state)) " " (render_commit(status.live.as_ref())) }
            }
            div.faint { @if let Some(required_site) = &stage.requires { "After " (required_site) } @else { "First stage" } }
        }
    }
}
