//! The fourth phase of a chaos run: sites on GitHub, on a forge and on a plain git host, under the usual faults.
//! The three have the same repo names, repo ids and delivery ids. Then one stays down while the others converge.

use std::time::Duration;

use fastrand::Rng;
use headsync_app::ReceiveOutcome;
use headsync_config::SourceKind;
use headsync_model::{GITHUB_SOURCE_NAME, ROOT_INSTALLATION, RepoId, compute_repo_path_id};
use headsync_source::{REQUEST_TIMEOUT, SourceError};
use jiff::Timestamp;

use crate::checker::{self, ExpectedSite, Invariant, SiteSpec, Violation};
use crate::scenario::action_loop::{Phase, create_skewed_simulation, perform_actions};
use crate::scenario::activity::{WebhookNetwork, edit_random_pull, generate_paths, retry_dead_letters, rewrite_branch};
use crate::simulation::{
    APP_CONFIG, DisabledSafeguard, ENTITIES, InjectedError, Simulation, TOKEN_CONFIG, Webhook, format_site,
    format_source, run_with_virtual_clock,
};

const ACTION_COUNT: usize = 30;

/// Covers a stall, a lease, the source's longest backoff and a few sweeps.
const RECOVERY_SECONDS: u64 = 720;

/// The longest delay between two attempts to write a commit status.
const STATUS_BACKOFF_SECONDS: u64 = 900;

const FORGE: &str = "forge";
const REMOTE: &str = "remote";
const SOURCES: [&str; 3] = [GITHUB_SOURCE_NAME, FORGE, REMOTE];
const REPOS: [&str; 2] = ["acme/docs", "acme/shop"];

/// The site that the operator moves between the sources.
const MOVED_SITE: &str = "moved";
const PATH_PREFIX: &str = "c/a/";
const TARGET_HOST: &str = "builder.invalid";
const OUTAGE_CAUSE: &str = "the host is down";

#[derive(Clone, Copy, PartialEq)]
enum SiteKind {
    Plain,
    Filtered,
    Entities,
    /// Follows `acme/*`, with commit statuses, and with previews and their comments except for drafts.
    Pattern,
}

struct Site {
    name: String,
    source: &'static str,
    kind: SiteKind,
    repo_index: usize,
}

impl Site {
    fn format_table(&self) -> String {
        let repo = if self.kind == SiteKind::Pattern { "acme/*" } else { REPOS[self.repo_index] };
        let kind_keys = match self.kind {
            SiteKind::Plain => "",
            SiteKind::Filtered => &format!("paths = ['{PATH_PREFIX}']"),
            SiteKind::Entities => ENTITIES,
            SiteKind::Pattern => {
                "previews = true\ndraft_previews = false\nreport.as = 'status'\n\
                 preview.url = 'https://pr-{{pull_request}}.preview.invalid'"
            }
        };
        let retry = "retry = { attempts = 4, first_delay = '2s', max_delay = '1m' }";
        format_site(&self.name, repo, &format!("source = '{}'\n{retry}\n{kind_keys}", self.source))
    }

    fn build_spec(&self) -> SiteSpec {
        SiteSpec {
            name: self.name.clone(),
            host: TARGET_HOST,
            prefixes: if self.kind == SiteKind::Filtered { vec![PATH_PREFIX] } else { Vec::new() },
            has_entities: self.kind == SiteKind::Entities,
            is_pattern: self.kind == SiteKind::Pattern,
            emptied_at: Timestamp::MIN,
            tracked_since: Timestamp::MIN,
        }
    }
}

struct ScenarioRun {
    sim: Simulation,
    rng: Rng,
    /// The `[github]` and `[[source]]` tables.
    source_tables: String,
    /// The forge's two repos have each other's ids, relative to the other sources.
    has_swapped_ids: bool,
    /// In the order of `SOURCES`.
    webhook_loss_rates: [f64; 3],
    webhook_counts: [u32; 3],
    /// The first is `MOVED_SITE`.
    sites: Vec<Site>,
    /// Every site on every repo that it has been configured for.
    subscriptions: Vec<ExpectedSite>,
}

pub fn run(seed: u64, disabled_safeguard: Option<DisabledSafeguard>) -> Vec<Violation> {
    run_with_virtual_clock(async {
        let mut run = ScenarioRun::start(seed).await;
        run.sim.lock_state().disabled_safeguard = disabled_safeguard;
        if let Some(violation) = perform_actions(run.sim.clone(), &mut run, ACTION_COUNT).await {
            return vec![violation];
        }
        // Consecutive seeds go through all sources.
        let mut violations = run.check_isolation(SOURCES[(seed % 3) as usize]).await;
        violations.extend(run.check_recovery().await);
        violations
    })
}

