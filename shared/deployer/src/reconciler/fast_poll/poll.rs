//! One poll: lists the most recently pushed repos, and compares those that have just changed with the store.

use std::time::Duration;

use futures::future::try_join_all;
use headsync_config_store::ActiveConfig;
use headsync_model::{Key, SweepCycle};
use headsync_source::{Api, ApiCallError, InstallationClient, RecentPush};
use headsync_storage::Error;

use crate::reconciler::batch_query::select_read_mode;
use crate::reconciler::branch_check::BranchCheck;
use crate::reconciler::check::check_branches;
use crate::reconciler::context::SweepContext;
use crate::reconciler::ports::SweepPorts;
use crate::repository::RepoState;

/// Covers the lag of the list, its whole seconds, and the difference between the source's clock and ours.
const LOOKBACK_MARGIN: Duration = Duration::from_secs(8);

/// `elapsed` is the time since the previous poll. A failure of the source is not reported, because sweeps report it.
pub(super) async fn poll_recent_pushes(
    ports: &SweepPorts,
    config: &ActiveConfig,
    client: InstallationClient<'_>,
    owners: &[String],
    elapsed: Duration,
) -> Result<(), Error> {
    let installation = client.get_installation();
    if installation.last_error.is_some() || installation.disabled_reason.is_some() || !client.is_quota_on_pace() {
        return Ok(());
    }
    // A random number selects the periodic reads, such as that of all tags, as rarely as in a sweep.
    let cycle = SweepCycle { number: ports.records.next_random(), is_requested: false };
    let mut context = SweepContext::new(ports, client, config, cycle);
    // Twice `elapsed`, so that the pushes of one failed poll are found by the next.
    let result = compare_recent_pushes(&mut context, owners, 2 * elapsed + LOOKBACK_MARGIN).await;
    context.record_step_result(result)?;
    context.client.save_quotas().await
}

async fn compare_recent_pushes(
    context: &mut SweepContext<'_>,
    owners: &[String],
    lookback: Duration,
) -> Result<(), ApiCallError> {
    let since = context.client.now() - lookback;
    let mut pushes = context.client.call(Api::Graphql, |source, auth| source.list_recent_pushes(auth, owners)).await?;
    pushes.retain(|push| since <= push.pushed_at);
    let records = &context.ports.records;
    let keys: Vec<_> = pushes.iter().map(|push| Key::for_repo(push.repo.id)).collect();
    let states = try_join_all(keys.iter().map(|key| records.load_if_readable::<RepoState>(key))).await?;

    let mut events = Vec::new();
    let mut checks = Vec::new();
    for (push, stored) in pushes.iter().zip(&states) {
        // A repo with unprocessed events is about to be read.
        let Some(state) = stored.as_ref().filter(|stored| stored.inbox.events.is_empty()).map(|stored| &stored.record)
        else {
            continue;
        };
        if !state.is_accessible() || state.get_installation() != context.client.get_installation_id() {
            continue;
        }
        let plan = state.plan_with_current_bindings(context.config, context.client.now());
        for check in BranchCheck::list_checks(state, &plan, true) {
            if is_covered_by_list(&check, push, context.config) {
                let event = check.build_event(Some(push.repo.clone()), push.default_head.clone());
                events.extend(event.map(|event| (push.repo.id, event)));
            } else {
                checks.push(check);
            }
        }
    }
    context.append_events(events).await?;
    check_branches(context, &checks, select_read_mode(context, checks.len()), &mut 0).await
}

/// Whether `push` has everything that the sites on the branch of `check` follow.
fn is_covered_by_list(check: &BranchCheck<'_>, push: &RecentPush, config: &ActiveConfig) -> bool {
    push.default_head.is_some()
        && check.branch == push.repo.default_branch
        && !check.build_query(config).include_pulls
        && check.state.list_sites(config).all(|site| site.get_tag_selector().is_none())
}
