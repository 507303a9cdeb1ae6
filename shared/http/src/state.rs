//! The state that the admin API and the status page share.

use std::sync::Arc;

use axum::extract::State;
use headsync_app::{App, Host};
use secrecy::SecretString;

use crate::error::HttpError;
use crate::metrics::PrometheusMetrics;

pub(crate) type Admin = State<Arc<AdminState>>;

pub(crate) struct AdminState {
    pub app: Arc<App>,
    pub host: Arc<dyn Host>,
    pub metrics: Arc<PrometheusMetrics>,
}

impl AdminState {
    pub async fn get_admin_token(&self) -> Result<Arc<SecretString>, HttpError> {
        match self.host.get_admin_token().await {
            Ok(Some(token)) => Ok(token),
            Ok(None) => Err(HttpError::not_found("the admin API is disabled, because no [admin] token is configured")),
            Err(cause) => Err(HttpError::unavailable("the admin token cannot be read", cause)),
        }
    }
}
