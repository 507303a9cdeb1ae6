//! Passes a preview's summary to the record that publishes its comment.

use headsync_storage::Error;

use crate::commit_status::{CommitStatusStore, PreviewSummary, format_comment};
use crate::deployment::handler::ports::DeploymentPorts;
use crate::deployment::state::rollout::Rollout;

pub(super) async fn request_comment_update(
    ports: &DeploymentPorts,
    rollout: &Rollout,
    summary: &PreviewSummary,
) -> Result<(), Error> {
    // The configuration is read after the rollout, so its link is at least as new as `summary`.
    let config = ports.config_store.get_current().await?;
    let Some(site) = rollout.get_site(&config).filter(|site| site.has_preview_comment() && !config.shadow) else {
        return Ok(());
    };
    let body = format_comment(site, summary.state, &rollout.build_payload(&site.source, summary.commit.clone(), 0));
    CommitStatusStore::new(ports.scheduler.clone()).set_comment(rollout.get_id(), summary.version, &body).await
}
