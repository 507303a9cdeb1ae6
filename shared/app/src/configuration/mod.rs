//! Applies a configuration file, adds or removes single sites, and reads both.

mod candidate;
mod capacity;
mod changes;
mod handler;
mod host;
mod impact;
mod policy_changes;
mod queries;
mod redaction;
mod secret_references;

pub use candidate::{ApplyMode, ConfigCandidate};
pub use capacity::CapacityLimits;
pub use changes::ConfigChanges;
pub(crate) use handler::check_site_name;
pub use handler::{ApplyRequest, ApplyResult, Configuration};
pub use host::Host;
pub use queries::{ConfigPage, ConfigQueries, ConfiguredSite, SiteOrigin};
pub(crate) use secret_references::delete_site_secrets;
