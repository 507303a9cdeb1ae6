//! A site's deploys, and its history in pages.

use axum::extract::State;
use axum::{Extension, Json};
use headsync_app::{
    DEFAULT_DEPLOY_LIMIT, DEFAULT_HISTORY_LIMIT, DeployDetails, DeployLog, HistoryEntry, LogQuery, Page, Principal,
    RolloutSelector,
};
use serde::Deserialize;
use utoipa::IntoParams;

use super::request::{JsonResult, PageQuery, SitePath};
use super::sites::HistoryQuery;
use crate::extract::{Path, Query};
use crate::state::Admin;

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub(super) struct DeployLimitQuery {
    /// The maximum number of deploys, from 1 to 100. Defaults to 20.
    limit: Option<usize>,
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Path)]
pub(super) struct DeployPath {
    /// The site's name.
    name: String,
    /// The deploy's id, or any `id` that the target received for it.
    id: String,
}

/// List a site's deploys
#[utoipa::path(get, path = "/api/sites/{name}/deploys", tag = "sites",
    params(SitePath, RolloutSelector, PageQuery, DeployLimitQuery),
    responses((status = OK, description = "A page of deploys, newest first", body = Page<DeployDetails>)))]
pub(super) async fn list_deploys(
    State(admin): Admin,
    Extension(principal): Extension<Principal>,
    Path(site): Path<SitePath>,
    Query(selector): Query<RolloutSelector>,
    Query(PageQuery { after }): Query<PageQuery>,
    Query(query): Query<DeployLimitQuery>,
) -> JsonResult<Page<DeployDetails>> {
    let limit = query.limit.unwrap_or(DEFAULT_DEPLOY_LIMIT);
    Ok(Json(admin.app.deploys.list_deploys(&site.name, &selector, after.as_deref(), limit, &principal.scope).await?))
}

/// Get one deploy
#[utoipa::path(get, path = "/api/sites/{name}/deploys/{id}", tag = "sites", params(DeployPath),
    responses((status = OK, description = "The deploy", body = DeployDetails)))]
pub(super) async fn get_deploy(
    State(admin): Admin,
    Extension(principal): Extension<Principal>,
    Path(path): Path<DeployPath>,
) -> JsonResult<DeployDetails> {
    Ok(Json(admin.app.deploys.get_deploy(&path.name, &path.id, &principal.scope).await?))
}

/// Get the output of a deploy's command, or the link to its builder's run
///
/// The response has the start of the deploy's first log. To read another, pass one of `attempts` as `attempt`. While
/// `has_more` or `running` is true, repeat the request with `attempt`, and with `next_offset` as `offset`.
#[utoipa::path(get, path = "/api/sites/{name}/deploys/{id}/logs", tag = "sites", params(DeployPath, LogQuery),
    responses((status = OK, description = "Up to 256 KiB of the output", body = DeployLog)))]
pub(super) async fn get_deploy_log(
    State(admin): Admin,
    Extension(principal): Extension<Principal>,
    Path(path): Path<DeployPath>,
    Query(query): Query<LogQuery>,
) -> JsonResult<DeployLog> {
    let logs = admin.host.get_command_logs();
    Ok(Json(admin.app.deploys.get_deploy_log(&path.name, &path.id, query, logs.as_deref(), &principal.scope).await?))
}

/// List a site's history entries
#[utoipa::path(get, path = "/api/sites/{name}/timeline", tag = "sites",
    params(SitePath, RolloutSelector, PageQuery, HistoryQuery),
    responses((status = OK, description = "A page of entries, newest first", body = Page<HistoryEntry>)))]
pub(super) async fn list_timeline(
    State(admin): Admin,
    Extension(principal): Extension<Principal>,
    Path(site): Path<SitePath>,
    Query(selector): Query<RolloutSelector>,
    Query(PageQuery { after }): Query<PageQuery>,
    Query(query): Query<HistoryQuery>,
) -> JsonResult<Page<HistoryEntry>> {
    let limit = query.limit.unwrap_or(DEFAULT_HISTORY_LIMIT);
    Ok(Json(admin.app.deploys.list_timeline(&site.name, &selector, after.as_deref(), limit, &principal.scope).await?))
}
