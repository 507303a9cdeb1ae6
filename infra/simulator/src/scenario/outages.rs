//! The second phase of a chaos run: one long outage, during which a push cannot be deployed.

use std::time::Duration;

use fastrand::Rng;
use headsync_deployer::reconciler::TICK;
use headsync_model::{Failure, GITHUB_SOURCE_NAME, InstallationId, ROOT_INSTALLATION, RepoId, get_duration_between};
use headsync_source::SourceError;
use jiff::{SignedDuration, Timestamp};
use tokio::time::sleep;

use crate::checker::{self, ExpectedSite, Invariant, Monitor, StaleSite, Violation};
use crate::simulation::{
    APP_CONFIG, DisabledSafeguard, Faults, InjectedError, ScriptedResponse, Simulation, TOKEN_CONFIG, Webhook,
    format_site, run_with_virtual_clock,
};

const SITE: &str = "fleet";
const PULL_REQUEST: u64 = 1;

/// Enough for sweeps to be split over workers.
const SHARDED_INSTALLATION_COUNT: u64 = 310;

/// Covers creating every access token, the longest retry delay, and one complete minute of metrics.
const SETTLING_SECONDS: u64 = 360;

const REQUEST_KINDS: [&str; 10] =
    ["repo", "repos", "head", "batch", "compare", "pull", "pulls", "accounts", "installation", "create_token"];

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Outage {
    /// Under an App, only one installation is unavailable.
    SourceUnavailable,
    CredentialsRevoked,
    RateLimited,
    WorkersStopped,
    QueueRejectsMessages,
    QueueDropsMessages,
    ScheduleStopped,
    StoreUnavailable,
    TargetFailing,
}

impl Outage {
    pub const ALL: [Self; 9] = [
        Self::SourceUnavailable,
        Self::CredentialsRevoked,
        Self::RateLimited,
        Self::WorkersStopped,
        Self::QueueRejectsMessages,
        Self::QueueDropsMessages,
        Self::ScheduleStopped,
        Self::StoreUnavailable,
        Self::TargetFailing,
    ];

    /// Consecutive seeds go through all kinds.
    pub fn from_seed(seed: u64) -> Self {
        Self::ALL[(seed % Self::ALL.len() as u64) as usize]
    }

    fn get_expected_cause(self) -> &'static str {
        match self {
            Self::SourceUnavailable => "502",
            Self::CredentialsRevoked => "401",
            Self::RateLimited => "rate limit",
            Self::WorkersStopped => "workers",
            Self::QueueRejectsMessages | Self::QueueDropsMessages => "queue",
            Self::ScheduleStopped => "schedule",
            Self::StoreUnavailable => "store",
            Self::TargetFailing => "503",
        }
    }
}

pub fn run(seed: u64, disabled_safeguard: Option<DisabledSafeguard>) -> Vec<Violation> {
    run_with_virtual_clock(async {
        let mut rng = Rng::with_seed(seed);
        let outage = Outage::from_seed(seed);
        let sim = Simulation::new(rng.u64(..), &[SignedDuration::ZERO]);
        let (installation, repo) = create_fleet(&sim, &mut rng).await;
        let monitor = Monitor::start(&sim);
        let mut schedule = sim.start_schedule();
        sim.advance_clock(SETTLING_SECONDS).await;
        sim.deliver_webhook(&push_to_pull_request(&sim, repo)).await;
        sleep(TICK * 2 + Duration::from_millis(rng.u64(..60_000))).await;
        let mut violations = monitor.check_clear().await;

        // One in eight outages lasts longer than the installations' tokens.
        let ends_at = sim.now() + Duration::from_mins(if rng.u32(..8) == 0 { 70 } else { rng.u64(4..20) });
        sim.lock_state().disabled_safeguard = disabled_safeguard;
        start_outage(&sim, outage, installation, ends_at);
        if outage == Outage::ScheduleStopped {
            schedule.abort();
        }
        let stale = StaleSite { site: SITE.into(), repo, pull_request: rng.bool().then_some(PULL_REQUEST) };
        let webhook =
            if stale.pull_request.is_some() { push_to_pull_request(&sim, repo) } else { sim.push_commit(repo, "main") };
        // Without the schedule, a delivered webhook is still deployed.
        if outage != Outage::ScheduleStopped && rng.bool() {
            sim.deliver_webhook(&webhook).await;
        }

        sleep(TICK * 3).await;
        while sim.now() < ends_at && violations.is_empty() {
            violations.extend(monitor.check_reported(&stale, outage.get_expected_cause()).await);
            if installation != ROOT_INSTALLATION && matches!(outage, Outage::SourceUnavailable | Outage::RateLimited) {
                violations.extend(monitor.check_confined(repo).await);
            }
            sleep(Duration::from_secs(rng.u64(30..300)).min(get_duration_between(sim.now(), ends_at))).await;
        }
        if !violations.is_empty() {
            return violations;
        }

        end_outage(&sim);
        if outage == Outage::ScheduleStopped {
            schedule = sim.start_schedule();
        }
        sim.advance_clock(SETTLING_SECONDS).await;
        violations.extend(monitor.check_clear().await);
        let status = sim.list_statuses().await;
        let expected = ExpectedSite {
            site: SITE.into(),
            source: GITHUB_SOURCE_NAME.into(),
            repo,
            branch: "main".into(),
            is_filtered: false,
        };
        violations.extend(checker::check_convergence(&sim, &status, &[expected], Invariant::Converges));
        violations.extend(checker::check_previews_match(&sim, &status, SITE, GITHUB_SOURCE_NAME, repo, true));
        schedule.abort();
        violations
    })
}

