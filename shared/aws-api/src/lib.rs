//! A client for AWS services, of which headsync calls only a few operations each.
//!
//! The generated SDK of each service would add minutes to every build, and slow the receiver. `aws-config` finds the
//! credentials and `aws-sigv4` signs, so this crate only frames requests. Tests validate them against the API models.

mod client;
mod config;
mod credentials;
mod endpoint;
mod error;
mod request;
mod response;
mod secrets;
mod signing;

pub use client::AwsClient;
pub use config::AwsOptions;
pub use endpoint::get_dns_suffix;
pub use error::AwsError;
pub use request::{AwsRequest, DYNAMODB, Protocol, SQS, Service};
pub use response::AwsResponse;
pub use secrets::{AwsSecrets, LocalAndAwsSecrets, ParameterStore, read_managed_secret};
pub use signing::SigningScope;
