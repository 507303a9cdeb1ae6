//! The addresses that the source sends webhooks from. Sweeps refresh them, and the receiver only reads them.

use std::sync::Arc;
use std::time::Duration;

use headsync_config::SourceConfig;
use headsync_model::{Key, SweepCycle, boxed_future};
use headsync_storage::{Error, Record, RecordStore};
use ipnet::IpNet;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::ports::SweepPorts;

const REFRESH_INTERVAL: Duration = Duration::from_mins(30);

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct WebhookAddresses {
    ranges: Vec<IpNet>,
    read_at: Timestamp,
}

impl WebhookAddresses {
    /// Empty until the first refresh.
    #[boxed_future]
    pub async fn load_ranges(records: &RecordStore) -> Result<Vec<IpNet>, Error> {
        Ok(records.load::<Self>(Key::for_webhook_addresses()).await?.record.ranges)
    }
}

impl Record for WebhookAddresses {}

/// Returns a message if the refresh failed, in which case the stored ranges remain.
pub(super) async fn refresh_webhook_addresses(
    ports: &SweepPorts,
    source: &Arc<SourceConfig>,
    cycle: SweepCycle,
) -> Result<Option<String>, Error> {
    let Some(settings) = source.as_github() else { return Ok(None) };
    let mut stored = ports.records.load::<WebhookAddresses>(Key::for_webhook_addresses()).await?;
    if !cycle.is_requested && ports.records.now() < stored.record.read_at + REFRESH_INTERVAL {
        return Ok(None);
    }
    if let Err(message) = settings.check_webhook_addresses() {
        return Ok(Some(message.into()));
    }
    let result = if settings.webhook_addresses.is_empty() {
        ports.factory.list_webhook_ranges(source).await
    } else {
        Ok(settings.webhook_addresses.clone())
    };
    let cause = match result {
        Ok(ranges) if ranges.is_empty() => "the response lists no address ranges".to_owned(),
        Ok(ranges) => {
            let replace = |addresses: &mut WebhookAddresses, read_at| {
                *addresses = WebhookAddresses { ranges: ranges.clone(), read_at };
            };
            ports.records.update(&mut stored, replace).await?;
            return Ok(None);
        }
        Err(error) => error.describe(&source.get_label()),
    };
    Ok(Some(format!("{}'s addresses were not refreshed: {cause}", source.get_label())))
}
