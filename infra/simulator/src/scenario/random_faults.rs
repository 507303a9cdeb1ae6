//! The first phase of a chaos run. The seed selects the fault rates and the users' actions. Safety must hold
//! throughout; then the faults stop and every site must converge.

use std::time::Duration;

use fastrand::Rng;
use headsync_app::{SiteCommand, SiteState};
use headsync_debouncer::CallRequest;
use headsync_deployer::deployment::RolloutSelector;
use headsync_model::{CommandOrigin, Failure, GITHUB_SOURCE_NAME, ROOT_INSTALLATION, RepoId, WebhookEvent};
use jiff::Timestamp;
use tokio::time::sleep;

use crate::checker::{
    self, AcceptedCommand, AcknowledgedCall, AcknowledgedTrigger, ExpectedSite, Invariant, Violation,
};
use crate::scenario::action_loop::create_skewed_simulation;
use crate::scenario::activity::{
    WebhookNetwork, edit_random_pull, generate_paths, retry_dead_letters, rewrite_branch, wait_between_actions,
};
use crate::scenario::trigger_timing::draw_trigger_timing;
use crate::simulation::{
    APP_CONFIG, BUILD_TIMEOUT, DisabledSafeguard, ENTITIES, Faults, HOOK_TARGET, JENKINS_TARGET, Quotas,
    ScriptedResponse, Simulation, TOKEN_CONFIG, Webhook, format_site, run_with_virtual_clock,
};

const FAULT_DURATION: Duration = Duration::from_mins(15);

/// The time that in-flight work may need after the faults stop: a stall (2 minutes), a lease and its settling
/// period (70 s), the longest retry delay (1 minute), and one sweep for each of three steps (3 minutes). A site
/// with a limit may also have lost its permit (5 minutes), and a late build may have to be overwritten (4
/// minutes).
const RECOVERY_SECONDS: u64 = 970;

/// The sites that share a `limit`, and its `concurrency`.
const LIMITED_SITES: [&str; 2] = ["called", "followed"];
const CONCURRENCY: usize = 2;

/// While sweeps fail, a repo also has to wait for its longest backoff after GitHub errors.
const SOURCE_BACKOFF_SECONDS: u64 = 300;

const RETRY_CONFIG: &str = "retry = { attempts = 4, first_delay = \"2s\", max_delay = \"1m\" }";

struct ScenarioRun {
    sim: Simulation,
    rng: Rng,
    is_app: bool,
    /// Every sweep fails, and every webhook is resent until it is stored.
    are_sweeps_failing: bool,
    webhook_loss_rate: f64,
    repos: Vec<RepoId>,
    expected: Vec<ExpectedSite>,
    commands: Vec<AcceptedCommand>,
    calls: Vec<AcknowledgedCall>,
    triggers: Vec<AcknowledgedTrigger>,
    routed_numbers: Vec<u32>,
}

pub fn run(seed: u64, disabled_safeguard: Option<DisabledSafeguard>) -> Vec<Violation> {
    run_with_quotas(seed, disabled_safeguard, None)
}

pub(super) fn run_with_quotas(
    seed: u64,
    disabled_safeguard: Option<DisabledSafeguard>,
    quotas: Option<Quotas>,
) -> Vec<Violation> {
    run_with_virtual_clock(async {
        let mut run = ScenarioRun::start(seed).await;
        if let Some(quotas) = quotas {
            run.sim.enable_quotas(quotas);
        }
        let faults = Faults::generate_random(&mut run.rng);
        let recovery_faults = Faults { sweep_reads_fail: run.are_sweeps_failing, ..Faults::default() };
        {
            let mut state = run.sim.lock_state();
            let source_false_404 = if run.are_sweeps_failing { 0.0 } else { faults.source_false_404 };
            state.faults = Faults { sweep_reads_fail: run.are_sweeps_failing, source_false_404, ..faults };
            state.disabled_safeguard = disabled_safeguard;
        }
        let ends_at = run.sim.now() + FAULT_DURATION;
        while run.sim.now() < ends_at {
            run.perform_action().await;
        }
        run.sim.lock_state().faults = recovery_faults;
        run.check_invariants().await
    })
}

