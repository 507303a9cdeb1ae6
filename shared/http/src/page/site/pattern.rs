//! The screen of a site that follows a pattern: its repos, and the commands for all of them.

use headsync_app::{Resource, StatusFilter};
use headsync_config::Site;
use headsync_model::Hold;
use maud::{Markup, html};

use super::command_forms::{create_form, create_pause_form};
use super::commands::CommandKind;
use super::subject::Subject;
use crate::error::HttpError;
use crate::page::action_form::ActionForm;
use crate::page::components::{render_empty_state, render_heading, render_pager};
use crate::page::context::PageContext;
use crate::page::error::PageResult;
use crate::page::layout::Section;
use crate::page::links::HOME_URL;
use crate::page::site_table::{ROWS_PER_PAGE, render_hold, render_site_table};

/// Each command for every repo, with its label and its consequence.
const BULK_COMMANDS: [(CommandKind, &str, &str); 3] = [
    (CommandKind::Resume, "Resume all", "Removes every pause and pin, and deploys each repo that is behind."),
    (CommandKind::Redeploy, "Redeploy all", "Starts one build for each repo that is not paused."),
    (CommandKind::Cancel, "Cancel all", "Makes each open deploy a dead letter."),
];

pub(super) async fn show_pattern(
    page: &PageContext,
    subject: &Subject,
    site: &Site,
    pause: Option<&Hold>,
) -> PageResult {
    page.authorize("list_sites", Resource::None).await?;
    let principal = &page.session.principal;
    let filter = StatusFilter { site: Some(site.name.clone()), limit: Some(ROWS_PER_PAGE), ..StatusFilter::default() };
    let after = page.decode_cursor().await?;
    let rows = page.admin.app.status.list_rows(&principal.scope, &filter, after.as_deref()).await?;
    let next = page.encode_cursor(rows.next).await?;
    let can_command = site.has_production() && principal.is_permitted_for_site("execute_command_for_all_repos", site);
    let continuation = render_continuation(page, subject)?;

    let subtitle = html! { "Every repo that matches " code { (site.repo) } };
    let actions = html! { @if can_command { (render_pattern_commands(page, subject, pause.is_some())) } };
    let content = html! {
        (render_heading(&site.name, subtitle, actions))
        @if can_command { (continuation) }
        @if let Some(pause) = pause { div #pattern-pause .notice.warn { div { (render_hold(pause)) } } }
        form.filters role="search" action=(HOME_URL) {
            input type="hidden" name="site" value=(site.name);
            input type="search" name="search" placeholder="Search its repos" aria-label="Search its repos";
            button { "Search" }
        }
        (render_site_table("Repos", &rows.items))
        @if rows.items.is_empty() { (render_empty_state("No repos here", "A repo appears when a sweep finds it.")) }
        (render_pager(page, next.as_deref()))
    };
    Ok(page.render(Section::Sites, &site.name, content))
}

fn render_pattern_commands(page: &PageContext, subject: &Subject, is_paused: bool) -> Markup {
    let pattern_form = if is_paused {
        let consequence = "Ends the pause of the pattern. A repo that has its own pause or pin keeps it.";
        let form = create_form(subject, CommandKind::Resume, "Resume pattern");
        form.with_confirmation(format!("Resume {}?", subject.name), consequence).mark_primary()
    } else {
        create_pause_form(subject, "Pause pattern", "No repo that matches, now or later, is deployed during the pause.")
    };
    let commands = BULK_COMMANDS.into_iter().filter(|(kind, ..)| !is_paused || *kind != CommandKind::Redeploy);
    html! {
        (pattern_form.render(page))
        @for (kind, label, consequence) in commands { (create_bulk_form(subject, kind, label, consequence).render(page)) }
    }
}

fn create_bulk_form(subject: &Subject, kind: CommandKind, label: &str, consequence: &str) -> ActionForm {
    create_form(subject, kind, label)
        .with_field("all", true)
        .with_confirmation(format!("{label} in {}?", subject.name), consequence)
        .mark_destructive()
}

/// Offers the rest of a command that ran out of time.
fn render_continuation(page: &PageContext, subject: &Subject) -> Result<Markup, HttpError> {
    let continued_kind = page.query.parse::<CommandKind>("continue", "the name of a site command")?;
    let command = BULK_COMMANDS.into_iter().find(|(kind, ..)| Some(*kind) == continued_kind);
    let Some((kind, label, consequence)) = command else { return Ok(html! {}) };
    let form = create_bulk_form(subject, kind, &format!("Continue: {label}"), consequence);
    let form = form.with_field("after", page.query.get_required("cursor")?).mark_primary();
    Ok(
        html! { div #continuation .notice.warn { div { "The command has not reached every repo yet." } (form.render(page)) } },
    )
}
