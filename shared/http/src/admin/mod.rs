//! The admin API, which is the same on a stack and on a server. The doc comment and `utoipa::path` attribute of each
//! handler are its entry in the OpenAPI description.

mod audit;
mod configuration;
mod dead_letters;
mod definitions;
mod deploys;
mod events;
mod logs;
mod notifications;
mod precondition;
mod purge;
mod request;
mod router;
mod sites;
mod status;
mod system;
mod tokens;
mod transfer;
mod windows;

pub use configuration::{ApplyBody, SecretValue};
pub use router::{create_admin_router, get_openapi_document};
pub use system::ServerInfo;
