//! The router's events.

use axum::Json;
use axum::extract::State;
use headsync_app::{EventDetails, EventStatus, Page, QueueStatus, ReplayResult};
use headsync_rules::DEFAULT_QUEUE;
use serde::Deserialize;
use utoipa::IntoParams;

use super::request::{DryRunQuery, JsonResult, PageQuery};
use crate::extract::{Path, Query};
use crate::state::Admin;

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub(super) struct QueueQuery {
    /// The queue's name. Defaults to `default`.
    queue: Option<String>,
}

/// List the router's queues
#[utoipa::path(get, path = "/api/queues", tag = "events",
    responses((status = OK, description = "All queues, in one page", body = Page<QueueStatus>)))]
pub(super) async fn list_queues(State(admin): Admin) -> JsonResult<Page<QueueStatus>> {
    Ok(Json(admin.app.events.list_queues().await?))
}

/// List a queue's events, newest first
#[utoipa::path(get, path = "/api/events", tag = "events", params(QueueQuery, PageQuery),
    responses((status = OK, description = "A page of events", body = Page<EventStatus>)))]
pub(super) async fn list_events(
    State(admin): Admin,
    Query(page): Query<PageQuery>,
    Query(query): Query<QueueQuery>,
) -> JsonResult<Page<EventStatus>> {
    let queue = query.queue.as_deref().unwrap_or(DEFAULT_QUEUE);
    Ok(Json(admin.app.events.list_events(queue, page.after.as_deref(), usize::MAX).await?))
}

/// Get an event with its headers and body
#[utoipa::path(get, path = "/api/events/{id}", tag = "events",
    params(("id" = String, Path, description = "The event's id.")),
    responses((status = OK, description = "The event", body = EventDetails)))]
pub(super) async fn get_event(State(admin): Admin, Path(id): Path<String>) -> JsonResult<EventDetails> {
    Ok(Json(admin.app.events.get_event(&id).await?))
}

/// Run an event through the current rules
#[utoipa::path(post, path = "/api/events/{id}/replay", tag = "events",
    params(("id" = String, Path, description = "The event's id."), DryRunQuery),
    responses((status = OK, description = "The new event's id, or the trace of a dry run", body = ReplayResult)))]
pub(super) async fn replay_event(
    State(admin): Admin,
    Path(id): Path<String>,
    Query(query): Query<DryRunQuery>,
) -> JsonResult<ReplayResult> {
    let events = &admin.app.events;
    let result = if query.dry { events.dry_run_event(&id).await } else { events.replay_event(&id).await };
    Ok(Json(result?))
}
