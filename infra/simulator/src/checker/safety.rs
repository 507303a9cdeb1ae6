//! Invariants that hold at every moment, under any fault.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use headsync_app::SiteCommand;
use headsync_model::{KeyRange, RepoId};
use jiff::Timestamp;

use crate::checker::violation::{Invariant, Violation};
use crate::simulation::{DeployCall, HostModel, Simulation, group_calls_by_rollout};

/// An operator's command that succeeded.
#[derive(Clone, Debug)]
pub struct AcceptedCommand {
    pub site: String,
    pub repo: RepoId,
    pub command: SiteCommand,
    pub sent_at: Timestamp,
    pub responded_at: Timestamp,
}

/// A call whose lease was acquired just before a command may start this long after the command.
const COMMAND_GRACE_PERIOD: Duration = Duration::from_secs(4);

/// The largest difference between two clocks that the guarantees allow.
pub(super) const MAX_CLOCK_SKEW: Duration = Duration::from_secs(2);

fn list_holds<'a>(commands: &'a [AcceptedCommand], call: &DeployCall) -> Vec<&'a AcceptedCommand> {
    let (site, _, repo, pull) = call.get_rollout_key();
    let is_hold = |accepted: &&AcceptedCommand| {
        (&*accepted.site, accepted.repo, None) == (site, repo, pull)
            && !matches!(accepted.command, SiteCommand::Redeploy | SiteCommand::Approve(_))
    };
    commands.iter().filter(is_hold).collect()
}

/// For sites without a policy, which deploy their branch's heads in order.
pub fn check_safety(sim: &Simulation, commands: &[AcceptedCommand]) -> Vec<Violation> {
    let mut violations = check_protocol(sim, commands);
    let state = sim.lock_state();
    for ((_, source, ..), calls) in &group_calls_by_rollout(&state.targets.calls) {
        let holds = list_holds(commands, calls[0]);
        let is_pinned = |call: &&DeployCall| {
            holds.iter().any(|accepted| accepted.command == SiteCommand::Pin(call.payload.sha.to_string()))
        };
        let unpinned: Vec<_> = calls.iter().copied().filter(|call| !is_pinned(call)).collect();
        violations.extend(check_commit_order(&unpinned, state.get_host(source)));
    }
    violations
}

/// The invariants that do not depend on how a site selects its commit.
pub fn check_protocol(sim: &Simulation, commands: &[AcceptedCommand]) -> Vec<Violation> {
    let mut violations = Vec::from_iter(check_receipts(sim));
    let state = sim.lock_state();
    for calls in group_calls_by_rollout(&state.targets.calls).values() {
        let holds = list_holds(commands, calls[0]);
        let checks = [check_idempotency(calls), check_mutual_exclusion(calls), check_holds(calls, &holds)];
        violations.extend(checks.into_iter().flatten());
    }
    if state.usage.deletes > 0 {
        violations.push(Violation::new(
            Invariant::DoubtDestroysNothing,
            format!("{} records were deleted", state.usage.deletes),
        ));
    }
    violations
}

/// A plain git host's webhook only requests a read, and has no receipt.
fn check_receipts(sim: &Simulation) -> Option<Violation> {
    let mut partitions = Vec::new();
    for host in sim.lock_state().iter_hosts().filter(|host| !host.is_plain_git) {
        let acknowledged = host.delivery_log.iter().filter(|row| row.status == 202);
        partitions.extend(acknowledged.map(|row| KeyRange::for_receipts(host.source_id, &row.webhook.guid).partition));
    }
    let lost = partitions.into_iter().find(|partition| !sim.store.has_partition(partition))?;
    Some(Violation::new(Invariant::Durable, format!("{lost} got a 202 and is not stored")))
}

fn check_idempotency(calls: &[&DeployCall]) -> Option<Violation> {
    let mut by_id = BTreeMap::new();
    let mut by_work = BTreeMap::new();
    let mut sequence = 0;
    calls.iter().find_map(|DeployCall { payload, .. }| {
        let work_key = (payload.sequence, payload.entity.as_ref().map(ToString::to_string));
        let is_valid = *by_id.entry(&payload.id).or_insert(payload) == payload
            && *by_work.entry(work_key).or_insert(payload) == payload
            && std::mem::replace(&mut sequence, payload.sequence) <= payload.sequence;
        if is_valid {
            None
        } else {
            Some(Violation::new(Invariant::Recognisable, format!("{payload:?} is neither a repeat nor new")))
        }
    })
}

