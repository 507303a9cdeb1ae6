//! Two hours of the same pushes and the same lost webhooks, under four policies.

use std::collections::BTreeMap;
use std::ops::Range;
use std::time::Duration;

use fastrand::Rng;
use headsync_model::{RepoId, SourceId};
use headsync_source::Auth;
use jiff::SignedDuration;
use serde::Serialize;
use tokio::time::{Instant, sleep_until};

use crate::checker::{self, Violation};
use crate::scenario::bill::Bill;
use crate::scenario::fleet::{create_repos, wait_for_rollouts};
use crate::scenario::parallel::run_seeds;
use crate::scenario::{baseline, staleness};
use crate::simulation::{APP_CONFIG, Faults, Quotas, Simulation, Usage, format_site, run_with_virtual_clock};

pub const LENGTH: Duration = Duration::from_hours(2);
pub const OUTAGE: Range<Duration> = Duration::from_mins(40)..Duration::from_mins(60);
const WEBHOOK_LOSS_RATE: f64 = 0.10;
const API_ERROR_RATE: f64 = 0.05;
const BUILD_FAILURE_RATE: f64 = 0.03;

const SITE: &str = "fleet";

#[derive(Clone, Copy, Debug)]
pub struct Workload {
    pub repos: usize,
    pub installations: usize,
    /// On average, over the two hours.
    pub pushes: f64,
    /// A tenth of the repos get about half of the pushes.
    pub is_skewed: bool,
    pub push_list: PushList,
}

/// The host's list of recently pushed repos.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum PushList {
    /// It lags by up to 3 seconds, and omits 2% of the pushes.
    Lagging,
    /// It omits every push.
    Useless,
    /// The configuration has `fast_polling = false`.
    Unused,
}

impl Workload {
    pub const REFERENCE: Self =
        Self { repos: 30, installations: 1, pushes: 290.0, is_skewed: false, push_list: PushList::Lagging };
    pub const IDLE: Self = Self { pushes: 0.0, ..Self::REFERENCE };
    pub const FLEET: Self = Self { repos: 10_000, pushes: 2700.0, is_skewed: true, ..Self::REFERENCE };
    /// Ten million pushes a month.
    pub const PLATFORM: Self = Self { repos: 100_000, installations: 20_000, pushes: 27_400.0, ..Self::FLEET };
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Policy {
    WebhooksOnly,
    /// A five-minute sweep; see the `baseline` module.
    Reference,
    Headsync,
    /// headsync without any webhook loss.
    NoLoss,
}

impl Policy {
    pub const ALL: [Self; 4] = [Self::WebhooksOnly, Self::Reference, Self::Headsync, Self::NoLoss];

    pub fn as_str(self) -> &'static str {
        match self {
            Self::WebhooksOnly => "webhooks_only",
            Self::Reference => "reference",
            Self::Headsync => "headsync",
            Self::NoLoss => "no_loss",
        }
    }
}

/// One run's results, or the means of several.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct RunMetrics {
    pub stale_repo_minutes: f64,
    pub worst_delay_s: f64,
    pub github_requests: f64,
    pub pushes: f64,
    pub dropped_webhooks: f64,
    pub deploys: f64,
    /// The mean number of stale repos in each minute.
    #[serde(skip)]
    pub stale_repos_by_minute: Vec<f64>,
}

impl RunMetrics {
    pub fn compute_mean(runs: &[&Self]) -> Self {
        let mean =
            |get_value: &dyn Fn(&Self) -> f64| runs.iter().map(|run| get_value(run)).sum::<f64>() / runs.len() as f64;
        Self {
            stale_repo_minutes: mean(&|run| run.stale_repo_minutes),
            worst_delay_s: mean(&|run| run.worst_delay_s),
            github_requests: mean(&|run| run.github_requests),
            pushes: mean(&|run| run.pushes),
            dropped_webhooks: mean(&|run| run.dropped_webhooks),
            deploys: mean(&|run| run.deploys),
            stale_repos_by_minute: (0..runs.first().map_or(0, |run| run.stale_repos_by_minute.len()))
                .map(|step| mean(&|run| run.stale_repos_by_minute[step]))
                .collect(),
        }
    }
}

pub struct RunResult {
    pub metrics: RunMetrics,
    pub bill: Bill,
    pub violations: Vec<Violation>,
}

pub struct Comparison {
    pub policies: BTreeMap<Policy, RunMetrics>,
    /// For the `headsync` policy, in the first run.
    pub bill: Option<Bill>,
    pub violations: Vec<(u64, Violation)>,
}

pub fn compare_policies(workload: Workload, policies: &[Policy], first_seed: u64, run_count: u64) -> Comparison {
    let policy_count = policies.len() as u64;
    let outcomes = run_seeds(0, run_count * policy_count, |number| {
        let seed = first_seed.wrapping_add(number / policy_count);
        let policy = policies[(number % policy_count) as usize];
        (seed, policy, run(workload, policy, seed))
    });
    let select_outcomes = |selected: Policy| {
        outcomes.iter().filter(move |(_, policy, _)| *policy == selected).map(|(.., outcome)| outcome)
    };
    let compute_mean = |policy| {
        let runs: Vec<_> = select_outcomes(policy).map(|outcome| &outcome.metrics).collect();
        RunMetrics::compute_mean(&runs)
    };
    Comparison {
        policies: policies.iter().map(|policy| (*policy, compute_mean(*policy))).collect(),
        bill: select_outcomes(Policy::Headsync).next().map(|outcome| outcome.bill.clone()),
        violations: outcomes
            .iter()
            .flat_map(|(seed, _, outcome)| outcome.violations.iter().map(|violation| (*seed, violation.clone())))
            .collect(),
    }
}

