//! `POST` to a deploy's `callback_url`

use axum::Json;
use axum::body::Body;
use axum::extract::State;
use headsync_model::BuildResult;
use serde_json::{Value, json};

use super::state::Inbound;
use crate::body::read_body;
use crate::error::HttpError;
use crate::extract::Path;

const MAX_BODY_BYTES: usize = 64 << 10;

pub(super) async fn receive_callback(
    State(inbound): Inbound,
    Path((site, deploy_id, token)): Path<(String, String, String)>,
    body: Body,
) -> Result<Json<Value>, HttpError> {
    let to_http_error = |error| HttpError::unavailable("the callback was not stored", error);
    let body = read_body(body, MAX_BODY_BYTES).await?;
    if !inbound.receiver.verify_callback_token(&site, &deploy_id, &token).await.map_err(to_http_error)? {
        return Err(HttpError::unauthorized("the token does not belong to this deploy"));
    }
    let result: BuildResult = body.parse_json()?;
    let is_applied = inbound.receiver.receive_callback(&site, &deploy_id, &result).await.map_err(to_http_error)?;
    Ok(Json(json!({ "status": if is_applied { "stored" } else { "ignored" } })))
}
