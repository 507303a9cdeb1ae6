//! The routes of the console.

use std::sync::Arc;

use axum::Router;
use axum::response::Redirect;
use axum::routing::get;

use super::assets::{SCRIPT, STYLE_SHEET};
use super::links::HOME_URL;
use super::{actions, lists, overview, sign_in, site};
use crate::state::AdminState;

pub(crate) fn create_page_router() -> Router<Arc<AdminState>> {
    Router::new()
        .route("/", get(overview::show_overview))
        .route("/site", get(site::show_site))
        .route("/deploys", get(site::show_deploys))
        .route("/deploy", get(site::show_deploy))
        .route("/timeline", get(site::show_timeline))
        .route("/plan", get(site::show_plan))
        // After a refused action the address bar shows this path, and the browser can request it with GET.
        .route("/act", get(async || Redirect::to(HOME_URL)).post(actions::submit_action))
        .route("/sign-in", get(sign_in::show_sign_in).post(sign_in::sign_in))
        .route("/style.css", get(async || STYLE_SHEET.create_response()))
        .route("/live.js", get(async || SCRIPT.create_response()))
        .merge(lists::create_list_router())
}
