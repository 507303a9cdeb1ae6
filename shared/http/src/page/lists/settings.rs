//! The frame that the screens of the settings share.

use axum::response::{IntoResponse, Redirect, Response};
use headsync_app::Resource;
use maud::{Markup, html};

use super::cells::render_title;
use crate::error::HttpError;
use crate::page::components::render_tabs;
use crate::page::context::PageContext;
use crate::page::error::PageResult;
use crate::page::layout::Section;

#[derive(Clone, Copy, PartialEq)]
pub(super) struct Tab {
    title: &'static str,
    path: &'static str,
    /// The operation that a token needs to see the tab.
    operation: &'static str,
}

impl Tab {
    pub const CONFIGURATION: Self = Self { title: "Configuration", path: "configuration", operation: "get_config" };
    pub const ADDED_SITES: Self =
        Self { title: "Site definitions", path: "added-sites", operation: "list_site_definitions" };
    pub const NOTIFICATIONS: Self =
        Self { title: "Notifications", path: "notifications", operation: "send_test_notification" };
    pub const TOKENS: Self = Self { title: "Tokens", path: "tokens", operation: "list_tokens" };
    pub const EXPORT: Self = Self { title: "Backup", path: "export", operation: "export_batch" };

    const ALL: [Self; 5] = [Self::CONFIGURATION, Self::ADDED_SITES, Self::NOTIFICATIONS, Self::TOKENS, Self::EXPORT];

    pub async fn authorize(self, page: &PageContext) -> Result<(), HttpError> {
        page.authorize(self.operation, Resource::None).await
    }

    /// There are no live updates, which would replace a form's text or a token that is shown once.
    pub fn render(self, page: &PageContext, content: Markup) -> Response {
        let tabs: Vec<_> =
            list_allowed_tabs(page).map(|tab| (tab.title.into(), tab.path.into(), tab == self)).collect();
        let content = html! { (render_title("Settings", "")) (render_tabs("Settings", &tabs)) (content) };
        page.render_static(Section::Settings, self.title, content)
    }
}

fn list_allowed_tabs(page: &PageContext) -> impl Iterator<Item = Tab> {
    Tab::ALL.into_iter().filter(|tab| page.is_permitted(tab.operation))
}

pub(super) async fn show_first_tab(page: PageContext) -> PageResult {
    let tab = list_allowed_tabs(&page).next().unwrap_or(Tab::ADDED_SITES);
    Ok(Redirect::to(tab.path).into_response())
}
