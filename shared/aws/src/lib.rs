//! The adapters that only the Lambda functions use.

mod dynamo;
mod emf;
mod secrets;
mod sqs;
mod stack;

pub use dynamo::DynamoStore;
pub use emf::EmfMetrics;
pub use secrets::{GeneratedSecret, SecretReads, StackSecrets};
pub use sqs::SqsQueue;
pub use stack::{Stack, StartError};
