//! The test fixture: a simulation, with shortcuts for the site `docs` on acme/docs.

use std::collections::BTreeMap;
use std::ops::Deref;
use std::time::Duration;

use headsync_app::{ConfigChanges, DeadLetter, ReceiveOutcome, SiteCommand, SiteStatus, StatusFilter};
use headsync_config_store::ConfigFiles;
use headsync_deployer::deployment::{HistoryEvent, RolloutSelector};
use headsync_deployer::reconciler::{SweepReport, SweepTrigger};
use headsync_model::{BuildResult, CommandOrigin, Failure, Key, Payload, ROOT_INSTALLATION, RepoId, Sha, Task};
use headsync_simulator::simulation::{
    DeployCall, ENTITIES, HostModel, InjectedError, RecordedComment, RecordedStatus, ScriptedResponse, SentRequest,
    Simulation, TOKEN_CONFIG, Webhook, format_site,
};
use headsync_source::{CheckState, PullRequest, Repo, SourceError};
use headsync_storage::{Error, Store};
use headsync_targets::DeployOutcome;
use jiff::SignedDuration;

/// The id of the first repo that a simulation creates.
pub const DOCS: RepoId = 1;

pub struct Fixture(pub Simulation);

impl Deref for Fixture {
    type Target = Simulation;

    fn deref(&self) -> &Simulation {
        &self.0
    }
}

impl Fixture {
    pub fn new() -> Self {
        let sim = Simulation::new(1, &[SignedDuration::ZERO; 2]);
        sim.lock_state().github.requests = Some(Vec::new());
        Self(sim)
    }

    /// Creates the site `docs`, live on acme/docs, with no schedule running and no recorded calls.
    pub async fn with_docs_site(keys: &str) -> Self {
        let fixture = Self::new();
        fixture.create_repo("acme/docs");
        fixture.apply_and_converge(&format!("{TOKEN_CONFIG}{}", format_site("docs", "acme/docs", keys))).await;
        fixture
    }

    /// Applies `config`, sweeps until nothing changes, and clears the recorded calls, writes and requests.
    pub async fn apply_and_converge(&self, config: &str) {
        self.apply_config(config).await;
        while self.run_sweep().await.changed > 0 {
            self.advance_clock(90).await;
        }
        self.lock_state().targets.calls.clear();
        self.lock_state().github.writes.clear();
        self.lock_state().github.commit_statuses.clear();
        self.take_requests();
    }

    pub fn create_repo(&self, name: &str) -> RepoId {
        self.lock_state().github.create_repo(name, ROOT_INSTALLATION)
    }

    pub fn edit_repo(&self, repo: RepoId, edit: impl FnOnce(&mut Repo)) -> Webhook {
        self.lock_state().github.edit_repo(repo, edit)
    }

    pub fn get_head(&self, repo: RepoId) -> Sha {
        self.lock_state().github.repos[&repo].get_head("main").unwrap().clone()
    }

    pub fn move_main(&self, to: Option<&Sha>) -> Webhook {
        self.lock_state().github.move_branch(DOCS, "main", to.cloned(), self.now())
    }

    /// Pushes to `main`, delivers the webhook, and returns the commit.
    pub async fn push_and_deliver(&self, repo: RepoId) -> Sha {
        assert_eq!(self.deliver_webhook(&self.push_commit(repo, "main")).await, Some(ReceiveOutcome::Stored));
        self.get_head(repo)
    }

    /// Pushes these paths to `main`, removing those that start with `-`, and delivers the webhook.
    pub async fn push_files_and_deliver(&self, paths: &[impl AsRef<str>]) -> Sha {
        let push = self.lock_state().github.push_files(DOCS, "main", paths, self.now());
        self.deliver_webhook(&push).await;
        self.get_head(DOCS)
    }

    pub fn push_with_message(&self, message: &str) -> Webhook {
        self.lock_state().github.push_commit_with_message(DOCS, "main", message, self.now())
    }

    pub fn set_check(&self, sha: &Sha, name: &str, state: CheckState) -> Webhook {
        self.lock_state().github.set_check(DOCS, sha, name, state, self.now())
    }

    pub async fn report_check(&self, sha: &Sha, name: &str, state: CheckState) {
        self.deliver_and_wait(self.set_check(sha, name, state)).await;
    }

    pub fn move_tag(&self, name: &str, to: Option<&Sha>) -> Webhook {
        self.lock_state().github.move_tag(DOCS, name, to.cloned(), self.now())
    }

    pub async fn run_sweep(&self) -> SweepReport {
        self.app().reconciliation.reconcile(SweepTrigger::Requested).await.unwrap()
    }

    /// Makes the site, entity or URL named `key` return `result` after `seconds`.
    pub fn set_response(&self, key: &str, seconds: u64, result: Result<DeployOutcome, Failure>) {
        self.lock_state()
            .targets
            .scripted_responses
            .insert(key.into(), ScriptedResponse { duration: Duration::from_secs(seconds), result });
    }

