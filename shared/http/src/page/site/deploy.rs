//! One deploy: its commit, its attempts and its log.

use headsync_app::{DeployAttempt, DeployDetails, DeployOutcome, RolloutSelector};
use headsync_model::get_duration_between;
use maud::{Markup, html};

use super::command_forms::{create_cancel_form, render_restore_button};
use super::deploy_list::{format_deploy_title, format_duration, render_commit_link, render_outcome, render_trigger};
use super::log::load_log;
use super::subject::Subject;
use crate::page::components::{
    render_commit, render_facts, render_heading, render_link, render_message, render_table, render_text, render_time,
};
use crate::page::context::PageContext;
use crate::page::error::PageResult;
use crate::page::layout::{Refresh, Section, render_console_page};

pub(in crate::page) async fn show_deploy(page: PageContext) -> PageResult {
    let Subject { name, .. } = Subject::authorize(&page, "get_deploy").await?;
    let id = page.query.get_required("id")?;
    let deploy = page.admin.app.deploys.get_deploy(&name, id, &page.session.principal.scope).await?;
    // The id selects the rollout, so the links and forms must not trust the query's `repo` and `pr`.
    let selector = RolloutSelector { repo: Some(deploy.repo.clone()), pr: deploy.pull_request };
    let subject = Subject { name, selector };
    let log = load_log(&page, &subject, id).await?;
    let is_in_progress = deploy.outcome == DeployOutcome::InProgress;

    let title = format_deploy_title(&deploy);
    let subtitle = html! {
        span.capitalized { (deploy.kind) } " of "
        a href=(subject.build_url("site", &[])) { (subject.format_title()) } " · " bdi { (deploy.repo) }
    };
    let actions = html! {
        @if is_in_progress && page.is_permitted("execute_command") { (create_cancel_form(&subject).render(&page)) }
        (render_restore_button(&page, &subject, &deploy))
    };
    let content = html! {
        (render_heading(&title, subtitle, actions))
        (render_deploy_facts(&deploy))
        (log)
        (render_attempts(&deploy))
    };
    let refresh = if is_in_progress { Refresh::Fast } else { Refresh::Normal };
    Ok(render_console_page(&page, Section::Sites, &title, refresh, content))
}

fn render_deploy_facts(deploy: &DeployDetails) -> Markup {
    render_facts(&[
        ("Outcome", render_outcome(deploy)),
        ("Commit", render_commit_link(deploy)),
        ("Commit that was built", render_commit(deploy.built_sha.as_ref())),
        ("Author", render_text(deploy.author.as_deref().unwrap_or_default())),
        ("Trigger", render_trigger(deploy)),
        ("Started", render_time(Some(deploy.started_at))),
        ("Duration", render_text(deploy.duration_seconds.map(format_duration).unwrap_or_default())),
        ("Build", render_build_link(deploy.build_url.as_deref())),
        ("Id", html! { code { (deploy.id) } }),
    ])
}

fn render_build_link(url: Option<&str>) -> Markup {
    html! { @if url.is_some() { (render_link(url, html! { "Open at the builder" })) } }
}

fn render_attempts(deploy: &DeployDetails) -> Markup {
    let omitted_count = deploy.attempt_count.saturating_sub(deploy.attempts.len());
    let attempts: Vec<_> = (omitted_count + 1..).zip(&deploy.attempts).collect();
    let columns = ["Attempt", "Started", "Duration", "Result"];
    let get_row_id = |(number, _): &(usize, &DeployAttempt)| number.to_string();
    let table = render_table("Attempts", columns, &attempts, get_row_id, |(number, attempt)| {
        let duration = attempt.ended_at.map(|ended_at| get_duration_between(attempt.started_at, ended_at));
        [
            html! { (number) },
            render_time(Some(attempt.started_at)),
            render_text(duration.map(|duration| format_duration(duration.as_secs_f64())).unwrap_or_default()),
            html! {
                @if let Some(error) = &attempt.error {
                    div.error { (render_message(error)) }
                } @else if *number == deploy.attempt_count {
                    div { (render_outcome(deploy)) }
                }
                (render_build_link(attempt.build_url.as_deref()))
            },
        ]
    });
    html! {
        section #attempts {
            h2 { "Attempts" }
            @if omitted_count > 0 { p.faint { "The first " (omitted_count) " attempts are not listed." } }
            (table)
        }
    }
}
