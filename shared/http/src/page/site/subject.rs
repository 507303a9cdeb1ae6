//! The rollout that a screen or a form is about.

use axum::response::Response;
use headsync_app::{Resource, RolloutSelector};
use maud::{Markup, html};

use crate::error::HttpError;
use crate::page::components::{render_heading, render_tabs};
use crate::page::context::PageContext;
use crate::page::layout::{Refresh, Section, render_console_page};
use crate::page::links::build_rollout_url;
use crate::page::parameters::Parameters;
use crate::page::site_table::format_site_title;

/// The path and the label of each tab.
const TABS: [(&str, &str); 4] =
    [("site", "Overview"), ("deploys", "Deploys"), ("timeline", "Timeline"), ("plan", "Plan")];

pub(super) struct Subject {
    pub name: String,
    pub selector: RolloutSelector,
}

impl Subject {
    pub fn parse(parameters: &Parameters) -> Result<Self, HttpError> {
        let name = parameters.get("name").ok_or_else(|| HttpError::bad_request("The link names no site."))?;
        Ok(Self { name: name.into(), selector: parameters.parse_selector()? })
    }

    /// Parses the page's query, and checks that the token may run `operation` on the result.
    pub async fn authorize(page: &PageContext, operation: &str) -> Result<Self, HttpError> {
        let subject = Self::parse(&page.query)?;
        page.authorize(operation, subject.to_resource()).await?;
        Ok(subject)
    }

    pub fn to_resource(&self) -> Resource<'_> {
        Resource::Site { name: &self.name, repo: self.selector.repo.as_deref() }
    }

    pub fn format_title(&self) -> String {
        format_site_title(&self.name, self.selector.pr)
    }

    pub fn build_url(&self, path: &str, extra_pairs: &[(&str, Option<&str>)]) -> String {
        build_rollout_url(path, &self.name, &self.selector, extra_pairs)
    }

    pub fn render_tabs(&self, current_path: &str) -> Markup {
        render_tabs("Site", &TABS.map(|(path, label)| (label.into(), self.build_url(path, &[]), path == current_path)))
    }

    /// The screen of the tab at `path`.
    pub fn render_tab(&self, page: &PageContext, path: &str, refresh: Refresh, content: Markup) -> Response {
        let title = self.format_title();
        let label = TABS.iter().find(|tab| tab.0 == path).map_or("", |tab| tab.1);
        let content = html! {
            (render_heading(&title, html! { (label) }, html! {}))
            (self.render_tabs(path))
            (content)
        };
        render_console_page(page, Section::Sites, &format!("{label} of {title}"), refresh, content)
    }
}
