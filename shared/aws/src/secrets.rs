//! A stack's secrets: those of the configuration, by audience, and the two that the stack generates.

use std::collections::BTreeMap;

use async_trait::async_trait;
use headsync_aws_api::{AwsClient, AwsSecrets, read_managed_secret};
use headsync_config::{Audience, Secret};
use headsync_secrets::{ReadError, SecretSource};
use sha2::{Digest, Sha256};

/// The result of reading each secret.
pub type SecretReads = BTreeMap<Secret, Result<String, ReadError>>;

/// One audience's secrets. A function has none of the operator's files or variables, so `headsync apply` sends their
/// values, which are stored as parameters under the stack's prefix.
#[derive(Clone)]
pub struct StackSecrets {
    aws: AwsSecrets,
    /// `/headsync/STACK`.
    stack_prefix: String,
    audience: Audience,
}

impl StackSecrets {
    pub fn new(aws: AwsSecrets, stack_prefix: String, audience: Audience) -> Self {
        Self { aws, stack_prefix, audience }
    }

    /// Of the stack's secrets, this audience's role can read only those whose name has this prefix.
    pub fn get_audience_prefix(&self, secret: &Secret) -> String {
        let function = if self.audience == Audience::Receiver { "receiver" } else { "worker" };
        format!("{}/{function}/", self.get_stack_prefix(secret))
    }

    /// Whether `secret` names one of the stack's secrets that only another audience can read.
    pub fn belongs_to_other_audience(&self, secret: &Secret) -> bool {
        let name = match secret {
            Secret::Ssm(id) => id.split_once(":parameter").map_or(id.as_str(), |(_, name)| name),
            Secret::SecretsManager(secret) => secret.id.split_once(":secret:").map_or(&*secret.id, |(_, name)| name),
            Secret::Env(_) | Secret::File(_) => return false,
        };
        name.starts_with(&format!("{}/", self.get_stack_prefix(secret)))
            && !name.starts_with(&self.get_audience_prefix(secret))
    }

    /// `None` for a secret in Secrets Manager.
    pub fn get_parameter_name(&self, secret: &Secret) -> Option<String> {
        let prefix = self.get_audience_prefix(secret);
        match secret {
            Secret::Ssm(name) => Some(name.clone()),
            Secret::Env(name) => Some(format!("{prefix}env/{name}")),
            Secret::File(path) => {
                let digest = Sha256::digest(path.as_os_str().as_encoded_bytes());
                Some(format!("{prefix}file/{}", hex::encode(&digest[..12])))
            }
            Secret::SecretsManager(_) => None,
        }
    }

    /// Reads each of `secrets` once, in batches.
    pub async fn read_secrets(&self, secrets: impl IntoIterator<Item = &Secret>) -> Result<SecretReads, String> {
        let mut reads = SecretReads::new();
        let mut parameter_names = Vec::new();
        for secret in secrets {
            match self.get_parameter_name(secret) {
                Some(name) if read_function_variable(secret).is_none() => parameter_names.push((secret, name)),
                _ => _ = reads.insert(secret.clone(), self.read_secret(secret).await),
            }
        }
        let names: Vec<_> = parameter_names.iter().map(|(_, name)| name.as_str()).collect();
        let values = self.aws.parameters.read_parameters(&names).await;
        let values = values.map_err(|error| format!("the secrets cannot be read: {error}"))?;
        reads.extend(parameter_names.iter().map(|(secret, name)| ((*secret).clone(), values[name.as_str()].clone())));
        Ok(reads)
    }

    /// Does nothing for a reference to AWS, whose value belongs to the operator.
    pub async fn store_secret(&self, secret: &Secret, value: &str) -> Result<(), String> {
        let Some(name) = self.get_owned_parameter_name(secret) else { return Ok(()) };
        let kms_key = std::env::var("HEADSYNC_KMS_KEY_ARN").ok().filter(|key| !key.is_empty());
        let result = self.aws.parameters.put_parameter(&name, value, kms_key.as_deref()).await;
        result.map_err(|error| format!("the secret {secret} could not be stored: {error}"))
    }

    /// Deletes the value that [`Self::store_secret`] stored.
    pub async fn delete_secret(&self, secret: &Secret) -> Result<(), String> {
        let Some(name) = self.get_owned_parameter_name(secret) else { return Ok(()) };
        let result = self.aws.parameters.delete_parameter(&name).await;
        result.map_err(|error| format!("the secret {secret} could not be deleted: {error}"))
    }

    fn get_owned_parameter_name(&self, secret: &Secret) -> Option<String> {
        self.get_parameter_name(secret).filter(|_| !secret.is_on_aws())
    }

    /// By convention, a name in Secrets Manager has no leading slash.
    fn get_stack_prefix(&self, secret: &Secret) -> &str {
        match secret {
            Secret::SecretsManager(_) => self.stack_prefix.trim_start_matches('/'),
            _ => &self.stack_prefix,
        }
    }
}

#[async_trait]
impl SecretSource for StackSecrets {
    async fn read_secret(&self, secret: &Secret) -> Result<String, ReadError> {
        if let Some(value) = read_function_variable(secret) {
            return Ok(value);
        }
        match self.get_parameter_name(secret) {
            Some(name) => self.aws.parameters.read_parameter(&name).await,
            None => self.aws.read_secret(secret).await,
        }
    }
}

/// The function's own environment takes precedence, except for `AWS_*`, which holds the role's credentials.
fn read_function_variable(secret: &Secret) -> Option<String> {
    let Secret::Env(name) = secret else { return None };
    std::env::var(name).ok().filter(|value| !value.is_empty() && !name.starts_with("AWS_"))
}

/// A secret that the stack generated. Every read returns the one at `arn`, whatever the reference.
pub struct GeneratedSecret {
    pub(crate) client: AwsClient,
    pub(crate) arn: String,
}

#[async_trait]
impl SecretSource for GeneratedSecret {
    async fn read_secret(&self, _: &Secret) -> Result<String, ReadError> {
        read_managed_secret(&self.client, &self.arn).await
    }
}
