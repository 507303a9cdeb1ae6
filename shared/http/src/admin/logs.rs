//! The output of commands.

use axum::Json;
use axum::extract::State;
use headsync_app::{AttemptLog, LogQuery, RolloutSelector};

use super::request::{JsonResult, SitePath};
use crate::extract::{Path, Query};
use crate::state::Admin;

/// Get the output of a site's latest command, or the link to its builder's run
///
/// While `has_more` or `running` is true, repeat the request with `attempt`, and with `next_offset` as `offset`.
#[utoipa::path(get, path = "/api/sites/{name}/logs", tag = "sites", params(SitePath, RolloutSelector, LogQuery),
    responses((status = OK, description = "Up to 256 KiB of the output", body = AttemptLog)))]
pub(super) async fn get_log(
    State(admin): Admin,
    Path(site): Path<SitePath>,
    Query(selector): Query<RolloutSelector>,
    Query(query): Query<LogQuery>,
) -> JsonResult<AttemptLog> {
    let logs = admin.host.get_command_logs();
    Ok(Json(admin.app.status.get_log(&site.name, &selector, query, logs.as_deref()).await?))
}