    /// Makes GitHub fail every request of `kind` with `error`, after `seconds`.
    pub fn inject_github_error(&self, kind: &'static str, seconds: u64, error: SourceError) {
        self.lock_state()
            .github
            .injected_errors
            .insert(kind, InjectedError { delay: Duration::from_secs(seconds), error });
    }

    pub fn fail_all_source_reads(&self) {
        for kind in ["repo", "repos", "head", "batch", "compare", "tree", "commit", "commits", "tags", "tag", "checks"]
        {
            self.inject_github_error(kind, 0, SourceError::Unavailable("502".into()));
        }
    }

    /// Deletes expired items, as the table's TTL does.
    pub async fn delete_expired_items(&self) {
        for item in self.store.scan(None).await.unwrap() {
            if item.expires_at.is_some_and(|at| at < self.now()) {
                self.store.delete(&item.key).await.unwrap();
            }
        }
    }

    pub fn list_calls(&self) -> Vec<DeployCall> {
        self.lock_state().targets.calls.clone()
    }

    pub fn list_commit_statuses(&self) -> Vec<RecordedStatus> {
        self.lock_state().github.commit_statuses.clone()
    }

    pub fn list_comments(&self) -> Vec<RecordedComment> {
        self.lock_state().github.comments.clone()
    }

    pub fn list_payloads(&self) -> Vec<Payload> {
        self.list_calls().into_iter().map(|call| call.payload).collect()
    }

    pub fn list_deployed_commits(&self) -> Vec<Sha> {
        self.list_payloads().into_iter().map(|payload| payload.sha).collect()
    }

    /// The commit of each call to the target of `site`.
    pub fn list_site_commits(&self, site: &str) -> Vec<Sha> {
        self.list_payloads().into_iter().filter(|payload| payload.site == site).map(|payload| payload.sha).collect()
    }

    /// Returns and clears the recorded GitHub requests.
    pub fn take_requests(&self) -> Vec<String> {
        self.lock_state()
            .github
            .requests
            .replace(Vec::new())
            .unwrap()
            .into_iter()
            .map(|(_, description)| description)
            .collect()
    }

    pub async fn send_command(&self, command: SiteCommand) -> Result<SiteStatus, Error> {
        self.send_site_command("docs", command).await
    }

    pub async fn send_site_command(&self, site: &str, command: SiteCommand) -> Result<SiteStatus, Error> {
        self.app()
            .site_commands
            .execute(site, &RolloutSelector::default(), &command, &CommandOrigin::from_actor("the operator"))
            .await
    }

    pub async fn list_history_events(&self) -> Vec<HistoryEvent> {
        let history = self.app().status.get_history("docs", &RolloutSelector::default(), 1000).await.unwrap();
        history.into_iter().map(|entry| entry.event).collect()
    }

    pub async fn get_only_status(&self) -> SiteStatus {
        let [row] = self.list_statuses().await.try_into().unwrap();
        row
    }

    pub async fn get_site_status(&self, site: &str) -> SiteStatus {
        self.list_statuses().await.into_iter().find(|row| row.site == site && row.pull_request.is_none()).unwrap()
    }

    /// Creates the site `docs`, whose target sends no callback. The test sends each with `send_build_result`.
    pub async fn with_manual_callbacks(keys: &str) -> Self {
        let fixture = Self::with_docs_site(&format!("{CALLBACK_CONFIRMATION}\n{keys}")).await;
        fixture.set_response("docs", 1, Ok(DeployOutcome::Live));
        fixture.lock_state().faults.callback_lost = 1.0;
        fixture
    }

    /// Sends the callback for the call at `call_index`, and returns whether it changed the rollout.
    pub async fn send_build_result(&self, call_index: usize, result: &str) -> bool {
        let build_result = BuildResult::from_run_conclusion(result, Some("https://docs.example/".into()));
        self.send_callback(&self.list_payloads()[call_index], &build_result).await.unwrap()
    }

    pub fn list_sent_requests(&self) -> Vec<SentRequest> {
        self.lock_state().targets.requests.clone()
    }

    pub async fn list_behind(&self) -> Vec<SiteStatus> {
        let filter = StatusFilter { behind: true, ..StatusFilter::default() };
        let mut page = self.app().status.list_sites(&filter, None).await.unwrap();
        let mut rows = page.items;
        while let Some(after) = page.next {
            page = self.app().status.list_sites(&filter, Some(&after)).await.unwrap();
            rows.extend(page.items);
        }
        rows
    }

    /// Advances the clock by `seconds`, runs one scheduled tick, and returns the metrics in `names` that it
    /// reported.
    pub async fn read_metrics_after<const N: usize>(&self, seconds: u64, names: [&str; N]) -> [u64; N] {
        self.advance_clock(seconds).await;
        self.metrics.take_values();
        self.app().reconciliation.reconcile(SweepTrigger::Scheduled).await.unwrap();
        let metrics = self.metrics.take_values();
        names.map(|name| metrics.get(name).copied().unwrap_or(0))
    }

