//! The part of a cycle that runs as the App and belongs to no installation.

use std::sync::Arc;

use headsync_config::SourceConfig;
use headsync_config_store::ActiveConfig;
use headsync_model::{ROOT_INSTALLATION, SweepCycle};
use headsync_storage::Error;

use super::accounts::update_accounts;
use super::bind::bind_sites;
use super::context::SweepContext;
use super::ports::SweepPorts;
use super::redeliver::redeliver_webhooks;
use super::report::SweepReport;
use super::timing::build_app_budget;

pub(super) async fn sweep_app(
    ports: &SweepPorts,
    config: &ActiveConfig,
    source: &Arc<SourceConfig>,
    cycle: SweepCycle,
) -> Result<SweepReport, Error> {
    let mut client = ports.factory.open_client(source, ROOT_INSTALLATION).await?;
    client.set_budget(build_app_budget(config, ports.records.now()));
    let mut context = SweepContext::new(ports, client, config, cycle);

    let result = update_accounts(&mut context).await;
    context.record_step_result(result)?;
    let result = bind_sites(&mut context).await;
    context.record_step_result(result)?;
    let result = redeliver_webhooks(&mut context).await;
    context.record_step_result(result)?;
    Ok(context.finish_sweep().await?.report)
}
