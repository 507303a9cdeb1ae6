//! The debouncer's windows.

use headsync_app::{Resource, WindowDetails, WindowState, WindowStatus};
use maud::{Markup, html};

use super::cells::{ROW_LIMIT, build_item_url, render_body, render_error, render_title};
use crate::error::HttpError;
use crate::page::action_form::ActionForm;
use crate::page::components::{
    render_badge, render_empty_state, render_facts, render_heading, render_pager, render_table, render_time,
};
use crate::page::context::PageContext;
use crate::page::error::PageResult;
use crate::page::layout::Section;
use crate::page::outcome::ActionOutcome;
use crate::page::parameters::Parameters;

const TITLE: &str = "Debounce windows";

pub(super) async fn show_windows(page: PageContext) -> PageResult {
    page.authorize("list_windows", Resource::None).await?;
    let windows = page.admin.app.windows.list_windows(page.query.get("after"), ROW_LIMIT).await?;
    let columns = ["Destination", "State", "Opened", "Fires", "Error", "Actions"];
    let render_cells = |window: &WindowStatus| {
        [
            html! { a href=(build_item_url("window", &window.id)) { (window.description) } },
            render_badge(window.state),
            render_time(window.opened_at),
            render_time(window.fires_at),
            render_error(window.error.as_deref()),
            html! { div.actions { (render_actions(&page, window)) } },
        ]
    };
    let content = html! {
        (render_title(TITLE, "Each window merges repeated calls into one request to its destination."))
        (render_table(TITLE, columns, &windows.items, |window| window.id.clone(), render_cells))
        @if windows.items.is_empty() { (render_empty_state("No open windows", "A window opens when a call arrives.")) }
        (render_pager(&page, windows.next.as_deref()))
    };
    Ok(page.render(Section::Windows, TITLE, content))
}

pub(super) async fn show_window(page: PageContext) -> PageResult {
    page.authorize("get_window", Resource::None).await?;
    let WindowDetails { status, content_type, body, is_truncated } =
        page.admin.app.windows.get_window(page.query.get_required("id")?).await?;
    let content = html! {
        (render_heading(&status.description, render_badge(status.state), render_actions(&page, &status)))
        (render_facts(&[
            ("Id", html! { code { (status.id) } }),
            ("Opened", render_time(status.opened_at)),
            ("Fires", render_time(status.fires_at)),
            ("Content type", html! { (content_type.unwrap_or_default()) }),
            ("Last error", render_error(status.error.as_deref())),
        ]))
        @if let Some(body) = &body { (render_body(body, is_truncated)) } @else { p.faint { "The request has no body." } }
    };
    // The window disappears when it fires, which a live update would report as a failure.
    Ok(page.render_static(Section::Windows, "Debounce window", content))
}

fn render_actions(page: &PageContext, window: &WindowStatus) -> Markup {
    let consequence = match window.state {
        WindowState::Sending => "The request that is being sent cannot be stopped, but it is not retried.",
        _ => "Its request is discarded. The next call opens a new window.",
    };
    let cancel_form = ActionForm::new("cancel-window", "Cancel window")
        .with_field("id", &window.id)
        .with_confirmation(format!("Cancel {}?", window.description), consequence)
        .with_reason()
        .mark_destructive();
    html! {
        @if page.is_permitted("flush_window") && window.state != WindowState::Sending {
            (ActionForm::new("flush-window", "Send now").with_field("id", &window.id).render(page))
        }
        @if page.is_permitted("cancel_window") { (cancel_form.render(page)) }
    }
}

pub(super) async fn flush_window(page: &PageContext, form: &Parameters) -> Result<ActionOutcome, HttpError> {
    let flush = page.admin.app.windows.flush_window(form.get_required("id")?);
    let window = page.execute("flush_window", Resource::None, form, flush).await?;
    Ok(ActionOutcome::success(format!("{} is being sent now.", window.description)).with_location("windows"))
}

pub(super) async fn cancel_window(page: &PageContext, form: &Parameters) -> Result<ActionOutcome, HttpError> {
    let cancel = page.admin.app.windows.cancel_window(form.get_required("id")?);
    let window = page.execute("cancel_window", Resource::None, form, cancel).await?;
    Ok(ActionOutcome::success(format!("{} is cancelled.", window.description)).with_location("windows"))
}
