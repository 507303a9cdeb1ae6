//! What the next deploy, or a range of commits, would do.

use headsync_app::{Change, DeployPlan, Error, PlannedChanges, PlannedRequest, describe_block};
use maud::{Markup, html};

use super::subject::Subject;
use crate::page::components::{
    render_badge, render_commit, render_empty_state, render_facts, render_message, render_table, render_text,
};
use crate::page::context::PageContext;
use crate::page::error::PageResult;
use crate::page::layout::Refresh;

const MAX_LISTED_ITEMS: usize = 500;

pub(in crate::page) async fn show_plan(page: PageContext) -> PageResult {
    let subject = Subject::authorize(&page, "plan_deploy").await?;
    let range = page.query.get("range");
    let plan = page.admin.app.planner.plan_deploy(&subject.name, &subject.selector, range).await;
    // A plan can use the source's quota, so it is polled only until it is computed.
    let refresh = if matches!(plan, Ok(DeployPlan::Pending { .. })) { Refresh::Normal } else { Refresh::Never };
    let result = match plan {
        Ok(DeployPlan::Skip(changes)) => render_changes("Nothing would be sent", &changes),
        Ok(DeployPlan::Deploy(changes)) => render_changes("One deploy would run", &changes),
        Ok(DeployPlan::Sync(changes)) => render_changes("Each changed entity would be sent", &changes),
        Ok(DeployPlan::Blocked(changes)) => render_changes("The site's policy blocks the commit", &changes),
        Ok(DeployPlan::Pending { .. }) => {
            render_empty_state("Computing the changes", "The plan appears when it is ready.")
        }
        Err(Error::InvalidRequest(message)) => html! { div.notice.bad { div { (render_message(&message)) } } },
        Err(error) => return Err(error.into()),
    };
    let content = html! {
        form.filters action="plan" {
            @for name in ["name", "repo", "pr"] {
                @if let Some(value) = page.query.get(name) { input type="hidden" name=(name) value=(value); }
            }
            input name="range" value=[range] placeholder="BASE..HEAD, or empty for the next deploy"
                aria-label="Range of commits" autocomplete="off";
            button { "Plan" }
        }
        (result)
    };
    Ok(subject.render_tab(&page, "plan", refresh, content))
}

fn render_changes(outcome: &str, changes: &PlannedChanges) -> Markup {
    let block = changes.blocked_by.as_ref().map(describe_block).unwrap_or_default();
    let files = &changes.files[..changes.files.len().min(MAX_LISTED_ITEMS)];
    let requests: Vec<_> = (1..).zip(&changes.requests).take(MAX_LISTED_ITEMS).collect();
    html! {
        (render_facts(&[
            ("Result", render_text(outcome)),
            ("From", render_commit(changes.base.as_ref())),
            ("To", render_commit(Some(&changes.head))),
            ("Policy", render_message(&block)),
            ("Note", render_message(changes.note.as_deref().unwrap_or_default())),
        ]))
        (render_list_title("Changed files", files.len(), changes.file_count.unwrap_or(files.len())))
        (render_file_table(files))
        (render_list_title("Requests", requests.len(), changes.request_count))
        (render_request_table(&requests))
    }
}

fn render_list_title(title: &str, listed_count: usize, total_count: usize) -> Markup {
    html! {
        @if listed_count > 0 {
            h2 { (title) " " span.faint { @if listed_count < total_count { "the first " (listed_count) " of " } (total_count) } }
        }
    }
}

fn render_file_table(files: &[Change]) -> Markup {
    let get_row_id = |file: &Change| format!("{file:?}");
    render_table("Changed files", ["Path", "Change"], files, get_row_id, |file| {
        let change = if matches!(file, Change::Removed(_)) { "removed" } else { "written" };
        [html! { code { (file.get_path()) } }, render_badge(change)]
    })
}

fn render_request_table(requests: &[(usize, &PlannedRequest)]) -> Markup {
    let get_row_id = |(number, _): &(usize, &PlannedRequest)| number.to_string();
    render_table("Requests", ["Number", "Entity", "Action", "After"], requests, get_row_id, |(number, request)| {
        let dependencies: Vec<_> = request.after.iter().map(|index| (index + 1).to_string()).collect();
        [
            html! { (number) },
            html! { (request.entity) },
            render_badge(request.entity.action),
            render_text(dependencies.join(", ")),
        ]
    })
}
