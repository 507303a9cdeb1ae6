//! A response, and the error that it reports in each protocol.

use bytes::Bytes;
use http::{HeaderMap, StatusCode};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::error::AwsError;

#[derive(Debug)]
pub struct AwsResponse {
    pub status: StatusCode,
    pub headers: HeaderMap,
    pub body: Bytes,
}

impl AwsResponse {
    /// For the `awsQuery` protocol.
    pub fn parse_xml<T: DeserializeOwned>(&self) -> Result<T, AwsError> {
        quick_xml::de::from_reader(&self.body[..]).map_err(|_| AwsError::InvalidResponse("unexpected XML".into()))
    }

    /// The error omits the parser's message, which could quote a secret.
    pub fn parse_json<T: DeserializeOwned>(&self) -> Result<T, AwsError> {
        serde_json::from_slice(&self.body).map_err(|error| {
            AwsError::InvalidResponse(format!("{:?} error at column {} of its JSON", error.classify(), error.column()))
        })
    }

    pub(crate) fn to_error(&self) -> AwsError {
        if let Ok(QueryErrorResponse { error: QueryError { code, message } }) = self.parse_xml() {
            return AwsError::Service { status: self.status, code, message, body: self.body.clone() };
        }
        let body: Value = self.parse_json().unwrap_or_default();
        let find_field = |names: &[&str]| names.iter().find_map(|name| body[*name].as_str());
        let header = self.headers.get("x-amzn-errortype").and_then(|value| value.to_str().ok());
        // The full form is `namespace#Code:uri`.
        let code = header
            .or_else(|| find_field(&["__type", "code", "Code"]))
            .and_then(|error_type| error_type.split(':').next()?.rsplit('#').next());
        AwsError::Service {
            status: self.status,
            code: code.map_or_else(|| self.status.to_string(), String::from),
            message: find_field(&["message", "Message"]).unwrap_or_default().into(),
            body: self.body.clone(),
        }
    }
}

/// An error of the `awsQuery` protocol.
#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct QueryErrorResponse {
    error: QueryError,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct QueryError {
    code: String,
    #[serde(default)]
    message: String,
}