/// Creates repos under a token or an App, one to an installation. Returns one of them.
async fn create_fleet(sim: &Simulation, rng: &mut Rng) -> (InstallationId, RepoId) {
    let is_app = rng.bool();
    let repo_count = if is_app && rng.u32(..16) == 0 { SHARDED_INSTALLATION_COUNT } else { rng.u64(1..6) };
    let mut repos = Vec::new();
    for number in 1..=repo_count {
        let github = &mut sim.lock_state().github;
        let installation = if is_app { number } else { ROOT_INSTALLATION };
        if is_app {
            github.install_app(installation, &format!("owner{number}"));
        }
        repos.push((installation, github.create_repo(&format!("owner{number}/site"), installation)));
    }
    let strategy = ["auto", "etag", "batch"][rng.usize(..3)];
    let fleet = format_site(SITE, "*/*", "previews = true\nretry = { attempts = 100, max_delay = '1m' }");
    let credentials = if is_app { APP_CONFIG } else { TOKEN_CONFIG };
    sim.apply_config(&format!("{credentials}[reconcile]\nstrategy = '{strategy}'\n{fleet}")).await;
    repos[rng.usize(..repos.len())]
}

fn push_to_pull_request(sim: &Simulation, repo: RepoId) -> Webhook {
    let github = &mut sim.lock_state().github;
    github.edit_pull(repo, PULL_REQUEST, sim.now(), |github, pull| pull.head = github.create_commit(Some(&pull.head)))
}

pub fn start_outage(sim: &Simulation, outage: Outage, installation: InstallationId, ends_at: Timestamp) {
    let state = &mut *sim.lock_state();
    let model = state.github.installations.entry(installation).or_default();
    match outage {
        Outage::SourceUnavailable => model.down_until = ends_at,
        Outage::RateLimited => model.throttled_until = ends_at,
        Outage::CredentialsRevoked => {
            // The model applies `injected_errors` only while it records requests.
            state.github.requests = Some(Vec::new());
            let injected_error =
                InjectedError { delay: Duration::ZERO, error: SourceError::Unauthorized("401".into()) };
            state.github.injected_errors.extend(REQUEST_KINDS.map(|kind| (kind, injected_error.clone())));
        }
        Outage::WorkersStopped => state.faults.workers_stopped = true,
        Outage::QueueRejectsMessages => state.faults.send_failed = 1.0,
        Outage::QueueDropsMessages => state.faults.message_lost = 1.0,
        Outage::StoreUnavailable => state.faults.store_throttled = 1.0,
        Outage::TargetFailing => {
            let script = ScriptedResponse { duration: Duration::from_secs(1), result: Err(Failure::refused("503")) };
            state.targets.scripted_responses.insert(SITE.into(), script);
        }
        Outage::ScheduleStopped => {}
    }
}

pub fn end_outage(sim: &Simulation) {
    let mut state = sim.lock_state();
    state.faults = Faults::default();
    state.github.injected_errors.clear();
    state.targets.scripted_responses.clear();
}