impl ScenarioRun {
    async fn start(seed: u64) -> Self {
        let mut rng = Rng::with_seed(seed);
        let sim = create_skewed_simulation(&mut rng);
        let is_app = rng.bool();
        let (acme, beta, gamma) =
            if is_app { (1, 2, 3) } else { (ROOT_INSTALLATION, ROOT_INSTALLATION, ROOT_INSTALLATION) };
        let strategy = ["auto", "etag", "batch"][rng.usize(..3)];
        let credentials = if is_app { APP_CONFIG } else { TOKEN_CONFIG };
        let mut config = format!(
            "{credentials}\
             [call]\ntoken.env = 'UNUSED'\ndebounce = '5s'\ntimeout = '30s'\n{RETRY_CONFIG}\n\
             [router]\nrules = 'r'\n{RETRY_CONFIG}\n\
             [reconcile]\nstrategy = \"{strategy}\"\n"
        );

        let mut repos = Vec::new();
        let mut expected = Vec::new();
        {
            let github = &mut sim.lock_state().github;
            if is_app {
                for (id, account) in [(acme, "acme"), (beta, "beta"), (gamma, "gamma")] {
                    github.install_app(id, account);
                }
            }
            let names = [
                ("acme/docs", acme),
                ("acme/shop", acme),
                ("beta/one", beta),
                ("beta/two", beta),
                ("gamma/far", gamma),
            ];
            repos.extend(names.map(|(name, installation)| github.create_repo(name, installation)));
            github.push_commit(repos[1], "next", sim.now());
            github.commits.listing_limit = Some(rng.usize(2..12));
        }
        let timeout = format!("timeout = '{}s'", BUILD_TIMEOUT.as_secs());
        let limit = format!("limit = {{ concurrency = {CONCURRENCY}, rate = '4/30s', group = 'ci' }}");
        let callback_keys = format!("confirm = {{ by = 'callback', {timeout} }}\n{limit}\nreport.as = 'deployment'");
        let run_keys = format!(
            "{JENKINS_TARGET}\nconfirm = {{ by = 'run', {timeout}, cancel_superseded = {} }}\n{limit}",
            rng.bool()
        );
        let probe_keys = format!(
            "{HOOK_TARGET}\nconfirm = {{ by = 'probe', url = 'http://site.invalid', {timeout}, repair = true }}"
        );
        let sites = [
            ("docs", "acme/docs", "main", &repos[..1], "report.as = 'status'\npreviews = true"),
            ("synced", "acme/docs", "main", &repos[..1], &format!("width = 3\n{ENTITIES}")),
            ("filtered", "acme/docs", "main", &repos[..1], "paths = ['c/a/']"),
            ("shop", "acme/shop", "main", &repos[1..2], ""),
            ("staging", "acme/shop", "next", &repos[1..2], ""),
            ("fleet", "beta/*", "main", &repos[2..4], ""),
            ("far", "gamma/far", "main", &repos[4..], ""),
            ("broken", "acme/docs", "main", &repos[..1], ""),
            ("called", "beta/*", "main", &repos[2..4], &format!("{callback_keys}\nfirst_sight = 'deploy'")),
            ("followed", "acme/docs", "main", &repos[..1], &run_keys),
            ("probed", "acme/shop", "main", &repos[1..2], &probe_keys),
        ];
        for (name, spec, branch, site_repos, keys) in sites {
            let debounce = [0, 0, 2, 20][rng.usize(..4)];
            let branch_key =
                if branch == "main" && rng.bool() { String::new() } else { format!("branch = \"{branch}\"") };
            config += &format_site(
                name,
                spec,
                &format!("debounce = \"{debounce}s\"\nmax_wait = \"40s\"\n{RETRY_CONFIG}\n{branch_key}\n{keys}"),
            );
            expected.extend(site_repos.iter().map(|repo| ExpectedSite {
                site: name.into(),
                source: GITHUB_SOURCE_NAME.into(),
                repo: *repo,
                branch: branch.into(),
                is_filtered: matches!(name, "synced" | "filtered"),
            }));
        }
        let hanging_response =
            ScriptedResponse { duration: Duration::from_secs(45), result: Err(Failure::refused("500")) };
        sim.lock_state().targets.scripted_responses.insert("broken".into(), hanging_response);

        sim.apply_config_with_rules(&config, Some(checker::RULES)).await;
        sim.start_schedule();
        sim.advance_clock(90).await;
        let are_sweeps_failing = rng.u32(..3) == 0;
        Self {
            webhook_loss_rate: if are_sweeps_failing { 0.0 } else { rng.f64() },
            sim,
            rng,
            is_app,
            are_sweeps_failing,
            repos,
            expected,
            commands: Vec::new(),
            calls: Vec::new(),
            triggers: Vec::new(),
            routed_numbers: Vec::new(),
        }
    }

