//! The `[[notification]]` subscriptions.

use axum::Json;
use axum::extract::State;
use headsync_app::NotificationTestResult;

use super::request::JsonResult;
use crate::extract::Path;
use crate::state::Admin;

/// Send a sample event to a subscription
#[utoipa::path(post, path = "/api/notifications/{name}/test", tag = "notifications",
    params(("name" = String, Path, description = "The subscription's name.")),
    responses((status = OK, description = "Whether the subscriber accepted the event", body = NotificationTestResult)))]
pub(super) async fn send_test_notification(
    State(admin): Admin,
    Path(name): Path<String>,
) -> JsonResult<NotificationTestResult> {
    Ok(Json(admin.app.notification_tester.send_sample(&name).await?))
}
