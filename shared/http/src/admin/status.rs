//! Status rows and their overview.

use axum::extract::State;
use axum::{Extension, Json};
use headsync_app::{Page, Principal, SiteStatus, StatusFilter, StatusOverview};

use super::request::{JsonResult, PageQuery};
use crate::extract::Query;
use crate::state::Admin;

/// List the status of each site, repo and preview
#[utoipa::path(get, path = "/api/status", tag = "sites", params(PageQuery, StatusFilter),
    responses((status = OK, description = "A page of status rows", body = Page<SiteStatus>)))]
pub(super) async fn list_sites(
    State(admin): Admin,
    Extension(principal): Extension<Principal>,
    Query(page): Query<PageQuery>,
    Query(filter): Query<StatusFilter>,
) -> JsonResult<Page<SiteStatus>> {
    Ok(Json(admin.app.status.list_rows(&principal.scope, &filter, page.after.as_deref()).await?))
}

/// Get the number of sites in each state, the most urgent ones, and the health of sources, workers and sweeps
#[utoipa::path(get, path = "/api/overview", tag = "sites",
    responses((status = OK, description = "The overview of the sites in the token's scope", body = StatusOverview)))]
pub(super) async fn get_overview(
    State(admin): Admin,
    Extension(principal): Extension<Principal>,
) -> JsonResult<StatusOverview> {
    Ok(Json(admin.app.status.get_overview(&principal.scope).await?))
}
