//! The routes that require the App's JWT.

use std::time::Duration;

use axum::Json;
use axum::http::{Method, StatusCode};
use axum::response::{IntoResponse, Response};
use jiff::Timestamp;
use jsonwebtoken::{Algorithm, DecodingKey, Validation};
use serde_json::{Value, json};

use crate::github::http::{Request, respond_with_error, respond_with_page};
use crate::github::setup;
use crate::github::shared::SharedState;
use crate::github::state::State;

/// Real delivery ids have 19 digits, which a 64-bit float cannot represent exactly.
const FIRST_DELIVERY_ID: usize = 3_800_000_000_000_000_001;

pub(crate) fn handle_request(
    shared: &SharedState,
    state: &mut State,
    request: &Request,
    segments: &[&str],
) -> Response {
    let Some(issuer) = verify_jwt(state, request.get_bearer_token()) else {
        return respond_with_error(401, "A JSON web token could not be decoded");
    };
    state.app_issuer = issuer;
    let describe_installation = |id: &u64| {
        let installation = state.installations.get(id)?;
        Some(json!({
            "id": id, "account": { "login": installation.account },
            "suspended_at": installation.suspended.then_some(state.started_at),
            "permissions": state.accepted_permissions.get(id).unwrap_or(&state.app["permissions"]),
        }))
    };
    match (&request.method, segments) {
        (_, ["app"] | ["app", "hook", "config"]) => setup::handle_app_settings(state, request, segments),
        (&Method::GET, ["app", "installations"]) => respond_with_page(
            state,
            request,
            &state.installations.keys().filter_map(describe_installation).collect::<Vec<_>>(),
            |page| json!(page),
        ),
        (&Method::GET, ["repos", owner, name, "installation"]) => {
            let found = state
                .find_repo_id(&format!("{owner}/{name}"))
                .and_then(|id| describe_installation(&state.repos.get(&id)?.installation?));
            found.map_or_else(|| respond_with_error(404, "Not Found"), |found| Json(found).into_response())
        }
        (&Method::POST, ["app", "installations", id, "access_tokens"]) => {
            create_access_token(state, id.parse().unwrap_or(0))
        }
        (&Method::GET, ["app", "hook", "deliveries"]) => list_deliveries(state, request),
        (&Method::POST, ["app", "hook", "deliveries", id, "attempts"]) => {
            let delivery =
                id.parse::<usize>().ok().and_then(|id| state.deliveries.get(id.checked_sub(FIRST_DELIVERY_ID)?));
            let Some(webhook) = delivery.map(|delivery| delivery.webhook.clone()) else {
                return respond_with_error(404, "Not Found");
            };
            let shared = shared.clone();
            tokio::spawn(async move { shared.deliver(&webhook).await });
            (StatusCode::ACCEPTED, Json(json!({}))).into_response()
        }
        _ => respond_with_error(404, "Not Found"),
    }
}

/// Returns the issuer of a valid `jwt`.
fn verify_jwt(state: &State, jwt: &str) -> Option<String> {
    let key = state.app_public_key.as_ref().and_then(|pem| DecodingKey::from_rsa_pem(pem.as_bytes()).ok());
    let claims = key.and_then(|key| jsonwebtoken::decode::<Value>(jwt, &key, &Validation::new(Algorithm::RS256)).ok());
    let now = Timestamp::now().as_second();
    claims.and_then(|token| {
        let get_time_claim = |name: &str| token.claims[name].as_i64().unwrap_or(i64::MAX);
        let is_current = get_time_claim("iat") <= now && get_time_claim("exp") <= now + 600;
        token.claims["iss"].as_str().filter(|_| is_current).map(String::from)
    })
}

fn create_access_token(state: &mut State, id: u64) -> Response {
    match state.installations.get(&id) {
        None => respond_with_error(404, "Not Found"),
        Some(installation) if installation.suspended => respond_with_error(403, "This installation has been suspended"),
        Some(installation) => {
            if let Some(message) = state.check_ip_allow_list(&installation.account) {
                return respond_with_error(403, &message);
            }
            let token =
                format!("ghs_{id}_{}", std::iter::repeat_with(fastrand::alphanumeric).take(500).collect::<String>());
            state.tokens.insert(token.clone(), id);
            (
                StatusCode::CREATED,
                Json(json!({ "token": token, "expires_at": Timestamp::now() + Duration::from_hours(1) })),
            )
                .into_response()
        }
    }
}

fn list_deliveries(state: &State, request: &Request) -> Response {
    let end = request.get_query_number("cursor").unwrap_or(usize::MAX).min(state.deliveries.len());
    let start = end.saturating_sub(request.get_query_number("per_page").unwrap_or(30).min(100));
    let describe_delivery = |index: usize| {
        let delivery = &state.deliveries[index];
        json!({
            "id": FIRST_DELIVERY_ID + index, "guid": delivery.webhook.guid, "delivered_at": delivery.delivered_at,
            "status_code": delivery.status, "event": delivery.webhook.event,
            "repository_id": delivery.webhook.payload["repository"]["id"],
        })
    };
    let link = (start > 0)
        .then(|| [("link", format!("<{}/app/hook/deliveries?cursor={start}>; rel=\"next\"", state.get_api_url()))]);
    (link, Json((start..end).rev().map(describe_delivery).collect::<Vec<_>>())).into_response()
}
