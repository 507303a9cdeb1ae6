//! A rollout's deploys, newest first.

use headsync_app::DeployDetails;
use maud::{Markup, html};

use super::command_forms::render_restore_button;
use super::subject::Subject;
use crate::page::components::{
    render_badge, render_commit, render_empty_state, render_link, render_message, render_pager, render_table,
    render_time,
};
use crate::page::context::PageContext;
use crate::page::error::PageResult;
use crate::page::layout::Refresh;

const DEPLOYS_PER_PAGE: usize = 25;

pub(in crate::page) async fn show_deploys(page: PageContext) -> PageResult {
    let subject = Subject::authorize(&page, "list_deploys").await?;
    let (after, scope) = (page.query.get("after"), &page.session.principal.scope);
    let queries = &page.admin.app.deploys;
    let deploys = queries.list_deploys(&subject.name, &subject.selector, after, DEPLOYS_PER_PAGE, scope).await?;
    let content = html! {
        (render_deploy_table(&page, &subject, &deploys.items))
        @if deploys.items.is_empty() { (render_empty_state("No deploys", "A deploy appears here when it starts.")) }
        (render_pager(&page, deploys.next.as_deref()))
    };
    Ok(subject.render_tab(&page, "deploys", Refresh::Normal, content))
}

pub(super) fn render_deploy_table(page: &PageContext, subject: &Subject, deploys: &[DeployDetails]) -> Markup {
    let columns = ["Deploy", "Outcome", "Trigger", "Started", "Actions"];
    let get_row_id = |deploy: &DeployDetails| deploy.id.clone();
    let table = render_table("Deploys", columns, deploys, get_row_id, |deploy| {
        [
            html! {
                (render_commit_summary(subject, deploy))
                @if let Some(error) = deploy.get_error() { div.error { (render_message(error)) } }
            },
            html! {
                (render_outcome(deploy))
                @if deploy.attempt_count > 1 { div.faint { (deploy.attempt_count) " attempts" } }
            },
            render_trigger(deploy),
            html! {
                (render_time(Some(deploy.started_at)))
                @if let Some(seconds) = deploy.duration_seconds { div.faint { "took " (format_duration(seconds)) } }
            },
            render_restore_button(page, subject, deploy),
        ]
    });
    html! { div.deploy-table { (table) } }
}

/// The first line of the commit's message, or else the deploy's kind and commit.
pub(super) fn format_deploy_title(deploy: &DeployDetails) -> String {
    let first_line = deploy.message.as_deref().and_then(|message| message.lines().find(|line| !line.trim().is_empty()));
    first_line.map_or_else(|| format!("Commit {}", deploy.sha.as_short_str()), str::to_owned)
}

pub(super) fn render_commit_summary(subject: &Subject, deploy: &DeployDetails) -> Markup {
    html! {
        a.title href=(subject.build_url("deploy", &[("id", Some(&deploy.id))])) { bdi { (format_deploy_title(deploy)) } }
        div.faint {
            (render_commit_link(deploy))
            @if let Some(author) = &deploy.author { " by " bdi { (author) } }
        }
    }
}

pub(super) fn render_commit_link(deploy: &DeployDetails) -> Markup {
    html! {
        (render_link(deploy.commit_url.as_deref(), render_commit(Some(&deploy.sha))))
        @if let Some(tag) = &deploy.tag { " " bdi.tag { (tag) } }
    }
}

/// An earlier deploy keeps the outcome `live`, which here would suggest that the site still shows it.
pub(super) fn render_outcome(deploy: &DeployDetails) -> Markup {
    let has_been_replaced = deploy.outcome == headsync_app::DeployOutcome::Live && !deploy.is_current;
    if has_been_replaced { render_badge("succeeded") } else { render_badge(deploy.outcome) }
}

pub(super) fn render_trigger(deploy: &DeployDetails) -> Markup {
    use headsync_model::DeployReason::{FirstSight, Reconciler, Webhook};
    let cause = match (deploy.command, deploy.trigger) {
        (Some(command), _) => command.to_string(),
        (None, Some(Webhook)) => "push".into(),
        (None, Some(Reconciler)) => "sweep".into(),
        (None, Some(FirstSight)) => "first deploy".into(),
        (None, trigger) => trigger.map(|trigger| trigger.to_string()).unwrap_or_default(),
    };
    html! {
        div.cause { (cause) @if let Some(actor) = &deploy.actor { " by " bdi { (actor) } } }
        @if let Some(reason) = &deploy.reason { div.faint { bdi { (reason) } } }
    }
}

pub(super) fn format_duration(seconds: f64) -> String {
    match seconds.round() as u64 {
        ..10 => format!("{seconds:.1}s"),
        whole @ 10..60 => format!("{whole}s"),
        whole @ 60..3600 => format!("{}m {}s", whole / 60, whole % 60),
        whole => format!("{}h {}m", whole / 3600, whole % 3600 / 60),
    }
}
