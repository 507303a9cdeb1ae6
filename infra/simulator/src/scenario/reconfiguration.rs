//! The third phase of a chaos run: configuration changes, restores and long outages among the
//! usual faults. After each action, every row that reads `live` has to be true.

use std::time::Duration;

use fastrand::Rng;
use headsync_app::{SiteCommand, SiteState};
use headsync_deployer::deployment::RolloutSelector;
use headsync_model::{CommandOrigin, Failure, ROOT_INSTALLATION, RepoId};
use headsync_storage::Item;
use jiff::Timestamp;

use crate::checker::{self, Invariant, SiteSpec, Violation};
use crate::scenario::action_loop::{Phase, create_skewed_simulation, perform_actions};
use crate::scenario::trigger_timing::draw_trigger_timing;
use crate::simulation::{
    DisabledSafeguard, ENTITIES, ScriptedResponse, Simulation, TOKEN_CONFIG, Webhook, format_site,
    group_calls_by_rollout, run_with_virtual_clock,
};

const ACTION_COUNT: usize = 60;

/// Covers a stall, a lease, the source's longest backoff, `recovery_interval` and a few sweeps.
const RECOVERY_SECONDS: u64 = 1200;

const HOSTS: [&str; 2] = ["first.invalid", "second.invalid"];
const REPOS: [&str; 2] = ["acme/docs", "acme/shop"];
const PULL_REQUEST: u64 = 1;
const OUTAGE_ERROR: &str = "could not connect";

/// The indexes of the sites. Only the first is renamed, moved and given previews.
const PLAIN: usize = 0;
const FILTERED: usize = 1;

struct Site {
    spec: SiteSpec,
    repo_index: usize,
    has_previews: bool,
    is_configured: bool,
}

struct ScenarioRun {
    sim: Simulation,
    rng: Rng,
    repos: [RepoId; 2],
    sites: [Site; 3],
    backup: Vec<Item>,
    was_restored: bool,
}

pub fn run(seed: u64, disabled_safeguard: Option<DisabledSafeguard>) -> Vec<Violation> {
    run_with_virtual_clock(async {
        let mut run = ScenarioRun::start(seed, disabled_safeguard).await;
        if let Some(violation) = perform_actions(run.sim.clone(), &mut run, ACTION_COUNT).await {
            return vec![violation];
        }
        run.check_convergence().await
    })
}

impl Phase for ScenarioRun {
    fn get_rng(&mut self) -> &mut Rng {
        &mut self.rng
    }

    async fn perform_action(&mut self) {
        match self.rng.u32(..100) {
            0..35 => self.push_commit(false),
            35..42 => self.push_commit(true),
            42..50 => self.edit_pull_request(),
            50..75 => self.change_config().await,
            75..88 => self.send_command().await,
            88..93 => _ = self.sim.send_trigger("synced", "entry", draw_trigger_timing(&mut self.rng)).await,
            93..96 => self.backup = self.sim.store.take_snapshot(),
            96..98 => self.restore_backup().await,
            _ => self.run_outage().await,
        }
    }

    async fn check_rows(&mut self) -> Option<Violation> {
        checker::check_live_rows(&self.sim, &self.sites.each_ref().map(|site| site.spec.clone())).await
    }
}

impl ScenarioRun {
    async fn start(seed: u64, disabled_safeguard: Option<DisabledSafeguard>) -> Self {
        let mut rng = Rng::with_seed(seed);
        let sim = create_skewed_simulation(&mut rng);
        sim.lock_state().disabled_safeguard = disabled_safeguard;
        let repos = REPOS.map(|name| sim.lock_state().github.create_repo(name, ROOT_INSTALLATION));
        let sites = [("plain", vec![]), ("filtered", vec!["c/a/"]), ("synced", vec![])].map(|(name, prefixes)| Site {
            spec: SiteSpec {
                name: name.into(),
                host: HOSTS[0],
                prefixes,
                has_entities: name == "synced",
                is_pattern: false,
                emptied_at: Timestamp::MIN,
                tracked_since: Timestamp::MIN,
            },
            repo_index: 0,
            has_previews: name == "plain",
            is_configured: true,
        });
        let mut run = Self { sim, rng, repos, sites, backup: Vec::new(), was_restored: false };
        run.apply_config().await;
        run.sim.start_schedule();
        run.sim.advance_clock(90).await;
        run.backup = run.sim.store.take_snapshot();
        run
    }

