//! What the responses to all queries have in common.

use headsync_model::RepoId;
use headsync_source::SourceError;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::response::{HttpResponse, RateLimitKind};

const MAX_MESSAGE_CHARS: usize = 200;

#[derive(Deserialize)]
struct ResponseBody<T> {
    data: Option<T>,
    #[serde(default)]
    errors: Vec<QueryError>,
}

#[derive(Deserialize)]
pub(super) struct QueryError {
    #[serde(rename = "type")]
    pub kind: Option<String>,
    #[serde(default)]
    message: String,
    path: Option<Vec<Value>>,
}

impl QueryError {
    /// The name or alias at `depth` in the error's path.
    pub fn get_field(&self, depth: usize) -> Option<&str> {
        self.path.as_ref()?.get(depth)?.as_str()
    }
}

/// A query selects one of the two fields.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct RepoIds {
    /// A `BigInt`, which is serialized as a string.
    full_database_id: Option<String>,
    database_id: Option<RepoId>,
}

impl RepoIds {
    pub fn get_id(&self) -> Option<RepoId> {
        self.database_id.or_else(|| self.full_database_id.as_ref()?.parse().ok())
    }
}

/// Returns the data, with the errors of those of its fields that failed.
pub(super) fn parse_response<T: DeserializeOwned>(
    response: &HttpResponse,
) -> Result<(T, Vec<QueryError>), SourceError> {
    let ResponseBody { data, errors } = response.parse_json()?;
    // GraphQL can report either rate limit with status 200.
    if errors.iter().any(|error| error.message.to_lowercase().contains("secondary rate limit")) {
        return Err(response.to_rate_limit_error(RateLimitKind::Unspecified));
    }
    if errors.iter().any(|error| matches!(error.kind.as_deref(), Some("RATE_LIMITED" | "RATE_LIMIT"))) {
        return Err(response.to_rate_limit_error(RateLimitKind::Primary));
    }
    let Some(data) = data else {
        let message = errors.first().map_or("no data", |error| &error.message);
        let message: String = message.chars().take(MAX_MESSAGE_CHARS).collect();
        return Err(SourceError::Unavailable(format!("GraphQL: {message}")));
    };
    Ok((data, errors))
}
