//! Error responses.

use std::fmt::Display;

use axum::Json;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use headsync_storage::Error;
use serde::Serialize;
use utoipa::ToSchema;

/// The body of every error response.
#[derive(Serialize, ToSchema)]
pub(crate) struct ErrorBody {
    /// The cause.
    error: String,
}

#[derive(Debug)]
pub(crate) struct HttpError {
    pub status: StatusCode,
    pub message: String,
}

impl HttpError {
    pub fn new(status: StatusCode, message: impl ToString) -> Self {
        Self { status, message: message.to_string() }
    }

    pub fn bad_request(message: impl ToString) -> Self {
        Self::new(StatusCode::BAD_REQUEST, message)
    }

    pub fn unauthorized(message: impl ToString) -> Self {
        Self::new(StatusCode::UNAUTHORIZED, message)
    }

    pub fn not_found(message: impl ToString) -> Self {
        Self::new(StatusCode::NOT_FOUND, message)
    }

    /// For clients that are not operators: `cause` is logged, and only `message` is sent.
    pub fn unavailable(message: &str, cause: impl Display) -> Self {
        tracing::error!(%cause, "{message}");
        Self::new(StatusCode::SERVICE_UNAVAILABLE, message)
    }

    /// Sends `error` if the client caused it, and otherwise only `message`.
    pub fn for_public_client(message: &str, error: Error) -> Self {
        match error {
            Error::InvalidRequest(_) | Error::NotFound(_) => error.into(),
            _ => Self::unavailable(message, error),
        }
    }
}

impl From<Error> for HttpError {
    fn from(error: Error) -> Self {
        match error {
            Error::Config(_) | Error::InvalidRequest(_) => Self::bad_request(error),
            Error::NotFound(_) => Self::not_found(error),
            Error::InvalidState(_) => Self::new(StatusCode::CONFLICT, error),
            Error::PreconditionFailed(_) => Self::new(StatusCode::PRECONDITION_FAILED, error),
            _ => {
                tracing::error!(cause = %error, "an admin request failed");
                Self::new(StatusCode::SERVICE_UNAVAILABLE, error)
            }
        }
    }
}

impl IntoResponse for HttpError {
    fn into_response(self) -> Response {
        (self.status, Json(ErrorBody { error: self.message })).into_response()
    }
}