    /// Performs one action of a user or an operator, then waits for a random, often very short, time.
    async fn perform_action(&mut self) {
        let site = self.expected[self.rng.usize(..self.expected.len())].clone();
        let ExpectedSite { repo, branch, .. } = site.clone();
        match self.rng.u32(..205) {
            0..70 => self.push_commits(repo, &branch).await,
            70..85 => self.rewrite_branch(repo, &branch),
            85..88 => self.rename_repo(),
            88..90 => _ = self.sim.lock_state().targets.external_deploy_times.insert("probed".into(), self.sim.now()),
            90..94 if self.is_app && !self.are_sweeps_failing => self.suspend_temporarily(),
            94..100 => retry_dead_letters(&self.sim).await,
            100..135 => self.edit_pull_request(),
            135..165 => self.send_cms_edits().await,
            165..180 => self.route_numbered_webhook().await,
            _ => self.send_random_command(site).await,
        }
        wait_between_actions(&mut self.rng).await;
    }

    async fn push_commits(&mut self, repo: RepoId, branch: &str) {
        for _ in 0..self.rng.u32(1..4) {
            let paths = generate_paths(&mut self.rng);
            let webhook = self.sim.lock_state().github.push_files(repo, branch, &paths, self.sim.now());
            self.send_webhook(webhook);
            sleep(Duration::from_millis(self.rng.u64(1..600))).await;
        }
    }

