//! Converts the errors of AWS to the failures of an attempt.

use headsync_aws_api::AwsError;
use headsync_model::{Failure, Payload};
use headsync_secrets::Secrets;
use headsync_targets::format_error_text;
use http::StatusCode;
use jiff::Timestamp;

/// The service has no capacity for another run yet. Like throttling, that uses no attempt.
const CAPACITY_ERROR_CODES: [&str; 9] = [
    // CodeBuild
    "AccountLimitExceededException",
    // CodePipeline
    "ConcurrentPipelineExecutionsLimitExceededException",
    "ConflictException",
    // Step Functions
    "ExecutionLimitExceeded",
    "KmsThrottlingException",
    // Lambda
    "EC2ThrottledException",
    "ResourceConflictException",
    "ResourceNotReadyException",
    "SnapStartNotReadyException",
];

pub(crate) fn convert_error(error: AwsError) -> Failure {
    match error {
        AwsError::Service { code, message, .. } if CAPACITY_ERROR_CODES.contains(&code.as_str()) => {
            create_throttling_failure(code, message)
        }
        error => error.into_failure(Timestamp::now()),
    }
}

pub(crate) fn create_throttling_failure(code: String, message: String) -> Failure {
    AwsError::Service { status: StatusCode::TOO_MANY_REQUESTS, code, message, body: Default::default() }
        .into_failure(Timestamp::now())
}

/// A service may quote the request, and a function or a workflow may quote anything.
pub(crate) fn mask_failure(failure: Failure, secrets: &Secrets, payload: Option<&Payload>) -> Failure {
    Failure { error: format_error_text(secrets, payload, &failure.error), ..failure }
}

/// Joins those of `parts` that are present with colons.
pub(crate) fn join_error_parts<'a>(parts: impl IntoIterator<Item = Option<&'a str>>) -> String {
    Vec::from_iter(parts.into_iter().flatten().filter(|part| !part.is_empty())).join(": ")
}
