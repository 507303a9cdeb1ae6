//! The endpoints that hosts have in common, served from a [`HostModel`](crate::simulation::HostModel).

use std::time::Duration;

use async_trait::async_trait;
use headsync_config::SourceKind;
use headsync_model::{RepoId, Sha};
use headsync_source::{
    Api, ApiResponse, AppApi, Auth, BATCH_SIZE, BATCH_TAG_COUNT, Check, CloneAccess, Comment, Commit, Comparison, Head,
    HeadQuery, HeadQueryResult, OpenPull, Page, PullRequest, RECENT_PUSH_COUNT, RecentPush, Repo, Source, SourceError,
    StatusReport, Tag, TagList, Tree, WorkflowApi,
};
use jiff::Timestamp;
use tokio::sync::mpsc::UnboundedSender;

use crate::simulation::environment::Environment;
use crate::simulation::host::request::{RequestContext, RequestCost, send_request};
use crate::simulation::model::host::{RecordedComment, RecordedStatus, RepoModel, Webhook};

/// The adapter for every source of one kind. It has only the features of that kind's real adapter.
pub struct SimulatedHost {
    pub(crate) kind: SourceKind,
    pub(crate) environment: Environment,
    pub(crate) redeliveries: UnboundedSender<Webhook>,
}

fn get_branch_head(repo: &RepoModel, branch: &str, at: Timestamp) -> Head {
    repo.get_head_at(branch, at).cloned().map_or(Head::NoBranch, Head::At)
}

fn list_open_pulls(repo: &RepoModel, base: &str, at: Timestamp) -> Vec<OpenPull> {
    let pulls = repo.pulls.keys().filter_map(|number| Some((*number, repo.get_pull_at(*number, at)?)));
    let open = pulls.filter(|(_, pull)| pull.is_open && pull.base_branch == base);
    open.map(|(number, pull)| OpenPull { number, head: pull.head.clone(), is_draft: pull.is_draft }).collect()
}

fn list_newest_tags(repo: &RepoModel, at: Timestamp) -> TagList {
    let mut tags = repo.list_tags_at(at);
    let is_complete = tags.len() <= BATCH_TAG_COUNT;
    tags.truncate(BATCH_TAG_COUNT);
    TagList { tags, is_complete }
}

fn refuse_feature<T>(feature: &'static str) -> ApiResponse<T> {
    Err(SourceError::Unsupported(feature)).into()
}

pub(super) fn paginate<T>(items: impl ExactSizeIterator<Item = T>, page_number: u32) -> Page<T> {
    let total_count = items.len();
    let items = items.skip((page_number as usize - 1) * BATCH_SIZE).take(BATCH_SIZE).collect();
    Page { items, page_count: total_count.div_ceil(BATCH_SIZE) as u32, total_count: Some(total_count as u64) }
}

impl SimulatedHost {
    pub(super) async fn send_rest_request<T>(
        &self,
        auth: &Auth,
        describe: impl FnOnce() -> String,
        handle: impl FnOnce(&mut RequestContext) -> Result<T, SourceError>,
    ) -> ApiResponse<T> {
        send_request(
            &self.environment,
            auth,
            RequestCost { api: Api::Rest, processing_time: Duration::ZERO },
            describe,
            handle,
        )
        .await
    }

    /// The write may be applied although its response is a 502.
    async fn send_write_request<T>(
        &self,
        auth: &Auth,
        describe: impl FnOnce() -> String,
        handle: impl FnOnce(&mut RequestContext) -> Result<T, SourceError>,
    ) -> ApiResponse<T> {
        let is_misreported = self.environment.draw_fault(|faults| faults.source_misreported);
        let handle = |context: &mut RequestContext| {
            let result = handle(context)?;
            if is_misreported { Err(SourceError::Unavailable("502".into())) } else { Ok(result) }
        };
        self.send_rest_request(auth, describe, handle).await
    }
}

#[async_trait]
impl Source for SimulatedHost {
    async fn get_repo_by_name(&self, auth: Auth, name: &str) -> ApiResponse<Option<Repo>> {
        let handle = |context: &mut RequestContext| {
            Ok(context.find_repo(|host| host.find_repo_by_name(name)).map(|(model, _)| model.repo.clone()))
        };
        self.send_rest_request(&auth, || format!("repo {name}"), handle).await
    }

