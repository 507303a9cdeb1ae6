//! Verifies a configuration without network access.

use anyhow::Result;
use headsync_app::ConfigCandidate;
use headsync_config::{Notification, NotificationDestination, Secret, Site, Target};

use crate::config_file::ConfigFile;
use crate::local_adapters::LocalAdapters;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CheckCoverage {
    Complete,
    /// The configuration has secrets or targets on AWS, which were not verified.
    SkippedAwsResources,
}

pub async fn check_config_offline(file: &ConfigFile) -> Result<CheckCoverage> {
    let config = &file.config;
    let mut local_config = config.clone();
    local_config.notifications.retain(|notification| !is_sent_through_aws(notification));
    let mut candidate = ConfigCandidate::from(&local_config);
    let has_aws_resources = local_config.notifications.len() < config.notifications.len()
        || candidate.secrets.iter().any(|(_, secret)| secret.is_on_aws())
        || config.sites.iter().any(uses_aws);

    let source_credentials = config.sources.iter().filter_map(|source| source.get_credential());
    let call_secrets = config.call.iter().flat_map(|call| call.iter_secrets()).map(|(_, secret)| secret);
    if source_credentials.chain(call_secrets).any(Secret::is_on_aws) {
        candidate.config = None;
    }
    candidate.secrets.retain(|(_, secret)| !secret.is_on_aws());
    candidate.sites.retain(|site| !uses_aws(site));
    LocalAdapters::new(&file.directory)?.verify_candidate(&candidate).await.map_err(anyhow::Error::msg)?;
    Ok(if has_aws_resources { CheckCoverage::SkippedAwsResources } else { CheckCoverage::Complete })
}

fn uses_aws(site: &Site) -> bool {
    site.iter_variants().any(|variant| matches!(variant.target, Target::Eventbridge(_)))
        || site.iter_secrets().any(|(_, secret)| secret.is_on_aws())
}

fn is_sent_through_aws(notification: &Notification) -> bool {
    matches!(notification.destination, NotificationDestination::EventBridge(_))
        || notification.iter_secrets().any(|(_, secret)| secret.is_on_aws())
}
