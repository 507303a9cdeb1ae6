//! Secrets Manager.

use headsync_secrets::ReadError;
use serde::Deserialize;
use serde_json::{Map, Value, json};

use crate::client::AwsClient;
use crate::request::{AwsRequest, Protocol, Service};

const SECRETS_MANAGER: Service = Service {
    id: "Secrets Manager",
    endpoint_prefix: "secretsmanager",
    signing_name: "secretsmanager",
    protocol: Protocol::Json { version: "1.1", target_prefix: "secretsmanager" },
};

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct SecretValue {
    secret_string: Option<String>,
}

/// Returns the current version. `id` is a name, or an ARN, which also selects the region.
pub async fn read_managed_secret(client: &AwsClient, id: &str) -> Result<String, ReadError> {
    let mut request = AwsRequest::operation(&SECRETS_MANAGER, "GetSecretValue", &json!({ "SecretId": id }));
    if let Some(region) = id.strip_prefix("arn:").and_then(|arn| arn.split(':').nth(2)) {
        request = request.with_region(region);
    }
    match client.call(request.idempotent()).await {
        Ok(SecretValue { secret_string }) => secret_string.ok_or(ReadError::Invalid("is binary, and not text".into())),
        Err(error) if error.get_code() == Some("ResourceNotFoundException") => Err(ReadError::Missing),
        // A secret that is scheduled for deletion has this code.
        Err(error) if error.get_code() == Some("InvalidRequestException") => {
            Err(ReadError::Invalid(format!("cannot be used: {error}")))
        }
        Err(error) => Err(error.into()),
    }
}

pub(super) fn read_json_field(text: &str, key: &str) -> Result<String, ReadError> {
    let fields = serde_json::from_str::<Map<String, Value>>(text);
    match fields.map_err(|_| ReadError::Invalid("has a `key`, but is not a JSON object".into()))?.remove(key) {
        Some(Value::String(value)) => Ok(value),
        Some(_) => Err(ReadError::Invalid(format!("has a field {key:?} that is not a string"))),
        None => Err(ReadError::Invalid(format!("has no field {key:?}"))),
    }
}
