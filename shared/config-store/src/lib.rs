//! The applied configuration: the file's text, the sites that were added through the API, and
//! what is kept about each site beyond its definition.
//!
//! All of it is in one partition, so that a cold start usually reads it with one query. The pointer sorts
//! first, so everything that is read after it is at least as new. A large configuration is read from a snapshot.

mod active_config;
mod change_lock;
mod config_store;
mod fingerprint;
mod loader;
mod pointer;
#[cfg(test)]
mod policy_tests;
mod precondition;
mod restore;
mod site_state;
mod snapshot;
#[cfg(test)]
mod source_tests;
mod stored_secret;

pub use active_config::{ActiveConfig, ConfigFiles};
pub use config_store::ConfigStore;
pub use fingerprint::{Fingerprint, hash_selection};
pub use pointer::{ConfigPointer, ConfigText, is_config_file_key};
pub use precondition::{EntityTags, Precondition, compute_site_etag};
pub use restore::compute_sequence_floor;
pub use stored_secret::SecretStore;
