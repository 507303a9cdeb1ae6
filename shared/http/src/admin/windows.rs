//! The debouncer's windows.

use axum::Json;
use axum::extract::State;
use headsync_app::{Page, WindowDetails, WindowStatus};

use super::request::{JsonResult, PageQuery};
use crate::extract::{Path, Query};
use crate::state::Admin;

/// List the debouncer's open windows
#[utoipa::path(get, path = "/api/windows", tag = "windows", params(PageQuery),
    responses((status = OK, description = "A page of windows", body = Page<WindowStatus>)))]
pub(super) async fn list_windows(State(admin): Admin, Query(page): Query<PageQuery>) -> JsonResult<Page<WindowStatus>> {
    Ok(Json(admin.app.windows.list_windows(page.after.as_deref(), usize::MAX).await?))
}

/// Get a window with the body that it sends
#[utoipa::path(get, path = "/api/windows/{id}", tag = "windows",
    params(("id" = String, Path, description = "The window's id.")),
    responses((status = OK, description = "The window", body = WindowDetails)))]
pub(super) async fn get_window(State(admin): Admin, Path(id): Path<String>) -> JsonResult<WindowDetails> {
    Ok(Json(admin.app.windows.get_window(&id).await?))
}

/// Close a window and send its call now
#[utoipa::path(post, path = "/api/windows/{id}/flush", tag = "windows",
    params(("id" = String, Path, description = "The window's id.")),
    responses((status = OK, description = "The flushed window", body = WindowStatus)))]
pub(super) async fn flush_window(State(admin): Admin, Path(id): Path<String>) -> JsonResult<WindowStatus> {
    Ok(Json(admin.app.windows.flush_window(&id).await?))
}

/// Close a window without sending its call
#[utoipa::path(post, path = "/api/windows/{id}/cancel", tag = "windows",
    params(("id" = String, Path, description = "The window's id.")),
    responses((status = OK, description = "The cancelled window", body = WindowStatus)))]
pub(super) async fn cancel_window(State(admin): Admin, Path(id): Path<String>) -> JsonResult<WindowStatus> {
    Ok(Json(admin.app.windows.cancel_window(&id).await?))
}
