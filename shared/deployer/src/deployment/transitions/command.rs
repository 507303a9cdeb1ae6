//! An operator's commands to one rollout.

use headsync_config::Site;
use headsync_config_store::{ActiveConfig, compute_sequence_floor};
use headsync_model::{CommandOrigin, DeployReason, Failure, RolloutId, Sha};
use headsync_storage::{AttemptPhase, Attempts, Error};
use jiff::Timestamp;

use crate::deployment::state::deploy_annotation::{DeployCommand, DeployOrigin};
use crate::deployment::state::history::{History, HistoryEvent};
use crate::deployment::state::orphaned_builds::OrphanedBuild;
use crate::deployment::state::rollout::Rollout;
use crate::deployment::state::subscription::Subscription;
use crate::deployment::transitions::hold::{apply_site_pause, change_hold, pause_rollout, pin_commit};
use crate::deployment::transitions::outcome::{orphan_build, record_attempt_failure};
use crate::deployment::transitions::policy::{approve_commit, configure_policy, evaluate_policy};
use crate::deployment::transitions::redeploy::schedule_redeploy;
use crate::deployment::transitions::rollback::find_rollback_commit;

const RESET_PAUSE_REASON: &str = "its corrupt record was reset, and any earlier pin or pause is unknown";

#[derive(Clone, Debug, PartialEq)]
pub enum RolloutCommand {
    Pause,
    PauseUntil(Timestamp),
    Pin(Sha),
    /// With the result of `find_rollback_commit_in_history`.
    Rollback(Option<Sha>),
    /// A rollback that is refused unless `commit_id`, which may be abbreviated, is the id of the desired commit.
    RollbackFrom {
        commit_id: String,
        from_history: Option<Sha>,
    },
    Approve(Sha),
    Resume,
    Redeploy,
    Cancel,
}

/// Returns the lease holder of the call that `command` cancelled, if any.
pub(crate) fn apply_command(
    rollout: &mut Rollout,
    config: &ActiveConfig,
    site: &Site,
    command: &RolloutCommand,
    origin: &CommandOrigin,
    now: Timestamp,
) -> Result<Option<u64>, Error> {
    apply_site_pause(rollout, config, now);
    match command {
        RolloutCommand::Pause => pause_rollout(rollout, site, None, origin, now),
        RolloutCommand::PauseUntil(until) => pause_rollout(rollout, site, Some(*until), origin, now),
        RolloutCommand::Rollback(from_history) => {
            pin_previous_commit(rollout, site, from_history.as_ref(), origin, now)?
        }
        RolloutCommand::RollbackFrom { commit_id, from_history } => {
            if !rollout.get_desired_commit().is_some_and(|sha| sha.matches_abbreviation(commit_id.as_bytes())) {
                return Err(Error::InvalidRequest(format!(
                    "the desired commit of `{}` is not {commit_id:?}, so nothing was rolled back",
                    rollout.format_cli_arguments(site)
                )));
            }
            pin_previous_commit(rollout, site, from_history.as_ref(), origin, now)?;
        }
        RolloutCommand::Approve(commit) => {
            // The rollout may not have applied a configuration that has just added `approval`.
            if rollout.desired.get_policy().is_none() {
                configure_policy(rollout, site, now);
                rollout.config.request_reconfiguration();
            }
            approve_commit(rollout, commit, origin, now);
        }
        RolloutCommand::Pin(commit) => pin_commit(rollout, site, commit.clone(), origin, now),
        RolloutCommand::Resume => change_hold(rollout, Some(site), None, origin, now),
        RolloutCommand::Redeploy => {
            if rollout.is_paused() {
                let arguments = rollout.format_cli_arguments(site);
                return Err(Error::InvalidRequest(format!("`{arguments}` is paused: resume it first")));
            }
            restart_deploy(rollout, origin, now);
            rollout.content.require_full_sync();
        }
        RolloutCommand::Cancel => {
            let lease_holder = rollout.get_attempts().and_then(Attempts::get_lease).map(|lease| lease.holder);
            if !try_cancel_deploy(rollout, site, origin, now) {
                return Err(Error::InvalidRequest(format!(
                    "`{}` has no open deploy",
                    rollout.format_cli_arguments(site)
                )));
            }
            return Ok(lease_holder);
        }
    }
    evaluate_policy(rollout, site, now);
    Ok(None)
}

