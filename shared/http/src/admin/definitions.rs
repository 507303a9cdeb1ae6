//! Reads of the configuration.

use axum::extract::State;
use axum::response::Response;
use axum::{Extension, Json};
use headsync_app::{ConfigPage, ConfiguredSite, Page, Principal};

use super::precondition::respond_with_etag;
use super::request::{JsonResult, PageQuery, SitePath};
use crate::error::HttpError;
use crate::extract::{Path, Query};
use crate::state::Admin;

/// Get the running configuration file and its rules
///
/// Files of more than 512 KiB take several pages. Sites that were added through the API are not part of the file.
#[utoipa::path(get, path = "/api/config", tag = "configuration", params(PageQuery),
    responses((status = OK, description = "A page of the files", body = ConfigPage, headers(("ETag" = String)))))]
pub(super) async fn get_config(State(admin): Admin, Query(page): Query<PageQuery>) -> Result<Response, HttpError> {
    let page = admin.app.config_queries.get_config(page.after.as_deref()).await?;
    Ok(respond_with_etag(Some(page.etag.clone()), page))
}

/// List the definitions of sites, by name
#[utoipa::path(get, path = "/api/sites", tag = "configuration", params(PageQuery),
    responses((status = OK, description = "A page of sites", body = Page<ConfiguredSite>)))]
pub(super) async fn list_site_definitions(
    State(admin): Admin,
    Extension(principal): Extension<Principal>,
    Query(page): Query<PageQuery>,
) -> JsonResult<Page<ConfiguredSite>> {
    Ok(Json(admin.app.config_queries.list_definitions(&principal, page.after.as_deref()).await?))
}

/// Get the definition of a site
#[utoipa::path(get, path = "/api/sites/{name}", tag = "configuration", params(SitePath),
    responses((status = OK, description = "The site", body = ConfiguredSite, headers(("ETag" = String)))))]
pub(super) async fn get_site(
    State(admin): Admin,
    Extension(principal): Extension<Principal>,
    Path(site): Path<SitePath>,
) -> Result<Response, HttpError> {
    let site = admin.app.config_queries.get_definition(&principal, &site.name).await?;
    Ok(respond_with_etag(Some(site.etag.clone()), site))
}
