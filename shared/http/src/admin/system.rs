//! Routes about the whole deployment of headsync.

use axum::Json;
use axum::extract::State;
use axum::http::header::CONTENT_TYPE;
use axum::response::{IntoResponse, Response};
use headsync_app::{InstallationStatus, Page, SweepReport, SweepTrigger};
use jiff::Timestamp;
use prometheus_client::encoding::prometheus_text;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::request::{JsonResult, PageQuery};
use crate::error::HttpError;
use crate::extract::Query;
use crate::state::Admin;

#[derive(Serialize, Deserialize, ToSchema)]
pub struct ServerInfo {
    /// The release of headsync.
    pub version: String,
    /// Increases with each change of the configuration. 0 if there is no readable configuration.
    pub config_version: u64,
    /// Whether `PUT /api/config` takes the values of secrets. `PUT /api/sites/{name}` always does.
    #[serde(rename = "takes_secrets")]
    pub accepts_secret_values: bool,
    /// The time of the last sweep.
    pub swept_at: Option<Timestamp>,
}

/// Get the release, the configuration's version and the time of the last sweep
#[utoipa::path(get, path = "/api/info", tag = "system",
    responses((status = OK, description = "Information about the server or stack", body = ServerInfo)))]
pub(super) async fn get_info(State(admin): Admin) -> JsonResult<ServerInfo> {
    let config_version = admin.app.config_store.get_current().await.map_or(0, |config| config.version);
    Ok(Json(ServerInfo {
        version: env!("CARGO_PKG_VERSION").into(),
        config_version,
        accepts_secret_values: admin.host.accepts_secret_values(),
        swept_at: admin.app.reconciliation.get_last_sweep_time().await?,
    }))
}

/// List each installation's quota and staleness bound
#[utoipa::path(get, path = "/api/installations", tag = "system", params(PageQuery),
    responses((status = OK, description = "A page of installations", body = Page<InstallationStatus>)))]
pub(super) async fn list_installations(
    State(admin): Admin,
    Query(page): Query<PageQuery>,
) -> JsonResult<Page<InstallationStatus>> {
    Ok(Json(admin.app.installations.list_installations(page.after.as_deref()).await?))
}

/// Check the sources for missed pushes now
#[utoipa::path(post, path = "/api/sweep", tag = "system",
    responses((status = OK, description = "The sweep's counts and errors", body = SweepReport)))]
pub(super) async fn run_sweep(State(admin): Admin) -> JsonResult<SweepReport> {
    Ok(Json(admin.app.reconciliation.reconcile(SweepTrigger::Requested).await?))
}

/// Get the server's metrics
///
/// Each request recomputes the gauges. In a large fleet, the counts by state come from the stored summary.
#[utoipa::path(get, path = "/metrics", tag = "system",
    responses((status = OK, description = "Prometheus's text format", body = String, content_type = "text/plain")))]
pub(super) async fn get_metrics(State(admin): Admin) -> Result<Response, HttpError> {
    let site_counts = admin.app.gauges.collect_site_counts().await?;
    Ok(([(CONTENT_TYPE, prometheus_text::CONTENT_TYPE)], admin.metrics.encode_text(&site_counts)).into_response())
}
