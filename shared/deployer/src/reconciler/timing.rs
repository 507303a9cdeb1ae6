//! When sweeps start, and how long they may take.

use std::time::Duration;

use headsync_config::Config;
use headsync_source::RequestBudget;
use jiff::Timestamp;

/// The reconciler runs at least this often, whatever `reconcile.interval` is.
pub const TICK: Duration = Duration::from_mins(1);

/// Shorter than an installation's sweep, because every installation waits for the App's sweep.
const APP_SWEEP_TIMEOUT: Duration = Duration::from_secs(15);

const MIN_SWEEP_TIMEOUT: Duration = Duration::from_secs(20);
const MAX_SWEEP_TIMEOUT: Duration = Duration::from_secs(100);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SweepTrigger {
    Scheduled,
    /// By an operator, a process start or a new configuration.
    Requested,
}

/// Whether another sweep should have started since `swept_at`.
pub fn is_sweep_overdue(swept_at: Timestamp, interval: Duration, now: Timestamp) -> bool {
    swept_at + 2 * interval + TICK < now
}

pub(super) fn build_app_budget(config: &Config, now: Timestamp) -> RequestBudget {
    build_budget(config, now + APP_SWEEP_TIMEOUT)
}

pub(super) fn build_installation_budget(config: &Config, now: Timestamp) -> RequestBudget {
    let timeout = config.reconcile.interval.mul_f32(0.9).clamp(MIN_SWEEP_TIMEOUT, MAX_SWEEP_TIMEOUT);
    build_budget(config, now + timeout)
}

fn build_budget(config: &Config, deadline: Timestamp) -> RequestBudget {
    RequestBudget { request_limit: config.reconcile.budget.get(), deadline, sweep_interval: config.reconcile.interval }
}
