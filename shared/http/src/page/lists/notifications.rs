//! The notification subscriptions, and their test.

use std::sync::Arc;

use headsync_app::Resource;
use headsync_config::{Notification, NotificationDestination, NotificationFormat};
use maud::html;

use super::settings::Tab;
use crate::error::HttpError;
use crate::page::action_form::ActionForm;
use crate::page::components::{render_empty_state, render_table, render_text};
use crate::page::context::PageContext;
use crate::page::error::PageResult;
use crate::page::outcome::ActionOutcome;
use crate::page::parameters::Parameters;

pub(super) async fn show_notifications(page: PageContext) -> PageResult {
    Tab::NOTIFICATIONS.authorize(&page).await?;
    let config = page.admin.app.config_store.get_current().await?;
    let render_cells = |notification: &Arc<Notification>| {
        let test_form = ActionForm::new("test-notification", "Send a sample").with_field("name", &notification.name);
        [render_text(&notification.name), render_text(describe_destination(notification)), test_form.render(&page)]
    };
    let columns = ["Subscription", "Destination", "Actions"];
    let content = html! {
        (render_table("Notifications", columns, &config.notifications, |row| row.name.clone(), render_cells))
        @if config.notifications.is_empty() {
            (render_empty_state("No subscriptions", "Add a notification table to the configuration."))
        }
    };
    Ok(Tab::NOTIFICATIONS.render(&page, content))
}

/// Omits the URL, which may contain a token.
fn describe_destination(notification: &Notification) -> &'static str {
    match notification.destination {
        NotificationDestination::Http { format: NotificationFormat::Json, .. } => "Webhook",
        NotificationDestination::Http { format: NotificationFormat::Slack, .. } => "Slack",
        NotificationDestination::Http { format: NotificationFormat::Discord, .. } => "Discord",
        NotificationDestination::EventBridge(_) => "EventBridge",
    }
}

pub(super) async fn send_sample(page: &PageContext, form: &Parameters) -> Result<ActionOutcome, HttpError> {
    let name = form.get_required("name")?;
    let send = page.admin.app.notification_tester.send_sample(name);
    let result = page.execute("send_test_notification", Resource::None, form, send).await?;
    Ok(match result.error {
        Some(error) => ActionOutcome::failure(format!("The sample for {name} was not delivered: {error}")),
        None => ActionOutcome::success(format!("{name} accepted the sample event {}.", result.id)),
    })
}
