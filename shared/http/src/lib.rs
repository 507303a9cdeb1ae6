//! The HTTP routes. The Lambdas and `headsync serve` mount the same routers.
//!
//! A handler authenticates and parses a request, calls `headsync_app`, and formats the result.

mod access;
mod admin;
mod archive;
mod body;
mod decode_error;
mod error;
mod extract;
mod fallback;
mod health;
mod inbound;
mod metrics;
mod openapi;
mod page;
mod state;
mod token;

pub use admin::{ApplyBody, SecretValue, ServerInfo, create_admin_router, get_openapi_document};
pub use archive::create_archive_router;
pub use fallback::add_fallback;
pub use health::create_health_router;
pub use inbound::{PeerAddress, create_inbound_router};
pub use metrics::PrometheusMetrics;
pub use token::TOKEN_HEADER;
