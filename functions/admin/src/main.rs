//! Serves the admin API, the status page and the archives.

mod host;
mod secret_change;

use std::sync::Arc;

use headsync_aws::{Stack, StartError};
use headsync_http::{
    PrometheusMetrics, add_fallback, create_admin_router, create_archive_router, create_health_router,
};

use host::StackHost;

/// Lambda limits a response to 6 MiB, in which a binary body is encoded as base64.
const MAX_ARCHIVE_BYTES: usize = 4 << 20;

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), StartError> {
    let stack = Stack::from_env().await?;
    let metrics = Arc::new(PrometheusMetrics::default());
    let app = Arc::new(stack.create_app(metrics.clone())?);
    let archive_routes = create_archive_router(Arc::clone(&app), MAX_ARCHIVE_BYTES);
    // Builders cannot sign requests, so an admin URL with IAM authentication has a second, public function.
    if std::env::var_os("HEADSYNC_ARCHIVES_ONLY").is_some() {
        return lambda_http::run(add_fallback(archive_routes)).await;
    }
    stack.claim_table(&app).await?;
    let health_routes = create_health_router(app.receiver.records().clone());
    let host = StackHost::new(stack, Arc::clone(&app.config_store))?;
    let admin_routes = create_admin_router(app, Arc::new(host), metrics);
    lambda_http::run(add_fallback(admin_routes.merge(archive_routes).merge(health_routes))).await
}
