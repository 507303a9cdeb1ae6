//! The HTML document and its response headers, and the pages that need no session.

use axum::http::StatusCode;
use axum::http::header::{CACHE_CONTROL, CONTENT_SECURITY_POLICY, REFERRER_POLICY, X_CONTENT_TYPE_OPTIONS};
use axum::response::{Html, IntoResponse, Response};
use maud::{DOCTYPE, Markup, html};

use super::assets::{SCRIPT, STYLE_SHEET};
use super::links::{HOME_URL, build_url, sanitize_return_url};

const SECURITY_POLICY: &str = "default-src 'none'; script-src 'self'; connect-src 'self'; style-src 'self'; \
    img-src data:; form-action 'self'; frame-ancestors 'none'; base-uri 'none'";

pub(super) fn render_sign_in_page(status: StatusCode, return_url: &str, refusal: Option<&str>) -> Response {
    let content = html! {
        h1 { "Sign in" }
        p.faint { "Use the admin token, or a token that an admin created for you." }
        @if let Some(refusal) = refusal { div.notice.bad role="alert" { (refusal) } }
        form #sign-in method="post" action=(build_url("sign-in", &[("next", Some(return_url))]))
            data-return-url=(sanitize_return_url(Some(return_url))) {
            label { "Token" input type="password" name="token" autocomplete="current-password" autofocus required; }
            button.primary { "Sign in" }
        }
    };
    render_plain_page(status, "Sign in", content)
}

pub(super) fn render_plain_page(status: StatusCode, title: &str, content: Markup) -> Response {
    let body = html! {
        header { div.header-row { a.brand href=(HOME_URL) { "headsync" } } }
        main.narrow { div.card { (content) } }
    };
    render_document(status, title, body)
}

pub(super) fn render_document(status: StatusCode, title: &str, body: Markup) -> Response {
    let document = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                title { (title) " · headsync" }
                link rel="icon" href="data:,";
                link rel="stylesheet" href=(STYLE_SHEET.build_url());
                script type="module" src=(SCRIPT.build_url()) {}
            }
            body { (body) }
        }
    };
    let headers = [
        (CONTENT_SECURITY_POLICY, SECURITY_POLICY),
        (CACHE_CONTROL, "no-store"),
        (REFERRER_POLICY, "no-referrer"),
        (X_CONTENT_TYPE_OPTIONS, "nosniff"),
    ];
    (status, headers, Html(document.into_string())).into_response()
}
