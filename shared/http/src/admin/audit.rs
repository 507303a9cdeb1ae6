//! The audit log.

use axum::Json;
use axum::extract::State;
use headsync_app::{AuditEntry, Page};
use serde::Deserialize;
use utoipa::IntoParams;

use super::request::JsonResult;
use crate::extract::Query;
use crate::state::Admin;

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub(super) struct AuditQuery {
    /// The `next` cursor of the previous page. Omit it for the first page.
    after: Option<String>,
    /// The number of entries, from 1 to 200. Defaults to 50.
    limit: Option<usize>,
}

/// List the changes and the refused attempts
#[utoipa::path(get, path = "/api/audit", tag = "access", params(AuditQuery),
    responses((status = OK, description = "A page of entries, newest first", body = Page<AuditEntry>)))]
pub(super) async fn list_audit_entries(
    State(admin): Admin,
    Query(query): Query<AuditQuery>,
) -> JsonResult<Page<AuditEntry>> {
    Ok(Json(admin.app.audit.list_entries(query.after.as_deref(), query.limit).await?))
}
