//! The parts of requests and responses that several routes share.

use axum::Json;
use axum::body::Body;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use utoipa::IntoParams;

use crate::body::read_body;
use crate::error::HttpError;

/// Allows for JSON escapes, rules and secrets in addition to the largest configuration file.
const MAX_BODY_BYTES: usize = 2 * headsync_config::MAX_CONFIG_BYTES;

pub(super) type JsonResult<T> = Result<Json<T>, HttpError>;

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub(super) struct PageQuery {
    /// The `next` cursor of the previous page. Omit it for the first page.
    pub after: Option<String>,
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub(super) struct DryRunQuery {
    /// Only report what would happen.
    #[serde(default)]
    pub dry: bool,
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Path)]
pub(super) struct SitePath {
    /// The site's name.
    pub name: String,
}

pub(super) async fn read_json<T: DeserializeOwned>(body: Body) -> Result<T, HttpError> {
    read_body(body, MAX_BODY_BYTES).await?.parse_json()
}