    async fn route_numbered_webhook(&mut self) {
        let number = self.rng.u32(..);
        // As with GitHub's redeliveries, the first attempt may have been stored although it reported a failure.
        for _ in 0..2 {
            if self.sim.route_webhook(&number.to_string(), &format!(r#"{{"n": {number}}}"#)).await.is_some() {
                self.routed_numbers.push(number);
            }
        }
    }

    /// Acts as a CMS that calls the debouncer, and triggers a site.
    async fn send_cms_edits(&mut self) {
        for _ in 0..self.rng.u32(1..4) {
            let sent_at = self.sim.now();
            let destination = format!("https://pipeline.invalid/{}", self.rng.u32(..2));
            let call = CallRequest { destination: destination.clone(), ..Default::default() };
            if self.sim.send_debounced_call(call).await.is_some() {
                self.calls.push(AcknowledgedCall { url: destination, sent_at });
            }
            let site = ["far", "followed", "filtered"][self.rng.usize(..3)];
            let id = self.rng.u32(..).to_string();
            if self.sim.send_trigger(site, &id, draw_trigger_timing(&mut self.rng)).await {
                self.triggers.push(AcknowledgedTrigger { site: site.into(), id, sent_at });
            }
        }
    }

    fn edit_pull_request(&mut self) {
        let webhook = edit_random_pull(&mut self.sim.lock_state().github, self.repos[0], &mut self.rng, self.sim.now());
        self.send_webhook(webhook);
    }

    fn rewrite_branch(&mut self, repo: RepoId, branch: &str) {
        let webhook = rewrite_branch(&mut self.sim.lock_state().github, repo, branch, &mut self.rng, self.sim.now());
        if let Some(webhook) = webhook {
            self.send_webhook(webhook);
        }
    }

    /// Renames a repo that a site names, and may create an unrelated repo under the old name.
    fn rename_repo(&mut self) {
        let repo = self.repos[self.rng.usize(..2)];
        let name = format!("acme/renamed-{}", self.rng.u32(..));
        let mut webhooks = Vec::new();
        {
            let github = &mut self.sim.lock_state().github;
            let old = github.repos[&repo].repo.name.clone();
            let installation = github.repos[&repo].installation.unwrap_or(ROOT_INSTALLATION);
            webhooks.push(github.edit_repo(repo, |repo| repo.name = name));
            if self.rng.bool() {
                let unrelated_repo = github.create_repo(&old, installation);
                webhooks.push(github.push_commit(unrelated_repo, "main", self.sim.now()));
            }
        }
        for webhook in webhooks {
            self.send_webhook(webhook);
        }
    }

    fn suspend_temporarily(&mut self) {
        let sim = self.sim.clone();
        let delivers_webhook = self.rng.bool();
        let seconds = self.rng.u64(1..60);
        tokio::spawn(async move {
            for suspended in [true, false] {
                let webhook = {
                    let github = &mut sim.lock_state().github;
                    github.installations.entry(2).or_default().suspended = suspended;
                    github.create_webhook(WebhookEvent::Installation(2))
                };
                if delivers_webhook {
                    sim.deliver_webhook(&webhook).await;
                }
                sim.advance_clock(seconds).await;
            }
        });
    }

    async fn send_random_command(&mut self, site: ExpectedSite) {
        let history = self.sim.lock_state().github.repos[&site.repo].branches[&site.branch].clone();
        let command = match (self.rng.u32(..6), &history[self.rng.usize(..history.len())].1) {
            (0, _) => SiteCommand::Pause,
            (1 | 2, Some(sha)) => SiteCommand::Pin(sha.to_string()),
            (3, _) => SiteCommand::Redeploy,
            _ => SiteCommand::Resume,
        };
        self.send_command(site, command).await;
    }

    async fn send_command(&mut self, ExpectedSite { site, repo, .. }: ExpectedSite, command: SiteCommand) {
        let selector = RolloutSelector { repo: Some(repo.to_string()), pr: None };
        let sent_at = self.sim.now();
        if self.sim.app().site_commands.execute(&site, &selector, &command, &CommandOrigin::default()).await.is_ok() {
            self.commands.push(AcceptedCommand { site, repo, command, sent_at, responded_at: self.sim.now() });
        }
    }

    fn send_webhook(&mut self, webhook: Webhook) {
        let network = WebhookNetwork { loss_rate: self.webhook_loss_rate, retries: self.are_sweeps_failing };
        network.send_webhook(&self.sim, &mut self.rng, webhook);
    }

    async fn check_invariants(&mut self) -> Vec<Violation> {
        for site in self.expected.clone() {
            self.send_command(site, SiteCommand::Resume).await;
        }
        let sim = &self.sim;
        let recovery = RECOVERY_SECONDS + if self.are_sweeps_failing { SOURCE_BACKOFF_SECONDS } else { 0 };
        // One target still hangs and one installation is unavailable. The other sites must converge regardless.
        let set_down_until = |until| {
            if let Some(gamma) = sim.lock_state().github.installations.get_mut(&3) {
                gamma.down_until = until;
            }
        };
        set_down_until(Timestamp::MAX);
        sim.advance_clock(recovery).await;
        let others: Vec<_> =
            self.expected.iter().filter(|expected| !matches!(&*expected.site, "broken" | "far")).cloned().collect();
        let isolation_violations =
            checker::check_convergence(sim, &sim.list_statuses().await, &others, Invariant::Isolated);

        set_down_until(Timestamp::MIN);
        sim.lock_state().targets.scripted_responses.clear();
        sim.advance_clock(recovery).await;
        retry_dead_letters(sim).await;
        sim.advance_clock(200).await;
        let status = sim.list_statuses().await;
        let mut violations = checker::check_convergence(
            sim,
            &status,
            &self.expected,
            if self.are_sweeps_failing { Invariant::Durable } else { Invariant::Converges },
        );
        violations.extend(checker::check_routing(sim, &self.routed_numbers));
        violations.extend(checker::check_debounced_calls(sim, &self.calls));
        // A site whose branch has been deleted has nothing to build.
        let can_build = |site: &String| {
            status.iter().any(|row| row.site == *site && (row.state != SiteState::Unreachable || row.stall.is_some()))
        };
        self.triggers.retain(|trigger| can_build(&trigger.site));
        violations.extend(checker::check_triggers_built(sim, &self.triggers));
        let docs = self.repos[0];
        violations.extend(checker::check_entities_match(sim, "synced", GITHUB_SOURCE_NAME, docs));
        violations.extend(checker::check_paths_match(sim, "filtered", GITHUB_SOURCE_NAME, docs, "c/a/"));
        // The webhook of a retargeted pull request names no commit to wait for, so only a sweep corrects a
        // lagging read.
        if !self.are_sweeps_failing {
            violations.extend(checker::check_previews_match(sim, &status, "docs", GITHUB_SOURCE_NAME, docs, true));
        }
        let dead = status.iter().filter(|row| row.state == SiteState::Dead);
        violations.extend(dead.map(|row| Violation {
            invariant: Invariant::Converges,
            detail: format!("still dead after a retry: {row:?}"),
        }));
        if violations.is_empty() {
            violations = isolation_violations;
        }

        // Only every tenth sweep cycle requests redeliveries and refreshes repo names.
        sim.advance_clock(660).await;
        let before = sim.lock_state().usage.clone();
        sim.advance_clock(660).await;
        violations.extend(checker::check_no_repo_activity(&before, &sim.lock_state().usage));
        violations.extend(checker::check_safety(sim, &self.commands));
        violations.extend(checker::check_concurrency_limit(sim, &LIMITED_SITES, CONCURRENCY));
        violations.extend(checker::check_no_pending_statuses(sim));
        violations.extend(checker::check_deploy_lists(sim).await);
        violations.extend(checker::check_no_foreign_deploys(sim, &self.expected));
        violations
    }
}
