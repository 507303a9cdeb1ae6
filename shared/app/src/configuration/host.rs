//! The port for what differs between the AWS stack and `headsync serve`.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use headsync_config::Secret;
use headsync_targets::CommandLogs;
use secrecy::SecretString;

use super::candidate::ConfigCandidate;
use super::capacity::CapacityLimits;

/// The environment that a configuration runs in. Each error is a message for the operator.
#[async_trait]
pub trait Host: Send + Sync {
    /// `None` turns the admin API off.
    async fn get_admin_token(&self) -> Result<Option<Arc<SecretString>>, String>;

    /// Whether a client has to send the values of a file's `env` and `file` secrets, because the host cannot read them.
    fn accepts_secret_values(&self) -> bool;

    fn get_capacity_limits(&self) -> CapacityLimits {
        CapacityLimits::UNLIMITED
    }

    /// The largest file that the console can send. The default is within Lambda's 6 MB after base64 encoding.
    fn get_max_download_bytes(&self) -> usize {
        4 << 20
    }

    /// `None` if the host runs no commands.
    fn get_command_logs(&self) -> Option<Arc<dyn CommandLogs>> {
        None
    }

    /// Refuses a `candidate` that cannot run on this host. Otherwise makes its secrets available,
    /// except in a dry run.
    async fn admit_candidate(&self, candidate: ConfigCandidate<'_>) -> Result<(), String>;

    /// Deletes the value of `secret` that [`Self::admit_candidate`] stored, if there is one.
    async fn delete_secret(&self, _secret: &Secret) -> Result<(), String> {
        Ok(())
    }

    /// How long another process may keep using a configuration that has been replaced.
    fn get_config_propagation_delay(&self) -> Duration {
        Duration::ZERO
    }

    /// Called after [`ApplyMode::Apply`](crate::ApplyMode::Apply) has stored files that differ from the previous ones.
    async fn on_config_changed(&self) {}
}
