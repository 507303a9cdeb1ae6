//! The deploy list, checked against the calls that the targets received.

use headsync_app::{DeployAttempt, DeployDetails, DeployOutcome, HistoryEntry, HistoryEvent, RolloutSelector, Scope};
use headsync_model::{CommitSummary, PayloadKind, RolloutId};

use crate::checker::violation::{Invariant, Violation};
use crate::simulation::{DeployCall, Simulation, group_calls_by_rollout};

/// Small, so that most lists span several pages.
const PAGE_LIMIT: usize = 3;

/// Each site that has been called must still be configured.
pub async fn check_deploy_lists(sim: &Simulation) -> Vec<Violation> {
    let calls = sim.lock_state().targets.calls.clone();
    let mut violations = Vec::new();
    for (key @ (site, _, repo, pr), calls) in group_calls_by_rollout(&calls) {
        let selector = RolloutSelector { repo: Some(repo.to_string()), pr };
        if let Err(detail) = check_deploy_list(sim, site, &selector, &calls).await {
            violations.push(Violation::new(Invariant::Recognisable, format!("the deploy list of {key:?}: {detail}")));
        }
    }
    violations
}

async fn check_deploy_list(
    sim: &Simulation,
    site: &str,
    selector: &RolloutSelector,
    calls: &[&DeployCall],
) -> Result<(), String> {
    let queries = &sim.app().deploys;
    let mut deploys = Vec::new();
    let mut after = None;
    loop {
        let page = queries.list_deploys(site, selector, after.as_deref(), PAGE_LIMIT, &Scope::UNRESTRICTED).await;
        let page = page.map_err(|error| error.to_string())?;
        deploys.extend(page.items);
        after = page.next;
        if after.is_none() {
            break;
        }
    }
    for call in calls {
        let count = deploys.iter().filter(|deploy| is_call_of(deploy, call)).count();
        if count != 1 {
            return Err(format!("{count} deploys have the id of {:?}", call.payload));
        }
    }
    let history = sim.app().status.get_history(site, selector, usize::MAX).await.map_err(|error| error.to_string())?;
    for (index, deploy) in deploys.iter().enumerate() {
        if let Some(problem) = find_mismatch(sim, deploy, index == 0, calls, &history) {
            return Err(format!("{problem}: {deploy:?}"));
        }
    }
    if let Some(call) = calls.get(calls.len() / 2) {
        let fetched = queries.get_deploy(site, &call.payload.id, &Scope::UNRESTRICTED).await;
        if fetched.as_ref().ok() != deploys.iter().find(|deploy| is_call_of(deploy, call)) {
            return Err(format!("the id {} resolves to {fetched:?}", call.payload.id));
        }
    }
    Ok(())
}

fn is_call_of(deploy: &DeployDetails, call: &DeployCall) -> bool {
    deploy.payload_ids.iter().any(|id| id == RolloutId::strip_sync_step(&call.payload.id))
}

/// A deferral is a `failed` entry that does not end its attempt, which then continues with further calls.
fn was_deferred(attempt: &DeployAttempt, history: &[HistoryEntry]) -> bool {
    let is_within_attempt = |at| attempt.started_at < at && attempt.ended_at.is_some_and(|ended_at| at < ended_at);
    history.iter().any(|entry| entry.event == HistoryEvent::Failed && is_within_attempt(entry.at))
}

/// A deploy may have more attempts than `calls`, because a worker can crash before its call.
fn find_mismatch(
    sim: &Simulation,
    deploy: &DeployDetails,
    is_newest: bool,
    rollout_calls: &[&DeployCall],
    history: &[HistoryEntry],
) -> Option<&'static str> {
    let calls: Vec<_> = rollout_calls.iter().copied().filter(|call| is_call_of(deploy, call)).collect();
    let has_same_request = |call: &&DeployCall| {
        call.payload.sha == deploy.sha
            && call.payload.kind == deploy.kind
            && Some(call.payload.reason) == deploy.trigger
    };
    let is_sync = deploy.kind == PayloadKind::Sync;
    let has_one_call_per_attempt = !is_sync && !deploy.attempts.iter().any(|attempt| was_deferred(attempt, history));
    // A target that builds the branch may have built the commit for an earlier deploy.
    let served_commit = deploy.built_sha.as_ref().unwrap_or(&deploy.sha);
    let was_built = calls.iter().any(|call| call.built_commit.is_some())
        || rollout_calls.iter().any(|call| call.built_commit.as_ref() == Some(served_commit));
    let summary = deploy.message.clone().map(|message| CommitSummary { message, author: deploy.author.clone() });
    let get_true_summary =
        |call: &&DeployCall| sim.lock_state().get_host(call.payload.get_source_name()).commits.get_summary(&deploy.sha);
    let problems = [
        (!calls.iter().all(has_same_request), "a call had another commit, type or reason"),
        (has_one_call_per_attempt && deploy.attempt_count < calls.len(), "a call is not among the attempts"),
        (!is_sync && deploy.outcome == DeployOutcome::Live && !was_built, "it is live, and no build succeeded"),
        (!is_newest && deploy.outcome == DeployOutcome::InProgress, "it is in progress, and a newer deploy exists"),
        (deploy.outcome == DeployOutcome::Failed && deploy.get_error().is_none(), "it failed without an error"),
        (
            summary.zip(calls.first().map(get_true_summary)).is_some_and(|(listed, actual)| listed != actual),
            "it has another commit's summary",
        ),
    ];
    problems.into_iter().find_map(|(is_present, problem)| is_present.then_some(problem))
}
