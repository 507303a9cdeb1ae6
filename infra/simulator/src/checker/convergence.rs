//! Invariants that hold once the faults have stopped and the application has recovered.

use std::collections::{BTreeMap, BTreeSet};

use headsync_app::{Scope, SiteState, SiteStatus};
use headsync_model::RepoId;
use headsync_source::{StatusState, WriteRequest};

use crate::checker::violation::{Invariant, Violation};
use crate::simulation::{DeployCall, HostModel, RecordedStatus, Simulation, Usage, group_calls_by_rollout};

/// A site on one repo, which should be at that branch's HEAD.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct ExpectedSite {
    pub site: String,
    pub source: String,
    pub repo: RepoId,
    pub branch: String,
    /// The site has `paths` or entities, so the last commit sent to its target may be older than HEAD.
    pub is_filtered: bool,
}

/// Every commit status and every deployment has a final state.
pub fn check_no_pending_statuses(sim: &Simulation) -> Option<Violation> {
    let state = sim.lock_state();
    let mut outcomes = BTreeMap::new();
    for RecordedStatus { sha, context, report, .. } in state.iter_hosts().flat_map(|host| &host.commit_statuses) {
        outcomes.insert(format!("{context} on {sha}"), report.state);
    }
    for (index, (_, write)) in state.github.writes.iter().enumerate() {
        match write {
            WriteRequest::Deployment { .. } => outcomes.insert(format!("Deployment {index}"), StatusState::Pending),
            WriteRequest::DeploymentStatus { deployment, status } => {
                outcomes.insert(format!("Deployment {deployment}"), status.state)
            }
            _ => None,
        };
    }
    let (subject, _) = outcomes.into_iter().find(|(_, outcome)| *outcome == StatusState::Pending)?;
    Some(Violation::new(Invariant::NothingLeftPending, format!("{subject} is still pending")))
}

/// Each of `expected` serves its branch's HEAD, and its status row agrees. A mismatch is reported as a
/// violation of `invariant`, because the scenario knows which faults are still active.
pub fn check_convergence(
    sim: &Simulation,
    status: &[SiteStatus],
    expected: &[ExpectedSite],
    invariant: Invariant,
) -> Vec<Violation> {
    let state = sim.lock_state();
    let calls = group_calls_by_rollout(&state.targets.calls);
    let rows: BTreeMap<_, _> = status
        .iter()
        .filter(|row| row.pull_request.is_none())
        .filter_map(|row| Some(((row.site.as_str(), row.source.as_str(), row.repo_id?), row)))
        .collect();
    let check_site = |ExpectedSite { site, source, repo, branch, is_filtered }: &ExpectedSite| {
        let Some(row) = rows.get(&(site.as_str(), source.as_str(), *repo)) else {
            return Some(Violation::new(
                invariant,
                format!("{site} on repo {repo} of {source} is missing from the status"),
            ));
        };
        let head = state.get_host(source).repos[repo].get_head(branch);
        let served_commit = calls
            .get(&(site.as_str(), source.as_str(), *repo, None))
            .and_then(|calls| state.targets.get_served_commit(calls.iter().copied(), sim.now()));
        let is_correct = match row.state {
            SiteState::Live => (served_commit == head || *is_filtered) && row.live.as_ref() == head,
            SiteState::Adopted => served_commit.is_none() && row.live.as_ref() == head,
            // A probe cannot confirm every rebuild.
            SiteState::Triggered => {
                served_commit == head
                    && row.detail.as_ref().is_some_and(|detail| detail.contains("unchanged since the previous build"))
            }
            SiteState::Dead => row.desired.as_ref() == head,
            // Failing sweeps correctly make every row `unreachable`, but pushes with a webhook must still be
            // deployed.
            SiteState::Unreachable if row.stall.is_some() && state.faults.sweep_reads_fail => {
                (served_commit == head || *is_filtered || row.sequence == 0)
                    && row.live.as_ref().or(row.triggered.as_ref()) == head
            }
            SiteState::Unreachable => head.is_none(),
            _ => false,
        };
        if is_correct {
            None
        } else {
            Some(Violation::new(
                invariant,
                format!("{site} on repo {repo} of {source} serves {served_commit:?}, expected {head:?}: {row:?}"),
            ))
        }
    };
    expected.iter().filter_map(check_site).collect()
}

/// No write and no message concerned any repo between the snapshots `before` and `after`.
pub fn check_no_repo_activity(before: &Usage, after: &Usage) -> Option<Violation> {
    match (after.repo_writes - before.repo_writes, after.repo_messages - before.repo_messages) {
        (0, 0) => None,
        (writes, messages) => Some(Violation::new(
            Invariant::QuietIsFree,
            format!("idle repos caused {writes} writes and {messages} messages"),
        )),
    }
}

/// No site was deployed from a repo that it does not subscribe to.
pub fn check_no_foreign_deploys(sim: &Simulation, expected: &[ExpectedSite]) -> Option<Violation> {
    let state = sim.lock_state();
    let is_expected = |call: &&DeployCall| {
        expected.iter().any(|site| {
            (&site.site, &site.source, site.repo) == (&call.payload.site, &call.payload.source, call.payload.repo_id)
        })
    };
    let call = state.targets.calls.iter().find(|call| !is_expected(call))?;
    Some(Violation::new(
        Invariant::NeverBackwards,
        format!(
            "{} was deployed from repo {} of {}, which it does not subscribe to",
            call.payload.site, call.payload.repo_id, call.payload.source
        ),
    ))
}

/// No host received a status for a commit that none of its branches has had.
pub fn check_no_foreign_statuses(sim: &Simulation) -> Option<Violation> {
    let check_host = |host: &HostModel| {
        let updates = host.repos.values().flat_map(|repo| repo.branches.values().flatten());
        let commits: BTreeSet<_> = updates.filter_map(|(_, sha)| sha.as_ref()).collect();
        let status = host.commit_statuses.iter().find(|status| !commits.contains(&status.sha))?;
        Some(Violation::new(Invariant::Isolated, format!("{} has no commit for {status:?}", host.source)))
    };
    sim.lock_state().iter_hosts().find_map(check_host)
}

/// For a run whose only fault is throttling: neither the application nor SQS has a dead letter.
pub async fn check_no_dead_letters(sim: &Simulation) -> Option<Violation> {
    let letters = sim.app().dead_letters.list_letters(&Scope::UNRESTRICTED, &Default::default(), None, 1).await;
    let letters = letters.expect("faults are not injected into operator calls").items;
    let message_count = sim.lock_state().usage.dead_lettered_messages;
    (message_count > 0 || !letters.is_empty()).then(|| {
        let detail = format!("throttling dead-lettered {message_count} messages, and caused {letters:?}");
        Violation::new(Invariant::Converges, detail)
    })
}
