//! Named tokens.

use axum::body::Body;
use axum::extract::State;
use axum::{Extension, Json};
use headsync_app::{CreatedToken, Page, Principal, TokenInfo, TokenRequest};

use super::request::{JsonResult, PageQuery, read_json};
use crate::access::AuditDetails;
use crate::error::HttpError;
use crate::extract::{Path, Query};
use crate::state::Admin;

/// Get the name, role and scope of the request's token
#[utoipa::path(get, path = "/api/whoami", tag = "access",
    responses((status = OK, description = "The token's identity", body = Principal)))]
pub(super) async fn get_principal(Extension(principal): Extension<Principal>) -> Json<Principal> {
    Json(principal)
}

/// List the named tokens
#[utoipa::path(get, path = "/api/tokens", tag = "access", params(PageQuery),
    responses((status = OK, description = "A page of tokens, without their values", body = Page<TokenInfo>)))]
pub(super) async fn list_tokens(State(admin): Admin, Query(page): Query<PageQuery>) -> JsonResult<Page<TokenInfo>> {
    Ok(Json(admin.app.tokens.list_tokens(page.after.as_deref()).await?))
}

/// Create a named token
///
/// The response is the only copy of the token. The name of a revoked or expired token can be reused.
#[utoipa::path(post, path = "/api/tokens", tag = "access", request_body = TokenRequest,
    responses((status = OK, description = "The new token", body = CreatedToken)))]
pub(super) async fn create_token(
    State(admin): Admin,
    Extension(principal): Extension<Principal>,
    body: Body,
) -> Result<(Extension<AuditDetails>, JsonResult<CreatedToken>), HttpError> {
    let request: TokenRequest = read_json(body).await?;
    let result = admin.app.tokens.create_token(&request, &principal).await;
    let TokenRequest { name, role, sites, repos, expires } = request;
    let details = AuditDetails(vec![
        ("name", name),
        ("role", role.to_string()),
        ("sites", sites.join(" ")),
        ("repos", repos.join(" ")),
        ("expires", expires.unwrap_or_default()),
    ]);
    Ok((Extension(details), result.map(Json).map_err(HttpError::from)))
}

/// Revoke a named token, and end its sessions
#[utoipa::path(delete, path = "/api/tokens/{name}", tag = "access",
    params(("name" = String, Path, description = "The token's name.")),
    responses((status = OK, description = "The revoked token", body = TokenInfo)))]
pub(super) async fn revoke_token(State(admin): Admin, Path(name): Path<String>) -> JsonResult<TokenInfo> {
    Ok(Json(admin.app.tokens.revoke_token(&name).await?))
}
