//! The list of admin routes, from which both the router and the OpenAPI description are built.

use std::sync::{Arc, LazyLock};

use axum::Router;
use axum::http::header::CONTENT_TYPE;
use axum::middleware::from_fn_with_state;
use axum::response::{IntoResponse, Response};
use headsync_app::{App, Host};
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use super::{
    audit, configuration, dead_letters, definitions, deploys, events, logs, notifications, purge, sites, status,
    system, tokens, transfer, windows,
};
use crate::access::{ApiGuard, describe_access_rules, guard_request};
use crate::metrics::PrometheusMetrics;
use crate::openapi::complete_document;
use crate::page::create_page_router;
use crate::state::AdminState;

/// The admin API, `/metrics` and the status page. `metrics` must be the instance that `app` writes to.
pub fn create_admin_router(app: Arc<App>, host: Arc<dyn Host>, metrics: Arc<PrometheusMetrics>) -> Router {
    let admin = Arc::new(AdminState { app, host, metrics });
    let (api_router, document) = create_api_routes().split_for_parts();
    api_router
        .route_layer(from_fn_with_state(Arc::new(ApiGuard::new(Arc::clone(&admin), document)), guard_request))
        .merge(create_page_router())
        .with_state(admin)
}

/// The OpenAPI description as JSON. It is generated on the first call.
pub fn get_openapi_document() -> &'static str {
    static DOCUMENT: LazyLock<String> = LazyLock::new(|| {
        let mut document = complete_document(create_api_routes().into_openapi());
        describe_access_rules(&mut document);
        document.to_pretty_json().expect("the description has only string keys")
    });
    &DOCUMENT
}

fn create_api_routes() -> OpenApiRouter<Arc<AdminState>> {
    OpenApiRouter::default()
        .routes(routes!(system::get_info))
        .routes(routes!(get_openapi))
        .routes(routes!(status::list_sites))
        .routes(routes!(status::get_overview))
        .routes(routes!(system::list_installations))
        .routes(routes!(system::run_sweep))
        .routes(routes!(dead_letters::list_dead_letters))
        .routes(routes!(dead_letters::retry_dead_letters))
        .routes(routes!(dead_letters::retry_dead_letter))
        .routes(routes!(windows::list_windows))
        .routes(routes!(windows::get_window))
        .routes(routes!(windows::flush_window))
        .routes(routes!(windows::cancel_window))
        .routes(routes!(events::list_queues))
        .routes(routes!(events::list_events))
        .routes(routes!(events::get_event))
        .routes(routes!(events::replay_event))
        .routes(routes!(definitions::get_config, configuration::apply_config))
        .routes(routes!(definitions::list_site_definitions))
        .routes(routes!(definitions::get_site, configuration::put_site, configuration::remove_site))
        .routes(routes!(purge::purge_site))
        .routes(routes!(sites::explain_site))
        .routes(routes!(sites::get_history))
        .routes(routes!(deploys::list_timeline))
        .routes(routes!(deploys::list_deploys))
        .routes(routes!(deploys::get_deploy))
        .routes(routes!(deploys::get_deploy_log))
        .routes(routes!(logs::get_log))
        .routes(routes!(sites::plan_deploy))
        .routes(routes!(sites::execute_command))
        .routes(routes!(sites::execute_command_for_all_repos))
        .routes(routes!(notifications::send_test_notification))
        .routes(routes!(transfer::export_batch))
        .routes(routes!(transfer::import_batch))
        .routes(routes!(tokens::get_principal))
        .routes(routes!(tokens::list_tokens, tokens::create_token))
        .routes(routes!(tokens::revoke_token))
        .routes(routes!(audit::list_audit_entries))
        .routes(routes!(system::get_metrics))
}

/// Get this OpenAPI description
#[utoipa::path(get, path = "/api/openapi.json", tag = "system",
    responses((status = OK, description = "An OpenAPI 3.1 document", body = Object)))]
async fn get_openapi() -> Response {
    ([(CONTENT_TYPE, "application/json")], get_openapi_document()).into_response()
}