impl Phase for ScenarioRun {
    fn get_rng(&mut self) -> &mut Rng {
        &mut self.rng
    }

    async fn perform_action(&mut self) {
        let source_index = self.rng.usize(..SOURCES.len());
        let source = SOURCES[source_index];
        let repo_index = usize::from(self.rng.u32(..3) == 0);
        let repo = self.get_repo_id(source, repo_index);
        let docs = self.get_repo_id(source, 0);
        let action = self.rng.u32(..100);
        if action < 8 {
            self.sites[0].source = source;
            self.apply_config().await;
            return;
        }
        let webhook = {
            let mut state = self.sim.lock_state();
            let host = state.get_host_mut(source);
            let rng = &mut self.rng;
            let now = self.sim.now();
            match action {
                8..16 => {
                    host.outage_error = if host.outage_error.is_some() { None } else { Some(draw_outage_error(rng)) };
                    None
                }
                16..28 => rewrite_branch(host, repo, "main", rng, now),
                28..32 if source != REMOTE => {
                    Some(host.edit_repo(repo, |repo| repo.name = format!("acme/renamed-{}", rng.u32(..))))
                }
                32..50 if source != REMOTE => Some(edit_random_pull(host, docs, rng, now)),
                _ => Some(host.push_files(repo, "main", &generate_paths(rng), now)),
            }
        };
        if let Some(webhook) = webhook {
            self.send_webhook(source_index, webhook);
        }
    }

    async fn check_rows(&mut self) -> Option<Violation> {
        checker::check_live_rows(&self.sim, &self.sites.iter().map(Site::build_spec).collect::<Vec<_>>()).await
    }
}

impl ScenarioRun {
    async fn start(seed: u64) -> Self {
        let mut rng = Rng::with_seed(seed);
        let sim = create_skewed_simulation(&mut rng);
        let is_app = rng.bool();
        let mut source_tables = String::from(if is_app { APP_CONFIG } else { TOKEN_CONFIG });
        let forge_kind = if rng.bool() { SourceKind::Gitea } else { SourceKind::GitLab };
        for (source, kind) in [(FORGE, forge_kind), (REMOTE, SourceKind::Git)] {
            sim.add_host(source, kind);
            source_tables += &format_source(source, kind);
        }

        let mut sites = vec![Site { name: MOVED_SITE.into(), source: FORGE, kind: SiteKind::Plain, repo_index: 0 }];
        for source in SOURCES {
            let kind = [SiteKind::Plain, SiteKind::Filtered, SiteKind::Entities][rng.usize(..3)];
            sites.push(Site { name: format!("{source}-docs"), source, kind, repo_index: 0 });
            let kind = if source == REMOTE { SiteKind::Plain } else { SiteKind::Pattern };
            sites.push(Site { name: format!("{source}-shop"), source, kind, repo_index: 1 });
        }
        let mut run = Self {
            has_swapped_ids: rng.bool(),
            webhook_loss_rates: [rng.f64(), rng.f64(), if rng.bool() { 1.0 } else { rng.f64() }],
            webhook_counts: [0; 3],
            subscriptions: Vec::new(),
            sim,
            rng,
            source_tables,
            sites,
        };
        run.create_repos(is_app);
        run.apply_config().await;
        run.sim.start_schedule();
        run.sim.advance_clock(90).await;
        run
    }

    fn create_repos(&self, is_app: bool) {
        for source in SOURCES {
            let mut state = self.sim.lock_state();
            let host = state.get_host_mut(source);
            let mut installation = ROOT_INSTALLATION;
            if is_app && source == GITHUB_SOURCE_NAME {
                installation = 1;
                host.install_app(installation, "acme");
            }
            for (repo_index, name) in REPOS.into_iter().enumerate() {
                host.create_repo_with_id(self.get_repo_id(source, repo_index), name, installation);
            }
        }
    }

    /// A plain git repo's id follows from its path, so the other hosts use the same ids.
    fn get_repo_id(&self, source: &str, repo_index: usize) -> RepoId {
        let is_swapped = self.has_swapped_ids && source == FORGE;
        compute_repo_path_id(REPOS[if is_swapped { 1 - repo_index } else { repo_index }])
    }

    fn list_expected_sites(&self) -> Vec<ExpectedSite> {
        let mut expected = Vec::new();
        for site in &self.sites {
            let is_followed = |index: &usize| site.kind == SiteKind::Pattern || *index == site.repo_index;
            expected.extend((0..REPOS.len()).filter(is_followed).map(|repo_index| ExpectedSite {
                site: site.name.clone(),
                source: site.source.into(),
                repo: self.get_repo_id(site.source, repo_index),
                branch: "main".into(),
                is_filtered: matches!(site.kind, SiteKind::Filtered | SiteKind::Entities),
            }));
        }
        expected
    }

