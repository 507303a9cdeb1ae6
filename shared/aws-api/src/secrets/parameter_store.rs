//! Parameter Store. By default an account can read it 40 times a second, and write it 3 times a second.

use std::collections::{BTreeMap, HashMap};

use headsync_secrets::ReadError;
use secrecy::{ExposeSecret, SecretString};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::sync::Mutex;

use crate::client::AwsClient;
use crate::error::AwsError;
use crate::request::{AwsRequest, Protocol, Service};

const SSM: Service = Service {
    id: "SSM",
    endpoint_prefix: "ssm",
    signing_name: "ssm",
    protocol: Protocol::Json { version: "1.1", target_prefix: "AmazonSSM" },
};

const NOT_FOUND_CODE: &str = "ParameterNotFound";
const MAX_BATCH_SIZE: usize = 10;

/// For the requests of `apply`, which has no later attempt. It waits about 17 s for throttling to end.
const MAX_APPLY_ATTEMPTS: u32 = 20;

pub struct ParameterStore {
    client: AwsClient,
    decrypted_values: Mutex<HashMap<String, (Revision, SecretString)>>,
}

/// `version` alone would repeat after a parameter has been deleted and created again.
#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Revision {
    version: u64,
    last_modified_date: Option<f64>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Parameter {
    name: String,
    value: String,
    #[serde(flatten)]
    revision: Revision,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct GetParameterOutput {
    parameter: Parameter,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
struct GetParametersOutput {
    parameters: Vec<Parameter>,
    invalid_parameters: Vec<String>,
}

impl ParameterStore {
    pub fn new(client: AwsClient) -> Self {
        Self { client, decrypted_values: Mutex::default() }
    }

    /// KMS bills each decryption, so a parameter is decrypted again only if its revision has changed.
    pub async fn read_parameter(&self, name: &str) -> Result<String, ReadError> {
        let decrypted = self.decrypted_values.lock().await.get(name).cloned();
        if let Some((revision, value)) = decrypted {
            // A retry would add to the throttling, and the caller can use its cached value.
            let request = create_read_request(name, false).with_max_attempts(1);
            if self.get_parameter(request).await?.revision == revision {
                return Ok(value.expose_secret().into());
            }
        }
        let Parameter { value, revision, .. } = self.get_parameter(create_read_request(name, true)).await?;
        self.decrypted_values.lock().await.insert(name.into(), (revision, value.as_str().into()));
        Ok(value)
    }

    /// Returns a result for each of `names`. Fails if Parameter Store is unavailable.
    pub async fn read_parameters<'a>(
        &self,
        names: &[&'a str],
    ) -> Result<BTreeMap<&'a str, Result<String, ReadError>>, AwsError> {
        let mut results = BTreeMap::new();
        for batch in names.chunks(MAX_BATCH_SIZE) {
            let request = create_apply_request("GetParameters", &json!({ "Names": batch, "WithDecryption": true }));
            let output = match self.client.call::<GetParametersOutput>(request).await {
                Err(error) if error.is_transient() => return Err(error),
                // One name that is denied fails its batch. The single reads below identify it.
                result => result.unwrap_or_default(),
            };
            for name in batch {
                // The output's name differs from one that is an ARN or has a selector.
                let result = match output.parameters.iter().find(|parameter| parameter.name == *name) {
                    Some(parameter) if !has_selector_for(batch, name) => Ok(parameter.value.clone()),
                    None if output.invalid_parameters.iter().any(|missing| missing == name) => Err(ReadError::Missing),
                    _ => self.read_parameter(name).await,
                };
                results.insert(*name, result);
            }
        }
        Ok(results)
    }

    /// Without `kms_key`, the value is encrypted with the AWS managed key.
    pub async fn put_parameter(&self, name: &str, value: &str, kms_key: Option<&str>) -> Result<(), AwsError> {
        let mut input = json!({
            "Name": name, "Value": value, "Type": "SecureString", "Tier": "Intelligent-Tiering", "Overwrite": true,
        });
        if let Some(kms_key) = kms_key {
            input["KeyId"] = kms_key.into();
        }
        self.client.send(create_apply_request("PutParameter", &input)).await.map(drop)
    }

    /// Succeeds if the parameter does not exist.
    pub async fn delete_parameter(&self, name: &str) -> Result<(), AwsError> {
        match self.client.send(create_apply_request("DeleteParameter", &json!({ "Name": name }))).await {
            Err(error) if error.get_code() != Some(NOT_FOUND_CODE) => Err(error),
            _ => Ok(()),
        }
    }

    async fn get_parameter(&self, request: AwsRequest) -> Result<Parameter, ReadError> {
        match self.client.call::<GetParameterOutput>(request).await {
            Ok(output) => Ok(output.parameter),
            Err(error) if error.get_code() == Some(NOT_FOUND_CODE) => Err(ReadError::Missing),
            Err(error) => Err(error.into()),
        }
    }
}

/// Whether `names` also has `name:version` or `name:label`, whose value is returned under `name` too.
fn has_selector_for(names: &[&str], name: &str) -> bool {
    names.iter().any(|other| other.strip_prefix(name).is_some_and(|rest| rest.starts_with(':')))
}

fn create_read_request(name: &str, decrypts: bool) -> AwsRequest {
    AwsRequest::operation(&SSM, "GetParameter", &json!({ "Name": name, "WithDecryption": decrypts })).idempotent()
}

fn create_apply_request(operation: &str, input: &Value) -> AwsRequest {
    AwsRequest::operation(&SSM, operation, input).idempotent().with_max_attempts(MAX_APPLY_ATTEMPTS)
}
