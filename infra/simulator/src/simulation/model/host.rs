//! A git host's true state: installations, repos, and the history of every branch, tag, check and pull request.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use headsync_config::SourceKind;
use headsync_model::{
    InstallationId, ROOT_INSTALLATION, RefUpdate, RepoId, Sha, SourceId, WebhookEvent, WebhookRepoInfo,
};
use headsync_source::{Api, Check, CheckState, PullRequest, Quota, Repo, SourceError, StatusReport, Tag, WriteRequest};
use jiff::Timestamp;

use crate::simulation::model::actions::ActionsModel;
use crate::simulation::model::checks::CheckHistory;
use crate::simulation::model::commits::CommitGraph;
use crate::simulation::model::push_log::PushLog;

/// Every update of a ref, oldest first. `None` is a deletion.
type RefHistory = Vec<(Timestamp, Option<Sha>)>;

fn get_commit_at(history: &RefHistory, at: Timestamp) -> Option<&Sha> {
    history.iter().rfind(|(updated_at, _)| *updated_at <= at)?.1.as_ref()
}

pub struct RepoModel {
    pub repo: Repo,
    /// `None` once the repo is deleted or removed from the App's installation.
    pub installation: Option<InstallationId>,
    pub branches: BTreeMap<String, RefHistory>,
    pub tags: BTreeMap<String, RefHistory>,
    pub checks: CheckHistory,
    /// Every state of every pull request, oldest first.
    pub pulls: BTreeMap<u64, Vec<(Timestamp, PullRequest)>>,
}

impl RepoModel {
    pub fn get_head_at(&self, branch: &str, at: Timestamp) -> Option<&Sha> {
        get_commit_at(self.branches.get(branch)?, at)
    }

    pub fn get_tag_at(&self, name: &str, at: Timestamp) -> Option<&Sha> {
        get_commit_at(self.tags.get(name)?, at)
    }

    /// The most recently created tag is first.
    pub fn list_tags_at(&self, at: Timestamp) -> Vec<Tag> {
        let create_tag = |(name, history): (&String, _)| {
            Some(Tag { name: name.clone(), commit: get_commit_at(history, at)?.clone() })
        };
        let mut tags: Vec<_> = self.tags.iter().filter_map(create_tag).collect();
        tags.sort_by_key(|tag| Reverse(self.tags[&tag.name][0].0));
        tags
    }

    pub fn get_pull_at(&self, number: u64, at: Timestamp) -> Option<&PullRequest> {
        Some(&self.pulls.get(&number)?.iter().rfind(|(updated_at, _)| *updated_at <= at)?.1)
    }

    pub fn get_head(&self, branch: &str) -> Option<&Sha> {
        self.get_head_at(branch, Timestamp::MAX)
    }
}

#[derive(Default)]
pub struct InstallationModel {
    pub account: String,
    pub suspended: bool,
    /// Every request fails until this time.
    pub down_until: Timestamp,
    pub throttled_until: Timestamp,
    pub quota: BTreeMap<Api, Quota>,
    pub(crate) repos: BTreeSet<RepoId>,
}

#[derive(Clone, Debug)]
pub struct Webhook {
    /// The name of the source that sends it.
    pub source: String,
    pub guid: String,
    pub event: WebhookEvent,
}

#[derive(Clone)]
pub struct LoggedWebhook {
    pub webhook: Webhook,
    pub at: Timestamp,
    pub status: u16,
}

#[derive(Clone, Debug)]
pub struct InjectedError {
    /// Added to the request's latency.
    pub delay: Duration,
    pub error: SourceError,
}

#[derive(Clone, Debug)]
pub struct RecordedStatus {
    pub at: Timestamp,
    pub sha: Sha,
    pub context: String,
    pub report: StatusReport,
}

#[derive(Clone, Debug)]
pub struct RecordedComment {
    pub repo: RepoId,
    pub pull_request: u64,
    pub id: u64,
    pub body: String,
    pub created_at: Timestamp,
    pub edit_count: u32,
}

/// Every host counts its repo ids and delivery ids from the same start, so they collide. Commit ids do not.
#[derive(Default)]
pub struct HostModel {
    /// The name of the source that is configured for this host.
    pub source: String,
    pub source_id: SourceId,
    /// The host's webhooks are not parsed: each only requests a read of its repo.
    pub(crate) is_plain_git: bool,
    pull_ref_prefix: &'static str,
    pub repos: BTreeMap<RepoId, RepoModel>,
    /// Except under a GitHub App, every repo is under [`ROOT_INSTALLATION`].
    pub installations: BTreeMap<InstallationId, InstallationModel>,
    pub delivery_log: Vec<LoggedWebhook>,
    /// The index of a write is also the id of the deployment or run that it creates.
    pub writes: Vec<(Timestamp, WriteRequest)>,
    pub commit_statuses: Vec<RecordedStatus>,
    pub comments: Vec<RecordedComment>,
    pub actions: ActionsModel,
    pub push_log: PushLog,
    /// A GraphQL query for more repos than this times out.
    pub max_batch_size: Option<usize>,
    /// While set, redeliveries fail too.
    pub is_outage: bool,
    /// A description of each request, such as `head acme/docs`. `None` disables recording.
    pub requests: Option<Vec<(Timestamp, String)>>,
    /// Errors to return, by the first word of a request's description. They apply only while `requests` is
    /// `Some`.
    pub injected_errors: BTreeMap<&'static str, InjectedError>,
    /// The result of every request, while the whole host is down.
    pub outage_error: Option<InjectedError>,
    /// A REST request for the checks of one of these commits returns 404.
    pub missing_check_commits: BTreeSet<Sha>,
    /// The check results that a repo's worker last read. Recorded only while a safeguard is disabled.
    pub(crate) polled_checks: BTreeMap<Sha, Vec<Check>>,
    /// Keys are lowercase. A former name stays until another repo takes it.
    names: BTreeMap<String, RepoId>,
    pub commits: CommitGraph,
    /// Every id is derived from this counter.
    last_id: u64,
}

