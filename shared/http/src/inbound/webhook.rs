//! `POST /github` and `POST /sources/{name}`

use axum::Json;
use axum::body::Bytes;
use axum::extract::{Request, State};
use axum::http::request::Parts;
use axum::http::{HeaderMap, StatusCode};
use headsync_app::{Delivery, DeliveryId, ReceiveOutcome, WebhookContent};
use headsync_config::{Config, SourceConfig, SourceKind};
use headsync_github::webhook::{MAX_BODY_BYTES, is_form};
use headsync_model::{GITHUB_SOURCE_NAME, compute_stable_hash};
use headsync_storage::Error;
use serde::Serialize;

use super::protocol::{ParsedWebhook, Protocol, get_content_type};
use super::source_address::get_client_address;
use super::state::{Inbound, InboundState};
use crate::body::read_body;
use crate::error::HttpError;
use crate::extract::Path;

const NOT_STORED: &str = "the webhook was not stored";

/// Tells the rules which source sent a webhook, because Gitea also sends GitHub's headers.
const SOURCE_HEADER: &str = "x-headsync-source";

#[derive(Serialize)]
#[serde(tag = "status", rename_all = "snake_case")]
pub(super) enum WebhookResponse {
    Stored,
    Ping,
    Ignored { reason: String },
    Duplicate { reason: &'static str },
}

type WebhookResult = Result<(StatusCode, Json<WebhookResponse>), HttpError>;

pub(super) async fn receive_github_webhook(State(inbound): Inbound, request: Request) -> WebhookResult {
    receive_webhook(&inbound, GITHUB_SOURCE_NAME, request).await
}

pub(super) async fn receive_source_webhook(
    State(inbound): Inbound,
    Path(source_name): Path<String>,
    request: Request,
) -> WebhookResult {
    receive_webhook(&inbound, &source_name, request).await
}

async fn receive_webhook(inbound: &InboundState, source_name: &str, request: Request) -> WebhookResult {
    let (request, body) = request.into_parts();
    let body = read_body(body, MAX_BODY_BYTES).await?;
    let config = inbound.get_config().await?;
    let source = find_source(&config, source_name)?;
    if source.kind == SourceKind::GitHub && config.inbound.only_github {
        verify_client_address(inbound, &config, &request).await?;
    }
    verify_secret(inbound, source, &request, &body.bytes).await?;

    let protocol = Protocol::for_kind(source.kind);
    let webhook = protocol.parse_request(&request, &body.bytes)?;
    // GitLab sends no delivery id before 17.4, and would disable a webhook that is refused for it.
    let random_guid = (source.kind == SourceKind::GitLab).then(|| inbound.receiver.records().next_random().to_string());
    let guid = protocol.get_delivery_guid(&request.headers).or(random_guid.as_deref());
    let id = guid.map(|guid| DeliveryId { guid, hook: protocol.get_hook_id(&request.headers) });
    // A script may call a `git` source's route with neither a delivery id nor a payload.
    let is_routable = source.kind != SourceKind::Git || id.is_some() && body.bytes.trim_ascii_start().starts_with(b"{");
    let delivery = if config.router.is_some() && is_routable {
        Some(create_delivery(source, &request.headers, body.bytes)?)
    } else {
        // Frees the memory before the store is called.
        drop(body);
        None
    };

    let is_ping = matches!(webhook, ParsedWebhook::Ping);
    let outcome = store_webhook(inbound, &config, source, id, webhook, delivery).await;
    let outcome = outcome.map_err(|error| HttpError::for_public_client(NOT_STORED, error))?;
    if is_ping {
        return Ok((StatusCode::OK, Json(WebhookResponse::Ping)));
    }
    Ok(match outcome {
        ReceiveOutcome::Stored => (StatusCode::ACCEPTED, Json(WebhookResponse::Stored)),
        ReceiveOutcome::Ignored(reason) => (StatusCode::OK, Json(WebhookResponse::Ignored { reason })),
        ReceiveOutcome::Duplicate => {
            (StatusCode::OK, Json(WebhookResponse::Duplicate { reason: "this delivery was stored before" }))
        }
    })
}

async fn store_webhook(
    inbound: &InboundState,
    config: &Config,
    source: &SourceConfig,
    id: Option<DeliveryId<'_>>,
    webhook: ParsedWebhook,
    delivery: Option<Delivery>,
) -> Result<ReceiveOutcome, Error> {
    let receiver = &inbound.receiver;
    let content = match webhook {
        ParsedWebhook::Content(content) => content,
        ParsedWebhook::Ping => WebhookContent::Ignored("ping".into()),
        ParsedWebhook::Poll(repo) => {
            if let (Some(id), Some(delivery)) = (id, delivery) {
                receiver.route_delivery(config, source.id, id, &delivery).await?;
            }
            let key = compute_stable_hash(&format!("{}/{}", source.name, repo.as_deref().unwrap_or_default()));
            let store_poll = receiver.request_poll(config, source.id, repo.as_deref());
            return inbound.poll_throttle.run_throttled(key, store_poll).await;
        }
    };
    receiver.receive_webhook(config, source.id, id, content, delivery.as_ref()).await
}

fn find_source<'a>(config: &'a Config, name: &str) -> Result<&'a SourceConfig, HttpError> {
    if let Some(source) = config.sources.find_by_name(name)
        && !source.webhook_secrets.is_empty()
    {
        return Ok(source);
    }
    if name == GITHUB_SOURCE_NAME {
        return Err(HttpError::not_found("/github is off, as no `webhook_secret` is configured"));
    }
    Err(HttpError::not_found(format!("no source named {name:?} has a `webhook_secret`")))
}

