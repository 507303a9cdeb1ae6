//! The secrets that a configuration keeps on AWS.

mod parameter_store;
mod secrets_manager;
mod source;

pub use parameter_store::ParameterStore;
pub use secrets_manager::read_managed_secret;
pub use source::{AwsSecrets, LocalAndAwsSecrets};