    async fn apply_config(&mut self) {
        let site_tables: String = self.sites.iter().map(Site::format_table).collect();
        self.sim.apply_config(&format!("{}{site_tables}", self.source_tables)).await;
        self.subscriptions.extend(self.list_expected_sites());
    }

    /// Numbers each source's webhooks from 1, so that their delivery ids collide.
    fn send_webhook(&mut self, source_index: usize, webhook: Webhook) {
        self.webhook_counts[source_index] += 1;
        let webhook = Webhook { guid: format!("delivery-{}", self.webhook_counts[source_index]), ..webhook };
        let network = WebhookNetwork { loss_rate: self.webhook_loss_rates[source_index], retries: false };
        network.send_webhook(&self.sim, &mut self.rng, webhook);
    }

    fn push_commit(&self, source: &str, repo_index: usize) -> Webhook {
        let repo = self.get_repo_id(source, repo_index);
        self.sim.lock_state().get_host_mut(source).push_files(repo, "main", &["c/a/me.md"], self.sim.now())
    }

    /// While `down_source` is down, sweeps alone deploy a push to each repo of the other sources.
    async fn check_isolation(&mut self, down_source: &str) -> Vec<Violation> {
        for source in SOURCES {
            let outage_error = (source == down_source).then(|| draw_outage_error(&mut self.rng));
            self.sim.lock_state().get_host_mut(source).outage_error = outage_error;
            for repo_index in 0..REPOS.len() {
                self.push_commit(source, repo_index);
            }
        }
        self.sim.advance_clock(RECOVERY_SECONDS).await;
        let status = self.sim.list_statuses().await;
        let mut expected = self.list_expected_sites();
        expected.retain(|site| site.source != down_source);
        let mut violations = checker::check_convergence(&self.sim, &status, &expected, Invariant::Isolated);
        violations.extend(checker::check_source_outage_reported(&status, down_source, OUTAGE_CAUSE));
        self.sim.lock_state().get_host_mut(down_source).outage_error = None;
        violations
    }

    fn check_reports(&self) -> Option<Violation> {
        let check_comments = |site: &Site| checker::check_preview_comments(&self.sim, &site.name, site.source);
        checker::check_no_pending_statuses(&self.sim).or_else(|| self.sites.iter().find_map(check_comments))
    }

    async fn check_recovery(&mut self) -> Vec<Violation> {
        let sim = &self.sim.clone();
        // A name that had a false 404 is looked up again only in every tenth sweep.
        sim.advance_clock(RECOVERY_SECONDS).await;
        retry_dead_letters(sim).await;
        let mut violations = Vec::new();
        for source in [GITHUB_SOURCE_NAME, FORGE] {
            let outcome = sim.deliver_webhook(&Webhook { guid: "last".into(), ..self.push_commit(source, 1) }).await;
            if outcome != Some(ReceiveOutcome::Stored) {
                violations
                    .push(Violation::new(Invariant::Durable, format!("a new webhook of {source} is {outcome:?}")));
            }
        }
        sim.advance_clock(120).await;

        let status = sim.list_statuses().await;
        violations.extend(checker::check_convergence(sim, &status, &self.list_expected_sites(), Invariant::Converges));
        for Site { name, source, kind, .. } in &self.sites {
            let docs = self.get_repo_id(source, 0);
            violations.extend(match kind {
                SiteKind::Plain => None,
                SiteKind::Filtered => checker::check_paths_match(sim, name, source, docs, PATH_PREFIX),
                SiteKind::Entities => checker::check_entities_match(sim, name, source, docs),
                SiteKind::Pattern => checker::check_previews_match(sim, &status, name, source, docs, false),
            });
        }
        violations.extend(self.check_rows().await);
        violations.extend(checker::check_safety(sim, &[]));
        if self.check_reports().is_some() {
            sim.advance_clock(STATUS_BACKOFF_SECONDS).await;
        }
        violations.extend(self.check_reports());
        violations.extend(checker::check_no_foreign_statuses(sim));
        violations.extend(checker::check_no_foreign_deploys(sim, &self.subscriptions));
        violations
    }
}

/// A host that is down either refuses each request or lets it time out.
fn draw_outage_error(rng: &mut Rng) -> InjectedError {
    let delay = if rng.bool() { REQUEST_TIMEOUT } else { Duration::ZERO };
    InjectedError { delay, error: SourceError::Unavailable(OUTAGE_CAUSE.into()) }
}
