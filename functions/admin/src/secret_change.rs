//! Checks and stores the secrets of a configuration change.

use std::collections::{BTreeMap, BTreeSet};

use async_trait::async_trait;
use headsync_app::ConfigCandidate;
use headsync_aws::{SecretReads, Stack, StackSecrets};
use headsync_config::{Audience, Config, Secret};
use headsync_secrets::{ReadError, SecretSource};

/// What a change does to one audience's secrets. It reads each secret once.
pub struct SecretChange {
    stack_secrets: StackSecrets,
    stored: SecretReads,
    /// The values that the request includes.
    new_values: BTreeMap<Secret, String>,
}

impl SecretChange {
    /// Fails unless each secret is readable or has a value in the request.
    pub async fn prepare(stack: &Stack, candidate: &ConfigCandidate<'_>, audience: Audience) -> Result<Self, String> {
        let required: BTreeSet<_> =
            candidate.secrets.iter().filter(|(reader, _)| *reader == audience).map(|(_, secret)| *secret).collect();
        // A rule's variable may be unset.
        let rule_variables = candidate.config.filter(|_| audience == Audience::Worker).map(Config::get_rule_variables);
        let secrets: BTreeSet<_> = required.iter().copied().chain(rule_variables.iter().flatten()).collect();
        let get_new_value = |secret: &&Secret| Some(((*secret).clone(), candidate.secret_values.get(secret)?.clone()));
        let new_values = secrets.iter().filter(|secret| !secret.is_on_aws()).filter_map(get_new_value).collect();

        let stack_secrets = stack.get_secrets(audience);
        let change = Self { stored: stack_secrets.read_secrets(secrets).await?, stack_secrets, new_values };
        for secret in required {
            match change.new_values.get(secret) {
                Some(value) if value.trim().is_empty() => return Err(format!("the secret {secret} is empty")),
                Some(_) if candidate.secrets_in_use.contains(&(audience, secret)) => change.check_unchanged(secret)?,
                Some(_) => {}
                None => change.check_readable(secret)?,
            }
        }
        Ok(change)
    }

    /// Fails if `secret` is stored with a value other than `value`.
    pub async fn prepare_insert(stack_secrets: StackSecrets, secret: &Secret, value: String) -> Result<Self, String> {
        let stored = stack_secrets.read_secrets([secret]).await?;
        let change = Self { stack_secrets, stored, new_values: [(secret.clone(), value)].into() };
        change.check_unchanged(secret)?;
        Ok(change)
    }

    pub async fn store_values(&self) -> Result<(), String> {
        for (secret, value) in &self.new_values {
            if !self.stored[secret].as_ref().is_ok_and(|stored| stored == value) {
                self.stack_secrets.store_secret(secret, value).await?;
            }
        }
        Ok(())
    }

    /// The secrets as they will be after [`Self::store_values`].
    pub fn to_source(&self) -> impl SecretSource + use<> {
        let mut reads = self.stored.clone();
        reads.extend(self.new_values.iter().map(|(secret, value)| (secret.clone(), Ok(value.clone()))));
        ChangedSecrets { reads, stack_secrets: self.stack_secrets.clone() }
    }

    fn check_readable(&self, secret: &Secret) -> Result<(), String> {
        let prefix = self.stack_secrets.get_audience_prefix(secret);
        if self.stack_secrets.belongs_to_other_audience(secret) {
            return Err(format!("the secret {secret} must be under {prefix}, where its reader has access"));
        }
        match &self.stored[secret] {
            Ok(value) if value.trim().is_empty() => Err(format!("the secret {secret} is empty")),
            Ok(_) => Ok(()),
            Err(error @ (ReadError::Unavailable(_) | ReadError::Invalid(_))) => {
                Err(format!("the secret {secret} {error}"))
            }
            Err(error) if secret.is_on_aws() => Err(format!("the secret {secret} {error}; it belongs under {prefix}")),
            Err(error) => Err(format!("the secret {secret} {error}, neither where `apply` runs nor on the stack")),
        }
    }

    /// A stack has one value for each reference, whichever directory or shell it was sent from.
    fn check_unchanged(&self, secret: &Secret) -> Result<(), String> {
        match &self.stored[secret] {
            Ok(stored) if *stored != self.new_values[secret] => Err(format!(
                "the secret {secret} is in use with another value: give this site's another name, \
                 or change the parameter {} for all who use it",
                self.stack_secrets.get_parameter_name(secret).unwrap_or_default()
            )),
            Ok(_) | Err(ReadError::Missing) => Ok(()),
            Err(error) => Err(format!("the secret {secret} {error}")),
        }
    }
}

struct ChangedSecrets {
    reads: SecretReads,
    stack_secrets: StackSecrets,
}

#[async_trait]
impl SecretSource for ChangedSecrets {
    async fn read_secret(&self, secret: &Secret) -> Result<String, ReadError> {
        match self.reads.get(secret) {
            Some(result) => result.clone(),
            None => self.stack_secrets.read_secret(secret).await,
        }
    }
}
