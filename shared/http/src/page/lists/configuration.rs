//! The running configuration. A change is applied only after a dry run of the same text.

use axum::body::Body;
use axum::response::Response;
use headsync_app::{ApplyMode, ApplyRequest, ApplyResult, ConfigPage, Error, Resource};
use headsync_config_store::ConfigFiles;
use headsync_model::compute_stable_hash;
use maud::{Markup, html};

use super::config_changes::{describe_changes, summarize_changes};
use super::editor::{
    build_precondition, get_text, parse_secret_values, read_editor_form, render_hidden_fields, render_reason_input,
    render_secret_input, render_submission_error, render_text_area,
};
use super::settings::Tab;
use crate::error::HttpError;
use crate::page::components::{render_message, render_pager, render_preformatted};
use crate::page::context::PageContext;
use crate::page::error::PageResult;
use crate::page::outcome::ActionOutcome;
use crate::page::parameters::Parameters;

#[derive(Default)]
struct Editor<'a> {
    files: ConfigFiles,
    /// `None` if no configuration has been applied.
    etag: Option<&'a str>,
    reason: Option<&'a str>,
    /// `files` have passed a dry run.
    is_reviewed: bool,
}

pub(super) async fn show_configuration(page: PageContext) -> PageResult {
    Tab::CONFIGURATION.authorize(&page).await?;
    let after = page.query.get("after");
    let config = match page.admin.app.config_queries.get_config(after).await {
        Err(Error::NotFound(_)) => {
            return Ok(Editor::default().render(&page, html! { p { "No configuration has been applied yet." } }));
        }
        result => result?,
    };
    if after.is_some() || config.next.is_some() {
        return Ok(Tab::CONFIGURATION.render(&page, render_large_files(&page, &config)));
    }
    let ConfigPage { config_version, etag, text, rules, .. } = config;
    let editor = Editor { files: ConfigFiles { text, rules }, etag: Some(&etag), ..Editor::default() };
    let introduction =
        html! { p { "Version " (config_version) " is running. A dry run shows what a change would do." } };
    Ok(editor.render(&page, introduction))
}

fn render_large_files(page: &PageContext, config: &ConfigPage) -> Markup {
    html! {
        p.notice.warn { "Version " (config.config_version) " is too large to edit here." }
        @for (label, text) in [("Configuration file", config.text.as_str()), ("Rules", config.rules.as_deref().unwrap_or_default())] {
            @if !text.is_empty() { h2 { (label) } (render_preformatted(label, text)) }
        }
        (render_pager(page, config.next.as_deref()))
    }
}

pub(super) async fn submit_configuration(page: PageContext, body: Body) -> PageResult {
    let form = read_editor_form(body).await?;
    let rules = Some(get_text(&form, "rules")).filter(|rules| !rules.trim().is_empty());
    let files = ConfigFiles { text: get_text(&form, "text"), rules };
    let mode = if form.get("mode") == Some("apply") { ApplyMode::Apply } else { ApplyMode::DryRun };
    let result = page.execute("apply_config", Resource::None, &form, apply_files(&page, &form, &files, mode)).await;

    let editor = Editor { files, etag: form.get("etag"), reason: form.get("reason"), is_reviewed: result.is_ok() };
    Ok(match result {
        Ok(ApplyResult { config_version, changes, .. }) if mode == ApplyMode::Apply => {
            let summary = summarize_changes(format!("Version {config_version} is running."), changes.as_ref());
            ActionOutcome::success(summary).create_response(&page)
        }
        Ok(result) => editor.render(&page, render_dry_run(&result)),
        Err(error) => editor.render(&page, render_submission_error(error)?),
    })
}

async fn apply_files(
    page: &PageContext,
    form: &Parameters,
    files: &ConfigFiles,
    mode: ApplyMode,
) -> Result<ApplyResult, HttpError> {
    if mode == ApplyMode::Apply && form.get("reviewed") != Some(&compute_digest(files)) {
        return Err(HttpError::bad_request("The text has changed since its dry run. Start another dry run."));
    }
    let precondition = &build_precondition(form.get("etag"));
    let request = ApplyRequest { files, parsed: None, secret_values: parse_secret_values(form)?, mode, precondition };
    Ok(page.admin.app.configuration.apply_config(&*page.admin.host, request).await?)
}

fn compute_digest(files: &ConfigFiles) -> String {
    compute_stable_hash(&format!("{:?}", (&files.text, &files.rules))).to_string()
}

fn render_dry_run(result: &ApplyResult) -> Markup {
    let effects = match result.changes.as_ref().map(describe_changes) {
        Some(effects) if effects.is_empty() => vec!["No site and no setting changes.".into()],
        Some(effects) => effects,
        None => vec!["Its effects are unknown, because the running configuration cannot be read.".into()],
    };
    html! {
        div.notice role="status" {
            strong { "Dry run: this text is valid, and has not been applied yet." }
            ul { @for effect in &effects { li { (render_message(effect)) } } }
        }
    }
}

impl Editor<'_> {
    fn render(&self, page: &PageContext, introduction: Markup) -> Response {
        let content = html! {
            (introduction)
            form.fields method="post" action="configuration" {
                (render_hidden_fields(page, self.etag))
                @if self.is_reviewed { input type="hidden" name="reviewed" value=(compute_digest(&self.files)); }
                (render_text_area("Configuration file", "text", &self.files.text, 18))
                (render_text_area("Routing rules (optional)", "rules", self.files.rules.as_deref().unwrap_or_default(), 6))
                @if page.admin.host.accepts_secret_values() { (render_secret_input()) }
                (render_reason_input(self.reason))
                div.actions {
                    button.primary[!self.is_reviewed] name="mode" value="dry" { "Dry run" }
                    @if self.is_reviewed { button.primary name="mode" value="apply" { "Apply" } }
                }
            }
        };
        Tab::CONFIGURATION.render(page, content)
    }
}
