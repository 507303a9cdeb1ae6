use std::sync::Arc;

use axum::Router;
use axum::extract::State;
use axum::middleware::map_response_with_state;
use axum::response::Response;
use axum::routing::{get, post};
use headsync_app::Receiver;
use headsync_model::Counter;
use headsync_secrets::Secrets;

use super::call::receive_call;
use super::callback::receive_callback;
use super::state::{Inbound, InboundState};
use super::trigger::receive_trigger;
use super::webhook::{receive_github_webhook, receive_source_webhook};
use crate::health::create_health_router;

/// The public routes and `/healthz`.
pub fn create_inbound_router(receiver: Arc<Receiver>, secrets: Arc<Secrets>) -> Router {
    let health_router = create_health_router(receiver.records().clone());
    let inbound = Arc::new(InboundState::new(receiver, secrets));
    Router::new()
        .route("/github", post(receive_github_webhook))
        .route("/sources/{name}", post(receive_source_webhook))
        .route("/call", get(receive_call).post(receive_call))
        .route("/sites/{name}/trigger", post(receive_trigger))
        .route("/callbacks/{site}/{deploy}/{token}", post(receive_callback))
        .route_layer(map_response_with_state(Arc::clone(&inbound), count_server_errors))
        .with_state(inbound)
        .merge(health_router)
}

async fn count_server_errors(State(inbound): Inbound, response: Response) -> Response {
    if response.status().is_server_error() {
        inbound.receiver.metrics().increment_counter(Counter::ReceiverErrors);
    }
    response
}
