//! A fleet under AWS's quotas: it is connected, and then many repos are pushed to within one minute.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use fastrand::Rng;
use headsync_model::{RepoId, get_duration_between};
use jiff::SignedDuration;
use tokio::time::{Instant, sleep_until};

use crate::checker::Violation;
use crate::scenario::fleet::{check_fleet, create_repos, wait_for_rollouts};
use crate::simulation::{APP_CONFIG, Quotas, Simulation, Usage, format_site, run_with_virtual_clock};

const SITE: &str = "fleet";
const BURST_DURATION: Duration = Duration::from_mins(1);
const DEPLOY_TIMEOUT: Duration = Duration::from_hours(1);

#[derive(Clone, Copy, Debug)]
pub struct Load {
    pub repo_count: usize,
    pub installation_count: usize,
    /// The number of repos that the burst pushes to.
    pub push_count: usize,
    pub quotas: Quotas,
}

#[derive(Debug)]
pub struct StageReport {
    /// In simulated time.
    pub duration: Duration,
    pub usage: Usage,
    pub throttle_counts: BTreeMap<String, u64>,
    pub peak_units: BTreeMap<String, f64>,
}

#[derive(Debug)]
pub struct LoadReport {
    /// Until every repo has a rollout.
    pub connection: StageReport,
    /// Until the last push is deployed.
    pub burst: StageReport,
    pub violations: Vec<Violation>,
}

pub fn run(load: Load, seed: u64) -> LoadReport {
    run_with_virtual_clock(async {
        let sim = Simulation::new(seed, &[SignedDuration::ZERO]);
        sim.lock_state().counts_compressed_size = true;
        let mut repos = create_repos(&sim, load.repo_count, load.installation_count);
        sim.apply_config(&format!("{APP_CONFIG}{}", format_site(SITE, "*/*", "retry = { attempts = 1 }"))).await;
        sim.start_schedule();
        let connection = measure_stage(&sim, load.quotas, wait_for_rollouts(&sim, repos.len())).await;
        Rng::with_seed(seed).shuffle(&mut repos);
        let burst = measure_stage(&sim, load.quotas, deploy_burst(&sim, &repos[..load.push_count])).await;
        // The last builds end.
        sim.advance_clock(30).await;
        LoadReport { connection, burst, violations: check_fleet(&sim, SITE, &repos).await }
    })
}

async fn measure_stage(sim: &Simulation, quotas: Quotas, stage: impl Future<Output = ()>) -> StageReport {
    sim.enable_quotas(quotas);
    let started_at = sim.now();
    stage.await;
    let state = &mut *sim.lock_state();
    let limiter = state.limiter.as_ref().expect("quotas are enabled");
    StageReport {
        duration: get_duration_between(started_at, sim.now()),
        usage: std::mem::take(&mut state.usage),
        throttle_counts: limiter.throttle_counts.clone(),
        peak_units: limiter.peak_units.clone(),
    }
}

async fn deploy_burst(sim: &Simulation, repos: &[RepoId]) {
    let started_at = Instant::now();
    for (index, repo) in repos.iter().enumerate() {
        sleep_until(started_at + BURST_DURATION.mul_f64(index as f64 / repos.len() as f64)).await;
        let (sim, webhook) = (sim.clone(), sim.push_commit(*repo, "main"));
        tokio::spawn(async move { sim.deliver_webhook(&webhook).await });
    }
    let mut pending_repos: BTreeSet<_> = repos.iter().copied().collect();
    let mut call_count = 0;
    while !pending_repos.is_empty() && started_at.elapsed() < DEPLOY_TIMEOUT {
        sim.advance_clock(1).await;
        let calls = &sim.lock_state().targets.calls;
        for call in &calls[call_count..] {
            pending_repos.remove(&call.payload.repo_id);
        }
        call_count = calls.len();
    }
}