    async fn get_repo_by_id(&self, auth: Auth, id: RepoId) -> ApiResponse<Option<Repo>> {
        if self.kind == SourceKind::Git {
            return Ok(None).into();
        }
        let handle = |context: &mut RequestContext| {
            Ok(context.find_repo(|host| host.repos.get(&id)).map(|(model, _)| model.repo.clone()))
        };
        self.send_rest_request(&auth, || format!("repo {id}"), handle).await
    }

    async fn get_head(
        &self,
        auth: Auth,
        repo: &str,
        branch: &str,
        cached_head: Option<&Sha>,
    ) -> ApiResponse<Option<Head>> {
        let handle = |context: &mut RequestContext| {
            let head = context
                .find_repo(|host| host.find_repo_by_name(repo))
                .map(|(model, at)| get_branch_head(model, branch, at));
            context.is_free = matches!(&head, Some(Head::At(sha)) if Some(sha) == cached_head);
            Ok(head)
        };
        self.send_rest_request(&auth, || format!("head {repo}"), handle).await
    }

    async fn query_heads(&self, auth: Auth, queries: &[HeadQuery<'_>]) -> ApiResponse<Vec<HeadQueryResult>> {
        if !self.kind.get_capabilities().batch_reads {
            return refuse_feature("batch reads");
        }
        assert!(queries.len() <= BATCH_SIZE, "the host rejects a query for {} repos", queries.len());
        let resolve_query = |context: &mut RequestContext, query: &HeadQuery| {
            if context.draw_false_404() {
                return HeadQueryResult::Unknown;
            }
            let Some((model, at)) = context.find_repo(|host| host.find_repo_by_name(query.repo)) else {
                return HeadQueryResult::NotFound;
            };
            let pulls =
                if query.include_pulls { query.branch.map(|branch| list_open_pulls(model, branch, at)) } else { None };
            let head = get_branch_head(model, query.branch.unwrap_or(&model.repo.default_branch), at);
            let tags = query.include_tags.then(|| list_newest_tags(model, at));
            let repo = model.repo.clone();
            let checks =
                query.check_commits.iter().map(|sha| (sha.clone(), context.read_checks(repo.id, sha, at))).collect();
            HeadQueryResult::Found { repo, head, pulls, tags, checks }
        };
        let is_too_slow = self
            .environment
            .lock_state()
            .get_host(&auth.config.name)
            .max_batch_size
            .is_some_and(|size| queries.len() > size);
        let duration =
            if is_too_slow { Duration::from_secs(10) } else { Duration::from_millis(2 * queries.len() as u64) };
        let handle = |context: &mut RequestContext| {
            if is_too_slow {
                return Err(SourceError::Unavailable("504".into()));
            }
            Ok(queries.iter().map(|query| resolve_query(context, query)).collect())
        };
        let cost = RequestCost { api: Api::Graphql, processing_time: duration };
        send_request(&self.environment, &auth, cost, || format!("batch {}", queries.len()), handle).await
    }

    async fn list_recent_pushes(&self, auth: Auth, owners: &[String]) -> ApiResponse<Vec<RecentPush>> {
        if !self.kind.get_capabilities().recent_pushes {
            return refuse_feature("lists of recent pushes");
        }
        let handle = |context: &mut RequestContext| {
            let host = context.get_host();
            let is_owned = |id: &RepoId| {
                host.repos[id].repo.name.split_once('/').is_some_and(|(owner, _)| owners.iter().any(|o| o == owner))
            };
            let listed = host.push_log.iter_repos(context.now).filter(|(id, _)| is_owned(id));
            let listed: Vec<_> = listed.take(RECENT_PUSH_COUNT).collect();
            let describe_push = |(id, pushed_at)| {
                let (model, at) = context.find_repo(|host| host.repos.get(&id))?;
                let default_head =
                    (self.kind == SourceKind::GitHub).then(|| get_branch_head(model, &model.repo.default_branch, at));
                Some(RecentPush { repo: model.repo.clone(), pushed_at, default_head })
            };
            Ok(listed.into_iter().filter_map(describe_push).collect())
        };
        let cost = RequestCost { api: Api::Graphql, processing_time: Duration::from_millis(60) };
        send_request(&self.environment, &auth, cost, || format!("recent {}", owners.join(",")), handle).await
    }

    async fn compare_commits(&self, auth: Auth, repo: &str, base: &Sha, head: &Sha) -> ApiResponse<Option<Comparison>> {
        let handle = |context: &mut RequestContext| {
            let comparison = context.get_host().commits.compare_commits(base, head);
            if comparison.is_some() && context.draw_false_404() {
                return Ok(None);
            }
            Ok(match self.kind {
                SourceKind::GitHub | SourceKind::GitLab => comparison,
                SourceKind::Gitea => {
                    comparison.map(|comparison| Comparison { is_ahead: false, files: None, ..comparison })
                }
                SourceKind::Git => None,
            })
        };
        self.send_rest_request(&auth, || format!("compare {repo}"), handle).await
    }

    async fn list_commits(&self, auth: Auth, repo: &str, head: &Sha, limit: usize) -> ApiResponse<Option<Vec<Commit>>> {
        assert!(limit <= BATCH_SIZE, "the host rejects a page of {limit} commits");
        let handle = |context: &mut RequestContext| {
            let is_found = context.find_repo(|host| host.find_repo_by_name(repo)).is_some();
            Ok(if is_found { context.get_host().commits.list_commits(head, limit) } else { None })
        };
        self.send_rest_request(&auth, || format!("commits {repo}"), handle).await
    }

    async fn list_tags(&self, auth: Auth, repo: &str, page_number: u32) -> ApiResponse<Option<Page<Tag>>> {
        let handle = |context: &mut RequestContext| {
            let found = context.find_repo(|host| host.find_repo_by_name(repo));
            Ok(found.map(|(model, at)| paginate(model.list_tags_at(at).into_iter(), page_number)))
        };
        self.send_rest_request(&auth, || format!("tags {repo}"), handle).await
    }

    async fn resolve_tag(&self, auth: Auth, repo: &str, name: &str) -> ApiResponse<Option<Sha>> {
        let handle = |context: &mut RequestContext| {
            let found = context.find_repo(|host| host.find_repo_by_name(repo));
            Ok(found.and_then(|(model, at)| model.get_tag_at(name, at).cloned()))
        };
        self.send_rest_request(&auth, || format!("tag {repo}"), handle).await
    }

    async fn list_checks(&self, auth: Auth, repo: &str, sha: &Sha) -> ApiResponse<Option<Vec<Check>>> {
        if !self.kind.get_capabilities().checks {
            return refuse_feature("checks");
        }
        let handle = |context: &mut RequestContext| {
            let found = context.find_repo(|host| host.find_repo_by_name(repo)).map(|(model, at)| (model.repo.id, at));
            let found = found.filter(|_| !context.get_host().missing_check_commits.contains(sha));
            Ok(found.map(|(id, at)| context.read_checks(id, sha, at)))
        };
        self.send_rest_request(&auth, || format!("checks {repo}"), handle).await
    }

    async fn get_tree(&self, auth: Auth, repo: &str, id: &Sha, is_recursive: bool) -> ApiResponse<Option<Tree>> {
        let handle = |context: &mut RequestContext| {
            let is_accessible = context
                .get_host()
                .find_repo_by_name(repo)
                .is_some_and(|model| model.installation == Some(context.installation));
            let tree = context.get_host_mut().commits.get_tree(id, is_recursive);
            Ok(if is_accessible { tree } else { None })
        };
        self.send_rest_request(&auth, || format!("tree {repo}"), handle).await
    }

    async fn get_pull(&self, auth: Auth, repo: &str, id: RepoId, number: u64) -> ApiResponse<Option<PullRequest>> {
        if !self.kind.get_capabilities().previews {
            return refuse_feature("pull requests");
        }
        let handle = |context: &mut RequestContext| {
            let found = context.find_repo(|host| host.find_repo_by_name(repo)).filter(|(model, _)| model.repo.id == id);
            Ok(found.and_then(|(model, at)| model.get_pull_at(number, at).cloned()))
        };
        self.send_rest_request(&auth, || format!("pull {repo}"), handle).await
    }

    async fn list_pulls(
        &self,
        auth: Auth,
        repo: &str,
        base: &str,
        page_number: u32,
    ) -> ApiResponse<Option<Page<OpenPull>>> {
        if !self.kind.get_capabilities().previews {
            return refuse_feature("pull requests");
        }
        let handle = |context: &mut RequestContext| {
            let skipped_count = usize::from(context.draw_false_404());
            let open = context
                .find_repo(|host| host.find_repo_by_name(repo))
                .map(|(model, at)| list_open_pulls(model, base, at));
            Ok(open.map(|open| paginate(open.into_iter().skip(skipped_count), page_number)))
        };
        self.send_rest_request(&auth, || format!("pulls {repo}"), handle).await
    }

    async fn resolve_commit(&self, auth: Auth, repo: &str, id: &str) -> ApiResponse<Option<Sha>> {
        let handle = |context: &mut RequestContext| {
            let Some((model, _)) = context.find_repo(|host| host.find_repo_by_name(repo)) else { return Ok(None) };
            let updates = model.branches.values().chain(model.tags.values()).flatten();
            let mut commits = updates.filter_map(|(_, sha)| sha.as_ref());
            commits
                .find(|sha| sha.matches_abbreviation(id.as_bytes()))
                .cloned()
                .map(Some)
                .ok_or(SourceError::Rejected("422".into()))
        };
        self.send_rest_request(&auth, || format!("commit {repo}"), handle).await
    }

    async fn list_repos(&self, auth: Auth, page_number: u32) -> ApiResponse<Page<Repo>> {
        if !self.kind.get_capabilities().patterns {
            return refuse_feature("lists of repos");
        }
        let handle = |context: &mut RequestContext| {
            let is_truncated = context.draw_false_404();
            let host = context.get_host();
            let Page { items, page_count, total_count } =
                paginate(host.installations[&context.installation].repos.iter(), page_number);
            let items =
                items.into_iter().skip(usize::from(is_truncated)).map(|id| host.repos[id].repo.clone()).collect();
            Ok(Page { items, page_count, total_count })
        };
        self.send_rest_request(&auth, || format!("repos {page_number}"), handle).await
    }

    async fn set_commit_status(
        &self,
        auth: Auth,
        repo: &str,
        sha: &Sha,
        context: &str,
        status: &StatusReport,
    ) -> ApiResponse<()> {
        if !self.kind.get_capabilities().commit_statuses {
            return refuse_feature("commit statuses");
        }
        let handle = |request: &mut RequestContext| {
            let recorded =
                RecordedStatus { at: request.now, sha: sha.clone(), context: context.into(), report: status.clone() };
            request.get_host_mut().commit_statuses.push(recorded);
            Ok(())
        };
        self.send_write_request(&auth, || format!("write {repo}"), handle).await
    }

    async fn find_comment(&self, auth: Auth, repo: &str, number: u64, marker: &str) -> ApiResponse<Option<Comment>> {
        let handle = |context: &mut RequestContext| {
            let key = (context.get_repo_id(repo)?, number);
            let mut comments = context.get_host().comments.iter();
            let found =
                comments.find(|comment| (comment.repo, comment.pull_request) == key && comment.body.contains(marker));
            Ok(found.map(|comment| Comment { id: comment.id, body: comment.body.clone() }))
        };
        self.send_rest_request(&auth, || format!("comments {repo}"), handle).await
    }

    async fn create_comment(&self, auth: Auth, repo: &str, number: u64, body: &str) -> ApiResponse<u64> {
        let handle = |context: &mut RequestContext| {
            let (repo, created_at) = (context.get_repo_id(repo)?, context.now);
            let host = context.get_host_mut();
            let id = host.allocate_id();
            host.comments.push(RecordedComment {
                repo,
                pull_request: number,
                id,
                body: body.into(),
                created_at,
                edit_count: 0,
            });
            Ok(id)
        };
        self.send_write_request(&auth, || format!("comment {repo}"), handle).await
    }

    async fn update_comment(&self, auth: Auth, repo: &str, _: u64, comment: &Comment) -> ApiResponse<bool> {
        let handle = |context: &mut RequestContext| {
            let mut comments = context.get_host_mut().comments.iter_mut();
            let Some(recorded) = comments.find(|recorded| recorded.id == comment.id) else { return Ok(false) };
            recorded.body.clone_from(&comment.body);
            recorded.edit_count += 1;
            Ok(true)
        };
        self.send_write_request(&auth, || format!("comment {repo}"), handle).await
    }

    async fn get_clone_access(&self, auth: Auth, repo: &str) -> ApiResponse<CloneAccess> {
        Ok(CloneAccess::new(&auth.config.url, repo, None)).into()
    }

    fn as_app_api(&self) -> Option<&dyn AppApi> {
        if self.kind == SourceKind::GitHub { Some(self) } else { None }
    }

    fn as_workflow_api(&self) -> Option<&dyn WorkflowApi> {
        if self.kind == SourceKind::GitHub { Some(self) } else { None }
    }
}
