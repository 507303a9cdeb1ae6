//! Applies each of the policy's invariants to each rollout.

use std::collections::BTreeMap;

use headsync_app::{SiteCommand, SiteState, SiteStatus};
use headsync_deployer::deployment::{HistoryEntry, RolloutSelector};
use headsync_model::RepoId;

use crate::checker::policy::coverage::{Coverage, CoverageMark};
use crate::checker::policy::facts::{RolloutFacts, get_release};
use crate::checker::policy::log::{PolicyLog, UPSTREAM_SITE};
use crate::checker::violation::{Invariant, Violation};
use crate::simulation::{EnvironmentState, Simulation};

/// The largest `limit` of a history query.
const HISTORY_LIMIT: usize = 1000;

/// By site and repo.
type Histories<'a> = BTreeMap<(&'a str, RepoId), Vec<HistoryEntry>>;

/// Checks every call so far, and that each of `rollouts`, given as site and repo, has converged.
pub async fn check_policy(
    sim: &Simulation,
    log: &PolicyLog,
    rollouts: &[(&str, RepoId)],
    coverage: &mut Coverage,
) -> Vec<Violation> {
    let mut histories = Histories::new();
    for (site, repo) in rollouts {
        let selector = RolloutSelector {
            repo: Some(sim.lock_state().get_host(log.source).repos[repo].repo.name.clone()),
            pr: None,
        };
        let history = sim.app().status.get_history(site, &selector, HISTORY_LIMIT).await;
        histories.insert((site, *repo), history.unwrap_or_default());
    }
    let rows = sim.list_statuses().await;
    let state = sim.lock_state();
    let mut violations = check_operator_rollbacks(&state, log, coverage);
    for (site, repo) in rollouts {
        let facts = collect_facts(&state, log, &histories, site, *repo);
        violations.extend(check_calls(&facts, coverage));
        let is_own_row =
            |row: &&SiteStatus| row.site == *site && row.repo_id == Some(*repo) && row.pull_request.is_none();
        let Some(row) = rows.iter().find(is_own_row) else {
            violations
                .push(Violation::new(Invariant::Converges, format!("{} is missing from the status", facts.label)));
            continue;
        };
        let served = state.targets.get_served_commit(facts.calls.iter().copied(), sim.now());
        match facts.check_convergence(row, served, sim.now()) {
            Ok(()) if row.state == SiteState::Blocked => coverage.record_mark(CoverageMark::ConvergedBlocked),
            Ok(()) => coverage.record_mark(CoverageMark::ConvergedLive),
            Err(cause) => violations.push(Violation::new(
                Invariant::Converges,
                format!("{}: {cause}: {row:?}{}", facts.label, facts.format_timeline(sim.now())),
            )),
        }
    }
    violations
}

fn collect_facts<'a>(
    state: &'a EnvironmentState,
    log: &'a PolicyLog,
    histories: &'a Histories<'a>,
    site: &'a str,
    repo: RepoId,
) -> RolloutFacts<'a> {
    let host = state.get_host(log.source);
    let key = (site, log.source, repo, None);
    RolloutFacts {
        label: format!("{site} on repo {repo}"),
        host,
        repo: &host.repos[&repo],
        policies: &log.policies[site],
        commands: log.commands.iter().filter(|accepted| accepted.site == site && accepted.repo == repo).collect(),
        calls: state.targets.calls.iter().filter(|call| call.get_rollout_key() == key).collect(),
        history: &histories[&(site, repo)],
        upstream: (site != UPSTREAM_SITE).then(|| Box::new(collect_facts(state, log, histories, UPSTREAM_SITE, repo))),
    }
}

/// Returns the first violation only, because the later calls depend on it.
fn check_calls(facts: &RolloutFacts, coverage: &mut Coverage) -> Option<Violation> {
    let mut check_call = |index| {
        coverage.record_mark(facts.check_admission(index).map_err(|cause| (Invariant::OnlyEligible, cause))?);
        for mark in facts.check_order(index).map_err(|cause| (Invariant::NeverBackwards, cause))? {
            coverage.record_mark(mark);
        }
        Ok(())
    };
    facts.calls.iter().enumerate().find_map(|(index, call)| {
        let (invariant, cause): (Invariant, String) = check_call(index).err()?;
        let detail = format!("{} deployed {} at {}, but {cause}", facts.label, get_release(call), call.started_at);
        Some(Violation::new(invariant, detail + &facts.format_timeline(call.started_at)))
    })
}

/// `rollback` selects only a commit that the site has served.
fn check_operator_rollbacks(state: &EnvironmentState, log: &PolicyLog, coverage: &mut Coverage) -> Vec<Violation> {
    let mut violations = Vec::new();
    for rollback in log.rollback_indexes.iter().map(|index| &log.commands[*index]) {
        coverage.record_mark(CoverageMark::OperatorRollback);
        let was_served = state.targets.calls.iter().any(|call| {
            (&call.payload.site, call.payload.repo_id) == (&rollback.site, rollback.repo)
                && call.ended_at <= rollback.responded_at
                && call.built_commit.as_ref().is_some_and(|sha| rollback.command == SiteCommand::Pin(sha.to_string()))
        });
        if !was_served {
            violations.push(Violation::new(Invariant::OnlyEligible, format!("{rollback:?} restores no earlier build")));
        }
    }
    violations
}