async fn verify_client_address(inbound: &InboundState, config: &Config, request: &Parts) -> Result<(), HttpError> {
    let create_forbidden_error =
        || HttpError::new(StatusCode::FORBIDDEN, "the request does not come from one of GitHub's addresses");
    let address = get_client_address(request, &config.inbound).ok_or_else(create_forbidden_error)?;
    match inbound.receiver.is_github_address(address).await {
        Ok(Some(true)) => Ok(()),
        Ok(Some(false)) => Err(create_forbidden_error()),
        Ok(None) => Err(HttpError::unavailable(NOT_STORED, "GitHub's addresses have not been fetched yet")),
        Err(error) => Err(HttpError::unavailable(NOT_STORED, error)),
    }
}

async fn verify_secret(
    inbound: &InboundState,
    source: &SourceConfig,
    request: &Parts,
    body: &[u8],
) -> Result<(), HttpError> {
    let protocol = Protocol::for_kind(source.kind);
    let mut cause = String::new();
    // During a rotation, an unreadable secret must not block the other secrets.
    let mut read_error = None;
    for secret in &source.webhook_secrets {
        match inbound.secrets.get(secret).await {
            Ok(value) => match protocol.verify_request(&value, request, body, inbound.receiver.records().now()) {
                Ok(()) => return Ok(()),
                Err(error) => cause = error,
            },
            Err(error) => read_error = Some(HttpError::unavailable(NOT_STORED, error)),
        }
    }
    if let Some(error) = read_error {
        return Err(error);
    }
    inbound.report_signature_failure(&source.name, &cause);
    Err(HttpError::unauthorized(cause))
}

/// The copy for the rules, which is stored and may be forwarded.
fn create_delivery(source: &SourceConfig, headers: &HeaderMap, body: Bytes) -> Result<Delivery, HttpError> {
    let secret_headers = Protocol::for_kind(source.kind).list_secret_headers();
    let received_headers = headers
        .iter()
        .filter(|(name, _)| *name != SOURCE_HEADER && !secret_headers.contains(&name.as_str()))
        .map(|(name, value)| (name.to_string(), String::from_utf8_lossy(value.as_bytes()).into()));
    let source_header = (source.kind != SourceKind::GitHub).then(|| (SOURCE_HEADER.into(), source.name.clone()));
    Ok(Delivery {
        headers: received_headers.chain(source_header).collect(),
        body: String::from_utf8(body.into()).map_err(|_| HttpError::bad_request("the body is not UTF-8"))?,
        is_form: is_form(get_content_type(headers)),
    })
}
