//! The values of secrets that sites are added with. The machine's own variables and files take precedence.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, OnceLock};

use async_trait::async_trait;
use headsync_app::ConfigCandidate;
use headsync_aws_api::LocalAndAwsSecrets;
use headsync_config::Secret;
use headsync_config_store::SecretStore;
use headsync_secrets::{MAX_SECRET_BYTES, ReadError, SecretSource};

#[derive(Clone)]
pub(crate) struct ServerSecrets {
    pub machine: Arc<LocalAndAwsSecrets>,
    /// Empty until the data directory is open.
    pub store: Arc<OnceLock<SecretStore>>,
    /// Values that are being verified, and are not stored yet.
    pub new_values: BTreeMap<Secret, String>,
}

#[async_trait]
impl SecretSource for ServerSecrets {
    async fn read_secret(&self, secret: &Secret) -> Result<String, ReadError> {
        if let Some(value) = self.new_values.get(secret) {
            return Ok(value.clone());
        }
        match self.machine.read_secret(secret).await {
            Err(error @ (ReadError::Missing | ReadError::FileNotFound)) => self.load_value(secret).await?.ok_or(error),
            result => result,
        }
    }
}

impl ServerSecrets {
    async fn load_value(&self, secret: &Secret) -> Result<Option<String>, ReadError> {
        let Some(store) = self.store.get() else { return Ok(None) };
        store.load_value(secret).await.map_err(|error| ReadError::Unreadable(error.to_string()))
    }

    /// The values of a single site that have to be stored. Fails if one would replace a value that is not the site's.
    pub async fn select_new_values(&self, candidate: &ConfigCandidate<'_>) -> Result<BTreeMap<Secret, String>, String> {
        let mut new_values = BTreeMap::new();
        for (_, secret) in &candidate.secrets {
            let Some(value) = candidate.secret_values.get(*secret).filter(|_| !secret.is_on_aws()) else {
                continue;
            };
            if value.len() > MAX_SECRET_BYTES {
                return Err(format!("the value of the secret {secret} exceeds {MAX_SECRET_BYTES} bytes"));
            }
            let to_message = |error| format!("the secret {secret} {error}");
            let shared_value = match self.machine.read_secret(secret).await {
                Ok(machine_value) => Some(machine_value),
                Err(ReadError::Missing | ReadError::FileNotFound) => {
                    let is_shared = candidate.secrets_in_use.iter().any(|(_, other)| other == secret);
                    self.load_value(secret).await.map_err(to_message)?.filter(|_| is_shared)
                }
                Err(error) => return Err(to_message(error)),
            };
            match shared_value {
                Some(shared_value) if shared_value.trim() == value.trim() => {}
                Some(_) => {
                    return Err(format!(
                        "the secret {secret} is in use with another value: give this site's another name"
                    ));
                }
                None => _ = new_values.insert((*secret).clone(), value.clone()),
            }
        }
        Ok(new_values)
    }

    /// A file's secrets must be on the machine, where the next start reads them before it opens the store. They must
    /// not replace the value of an added site either.
    pub async fn check_file_secrets(&self, candidate: &ConfigCandidate<'_>) -> Result<(), String> {
        let retained_secrets: BTreeSet<_> =
            candidate.retained_sites.iter().flat_map(|site| site.iter_secrets()).map(|(_, secret)| secret).collect();
        for (_, secret) in &candidate.secrets {
            let Ok(Some(stored_value)) = self.load_value(secret).await else { continue };
            let machine_value = self.machine.read_secret(secret).await;
            if !machine_value
                .is_ok_and(|value| value.trim() == stored_value.trim() || !retained_secrets.contains(secret))
            {
                return Err(format!(
                    "the secret {secret} has the value that a site was added with: give the file's another name, \
                     or set it to that value on this machine"
                ));
            }
        }
        Ok(())
    }
}
