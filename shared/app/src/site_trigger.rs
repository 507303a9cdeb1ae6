//! Lets a rule trigger a site without the router depending on the deployer.

use async_trait::async_trait;
use headsync_config_store::ActiveConfig;
use headsync_deployer::deployment::{RolloutSelector, RolloutStore};
use headsync_model::ChangedIds;
use headsync_router::SiteTrigger;
use headsync_storage::Error;

pub(crate) struct RolloutTrigger {
    pub rollouts: RolloutStore,
}

#[async_trait]
impl SiteTrigger for RolloutTrigger {
    async fn trigger_site(
        &self,
        config: &ActiveConfig,
        site_name: &str,
        repo: Option<String>,
        ids: &ChangedIds,
    ) -> Result<(), Error> {
        let is_urgent = false;
        self.rollouts.trigger_site(config, site_name, &RolloutSelector { repo, pr: None }, ids, is_urgent).await
    }
}