    async fn apply_config(&self) {
        let format_table = |Site { spec, repo_index, has_previews, .. }: &Site| {
            let keys = format!(
                "target = {{ kind = 'http', url = 'http://{}', secret.env = 'UNUSED' }}\n\
                 retry = {{ attempts = 3, first_delay = '2s', recovery_interval = '5m' }}\n\
                 previews = {has_previews}\npaths = {:?}\n{}",
                spec.host,
                spec.prefixes,
                if spec.has_entities { ENTITIES } else { "" },
            );
            format_site(&spec.name, REPOS[*repo_index], &keys.replace("paths = []\n", ""))
        };
        let sites: String = self.sites.iter().filter(|site| site.is_configured).map(format_table).collect();
        self.sim.apply_config(&format!("{}{sites}", TOKEN_CONFIG)).await;
        if self.sim.lock_state().disabled_safeguard == Some(DisabledSafeguard::Fingerprint) {
            self.sim.store.remove_field("fingerprint");
        }
    }

    /// A forced push replaces the last commit, which is then garbage-collected.
    fn push_commit(&mut self, is_forced: bool) {
        let repo = self.repos[usize::from(self.rng.u32(..5) == 0)];
        let create_path = |_| {
            let sign = ["", "-"][self.rng.usize(..2)];
            let user = self.rng.char('a'..='c');
            format!("{sign}c/{user}/{}", ["me.md", "posts/1/index.md", "posts/2/index.md"][self.rng.usize(..3)])
        };
        let paths: Vec<_> = (0..2).map(create_path).collect();
        let webhook = {
            let github = &mut self.sim.lock_state().github;
            let history = &github.repos[&repo].branches["main"];
            let head = history[history.len() - 1].1.clone();
            let first = history[0].1.clone();
            let parent = if is_forced { &first } else { &head };
            let commit = github.commit_files(parent.as_ref(), &paths);
            if is_forced && head != first {
                github.commits.garbage_collected.extend(head);
            }
            github.move_branch(repo, "main", Some(commit), self.sim.now())
        };
        self.send_webhook(webhook);
    }

    fn edit_pull_request(&mut self) {
        let closes = self.rng.u32(..4) == 0;
        let webhook =
            self.sim.lock_state().github.edit_pull(self.repos[0], PULL_REQUEST, self.sim.now(), |github, pull| {
                if pull.is_open && (!closes || pull.head == pull.base) {
                    pull.head = github.create_commit(Some(&pull.head));
                } else {
                    pull.is_open = !pull.is_open;
                }
            });
        self.send_webhook(webhook);
    }

    fn send_webhook(&mut self, webhook: Webhook) {
        if self.rng.u32(..4) > 0 {
            let sim = self.sim.clone();
            tokio::spawn(async move { sim.deliver_webhook(&webhook).await });
        }
    }

    async fn change_config(&mut self) {
        let index = self.rng.usize(..self.sites.len());
        let now = self.sim.now();
        let site = &mut self.sites[index];
        let action = self.rng.u32(..6);
        if !site.is_configured {
            site.is_configured = true;
        } else {
            match (index, action) {
                (_, 0) => {
                    site.is_configured = false;
                    site.spec.emptied_at = now;
                }
                (PLAIN, 1) => site.repo_index = 1 - site.repo_index,
                (PLAIN, 2) => site.has_previews = !site.has_previews,
                (PLAIN, 3) => site.spec.name = if site.spec.name == "plain" { "renamed" } else { "plain" }.into(),
                (FILTERED, 1..4) => {
                    site.spec.prefixes = [&["c/a/"][..], &["c/b/"], &["c/a/", "c/b/"]][self.rng.usize(..3)].into()
                }
                _ => {
                    site.spec.host = HOSTS[usize::from(site.spec.host == HOSTS[0])];
                    site.spec.tracked_since = now;
                }
            }
        }
        self.apply_config().await;
        if self.rng.bool() {
            self.sim.app().reconciliation.request_sweep().await;
        }
    }

    async fn send_command(&mut self) {
        let site = &self.sites[self.rng.usize(..self.sites.len())];
        let history = self.sim.lock_state().github.repos[&self.repos[site.repo_index]].branches["main"].clone();
        let command = match (self.rng.u32(..6), &history[self.rng.usize(..history.len())].1) {
            (0, _) => SiteCommand::Pause,
            (1 | 2, Some(commit)) => SiteCommand::Pin(commit.to_string()),
            (3, _) => SiteCommand::Redeploy,
            _ => SiteCommand::Resume,
        };
        // The command may be rejected, for example if the site is not configured.
        _ = self
            .sim
            .app()
            .site_commands
            .execute(&site.spec.name, &RolloutSelector::default(), &command, &CommandOrigin::default())
            .await;
    }

