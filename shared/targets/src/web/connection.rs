//! Connection settings, and the classification of transport errors.

use std::time::Duration;

use headsync_model::{Failure, describe_root_cause};
use reqwest::{ClientBuilder, RequestBuilder, Response};

pub(super) fn create_client_builder() -> ClientBuilder {
    headsync_tls::create_client_builder()
        .user_agent(concat!("headsync/", env!("CARGO_PKG_VERSION")))
        .redirect(reqwest::redirect::Policy::none())
        .connect_timeout(Duration::from_secs(10))
        // Under the five seconds after which many servers close an idle connection. A request
        // that races such a close has an unknown outcome, which delays the next attempt.
        .pool_idle_timeout(Duration::from_secs(4))
}

/// Returns a response of any status.
pub(crate) async fn send_request(request: RequestBuilder) -> Result<Response, Failure> {
    request.send().await.map_err(classify_transport_error)
}

pub(super) fn classify_transport_error(error: reqwest::Error) -> Failure {
    let error = error.without_url();
    if error.is_connect() {
        Failure::unavailable(format!("could not connect: {}", describe_root_cause(&error)))
    } else {
        Failure::unknown(format!("the connection broke: {}", describe_root_cause(&error)))
    }
}
