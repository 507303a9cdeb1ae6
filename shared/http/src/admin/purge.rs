//! The purge of a removed site.

use axum::Json;
use axum::extract::State;
use headsync_app::PurgeResult;
use serde::Deserialize;
use utoipa::IntoParams;

use super::request::{JsonResult, SitePath};
use crate::extract::{Path, Query};
use crate::state::Admin;

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub(super) struct PurgeQuery {
    /// Abandon pending teardowns and open builds. The previews then stay at the target.
    #[serde(default)]
    force: bool,
}

/// Delete everything that is stored about a removed site
///
/// Each request does a bounded part of the work: repeat it until `done` is true. It is refused while the site is
/// configured, or has a pending teardown or an open build. The records of a repo stay if another site uses the repo.
#[utoipa::path(post, path = "/api/sites/{name}/purge", tag = "configuration", params(SitePath, PurgeQuery),
    responses((status = OK, description = "The progress of the purge", body = PurgeResult)))]
pub(super) async fn purge_site(
    State(admin): Admin,
    Path(site): Path<SitePath>,
    Query(query): Query<PurgeQuery>,
) -> JsonResult<PurgeResult> {
    Ok(Json(admin.app.purger.purge_site(&*admin.host, &site.name, query.force).await?))
}
