//! The page's session cookie and CSRF token. The page reads and changes data only through a [`Session`].

use std::time::Duration;

use axum::http::header::{COOKIE, HOST};
use axum::http::{HeaderMap, StatusCode};
use headsync_app::{AdminTokens, Channel, Principal, Resource, SESSION_LIFETIME, compute_csrf_token};
use secrecy::{ExposeSecret, SecretString};

use crate::access::{Attempt, AuditDetails, authenticate_token};
use crate::error::HttpError;
use crate::state::AdminState;
use crate::token::{get_access_token, is_same_token};

/// Another server on the same host can set a cookie of the same name, and each candidate costs a read.
const MAX_COOKIE_CANDIDATES: usize = 4;

pub(crate) struct Session {
    pub principal: Principal,
    /// Every form includes it. Another origin can make a browser send the cookie, but cannot read this value.
    pub csrf_token: String,
    /// The cookie's value. `None` if the request has a bearer token instead.
    secret: Option<SecretString>,
}

/// A submitted form.
pub(crate) struct Action<'a> {
    /// The id of the API's equivalent operation.
    pub operation: &'a str,
    pub resource: Resource<'a>,
    pub csrf_token: &'a str,
    /// For the audit log. They must not include a secret.
    pub parameters: &'a [(&'a str, &'a str)],
}

impl Session {
    /// Accepts a session cookie, or else a token in a header.
    pub async fn load(admin: &AdminState, headers: &HeaderMap) -> Result<Self, HttpError> {
        let admin_tokens = admin.get_admin_token().await?;
        let cookie_prefix = format!("{}=", get_cookie_name(admin, headers).await?);
        let cookies = headers.get_all(COOKIE).iter().flat_map(|list| list.to_str().unwrap_or_default().split(';'));
        let secrets = cookies.filter_map(|cookie| cookie.trim().strip_prefix(&cookie_prefix));
        for secret in secrets.take(MAX_COOKIE_CANDIDATES).collect::<Vec<_>>() {
            let principal = admin.app.sessions.find_principal(secret, AdminTokens(admin_tokens.expose_secret())).await;
            if let Some(principal) = principal.map_err(hide_cause)? {
                return Ok(Self { principal, csrf_token: compute_csrf_token(secret), secret: Some(secret.into()) });
            }
        }
        let token = get_access_token(headers).ok_or_else(|| HttpError::unauthorized("Sign in with a token."))?;
        let principal = authenticate_token(admin, Some(token), None).await?.principal;
        Ok(Self { principal, csrf_token: compute_csrf_token(token), secret: None })
    }

    /// Returns the `Set-Cookie` value that starts the session.
    pub async fn sign_in(admin: &AdminState, headers: &HeaderMap, token: &str) -> Result<String, HttpError> {
        // There is no CSRF token yet, and another site must not sign a browser in with a token of its choice.
        if headers.get("sec-fetch-site").is_some_and(|site| site == "cross-site" || site == "same-site") {
            return Err(HttpError::new(StatusCode::FORBIDDEN, "The sign-in form was sent from another site."));
        }
        let attempt = build_attempt("sign_in", Resource::None, &[]);
        let credential = authenticate_token(admin, Some(token.trim()), Some(attempt)).await?;
        let secret = admin.app.sessions.create_session(&credential).await?;
        attempt.record_outcome(admin, &credential.principal.name, StatusCode::OK).await;
        Ok(format_cookie(&get_cookie_name(admin, headers).await?, &secret, SESSION_LIFETIME, headers))
    }

    /// Deletes the stored session, and returns the `Set-Cookie` value that deletes its cookie.
    pub async fn sign_out(
        &self,
        admin: &AdminState,
        headers: &HeaderMap,
        csrf_token: &str,
    ) -> Result<String, HttpError> {
        let attempt = build_attempt("sign_out", Resource::None, &[]);
        self.verify_csrf_token(admin, attempt, csrf_token).await?;
        if let Some(secret) = &self.secret {
            admin.app.sessions.delete_session(secret.expose_secret()).await?;
            attempt.record_outcome(admin, &self.principal.name, StatusCode::OK).await;
        }
        Ok(format_cookie(&get_cookie_name(admin, headers).await?, "", Duration::ZERO, headers))
    }

    /// Call it before each read, with the id of the API's equivalent operation.
    pub async fn authorize(
        &self,
        admin: &AdminState,
        operation: &str,
        resource: Resource<'_>,
    ) -> Result<(), HttpError> {
        build_attempt(operation, resource, &[]).authorize(admin, &self.principal).await
    }

    /// Awaits `change` only if the CSRF token is valid, the action is permitted, and its audit entry is stored.
    pub async fn execute<T, E: Into<HttpError>>(
        &self,
        admin: &AdminState,
        action: Action<'_>,
        change: impl Future<Output = Result<T, E>>,
    ) -> Result<T, HttpError> {
        let attempt = build_attempt(action.operation, action.resource, action.parameters);
        self.verify_csrf_token(admin, attempt, action.csrf_token).await?;
        let change = async { change.await.map_err(Into::into) };
        attempt.execute_change(admin, &self.principal, change, get_outcome).await?
    }

    async fn verify_csrf_token(
        &self,
        admin: &AdminState,
        attempt: Attempt<'_>,
        received: &str,
    ) -> Result<(), HttpError> {
        if is_same_token(received, &self.csrf_token.as_str().into()) {
            return Ok(());
        }
        attempt.record_outcome(admin, &self.principal.name, StatusCode::FORBIDDEN).await;
        Err(HttpError::new(StatusCode::FORBIDDEN, "The form belongs to another session. Reload the page."))
    }
}

fn build_attempt<'a>(operation: &'a str, resource: Resource<'a>, parameters: &'a [(&'a str, &'a str)]) -> Attempt<'a> {
    Attempt { channel: Channel::Page, operation, resource, parameters }
}

fn get_outcome<T>(result: &Result<T, HttpError>) -> (StatusCode, AuditDetails) {
    (result.as_ref().map_or_else(|error| error.status, |_| StatusCode::OK), AuditDetails::default())
}

/// The client is not authenticated yet.
fn hide_cause(cause: headsync_app::Error) -> HttpError {
    HttpError::unavailable("the session cannot be verified", cause)
}

async fn get_cookie_name(admin: &AdminState, headers: &HeaderMap) -> Result<String, HttpError> {
    let authority = headers.get(HOST).and_then(|host| host.to_str().ok()).unwrap_or_default();
    admin.app.sessions.compute_cookie_name(authority).await.map_err(hide_cause)
}

fn format_cookie(name: &str, value: &str, max_age: Duration, request_headers: &HeaderMap) -> String {
    let is_https = request_headers.get("x-forwarded-proto").is_some_and(|scheme| scheme == "https");
    let secure = if is_https { "; Secure" } else { "" };
    format!("{name}={value}; Max-Age={}; HttpOnly; SameSite=Strict{secure}", max_age.as_secs())
}
