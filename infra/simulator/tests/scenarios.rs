#![cfg(test)]

use headsync_simulator::checker::{Coverage, Invariant, Violation};
use headsync_simulator::contract;
use headsync_simulator::scenario::comparison::{Policy, PushList, Workload, compare_policies};
use headsync_simulator::scenario::{
    chaos, comparison, load, outages, policy, random_faults, reconfiguration, run_seeds, sources, throttling,
};
use headsync_simulator::simulation::{DisabledSafeguard, Environment, MemoryStore, Quotas, run_with_virtual_clock};

/// The number in the environment variable `name`, if it is set.
fn read_count(name: &str, default: usize) -> usize {
    std::env::var(name).map_or(default, |count| count.parse().unwrap_or_else(|_| panic!("{name} is not a number")))
}

fn assert_no_violation(seed_count: usize, run: fn(u64, Option<DisabledSafeguard>) -> Vec<Violation>) {
    let runs = run_seeds(1, seed_count as u64, |seed| (seed, run(seed, None)));
    let failures: Vec<_> =
        runs.iter().filter_map(|(seed, violations)| Some(format!("seed {seed}: {:?}", violations.first()?))).collect();
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}

#[test]
fn memory_store_satisfies_the_store_contract() {
    run_with_virtual_clock(async { contract::verify_store(&MemoryStore::new(Environment::new(1)), "test-").await });
}

#[test]
fn chaos_violates_no_invariant() {
    assert_no_violation(read_count("CHAOS_SEED_COUNT", 100), chaos::run_without_policy);
}

#[test]
fn throttling_violates_no_invariant() {
    assert_no_violation(read_count("THROTTLING_SEED_COUNT", 8), throttling::run);
}

/// A tenth of the repos get a push within one minute. `LOAD_REPO_COUNT=100000` has the size of the `platform` scenario.
fn run_load(quotas: Quotas) -> load::LoadReport {
    let repo_count = read_count("LOAD_REPO_COUNT", 500);
    let load = load::Load { repo_count, installation_count: repo_count / 5, push_count: repo_count / 10, quotas };
    let report = load::run(load, 1);
    println!("{:?}\n{:?}", report.connection, report.burst);
    assert_eq!(report.violations.first(), None);
    assert_eq!(report.connection.usage.timeouts + report.burst.usage.timeouts, 0);
    report
}

#[test]
fn burst_of_pushes_is_deployed_in_a_default_account() {
    let report = run_load(Quotas::DEFAULT_ACCOUNT);
    assert!(report.burst.duration.as_secs() < 300, "{:?}", report.burst.duration);
}

#[test]
fn burst_of_pushes_is_deployed_in_batches_in_a_new_account() {
    let usage = run_load(Quotas::NEW_ACCOUNT).connection.usage;
    assert!(usage.batch_sizes.contains_key(&10));
    assert!(usage.throttled_invocations.is_empty(), "{:?}", usage.throttled_invocations);
}

#[test]
fn checker_detects_each_disabled_safeguard() {
    let cases = [
        (DisabledSafeguard::GenerationCheck, Invariant::Durable),
        (DisabledSafeguard::Lease, Invariant::OneAtATime),
        (DisabledSafeguard::DueIndex, Invariant::Converges),
    ];
    for (disabled_safeguard, invariant) in cases {
        let is_detected = |seed| {
            random_faults::run(seed, Some(disabled_safeguard)).iter().any(|violation| violation.invariant == invariant)
        };
        assert!((1..300).any(is_detected), "{disabled_safeguard:?} was not detected");
    }
}

/// Without the due index nothing reveals a stored push, so stopped workers go unreported.
#[test]
fn staleness_checker_detects_an_unreported_outage() {
    let seeds = (1..40).filter(|seed| outages::Outage::from_seed(*seed) == outages::Outage::WorkersStopped);
    let mut violations = seeds.flat_map(|seed| outages::run(seed, Some(DisabledSafeguard::DueIndex)));
    assert!(violations.any(|violation| violation.invariant == Invariant::NoSilentStaleness));
}

#[test]
fn checker_detects_a_false_live_status_and_a_decreasing_sequence() {
    let cases = [
        (DisabledSafeguard::Fingerprint, Invariant::LiveIsTrue),
        (DisabledSafeguard::Restore, Invariant::LiveIsTrue),
        (DisabledSafeguard::Restore, Invariant::Recognisable),
    ];
    for (disabled_safeguard, invariant) in cases {
        let mut violations = (1..300).flat_map(|seed| reconfiguration::run(seed, Some(disabled_safeguard)));
        assert!(
            violations.any(|violation| violation.invariant == invariant),
            "{disabled_safeguard:?} was not detected"
        );
    }
}

#[test]
fn checker_detects_a_violation_on_a_forge_and_on_a_plain_git_host() {
    let mut undetected_sites = vec!["forge-", "remote-"];
    for violation in (1..300).flat_map(|seed| sources::run(seed, Some(DisabledSafeguard::DueIndex))) {
        undetected_sites.retain(|prefix| !violation.detail.starts_with(prefix));
        if undetected_sites.is_empty() {
            return;
        }
    }
    panic!("no violation was detected for {undetected_sites:?}");
}

#[test]
fn seed_reproduces_its_run() {
    let simulate = |seed| comparison::run(Workload::REFERENCE, Policy::Headsync, seed).metrics;
    assert_eq!(simulate(7), simulate(7));
    assert_ne!(simulate(7), simulate(8));
    let violations = || chaos::run(1, Some(DisabledSafeguard::Lease));
    assert_eq!(violations(), violations());
}

