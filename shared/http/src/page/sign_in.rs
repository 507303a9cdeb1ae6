//! Signs in. The form's URL holds the screen to return to, so that a reload keeps it.

use axum::body::Body;
use axum::extract::State;
use axum::http::header::SET_COOKIE;
use axum::http::{HeaderMap, StatusCode, Uri};
use axum::response::{IntoResponse, Redirect};

use super::document::render_sign_in_page;
use super::error::PageResult;
use super::links::sanitize_return_url;
use super::parameters::Parameters;
use super::session::Session;
use crate::state::Admin;

const MAX_FORM_BYTES: usize = 16 << 10;

pub(super) async fn show_sign_in(State(admin): Admin, uri: Uri, headers: HeaderMap) -> PageResult {
    let return_url = parse_return_url(&uri);
    match Session::load(&admin, &headers).await {
        Ok(_) => Ok(Redirect::to(&return_url).into_response()),
        Err(error) if error.status == StatusCode::UNAUTHORIZED => {
            Ok(render_sign_in_page(error.status, &return_url, None))
        }
        Err(error) => Err(error.into()),
    }
}

pub(super) async fn sign_in(State(admin): Admin, uri: Uri, headers: HeaderMap, body: Body) -> PageResult {
    let form = Parameters::read_form(body, MAX_FORM_BYTES).await?;
    let return_url = parse_return_url(&uri);
    match Session::sign_in(&admin, &headers, form.get("token").unwrap_or_default()).await {
        Ok(cookie) => Ok(([(SET_COOKIE, cookie)], Redirect::to(&return_url)).into_response()),
        Err(error) if error.status == StatusCode::UNAUTHORIZED => {
            Ok(render_sign_in_page(error.status, &return_url, Some("That token is wrong, expired or revoked.")))
        }
        Err(error) => Err(error.into()),
    }
}

fn parse_return_url(uri: &Uri) -> String {
    sanitize_return_url(Parameters::from_bytes(uri.query().unwrap_or_default().as_bytes()).get("next"))
}