    async fn restore_backup(&mut self) {
        self.sim.restore_backup(&self.backup).await;
        self.was_restored = true;
        for site in &mut self.sites {
            site.spec.tracked_since = self.sim.now();
        }
    }

    /// The outage is long enough to exhaust every attempt.
    async fn run_outage(&mut self) {
        let script =
            ScriptedResponse { duration: Duration::from_secs(1), result: Err(Failure::unavailable(OUTAGE_ERROR)) };
        let names = ["plain", "renamed", "filtered", "synced"];
        self.sim.lock_state().targets.scripted_responses = names.map(|name| (name.into(), script.clone())).into();
        self.push_commit(false);
        self.sim.advance_clock(self.rng.u64(300..1500)).await;
        self.sim.lock_state().targets.scripted_responses.clear();
    }

    /// The operator lifts every hold, and acts only where a row says that an operator has to.
    async fn check_convergence(&mut self) -> Vec<Violation> {
        let sim = &self.sim.clone();
        let origin = CommandOrigin::default();
        sim.advance_clock(RECOVERY_SECONDS).await;
        for row in sim.list_statuses().await {
            let selector = RolloutSelector { repo: None, pr: row.pull_request };
            _ = sim.app().site_commands.execute(&row.site, &selector, &SiteCommand::Resume, &origin).await;
            if self.was_restored {
                _ = sim.app().site_commands.execute(&row.site, &selector, &SiteCommand::Redeploy, &origin).await;
            }
        }
        for letter in sim
            .app()
            .dead_letters
            .list_letters(&headsync_app::Scope::UNRESTRICTED, &Default::default(), None, usize::MAX)
            .await
            .into_iter()
            .flat_map(|letters| letters.items)
        {
            if !letter.error.contains(OUTAGE_ERROR) {
                _ = sim.app().dead_letters.retry_letter(&letter.id).await;
            }
        }
        sim.advance_clock(RECOVERY_SECONDS / 2).await;

        let mut violations = Vec::from_iter(self.check_rows().await);
        violations.extend(checker::check_sequences(sim));
        let rows = sim.list_statuses().await;
        let state = sim.lock_state();
        let mut expected = Vec::new();
        for site in self.sites.iter().filter(|site| site.is_configured) {
            let repo = &state.github.repos[&self.repos[site.repo_index]];
            // A commit with no entity needs no request, so a site that has sent none yet reads `adopted`.
            let is_empty = |head| !state.github.commits.get_files(head).keys().any(|path| path.starts_with("c/"));
            let is_adopted = rows.iter().any(|row| row.site == site.spec.name && row.state == SiteState::Adopted);
            let has_sent_nothing = site.spec.has_entities && is_adopted && repo.get_head("main").is_some_and(is_empty);
            let expected_state = if has_sent_nothing { SiteState::Adopted } else { SiteState::Live };
            expected.push((&site.spec.name, None, repo.get_head("main"), expected_state));
            let pull = repo.get_pull_at(PULL_REQUEST, sim.now()).filter(|pull| pull.is_open && site.has_previews);
            expected.extend(pull.map(|pull| (&site.spec.name, Some(PULL_REQUEST), Some(&pull.head), SiteState::Live)));
        }
        let actual: Vec<_> =
            rows.iter().map(|row| (&row.site, row.pull_request, row.live.as_ref(), row.state)).collect();
        if actual.len() != expected.len() || !expected.iter().all(|row| actual.contains(row)) {
            let detail = format!("expected {expected:?}, and the status has {rows:?}");
            violations.push(Violation { invariant: Invariant::Converges, detail });
        }
        // A backup does not know of the previews that were built after it.
        for ((name, _, _, pull), calls) in group_calls_by_rollout(&state.targets.calls) {
            let is_still_served = pull.is_some() && state.targets.get_served_commit(calls, sim.now()).is_some();
            if is_still_served
                && !self.was_restored
                && !actual.iter().any(|row| (row.0.as_str(), row.1) == (name, pull))
            {
                let detail = format!("the preview of {name} was never torn down");
                violations.push(Violation { invariant: Invariant::Converges, detail });
            }
        }
        violations
    }
}