#[test]
fn headsync_outperforms_the_baseline_on_thirty_repos() {
    let comparison = compare_policies(Workload::REFERENCE, &Policy::ALL, 1, 20);
    let [webhooks_only, reference, headsync, no_loss] = Policy::ALL.map(|policy| &comparison.policies[&policy]);
    assert_eq!(comparison.violations, []);
    assert!(
        [webhooks_only, reference]
            .iter()
            .all(|other| (other.pushes, other.dropped_webhooks) == (headsync.pushes, headsync.dropped_webhooks))
    );

    // The baseline's published run: 185 stale repo-minutes and 1,007 requests, and 819 without sweeps.
    for (modelled, published) in [
        (reference.stale_repo_minutes, 185.0),
        (reference.github_requests, 1007.0),
        (webhooks_only.stale_repo_minutes, 819.0),
    ] {
        assert!((modelled / published - 1.0_f64).abs() < 0.1, "{modelled} is far from {published}");
    }
    assert!(no_loss.stale_repo_minutes < headsync.stale_repo_minutes);
    assert!(headsync.stale_repo_minutes <= no_loss.stale_repo_minutes * 1.65, "{headsync:?}\n{no_loss:?}");
    assert!(headsync.worst_delay_s <= reference.worst_delay_s / 5.0, "{headsync:?}");
    assert!(headsync.github_requests <= reference.github_requests * 1.15, "{headsync:?}");
}

fn measure_with_push_list(push_list: PushList, policy: Policy) -> comparison::RunMetrics {
    let mut comparison = compare_policies(Workload { push_list, ..Workload::REFERENCE }, &[policy], 1, 4);
    assert_eq!(comparison.violations, []);
    comparison.policies.remove(&policy).unwrap()
}

/// The margins cover the random faults, which differ between two runs.
#[test]
fn useless_list_of_pushes_leaves_sites_as_fresh_as_sweeps_alone() {
    let [useless, unused] =
        [PushList::Useless, PushList::Unused].map(|list| measure_with_push_list(list, Policy::Headsync));
    assert!(useless.stale_repo_minutes <= unused.stale_repo_minutes * 1.05, "{useless:?}\n{unused:?}");
}

#[test]
fn fast_polling_makes_no_request_while_no_webhook_is_lost() {
    let [enabled, disabled] =
        [PushList::Lagging, PushList::Unused].map(|list| measure_with_push_list(list, Policy::NoLoss));
    assert!(enabled.github_requests <= disabled.github_requests * 1.01, "{enabled:?}\n{disabled:?}");
}

/// In seed 1192 a spurious 404 cancels the read that reopens a preview. In 1234 a token's renewal is deferred
/// during an outage.
#[test]
fn chaos_passes_its_regression_seeds() {
    for seed in [1192, 1234] {
        assert!(chaos::run_without_policy(seed, None).is_empty(), "seed {seed}");
    }
}

/// In seed 370 an automatic rollback follows a timeout, in 422 a tag is deleted between two attempts, and in 1289 a
/// commit is rebuilt after its pin has ended.
#[test]
fn policy_chaos_passes_its_regression_seeds() {
    for seed in [370, 422, 1289] {
        assert!(policy::run(seed, None).is_empty(), "seed {seed}");
    }
}

#[test]
fn idle_stack_costs_under_five_dollars() {
    let bill = comparison::run(Workload::IDLE, Policy::Headsync, 1).bill;
    println!("{bill:?}");
    assert!(bill.usd["kms"] > 0.0 && bill.total_usd < 5.0, "{bill:?}");
}

/// A range such as `POLICY_SEEDS=1..5000` runs more seeds.
#[test]
fn policy_chaos_reaches_every_rare_branch_without_a_violation() {
    let seed_range = std::env::var("POLICY_SEEDS").unwrap_or_else(|_| "1..81".into());
    let (start, end) = seed_range.split_once("..").expect("POLICY_SEEDS has the form START..END");
    let [start, end]: [u64; 2] = [start, end].map(|seed| seed.parse().expect("POLICY_SEEDS has numeric bounds"));
    let mut total_coverage = Coverage::default();
    let mut failures = Vec::new();
    for (seed, (violations, coverage)) in
        run_seeds(start, end - start, |seed| (seed, policy::run_with_coverage(seed, None)))
    {
        total_coverage.add_counts(&coverage);
        failures.extend(
            violations.first().map(|violation| format!("seed {seed}: {:?}: {}", violation.invariant, violation.detail)),
        );
    }
    println!("{total_coverage:#?}");
    assert!(failures.is_empty(), "{}", failures.join("\n"));
    assert_eq!(total_coverage.list_unreached_marks(), []);
}

/// Each seed passes with the safeguard, so the violation is due to its removal.
#[test]
fn policy_checker_detects_each_removed_reread() {
    let cases = [
        (DisabledSafeguard::CheckSweep, Invariant::Converges, "is eligible and is not deployed"),
        (DisabledSafeguard::CheckVerification, Invariant::OnlyEligible, "the gate `checks` was closed"),
    ];
    for (disabled_safeguard, invariant, cause) in cases {
        let is_detected = |seed: &u64| {
            let violations = policy::run(*seed, Some(disabled_safeguard));
            violations.iter().any(|violation| violation.invariant == invariant && violation.detail.contains(cause))
        };
        let seed = (1..100).find(is_detected).unwrap_or_else(|| panic!("{disabled_safeguard:?} was not detected"));
        assert_eq!(policy::run(seed, None), []);
    }
}