struct Push {
    at: Duration,
    repo: usize,
    is_lost: bool,
}

/// Depends only on `workload` and `seed`, so that every policy gets the same pushes.
fn generate_pushes(workload: Workload, seed: u64) -> Vec<Push> {
    let mut rng = Rng::with_seed(seed);
    let mut at = Duration::ZERO;
    let mut pushes = Vec::new();
    let mut by_activity: Vec<_> = (0..workload.repos).collect();
    rng.shuffle(&mut by_activity);
    loop {
        let gap = -(1.0 - rng.f64()).ln() / workload.pushes * LENGTH.as_secs_f64();
        at = at.saturating_add(Duration::try_from_secs_f64(gap).unwrap_or(LENGTH));
        if at >= LENGTH {
            return pushes;
        }
        let rank = rng.f64().powi(if workload.is_skewed { 3 } else { 1 }) * workload.repos as f64;
        pushes.push(Push {
            at,
            repo: by_activity[rank as usize],
            is_lost: rng.f64() < WEBHOOK_LOSS_RATE || OUTAGE.contains(&at),
        });
    }
}

pub fn run(workload: Workload, policy: Policy, seed: u64) -> RunResult {
    run_with_virtual_clock(async {
        let (sim, repos) = create_simulation(workload, policy, seed).await;
        let start_time = sim.now();
        let start_instant = Instant::now();
        let initial_size = sim.store.measure_size();
        let mut metrics = RunMetrics::default();
        for Push { at, repo, is_lost } in generate_pushes(workload, seed) {
            sleep_until(start_instant + at).await;
            sim.lock_state().github.is_outage = policy != Policy::NoLoss && OUTAGE.contains(&at);
            let webhook = sim.push_commit(repos[repo], "main");
            metrics.pushes += 1.0;
            if is_lost && policy != Policy::NoLoss {
                metrics.dropped_webhooks += 1.0;
                sim.drop_webhook(&webhook);
            } else {
                let sim = sim.clone();
                tokio::spawn(async move { sim.deliver_webhook(&webhook).await });
            }
        }
        sleep_until(start_instant + LENGTH).await;

        let violations = checker::check_safety(&sim, &[]);
        let final_size = sim.store.measure_size();
        let state = sim.lock_state();
        let staleness = staleness::measure_staleness(&state, SITE, start_time, sim.now());
        metrics.stale_repo_minutes = staleness.total.as_secs_f64() / 60.0;
        metrics.worst_delay_s = staleness.worst.as_secs_f64();
        metrics.stale_repos_by_minute = staleness.stale_repos_by_minute;
        metrics.github_requests = state.usage.github_requests as f64;
        metrics.deploys = state.targets.calls.len() as f64;
        let bill = Bill::new(
            &state.usage,
            LENGTH,
            final_size.permanent,
            final_size.expiring - initial_size.expiring,
            state.targets.calls.len(),
        );
        RunResult { metrics, bill, violations }
    })
}

/// Waits until every repo is connected, and only then enables the faults and resets the usage counters.
async fn create_simulation(workload: Workload, policy: Policy, seed: u64) -> (Simulation, Vec<RepoId>) {
    let sim = Simulation::new(seed, &[SignedDuration::ZERO]);
    sim.lock_state().counts_compressed_size = policy == Policy::Headsync;
    sim.enable_quotas(Quotas::DEFAULT_ACCOUNT);
    let repos = create_repos(&sim, workload.repos, workload.installations);
    let uses_reconciler = matches!(policy, Policy::Headsync | Policy::NoLoss);
    let site = format_site(SITE, "*/*", if uses_reconciler { "" } else { "debounce = \"0s\"" });
    let fast_polling = uses_reconciler && workload.push_list != PushList::Unused;
    sim.apply_config(&format!("{APP_CONFIG}{site}\n[reconcile]\nfast_polling = {fast_polling}\n")).await;
    if workload.push_list == PushList::Useless {
        sim.lock_state().github.push_log.omission_rate = 1.0;
    }

    let schedule = sim.start_schedule();
    wait_for_rollouts(&sim, repos.len()).await;
    // Start at a random phase of the sweep cycle and of the periodic maintenance.
    sim.advance_clock(120 + Rng::with_seed(seed).u64(..600)).await;
    if !uses_reconciler {
        schedule.abort();
    }
    if policy == Policy::Reference {
        let config = sim
            .app()
            .config_store
            .get_current()
            .await
            .ok()
            .and_then(|config| config.sources.get(SourceId::GITHUB).cloned());
        let auth = Auth { config: config.expect("[github] was applied"), encrypted_token: Some("1".into()) };
        tokio::spawn(baseline::run_sweep_loop(sim.clone(), auth, repos.clone()));
    }
    {
        let mut state = sim.lock_state();
        state.faults = Faults { source_error: API_ERROR_RATE, build_failed: BUILD_FAILURE_RATE, ..Faults::default() };
        state.usage = Usage::default();
    }
    (sim, repos)
}
