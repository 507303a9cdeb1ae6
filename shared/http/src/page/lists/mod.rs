//! The screens that are not about one site: dead letters, windows, events, sources, the audit log and the settings.

mod added_sites;
mod audit;
mod cells;
mod config_changes;
mod configuration;
mod dead_letters;
mod editor;
mod event_details;
mod events;
mod export;
mod notifications;
mod router;
mod settings;
mod site_editor;
mod sources;
mod tokens;
mod windows;

pub(super) use router::{create_list_router, execute_action};
