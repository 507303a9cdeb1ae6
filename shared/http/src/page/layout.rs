//! The header and the notices around each screen.

use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use maud::{Markup, html};

use super::action_form::ActionForm;
use super::context::PageContext;
use super::document::render_document;
use super::links::HOME_URL;
pub(super) use super::navigation::Section;
use super::navigation::render_navigation;
use super::outcome::Notice;

/// How often `live.js` requests the screen again.
#[derive(Clone, Copy)]
pub(super) enum Refresh {
    Never,
    Normal,
    /// For the log of a running deploy.
    Fast,
}

impl Refresh {
    fn get_interval_seconds(self) -> Option<u32> {
        match self {
            Self::Never => None,
            Self::Normal => Some(5),
            Self::Fast => Some(2),
        }
    }
}

impl PageContext {
    pub fn render(&self, section: Section, title: &str, content: Markup) -> Response {
        render_console_page(self, section, title, Refresh::Normal, content)
    }

    /// For a screen that is too expensive to poll.
    pub fn render_static(&self, section: Section, title: &str, content: Markup) -> Response {
        render_console_page(self, section, title, Refresh::Never, content)
    }
}

pub(super) fn render_console_page(
    page: &PageContext,
    section: Section,
    title: &str,
    refresh: Refresh,
    content: Markup,
) -> Response {
    let principal = &page.session.principal;
    let notice = Notice::from_request(page);
    let interval = refresh.get_interval_seconds().filter(|_| !page.is_action);
    let body = html! {
        a.skip-link href="#content" { "Skip to the content" }
        header {
            div.header-row {
                a.brand href=(HOME_URL) { "headsync" }
                span #live-status {}
                span.principal { bdi { (principal.name) } " " span.tag { (principal.role) } }
                (ActionForm::new("sign-out", "Sign out").render(page))
            }
            (render_navigation(page, section))
        }
        main {
            div #stale-notice role="status" {}
            @if let Some(notice) = &notice { (notice.render()) }
            div #content data-refresh-seconds=[interval] { (content) }
        }
    };
    (notice.map(|_| Notice::create_removal_header()), render_document(StatusCode::OK, title, body)).into_response()
}
