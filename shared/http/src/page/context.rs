//! What every screen and action knows about its request.

use std::sync::Arc;

use axum::extract::FromRequestParts;
use axum::http::request::Parts;
use axum::http::{HeaderMap, Method};
use headsync_app::Resource;

use super::error::PageError;
use super::links::to_relative_url;
use super::parameters::Parameters;
use super::session::{Action, Session};
use crate::error::HttpError;
use crate::state::AdminState;

pub(super) const CSRF_FIELD: &str = "csrf_token";
pub(super) const RETURN_URL_FIELD: &str = "return_url";

/// The fields of a form that the audit log records. Any other field may hold a secret.
const AUDITED_FIELDS: [&str; 20] = [
    "action", "after", "all", "expires", "for", "force", "id", "kind", "mode", "name", "pr", "queue", "reason", "repo",
    "repos", "role", "search", "sha", "site", "sites",
];

/// A request of a signed-in user. As an extractor, it answers any other request with the sign-in form.
pub(super) struct PageContext {
    pub admin: Arc<AdminState>,
    pub session: Session,
    pub query: Parameters,
    pub headers: HeaderMap,
    /// The relative URL of the screen. For an action, that is the screen that had the form.
    pub url: String,
    /// Whether the request is a `POST`, whose response a `GET` cannot refresh.
    pub is_action: bool,
}

impl FromRequestParts<Arc<AdminState>> for PageContext {
    type Rejection = PageError;

    async fn from_request_parts(parts: &mut Parts, admin: &Arc<AdminState>) -> Result<Self, PageError> {
        let page = Self::load(Arc::clone(admin), parts.headers.clone(), to_relative_url(&parts.uri)).await?;
        Ok(Self { is_action: parts.method == Method::POST, ..page })
    }
}

impl PageContext {
    pub async fn load(admin: Arc<AdminState>, headers: HeaderMap, url: String) -> Result<Self, PageError> {
        let session = Session::load(&admin, &headers).await.map_err(|error| PageError::new(error, &url))?;
        let query = Parameters::from_bytes(url.split_once('?').unwrap_or_default().1.as_bytes());
        Ok(Self { admin, session, query, headers, url, is_action: false })
    }

    /// Whether to offer `operation` for something that is already known to be in the token's scope.
    pub fn is_permitted(&self, operation: &str) -> bool {
        self.session.principal.is_permitted(operation)
    }

    pub async fn authorize(&self, operation: &str, resource: Resource<'_>) -> Result<(), HttpError> {
        self.session.authorize(&self.admin, operation, resource).await
    }

    /// Authorizes and audits the submission of `form`, and then awaits `change`.
    pub fn execute<T, E: Into<HttpError>>(
        &self,
        operation: &str,
        resource: Resource<'_>,
        form: &Parameters,
        change: impl Future<Output = Result<T, E>>,
    ) -> impl Future<Output = Result<T, HttpError>> {
        // Each async layer would hold a copy of an unboxed `change`, which overflows the stack in a debug build.
        let change = Box::pin(change);
        async move {
            let values = AUDITED_FIELDS.map(|name| (name, form.get_all(name).join(",")));
            // The audit entry of a site command names its parameters as the API's does, and has the site already.
            let is_site_command = operation.starts_with("execute_command");
            let parameters = values.iter().filter_map(|(name, value)| match *name {
                "name" if is_site_command => None,
                "action" if is_site_command => Some(("command", value.as_str())),
                name => Some((name, value.as_str())),
            });
            let parameters: Vec<_> = parameters.collect();
            let csrf_token = form.get(CSRF_FIELD).unwrap_or_default();
            let action = Action { operation, resource, csrf_token, parameters: &parameters };
            self.session.execute(&self.admin, action, change).await
        }
    }

    /// The query's `after`, for a listing that the token's scope filters.
    pub async fn decode_cursor(&self) -> Result<Option<String>, HttpError> {
        Ok(self.admin.app.access.decode_cursor(&self.session.principal.scope, self.query.get("after")).await?)
    }

    pub async fn encode_cursor(&self, next: Option<String>) -> Result<Option<String>, HttpError> {
        Ok(self.admin.app.access.encode_cursor(&self.session.principal.scope, next).await?)
    }
}
