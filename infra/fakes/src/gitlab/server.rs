//! The fake GitLab's interface for tests. A change returns after its webhooks have been delivered.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard};

use anyhow::{Context, Result};
use serde_json::json;
use tokio::net::TcpListener;
use tokio::task::JoinSet;

use crate::forge::Forge;
use crate::github::Git;
use crate::gitlab::api::create_router;
use crate::gitlab::state::{GitLabLimits, MergeRequest, Project, Shared, TOKEN, USER_ID};
use crate::gitlab::webhook::Event;
use crate::listener::serve_on_loopback;

pub struct GitLab {
    url: String,
    shared: Arc<Shared>,
    client: reqwest::Client,
    first_commit: String,
    server: JoinSet<std::io::Result<()>>,
}

impl GitLab {
    pub fn set_limits(&self, limits: GitLabLimits) {
        self.shared.lock_state().limits = limits;
    }

    /// Starts a pipeline for `sha`. `source` is what started it, such as `push`, `trigger` or `parent_pipeline`.
    pub fn add_pipeline(&self, repo: &str, sha: &str, source: &str) -> Result<()> {
        self.shared.lock_state().find_project(repo)?.pipelines.add_pipeline(sha, source);
        Ok(())
    }

    /// Adds or retries a job in the newest pipeline of `sha`. `state` is GitLab's, such as `failed` or `manual`.
    pub async fn add_job(&self, repo: &str, sha: &str, name: &str, state: &str, allows_failure: bool) -> Result<()> {
        self.update_project(repo, |project, events| {
            project.pipelines.add_job(sha, name, state, allows_failure);
            events.push(Event::for_job(project, sha, name, state));
            Ok(())
        })
        .await
    }

    /// Runs `operation` on the project, then delivers the events that it has added.
    async fn update_project<T>(
        &self,
        repo: &str,
        operation: impl FnOnce(&mut Project, &mut Vec<Event>) -> Result<T>,
    ) -> Result<T> {
        let mut events = Vec::new();
        let result = operation(self.shared.lock_state().find_project(repo)?, &mut events)?;
        for event in events {
            event.deliver(&self.client).await?;
        }
        Ok(result)
    }

    /// `name` is below `refs/`. With `None` the ref is deleted.
    fn update_ref(&self, project_id: u64, name: &str, sha: Option<&str>) -> Result<()> {
        let full_name = format!("refs/namespaces/{project_id}/refs/{name}");
        let arguments = sha.map_or(["update-ref", "-d", &full_name], |sha| ["update-ref", &full_name, sha]);
        self.lock_git().run(&arguments, "").map(drop)
    }

    fn update_merge_request_ref(&self, project_id: u64, request: &MergeRequest) -> Result<()> {
        self.update_ref(project_id, &format!("merge-requests/{}/head", request.number), Some(&request.head))
    }
}

impl Forge for GitLab {
    const KIND: &str = "gitlab";

    async fn start() -> Result<Self> {
        let mut git = Git::init()?;
        let first_commit = git.create_first_commit()?;
        let shared = Arc::new(Shared { git: Mutex::new(git), state: Mutex::default() });
        let (url, server) = serve_on_loopback(|_| create_router(shared.clone())).await?;
        let client = reqwest::Client::builder().no_proxy().pool_max_idle_per_host(0).build()?;
        Ok(Self { url, shared, client, first_commit, server })
    }

    async fn stop(&mut self) -> Result<()> {
        self.server.shutdown().await;
        Ok(())
    }

    async fn restart(&mut self) -> Result<()> {
        self.stop().await?;
        let listener = TcpListener::bind(self.url.trim_start_matches("http://")).await?;
        self.server.spawn(axum::serve(listener, create_router(self.shared.clone())).into_future());
        Ok(())
    }

    fn get_url(&self) -> &str {
        &self.url
    }

    fn get_token(&self) -> &str {
        TOKEN
    }

