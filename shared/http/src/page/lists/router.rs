//! The routes and the actions of these screens.

use std::sync::Arc;

use axum::Router;
use axum::routing::get;

use super::{
    added_sites, audit, configuration, dead_letters, event_details, events, export, notifications, settings,
    site_editor, sources, tokens, windows,
};
use crate::error::HttpError;
use crate::page::context::PageContext;
use crate::page::outcome::ActionOutcome;
use crate::page::parameters::Parameters;
use crate::state::AdminState;

pub(in crate::page) fn create_list_router() -> Router<Arc<AdminState>> {
    Router::new()
        .route("/dead-letters", get(dead_letters::show_dead_letters))
        .route("/windows", get(windows::show_windows))
        .route("/window", get(windows::show_window))
        .route("/events", get(events::show_events))
        .route("/event", get(event_details::show_event))
        .route("/sources", get(sources::show_sources))
        .route("/audit", get(audit::show_audit_log))
        .route("/settings", get(settings::show_first_tab))
        .route("/configuration", get(configuration::show_configuration).post(configuration::submit_configuration))
        .route("/added-sites", get(added_sites::show_added_sites))
        .route("/added-site", get(site_editor::show_site_editor).post(site_editor::submit_site))
        .route("/notifications", get(notifications::show_notifications))
        .route("/tokens", get(tokens::show_tokens))
        .route("/export", get(export::show_export))
}

pub(in crate::page) async fn execute_action(
    page: &PageContext,
    action: &str,
    form: &Parameters,
) -> Result<ActionOutcome, HttpError> {
    match action {
        "retry" => dead_letters::retry_letter(page, form).await,
        "retry-selected" => dead_letters::retry_selected_letters(page, form).await,
        "retry-matching" => dead_letters::retry_matching_letters(page, form).await,
        "flush-window" => windows::flush_window(page, form).await,
        "cancel-window" => windows::cancel_window(page, form).await,
        "replay-event" => event_details::replay_event(page, form, false).await,
        "dry-run-event" => event_details::replay_event(page, form, true).await,
        "test-notification" => notifications::send_sample(page, form).await,
        "create-token" => tokens::create_token(page, form).await,
        "revoke-token" => tokens::revoke_token(page, form).await,
        "remove-site" => added_sites::remove_site(page, form).await,
        "purge-site" => added_sites::purge_site(page, form).await,
        "download-backup" => export::download_state(page, form, true).await,
        "download-export" => export::download_state(page, form, false).await,
        _ => Err(HttpError::bad_request(format!("The console has no action named {action:?}."))),
    }
}