/// Pins the good commit before the one that the site shows or is deploying.
fn pin_previous_commit(
    rollout: &mut Rollout,
    site: &Site,
    from_history: Option<&Sha>,
    origin: &CommandOrigin,
    now: Timestamp,
) -> Result<(), Error> {
    let Some(commit) = find_rollback_commit(rollout, from_history) else {
        let arguments = rollout.format_cli_arguments(site);
        return Err(Error::InvalidRequest(format!(
            "`{arguments}` has no record of an earlier good commit: name one with `headsync pin {arguments} SHA`"
        )));
    };
    rollout.good_commits.roll_back_to(&commit);
    rollout.history.append(HistoryEvent::RolledBack, Some(&commit), origin.describe().as_deref(), now);
    pin_commit(rollout, site, commit, origin, now);
    rollout.desired.set_origin(DeployOrigin::from_command(DeployCommand::Rollback, origin));
    Ok(())
}

/// Returns `false` if `deploy_id` is not the current dead letter. `actor` defaults to headsync itself.
pub(crate) fn try_retry_dead_letter(
    rollout: &mut Rollout,
    deploy_id: &str,
    actor: Option<&str>,
    now: Timestamp,
) -> bool {
    let is_current = rollout.get_dead_letter().is_some_and(|deploy| deploy.get_payload().id == deploy_id);
    if is_current {
        let origin = CommandOrigin::from_reason("a retry of the dead letter");
        restart_deploy(rollout, &CommandOrigin { actor: actor.map(str::to_owned).or(origin.actor), ..origin }, now);
    }
    is_current
}

/// The replacement for a corrupt rollout record. It is paused, because deploying the head would
/// undo a rollback if the lost record had a pin.
pub fn create_replacement_rollout(id: RolloutId, config: &ActiveConfig, now: Timestamp) -> Rollout {
    // Targets refuse a lower sequence, and the reporter a lower history index. The clock exceeds both.
    let counter_floor = compute_sequence_floor(now);
    let mut rollout = Rollout { id, history: History::from_start_index(counter_floor), ..Rollout::default() };
    rollout.in_flight.raise_sequence(counter_floor);
    if let Some(site) = config.sites.get(&rollout.id.site) {
        rollout.subscription = Subscription::for_repo_spec(&site.repo.to_string());
        pause_rollout(&mut rollout, site, None, &CommandOrigin::from_reason(RESET_PAUSE_REASON), now);
    }
    rollout
}

/// Deploys again with new attempts and no delay: the pinned commit, or else the head that a recheck finds.
fn restart_deploy(rollout: &mut Rollout, origin: &CommandOrigin, now: Timestamp) {
    rollout.history.append(HistoryEvent::Redeployed, None, origin.describe().as_deref(), now);
    rollout.in_flight.clear_delays();
    schedule_redeploy(rollout, now);
    rollout.desired.set_reason(DeployReason::Manual);
    rollout.desired.set_origin(DeployOrigin::from_command(DeployCommand::Redeploy, origin));
    if rollout.desired.is_pinned() || rollout.is_preview() {
        rollout.subscription.cancel_recheck();
    } else {
        rollout.subscription.require_recheck(now);
    }
}

/// Makes the deploy a dead letter, and ends every wait for an earlier call. Returns `false` if there is neither.
fn try_cancel_deploy(rollout: &mut Rollout, site: &Site, origin: &CommandOrigin, now: Timestamp) -> bool {
    let phase = rollout.get_attempts().filter(|attempts| attempts.is_pending()).map(|attempts| attempts.phase);
    let mut settles_at = rollout.in_flight.cancel_settling(now);
    let was_awaiting_predecessor = rollout.succession.cancel_wait();
    if phase.is_none() && settles_at.is_none() && !was_awaiting_predecessor {
        return false;
    }
    if let Some(AttemptPhase::Calling(lease)) = phase
        && !site.target.is_command()
    {
        settles_at = Some(lease.expires_at + site.target.get_timeout());
    }
    let description = origin.describe();
    rollout.history.append(HistoryEvent::Cancelled, None, description.as_deref(), now);
    if let Some(settles_at) = settles_at {
        let started_at = rollout.get_attempts().map_or(now, |attempts| attempts.last_attempt_at);
        rollout.orphaned_builds.add(OrphanedBuild::for_cancelled_call(
            rollout.get_sequence(),
            started_at,
            settles_at,
            now,
        ));
    }
    if phase.is_some() {
        let error = description.map_or("cancelled".into(), |description| format!("cancelled ({description})"));
        record_attempt_failure(rollout, site, &Failure::permanent(error), 0, now);
        rollout.content.end_attempt();
    }
    if let Some(AttemptPhase::Calling(_) | AttemptPhase::Confirming(_)) = phase {
        orphan_build(rollout, Some(site), now);
    }
    true
}
