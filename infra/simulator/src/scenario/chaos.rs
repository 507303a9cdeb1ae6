//! The chaos scenario: six independent phases from one seed.

use crate::checker::Violation;
use crate::scenario::{outages, policy, random_faults, reconfiguration, sources, throttling};
use crate::simulation::DisabledSafeguard;

pub fn run(seed: u64, disabled_safeguard: Option<DisabledSafeguard>) -> Vec<Violation> {
    let mut violations = run_without_policy(seed, disabled_safeguard);
    violations.extend(policy::run(seed, disabled_safeguard));
    violations.extend(throttling::run(seed, disabled_safeguard));
    violations
}

/// The first four phases. The policy and throttling phases are slow, so the tests run them for fewer seeds.
pub fn run_without_policy(seed: u64, disabled_safeguard: Option<DisabledSafeguard>) -> Vec<Violation> {
    [random_faults::run, outages::run, reconfiguration::run, sources::run]
        .iter()
        .flat_map(|run_phase| run_phase(seed, disabled_safeguard))
        .collect()
}
