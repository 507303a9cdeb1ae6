//! Parameter Store, behind each process's real cache of secrets. It follows `shared/aws/src/secrets.rs`.

use std::collections::HashSet;
use std::sync::{Arc, Mutex, PoisonError};

use async_trait::async_trait;
use headsync_config::Secret;
use headsync_secrets::{ReadError, SecretError, SecretSource, Secrets};
use tokio::time::sleep;

use crate::simulation::environment::Environment;
use crate::simulation::quotas::Resource;

/// A process that has no value yet retries. One that has a value keeps using it.
const FIRST_READ_ATTEMPTS: u32 = 3;

tokio::task_local! {
    pub(super) static PROCESS_SECRETS: Arc<Secrets>;
}

pub(super) fn create_secrets(environment: &Environment) -> Arc<Secrets> {
    Secrets::new(ParameterReader { environment: environment.clone(), decrypted: Mutex::default() })
}

/// Reads the parameter `name` as the caller's process would. Without quotas it does nothing.
pub(super) async fn read_secret(name: &str) -> Result<(), SecretError> {
    let Ok(secrets) = PROCESS_SECRETS.try_with(Arc::clone) else { return Ok(()) };
    Box::pin(secrets.get(&Secret::Ssm(name.into()))).await.map(drop)
}

struct ParameterReader {
    environment: Environment,
    /// Later reads of these only compare the version, which needs no request to KMS.
    decrypted: Mutex<HashSet<Secret>>,
}

#[async_trait]
impl SecretSource for ParameterReader {
    async fn read_secret(&self, secret: &Secret) -> Result<String, ReadError> {
        let environment = &self.environment;
        let lock_decrypted = || self.decrypted.lock().unwrap_or_else(PoisonError::into_inner);
        let attempt_count = if lock_decrypted().contains(secret) { 1 } else { FIRST_READ_ATTEMPTS };
        for attempt_index in 0..attempt_count {
            sleep(environment.draw_millis(10..30) + environment.draw_millis(0..200) * attempt_index).await;
            if environment.admit_request(Resource::ParameterStore).is_ok() {
                let is_first_read = lock_decrypted().insert(secret.clone());
                let usage = &mut environment.lock_state().usage;
                usage.parameter_reads += 1;
                usage.parameter_decryptions += u64::from(is_first_read);
                return Ok("value".into());
            }
        }
        Err(ReadError::Unavailable("ThrottlingException".into()))
    }
}
