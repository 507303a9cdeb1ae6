//! `POST /sites/{name}/trigger`

use std::collections::BTreeSet;

use axum::Json;
use axum::extract::{Request, State};
use axum::http::StatusCode;
use headsync_app::{RolloutSelector, TriggerTiming};
use headsync_model::ChangedIds;
use serde::Deserialize;
use serde_json::{Value, json};

use super::query::{get_query_value, list_query_values};
use super::state::Inbound;
use crate::body::{BufferedBody, LazyBody};
use crate::error::HttpError;
use crate::extract::Path;

const MAX_BODY_BYTES: usize = 5 << 20;

#[derive(Deserialize)]
struct TriggerBody {
    #[serde(default)]
    ids: Vec<ContentId>,
}

#[derive(Deserialize)]
#[serde(untagged)]
enum ContentId {
    Text(String),
    Number(serde_json::Number),
}

impl From<ContentId> for String {
    fn from(id: ContentId) -> Self {
        match id {
            ContentId::Text(text) => text,
            ContentId::Number(number) => number.to_string(),
        }
    }
}

pub(super) async fn receive_trigger(
    State(inbound): Inbound,
    Path(site_name): Path<String>,
    request: Request,
) -> Result<(StatusCode, Json<Value>), HttpError> {
    let (request, body) = request.into_parts();
    let mut body = LazyBody::new(body);
    let config = inbound.get_config().await?;
    let Some(token) = config.sites.get(&site_name).and_then(|site| site.trigger_token.as_ref()) else {
        return Err(HttpError::not_found(format!("no site named {site_name:?} has a `trigger_token`")));
    };
    inbound.verify_token(&request, token).await?;

    let query_ids = ChangedIds::Only(list_query_values(&request, "id").collect());
    let changed_ids = parse_body_ids(&body.read(MAX_BODY_BYTES).await?).union(Some(query_ids));
    let selector = RolloutSelector { repo: get_query_value(&request, "repo"), pr: None };
    let timing = match get_query_value(&request, "now").map(|now| now.to_ascii_lowercase()).as_deref() {
        Some("true" | "1") => TriggerTiming::Immediate,
        Some("false" | "0") | None => TriggerTiming::Debounced,
        Some(_) => return Err(HttpError::bad_request("`now` is true or false")),
    };
    let result = inbound.receiver.trigger_site(&config, &site_name, &selector, changed_ids, timing).await;
    result.map_err(|error| HttpError::for_public_client("the trigger was not stored", error))?;
    Ok((StatusCode::ACCEPTED, Json(json!({ "status": "stored" }))))
}

/// Each CMS has its own body format, so only the `ids` of a JSON object are read. If they are malformed, any content
/// may have changed.
fn parse_body_ids(body: &BufferedBody) -> ChangedIds {
    if !body.bytes.trim_ascii_start().starts_with(b"{") {
        return ChangedIds::Only(BTreeSet::new());
    }
    match body.parse_json() {
        Ok(TriggerBody { ids }) => ChangedIds::Only(ids.into_iter().map(String::from).collect()),
        Err(_) => ChangedIds::Everything,
    }
}
