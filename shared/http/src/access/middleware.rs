//! The middleware in front of every route of the admin API.

use std::collections::HashMap;
use std::sync::Arc;

use axum::body::{Body, to_bytes};
use axum::extract::{FromRequestParts, MatchedPath, RawPathParams, Request, State};
use axum::http::header::{CACHE_CONTROL, CONTENT_LENGTH};
use axum::http::request::Parts;
use axum::http::{HeaderValue, Method, StatusCode};
use axum::middleware::Next;
use axum::response::Response;
use headsync_app::{Channel, Resource, Role, Scope, ScopeRule, find_access_rule};
use serde_json::Value;
use utoipa::openapi::path::ParameterIn;
use utoipa::openapi::{OpenApi, RefOr};

use super::attempt::{Attempt, AuditDetails, authenticate_token};
use super::description::iter_operations;
use crate::body::discard_body;
use crate::error::HttpError;
use crate::state::AdminState;
use crate::token::get_access_token;

const SITE_PATH_PREFIX: &str = "/api/sites/{name}";
const CURSOR_PARAMETER: &str = "after";

pub(crate) struct ApiGuard {
    admin: Arc<AdminState>,
    /// By path template and method.
    routes: HashMap<(String, Method), Route>,
}

struct Route {
    operation: String,
    is_site_route: bool,
    /// No other query parameter is audited, because a client could have put a credential in it.
    query_names: Vec<String>,
}

impl ApiGuard {
    pub fn new(admin: Arc<AdminState>, mut document: OpenApi) -> Self {
        let routes = iter_operations(&mut document).map(|(path, method, operation)| {
            let query_names = operation.parameters.iter().flatten().filter_map(|parameter| match parameter {
                RefOr::T(parameter) if parameter.parameter_in == ParameterIn::Query => Some(parameter.name.clone()),
                _ => None,
            });
            let route = Route {
                operation: operation.operation_id.clone().unwrap_or_default(),
                is_site_route: path.starts_with(SITE_PATH_PREFIX),
                query_names: query_names.collect(),
            };
            ((path.to_owned(), method), route)
        });
        Self { admin, routes: routes.collect() }
    }

    fn find_route(&self, parts: &Parts) -> Option<&Route> {
        let method = if parts.method == Method::HEAD { Method::GET } else { parts.method.clone() };
        self.routes.get(&(parts.extensions.get::<MatchedPath>()?.as_str().to_owned(), method))
    }

    /// Takes `body` only if it calls the handler.
    async fn handle_request(
        &self,
        mut parts: Parts,
        body: &mut Option<Body>,
        next: Next,
    ) -> Result<Response, HttpError> {
        let admin = &*self.admin;
        let token = get_access_token(&parts.headers).map(String::from);
        let Some(route) = self.find_route(&parts) else {
            // The path exists only with other methods. The router's own 405 could hide an undocumented handler.
            let principal = authenticate_token(admin, token.as_deref(), None).await?.principal;
            if principal.role < Role::Admin || !principal.scope.is_unrestricted() {
                return Err(HttpError::new(StatusCode::METHOD_NOT_ALLOWED, "the route does not support this method"));
            }
            return Ok(next.run(Request::from_parts(parts, body.take().unwrap_or_default())).await);
        };

        let owned_parameters = route.read_parameters(&mut parts).await;
        let parameters: Vec<_> = owned_parameters.iter().map(|(name, value)| (name.as_str(), value.as_str())).collect();
        let attempt = Attempt {
            channel: Channel::Api,
            operation: &route.operation,
            resource: find_resource(&parameters),
            parameters: &parameters,
        };
        let is_change = !parts.method.is_safe();
        let principal = authenticate_token(admin, token.as_deref(), is_change.then_some(attempt)).await?.principal;
        // Otherwise the handler could use another value than the one that was authorized.
        if parameters.iter().filter(|(name, _)| *name == "repo").count() > 1 {
            return Err(HttpError::bad_request("the query has `repo` more than once"));
        }
        parts.extensions.insert(principal.clone());

        let run_handler = async {
            let request = Request::from_parts(parts, body.take().unwrap_or_default());
            if route.has_unscoped_cursor() && !principal.scope.is_unrestricted() {
                run_with_encrypted_cursor(admin, &principal.scope, request, next).await
            } else {
                Ok(next.run(request).await)
            }
        };
        if is_change {
            attempt.execute_change(admin, &principal, run_handler, get_outcome).await?
        } else {
            attempt.authorize(admin, &principal).await?;
            run_handler.await
        }
    }
}