    fn lock_git(&self) -> MutexGuard<'_, Git> {
        self.shared.lock_git()
    }

    async fn create_repo(&self, name: &str) -> Result<u64> {
        let id = {
            let mut state = self.shared.lock_state();
            state.project_count += 1;
            let id = state.project_count;
            state.projects.insert(id, Project { id, path: name.to_owned(), ..Project::default() });
            state.paths.insert(name.to_lowercase(), id);
            id
        };
        let namespace = format!("refs/namespaces/{id}");
        self.lock_git()
            .run(&["symbolic-ref", &format!("{namespace}/HEAD"), &format!("{namespace}/refs/heads/main")], "")?;
        self.move_branch(name, "main", Some(&self.first_commit)).await?;
        Ok(id)
    }

    async fn rename_repo(&self, name: &str, new_name: &str) -> Result<()> {
        let mut state = self.shared.lock_state();
        let project = state.find_project(name)?;
        project.path = new_name.to_owned();
        let id = project.id;
        state.paths.insert(new_name.to_lowercase(), id);
        Ok(())
    }

    async fn delete_repo(&self, name: &str) -> Result<()> {
        let mut state = self.shared.lock_state();
        let id = state.find_project(name)?.id;
        state.projects.remove(&id);
        Ok(())
    }

    async fn get_branch(&self, repo: &str, branch: &str) -> Result<Option<String>> {
        Ok(self.shared.lock_state().find_project(repo)?.branches.get(branch).cloned())
    }

    async fn move_branch(&self, repo: &str, branch: &str, sha: Option<&str>) -> Result<()> {
        self.update_project(repo, |project, events| {
            self.update_ref(project.id, &format!("heads/{branch}"), sha)?;
            let before = match sha {
                Some(sha) => project.branches.insert(branch.to_owned(), sha.to_owned()),
                None => project.branches.remove(branch),
            };
            let push = Event::for_push(project, &format!("refs/heads/{branch}"), before.as_deref(), sha);
            events.push(push.with_commit(&self.lock_git(), sha));

            let mut requests = project.merge_requests.iter_mut();
            let Some(request) = requests.find(|request| request.is_open && request.branch == branch) else {
                return Ok(());
            };
            // Deleting the source branch closes the merge request.
            match sha {
                Some(sha) => request.head = sha.to_owned(),
                None => request.is_open = false,
            }
            let request = request.clone();
            let action = if request.is_open { "update" } else { "close" };
            events.push(Event::for_merge_request(project, &request, action, sha.and(before.as_deref())));
            self.update_merge_request_ref(project.id, &request)
        })
        .await
    }

    async fn move_tag(&self, repo: &str, name: &str, object: Option<&str>) -> Result<()> {
        self.update_project(repo, |project, events| {
            self.update_ref(project.id, &format!("tags/{name}"), object)?;
            let before = match object {
                Some(object) => project.tags.insert(name.to_owned(), object.to_owned()),
                None => project.tags.remove(name),
            };
            events.push(Event::for_push(project, &format!("refs/tags/{name}"), before.as_deref(), object));
            Ok(())
        })
        .await
    }

    async fn set_status(&self, repo: &str, sha: &str, context: &str, state: &str) -> Result<()> {
        self.update_project(repo, |project, events| {
            project.pipelines.add_external_status(sha, context, if state == "failure" { "failed" } else { state });
            events.push(Event::for_pipeline(project, sha));
            Ok(())
        })
        .await
    }

    async fn set_draft(&self, repo: &str, number: u64, is_draft: bool) -> Result<()> {
        self.update_project(repo, |project, events| {
            let request = project.require_merge_request(number)?;
            request.is_draft = is_draft;
            let request = request.clone();
            events.push(Event::for_merge_request(project, &request, "update", None));
            Ok(())
        })
        .await
    }

    async fn list_comments(&self, repo: &str, number: u64) -> Result<Vec<String>> {
        let mut state = self.shared.lock_state();
        let notes = &state.find_project(repo)?.require_merge_request(number)?.notes;
        Ok(notes.iter().filter_map(|note| note["body"].as_str().map(String::from)).collect())
    }

    async fn add_foreign_comment(&self, repo: &str, number: u64, body: &str) -> Result<()> {
        self.shared.lock_state().find_project(repo)?.require_merge_request(number)?.add_note(USER_ID + 1, body);
        Ok(())
    }

    async fn open_pull(&self, repo: &str, branch: &str) -> Result<u64> {
        self.update_project(repo, |project, events| {
            let get_head = |name: &str| {
                project.branches.get(name).cloned().with_context(|| format!("{repo} has no branch {name}"))
            };
            let (head, target_head) = (get_head(branch)?, get_head("main")?);
            let number = project.merge_requests.len() as u64 + 1;
            let request = MergeRequest {
                number,
                branch: branch.to_owned(),
                head,
                target_head,
                is_open: true,
                ..MergeRequest::default()
            };
            self.update_merge_request_ref(project.id, &request)?;
            events.push(Event::for_merge_request(project, &request, "open", None));
            project.merge_requests.push(request);
            Ok(number)
        })
        .await
    }

    async fn close_pull(&self, repo: &str, number: u64) -> Result<()> {
        self.update_project(repo, |project, events| {
            let request = project.require_merge_request(number)?;
            request.is_open = false;
            let request = request.clone();
            events.push(Event::for_merge_request(project, &request, "close", None));
            Ok(())
        })
        .await
    }

    async fn add_webhook(&self, repo: &str, url: &str, secret: &str) -> Result<u64> {
        let secret_key = if secret.starts_with("whsec_") { "signing_token" } else { "token" };
        let settings = json!({
            "url": url, secret_key: secret, "push_events": true, "merge_requests_events": true,
            "tag_push_events": true, "job_events": true, "pipeline_events": true,
        });
        Ok(self.shared.lock_state().find_project(repo)?.add_hook(settings))
    }

    async fn remove_webhook(&self, repo: &str, hook_id: u64) -> Result<()> {
        let hook = self.shared.lock_state().find_project(repo)?.hooks.remove(&hook_id);
        hook.map(drop).with_context(|| format!("{repo} has no hook {hook_id}"))
    }

    async fn get_statuses(&self, repo: &str, sha: &str) -> Result<BTreeMap<String, String>> {
        Ok(self.shared.lock_state().find_project(repo)?.pipelines.get_states(sha))
    }
}
