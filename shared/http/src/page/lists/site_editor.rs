//! Shows, adds and replaces the definition of one site.

use axum::body::Body;
use axum::response::Response;
use headsync_app::{ApplyResult, Resource, SiteOrigin};
use headsync_config::parse_toml;
use maud::{Markup, html};
use serde_json::{Map, Value};

use super::config_changes::summarize_changes;
use super::editor::{
    build_precondition, get_text, parse_secret_values, read_editor_form, render_hidden_fields, render_reason_input,
    render_secret_input, render_submission_error, render_text_area,
};
use super::settings::Tab;
use crate::error::HttpError;
use crate::page::components::render_preformatted;
use crate::page::context::PageContext;
use crate::page::error::PageResult;
use crate::page::links::build_url;
use crate::page::outcome::ActionOutcome;
use crate::page::parameters::Parameters;

const EXAMPLE_DEFINITION: &str = r#"repo = "owner/name"

[target]
kind = "http"
url = "https://builder.example/deploy"
secret = { env = "EXAMPLE_DEPLOY_SECRET" }
"#;

#[derive(Default)]
struct Editor<'a> {
    name: &'a str,
    text: &'a str,
    /// `None` for a new site.
    etag: Option<&'a str>,
    reason: Option<&'a str>,
}

pub(super) async fn show_site_editor(page: PageContext) -> PageResult {
    let Some(name) = page.query.get("name") else {
        page.authorize("put_site", Resource::None).await?;
        return Ok(Editor { text: EXAMPLE_DEFINITION, ..Editor::default() }.render(&page, html! {}));
    };
    page.authorize("get_site", Resource::Site { name, repo: None }).await?;
    let site = page.admin.app.config_queries.get_definition(&page.session.principal, name).await?;
    // TOML has no null, so a definition that the API stored with one is shown as JSON.
    let text = toml::to_string(&site.definition).unwrap_or_else(|_| format!("{:#}", site.definition));
    if site.origin == SiteOrigin::Api && page.is_permitted("put_site") {
        return Ok(Editor { name, text: &text, etag: Some(&site.etag), reason: None }.render(&page, html! {}));
    }
    let content = html! {
        h2 { (name) }
        @if site.origin == SiteOrigin::File { p.faint { "This site is defined in the configuration file." } }
        (render_preformatted("Definition", &text))
    };
    Ok(Tab::ADDED_SITES.render(&page, content))
}

pub(super) async fn submit_site(page: PageContext, body: Body) -> PageResult {
    let form = read_editor_form(body).await?;
    let (name, text) = (form.get("name").unwrap_or_default(), &get_text(&form, "text"));
    Ok(match page.execute("put_site", Resource::None, &form, put_site(&page, &form, name, text)).await {
        Ok(result) => ActionOutcome::success(summarize_changes("The site is saved.".into(), result.changes.as_ref()))
            .with_location(build_url("added-site", &[("name", Some(name))]))
            .create_response(&page),
        Err(error) => {
            let editor = Editor { name, text, etag: form.get("etag"), reason: form.get("reason") };
            editor.render(&page, render_submission_error(error)?)
        }
    })
}

async fn put_site(page: &PageContext, form: &Parameters, name: &str, text: &str) -> Result<ApplyResult, HttpError> {
    let (keys, secret_values) = (parse_definition(text)?, parse_secret_values(form)?);
    let precondition = build_precondition(form.get("etag"));
    Ok(page.admin.app.configuration.put_site(&*page.admin.host, name, keys, secret_values, &precondition).await?)
}

fn parse_definition(text: &str) -> Result<Map<String, Value>, HttpError> {
    if text.trim_start().starts_with('{') {
        return serde_json::from_str(text).map_err(HttpError::bad_request);
    }
    parse_toml(text).map_err(HttpError::bad_request)
}

impl Editor<'_> {
    fn render(&self, page: &PageContext, notice: Markup) -> Response {
        let is_new = self.etag.is_none();
        let content = html! {
            h2 { @if is_new { "Add a site" } @else { (self.name) } }
            (notice)
            form.fields method="post" action="added-site" {
                (render_hidden_fields(page, self.etag))
                @if is_new {
                    label { "Name" input name="name" value=(self.name) required autocomplete="off"; }
                } @else {
                    input type="hidden" name="name" value=(self.name);
                }
                (render_text_area("The keys of the site, in TOML", "text", self.text, 12))
                (render_secret_input())
                (render_reason_input(self.reason))
                p.faint { "Saving takes effect at once, and can start a build." }
                div.actions { button.primary { @if is_new { "Add the site" } @else { "Replace the site" } } }
            }
        };
        Tab::ADDED_SITES.render(page, content)
    }
}
