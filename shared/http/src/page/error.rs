//! Errors as HTML pages.

use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use maud::html;

use super::document::{render_plain_page, render_sign_in_page};
use super::links::HOME_URL;
use super::message::render_message;
use crate::error::HttpError;

pub(super) type PageResult = Result<Response, PageError>;

pub(super) struct PageError {
    error: HttpError,
    /// Where the sign-in form, or the link of the error page, leads.
    return_url: String,
}

impl PageError {
    pub fn new(error: HttpError, return_url: &str) -> Self {
        Self { error, return_url: return_url.into() }
    }
}

impl<T: Into<HttpError>> From<T> for PageError {
    fn from(error: T) -> Self {
        Self::new(error.into(), HOME_URL)
    }
}

impl IntoResponse for PageError {
    fn into_response(self) -> Response {
        let HttpError { status, message, .. } = self.error;
        let title = match status {
            StatusCode::UNAUTHORIZED => return render_sign_in_page(status, &self.return_url, None),
            StatusCode::BAD_REQUEST => "This request is not valid",
            StatusCode::FORBIDDEN => "This request is not allowed",
            StatusCode::NOT_FOUND => "Not found",
            _ => "The request failed",
        };
        let link_text = if self.return_url == HOME_URL { "Go to the sites" } else { "Go back" };
        let content = html! {
            h1 { (title) }
            div { (render_message(&message)) }
            p { a.button href=(self.return_url) { (link_text) } }
        };
        render_plain_page(status, title, content)
    }
}
