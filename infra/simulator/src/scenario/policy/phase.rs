//! The course of the policy phase: setup, random actions, recovery and the final checks.

use std::collections::BTreeMap;

use fastrand::Rng;
use headsync_app::{SiteCommand, SiteStatus};
use headsync_config::SourceKind;
use headsync_model::{GITHUB_SOURCE_NAME, Gate, ROOT_INSTALLATION, RepoId};
use headsync_source::CheckState;

use crate::checker::{self, Coverage, PolicyLog, PolicySpec, Violation};
use crate::scenario::action_loop::{Phase, create_skewed_simulation, perform_actions};
use crate::scenario::activity::{WebhookNetwork, retry_dead_letters};
use crate::scenario::policy::developers::Developers;
use crate::scenario::policy::operators::{Operators, draw_command};
use crate::scenario::policy::sites::{CHECK_NAMES, REPOS, Site, generate_sites};
use crate::scenario::trigger_timing::draw_trigger_timing;
use crate::simulation::{DisabledSafeguard, Simulation, TOKEN_CONFIG, format_source, run_with_virtual_clock};

const ACTION_COUNT: usize = 70;

/// Covers a stall, a lease, the source's longest backoff, a late build and a few sweeps.
const RECOVERY_SECONDS: u64 = 720;

/// Covers a deploy of the required site, the soak, a freeze, and a deploy of the dependent site.
const PROMOTION_SECONDS: u64 = 480;

const FORGE: &str = "forge";

struct ScenarioRun {
    sim: Simulation,
    rng: Rng,
    repos: [RepoId; 2],
    sites: Vec<Site>,
    developers: Developers,
    operators: Operators,
    has_notifications: bool,
    /// The status after the previous action, on which the operators act.
    rows: Vec<SiteStatus>,
    coverage: Coverage,
}

pub fn run(seed: u64, disabled_safeguard: Option<DisabledSafeguard>) -> Vec<Violation> {
    run_with_coverage(seed, disabled_safeguard).0
}

pub fn run_with_coverage(seed: u64, disabled_safeguard: Option<DisabledSafeguard>) -> (Vec<Violation>, Coverage) {
    run_with_virtual_clock(async {
        let mut run = ScenarioRun::start(seed, disabled_safeguard).await;
        let violations = match perform_actions(run.sim.clone(), &mut run, ACTION_COUNT).await {
            Some(violation) => vec![violation],
            None => run.check_recovery().await,
        };
        (violations, run.coverage)
    })
}

impl Phase for ScenarioRun {
    fn get_rng(&mut self) -> &mut Rng {
        &mut self.rng
    }

    async fn perform_action(&mut self) {
        let repo = self.repos[usize::from(self.rng.u32(..5) == 0)];
        let site_index = self.rng.usize(..self.sites.len());
        let site = self.sites[site_index].name;
        match self.rng.u32(..100) {
            0..62 => self.developers.perform_action(repo, &mut self.rng),
            62..76 => {
                let repo = if self.sites[site_index].is_pattern { repo } else { self.repos[0] };
                let command = draw_command(&self.developers.draw_recent_commit(repo, &mut self.rng), &mut self.rng);
                self.operators.send_command(site, repo, command).await;
            }
            76..86 => self.approve_commits().await,
            86..92 => _ = self.sim.send_trigger(site, "entry", draw_trigger_timing(&mut self.rng)).await,
            92..94 => retry_dead_letters(&self.sim).await,
            _ => {
                self.sites[site_index].change_policy(&mut self.rng);
                self.operators.apply_config(&self.sites).await;
            }
        }
    }

    async fn check_rows(&mut self) -> Option<Violation> {
        self.rows = self.sim.list_statuses().await;
        for block in self.rows.iter().filter_map(|row| row.blocked_by.as_ref()) {
            self.coverage.record_mark(block.gate.into());
        }
        checker::check_live_rows(&self.sim, &self.sites.iter().filter_map(Site::build_spec).collect::<Vec<_>>()).await
    }
}

