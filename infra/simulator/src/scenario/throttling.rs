//! The chaos phase for AWS's quotas. Messages arrive in batches, and the account allows ten concurrent invocations.

use fastrand::Rng;
use headsync_model::GITHUB_SOURCE_NAME;
use jiff::SignedDuration;

use crate::checker::{self, Violation};
use crate::scenario::activity::{WebhookNetwork, generate_paths, wait_between_actions};
use crate::scenario::fleet::{check_fleet, create_repos, wait_for_rollouts};
use crate::scenario::random_faults;
use crate::simulation::{
    APP_CONFIG, DisabledSafeguard, ENTITIES, Quotas, Simulation, format_site, run_with_virtual_clock,
};

const REPO_COUNT: usize = 12;
const PERIOD_COUNT: usize = 5;

/// A visibility timeout, a repo's longest backoff, and two sweeps.
const RECOVERY_SECONDS: u64 = 360 + 300 + 120;

/// Any failure that used an attempt would make a dead letter.
const SINGLE_ATTEMPT: &str = "retry = { attempts = 1 }";

pub fn run(seed: u64, disabled_safeguard: Option<DisabledSafeguard>) -> Vec<Violation> {
    let mut violations = random_faults::run_with_quotas(seed, disabled_safeguard, Some(Quotas::NEW_ACCOUNT));
    violations.extend(run_with_virtual_clock(run_with_low_quotas(seed)));
    violations
}

/// Throttling is the only fault, so nothing may fail or be lost.
async fn run_with_low_quotas(seed: u64) -> Vec<Violation> {
    let mut rng = Rng::with_seed(seed);
    let sim = Simulation::new(rng.u64(..), &[SignedDuration::ZERO]);
    let repos = create_repos(&sim, REPO_COUNT, 3);
    let fleet = format_site("fleet", "*/*", &format!("debounce = '1s'\nreport.as = 'status'\n{SINGLE_ATTEMPT}"));
    let synced = format_site("synced", "customer-1/site-0", &format!("width = 3\n{ENTITIES}\n{SINGLE_ATTEMPT}"));
    sim.apply_config(&format!("{APP_CONFIG}{fleet}{synced}")).await;
    sim.enable_quotas(Quotas::NEW_ACCOUNT);
    sim.start_schedule();
    wait_for_rollouts(&sim, REPO_COUNT + 1).await;

    let network = WebhookNetwork { loss_rate: 0.0, retries: false };
    for _ in 0..PERIOD_COUNT {
        for repo in &repos {
            let paths = generate_paths(&mut rng);
            let webhook = sim.lock_state().github.push_files(*repo, "main", &paths, sim.now());
            network.send_webhook(&sim, &mut rng, webhook);
        }
        // The quotas change while this work is in flight.
        wait_between_actions(&mut rng).await;
        set_quotas(&sim, draw_low_quotas(&mut rng));
        sim.advance_clock([20, 120, 900][rng.usize(..3)]).await;
    }
    set_quotas(&sim, Quotas::NEW_ACCOUNT);
    sim.advance_clock(RECOVERY_SECONDS).await;

    let mut violations = check_fleet(&sim, "fleet", &repos).await;
    violations.extend(checker::check_entities_match(&sim, "synced", GITHUB_SOURCE_NAME, repos[0]));
    violations.extend(checker::check_no_pending_statuses(&sim));
    violations
}

fn set_quotas(sim: &Simulation, quotas: Quotas) {
    if let Some(limiter) = &mut sim.lock_state().limiter {
        limiter.quotas = quotas;
    }
}

/// Each rate is zero, low enough to throttle a dozen repos, or unchanged.
fn draw_low_quotas(rng: &mut Rng) -> Quotas {
    let default = Quotas::NEW_ACCOUNT;
    let mut draw_rate = |max_low_rate: u32, default_rate| match rng.u32(..10) {
        0 => 0.0,
        1..5 => rng.u32(1..=max_low_rate).into(),
        _ => default_rate,
    };
    Quotas {
        partition_read_units: draw_rate(10, default.partition_read_units),
        partition_write_units: draw_rate(3, default.partition_write_units),
        table_write_units: draw_rate(10, default.table_write_units),
        fifo_sends: draw_rate(3, default.fifo_sends),
        parameter_reads: draw_rate(2, default.parameter_reads),
        ..default
    }
}