impl Route {
    /// The path parameters, followed by the documented query parameters except the cursor.
    async fn read_parameters(&self, parts: &mut Parts) -> Vec<(String, String)> {
        let path = RawPathParams::from_request_parts(parts, &()).await.ok();
        let path = path.iter().flat_map(RawPathParams::iter).map(|(name, value)| {
            (if self.is_site_route && name == "name" { "site" } else { name }.to_owned(), value.to_owned())
        });
        let query = form_urlencoded::parse(parts.uri.query().unwrap_or_default().as_bytes()).into_owned();
        path.chain(query.filter(|(name, _)| name != CURSOR_PARAMETER && self.query_names.contains(name))).collect()
    }

    /// Whether the operation pages through records of which some can be outside the scope.
    fn has_unscoped_cursor(&self) -> bool {
        self.query_names.iter().any(|name| name == CURSOR_PARAMETER)
            && find_access_rule(&self.operation)
                .is_some_and(|rule| matches!(rule.scope, ScopeRule::Filtered | ScopeRule::WholeSite))
    }
}

/// A handler can extract the client's `Principal` from the request's extensions.
pub(crate) async fn guard_request(
    State(guard): State<Arc<ApiGuard>>,
    request: Request,
    next: Next,
) -> Result<Response, HttpError> {
    let (parts, body) = request.into_parts();
    let mut body = Some(body);
    let result = guard.handle_request(parts, &mut body, next).await;
    if let Some(unread_body) = body {
        discard_body(unread_body);
    }
    let mut response = result?;
    response.headers_mut().insert(CACHE_CONTROL, HeaderValue::from_static("no-store"));
    Ok(response)
}

fn find_resource<'a>(parameters: &[(&'a str, &'a str)]) -> Resource<'a> {
    let find_value = |key| parameters.iter().find(|(name, _)| *name == key).map(|(_, value)| *value);
    let repo = find_value("repo").filter(|repo| !repo.is_empty());
    find_value("site").map_or(Resource::None, |name| Resource::Site { name, repo })
}

fn get_outcome(result: &Result<Response, HttpError>) -> (StatusCode, AuditDetails) {
    match result {
        Ok(response) => (response.status(), response.extensions().get().cloned().unwrap_or_default()),
        Err(error) => (error.status, AuditDetails::default()),
    }
}

/// Decrypts the query's `after`, and encrypts the response's `next`.
async fn run_with_encrypted_cursor(
    admin: &AdminState,
    scope: &Scope,
    mut request: Request,
    next: Next,
) -> Result<Response, HttpError> {
    let access = &admin.app.access;
    let query = request.uri().query().unwrap_or_default();
    let mut pairs: Vec<_> = form_urlencoded::parse(query.as_bytes()).into_owned().collect();
    for (name, value) in &mut pairs {
        if name == CURSOR_PARAMETER {
            *value = access.decode_cursor(scope, Some(value)).await?.unwrap_or_default();
        }
    }
    let query = form_urlencoded::Serializer::new(String::new()).extend_pairs(pairs).finish();
    *request.uri_mut() = format!("{}?{query}", request.uri().path()).parse().map_err(HttpError::bad_request)?;

    let (mut parts, body) = next.run(request).await.into_parts();
    let bytes =
        to_bytes(body, usize::MAX).await.map_err(|cause| HttpError::unavailable("the response failed", cause))?;
    let mut page: Value = serde_json::from_slice(&bytes).unwrap_or_default();
    let Some(cursor) = page["next"].as_str().map(String::from) else {
        return Ok(Response::from_parts(parts, bytes.into()));
    };
    page["next"] = access.encode_cursor(scope, Some(cursor)).await?.into();
    parts.headers.remove(CONTENT_LENGTH);
    Ok(Response::from_parts(parts, page.to_string().into()))
}