impl HostModel {
    pub(crate) fn new(source: &str, source_id: SourceId, kind: SourceKind) -> Self {
        Self {
            source: source.into(),
            source_id,
            is_plain_git: kind == SourceKind::Git,
            pull_ref_prefix: kind.get_capabilities().pull_ref_prefix,
            ..Self::default()
        }
    }

    pub fn install_app(&mut self, id: InstallationId, account: &str) -> Webhook {
        self.installations
            .insert(id, InstallationModel { account: account.to_owned(), ..InstallationModel::default() });
        self.create_webhook(WebhookEvent::Installation(id))
    }

    /// Creates a repo that has always had one commit on `main`.
    pub fn create_repo(&mut self, name: &str, installation: InstallationId) -> RepoId {
        let id = self.allocate_id();
        self.create_repo_with_id(id, name, installation);
        id
    }

    pub fn create_repo_with_id(&mut self, id: RepoId, name: &str, installation: InstallationId) {
        let first_commit = self.create_commit(None);
        let repo = Repo { id, name: name.to_owned(), default_branch: "main".into(), archived: false };
        let branches = BTreeMap::from([("main".into(), vec![(Timestamp::MIN, Some(first_commit))])]);
        let model = RepoModel {
            repo,
            installation: None,
            branches,
            tags: BTreeMap::new(),
            checks: CheckHistory::default(),
            pulls: BTreeMap::new(),
        };
        self.repos.insert(id, model);
        self.names.insert(name.to_lowercase(), id);
        self.assign_repo(id, Some(installation));
    }

    pub fn assign_repo(&mut self, id: RepoId, new_installation: Option<InstallationId>) {
        if let Some(old_installation) = std::mem::replace(&mut self.get_repo_mut(id).installation, new_installation)
            && let Some(installation) = self.installations.get_mut(&old_installation)
        {
            installation.repos.remove(&id);
        }
        if let Some(new_installation) = new_installation {
            self.installations.entry(new_installation).or_default().repos.insert(id);
        }
    }

    /// Renames, archives or otherwise edits a repo.
    pub fn edit_repo(&mut self, id: RepoId, edit: impl FnOnce(&mut Repo)) -> Webhook {
        edit(&mut self.get_repo_mut(id).repo);
        self.names.insert(self.repos[&id].repo.name.to_lowercase(), id);
        self.create_webhook(WebhookEvent::Repo(self.get_repo_info(id)))
    }

    pub fn create_commit(&mut self, parent: Option<&Sha>) -> Sha {
        self.create_commit_with_parents(parent.into_iter().cloned().collect())
    }

    fn create_commit_with_parents(&mut self, parents: Vec<Sha>) -> Sha {
        let seed = self.allocate_id() | self.source_id.get_root_installation();
        let sha = Sha::try_from(generate_hex_id(seed, 40)).expect("the id has 40 hex digits");
        self.commits.add_commit(&sha, parents);
        sha
    }

    /// Creates a commit that writes each of `paths`, or removes the path if it starts with `-`.
    pub fn commit_files(&mut self, parent: Option<&Sha>, paths: &[impl AsRef<str>]) -> Sha {
        let sha = self.create_commit(parent);
        let content = self.allocate_id() | self.source_id.get_root_installation();
        self.commits.write_files(&sha, paths, content);
        sha
    }

    pub fn push_files(&mut self, id: RepoId, branch: &str, paths: &[impl AsRef<str>], now: Timestamp) -> Webhook {
        let parent = self.repos[&id].get_head(branch).cloned();
        let sha = self.commit_files(parent.as_ref(), paths);
        self.move_branch(id, branch, Some(sha), now)
    }

    pub fn push_commit(&mut self, id: RepoId, branch: &str, now: Timestamp) -> Webhook {
        self.push_commit_with_message(id, branch, "", now)
    }

    pub fn push_commit_with_message(&mut self, id: RepoId, branch: &str, message: &str, now: Timestamp) -> Webhook {
        let parent = self.repos[&id].get_head(branch).cloned();
        let sha = self.create_commit(parent.as_ref());
        self.commits.set_message(&sha, message);
        self.move_branch(id, branch, Some(sha), now)
    }

