//! Which named queues a later attempt of an event can still enter.
//!
//! Evaluation has no I/O, so it can run once for each combination of outcomes of the requests that
//! have not succeeded yet. A failing event then blocks only the queues that its rules can reach.

use std::collections::BTreeSet;

use headsync_rules::{Effect, EffectResult, StopReason};

use crate::effect_keys::{EffectKeys, compute_effect_digest};
use crate::effect_log::EffectLog;
use crate::executor::{ExecutionOptions, RuleInput};

/// Covers five independent requests.
const MAX_EVALUATION_COUNT: usize = 64;

/// Overestimates if the combinations are too many, or depend on a response's body.
pub(crate) fn find_reachable_queues(input: &RuleInput, log: &EffectLog) -> BTreeSet<String> {
    let is_entered = |queue: &String| {
        let key = EffectKeys::default().allocate_key(&compute_effect_digest(&Effect::Enqueue(queue.clone())));
        log.get_successful_result(&key).is_some()
    };
    let candidates: BTreeSet<_> =
        input.rules.get_queue_names().map(String::from).filter(|queue| !is_entered(queue)).collect();

    let mut reachable = BTreeSet::new();
    // A scenario says, for each unresolved request in order of evaluation, whether it succeeds.
    let mut scenarios = vec![Vec::new()];
    for _ in 0..MAX_EVALUATION_COUNT {
        if reachable == candidates {
            break;
        }
        let Some(scenario) = scenarios.pop() else { return reachable };
        match evaluate_scenario(input, log, &scenario, &mut reachable) {
            StopReason::PendingEffect(effect) if is_captured(&effect) => break,
            StopReason::PendingEffect(_) => {
                scenarios.extend([true, false].map(|succeeds| [&scenario[..], &[succeeds]].concat()))
            }
            StopReason::Finished | StopReason::Aborted(_) => {}
        }
        reachable.retain(|queue| candidates.contains(queue));
    }
    candidates
}

/// Stops at the first unresolved request that `scenario` does not cover, or whose response the rules read.
fn evaluate_scenario(
    input: &RuleInput,
    log: &EffectLog,
    scenario: &[bool],
    reachable: &mut BTreeSet<String>,
) -> StopReason {
    let mut keys = EffectKeys::default();
    let mut outcomes = scenario.iter();
    let mut get_effect_result = |effect: &Effect| {
        if let Some(answer) = log.get_successful_result(&keys.allocate_key(&compute_effect_digest(effect))) {
            return Some(answer);
        }
        if let Effect::Enqueue(queue) = effect {
            reachable.insert(queue.clone());
            return Some(EffectResult::default());
        }
        if is_captured(effect) {
            return None;
        }
        outcomes.next().map(|succeeds| EffectResult { error: (!succeeds).then(String::new), ..EffectResult::default() })
    };
    input.evaluate(ExecutionOptions::default(), &mut get_effect_result).stop_reason
}

fn is_captured(effect: &Effect) -> bool {
    matches!(effect, Effect::Http(request) if request.is_response_captured)
}
