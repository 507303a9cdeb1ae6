//! What the editors of the configuration and of a site share.

use std::collections::BTreeMap;

use axum::body::Body;
use axum::http::StatusCode;
use headsync_config::Secret;
use headsync_config_store::{EntityTags, Precondition};
use maud::{Markup, html};

use crate::error::HttpError;
use crate::page::components::{render_message, render_preformatted};
use crate::page::context::{CSRF_FIELD, PageContext};
use crate::page::error::PageError;
use crate::page::parameters::Parameters;

/// Allows for the percent-encoding of one page of the configuration.
const MAX_FORM_BYTES: usize = 2 << 20;

pub(super) async fn read_editor_form(body: Body) -> Result<Parameters, HttpError> {
    Parameters::read_form(body, MAX_FORM_BYTES).await
}

/// A browser sends each line break of a text area as CRLF.
pub(super) fn get_text(form: &Parameters, name: &str) -> String {
    form.get_raw(name).unwrap_or_default().replace("\r\n", "\n")
}

/// The error does not quote the line, which may be a secret.
pub(super) fn parse_secret_values(form: &Parameters) -> Result<BTreeMap<Secret, String>, HttpError> {
    let parse_line = |line: &str| match line.split_once('=') {
        Some((name, value)) => Ok((Secret::Env(name.trim().into()), value.trim().into())),
        None => Err(HttpError::bad_request("Each line of the secret values must have the form NAME=value.")),
    };
    get_text(form, "secrets").lines().filter(|line| !line.trim().is_empty()).map(parse_line).collect()
}

/// Permits a change only of what the editor showed: the resource with `etag`, or no resource.
pub(super) fn build_precondition(etag: Option<&str>) -> Precondition {
    Precondition {
        if_match: etag.map(|etag| EntityTags::List(vec![etag.into()])),
        if_none_match: etag.is_none().then_some(EntityTags::Any),
    }
}

/// Shows `error` above the editor, which keeps the user's text. A refusal gets the error page instead.
pub(super) fn render_submission_error(error: HttpError) -> Result<Markup, PageError> {
    let message = match error.status {
        StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN => return Err(error.into()),
        StatusCode::PRECONDITION_FAILED => {
            "It already exists, or has changed since you opened it. Copy your text, and open the current version."
        }
        _ => &error.message,
    };
    // A parser's error points at a column of the line that it quotes, so it needs its line breaks.
    Ok(html! {
        div.notice.bad role="alert" {
            "The change was not accepted. "
            @if message.contains('\n') {
                (render_preformatted("The error", &message.replace('`', "\"")))
            } @else {
                (render_message(message))
            }
        }
    })
}

pub(super) fn render_hidden_fields(page: &PageContext, etag: Option<&str>) -> Markup {
    html! {
        input type="hidden" name=(CSRF_FIELD) value=(page.session.csrf_token);
        input type="hidden" name="etag" value=[etag];
    }
}

pub(super) fn render_text_area(label: &str, name: &str, text: &str, row_count: usize) -> Markup {
    // HTML drops the first line break of a text area.
    html! { label { (label) textarea name=(name) rows=(row_count) spellcheck="false" autocomplete="off" { "\n" (text) } } }
}

/// It is always empty, so that no response contains a secret's value.
pub(super) fn render_secret_input() -> Markup {
    render_text_area("New values of env secrets, one NAME=value on each line (optional)", "secrets", "", 2)
}

pub(super) fn render_reason_input(reason: Option<&str>) -> Markup {
    html! { label { "Reason (optional)" input name="reason" value=[reason] maxlength="200" autocomplete="off"; } }
}
