//! Receives each form, and redirects to the screen that reports its result.

use axum::body::Body;
use axum::extract::State;
use axum::http::header::SET_COOKIE;
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Redirect};
use headsync_app::{Resource, SweepTrigger};

use super::context::{CSRF_FIELD, PageContext, RETURN_URL_FIELD};
use super::error::{PageError, PageResult};
use super::links::{HOME_URL, sanitize_return_url};
use super::outcome::ActionOutcome;
use super::parameters::Parameters;
use super::{lists, site};
use crate::error::HttpError;
use crate::state::Admin;
use crate::token::is_same_token;

const MAX_FORM_BYTES: usize = 256 << 10;

pub(super) async fn submit_action(State(admin): Admin, headers: HeaderMap, body: Body) -> PageResult {
    let form = Parameters::read_form(body, MAX_FORM_BYTES).await?;
    let return_url = sanitize_return_url(form.get(RETURN_URL_FIELD));
    let page = PageContext { is_action: true, ..PageContext::load(admin, headers, return_url).await? };
    let csrf_token = form.get(CSRF_FIELD).unwrap_or_default();
    if !is_same_token(csrf_token, &page.session.csrf_token.as_str().into()) {
        let message = "The form belongs to another session, so nothing was changed. Go back, and submit it again.";
        return Err(PageError::new(HttpError::new(StatusCode::FORBIDDEN, message), &page.url));
    }
    let result = match form.get_required("action")? {
        "sign-out" => {
            let cookie = page.session.sign_out(&page.admin, &page.headers, csrf_token).await?;
            return Ok(([(SET_COOKIE, cookie)], Redirect::to(HOME_URL)).into_response());
        }
        "sweep" => run_sweep(&page, &form).await,
        action => match site::CommandKind::try_from(action) {
            Ok(kind) => site::execute_command(&page, kind, &form).await,
            Err(_) => lists::execute_action(&page, action, &form).await,
        },
    };
    match result {
        Ok(outcome) => Ok(outcome.create_response(&page)),
        Err(error) if matches!(error.status, StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN) => {
            Err(PageError::new(error, &page.url))
        }
        Err(error) => Ok(ActionOutcome::failure(error.message).create_response(&page)),
    }
}

async fn run_sweep(page: &PageContext, form: &Parameters) -> Result<ActionOutcome, HttpError> {
    let sweep = page.admin.app.reconciliation.reconcile(SweepTrigger::Requested);
    let report = page.execute("run_sweep", Resource::None, form, sweep).await?;
    if !report.errors.is_empty() {
        return Ok(ActionOutcome::failure(format!("The sweep failed: {}", report.errors.join("; "))));
    }
    let mut message = format!("Swept. Branches checked: {}. Repos changed: {}.", report.checked, report.changed);
    if report.deferred > 0 {
        message += &format!(" Branches left for the next sweep: {}.", report.deferred);
    }
    if report.queued > 0 {
        message += " The workers are checking the rest.";
    }
    Ok(ActionOutcome::success(message))
}