impl ScenarioRun {
    async fn start(seed: u64, disabled_safeguard: Option<DisabledSafeguard>) -> Self {
        let mut rng = Rng::with_seed(seed);
        let sim = create_skewed_simulation(&mut rng);
        sim.lock_state().disabled_safeguard = disabled_safeguard;
        let (source, mut common_tables) = match rng.usize(..4) {
            0 => {
                let kind = if rng.bool() { SourceKind::Gitea } else { SourceKind::GitLab };
                sim.add_host(FORGE, kind);
                (FORGE, format_source(FORGE, kind))
            }
            index => {
                let strategy = ["auto", "etag", "batch"][index - 1];
                (GITHUB_SOURCE_NAME, format!("{TOKEN_CONFIG}[reconcile]\nstrategy = '{strategy}'\n"))
            }
        };
        let has_notifications = seed.is_multiple_of(2);
        if has_notifications {
            common_tables += checker::NOTIFICATION_CONFIG;
        }
        let repos = REPOS.map(|name| sim.lock_state().get_host_mut(source).create_repo(name, ROOT_INSTALLATION));
        let mut run = Self {
            developers: Developers {
                sim: sim.clone(),
                source,
                network: WebhookNetwork { loss_rate: rng.f64(), retries: false },
                loses_all_policy_webhooks: seed.is_multiple_of(3),
            },
            operators: Operators {
                sim: sim.clone(),
                common_tables,
                log: PolicyLog {
                    source,
                    policies: BTreeMap::new(),
                    commands: Vec::new(),
                    rollback_indexes: Vec::new(),
                },
            },
            sites: generate_sites(&mut rng),
            has_notifications,
            rows: Vec::new(),
            coverage: Coverage::default(),
            sim,
            rng,
            repos,
        };
        run.release_first_commit();
        run.operators.apply_config(&run.sites).await;
        run.sim.start_schedule();
        run.sim.advance_clock(200).await;
        run
    }

    /// The second repo starts with no eligible commit.
    fn release_first_commit(&self) {
        let mut state = self.sim.lock_state();
        let host = state.get_host_mut(self.operators.log.source);
        let repo = self.repos[0];
        let head = host.repos[&repo].get_head("main").expect("a new repo has a commit").clone();
        for name in CHECK_NAMES {
            host.set_check(repo, &head, name, CheckState::Success, self.sim.now());
        }
        host.move_tag(repo, "v1.0.0", Some(head), self.sim.now());
    }

    fn list_rollouts(&self) -> Vec<(&'static str, RepoId)> {
        let list_repos = |site: &Site| &self.repos[..if site.is_pattern { REPOS.len() } else { 1 }];
        self.sites.iter().flat_map(|site| list_repos(site).iter().map(|repo| (site.name, *repo))).collect()
    }

    /// For each rollout that needs approvals, approves the commit that its row names or another recent one.
    async fn approve_commits(&mut self) {
        for (site, repo) in self.list_rollouts() {
            if !self.sites.iter().any(|other| other.name == site && other.policy.has_approval) {
                continue;
            }
            let row = self.rows.iter().find(|row| row.site == site && row.repo_id == Some(repo));
            let commit = match row.and_then(|row| row.blocked_by.as_ref()) {
                Some(block) if block.gate == Gate::Approval => block.sha.clone(),
                _ => self.developers.draw_recent_commit(repo, &mut self.rng),
            };
            self.operators.send_command(site, repo, SiteCommand::Approve(commit.to_string())).await;
        }
    }

    /// The operators lift each pin and retry each dead letter. A timed pause has to expire by itself.
    async fn check_recovery(&mut self) -> Vec<Violation> {
        let sim = self.sim.clone();
        sim.lock_state().targets.broken_commits.clear();
        for row in sim.list_statuses().await {
            if let Some(repo) = row.repo_id
                && row.hold.is_some_and(|hold| hold.until.is_none())
            {
                self.operators.send_command(&row.site, repo, SiteCommand::Resume).await;
            }
        }
        sim.advance_clock(RECOVERY_SECONDS).await;
        retry_dead_letters(&sim).await;
        sim.advance_clock(PROMOTION_SECONDS).await;
        self.wait_until_unfrozen().await;

        let log = &self.operators.log;
        let mut violations = checker::check_policy(&sim, log, &self.list_rollouts(), &mut self.coverage).await;
        violations.extend(checker::check_protocol(&sim, &log.commands));
        violations.extend(checker::check_deploy_lists(&sim).await);
        if self.has_notifications {
            violations.extend(checker::check_notifications(&sim, &sim.list_statuses().await));
        }
        let before = sim.lock_state().usage.clone();
        sim.advance_clock(150).await;
        violations.extend(checker::check_no_repo_activity(&before, &sim.lock_state().usage));
        violations
    }

    /// Waits until the last freeze ended at least two minutes ago, and the next is at least three minutes away.
    async fn wait_until_unfrozen(&self) {
        let quiet_minutes = PolicySpec::FREEZE_MINUTES + 2..PolicySpec::FREEZE_PERIOD_MINUTES - 3;
        while !quiet_minutes.contains(&(self.sim.now().as_second() / 60 % PolicySpec::FREEZE_PERIOD_MINUTES)) {
            self.sim.advance_clock(30).await;
        }
    }
}