    /// Pushes a commit whose parents are the head of `branch` and `side`.
    pub fn merge_commit(&mut self, id: RepoId, branch: &str, side: &Sha, now: Timestamp) -> Webhook {
        let parents = self.repos[&id].get_head(branch).into_iter().chain([side]).cloned().collect();
        let sha = self.create_commit_with_parents(parents);
        self.move_branch(id, branch, Some(sha), now)
    }

    /// Reports a check's result. It replaces an earlier result with the same `name`, as a rerun does.
    pub fn set_check(&mut self, id: RepoId, sha: &Sha, name: &str, state: CheckState, now: Timestamp) -> Webhook {
        self.get_repo_mut(id).checks.record_result(sha, Check { name: name.into(), state }, now);
        self.create_webhook(WebhookEvent::Checks { repo: self.get_repo_info(id), sha: sha.clone() })
    }

    /// Creates or moves the tag `name`, or deletes it if `commit` is `None`.
    pub fn move_tag(&mut self, id: RepoId, name: &str, commit: Option<Sha>, now: Timestamp) -> Webhook {
        self.get_repo_mut(id).tags.entry(name.to_owned()).or_default().push((now, commit));
        self.push_log.record_push(id, now);
        self.create_webhook(WebhookEvent::Tag(self.get_repo_info(id)))
    }

    pub fn move_branch(&mut self, id: RepoId, branch: &str, after: Option<Sha>, now: Timestamp) -> Webhook {
        let before = self.repos[&id].get_head(branch).cloned();
        let is_forced = before
            .as_ref()
            .zip(after.as_ref())
            .is_some_and(|(before, after)| !self.commits.is_descendant(after, before));
        self.get_repo_mut(id).branches.entry(branch.to_owned()).or_default().push((now, after.clone()));
        self.push_log.record_push(id, now);
        let push = after.as_ref().map(|sha| Box::new(self.commits.describe_push(sha)));
        self.create_webhook(WebhookEvent::Push {
            repo: self.get_repo_info(id),
            branch: branch.to_owned(),
            update: RefUpdate { before, after, is_forced, push },
        })
    }

    /// Applies `edit` to pull request `number`, which is first opened against `main` if it does not exist.
    pub fn edit_pull(
        &mut self,
        id: RepoId,
        number: u64,
        now: Timestamp,
        edit: impl FnOnce(&mut Self, &mut PullRequest),
    ) -> Webhook {
        let repo = &self.repos[&id];
        let base = repo.branches["main"].iter().rev().find_map(|(_, sha)| sha.clone()).expect("main has had a commit");
        let before = repo.get_pull_at(number, Timestamp::MAX).cloned();
        let mut pull = before.clone().unwrap_or_else(|| PullRequest {
            is_open: true,
            head: base.clone(),
            branch: format!("topic-{number}"),
            base: base.clone(),
            base_branch: "main".into(),
            is_fork: false,
            is_draft: false,
            created_at: now,
        });
        pull.base = base;
        edit(self, &mut pull);
        let is_retargeted = before.is_some_and(|before| before.base_branch != pull.base_branch);
        let after = pull.is_open.then(|| pull.head.clone());
        let update = if is_retargeted { None } else { Some(RefUpdate::new(None, after)) };
        let git_ref = format!("{}/{number}/head", self.pull_ref_prefix);
        self.get_repo_mut(id).branches.entry(git_ref).or_default().push((now, Some(pull.head.clone())));
        self.get_repo_mut(id).pulls.entry(number).or_default().push((now, pull));
        self.create_webhook(WebhookEvent::PullRequest { repo: self.get_repo_info(id), number, update })
    }

    pub fn find_repo_by_name(&self, name: &str) -> Option<&RepoModel> {
        self.repos.get(self.names.get(&name.to_lowercase())?)
    }

    pub fn create_webhook(&mut self, event: WebhookEvent) -> Webhook {
        Webhook { source: self.source.clone(), guid: generate_hex_id(self.allocate_id(), 36), event }
    }

    pub fn get_repo_info(&self, id: RepoId) -> WebhookRepoInfo {
        let RepoModel { repo, installation, .. } = &self.repos[&id];
        let installation = installation.filter(|id| *id != ROOT_INSTALLATION);
        WebhookRepoInfo { id, name: repo.name.clone(), default_branch: Some(repo.default_branch.clone()), installation }
    }

    fn get_repo_mut(&mut self, id: RepoId) -> &mut RepoModel {
        self.repos.get_mut(&id).expect("the repo was created")
    }

    pub(crate) fn allocate_id(&mut self) -> u64 {
        self.last_id += 1;
        self.last_id
    }
}

/// Random digits compress as badly as real ids, so the bill reflects their true size.
fn generate_hex_id(seed: u64, digit_count: usize) -> String {
    let mut rng = fastrand::Rng::with_seed(seed);
    std::iter::repeat_with(|| rng.digit(16)).take(digit_count).collect()
}
