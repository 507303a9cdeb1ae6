//! Selects the service that holds a secret.

use std::sync::Arc;

use async_trait::async_trait;
use headsync_config::Secret;
use headsync_secrets::{LocalSecrets, ReadError, SecretSource};

use super::parameter_store::ParameterStore;
use super::secrets_manager::{read_json_field, read_managed_secret};
use crate::client::AwsClient;

/// Reads `ssm` and `secrets_manager` references. Any other reference is missing.
#[derive(Clone)]
pub struct AwsSecrets {
    pub parameters: Arc<ParameterStore>,
    client: AwsClient,
}

impl AwsSecrets {
    pub fn new(client: AwsClient) -> Self {
        Self { parameters: Arc::new(ParameterStore::new(client.clone())), client }
    }
}

#[async_trait]
impl SecretSource for AwsSecrets {
    async fn read_secret(&self, secret: &Secret) -> Result<String, ReadError> {
        match secret {
            Secret::Ssm(name) => self.parameters.read_parameter(name).await,
            Secret::SecretsManager(secret) => {
                let text = read_managed_secret(&self.client, &secret.id).await?;
                if let Some(key) = &secret.key { read_json_field(&text, key) } else { Ok(text) }
            }
            Secret::Env(_) | Secret::File(_) => Err(ReadError::Missing),
        }
    }
}

/// Reads the references to AWS with this machine's credentials, and the others from this machine.
pub struct LocalAndAwsSecrets {
    local: LocalSecrets,
    aws: AwsSecrets,
}

impl LocalAndAwsSecrets {
    pub fn new(local: LocalSecrets, client: AwsClient) -> Self {
        Self { local, aws: AwsSecrets::new(client) }
    }
}

#[async_trait]
impl SecretSource for LocalAndAwsSecrets {
    async fn read_secret(&self, secret: &Secret) -> Result<String, ReadError> {
        if secret.is_on_aws() { self.aws.read_secret(secret).await } else { self.local.read_secret(secret).await }
    }
}
