//! The secrets and the targets, as this machine accesses them.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::Result;
use headsync_app::ConfigCandidate;
use headsync_aws_api::{AwsClient, LocalAndAwsSecrets};
use headsync_aws_targets::AwsTargets;
use headsync_command::{CommandRuntime, LocalCommandRunner};
use headsync_config::Secret;
use headsync_config_store::SecretStore;
use headsync_secrets::{LocalSecrets, Secrets};
use headsync_targets::TargetAdapter;

use crate::site_secrets::ServerSecrets;

pub struct LocalAdapters {
    pub secrets: Arc<Secrets>,
    pub targets: Arc<TargetAdapter>,
    pub(crate) source: ServerSecrets,
    config_directory: PathBuf,
    aws: AwsClient,
}

impl LocalAdapters {
    /// The adapters can check `command` targets, but cannot run them.
    pub fn new(config_directory: &Path) -> Result<Self> {
        Self::with_aws_client(config_directory, AwsClient::default(), None)
    }

    pub(crate) fn with_command_runtime(config_directory: &Path, runtime: Option<Arc<CommandRuntime>>) -> Result<Self> {
        Self::with_aws_client(config_directory, AwsClient::default(), runtime)
    }

    pub fn with_aws_client(
        config_directory: &Path,
        aws: AwsClient,
        runtime: Option<Arc<CommandRuntime>>,
    ) -> Result<Self> {
        let local_secrets = LocalSecrets { base_directory: config_directory.to_owned() };
        let machine = Arc::new(LocalAndAwsSecrets::new(local_secrets, aws.clone()));
        let source = ServerSecrets { machine, store: Arc::default(), new_values: BTreeMap::new() };
        Self::with_source(source, config_directory, aws, runtime)
    }

    /// Adapters that read the secrets as they would be once `new_values` are stored.
    pub(crate) fn with_new_values(&self, new_values: BTreeMap<Secret, String>) -> Result<Self> {
        Self::with_source(
            ServerSecrets { new_values, ..self.source.clone() },
            &self.config_directory,
            self.aws.clone(),
            None,
        )
    }

    pub(crate) fn attach_secret_store(&self, store: SecretStore) {
        self.source.store.get_or_init(|| store);
    }

    fn with_source(
        source: ServerSecrets,
        config_directory: &Path,
        aws: AwsClient,
        runtime: Option<Arc<CommandRuntime>>,
    ) -> Result<Self> {
        let secrets = Secrets::new(source.clone());
        let aws_targets = Arc::new(AwsTargets::new(aws.clone()));
        let commands = LocalCommandRunner::new(Arc::clone(&secrets), config_directory.to_owned(), runtime);
        let targets = TargetAdapter::new(Arc::clone(&secrets), aws_targets, Some(Arc::new(commands)))?;
        Ok(Self { secrets, targets: Arc::new(targets), source, config_directory: config_directory.to_owned(), aws })
    }

    /// Reads every secret of `candidate` again, and checks its credentials and targets.
    pub(crate) async fn verify_candidate(&self, candidate: &ConfigCandidate<'_>) -> Result<(), String> {
        let mut errors = Vec::new();
        for (_, secret) in &candidate.secrets {
            if let Err(error) = self.secrets.refresh(secret).await {
                errors.push(error.to_string());
            }
        }
        if !errors.is_empty() {
            return Err(errors.join("; "));
        }
        candidate.verify(&self.secrets, &self.targets, headsync_github::check_private_key).await
    }
}
