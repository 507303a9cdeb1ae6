//! Work that has exhausted its attempts.

use axum::extract::State;
use axum::{Extension, Json};
use headsync_app::{DeadLetter, DeadLetterFilter, Page, Principal, RetryResult};
use serde::Deserialize;
use utoipa::IntoParams;

use super::request::{JsonResult, PageQuery};
use crate::error::HttpError;
use crate::extract::{Path, Query};
use crate::state::Admin;

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub(super) struct SelectionQuery {
    /// Up to 50 ids of dead letters, separated by commas.
    ids: Option<String>,
    /// Retry up to 200 letters that match the filters. Repeat the request with `after` until `next` is null.
    #[serde(default)]
    all: bool,
}

/// List the dead letters
#[utoipa::path(get, path = "/api/dead", tag = "dead letters", params(DeadLetterFilter, PageQuery),
    responses((status = OK, description = "A page of dead letters", body = Page<DeadLetter>)))]
pub(super) async fn list_dead_letters(
    State(admin): Admin,
    Extension(principal): Extension<Principal>,
    Query(filter): Query<DeadLetterFilter>,
    Query(page): Query<PageQuery>,
) -> JsonResult<Page<DeadLetter>> {
    Ok(Json(admin.app.dead_letters.list_letters(&principal.scope, &filter, page.after.as_deref(), usize::MAX).await?))
}

/// Retry a selection of dead letters, or all that match
#[utoipa::path(post, path = "/api/dead/retry", tag = "dead letters",
    params(SelectionQuery, DeadLetterFilter, PageQuery),
    responses((status = OK, description = "The result for each letter", body = Page<RetryResult>)))]
pub(super) async fn retry_dead_letters(
    State(admin): Admin,
    Extension(principal): Extension<Principal>,
    Query(selection): Query<SelectionQuery>,
    Query(filter): Query<DeadLetterFilter>,
    Query(page): Query<PageQuery>,
) -> JsonResult<Page<RetryResult>> {
    let letters = &admin.app.dead_letters;
    match (selection.ids, selection.all) {
        (None, true) => Ok(Json(letters.retry_matching_letters(&principal, &filter, page.after.as_deref()).await?)),
        (Some(ids), false) if filter == DeadLetterFilter::default() => {
            let ids = ids.split(',').map(str::to_owned).collect();
            Ok(Json(Page { items: letters.retry_selected_letters(&principal, ids).await?, next: None }))
        }
        _ => Err(HttpError::bad_request("pass either `ids` alone, or `all=true` with any filters")),
    }
}

/// Retry a dead letter with a reset attempt count
#[utoipa::path(post, path = "/api/dead/{id}/retry", tag = "dead letters",
    params(("id" = String, Path, description = "The dead letter's id.")),
    responses((status = OK, description = "Whether the work is retried", body = RetryResult)))]
pub(super) async fn retry_dead_letter(
    State(admin): Admin,
    Extension(principal): Extension<Principal>,
    Path(id): Path<String>,
) -> JsonResult<RetryResult> {
    Ok(Json(admin.app.dead_letters.retry_letter_as(&principal, &id).await?))
}
