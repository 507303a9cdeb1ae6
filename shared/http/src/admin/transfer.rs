//! Export and import of all state.

use axum::Json;
use axum::body::Body;
use axum::extract::State;
use headsync_app::ExportBatch;
use headsync_model::Key;

use super::request::{JsonResult, read_json};
use crate::state::Admin;

/// Export one batch of records
#[utoipa::path(post, path = "/api/export", tag = "transfer",
    request_body(content = Option<Key>, description = "The previous batch's `next`, or null for the first batch"),
    responses((status = OK, description = "The batch", body = ExportBatch)))]
pub(super) async fn export_batch(State(admin): Admin, body: Body) -> JsonResult<ExportBatch> {
    let after: Option<Key> = read_json(body).await?;
    Ok(Json(admin.app.transfer.export_batch(after.as_ref()).await?))
}

/// Import one batch of records
///
/// The store must not have a configuration yet. A batch can be imported more than once.
#[utoipa::path(post, path = "/api/import", tag = "transfer", request_body = ExportBatch,
    responses((status = OK, description = "The number of stored items", body = usize, content_type = "application/json")))]
pub(super) async fn import_batch(State(admin): Admin, body: Body) -> JsonResult<usize> {
    Ok(Json(admin.app.transfer.import_batch(read_json(body).await?).await?))
}