    /// Truncates the body of each record whose key starts with `prefix`.
    pub async fn corrupt_records(&self, prefix: &str) -> Vec<Key> {
        let mut keys = Vec::new();
        for mut item in self.store.scan(None).await.unwrap() {
            if item.key.to_string().starts_with(prefix) {
                item.body.truncate(item.body.len() / 2);
                keys.push(item.key.clone());
                self.store.put(item.clone(), Some(item.version)).await.unwrap();
            }
        }
        assert!(!keys.is_empty(), "no key starts with {prefix}");
        keys
    }

    pub fn edit_pull(&self, number: u64, edit: impl FnOnce(&mut HostModel, &mut PullRequest)) -> Webhook {
        self.lock_state().github.edit_pull(DOCS, number, self.now(), edit)
    }

    /// Pushes to a pull request, which is opened if it does not exist.
    pub fn push_to_pull(&self, number: u64, paths: &[&str]) -> Webhook {
        self.edit_pull(number, |github, pull| pull.head = github.commit_files(Some(&pull.head), paths))
    }

    pub async fn deliver_and_wait(&self, webhook: Webhook) {
        self.deliver_webhook(&webhook).await;
        self.advance_clock(20).await;
    }

    /// Stores a configuration with `sites`, without a sweep, and returns the changes that `apply` would report.
    pub async fn apply_sites(&self, sites: &str) -> ConfigChanges {
        let files = ConfigFiles::from(format!("{TOKEN_CONFIG}{sites}").as_str());
        let changes = self.app().configuration.preview_config_changes(&files, &files.parse().unwrap()).await.unwrap();
        self.app().config_store.apply(&files).await.unwrap();
        changes
    }

    pub async fn reconfigure(&self, sites: &str) -> ConfigChanges {
        let changes = self.apply_sites(sites).await;
        self.run_two_sweeps().await;
        changes
    }

    pub async fn run_two_sweeps(&self) {
        for _ in 0..2 {
            self.run_sweep().await;
            self.advance_clock(20).await;
        }
    }

    /// Counts the unexpired records whose partition starts with one of `prefixes`.
    pub async fn count_records(&self, prefixes: &[&str]) -> usize {
        let mut items = Vec::new();
        let mut page = self.store.scan(None).await.unwrap();
        while let Some(last) = page.last().map(|item| item.key.clone()) {
            items.append(&mut page);
            page = self.store.scan(Some(&last)).await.unwrap();
        }
        items.retain(|item| item.expires_at.is_none_or(|expires| expires > self.now()));
        items.iter().filter(|item| prefixes.iter().any(|prefix| item.key.partition.starts_with(prefix))).count()
    }

    /// Runs `task` nine times. Each time its worker is killed after five seconds, and its lease expires.
    pub async fn kill_worker_repeatedly(&self, task: Task) {
        let message = task.into();
        for _ in 0..9 {
            _ = tokio::time::timeout(Duration::from_secs(5), self.app().dispatcher.handle_message(&message)).await;
            self.advance_clock(70).await;
        }
    }

    pub async fn with_entity_site(keys: &str) -> Self {
        let fixture = Self::with_docs_site(&format!("{keys}\n{ENTITIES}")).await;
        fixture.set_call_duration(50);
        fixture
    }

    /// Makes every call of the site `docs` succeed after `millis`, and removes all other scripted responses.
    pub fn set_call_duration(&self, millis: u64) {
        let response = ScriptedResponse { duration: Duration::from_millis(millis), result: Ok(DeployOutcome::Live) };
        self.lock_state().targets.scripted_responses = [("docs".into(), response)].into();
    }

    /// Waits eight seconds, then returns and clears the entity requests, in order of start.
    pub async fn take_entity_requests(&self) -> Vec<String> {
        self.advance_clock(8).await;
        let entities =
            std::mem::take(&mut self.lock_state().targets.calls).into_iter().filter_map(|call| call.payload.entity);
        let join_values = |keys: BTreeMap<_, String>| keys.into_values().rev().collect::<Vec<_>>().join("/");
        entities.map(|entity| format!("{} {}", entity.action, join_values(entity.keys))).collect()
    }

    /// Asserts that `why` for the site `docs` contains each of `expected`, and returns its whole text.
    pub async fn assert_why_contains(&self, pr: Option<u64>, expected: &[&str]) -> String {
        let why = self.app().explainer.explain_site("docs", &RolloutSelector { repo: None, pr }).await.unwrap();
        let text = format!("{} {}", why.sentences.join(" "), why.next_step);
        assert!(expected.iter().all(|part| text.contains(part)), "{text}");
        text
    }

    pub async fn list_dead_letters(&self) -> Vec<DeadLetter> {
        let scope = headsync_app::Scope::UNRESTRICTED;
        self.app().dead_letters.list_letters(&scope, &Default::default(), None, usize::MAX).await.unwrap().items
    }
}

/// Returns random JSON, which is too large for a record even when compressed.
pub fn generate_large_body() -> String {
    format!(r#"{{"noise": "{}"}}"#, std::iter::repeat_with(fastrand::alphanumeric).take(400_000).collect::<String>())
}

pub const CALLBACK_CONFIRMATION: &str = "confirm = { by = 'callback', timeout = '2m' }";