fn check_mutual_exclusion(calls: &[&DeployCall]) -> Option<Violation> {
    calls.iter().enumerate().find_map(|(index, call)| {
        // A repeat may overlap its own first attempt at the target, but only after that attempt timed out.
        let is_open = |earlier: &&&DeployCall| {
            if earlier.payload.sequence == call.payload.sequence {
                earlier.payload.id == call.payload.id && call.started_at < earlier.responded_at
            } else {
                call.started_at < earlier.settled_at
            }
        };
        let open = calls[..index].iter().find(is_open)?;
        Some(Violation::new(
            Invariant::OneAtATime,
            format!("{} started at {} while {} was open", call.payload.id, call.started_at, open.payload.id),
        ))
    })
}

fn check_holds(calls: &[&DeployCall], holds: &[&AcceptedCommand]) -> Option<Violation> {
    calls.iter().find_map(|DeployCall { payload, started_at, .. }| {
        let earlier_holds = &holds[..holds.partition_point(|accepted| accepted.sent_at <= *started_at)];
        // A pause does not replace a pin.
        let pin = earlier_holds
            .iter()
            .rfind(|accepted| !matches!(accepted.command, SiteCommand::Pause | SiteCommand::PauseFor(_)));
        let hold = pin.filter(|accepted| accepted.command != SiteCommand::Resume).or(earlier_holds.last())?;
        let is_forbidden = match &hold.command {
            SiteCommand::Pin(sha) => payload.sha.as_str() != sha,
            SiteCommand::PauseFor(duration) => *started_at + MAX_CLOCK_SKEW < hold.sent_at + *duration,
            command => *command == SiteCommand::Pause,
        };
        let is_violation = is_forbidden && hold.responded_at + COMMAND_GRACE_PERIOD < *started_at;
        if !is_violation {
            return None;
        }
        Some(Violation::new(Invariant::HoldsStand, format!("{payload:?} started at {started_at}, after {hold:?}")))
    })
}

/// `sites` together never had more than `max_concurrency` builds running.
pub fn check_concurrency_limit(sim: &Simulation, sites: &[&str], max_concurrency: usize) -> Option<Violation> {
    let state = sim.lock_state();
    let calls: Vec<_> = state.targets.calls.iter().filter(|call| sites.contains(&&*call.payload.site)).collect();
    let list_running = |at| {
        let open = calls.iter().filter(move |call| (call.started_at..call.settled_at).contains(&at));
        open.map(|call| call.get_rollout_key()).collect::<BTreeSet<_>>()
    };
    let at = calls.iter().map(|call| call.started_at).find(|at| list_running(*at).len() > max_concurrency)?;
    Some(Violation::new(Invariant::WithinLimit, format!("{:?} were all building at {at}", list_running(at))))
}

/// The commits deployed must appear in the branch's own history, in that order.
fn check_commit_order(calls: &[&DeployCall], host: &HostModel) -> Option<Violation> {
    let mut positions = BTreeMap::new();
    calls.iter().find_map(|DeployCall { payload, started_at, .. }| {
        let branch = payload.git_ref.trim_start_matches("refs/heads/");
        let history = host.repos[&payload.repo_id].branches.get(branch).map_or(&[][..], Vec::as_slice);
        let position = positions.entry(branch).or_insert(0);
        match history[*position..].iter().position(|(at, sha)| at <= started_at && sha.as_ref() == Some(&payload.sha)) {
            Some(offset) => *position += offset,
            None => {
                return Some(Violation::new(
                    Invariant::NeverBackwards,
                    format!("{} deployed {} at {started_at}, out of order", payload.site, payload.sha),
                ));
            }
        }
        None
    })
}

/// Every request was a repeat, or had a higher `sequence` than all before it.
pub fn check_sequences(sim: &Simulation) -> Option<Violation> {
    group_calls_by_rollout(&sim.lock_state().targets.calls).values().find_map(|calls| check_idempotency(calls))
}
